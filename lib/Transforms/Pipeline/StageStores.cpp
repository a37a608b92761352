// Hands the result of asynchronous products to the copy engine, where it is a
// window and the kernel has a producer. The consumers then go on to their next
// tile while the last one is still being written.

#include "Loops.h"

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Windows.h"
#include "tegula/Transforms/Passes.h"

using namespace mlir;
using namespace tegula;

/// Room for barriers and small scratch areas.
constexpr int64_t kReservedBytes = 2560;
/// Two blocks leave room only for their barriers, and for what the chip keeps.
constexpr int64_t kReservedBytesOfTwo = 1024 + 768;
/// Each warp needs two boxes of 16 rows of 128 bytes.
constexpr int64_t kMinBytesPerWarp = 4096;
constexpr StringLiteral kMissed = "this store does not use the copy engine";

/// Whether a tile will have the layout of an asynchronous product.
static bool comesFromProduct(Value value) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    auto result = dyn_cast<OpResult>(sources[next]);
    if (!result)
      continue;
    Operation *op = result.getOwner();
    if (isa<block::AwaitOp>(op))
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

/// Whether one warp's part may land on another's of an earlier iteration.
static bool mayOverwriteItself(tile::StoreOp store, Settings &settings) {
  Separation separation(settings);
  Proof proof = true;
  for (Operation *loop = store;
       (loop = loop->getParentOfType<LoopLikeOpInterface>());)
    proof &= separation.prove(store, store, loop, /*inPlace=*/true);
  return !settings.relyIfHolds(proof);
}

void tegula::stageStores(func::FuncOp kernel, Settings &settings) {
  if (!settings.allows(Optimization::WindowStores) ||
      llvm::none_of(kernel.getOps<block::ChannelOp>(),
                    [](block::ChannelOp op) { return op.getBetweenRoles(); }))
    return;
  Patterns patterns(settings);
  SmallVector<std::pair<tile::StoreOp, Window>, 0> stores;
  int64_t used = 0;
  kernel.walk([&](Operation *op) {
    used += block::getOwnedBytes(op);
    auto store = dyn_cast<tile::StoreOp>(op);
    if (!store || block::getAccess(op).getAxis() != 1 ||
        !comesFromProduct(store.getValue()))
      return;
    Proof isAlone = isUnobserved(store, kernel);
    if (!isAlone.isPossible())
      return remarkOn(
          op, kMissed + ": the kernel may depend on its being done",
          "touch this argument nowhere else, and use no atomic or barrier");
    Window window = findWindow(store, patterns, settings);
    window.given &= isAlone;
    if (settings.rely(window.given))
      stores.push_back({store, window});
    else
      remarkOnMiss(op, settings, window.given, kMissed, kNoWindow, kWindowHelp);
  });
  if (stores.empty())
    return;

  // Staging is not worth the place of a second block.
  const Chip &chip = settings.getChip();
  int64_t least = kMinBytesPerWarp * settings.getWarps(kernel);
  int64_t room = chip.sharedBytesPerMultiprocessor / 2 - kReservedBytesOfTwo;
  if (settings.getWarps(kernel) > 4 ||
      !pipeline::Footprint(kernel, settings).twoFitInMemory)
    room = chip.sharedBytesPerBlock - kReservedBytes;
  room = std::max<int64_t>(room - used, 0) / int64_t(stores.size());
  for (auto &[store, window] : stores) {
    auto type = cast<RankedTensorType>(store.getValue().getType());
    int64_t bytes = type.getNumElements() * tile::getElementBytes(type);
    if (std::min(room, bytes) < least ||
        type.getDimSize(0) < 16 * settings.getWarps(kernel))
      continue;
    OpBuilder builder(store);
    auto staged = block::StoreWindowOp::create(
        builder, store.getLoc(), window.array,
        window.buildOrigin(builder, store.getLoc()), store.getValue(),
        std::min<int64_t>(llvm::bit_floor(uint64_t(room)), bytes),
        mayOverwriteItself(store, settings));
    setExtents(staged, window.extents);
    store.erase();
  }
  removeDeadCode(kernel);
}
