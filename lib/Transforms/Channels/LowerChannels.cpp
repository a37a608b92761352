// Spells channels out. A slot becomes its index, and each role carries its
// place in the ring through its loops and branches.
//
// With copy groups, a fill commits a group, and a wait is for the oldest group
// and then for the other threads. With mbarriers, a fill waits until its slot
// is free and signals when it is full, and each warp that releases it arrives
// once; a multiplier does when its products end.

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/Phi.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_LOWERCHANNELS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

namespace {
/// What all the ops of a channel must agree on.
struct Channel {
  Channel(block::ChannelOp op, const Settings &settings);

  block::ChannelOp op;
  unsigned slots;
  bool hasTma, hasCopies;
  /// Whether the other block of the cluster may fill a slot too.
  bool isMulticast = false;
  bool isRefilled = false, hasMultiplier = false;
  /// Whether threads read what TMA wrote, and products what threads did.
  bool threadsReadTma = false, productsReadCopies = false;
  unsigned fillers = 0, consumerWarps = 0;
};

struct Cursor {
  Value slot, phase;
};
/// By channel, and by whether it is for waits or for fills.
using Cursors =
    llvm::MapVector<llvm::PointerIntPair<Operation *, 1, bool>, Cursor>;

class ChannelLowering {
public:
  ChannelLowering(func::FuncOp kernel, const Settings &settings)
      : kernel(kernel), settings(settings),
        b(kernel.getLoc(), kernel.getContext()),
        isPaired(settings.getPlan().multicasts() &&
                 usesTensorMemory(kernel, settings.getChip())) {}

  void run();

private:
  void shareCursors();
  std::optional<Cursors::key_type> getCursorKey(Operation *op) const;
  void initBarriers();
  void finishRole(Block &role);
  void lower(Block &block, Cursors &cursors);
  void lowerRegions(Operation *op, Cursors &cursors);
  void lower(block::FillOp fill, Cursor &cursor);
  void lower(block::WaitOp wait, Cursor &cursor);
  void lower(block::ReleaseOp release);

  Value constant(int64_t value) {
    return arith::ConstantIntOp::create(b, value, 32);
  }
  Value compare(arith::CmpIPredicate predicate, Value lhs, int64_t rhs) {
    return arith::CmpIOp::create(b, predicate, lhs, constant(rhs));
  }
  Value isZero(Value number) {
    return compare(arith::CmpIPredicate::eq, number, 0);
  }
  /// Builds what runs only if `condition`, which may be null, is true.
  void when(Value condition, function_ref<void()> build);
  Cursor advance(Operation *op, Cursor &cursor, Value condition);
  Value getBarrier(const Channel &channel, Value slot, bool isFull);
  void bindBuffers(const Channel &channel, ValueRange buffers, Value slot);

  func::FuncOp kernel;
  const Settings &settings;
  ImplicitLocOpBuilder b;
  bool isPaired;
  llvm::MapVector<Operation *, Channel> channels;
  DenseSet<Operation *> releasesOfNothing;
  /// The cursors that another stands for, and where those were in each block.
  DenseMap<Cursors::key_type, Cursors::key_type> leaders;
  DenseMap<std::pair<Cursors::key_type, Block *>, Cursor> places;
};
} // namespace

/// The values that `start` may be handed on as, and views of them.
static SetVector<Value> followForward(ValueRange start) {
  SetVector<Value> values(start.begin(), start.end());
  for (size_t next = 0; next < values.size(); ++next) {
    for (OpOperand &use : values[next].getUses()) {
      if (std::optional<Phi> phi = findPhi(use))
        values.insert_range(phi->values);
      else if (auto view = dyn_cast<block::ViewOp>(use.getOwner()))
        values.insert(view);
    }
  }
  return values;
}

static bool isInMultiplier(Operation *op) {
  return hasMultiplier(op) &&
         op->getParentOfType<block::RolesOp>().getRegion(1).isAncestor(
             op->getParentRegion());
}

Channel::Channel(block::ChannelOp op, const Settings &settings)
    : op(op), slots(op.getType().getSlots()),
      hasTma(op.findCopy<block::TmaLoadOp>()),
      hasCopies(op.findCopy<block::AsyncCopyOp>()) {
  unsigned fills = 0;
  DenseSet<size_t> byTma, byThreads;
  for (Operation *user : op->getUsers()) {
    if (auto fill = dyn_cast<block::FillOp>(user)) {
      isRefilled |= ++fills > slots || isInLoop(fill);
      // Every thread that copies through pointers arrives, and one for TMA.
      fillers = hasTma + hasCopies * settings.getWarps(fill) *
                             settings.getChip().warpSize;
      for (auto load : fill.getOps<block::TmaLoadOp>())
        isMulticast |= bool(load.getIsCommon());
      for (BlockArgument buffer : fill.getBody()->getArguments())
        for (Operation *copy : buffer.getUsers())
          (isa<block::TmaLoadOp>(copy) ? byTma : byThreads)
              .insert(buffer.getArgNumber());
    } else if (auto wait = dyn_cast<block::WaitOp>(user)) {
      if (isInMultiplier(wait))
        hasMultiplier = true;
      else
        consumerWarps = settings.getWarps(wait);
    }
  }
  for (Operation *user : op->getUsers())
    if (auto wait = dyn_cast<block::WaitOp>(user))
      for (auto [index, buffer] : llvm::enumerate(wait.getBuffers()))
        for (Value view : followForward(buffer))
          for (Operation *reader : view.getUsers()) {
            threadsReadTma |=
                byTma.contains(index) && isa<block::ReadOp>(reader);
            productsReadCopies |= byThreads.contains(index) &&
                                  isa<block::StartMultiplyOp>(reader);
          }
}

//===----------------------------------------------------------------------===//
// Fills, waits and releases
//===----------------------------------------------------------------------===//

void ChannelLowering::when(Value condition, function_ref<void()> build) {
  OpBuilder::InsertionGuard guard(b);
  if (condition)
    b.setInsertionPoint(scf::IfOp::create(b, condition).thenYield());
  build();
}

/// Gives the cursor's values, and moves it on if `condition` is true or null.
Cursor ChannelLowering::advance(Operation *op, Cursor &cursor,
                                Value condition) {
  const Channel &channel =
      channels.find(op->getOperand(0).getDefiningOp())->second;
  Cursor now = {channel.slots == 1 ? constant(0) : cursor.slot, cursor.phase};
  if (Cursors::key_type key = *getCursorKey(op); leaders.contains(key))
    if (auto [place, isNew] = places.try_emplace({key, op->getBlock()}, now);
        !isNew)
      return place->second;
  Value step = condition ? arith::ExtUIOp::create(b, b.getI32Type(), condition)
                         : constant(1);
  Value next = arith::AddIOp::create(b, now.slot, step);
  Value wraps = compare(arith::CmpIPredicate::eq, next, channel.slots);
  if (settings.getChip().copiesWholeWarps && llvm::isPowerOf2_32(channel.slots))
    cursor.slot = arith::AndIOp::create(b, next, constant(channel.slots - 1));
  else
    cursor.slot = arith::SelectOp::create(b, wraps, constant(0), next);
  cursor.phase = arith::XOrIOp::create(
      b, now.phase, arith::ExtUIOp::create(b, b.getI32Type(), wraps));
  return now;
}

Value ChannelLowering::getBarrier(const Channel &channel, Value slot,
                                  bool isFull) {
  unsigned offset = block::getNumber(channel.op, block::kBarriersAttr) +
                    (isFull ? 0 : channel.slots * block::kMbarrierBytes);
  return block::MbarrierAtOp::create(b, offset, slot);
}

void ChannelLowering::bindBuffers(const Channel &channel, ValueRange buffers,
                                  Value slot) {
  auto type = cast<block::ChannelType>(channel.op->getResultTypes()[0]);
  for (auto [index, buffer] : llvm::enumerate(buffers))
    buffer.replaceAllUsesWith(block::BufferAtOp::create(
        b, buffer.getType(),
        block::getOffset(channel.op) + block::getOffsetInSlot(type, index),
        slot, block::getOffsetInSlot(type, buffers.size())));
}

void ChannelLowering::lower(block::FillOp fill, Cursor &cursor) {
  const Channel &channel = channels.find(fill.getChannelOp())->second;
  // Nothing follows a copy group that is left empty, so its slot can be passed.
  bool countsCopies = settings.getChip().copiesWholeWarps;
  auto [slot, phase] =
      advance(fill, cursor, countsCopies ? Value() : fill.getCondition());
  bindBuffers(channel, fill.getBody()->getArguments(), slot);
  auto moveHere = [&](Operation *op) {
    op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
  };
  auto startCopies = [&] {
    while (!fill.getBody()->empty())
      moveHere(&fill.getBody()->front());
  };
  if (!fill.getChannelOp().hasMbarriers()) {
    // Even an empty group is committed, so that waits can count them.
    when(fill.getCondition(), startCopies);
    // A chip that counts single copies cannot, and so awaits the earlier ones.
    if (countsCopies && fill.getCondition() && channel.slots > 2) {
      Region &otherwise = cast<scf::IfOp>(fill->getPrevNode()).getElseRegion();
      scf::IfOp::ensureTerminator(otherwise, b, b.getLoc());
      OpBuilder inside(otherwise);
      block::AwaitCopiesOp::create(inside, b.getLoc(), 0);
    }
    block::CommitCopiesOp::create(b);
    return;
  }

  when(fill.getCondition(), [&] {
    Value isFirstWarp = settings.getWarps(fill) > 1
                            ? isZero(block::WarpIdOp::create(b))
                            : Value();
    // Only warps that fill may wait: nothing keeps the others from falling two
    // phases behind.
    auto loads = llvm::to_vector(fill.getOps<block::TmaLoadOp>());
    bool gathers = llvm::any_of(
        loads, [](block::TmaLoadOp load) { return bool(load.getRows()); });
    if (channel.isRefilled)
      when(channel.hasCopies || gathers ? Value() : isFirstWarp, [&] {
        block::WaitPhaseOp::create(
            b, getBarrier(channel, slot, /*isFull=*/false), phase);
      });
    Value full = getBarrier(channel, slot, /*isFull=*/true);
    unsigned bytes = 0;
    for (block::TmaLoadOp load : loads)
      bytes += llvm::product_of(getExtents(load)) *
               tile::getElementBytes(load.getBuffer().getType().getTile());
    if (bytes)
      when(isFirstWarp, [&] {
        when(block::ElectOp::create(b), [&] {
          // The first block of a pair counts the bytes of both.
          when(isPaired ? isZero(arith::AndIOp::create(
                              b, tile::ProgramIdOp::create(b, 0), constant(1)))
                        : Value(),
               [&] {
                 block::ExpectBytesOp::create(b, full, bytes << isPaired);
               });
          for (block::TmaLoadOp load : loads) {
            load.getBarrierMutable().assign(full);
            if (!load.getRows())
              moveHere(load);
          }
        });
      });
    startCopies();
    if (channel.hasCopies)
      block::ArriveAfterCopiesOp::create(b, full);
  });
}

void ChannelLowering::lower(block::WaitOp wait, Cursor &cursor) {
  const Channel &channel = channels.find(wait.getChannelOp())->second;
  auto [slot, phase] = advance(wait, cursor, nullptr);
  bindBuffers(channel, wait.getBuffers(), slot);
  wait->getResult(0).replaceAllUsesWith(slot);
  bool hasMbarriers = wait.getChannelOp().hasMbarriers();
  if (hasMbarriers)
    block::WaitPhaseOp::create(b, getBarrier(channel, slot, /*isFull=*/true),
                               phase);
  else
    block::AwaitCopiesOp::create(b, channel.slots - 2);
  if (channel.productsReadCopies)
    block::FenceOp::create(b, block::Space::Shared);
  if (!hasMbarriers)
    tile::BarrierOp::create(b);
}

/// Whether a fence for shared memory has come after every read before `op`.
static bool followsFence(Operation *op) {
  while ((op = op->getPrevNode()) && !op->getNumRegions() &&
         !isa<block::ReadOp, block::GatherOp>(op))
    if (auto fence = dyn_cast<block::FenceOp>(op))
      return fence.getSpace() == block::Space::Shared;
  return false;
}

void ChannelLowering::lower(block::ReleaseOp release) {
  const Channel &channel = channels.find(release.getChannelOp())->second;
  if (!release.getChannelOp().hasMbarriers() || !channel.isRefilled)
    return;
  Value slot = release->getOperand(0);
  if (isInMultiplier(release)) {
    block::ArriveAfterProductsOp::create(
        b, getBarrier(channel, slot, /*isFull=*/false));
    return;
  }
  // TMA could overwrite the slot before ordinary reads of it end.
  if (channel.threadsReadTma && !followsFence(release))
    block::FenceOp::create(b, block::Space::Shared);
  // One lane speaks for all that have read the slot, to each block that fills
  // it.
  block::SyncOp::create(b, block::Peers::Warp);
  Value lane = arith::AndIOp::create(b, block::ThreadIdOp::create(b),
                                     constant(settings.getChip().warpSize - 1));
  Value arrives =
      compare(arith::CmpIPredicate::ult, lane, 1 + channel.isMulticast);
  if (releasesOfNothing.contains(release))
    arrives = arith::AndIOp::create(
        b, arrives, compare(arith::CmpIPredicate::sge, slot, 0));
  Value rank = channel.isMulticast ? arith::AndIOp::create(b, lane, constant(1))
                                   : Value();
  block::ArriveOp::create(b, getBarrier(channel, slot, /*isFull=*/false),
                          arrives, rank);
}

//===----------------------------------------------------------------------===//
// Carrying the cursors
//===----------------------------------------------------------------------===//

/// The cursor that an op moves, if any.
std::optional<Cursors::key_type>
ChannelLowering::getCursorKey(Operation *op) const {
  if (!isa<block::FillOp, block::WaitOp>(op))
    return std::nullopt;
  Cursors::key_type own(op->getOperand(0).getDefiningOp(),
                        isa<block::WaitOp>(op));
  return leaders.lookup_or(own, own);
}

/// Rings of one size that move once in the same blocks are always in step.
void ChannelLowering::shareCursors() {
  llvm::MapVector<Cursors::key_type, SetVector<Block *>> steps;
  DenseSet<Cursors::key_type> irregular;
  kernel.walk([&](Operation *op) {
    if (auto key = getCursorKey(op);
        key &&
        (!steps[*key].insert(op->getBlock()) || op->getNumOperands() > 1))
      irregular.insert(*key);
  });
  steps.remove_if([&](auto &each) {
    return irregular.contains(each.first) ||
           !cast<block::ChannelOp>(each.first.getPointer()).hasMbarriers();
  });
  auto getShape = [&](Cursors::key_type key) {
    return std::pair(channels.find(key.getPointer())->second.slots,
                     key.getInt());
  };
  for (auto &own : steps)
    leaders[own.first] = llvm::find_if(steps, [&](auto &other) {
                           return other.second == own.second &&
                                  getShape(other.first) == getShape(own.first);
                         })->first;
}

void ChannelLowering::lowerRegions(Operation *op, Cursors &cursors) {
  llvm::SmallSetVector<Cursors::key_type, 4> moved;
  if (isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op))
    op->walk([&](Operation *inner) {
      if (auto key = getCursorKey(inner); key && cursors.contains(*key))
        moved.insert(*key);
    });
  auto list = [&](Cursors &from) {
    SmallVector<Value> values;
    for (Cursors::key_type key : moved)
      values.append({from[key].slot, from[key].phase});
    return values;
  };
  auto bind = [&](Cursors &to, ValueRange values) {
    for (auto [index, key] : llvm::enumerate(moved))
      to[key] = {values[2 * index], values[2 * index + 1]};
  };
  SmallVector<Value> initial = list(cursors);
  SmallVector<Type> types(initial.size(), b.getI32Type());
  bool isLoop = isa<LoopLikeOpInterface>(op);
  for (Region &region : op->getRegions()) {
    if (region.empty() && moved.empty())
      continue;
    if (region.empty())
      scf::IfOp::ensureTerminator(region, b, op->getLoc());
    Block &body = region.front();
    Cursors inner = cursors;
    if (isLoop)
      bind(inner,
           llvm::to_vector_of<Value>(body.addArguments(
               types, SmallVector<Location>(types.size(), op->getLoc()))));
    lower(body, inner);
    if (!moved.empty())
      body.getTerminator()->insertOperands(
          body.getTerminator()->getNumOperands(), list(inner));
  }
  if (moved.empty())
    return;

  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       op->getResultTypes(), op->getAttrs());
  state.addOperands(isLoop ? initial : SmallVector<Value>());
  state.addTypes(types);
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *longer = OpBuilder(op).create(state);
  op->replaceAllUsesWith(longer->getResults().drop_back(types.size()));
  bind(cursors, longer->getResults().take_back(types.size()));
  op->erase();
}

void ChannelLowering::lower(Block &block, Cursors &cursors) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    b.setLoc(op.getLoc());
    b.setInsertionPoint(&op);
    if (auto channel = dyn_cast<block::ChannelOp>(op);
        channel && !channel.hasMbarriers())
      for (bool waits : {false, true})
        cursors[{channel, waits}] = {constant(0), constant(0)};
    if (auto fill = dyn_cast<block::FillOp>(op)) {
      lower(fill, cursors[*getCursorKey(fill)]);
    } else if (auto wait = dyn_cast<block::WaitOp>(op)) {
      lower(wait, cursors[*getCursorKey(wait)]);
    } else if (auto release = dyn_cast<block::ReleaseOp>(op)) {
      lower(release);
    } else if (auto ready = dyn_cast<block::ReadyOp>(op);
               ready && !ready.getTile()) {
      op.getResult(0).replaceAllUsesWith(constant(-1));
    } else {
      lowerRegions(&op, cursors);
      continue;
    }
    op.erase();
  }
}

//===----------------------------------------------------------------------===//
// The kernel's start and end
//===----------------------------------------------------------------------===//

template <typename Op>
static bool contains(Block &block) {
  return block.walk([](Op) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

void ChannelLowering::initBarriers() {
  when(isZero(block::ThreadIdOp::create(b)), [&] {
    for (auto &[op, channel] : channels) {
      for (unsigned slot :
           llvm::seq(channel.op.hasMbarriers() ? channel.slots : 0)) {
        block::InitBarrierOp::create(b,
                                     getBarrier(channel, constant(slot), true),
                                     std::max(channel.fillers, 1U));
        if (channel.isRefilled)
          block::InitBarrierOp::create(
              b, getBarrier(channel, constant(slot), false),
              std::max(channel.consumerWarps + channel.hasMultiplier, 1U)
                  << channel.isMulticast);
      }
    }
    // All must see them, TMA included.
    block::PrefetchMapsOp::create(b);
    block::FenceOp::create(b, block::Space::Shared);
  });
  for (block::RolesOp roles : kernel.getOps<block::RolesOp>())
    b.setInsertionPoint(roles);
  if (!settings.getPlan().multicasts()) {
    tile::BarrierOp::create(b);
    return;
  }
  block::SyncOp::create(b, block::Peers::Cluster);
  if (isPaired)
    return;
  // At the end, the other block may still be releasing slots here.
  OpBuilder last(kernel.front().getTerminator());
  block::SyncOp::create(last, kernel.getLoc(), block::Peers::ClusterRelaxed);
}

/// Warps may not leave while what they started still uses shared memory.
void ChannelLowering::finishRole(Block &role) {
  b.setLoc(kernel.getLoc());
  b.setInsertionPoint(&role,
                      role.mightHaveTerminator() ? --role.end() : role.end());
  if (contains<block::AsyncCopyOp>(role) && !contains<block::WaitOp>(role)) {
    block::CommitCopiesOp::create(b);
    block::AwaitCopiesOp::create(b, 0);
  }
  if (contains<block::TmaStoreOp>(role) &&
      !contains<block::AwaitStoresOp>(role))
    block::AwaitStoresOp::create(b);
}

void ChannelLowering::run() {
  for (block::RolesOp roles : kernel.getOps<block::RolesOp>())
    for (Region &role : roles.getRoles())
      finishRole(role.front());
  if (kernel.getOps<block::RolesOp>().empty())
    finishRole(kernel.front());

  SmallVector<Value> slots;
  kernel.walk([&](Operation *op) {
    if (auto channel = dyn_cast<block::ChannelOp>(op))
      channels.try_emplace(op, channel, settings);
    if (auto wait = dyn_cast<block::WaitOp>(op))
      slots.push_back(wait.getSlot());
    if (auto ready = dyn_cast<block::ReadyOp>(op); ready && !ready.getTile()) {
      slots.push_back(ready);
      for (Value slot : followForward(ready.getResult()))
        releasesOfNothing.insert_range(slot.getUsers());
    }
  });
  for (Value slot : followForward(slots))
    slot.setType(b.getI32Type());

  b.setInsertionPointToStart(&kernel.front());
  Cursors cursors;
  // A fill waits for the phase before, which a new barrier has completed.
  for (auto &[op, channel] : channels)
    for (bool waits : {false, true})
      if (channel.op.hasMbarriers())
        cursors[{op, waits}] = {constant(0), constant(!waits)};
  if (!cursors.empty())
    initBarriers();
  shareCursors();
  lower(kernel.front(), cursors);
  for (auto &[op, channel] : channels)
    op->erase();
}

namespace {
struct LowerChannelsPass : tegula::impl::LowerChannelsBase<LowerChannelsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    ChannelLowering(kernel, settings).run();
  }
};
} // namespace
