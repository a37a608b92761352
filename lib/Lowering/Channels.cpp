// Channels. Within one role, groups of copies and the role's barrier keep
// order. Between roles, each slot has a barrier for being full and one for
// being free.

#include "Ops.h"

#include "tegula/Analysis/Extents.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

constexpr unsigned kBarrierBytes = 8;

namespace {
class Channel {
public:
  Channel(Emitter &e, mlir::Value value)
      : e(e), op(value.getDefiningOp<block::ChannelOp>()), type(op.getType()) {}

  bool isBetweenRoles() { return op.getBetweenRoles(); }
  /// Whether the other block of a pair may fill a slot too.
  bool isPaired() {
    return any_of(op->getUsers(), [](mlir::Operation *user) {
      auto fill = dyn_cast<block::FillOp>(user);
      return fill && any_of(fill.getOps<block::CopyWindowOp>(),
                            [](block::CopyWindowOp copy) {
                              return copy.getIsCommon();
                            });
    });
  }
  ChannelState &getState() { return e.channels[op]; }
  /// The first copy of a kind into the channel, or null.
  template <typename Copy>
  Copy findCopy() {
    for (mlir::Operation *user : op->getUsers())
      if (auto fill = dyn_cast<block::FillOp>(user))
        for (Copy copy : fill.getOps<Copy>())
          return copy;
    return nullptr;
  }

  /// Gives the cursor's values, and moves it on if `condition` is true or null.
  Cursor advance(const Cursor &cursor, Value *condition = nullptr);
  void bindBuffers(mlir::ValueRange buffers, Value *slot);
  Value *getBarrier(Value *slot, bool isFull);

private:
  Emitter &e;
  block::ChannelOp op;
  block::ChannelType type;
};
} // namespace

Cursor Channel::advance(const Cursor &cursor, Value *condition) {
  IRBuilderBase &ir = e.ir;
  Type *i32 = ir.getInt32Ty();
  Cursor now = {ir.CreateLoad(i32, cursor.slot),
                ir.CreateLoad(i32, cursor.phase)};
  Value *next = ir.CreateAdd(now.slot, condition ? ir.CreateZExt(condition, i32)
                                                 : ir.getInt32(1));
  Value *wraps = ir.CreateICmpEQ(next, ir.getInt32(type.getSlots()));
  ir.CreateStore(ir.CreateSelect(wraps, ir.getInt32(0), next), cursor.slot);
  ir.CreateStore(ir.CreateXor(now.phase, ir.CreateZExt(wraps, i32)),
                 cursor.phase);
  if (type.getSlots() == 1)
    now.slot = ir.getInt32(0);
  return now;
}

void Channel::bindBuffers(mlir::ValueRange buffers, Value *slot) {
  Value *start = e.ir.CreatePtrAdd(
      e.getShared(block::getOffset(op)),
      e.ir.CreateMul(
          slot, e.ir.getInt32(block::getOffsetInSlot(type, buffers.size()))));
  for (auto [index, buffer] : enumerate(buffers))
    e.set(buffer, e.offsetBy(start, block::getOffsetInSlot(type, index)));
}

Value *Channel::getBarrier(Value *slot, bool isFull) {
  unsigned offset = block::getOffset(op, block::kBarriersAttr) +
                    (isFull ? 0 : type.getSlots() * kBarrierBytes);
  return e.ir.CreatePtrAdd(e.getShared(offset),
                           e.ir.CreateMul(slot, e.ir.getInt32(kBarrierBytes)));
}

void lowering::lower(Emitter &e, block::ChannelOp op) {
  Channel channel(e, op);
  ChannelState &state = channel.getState();
  for (Cursor *cursor : {&state.filled, &state.awaited, &state.released})
    *cursor = {e.createVariable(e.ir.getInt32(0)),
               e.createVariable(e.ir.getInt32(0))};
  if (!channel.isBetweenRoles())
    return;

  // Every thread that copies through pointers arrives, and one for all windows.
  unsigned fillers = channel.findCopy<block::CopyWindowOp>() ? 1 : 0;
  if (auto copy = channel.findCopy<block::CopyOp>())
    fillers += e.settings.getWarps(copy) * e.chip.warpSize;
  e.when(e.ir.CreateIsNull(e.role.thread), [&] {
    for (unsigned slot = 0; slot < op.getType().getSlots(); ++slot) {
      e.getExtensions().initBarrier(
          channel.getBarrier(e.ir.getInt32(slot), true), fillers);
      e.getExtensions().initBarrier(
          channel.getBarrier(e.ir.getInt32(slot), false),
          e.settings.getWarps(op) << channel.isPaired());
    }
  });
}

void lowering::lower(Emitter &e, block::FillOp op) {
  Extensions &unit = e.getExtensions();
  Channel channel(e, op.getChannel());
  auto [slot, phase] = channel.advance(channel.getState().filled);
  channel.bindBuffers(op.getBody()->getArguments(), slot);
  if (!channel.isBetweenRoles()) {
    e.emitBlock(*op.getBody());
    return unit.commitCopies();
  }

  // Only warps that fill may wait: nothing keeps the others from falling two
  // phases behind. A new barrier has completed the phase before its first.
  Value *isFirstWarp =
      e.role.warps > 1 ? e.ir.CreateIsNull(e.role.warp) : nullptr;
  Value *previous = e.ir.CreateXor(phase, 1);
  Value *free = channel.getBarrier(slot, false);
  e.when(channel.findCopy<block::CopyOp>() ? nullptr : isFirstWarp,
         [&] { unit.waitForPhase(free, previous); });
  Value *full = channel.getBarrier(slot, true);
  unsigned bytes = 0;
  for (auto copy : op.getOps<block::CopyWindowOp>())
    bytes += product_of(getExtents(copy)) *
             tile::getElementBytes(copy.getBuffer().getType().getTile());
  if (bytes) {
    e.when(isFirstWarp, [&] {
      e.when(unit.electLane(), [&] {
        unit.arriveExpecting(full, bytes);
        for (auto copy : op.getOps<block::CopyWindowOp>())
          startWindowCopy(e, copy, full);
      });
    });
  }
  e.emitBlock(*op.getBody());
  if (channel.findCopy<block::CopyOp>())
    unit.arriveAfterCopies(full);
}

static bool feedsAsyncProduct(mlir::Operation *op) {
  return any_of(op->getUsers(), [](mlir::Operation *user) {
    return isa<block::ViewOp>(user) ? feedsAsyncProduct(user)
                                    : !isa<block::ReadOp>(user);
  });
}

void lowering::lower(Emitter &e, block::WaitOp op) {
  Extensions &unit = e.getExtensions();
  Channel channel(e, op.getChannel());
  auto [slot, phase] = channel.advance(channel.getState().awaited);
  channel.bindBuffers(op.getBuffers(), slot);
  if (channel.isBetweenRoles())
    unit.waitForPhase(channel.getBarrier(slot, true), phase);
  else
    unit.waitForCopies(op.getChannel().getType().getSlots() - 2);
  if (channel.findCopy<block::CopyOp>() && feedsAsyncProduct(op))
    unit.fenceForAsyncReads();
  if (!channel.isBetweenRoles())
    e.syncRole();
}

static bool isReadIntoRegisters(mlir::Operation *op) {
  return any_of(op->getUsers(), [](mlir::Operation *user) {
    return isa<block::ReadOp>(user) ||
           (isa<block::WaitOp>(user) && isReadIntoRegisters(user));
  });
}

void lowering::lower(Emitter &e, block::ReleaseOp op) {
  Channel channel(e, op.getChannel());
  Value *condition =
      op.getCondition() ? e.getScalar(op.getCondition()) : nullptr;
  Value *slot = channel.advance(channel.getState().released, condition).slot;
  // The copy engine could overwrite the slot before ordinary reads of it end.
  if (channel.findCopy<block::CopyWindowOp>() &&
      isReadIntoRegisters(op.getChannel().getDefiningOp()))
    e.getExtensions().fenceForAsyncReads();
  // One lane speaks for all that have read the slot.
  e.isa->syncWarp();
  Value *lane = e.ir.CreateAnd(e.role.thread, e.chip.warpSize - 1);
  Value *barrier = channel.getBarrier(slot, false);
  if (channel.isPaired())
    e.getExtensions().arriveInBlock(
        e.ir.CreateAnd(lane, 1), barrier,
        e.both(e.ir.CreateICmpULT(lane, e.ir.getInt32(2)), condition));
  else
    e.getExtensions().arrive(barrier,
                             e.both(e.ir.CreateIsNull(lane), condition));
}
