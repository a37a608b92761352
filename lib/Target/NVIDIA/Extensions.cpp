// Matrix moves, `cp.async` and launches from the device, and Hopper's
// mbarriers, TMA and `wgmma`.

#include "Assembly.h"
#include "NVIDIA.h"

#include "llvm/IR/IntrinsicsNVPTX.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::nvidia;
using enum Assembly::Kind;

namespace {
class PtxExtensions final : public Extensions {
public:
  explicit PtxExtensions(IRBuilderBase &ir) : ir(ir) {}

  Values loadMatrices(Value *pointer, unsigned count,
                      bool transposed) override {
    Assembly ptx(ir);
    return ptx.emit(Ordered,
                    "ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, [{}];",
                    count, transposed ? ".trans" : "",
                    ptx.out(ir.getInt32Ty(), count), ptx.in(pointer));
  }
  void storeMatrices(Value *pointer, ValueList words,
                     bool transposed) override {
    Assembly ptx(ir);
    ptx.emit(Ordered, "stmatrix.sync.aligned.m8n8.x{}{}.shared.b16 [{}], {};",
             words.size(), transposed ? ".trans" : "", ptx.in(pointer),
             ptx.in(words));
  }

  void copy(const GlobalAccess &from, Value *to, unsigned bytes,
            Value *active) override {
    Assembly ptx(ir);
    std::string read =
        from.mask ? ", " + ptx.in(ir.CreateSelect(from.mask, ir.getInt32(bytes),
                                                  ir.getInt32(0)))
                  : "";
    ptx.emit(Ordered, "{}cp.async.{}.shared.global [{}], [{}], {}{};",
             ptx.when(active), bytes == 16 ? "cg" : "ca", ptx.in(to),
             ptx.in(from.pointer), bytes, read);
  }
  void commitCopies() override {
    Assembly(ir).emit(Ordered, "cp.async.commit_group;");
  }
  void waitForCopies(unsigned pendingGroups) override {
    Assembly(ir).emit(Ordered, "cp.async.wait_group {};", pendingGroups);
  }
  void fenceForAsyncReads() override {
    Assembly(ir).emit(Ordered, "fence.proxy.async.shared::cta;");
  }

  void syncGroup(unsigned id, unsigned threads) override {
    Assembly(ir).emit(Ordered, "bar.sync {}, {};", id, threads);
  }
  void setRegisters(unsigned count, bool grows) override {
    Assembly(ir).emit(Ordered, "setmaxnreg.{}.sync.aligned.u32 {};",
                      grows ? "inc" : "dec", count);
  }
  Value *electLane() override {
    Assembly ptx(ir);
    return ptx.emit(Ordered, "elect.sync _|{}, -1;",
                    ptx.out(ir.getInt1Ty()))[0];
  }

  void initBarrier(Value *barrier, unsigned arrivals, Value *active) override {
    Assembly ptx(ir);
    ptx.emit(Ordered, "{}mbarrier.init.shared::cta.b64 [{}], {};",
             ptx.when(active), ptx.in(barrier), arrivals);
  }
  void arrive(Value *barrier, Value *active) override {
    Assembly ptx(ir);
    ptx.emit(Ordered, "{}mbarrier.arrive.shared::cta.b64 _, [{}];",
             ptx.when(active), ptx.in(barrier));
  }
  void arriveExpecting(Value *barrier, unsigned bytes) override {
    Assembly ptx(ir);
    ptx.emit(Ordered, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};",
             ptx.in(barrier), bytes);
  }
  void arriveAfterCopies(Value *barrier) override {
    Assembly ptx(ir);
    ptx.emit(Ordered, "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [{}];",
             ptx.in(barrier));
  }
  void waitForPhase(Value *barrier, Value *parity) override {
    Assembly ptx(ir);
    ptx.emit(Ordered,
             "{{ .reg .pred done;\n"
             "wait: mbarrier.try_wait.parity.shared::cta.b64 done, [{}], {};\n"
             "@!done bra wait; }",
             ptx.in(barrier), ptx.in(parity));
  }

  void prefetchMap(Value *map) override {
    Assembly ptx(ir);
    ptx.emit(Ordered, "prefetch.tensormap [{}];", ptx.in(map));
  }
  void loadBox(Value *map, ValueList origin, Value *to, Value *barrier,
               bool forBothBlocks) override {
    Assembly ptx(ir);
    ptx.emit(Ordered,
             "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::"
             "complete_tx::bytes{} [{}], [{}, {}], [{}]{};",
             origin.size(), forBothBlocks ? ".multicast::cluster" : "",
             ptx.in(to), ptx.in(map), ptx.in(origin), ptx.in(barrier),
             forBothBlocks ? ", " + ptx.in(ir.getInt16(3)) : "");
  }
  void storeBox(Value *map, ValueList origin, Value *from) override {
    Assembly ptx(ir);
    ptx.emit(Ordered,
             "cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group [{}, {}], "
             "[{}];",
             origin.size(), ptx.in(map), ptx.in(origin), ptx.in(from));
  }
  void commitBoxStores() override {
    Assembly(ir).emit(Ordered, "cp.async.bulk.commit_group;");
  }
  void waitForBoxStores(unsigned pendingGroups, bool untilWritten) override {
    Assembly(ir).emit(Ordered, "cp.async.bulk.wait_group{} {};",
                      untilWritten ? "" : ".read", pendingGroups);
  }

  Value *launch(Function &kernel, const LaunchPlan &plan, ValueList grid,
                ValueList arguments) override;

  Value *getClusterRank() override {
    return ir.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_cluster_ctarank,
                              {});
  }
  void syncCluster(bool ordersMemory) override {
    if (!ordersMemory)
      Assembly(ir).emit(Ordered, "fence.mbarrier_init.release.cluster;");
    Assembly(ir).emit(Ordered, "barrier.cluster.arrive{}.aligned;",
                      ordersMemory ? "" : ".relaxed");
    Assembly(ir).emit(Ordered, "barrier.cluster.wait.aligned;");
  }
  void storeInBlock(Value *rank, Value *pointer, ValueList words, Value *mask,
                    Value *barrier) override {
    Assembly ptx(ir);
    std::string data = words.size() == 1 ? ptx.in(words[0]) : ptx.in(words);
    std::string address = ptx.in(locateInBlock(rank, pointer));
    if (barrier)
      ptx.emit(Ordered,
               "{}st.async.weak.shared::cluster.mbarrier::complete_tx::bytes{} "
               "[{}], {}, [{}];",
               ptx.when(mask), spellWords(words), address, data,
               ptx.in(locateInBlock(rank, barrier)));
    else
      ptx.emit(Ordered, "{}st.shared::cluster{} [{}], {};", ptx.when(mask),
               spellWords(words), address, data);
  }
  void arriveInBlock(Value *rank, Value *barrier, Value *active) override {
    Assembly ptx(ir);
    ptx.emit(Ordered, "{}mbarrier.arrive.shared::cluster.b64 _, [{}];",
             ptx.when(active), ptx.in(locateInBlock(rank, barrier)));
  }

  // LLVM does not know that products are asynchronous. Passing registers
  // through the fence and the wait keeps their other uses on the right side.
  Values beginProducts(ValueList words) override {
    Assembly ptx(ir);
    ptx.inOut(words);
    return ptx.emit(Ordered, "wgmma.fence.sync.aligned;");
  }
  Values startProduct(const MatrixInstruction &instruction,
                      const ProductTypes &types, unsigned n, ValueList a,
                      const SharedFactor &sharedA, const SharedFactor &b,
                      ValueList sum) override;
  void commitProducts() override {
    Assembly(ir).emit(Ordered, "wgmma.commit_group.sync.aligned;");
  }
  Values awaitProducts(unsigned pendingBatches, ValueList sum,
                       ValueList held) override {
    Assembly ptx(ir);
    ptx.inOut(sum);
    ptx.in(held);
    return ptx.emit(Ordered, "wgmma.wait_group.sync.aligned {};",
                    pendingBatches);
  }

private:
  Value *locateInBlock(Value *rank, Value *pointer) {
    Assembly ptx(ir);
    return ptx.emit(Pure, "mapa.shared::cluster.u32 {}, {}, {};",
                    ptx.out(ir.getInt32Ty()), ptx.in(pointer), ptx.in(rank))[0];
  }
  Value *describe(const SharedFactor &factor);

  IRBuilderBase &ir;
};
} // namespace

// PTX ISA, "Matrix Descriptor Format". Byte counts are stored in sixteens.
Value *PtxExtensions::describe(const SharedFactor &factor) {
  uint64_t swizzle = factor.rowBytes == 128 ? 1 : factor.rowBytes == 64 ? 2 : 3;
  uint64_t betweenEights = 8 * factor.rowBytes / 16;
  uint32_t betweenBoxes =
      factor.isTransposed ? factor.bytesBetweenBoxes / 16 : 0;
  Value *start = ir.CreateLShr(
      ir.CreateAnd(ir.CreatePtrToInt(factor.address, ir.getInt32Ty()), 0x3FFFF),
      4);
  Value *low =
      ir.CreateAdd(start, ir.getInt32(factor.offset / 16 | betweenBoxes << 16));
  return ir.CreateOr(ir.CreateZExt(low, ir.getInt64Ty()),
                     betweenEights << 32 | swizzle << 62);
}

Values PtxExtensions::startProduct(const MatrixInstruction &instruction,
                                   const ProductTypes &types, unsigned n,
                                   ValueList a, const SharedFactor &sharedA,
                                   const SharedFactor &b, ValueList sum) {
  Assembly ptx(ir);
  std::string options = sum.empty() ? "0" : "1";
  if (!types.a.isInteger())
    options += ", 1, 1";
  if (instruction.transposes && a.empty())
    options += sharedA.isTransposed ? ", 1" : ", 0";
  if (instruction.transposes)
    options += b.isTransposed ? ", 1" : ", 0";
  Type *word = types.sum.isF32() ? ir.getFloatTy() : ir.getInt32Ty();
  return ptx.emit(
      Ordered,
      "wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {}, {}, {}, {};", n,
      instruction.k, spellType(types.sum), spellType(types.a, true),
      spellType(types.b, true),
      sum.empty() ? ptx.out(word, n * types.sum.getIntOrFloatBitWidth() / 64)
                  : ptx.inOut(sum),
      a.empty() ? ptx.in(describe(sharedA)) : ptx.in(a), ptx.in(describe(b)),
      options);
}

Value *PtxExtensions::launch(Function &kernel, const LaunchPlan &plan,
                             ValueList grid, ValueList arguments) {
  constexpr uint64_t kTailStream = 3;
  auto makeExtents = [&](ValueList extents) {
    Type *word = ir.getInt32Ty();
    Value *triple = PoisonValue::get(StructType::get(word, word, word));
    for (auto [axis, extent] : enumerate(extents))
      triple = ir.CreateInsertValue(triple, extent, axis);
    return triple;
  };
  Value *buffer = callByName(
      ir, "__cudaCDP2GetParameterBufferV2", ir.getPtrTy(),
      {&kernel, makeExtents(grid),
       makeExtents({ir.getInt32(plan.threads), ir.getInt32(1), ir.getInt32(1)}),
       ir.getInt32(plan.sharedBytes)});

  BasicBlock *asked = ir.GetInsertBlock();
  auto *granted = BasicBlock::Create(ir.getContext(), "", asked->getParent());
  auto *done = BasicBlock::Create(ir.getContext(), "", asked->getParent());
  ir.CreateCondBr(ir.CreateIsNull(buffer), done, granted);
  ir.SetInsertPoint(granted);
  auto *record =
      StructType::get(ir.getContext(), kernel.getFunctionType()->params());
  for (auto [index, argument] : enumerate(arguments))
    ir.CreateStore(argument, ir.CreateStructGEP(record, buffer, index));
  Value *isQueued = ir.CreateIsNull(
      callByName(ir, "__cudaCDP2LaunchDeviceV2", ir.getInt32Ty(),
                 {buffer, ir.getInt64(kTailStream)}));
  ir.CreateBr(done);
  ir.SetInsertPoint(done);
  PHINode *result = ir.CreatePHI(ir.getInt1Ty(), 2);
  result->addIncoming(ir.getFalse(), asked);
  result->addIncoming(isQueued, granted);
  return result;
}

std::unique_ptr<Extensions> nvidia::createExtensions(IRBuilderBase &ir) {
  return std::make_unique<PtxExtensions>(ir);
}
