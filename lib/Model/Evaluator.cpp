#include "Evaluator.h"

using namespace mlir;
using namespace tegula;
using Number = Evaluator::Number;

/// What lies beyond these is unknown, which bounds the time and the stack.
constexpr int64_t kMaxStepsPerProgram = 60'000;
constexpr unsigned kMaxDepth = 256;
constexpr int64_t kPageBytes = 4096;

static Number wrap(uint64_t bits, unsigned width) {
  return width == 1 ? bits & 1 : llvm::SignExtend64(bits, width);
}

static APInt getBits(int64_t number, Value value) {
  return APInt(64, number).trunc(tile::getElementBits(value.getType()));
}

/// For an op on two integers of one type.
static Number applyBinary(Operation *op, int64_t lhs, int64_t rhs) {
  using namespace arith;
  APInt a = getBits(lhs, op->getOperand(0)),
        b = getBits(rhs, op->getOperand(0));
  if (auto compare = dyn_cast<CmpIOp>(op))
    return applyCmpPredicate(compare.getPredicate(), a, b);
  if (b.isZero() && isa<DivSIOp, DivUIOp, RemSIOp, RemUIOp>(op))
    return std::nullopt;
  std::optional<APInt> result =
      TypeSwitch<Operation *, std::optional<APInt>>(op)
          .Case([&](AddIOp) { return a + b; })
          .Case([&](MulIOp) { return a * b; })
          .Case([&](AndIOp) { return a & b; })
          .Case([&](SubIOp) { return a - b; })
          .Case([&](DivSIOp) { return a.sdiv(b); })
          .Case([&](DivUIOp) { return a.udiv(b); })
          .Case([&](RemSIOp) { return a.srem(b); })
          .Case([&](RemUIOp) { return a.urem(b); })
          .Case([&](OrIOp) { return a | b; })
          .Case([&](XOrIOp) { return a ^ b; })
          .Case([&](ShLIOp) { return a.shl(b); })
          .Case([&](ShRSIOp) { return a.ashr(b); })
          .Case([&](ShRUIOp) { return a.lshr(b); })
          .Case([&](MinSIOp) { return llvm::APIntOps::smin(a, b); })
          .Case([&](MaxSIOp) { return llvm::APIntOps::smax(a, b); })
          .Case([&](MinUIOp) { return llvm::APIntOps::umin(a, b); })
          .Case([&](MaxUIOp) { return llvm::APIntOps::umax(a, b); })
          .Default([](Operation *) { return std::nullopt; });
  return result ? wrap(result->getZExtValue(), a.getBitWidth()) : std::nullopt;
}

static Number getConstant(arith::ConstantOp op, Index element) {
  APInt bits =
      isa<IntegerAttr>(op.getValue())
          ? cast<IntegerAttr>(op.getValue()).getValue()
          : cast<ElementsAttr>(op.getValue()).getValues<APInt>()[element];
  return wrap(bits.getZExtValue(), bits.getBitWidth());
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

void Evaluator::startProgram(int64_t number) {
  program = number;
  lastStep = steps + kMaxStepsPerProgram;
  loops.clear();
  known.clear();
}

unsigned Evaluator::getStamp(Region *region) const {
  for (Operation *op = region->getParentOp(); op; op = op->getParentOp())
    if (auto loop = loops.find(op); loop != loops.end())
      return loop->second.stamp;
  return 0;
}

void Evaluator::seek(Operation *loop, Number iteration) {
  loops[loop].iteration = iteration;
  loops[loop].stamp = ++stamps;
}

Number Evaluator::countIterations(Operation *loop) {
  if (auto counted = dyn_cast<scf::ForOp>(loop)) {
    Number from = evaluate(counted.getLowerBound()),
           to = evaluate(counted.getUpperBound()),
           step = evaluate(counted.getStep());
    if (!from || !to || !step || *step <= 0)
      return std::nullopt;
    return *from < *to ? (uint64_t(*to) - *from - 1) / *step + 1 : 0;
  }
  Value condition = cast<scf::WhileOp>(loop).getConditionOp().getCondition();
  for (int64_t iteration = 0;; ++iteration) {
    seek(loop, iteration);
    if (Number goesOn = evaluate(condition); goesOn != 1)
      return goesOn ? Number(iteration + 1) : std::nullopt;
    // A condition from outside the loop costs no step.
    if (++steps > lastStep)
      return std::nullopt;
  }
}

/// Steps through the iterations before the current one.
Number Evaluator::getCarried(Operation *loop, unsigned number) {
  auto evaluateScalars = [&](ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) {
      return isa<RankedTensorType>(value.getType()) ? Number()
                                                    : evaluate(value);
    });
  };
  Loop current = loops[loop];
  if (!current.iteration)
    return std::nullopt;
  auto carrier = cast<LoopLikeOpInterface>(loop);
  unsigned outerStamp = getStamp(loop->getParentRegion());
  if (current.carried.empty() || current.reached > *current.iteration ||
      current.outerStamp != outerStamp)
    current = {current.iteration, current.stamp,
               evaluateScalars(carrier.getInits()), 0, outerStamp};
  for (; current.reached < *current.iteration; ++current.reached) {
    if (++steps > lastStep) {
      loops[loop] = current;
      return std::nullopt;
    }
    loops[loop] = current;
    seek(loop, current.reached);
    current.carried = evaluateScalars(carrier.getYieldedValues());
  }
  loops[loop] = current;
  return current.carried[number];
}

Number Evaluator::getArgument(BlockArgument argument) {
  Operation *owner = argument.getOwner()->getParentOp();
  unsigned number = argument.getArgNumber();
  if (isa<func::FuncOp>(owner))
    return launch.arguments[number];
  if (auto counted = dyn_cast<scf::ForOp>(owner)) {
    if (number)
      return getCarried(owner, number - 1);
    Number iteration = loops[owner].iteration,
           from = evaluate(counted.getLowerBound()),
           step = evaluate(counted.getStep());
    return iteration && from && step
               ? Number(*from + uint64_t(*iteration) * *step)
               : std::nullopt;
  }
  auto open = cast<scf::WhileOp>(owner);
  return argument.getOwner() == open.getBeforeBody()
             ? getCarried(owner, number)
             : evaluate(open.getConditionOp().getArgs()[number]);
}

Number Evaluator::getLoopResult(OpResult result) {
  Operation *loop = result.getOwner();
  // The loop may be the one that is being sampled, in another outer iteration.
  Loop before = loops[loop];
  Number count = countIterations(loop), value;
  if (auto open = dyn_cast<scf::WhileOp>(loop); open && count) {
    value = evaluate(open.getConditionOp().getArgs()[result.getResultNumber()]);
  } else if (count) {
    seek(loop, count);
    value = getCarried(loop, result.getResultNumber());
  }
  loops[loop] = before;
  return value;
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

Number Evaluator::load(tile::LoadOp op, Index element) {
  Number isLive = op.getMask() ? evaluate(op.getMask(), element) : 1;
  if (isLive == 0)
    return op.getFill() ? evaluate(op.getFill(), element) : 0;
  Number address = evaluate(op.getPointer(), element);
  int64_t bytes = tile::getElementBytes(op.getType());
  if (!isLive || !address || op.getIsVolatile())
    return std::nullopt;
  auto storage = llvm::find_if(launch.storages, [&](const Storage &each) {
    return each.begin && each.begin <= *address && *address <= each.end - bytes;
  });
  if (storage == launch.storages.end())
    return std::nullopt;
  int64_t begin = std::max(*address & -kPageBytes, storage->begin);
  auto [page, isNew] = pages.try_emplace(begin);
  if (isNew)
    page->second =
        read(begin, std::min((begin & -kPageBytes) + kPageBytes, storage->end));
  if (*address - begin + bytes > std::ssize(page->second))
    return std::nullopt;
  uint64_t bits = 0;
  std::memcpy(&bits, &page->second[*address - begin], bytes);
  return wrap(bits, tile::getElementBits(op.getType()));
}

/// For a reduction or a scan whose combiner is one op.
Number Evaluator::combine(Operation *op, unsigned axis, Index element) {
  Block &combiner = op->getRegion(0).front();
  if (op->getNumOperands() != 1 || combiner.getOperations().size() != 2 ||
      combiner.front().getOperands() != combiner.getArguments())
    return std::nullopt;
  Axes axes = block::getAxes(op->getOperand(0).getType());
  unsigned begin = 0, end = axes.getExtent(axis);
  if (auto scan = dyn_cast<tile::ScanOp>(op))
    (scan.getReverse() ? begin : end) =
        axes.getCoordinate(element, axis) + !scan.getReverse();
  else
    element = block::getResultRelation(cast<tile::ReduceOp>(op))
                  .reverse(block::getAxes(op->getResultTypes()[0]).getBits())(
                      element);
  Number total;
  for (unsigned at = begin; at < end; ++at) {
    Number next = evaluate(op->getOperand(0),
                           (element & ~axes.getMask(axis)) | axes.at(axis, at));
    total =
        next && total ? applyBinary(&combiner.front(), *total, *next) : next;
    if (!total)
      break;
  }
  return total;
}

Number Evaluator::compute(OpResult result, Index element) {
  Operation *op = result.getOwner();
  auto operand = [&](unsigned number) {
    return evaluate(op->getOperand(number), element);
  };
  auto keep = [&](Number number) {
    return number ? wrap(*number, tile::getElementBits(result.getType()))
                  : std::nullopt;
  };
  return TypeSwitch<Operation *, Number>(op)
      .Case([&](arith::ConstantOp op) { return getConstant(op, element); })
      .Case([&](tile::SplatOp op) { return evaluate(op.getSource()); })
      .Case([&](tile::IotaOp) { return element; })
      .Case<tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp>([&](auto) {
        if (!relations.contains(op))
          relations[op] = *block::getOperandRelation(op);
        return evaluate(op->getOperand(0), relations[op](element));
      })
      .Case([&](tile::OffsetOp) -> Number {
        Number base = operand(0), offset = operand(1);
        uint64_t bytes =
            tile::getElementBytes(tile::getPointeeTile(result.getType()));
        return base && offset ? Number(*base + *offset * bytes) : std::nullopt;
      })
      .Case<tile::HintOp, tile::CastPointerOp, arith::TruncIOp,
            arith::BitcastOp>([&](auto) { return keep(operand(0)); })
      .Case<arith::ExtSIOp, arith::ExtUIOp>([&](auto) -> Number {
        Number number = operand(0);
        APInt bits = getBits(number.value_or(0), op->getOperand(0));
        return !number                   ? std::nullopt
               : isa<arith::ExtSIOp>(op) ? Number(bits.getSExtValue())
                                         : Number(bits.getZExtValue());
      })
      .Case([&](arith::SelectOp op) {
        bool isTile = isa<RankedTensorType>(op.getCondition().getType());
        Number condition = evaluate(op.getCondition(), isTile ? element : 0);
        return condition ? operand(2 - *condition) : std::nullopt;
      })
      .Case([&](scf::IfOp op) {
        Number condition = evaluate(op.getCondition());
        scf::YieldOp yield = condition == 1 ? op.thenYield() : op.elseYield();
        return condition ? evaluate(yield.getOperand(result.getResultNumber()),
                                    element)
                         : std::nullopt;
      })
      .Case<scf::ForOp, scf::WhileOp>([&](auto) {
        return isa<RankedTensorType>(result.getType()) ? std::nullopt
                                                       : getLoopResult(result);
      })
      .Case([&](tile::ProgramIdOp op) {
        int64_t number = program;
        for (unsigned axis = 0; axis < op.getAxis(); ++axis)
          number /= launch.grid[axis];
        return number % launch.grid[op.getAxis()];
      })
      .Case([&](tile::NumProgramsOp op) { return launch.grid[op.getAxis()]; })
      .Case([&](tile::LoadOp op) { return load(op, element); })
      .Case<tile::ReduceOp, tile::ScanOp>(
          [&](auto each) { return combine(op, each.getAxis(), element); })
      .Default([&](Operation *) -> Number {
        if (op->getNumOperands() != 2 ||
            !isa<arith::ArithDialect>(op->getDialect()))
          return std::nullopt;
        Number a = operand(0), b = operand(1);
        if (isa<arith::AndIOp>(op) && (a == 0 || b == 0))
          return 0;
        return a && b ? applyBinary(op, *a, *b) : std::nullopt;
      });
}

Number Evaluator::evaluate(Value value, Index element) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (isa<FloatType>(getElementTypeOrSelf(value)) ||
      (argument && isa<RankedTensorType>(value.getType())))
    return std::nullopt;
  std::tuple key(value, element, getStamp(value.getParentRegion()));
  if (auto found = known.find(key); found != known.end())
    return found->second;
  if (depth == kMaxDepth || ++steps > lastStep)
    return std::nullopt;
  ++depth;
  Number number = argument ? getArgument(argument)
                           : compute(cast<OpResult>(value), element);
  --depth;
  return known[key] = number;
}
