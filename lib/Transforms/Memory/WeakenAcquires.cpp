// Atomics acquire and release by default, and to acquire is to wait. One whose
// result is unused stops acquiring if no access follows it; or if the kernel
// never learns how far another program has come, since it could then just as
// well have run first, with nothing to acquire.

#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_WEAKENACQUIRES
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

namespace {
struct WeakenAcquiresPass
    : tegula::impl::WeakenAcquiresBase<WeakenAcquiresPass> {
  void runOnKernel(func::FuncOp kernel, Settings &) override {
    bool observes = false;
    Operation *last = nullptr;
    kernel.walk([&](Operation *op) {
      observes |= observesOthers(op);
      if (observesOthers(op) ||
          isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(op))
        last = op;
    });
    kernel.walk([&](tile::AtomicOp atomic) {
      bool isLast =
          atomic == last && !atomic->getParentOfType<LoopLikeOpInterface>();
      if (atomic.getOrdering() == tile::Ordering::AcquireRelease &&
          atomic.use_empty() && (!observes || isLast))
        atomic.setOrdering(tile::Ordering::Release);
    });
  }
};
} // namespace
