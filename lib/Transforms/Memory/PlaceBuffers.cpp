// Gives each buffer, channel and op that needs scratch memory an offset in
// shared memory. Those whose lifetimes overlap get different bytes.

#include "tegula/Analysis/Scratch.h"
#include "tegula/Transforms/Passes.h"

using namespace mlir;
using namespace tegula;

/// Small scratch areas are not reused, since that would cost barriers.
constexpr unsigned kSmallBytes = 512;
constexpr unsigned kAllSmallBytes = 2048;
/// One barrier for a slot being full, and one for its being free.
constexpr unsigned kBarrierBytesPerSlot = 16;

namespace {
struct Allocation {
  Operation *op;
  StringRef attribute;
  uint64_t bytes;
  unsigned alignment;
  /// In the kernel's order.
  unsigned first = 0, last = ~0U;
  uint64_t offset = 0;
};

class Timeline {
public:
  explicit Timeline(func::FuncOp kernel) {
    unsigned time = 0;
    kernel.walk([&](Operation *op, const WalkStage &stage) {
      if (stage.isBeforeAllRegions())
        starts[op] = time++;
      ends[op] = time;
    });
  }

  /// From `op` to the last use of any buffer that comes from it.
  void limitLifetime(Allocation &allocation) const {
    Operation *op = allocation.op;
    allocation.first = allocation.last = starts.lookup(op);
    if (op->hasAttr(block::kOwnScratchAttr)) {
      allocation.first = starts.lookup(op->getParentOp());
      allocation.last = ends.lookup(op->getParentOp()) - 1;
    }
    // A channel between roles is free once its consumers are done with it.
    Block *scope = op->getBlock();
    auto channel = dyn_cast<block::ChannelOp>(op);
    if (channel && channel.getBetweenRoles())
      for (block::RolesOp roles : scope->getOps<block::RolesOp>())
        scope = &roles.getRegion(0).front();

    SetVector<Value> values(op->result_begin(), op->result_end());
    for (size_t next = 0; next < values.size(); ++next) {
      if (!isa<block::BufferType, block::ChannelType>(values[next].getType()))
        continue;
      for (Operation *user : values[next].getUsers()) {
        values.insert_range(user->getResults());
        if (!scope->findAncestorOpInBlock(*user))
          continue;
        // A use in a loop comes again until the loop ends.
        Operation *last = user;
        for (; user->getBlock() != scope; user = user->getParentOp())
          if (isa<LoopLikeOpInterface>(user->getParentOp()))
            last = user->getParentOp();
        allocation.last = std::max(allocation.last, ends.lookup(last) - 1);
      }
    }
  }

  /// From the first time that `op` may run.
  void limitStart(Allocation &allocation) const {
    for (Operation *op = allocation.op; op;
         op = op->getParentOfType<LoopLikeOpInterface>())
      allocation.first = starts.lookup(op);
  }

private:
  DenseMap<Operation *, unsigned> starts, ends;
};
} // namespace

static unsigned getRole(Operation *op) {
  while (op && !isa_and_nonnull<block::RolesOp>(op->getParentOp()))
    op = op->getParentOp();
  return op ? op->getParentRegion()->getRegionNumber() : 0;
}

static bool coexist(const Allocation &a, const Allocation &b) {
  return getRole(a.op) != getRole(b.op) ||
         (a.first <= b.last && b.first <= a.last);
}

static SmallVector<Allocation> collectAllocations(func::FuncOp kernel,
                                                  const Chip &chip) {
  Timeline timeline(kernel);
  SmallVector<Allocation> allocations;
  unsigned smallBytes = 0;
  kernel.walk([&](Operation *op) {
    Allocation allocation = {op, block::kOffsetAttr, block::getOwnedBytes(op),
                             block::kBufferAlignment};
    auto channel = dyn_cast<block::ChannelOp>(op);
    bool isPermanent = false;
    if (channel && channel.getBetweenRoles()) {
      allocations.push_back(
          {op, block::kBarriersAttr,
           channel.getType().getSlots() * kBarrierBytesPerSlot,
           kScratchAlignment});
    } else if (!allocation.bytes) {
      allocation.bytes = getScratch(op, chip).bytes;
      allocation.alignment = kScratchAlignment;
      isPermanent = allocation.bytes <= kSmallBytes &&
                    (smallBytes += allocation.bytes) <= kAllSmallBytes;
    }
    if (!allocation.bytes)
      return;
    if (isa<block::StoreWindowOp>(op))
      timeline.limitStart(allocation);
    else if (!isPermanent)
      timeline.limitLifetime(allocation);
    allocations.push_back(allocation);
  });
  return allocations;
}

void tegula::placeBuffers(func::FuncOp kernel, Settings &settings) {
  SmallVector<Allocation> allocations =
      collectAllocations(kernel, settings.getChip());
  llvm::sort(allocations, [](const Allocation &a, const Allocation &b) {
    return std::tuple(a.alignment, a.bytes, b.first) >
           std::tuple(b.alignment, b.bytes, a.first);
  });

  uint64_t total = 0;
  SmallVector<const Allocation *> placed;
  for (Allocation &next : allocations) {
    // By rising offset, so one pass finds the first gap.
    for (const Allocation *other : placed)
      if (coexist(next, *other) && other->offset < next.offset + next.bytes)
        next.offset =
            std::max(next.offset, llvm::alignTo(other->offset + other->bytes,
                                                next.alignment));
    placed.insert(llvm::partition_point(placed,
                                        [&](const Allocation *other) {
                                          return other->offset <= next.offset;
                                        }),
                  &next);
    next.op->setAttr(next.attribute,
                     Builder(kernel).getI64IntegerAttr(next.offset));
    total = std::max(total, next.offset + next.bytes);
  }
  settings.setNumber(Settings::kSharedBytes,
                     std::min<uint64_t>(total, INT32_MAX));
}
