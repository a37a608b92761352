#include "Loops.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace tegula;

bool pipeline::isInnermost(Operation *loop) {
  auto stopAtInner = [&](LoopLikeOpInterface inner) {
    return inner == loop ? WalkResult::advance() : WalkResult::interrupt();
  };
  return !loop->walk(stopAtInner).wasInterrupted();
}

scf::YieldOp pipeline::guardAgainstNoTrips(scf::ForOp loop) {
  Location loc = loop.getLoc();
  OpBuilder builder(loop);
  Value runs =
      arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::slt,
                            loop.getLowerBound(), loop.getUpperBound());
  auto guard =
      scf::IfOp::create(builder, loc, loop.getResultTypes(), runs, true);
  loop.replaceAllUsesWith(guard);
  builder.setInsertionPointToEnd(guard.elseBlock());
  scf::YieldOp::create(builder, loc, loop.getInitArgs());
  builder.setInsertionPointToEnd(guard.thenBlock());
  auto yield = scf::YieldOp::create(builder, loc, loop.getResults());
  loop->moveBefore(yield);
  return yield;
}

scf::ForOp pipeline::unroll(scf::ForOp loop, int64_t step, unsigned copies) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  auto makeSteps = [&](OpBuilder &at, unsigned count) -> Value {
    return arith::ConstantOp::create(
        at, loop.getLoc(),
        at.getIntegerAttr(loop.getStep().getType(), count * step));
  };
  Value first = loop.getLowerBound(), stride = makeSteps(builder, copies);
  Value end = arith::MaxSIOp::create(builder, first, loop.getUpperBound());
  Value excess = arith::RemUIOp::create(
      builder, arith::SubIOp::create(builder, end, first), stride);
  end = arith::SubIOp::create(builder, end, excess);
  auto unrolled = scf::ForOp::create(
      builder, first, end, stride, loop.getInitArgs(),
      [&](OpBuilder &inner, Location loc, Value counter, ValueRange carried) {
        SmallVector<Value> state(carried);
        for (unsigned copy : llvm::seq(copies)) {
          IRMapping mapping;
          mapping.map(loop.getRegionIterArgs(), state);
          mapping.map(
              loop.getInductionVar(),
              arith::AddIOp::create(inner, loc, counter, makeSteps(inner, copy))
                  .getResult());
          for (Operation &op : loop.getBody()->without_terminator())
            inner.clone(op, mapping);
          for (auto [value, yielded] :
               llvm::zip(state, loop.getYieldedValues()))
            value = mapping.lookupOrDefault(yielded);
        }
        scf::YieldOp::create(inner, loc, state);
      });
  loop.setLowerBound(end);
  loop.getInitArgsMutable().assign(unrolled.getResults());
  return unrolled;
}

Value pipeline::lookThroughViews(Value buffer) {
  while (auto view = buffer.getDefiningOp<block::ViewOp>())
    buffer = view.getSource();
  return buffer;
}

bool pipeline::isStable(Value buffer, scf::ForOp loop) {
  buffer = lookThroughViews(buffer);
  auto wait = buffer.getDefiningOp<block::WaitOp>();
  return loop.isDefinedOutsideOfLoop(buffer) ||
         (wait && wait->getParentOp() == loop &&
          wait.getChannel()
              .getDefiningOp<block::ChannelOp>()
              .getBetweenRoles());
}
