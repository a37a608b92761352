#include "tegula/Analysis/Allocation.h"

using namespace mlir;
using namespace tegula;

static bool areExclusive(Region *a, Region *b) {
  for (; b && a; a = a->getParentRegion())
    if (Operation *branch = a->getParentOp(); isa<scf::IfOp>(branch))
      if (branch->getRegion(1 - a->getRegionNumber()).isAncestor(b))
        return true;
  return false;
}

bool Lifetime::overlaps(const Lifetime &other) const {
  return role != other.role || (first <= other.last && other.first <= last &&
                                !areExclusive(arm, other.arm));
}

Timeline::Timeline(func::FuncOp kernel) {
  unsigned time = 0;
  kernel.walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      starts[op] = time++;
    ends[op] = time;
  });
}

static unsigned getRole(Region *region) {
  while (region && !isa_and_nonnull<block::RolesOp>(region->getParentOp()))
    region = region->getParentRegion();
  return region ? region->getRegionNumber() : 0;
}

/// The innermost region around `region` that no loop repeats.
static Region *findArm(Region *region) {
  Region *arm = region;
  for (; region; region = region->getParentRegion())
    if (isa_and_nonnull<LoopLikeOpInterface>(region->getParentOp()))
      arm = region->getParentRegion();
  return arm;
}

Lifetime Timeline::span(Operation *begin, ArrayRef<Operation *> users,
                        Block *scope) const {
  scope = scope ? scope : begin->getBlock();
  Lifetime lifetime = {starts.lookup(begin), ends.lookup(begin) - 1,
                       getRole(scope->getParent()),
                       findArm(scope->getParent())};
  for (Operation *user : users) {
    if (!scope->findAncestorOpInBlock(*user))
      continue;
    Operation *last = user;
    for (; user->getBlock() != scope; user = user->getParentOp())
      if (isa<LoopLikeOpInterface>(user->getParentOp()))
        last = user->getParentOp();
    lifetime.last = std::max(lifetime.last, ends.lookup(last) - 1);
  }
  return lifetime;
}

Lifetime Timeline::spanAhead(ArrayRef<Operation *> users, Block *scope) const {
  Region *home = nullptr;
  Operation *first = nullptr;
  for (Operation *user : users) {
    if (!scope->findAncestorOpInBlock(*user))
      continue;
    first = first ? first : user;
    home = home ? home : user->getParentRegion();
    while (!home->isAncestor(user->getParentRegion()))
      home = home->getParentRegion();
  }
  if (!first)
    return {};
  Lifetime lifetime = span(first, users, scope);
  lifetime.first = 0;
  lifetime.arm = findArm(home);
  return lifetime;
}

Lifetime Timeline::spanOnward(Operation *op) const {
  Region *region = op->getParentRegion();
  Lifetime lifetime = {.role = getRole(region), .arm = findArm(region)};
  for (; op; op = op->getParentOfType<LoopLikeOpInterface>())
    lifetime.first = starts.lookup(op);
  return lifetime;
}

uint64_t Packing::findRoom(const Allocation &allocation) const {
  uint64_t offset = 0;
  for (const Allocation &other : placed)
    if (other.offset < offset + allocation.bytes &&
        allocation.lifetime.overlaps(other.lifetime))
      offset = std::max(offset, llvm::alignTo(other.offset + other.bytes,
                                              allocation.alignment));
  return offset;
}

void Packing::place(Allocation &allocation) {
  allocation.offset = findRoom(allocation);
  placed.insert(llvm::partition_point(placed,
                                      [&](const Allocation &other) {
                                        return other.offset <=
                                               allocation.offset;
                                      }),
                allocation);
  bytes = std::max(bytes, allocation.offset + allocation.bytes);
}

void Packing::place(MutableArrayRef<Allocation *> allocations) {
  llvm::sort(allocations, [](const Allocation *a, const Allocation *b) {
    return std::tie(a->alignment, a->bytes, b) >
           std::tie(b->alignment, b->bytes, a);
  });
  for (Allocation *allocation : allocations)
    place(*allocation);
}
