// What channels are made of: mbarriers, fences and groups of copies. Each op is
// one instruction.

#include "Ops.h"

#include "tegula/Simulator/Markers.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

static Value *locate(Emitter &e, unsigned offset, mlir::Value index,
                     unsigned stride) {
  // The buffers of a slot share all but a constant.
  return e.offsetBy(
      e.ir.CreatePtrAdd(e.getShared(0), e.ir.CreateMul(e.getScalar(index),
                                                       e.ir.getInt32(stride))),
      offset);
}

static Value *draw(Emitter &e, Value *queue, Value *last) {
  IRBuilderBase &ir = e.ir;
  auto *type = ArrayType::get(ir.getInt32Ty(), kQueues);
  auto *counters =
      new GlobalVariable(e.module, type, false, GlobalValue::InternalLinkage,
                         Constant::getNullValue(type), "queues", nullptr,
                         GlobalValue::NotThreadLocal, kGlobalAddressSpace);
  Value *counter = ir.CreateGEP(ir.getInt32Ty(), counters, queue);
  auto update = [&](AtomicRMWInst::BinOp kind, unsigned operand) {
    return ir.CreateAtomicRMW(kind, counter, ir.getInt32(operand), Align(4),
                              AtomicOrdering::Monotonic);
  };
  Value *turn = update(AtomicRMWInst::Add, 1);
  e.when(ir.CreateICmpEQ(turn, last), [&] { update(AtomicRMWInst::Xchg, 0); });
  return turn;
}

static Value *cancelBlock(Emitter &e, Value *answer, Value *barrier,
                          Value *parity, Value *otherwise) {
  e.isa->mbarriers->arriveExpecting(barrier, block::kAnswerBytes -
                                                 block::kMbarrierBytes);
  e.isa->launches->cancelBlock(answer, barrier);
  e.isa->mbarriers->waitForPhase(barrier, parity);
  Value *canceled = e.isa->launches->readCanceledBlock(answer, otherwise);
  // The next answer could overtake that read.
  e.isa->tma->fenceForAsyncReads();
  return canceled;
}

bool lowering::lowerSynchronization(Emitter &e, mlir::Operation *op) {
  auto get = [&](unsigned operand) {
    return e.getScalar(op->getOperand(operand));
  };
  bool isKnown = true;
  using namespace block;
  TypeSwitch<mlir::Operation *>(op)
      .Case([&](BufferAtOp at) {
        e.set(at, locate(e, at.getOffset(), at.getIndex(), at.getStride()));
      })
      .Case([&](MbarrierAtOp at) {
        e.set(at, locate(e, at.getOffset(), at.getIndex(), kMbarrierBytes));
      })
      .Case([&](InitBarrierOp init) {
        e.isa->mbarriers->initBarrier(get(0), init.getArrivals());
      })
      .Case([&](ArriveOp arrive) {
        arrive.getRank()
            ? e.isa->clusters->arriveInBlock(get(2), get(0), get(1))
            : e.isa->mbarriers->arrive(get(0), get(1));
      })
      .Case([&](ExpectBytesOp expect) {
        e.isa->mbarriers->arriveExpecting(get(0), expect.getBytes());
      })
      .Case([&](ArriveAfterCopiesOp) {
        e.isa->mbarriers->arriveAfterCopies(get(0));
      })
      .Case([&](ArriveAfterProductsOp) { e.isa->tensorMemory->commit(get(0)); })
      .Case(
          [&](WaitPhaseOp) { e.isa->mbarriers->waitForPhase(get(0), get(1)); })
      .Case([&](CommitCopiesOp) { e.isa->asyncCopies->commitCopies(); })
      .Case([&](AwaitCopiesOp await) {
        e.isa->asyncCopies->waitForCopies(await.getPending());
      })
      .Case([&](AwaitStoresOp) { e.isa->tma->waitForBoxStores(0, false); })
      .Case([&](PrefetchMapsOp) {
        for (Argument &map :
             drop_begin(e.function->args(),
                        e.function->arg_size() - e.plan.tensorMaps.size()))
          e.isa->tma->prefetchMap(&map);
      })
      .Case([&](FenceOp fence) {
        e.isa->tma->fenceForAsyncReads(fence.getSpace() == Space::Global);
      })
      .Case([&](SyncOp sync) {
        if (sync.getPeers() != Peers::Warp)
          e.isa->clusters->syncCluster(sync.getPeers() == Peers::Cluster);
        else if (!e.role.isOneThread)
          e.isa->syncWarp();
      })
      .Case([&](tile::BarrierOp) { e.syncRole(); })
      .Case([&](PrioritizeOp rank) { e.isa->prioritize(rank.getPriority()); })
      .Case([&](ThreadIdOp id) { e.set(id, e.role.thread); })
      .Case([&](WarpIdOp id) { e.set(id, e.role.warp); })
      .Case([&](ElectOp elect) {
        e.set(elect, e.role.isOneThread ? e.ir.getTrue()
                                        : e.isa->mbarriers->electLane());
      })
      .Case([&](DrawOp next) { e.set(next, draw(e, get(0), get(1))); })
      .Case([&](CancelBlockOp cancel) {
        e.set(cancel, cancelBlock(e, e.getShared(cancel.getOffset()), get(0),
                                  get(1), get(2)));
      })
      .Case([&](PostOp post) {
        e.isa->storeShared(e.getShared(post.getOffset()), get(0), nullptr);
      })
      .Case([&](FetchOp fetch) {
        Value *word =
            e.ir.CreateLoad(e.ir.getInt32Ty(), e.getShared(fetch.getOffset()));
        e.set(fetch, e.role.isOneThread ? word : e.isa->makeUniform(word));
      })
      .Case([&](NameProgramOp) { e.tellSimulator(kProgramMarker, get(0)); })
      .Default([&](mlir::Operation *) { isKnown = false; });
  return isKnown;
}
