// Computes a loop-carried integer or pointer that advances by the same scalar
// in every iteration from the loop's counter instead. An access through it can
// then be understood, and started, without running the iterations before. For a
// tile that advances by different scalars, the loop carries just their sum.

#include "tegula/Analysis/Ranges.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_CLOSEINDUCTIONS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

namespace {
class InductionCloser {
public:
  InductionCloser(scf::ForOp loop, int64_t step)
      : loop(loop), step(step), builder(loop.getLoc(), loop.getContext()) {}

  void close(BlockArgument carried);

private:
  bool findIncrements(Value carried, SmallVectorImpl<Value> &increments);
  Value resize(Value value, Type type);
  Value makeConstant(int64_t value, Type type) {
    return arith::ConstantOp::create(builder,
                                     builder.getIntegerAttr(type, value));
  }
  Value multiplyByIterations(Value increment, Type type);

  scf::ForOp loop;
  int64_t step;
  ImplicitLocOpBuilder builder;
};
} // namespace

bool InductionCloser::findIncrements(Value carried,
                                     SmallVectorImpl<Value> &increments) {
  Value value =
      loop.getTiedLoopYieldedValue(cast<BlockArgument>(carried))->get();
  while (value != carried) {
    Operation *op = value.getDefiningOp();
    if (!isa_and_nonnull<arith::AddIOp, tile::OffsetOp>(op))
      return false;
    Value increment = op->getOperand(1);
    value = op->getOperand(0);
    if (isa<arith::AddIOp>(op) && loop.isDefinedOutsideOfLoop(value))
      std::swap(value, increment);
    if (auto splat = increment.getDefiningOp<tile::SplatOp>())
      increment = splat.getSource();
    if (!loop.isDefinedOutsideOfLoop(increment) ||
        (!increment.getType().isInteger() && !getConstantInteger(increment)))
      return false;
    increments.push_back(increment);
  }
  return true;
}

Value InductionCloser::resize(Value value, Type type) {
  if (std::optional<int64_t> constant = getConstantInteger(value))
    return makeConstant(*constant, type);
  if (value.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return arith::ExtSIOp::create(builder, type, value);
  return value.getType() == type
             ? value
             : arith::TruncIOp::create(builder, type, value);
}

Value InductionCloser::multiplyByIterations(Value increment, Type type) {
  Type wide = builder.getI64Type();
  Value distance = builder.createOrFold<arith::SubIOp>(
      resize(loop.getInductionVar(), wide), resize(loop.getLowerBound(), wide));

  // `block * stride` per `block` steps is `stride` per step, with no division.
  Value factor = increment, rest = makeConstant(1, type);
  if (auto product = increment.getDefiningOp<arith::MulIOp>()) {
    factor = product.getRhs();
    rest = resize(product.getLhs(), type);
  }
  std::optional<int64_t> constant = getConstantInteger(factor);
  if (constant && *constant % step == 0) {
    increment = builder.createOrFold<arith::MulIOp>(
        rest, makeConstant(*constant / step, type));
  } else {
    distance = builder.createOrFold<arith::DivUIOp>(distance,
                                                    makeConstant(step, wide));
  }
  return builder.createOrFold<arith::MulIOp>(resize(distance, type),
                                             resize(increment, type));
}

void InductionCloser::close(BlockArgument carried) {
  SmallVector<Value> increments;
  Type element = getElementTypeOrSelf(carried);
  bool isPointer = isa<tile::PointerType>(element);
  if (tile::getElementBits(element) < 32 ||
      !findIncrements(carried, increments))
    return;

  builder.setInsertionPointToStart(loop.getBody());
  Value closed = loop.getTiedLoopInit(carried)->get();
  for (Value increment : increments) {
    // A pointer may travel further than any one 32-bit step.
    Type type = isPointer ? builder.getI64Type() : element;
    Value travel = multiplyByIterations(increment, type);
    if (isa<RankedTensorType>(closed.getType()))
      travel = tile::SplatOp::create(
          builder, tile::withElement(closed.getType(), type), travel);
    if (isPointer)
      closed = tile::OffsetOp::create(builder, closed, travel);
    else
      closed = arith::AddIOp::create(builder, closed, travel);
  }
  carried.replaceAllUsesWith(closed);
}

/// Replaces a second counter that keeps step with the loop's by that one plus
/// their distance. What is computed from both may then prove to be the same.
static bool mergeCounter(BlockArgument carried, scf::ForOp loop) {
  Operation *start = loop.getTiedLoopInit(carried)->get().getDefiningOp();
  auto next = loop.getTiedLoopYieldedValue(carried)
                  ->get()
                  .getDefiningOp<arith::AddIOp>();
  if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp>(start) ||
      start->getOperand(0) != loop.getLowerBound() || !next ||
      next.getLhs() != carried || next.getRhs() != loop.getStep())
    return false;
  Operation *now = OpBuilder::atBlockBegin(loop.getBody()).clone(*start);
  now->setOperand(0, loop.getInductionVar());
  carried.replaceAllUsesWith(now->getResult(0));
  return true;
}

/// The scalars that one iteration adds to a carried tile, if that is all that
/// it does to it.
static SmallVector<Value> findUniformSteps(BlockArgument carried,
                                           scf::ForOp loop) {
  SmallVector<Value> steps;
  for (Value value = loop.getTiedLoopYieldedValue(carried)->get();
       value != carried;) {
    Operation *op = value.getDefiningOp();
    if (!isa_and_nonnull<arith::AddIOp, tile::OffsetOp>(op) ||
        op->getParentOp() != loop)
      return {};
    bool isFirst = isa<arith::AddIOp>(op) &&
                   op->getOperand(0).getDefiningOp<tile::SplatOp>();
    Value step = op->getOperand(!isFirst);
    if (!step.getDefiningOp<tile::SplatOp>() && !getConstantInteger(step))
      return {};
    steps.push_back(step);
    value = op->getOperand(isFirst);
  }
  return steps;
}

static scf::ForOp carryTravel(scf::ForOp loop, unsigned index) {
  BlockArgument carried = loop.getRegionIterArg(index);
  auto tile = dyn_cast<RankedTensorType>(carried.getType());
  if (!tile || (carried.use_empty() && loop.getResult(index).use_empty()))
    return loop;
  SmallVector<Value> steps = findUniformSteps(carried, loop);
  if (steps.empty())
    return loop;
  IRRewriter rewriter(loop);
  Location loc = loop.getLoc();
  bool isPointer = isa<tile::PointerType>(tile.getElementType());
  Type type = isPointer ? rewriter.getI64Type() : tile.getElementType();
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantOp::create(rewriter, loc,
                                     rewriter.getIntegerAttr(type, value));
  };
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, constant(0), false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument> travels) {
        Value travel = travels[0];
        for (Value step : steps) {
          std::optional<int64_t> known = getConstantInteger(step);
          step = known ? constant(*known) : step.getDefiningOp()->getOperand(0);
          if (step.getType() != type)
            step = arith::ExtSIOp::create(rewriter, loc, type, step);
          travel = arith::AddIOp::create(rewriter, loc, travel, step);
        }
        return SmallVector<Value>{travel};
      }));
  auto replace = [&](Value old, Value travel) {
    rewriter.setInsertionPointAfterValue(travel);
    Value start = loop.getInitArgs()[index];
    travel = tile::SplatOp::create(rewriter, loc, tile.clone(type), travel);
    old.replaceAllUsesWith(
        isPointer
            ? tile::OffsetOp::create(rewriter, loc, start, travel).getResult()
            : arith::AddIOp::create(rewriter, loc, start, travel).getResult());
  };
  replace(loop.getRegionIterArg(index), loop.getRegionIterArgs().back());
  replace(loop.getResult(index), loop.getResults().back());
  return loop;
}

namespace {
struct CloseInductionsPass
    : tegula::impl::CloseInductionsBase<CloseInductionsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    bool hasMerged = false;
    kernel.walk([&](scf::ForOp loop) {
      for (BlockArgument carried : loop.getRegionIterArgs())
        hasMerged |= mergeCounter(carried, loop);
    });
    if (hasMerged)
      simplify(kernel, settings);
    kernel.walk([](scf::ForOp loop) {
      std::optional<int64_t> step = getConstantInteger(loop.getStep());
      if (step > 0)
        for (BlockArgument carried : loop.getRegionIterArgs())
          InductionCloser(loop, *step).close(carried);
      for (unsigned index : llvm::seq(loop.getNumResults()))
        loop = carryTravel(loop, index);
    });
    removeDeadCode(kernel);
  }
};
} // namespace
