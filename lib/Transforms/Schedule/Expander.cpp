// Rewrites loops so that some ops run in earlier or later iterations. What runs
// early is predicated, and what runs late is peeled.

#include "Scheduler.h"

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Slice.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::scheduler;
using arith::CmpIPredicate;

static Value runsAtAll(scf::ForOp loop, ImplicitLocOpBuilder &builder) {
  return arith::CmpIOp::create(builder, CmpIPredicate::slt,
                               loop.getLowerBound(), loop.getUpperBound());
}

//===----------------------------------------------------------------------===//
// Early
//===----------------------------------------------------------------------===//

/// Makes loads and fills do nothing unless `runs`.
static void predicate(Block &block, Value runs) {
  block.walk([&](Operation *op) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    if (auto fill = dyn_cast<block::FillOp>(op))
      fill.getConditionMutable().assign(runs);
    auto load = dyn_cast<tile::LoadOp>(op);
    if (!load)
      return;
    Value mask = runs;
    if (isa<RankedTensorType>(load.getType()))
      mask = tile::SplatOp::create(builder, tile::getMaskTile(load.getType()),
                                   mask);
    if (load.getMask())
      mask = arith::AndIOp::create(builder, load.getMask(), mask);
    load.getMaskMutable().assign(mask);
  });
}

namespace {
/// An op with its own copy of all that it needs of its loop.
class EarlyOp {
public:
  explicit EarlyOp(Operation *op)
      : op(op), loop(cast<scf::ForOp>(op->getParentOp())), slice(loop) {
    slice.add(op);
    kept = slice.getKept(loop);
    state = Slice::pick(loop.getInitArgs(), kept, {});
  }

  /// The counter so many iterations after `counter`, and whether the loop gets
  /// that far.
  std::pair<Value, Value> lookAhead(ImplicitLocOpBuilder &builder,
                                    Value counter, unsigned distance);
  /// Gives the op's results for the next iteration, which is that of `counter`.
  /// `runs` may be null.
  ValueRange build(OpBuilder &builder, Value counter, Value runs);

  Operation *op;
  scf::ForOp loop;
  /// Its copies of the values that the loop carries.
  SmallVector<Value> state;

private:
  Slice slice;
  SmallVector<unsigned> kept;
};
} // namespace

std::pair<Value, Value> EarlyOp::lookAhead(ImplicitLocOpBuilder &builder,
                                           Value counter, unsigned distance) {
  Type type = counter.getType();
  auto constant = [&](const APInt &value) -> Value {
    return arith::ConstantOp::create(builder,
                                     builder.getIntegerAttr(type, value));
  };
  APInt most = APInt::getMaxValue(type.getIntOrFloatBitWidth());
  Value reach = builder.createOrFold<arith::MulIOp>(
      loop.getStep(), constant(APInt(most.getBitWidth(), distance)));
  // Comparing the distance that is left cannot overflow, and `reach` saturates.
  Value isTooFar = builder.createOrFold<arith::CmpIOp>(
      CmpIPredicate::ugt, loop.getStep(),
      constant(most.udiv(std::max(distance, 1U))));
  reach =
      builder.createOrFold<arith::SelectOp>(isTooFar, constant(most), reach);
  Value left = arith::SubIOp::create(builder, loop.getUpperBound(), counter);
  return {builder.createOrFold<arith::AddIOp>(counter, reach),
          arith::CmpIOp::create(builder, CmpIPredicate::ugt, left, reach)};
}

ValueRange EarlyOp::build(OpBuilder &builder, Value counter, Value runs) {
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), counter);
  mapping.map(Slice::pick(loop.getRegionIterArgs(), kept, {}), state);
  // Built aside, since the loop's body is what it copies.
  Block copy;
  OpBuilder aside(builder.getContext());
  aside.setInsertionPointToEnd(&copy);
  slice.clone(*loop.getBody(), aside, mapping);
  if (runs)
    predicate(copy, runs);
  builder.getBlock()->getOperations().splice(builder.getInsertionPoint(),
                                             copy.getOperations());
  state = Slice::pick(loop.getYieldedValues(), kept, mapping);
  return mapping.lookup(op)->getResults();
}

void scheduler::runEarly(Operation *op, unsigned distance, Operation *place,
                         bool repeats) {
  EarlyOp early(op);
  scf::ForOp loop = early.loop;
  ImplicitLocOpBuilder builder(op->getLoc(), loop);
  Value starts = runsAtAll(loop, builder);
  // The results that are on their way, the oldest first.
  SmallVector<Value> queue;
  for (unsigned step : llvm::seq(distance)) {
    auto [counter, runs] = early.lookAhead(builder, loop.getLowerBound(), step);
    runs = step ? arith::AndIOp::create(builder, starts, runs) : starts;
    llvm::append_range(queue, early.build(builder, counter, runs));
  }

  size_t stateSize = early.state.size();
  SmallVector<Value> initial =
      llvm::to_vector(llvm::concat<Value>(early.state, queue));
  Block carried;
  for (Value value : initial)
    carried.addArgument(value.getType(), op->getLoc());
  early.state.assign(carried.args_begin(), carried.args_begin() + stateSize);
  queue.assign(carried.args_begin() + stateSize, carried.args_end());

  builder.setInsertionPointAfter(place);
  auto [counter, runs] =
      early.lookAhead(builder, loop.getInductionVar(), distance);
  if (repeats)
    counter =
        arith::SelectOp::create(builder, runs, counter, loop.getInductionVar());
  llvm::append_range(queue,
                     early.build(builder, counter, repeats ? Value() : runs));
  ArrayRef<Value> arrived = ArrayRef(queue).take_front(op->getNumResults());
  SmallVector<Value> next = early.state;
  next.append(arrived.end(), ArrayRef(queue).end());
  op->replaceAllUsesWith(arrived);
  op->erase();

  IRRewriter rewriter(loop);
  auto longer = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, initial, false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) { return next; }));
  for (auto [from, to] :
       llvm::zip(carried.getArguments(),
                 longer.getRegionIterArgs().take_back(initial.size())))
    from.replaceAllUsesWith(to);
}

//===----------------------------------------------------------------------===//
// Late
//===----------------------------------------------------------------------===//

/// A branch before the loop that gives its initial values unless it runs. Gives
/// the yield for when it does. Products must be awaited before paths join, or
/// the assembler serialises them.
static scf::YieldOp createGuard(scf::ForOp loop) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  auto guard = scf::IfOp::create(builder, loop.getResultTypes(),
                                 runsAtAll(loop, builder),
                                 /*addThenBlock=*/true, /*addElseBlock=*/true);
  builder.setInsertionPointToEnd(guard.elseBlock());
  scf::YieldOp::create(builder, loop.getInitArgs());
  builder.setInsertionPointToEnd(guard.thenBlock());
  return scf::YieldOp::create(builder, loop.getInitArgs());
}

static bool feedsProduct(Value buffer) {
  return llvm::any_of(buffer.getUsers(), [](Operation *user) {
    return isa<block::StartMultiplyOp>(user) ||
           (isa<block::ViewOp>(user) && feedsProduct(user->getResult(0)));
  });
}

scf::ForOp scheduler::leaveInFlight(scf::ForOp loop,
                                    ArrayRef<block::AwaitOp> awaits) {
  scf::YieldOp exit = createGuard(loop);
  loop->replaceAllUsesWith(exit->getParentOp());
  loop->moveBefore(exit);
  exit->setOperands(loop.getResults());

  ImplicitLocOpBuilder before(loop.getLoc(), loop), after(loop.getLoc(), exit);
  OpBuilder inside(awaits.back()->getNextNode());
  Operation *last = block::AwaitOp::create(
      inside, awaits.back()->getLoc(), Type(), Value(),
      llvm::range_size(loop.getOps<block::StartMultiplyOp>()));
  for (block::AwaitOp await : awaits) {
    unsigned index = await->use_begin()->getOperandNumber();
    Type tile = await.getResult().getType(),
         token = await.getProduct().getType();
    OpOperand &initial = loop.getInitArgsMutable()[index];
    initial.set(block::ReadyOp::create(before, token, initial.get()));
    loop.getRegionIterArg(index).setType(token);
    loop.getResult(index).setType(token);
    exit.setOperand(index, block::AwaitOp::create(after, await.getLoc(), tile,
                                                  loop.getResult(index), 0)
                               .getResult());
    await.getResult().replaceAllUsesWith(await.getProduct());
    await.erase();
  }
  // A multiplier's releases take effect when its products end.
  if (hasMultiplier(loop)) {
    last->erase();
    return loop;
  }

  SmallVector<block::ReleaseOp> releases;
  SmallVector<Value> nothing, slots;
  for (block::ReleaseOp release : loop.getOps<block::ReleaseOp>()) {
    auto wait = release.getSlot().getDefiningOp<block::WaitOp>();
    if (!wait || llvm::none_of(wait.getBuffers(), feedsProduct))
      continue;
    releases.push_back(release);
    slots.push_back(wait.getSlot());
    nothing.push_back(
        block::ReadyOp::create(before, wait.getSlot().getType(), Value()));
  }
  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, nothing, false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) { return slots; }));
  for (auto [release, carried] : llvm::zip(
           releases, loop.getRegionIterArgs().take_back(releases.size()))) {
    block::ReleaseOp::create(after, release.getLoc(),
                             loop.getTiedLoopResult(carried),
                             release.getChannel());
    release.getSlotMutable().set(carried);
    release->moveAfter(last);
    last = release;
  }
  return loop;
}

namespace {
/// A loop's body, cut into a tail and the rest, its head.
class Cut {
public:
  Cut(scf::ForOp loop, const Ops &tail);

  void clone(OpBuilder &builder, IRMapping &mapping, bool takesTail);
  /// What goes round after a head, and after the tail before it if there is
  /// one.
  SmallVector<Value> getState(const IRMapping &head, const IRMapping *previous);
  void bindState(ValueRange state, IRMapping &head, IRMapping &previous);
  bool isOfTail(Value value) const {
    return tail.contains(value.getDefiningOp());
  }

private:
  scf::ForOp loop;
  const Ops &tail;
  /// What a tail needs of its own iteration's head.
  SetVector<Value> handed;
};
} // namespace

Cut::Cut(scf::ForOp loop, const Ops &tail) : loop(loop), tail(tail) {
  auto need = [&](OpOperand *use) {
    Value value = use->get();
    auto carried = dyn_cast<BlockArgument>(value);
    OpOperand *yielded = carried && carried.getOwner() == loop.getBody()
                             ? loop.getTiedLoopYieldedValue(carried)
                             : nullptr;
    if (!loop.isDefinedOutsideOfLoop(value) &&
        !isOfTail(yielded ? yielded->get() : value))
      handed.insert(value);
  };
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (!tail.contains(&op))
      continue;
    llvm::for_each(llvm::make_pointer_range(op.getOpOperands()), need);
    visitUsedValuesDefinedAbove(op.getRegions(), need);
  }
}

void Cut::clone(OpBuilder &builder, IRMapping &mapping, bool takesTail) {
  for (Operation &op : loop.getBody()->without_terminator())
    if (tail.contains(&op) == takesTail)
      builder.clone(op, mapping);
}

SmallVector<Value> Cut::getState(const IRMapping &head,
                                 const IRMapping *previous) {
  SmallVector<Value> state;
  for (auto [carried, yielded] :
       llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues()))
    state.push_back(!isOfTail(yielded) ? head.lookupOrDefault(yielded)
                    : previous         ? previous->lookup(yielded)
                                       : head.lookup(carried));
  for (Value value : handed)
    state.push_back(head.lookup(value));
  return state;
}

void Cut::bindState(ValueRange state, IRMapping &head, IRMapping &previous) {
  head.map(loop.getRegionIterArgs(), state);
  previous.map(loop.getRegionIterArgs(), state);
  previous.map(handed, state.take_back(handed.size()));
}

scf::ForOp scheduler::runLate(scf::ForOp loop, const Ops &tail) {
  Cut cut(loop, tail);
  scf::YieldOp exit = createGuard(loop);
  ImplicitLocOpBuilder builder(loop.getLoc(), exit);
  IRMapping first;
  first.map(loop.getInductionVar(), loop.getLowerBound());
  first.map(loop.getRegionIterArgs(), loop.getInitArgs());
  cut.clone(builder, first, /*takesTail=*/false);

  // The smaller of the step and the whole distance cannot overflow.
  Value distance = arith::SubIOp::create(builder, loop.getUpperBound(),
                                         loop.getLowerBound());
  Value step = arith::MinUIOp::create(builder, distance, loop.getStep());
  auto steady = scf::ForOp::create(
      builder, arith::AddIOp::create(builder, loop.getLowerBound(), step),
      loop.getUpperBound(), loop.getStep(), cut.getState(first, nullptr),
      [&](OpBuilder &inner, Location loc, Value counter, ValueRange state) {
        IRMapping head, previous;
        head.map(loop.getInductionVar(), counter);
        cut.bindState(state, head, previous);
        cut.clone(inner, head, /*takesTail=*/false);
        cut.clone(inner, previous, /*takesTail=*/true);
        scf::YieldOp::create(inner, loc, cut.getState(head, &previous));
      });

  IRMapping head, last;
  cut.bindState(steady.getResults(), head, last);
  cut.clone(builder, last, /*takesTail=*/true);
  // After the last iteration, there is none to refill a slot for.
  for (Operation *op : tail)
    if (auto fill = dyn_cast<block::FillOp>(op); fill && fill.getCondition())
      last.lookup(op)->erase();
  for (auto [index, yielded] : llvm::enumerate(loop.getYieldedValues()))
    exit.setOperand(index, cut.isOfTail(yielded) ? last.lookup(yielded)
                                                 : steady.getResult(index));
  return steady;
}
