// Puts a barrier between two accesses that different threads may make to the
// same bytes, if either writes. In shared memory that goes by offset. In global
// memory it goes by the argument that the pointers come from, so that a program
// reads its own writes whatever layouts were chosen.

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Transforms/Passes.h"

using namespace mlir;
using namespace tegula;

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

/// What has been done since the last barrier, on some path.
struct Unordered {
  SmallVector<SharedAccessRange> shared;
  SetVector<Operation *> global;

  void add(const SharedAccessRange &access) {
    if (!llvm::is_contained(shared, access))
      shared.push_back(access);
  }
  /// Whether anything was new.
  bool merge(const Unordered &other) {
    size_t before = shared.size() + global.size();
    for (const SharedAccessRange &access : other.shared)
      add(access);
    global.insert_range(other.global);
    return shared.size() + global.size() != before;
  }
};

class BarrierInserter {
public:
  explicit BarrierInserter(const Settings &settings)
      : chip(settings.getChip()),
        isSpread(settings.getNumber(Settings::kSpread)) {}

  void visit(Region &region, Unordered &state);

private:
  void visitLeaf(Operation *op, Unordered &state);
  void waitBeforeLoop(Operation *loop, Unordered &state);
  bool conflictInGlobalMemory(Operation *earlier, Operation *later);
  const Roots &getRoots(Operation *access);

  const Chip &chip;
  /// If so, an exchange orders only its own writes and reads.
  bool isSpread;
  DenseMap<Operation *, Roots> roots;
};
} // namespace

/// The op that owns the memory of a buffer or a channel. Null for a slot that a
/// loop carries, whose release stands for its reads.
static Operation *findOwner(Value value) {
  Operation *op = value.getDefiningOp();
  while (isa_and_nonnull<block::ViewOp, block::WaitOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_nonnull<block::ShareOp, block::ChannelOp>(op) ? op : nullptr;
}

/// Whether the warps that wait for a channel also fill it.
static bool isFilledInPlace(Value channel) {
  auto op = channel.getDefiningOp<block::ChannelOp>();
  return op && !op.getBetweenRoles();
}

static SharedAccessRange getRange(Operation *owner, unsigned bytes,
                                  bool writes) {
  unsigned begin = block::getOffset(owner);
  return {owner, begin, begin + bytes, writes};
}

static bool isInLoop(Operation *op) {
  return op->getParentOfType<LoopLikeOpInterface>();
}

const Roots &BarrierInserter::getRoots(Operation *access) {
  auto [entry, isNew] = roots.try_emplace(access);
  if (isNew)
    entry->second = findRoots(access->getOperand(0));
  return entry->second;
}

bool BarrierInserter::conflictInGlobalMemory(Operation *earlier,
                                             Operation *later) {
  auto first = dyn_cast<tile::AtomicOp>(earlier);
  auto second = dyn_cast<tile::AtomicOp>(later);
  // One thread's release or acquire must speak for the whole program.
  using enum tile::Ordering;
  if (second && (!first || earlier != later) &&
      llvm::is_contained({Release, AcquireRelease}, second.getOrdering()) &&
      (!first || !isa<RankedTensorType>(second.getType())))
    return true;
  if ((first && second) ||
      (isa<tile::LoadOp>(earlier) && isa<tile::LoadOp>(later)))
    return false;
  // Through the same pointers, each element has the same threads both times.
  Value pointers = earlier->getOperand(0);
  bool bothWrite = !isa<tile::LoadOp>(earlier) && !isa<tile::LoadOp>(later);
  bool isScalar = !isa<RankedTensorType>(pointers.getType());
  if (bothWrite && isScalar &&
      !isa<RankedTensorType>(later->getOperand(0).getType()))
    return false;
  Attribute name = earlier->getAttr(kPointersAttr);
  if ((pointers == later->getOperand(0) ||
       (name && name == later->getAttr(kPointersAttr))) &&
      (bothWrite ||
       (!isScalar &&
        !llvm::is_contained(
            block::getLayout(pointers.getType()).getThreadBases(), 0))) &&
      !slidesOverItself(pointers))
    return false;
  Roots read = getRoots(earlier);
  return shareRoot(read, getRoots(later)) &&
         (isInLoop(earlier) || isInLoop(later) ||
          !areApart(pointers, later->getOperand(0)));
}

void BarrierInserter::visitLeaf(Operation *op, Unordered &state) {
  SmallVector<SharedAccessRange> accesses;
  if (isa<block::ShareOp, block::StoreWindowOp>(op) ||
      (isa<block::ChannelOp>(op) && isFilledInPlace(op->getResult(0)))) {
    accesses.push_back(getRange(op, block::getOwnedBytes(op), true));
    accesses.back().isPrivate = isa<block::StoreWindowOp>(op);
  }
  // A product goes on reading, past any barrier, until its await or a release.
  if (isa<block::ReadOp, block::MultiplyOp, block::AwaitOp, block::ReleaseOp>(
          op))
    for (Value operand : op->getOperands())
      if (Operation *owner = findOwner(operand))
        accesses.push_back(getRange(owner, block::getOwnedBytes(owner), false));
  Scratch scratch = getScratch(op, chip);
  if (scratch.bytes) {
    accesses.push_back(getRange(op, scratch.bytes, true));
    accesses.back().isPrivate = !scratch.crossesWarps;
  }
  bool isGlobal =
      isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, block::CopyOp>(op);

  bool conflicts =
      isGlobal && llvm::any_of(state.global, [&](Operation *earlier) {
        return (!isa<block::CopyOp>(op) || !isa<tile::LoadOp>(earlier)) &&
               conflictInGlobalMemory(earlier, op);
      });
  for (const SharedAccessRange &access : accesses)
    for (const SharedAccessRange &earlier : state.shared)
      conflicts |= access.conflictsWith(earlier);
  if (conflicts) {
    // Copies come in one piece, so the barrier goes before their fill.
    OpBuilder builder(isa<block::CopyOp>(op) ? op->getParentOp() : op);
    tile::BarrierOp::create(builder, op->getLoc());
    state = {};
  }

  if (isGlobal && !isa<block::CopyOp>(op))
    state.global.insert(op);
  auto wait = dyn_cast<block::WaitOp>(op);
  if (isa<tile::BarrierOp>(op) ||
      (wait && isFilledInPlace(wait.getChannel())) ||
      (scratch.bytes && scratch.crossesWarps && !isSpread)) {
    state = {};
    for (SharedAccessRange &access : accesses)
      access.writes = false;
  }
  for (const SharedAccessRange &access : accesses)
    state.add(access);
}

/// Where a loop has several exchanges with room of their own, the barrier of
/// each also protects the next. Only what precedes the loop needs one more.
void BarrierInserter::waitBeforeLoop(Operation *loop, Unordered &state) {
  SmallVector<SharedAccessRange> exchanges;
  for (Operation &op : loop->getRegion(0).front())
    if (op.hasAttr(block::kOwnScratchAttr))
      if (unsigned bytes = getScratch(&op, chip).bytes)
        exchanges.push_back(getRange(&op, bytes, true));
  if (exchanges.size() < 2 ||
      llvm::none_of(state.shared, [&](const SharedAccessRange &earlier) {
        return exchanges[0].conflictsWith(earlier);
      }))
    return;
  OpBuilder builder(loop);
  tile::BarrierOp::create(builder, loop->getLoc());
  state = {};
}

void BarrierInserter::visit(Region &region, Unordered &state) {
  for (Operation &op : llvm::make_early_inc_range(region.getOps())) {
    if (isa<scf::ForOp, scf::WhileOp>(op)) {
      waitBeforeLoop(&op, state);
      for (bool grew = true; grew;) {
        Unordered inner = state;
        grew = false;
        for (Region &part : op.getRegions()) {
          visit(part, inner);
          grew |= state.merge(inner);
        }
      }
    } else if (isa<scf::IfOp, block::RolesOp, block::FillOp>(op)) {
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

void tegula::insertBarriers(func::FuncOp kernel, Settings &settings) {
  Unordered state;
  BarrierInserter(settings).visit(kernel.getBody(), state);
}
