// Puts a barrier between two accesses that different threads may make to the
// same bytes, if either writes; before a release; and after an acquire. In
// shared memory that goes by offset. In global memory a barrier is left out
// only on a proof, so a program's accesses take effect in the order written.

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Phi.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_INSERTBARRIERS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

/// Past this many accesses, proofs take longer than a barrier is worth.
constexpr size_t kMaxUnordered = 64;

namespace {
struct SharedAccessRange {
  Operation *owner;
  unsigned begin, end;
  bool writes;
  /// Each warp keeps to a part that is the same every time.
  bool isPrivate = false;

  bool operator==(const SharedAccessRange &) const = default;
  bool conflictsWith(const SharedAccessRange &other) const {
    return (writes || other.writes) && begin < other.end && other.begin < end &&
           (!isPrivate || owner != other.owner);
  }
};

/// An access, and the outermost loop that has gone round since, if any.
using GlobalAccess = std::pair<Operation *, Operation *>;

/// What has been done since the last barrier, on some path.
struct Unordered {
  SmallVector<SharedAccessRange> shared;
  SetVector<GlobalAccess> global;

  void add(const SharedAccessRange &access) {
    if (!llvm::is_contained(shared, access))
      shared.push_back(access);
  }
  void add(GlobalAccess access) {
    // By then the next write gets a barrier anyway.
    if (global.size() <= kMaxUnordered || !isa<tile::LoadOp>(access.first))
      global.insert(access);
  }
  /// Whether anything was new.
  bool merge(const Unordered &other) {
    size_t before = shared.size() + global.size();
    for (const SharedAccessRange &access : other.shared)
      add(access);
    for (GlobalAccess access : other.global)
      add(access);
    return shared.size() + global.size() != before;
  }
};

} // namespace

static SharedAccessRange getRange(Operation *owner, unsigned bytes,
                                  bool writes) {
  unsigned begin = block::getOffset(owner);
  return {owner, begin, begin + bytes, writes};
}

namespace {
class BarrierInserter {
public:
  BarrierInserter(func::FuncOp kernel, Settings &settings)
      : settings(settings), chip(settings.getChip()),
        isSpread(settings.getPlan().getSpread()), separation(settings) {
    kernel.walk([&](Operation *op) {
      if (op->hasAttr(block::kOffsetAttr))
        allocations.push_back(getRange(
            op, block::getOwnedBytes(op) + getScratch(op, chip).bytes, true));
    });
  }

  void visit(Region &region, Unordered &state);

private:
  bool fenceForTma(block::ChannelOp channel);
  void visitLeaf(Operation *op, Unordered &state);
  void visitLoop(Operation *loop, Unordered &state);
  bool conflictsWithExchanges(Operation *loop, const Unordered &state);
  Proof areInOrder(GlobalAccess earlier, Operation *later);
  bool conflictsInGlobalMemory(Operation *op, const Unordered &state);

  Settings &settings;
  const Chip &chip;
  /// If so, an exchange orders only its own writes and reads.
  bool isSpread;
  Separation separation;
  SmallVector<SharedAccessRange> allocations;
  DenseSet<Operation *> visited;
};
} // namespace

/// The ops that own the memory behind a buffer, a channel or a token.
static SmallVector<Operation *> findOwners(ValueRange operands) {
  SmallVector<Operation *> owners;
  SetVector<Value> values(operands.begin(), operands.end());
  for (size_t next = 0; next < values.size(); ++next) {
    Operation *op = values[next].getDefiningOp();
    if (!isa<block::BlockDialect>(values[next].getType().getDialect()))
      continue;
    if (isa_and_nonnull<block::ShareOp, block::ChannelOp>(op))
      owners.push_back(op);
    else if (std::optional<Phi> phi = findPhi(values[next]))
      for (OpOperand *source : phi->sources)
        values.insert(source->get());
    else if (op)
      values.insert_range(op->getOperands());
  }
  return owners;
}

static bool isGlobalAccess(Operation *op) {
  return isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, block::AsyncCopyOp>(
      op);
}

static void insertBarrier(Operation *before, Unordered &state) {
  // Copies come in one piece, so the barrier goes before their fill.
  OpBuilder builder(isa<block::AsyncCopyOp>(before) ? before->getParentOp()
                                                    : before);
  tile::BarrierOp::create(builder, before->getLoc());
  state = {};
}

/// Whether the same one thread makes both accesses to the element at an index.
static bool haveSameThreads(Operation *a, Operation *b) {
  Type type = a->getOperand(0).getType();
  // Every holder of an element loads it, and the first writes it.
  bool hasCopies =
      !isa<RankedTensorType>(type) ||
      llvm::is_contained(block::getLayout(type).getThreadBases(), 0);
  return tile::getMaskTile(type) ==
             tile::getMaskTile(b->getOperand(0).getType()) &&
         (!hasCopies || (!isa<tile::LoadOp>(a) && !isa<tile::LoadOp>(b)));
}

/// That the two need no barrier between them.
Proof BarrierInserter::areInOrder(GlobalAccess access, Operation *later) {
  auto [earlier, loop] = access;
  bool isInPlace = haveSameThreads(earlier, later);
  if (isInPlace && !isa<RankedTensorType>(later->getOperand(0).getType()))
    return true;
  auto first = dyn_cast<tile::AtomicOp>(earlier);
  auto second = dyn_cast<tile::AtomicOp>(later);
  if ((first && first.acquires()) || (second && second.releases()))
    return false;
  if (!writesThroughPointers(earlier) && !writesThroughPointers(later))
    return true;
  if (first && second && commutes(first) && commutes(second) &&
      first.getKind() == second.getKind() &&
      getElementTypeOrSelf(first) == getElementTypeOrSelf(second))
    return true;
  return separation.prove(earlier, later, loop, isInPlace);
}

/// Whether a barrier must come before `op`, for the sake of accesses within it.
bool BarrierInserter::conflictsInGlobalMemory(Operation *op,
                                              const Unordered &state) {
  Proof proof = true;
  op->walk([&](Operation *later) {
    if (!isGlobalAccess(later))
      return;
    proof &=
        state.global.size() <= kMaxUnordered || !writesThroughPointers(later);
    for (GlobalAccess earlier : state.global)
      if (proof.isPossible())
        proof &= areInOrder(earlier, later);
  });
  // Once in a program, a barrier costs less than another variant would.
  return !(isInLoop(op) || isSpread ? settings.relyIfHolds(proof)
                                    : settings.isGuarded(proof));
}

/// No barrier orders TMA with ordinary accesses unless a fence precedes it.
/// Adds those that a channel needs before its first fill, and says whether it
/// did.
bool BarrierInserter::fenceForTma(block::ChannelOp channel) {
  if (channel.isBetweenRoles() || !channel.findCopy<block::TmaLoadOp>())
    return false;
  SharedAccessRange own =
      getRange(channel, block::getOwnedBytes(channel), true);
  bool isReused =
      llvm::any_of(allocations, [&](const SharedAccessRange &other) {
        return other.owner != channel && own.conflictsWith(other) &&
               (isInLoop(channel) || visited.contains(other.owner));
      });
  ImplicitLocOpBuilder builder(channel.getLoc(), channel);
  if (isReused)
    block::FenceOp::create(builder, block::Space::Shared);
  if (channel.getAfterWrites())
    block::FenceOp::create(builder, block::Space::Global);
  return isReused || channel.getAfterWrites();
}

void BarrierInserter::visitLeaf(Operation *op, Unordered &state) {
  SmallVector<SharedAccessRange> accesses;
  auto channel = dyn_cast<block::ChannelOp>(op);
  if (isa<block::ShareOp, block::TmaStoreOp>(op) ||
      (channel && !channel.isBetweenRoles())) {
    accesses.push_back(getRange(op, block::getOwnedBytes(op), true));
    accesses.back().isPrivate = isa<block::TmaStoreOp>(op);
  }
  // A product goes on reading, past any barrier, until its await or a release.
  if (isa<block::ReadOp, block::GatherOp, block::StartMultiplyOp,
          block::AwaitOp, block::ReleaseOp>(op))
    for (Operation *owner : findOwners(op->getOperands()))
      accesses.push_back(getRange(owner, block::getOwnedBytes(owner), false));
  Scratch scratch = getScratch(op, chip);
  if (scratch.bytes) {
    accesses.push_back(getRange(op, scratch.bytes, true));
    accesses.back().isPrivate = !scratch.crossesWarps;
  }
  bool conflicts = visited.insert(op).second && channel && fenceForTma(channel);
  for (const SharedAccessRange &access : accesses)
    for (const SharedAccessRange &earlier : state.shared)
      conflicts |= access.conflictsWith(earlier);
  if (conflicts || (isGlobalAccess(op) && conflictsInGlobalMemory(op, state)))
    insertBarrier(op, state);

  // A copy has been waited for before anything that might disturb it.
  if (isGlobalAccess(op) && !isa<block::AsyncCopyOp>(op))
    state.add(GlobalAccess(op, nullptr));
  auto wait = dyn_cast<block::WaitOp>(op);
  if (isa<tile::BarrierOp>(op) ||
      (wait && !wait.getChannelOp().hasMbarriers()) ||
      (scratch.bytes && scratch.crossesWarps && !isSpread)) {
    state = {};
    for (SharedAccessRange &access : accesses)
      access.writes = false;
  }
  // A channel's own waits order its fills with its reads.
  for (SharedAccessRange &access : accesses) {
    access.writes &= !channel;
    state.add(access);
  }
}

/// Where a loop has several exchanges with room of their own, the barrier of
/// each also protects the next. Only what precedes the loop needs one more.
bool BarrierInserter::conflictsWithExchanges(Operation *loop,
                                             const Unordered &state) {
  SmallVector<SharedAccessRange> exchanges;
  for (Operation &op : loop->getRegion(0).front())
    if (op.hasAttr(block::kOwnScratchAttr))
      if (unsigned bytes = getScratch(&op, chip).bytes)
        exchanges.push_back(getRange(&op, bytes, true));
  return exchanges.size() >= 2 &&
         llvm::any_of(state.shared, [&](const SharedAccessRange &earlier) {
           return exchanges[0].conflictsWith(earlier);
         });
}

/// Whether a loop reads a buffer that has just been written. One barrier before
/// it then saves one in each iteration, unless copy groups need that anyway.
static bool readsNewBuffer(Operation *loop, const Unordered &state) {
  for (auto wait : loop->getRegion(0).getOps<block::WaitOp>())
    if (!wait.getChannelOp().hasMbarriers())
      return false;
  return llvm::any_of(state.shared, [&](const SharedAccessRange &earlier) {
    return earlier.writes && isa<block::ShareOp>(earlier.owner) &&
           !loop->isAncestor(earlier.owner) &&
           llvm::any_of(earlier.owner->getUsers(), [&](Operation *user) {
             return loop->isAncestor(user);
           });
  });
}

void BarrierInserter::visitLoop(Operation *loop, Unordered &state) {
  if (readsNewBuffer(loop, state) || conflictsWithExchanges(loop, state) ||
      conflictsInGlobalMemory(loop, state))
    insertBarrier(loop, state);
  // What came before has been shown to be in order with all of the loop.
  Unordered after = state;
  state.global.clear();
  for (bool grew = true; grew;) {
    Unordered inner = state;
    for (Region &part : loop->getRegions()) {
      visit(part, inner);
      after.merge(inner);
    }
    for (auto [access, since] : inner.global.takeVector())
      // Programs have no order, but the simulator takes a block's atomics to.
      if (!isa<block::ForEachProgramOp>(loop) || isa<tile::AtomicOp>(access))
        inner.global.insert({access, loop});
    grew = state.merge(inner);
  }
  state = after;
}

void BarrierInserter::visit(Region &region, Unordered &state) {
  for (Operation &op : llvm::make_early_inc_range(region.getOps())) {
    if (isa<LoopLikeOpInterface>(op)) {
      visitLoop(&op, state);
    } else if (isa<scf::IfOp, block::RolesOp, block::FillOp>(op)) {
      // Inline assembly may steer only some of the threads into a branch.
      if (isa<scf::IfOp>(op) && !isInLoop(&op) &&
          conflictsInGlobalMemory(&op, state))
        insertBarrier(&op, state);
      Unordered before = std::exchange(state, {});
      for (Region &branch : op.getRegions()) {
        Unordered inner = before;
        visit(branch, inner);
        state.merge(inner);
      }
    } else {
      visitLeaf(&op, state);
    }
  }
}

namespace {
struct InsertBarriersPass
    : tegula::impl::InsertBarriersBase<InsertBarriersPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    Unordered state;
    BarrierInserter(kernel, settings).visit(kernel.getBody(), state);
  }
};
} // namespace
