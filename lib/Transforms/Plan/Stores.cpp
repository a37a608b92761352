// The stores that TMA can make: those of an asynchronous product's result to a
// window. The warps then go on while the tile is still being written.

#include "Planner.h"

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Remarks.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::planner;

constexpr StringLiteral kMissed = "this store does not use TMA";
/// Each warp stores boxes of its own.
constexpr int64_t kRowsPerWarp = 16;

/// Whether a tile will have the layout of an asynchronous product.
static bool comesFromProduct(Value value, const Chip &chip) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    auto result = dyn_cast<OpResult>(sources[next]);
    if (!result)
      continue;
    Operation *op = result.getOwner();
    if (isAsyncProduct(op, chip))
      return true;
    if (auto loop = dyn_cast<scf::ForOp>(op))
      sources.insert(loop.getYieldedValues()[result.getResultNumber()]);
    else if (op->hasTrait<OpTrait::Elementwise>())
      sources.insert_range(op->getOperands());
  }
  return false;
}

/// Nothing waits for the write, so nothing may depend on its having happened.
static Proof isUnobserved(tile::StoreOp store, func::FuncOp kernel) {
  Roots written = findRoots(store.getPointer());
  Proof proof = true;
  kernel.walk([&](Operation *op) {
    if (observesOthers(op) || isa<tile::AtomicOp, tile::BarrierOp>(op))
      proof = false;
    else if (op != store && isa<tile::LoadOp, tile::StoreOp>(op))
      proof &= areDisjoint(written, findRoots(op->getOperand(0)));
  });
  return proof;
}

std::vector<StagedStore>
planner::findTmaStores(func::FuncOp kernel, Settings &settings, bool remarks) {
  std::vector<StagedStore> stores;
  if (!settings.getChip().hasTma ||
      !settings.allows(Optimization::WindowStores))
    return stores;
  Contiguity contiguity(settings);
  kernel.walk([&](tile::StoreOp store) {
    ArrayRef<int64_t> shape = tile::getShape(store.getValue().getType());
    if (block::getAccess(store).getAxis() != 1 ||
        shape[0] < kRowsPerWarp * settings.getWarps(store) ||
        !comesFromProduct(store.getValue(), settings.getChip()))
      return;
    Proof isAlone = isUnobserved(store, kernel);
    Proof given = findWindow(store, contiguity, settings).given & isAlone;
    if (settings.holds(given))
      stores.push_back({store, given});
    else if (remarks && !isAlone.isPossible())
      remarkOn(
          store, kMissed + ": the kernel may depend on its being done",
          "touch this argument nowhere else, and use no atomic or barrier");
    else if (remarks && !settings.rely(given))
      remarkOnMiss(store, settings, given, kMissed, kNoWindow, kWindowHelp);
  });
  return stores;
}
