// Mbarriers, groups of warps, and clusters.

#include "Assembly.h"
#include "NVIDIA.h"

#include "llvm/IR/IntrinsicsNVPTX.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::nvidia;
using enum Assembly::Kind;

namespace {
class PtxMbarriers final : public Mbarriers {
public:
  explicit PtxMbarriers(IRBuilderBase &ir) : ir(ir) {}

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

private:
  IRBuilderBase &ir;
};

class PtxWarpGroups final : public WarpGroups {
public:
  explicit PtxWarpGroups(IRBuilderBase &ir) : ir(ir) {}

  void syncGroup(unsigned id, unsigned threads) override {
    Assembly(ir).emit(Ordered, "bar.sync {}, {};", id, threads);
  }
  void setRegisters(unsigned count, bool grows) override {
    Assembly(ir).emit(Ordered, "setmaxnreg.{}.sync.aligned.u32 {};",
                      grows ? "inc" : "dec", count);
  }

private:
  IRBuilderBase &ir;
};

class PtxClusters final : public Clusters {
public:
  explicit PtxClusters(IRBuilderBase &ir) : ir(ir) {}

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

private:
  Value *locateInBlock(Value *rank, Value *pointer) {
    Assembly ptx(ir);
    return ptx.emit(Pure, "mapa.shared::cluster.u32 {}, {}, {};",
                    ptx.out(ir.getInt32Ty()), ptx.in(pointer), ptx.in(rank))[0];
  }

  IRBuilderBase &ir;
};
} // namespace

void nvidia::addBarriers(InstructionSet &set, IRBuilderBase &ir) {
  set.mbarriers = std::make_unique<PtxMbarriers>(ir);
  set.warpGroups = std::make_unique<PtxWarpGroups>(ir);
  set.clusters = std::make_unique<PtxClusters>(ir);
}
