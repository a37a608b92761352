// Hands each store that has a `block.staging` to TMA.

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Windows.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_STAGESTORES
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

/// Whether one warp's part may land on another's of an earlier iteration.
static bool mayOverwriteItself(tile::StoreOp store, Settings &settings) {
  Separation separation(settings);
  Proof proof = true;
  for (Operation *loop = store;
       (loop = loop->getParentOfType<LoopLikeOpInterface>());)
    proof &= separation.prove(store, store, loop, /*inPlace=*/true);
  return !settings.relyIfHolds(proof);
}

namespace {
struct StageStoresPass : tegula::impl::StageStoresBase<StageStoresPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    Contiguity contiguity(settings);
    SmallVector<tile::StoreOp> stores;
    kernel.walk([&](tile::StoreOp store) {
      if (store->hasAttr(block::kStagingAttr))
        stores.push_back(store);
    });
    for (tile::StoreOp store : stores) {
      Window window = findWindow(store, contiguity, settings);
      if (!settings.isGuarded(window.given)) {
        store.emitOpError("cannot make the transfer that it records");
        return signalPassFailure();
      }
      OpBuilder builder(store);
      auto staged = block::TmaStoreOp::create(
          builder, store.getLoc(), window.array,
          window.buildOrigin(builder, store.getLoc()), store.getValue(),
          block::getNumber(store, block::kStagingAttr),
          mayOverwriteItself(store, settings));
      setExtents(staged, window.extents);
      store.erase();
    }
    if (!stores.empty())
      removeDeadCode(kernel);
  }
};
} // namespace
