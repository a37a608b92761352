// In `total = total * decay + tl.sum(terms)`, as in a softmax that goes along a
// row, threads need not exchange their parts in every iteration. Each carries
// its own, and they are added after the loop.
//
// That regroups a sum. It is done only where no term is negative and no decay
// exceeds one, so nothing cancels or overflows that did not before.

#include "tegula/Analysis/Scratch.h"
#include "tegula/Transforms/KernelPass.h"

#include <bit>

namespace tegula {
#define GEN_PASS_DEF_DEFERSUMS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

/// Beside more terms in each thread, a few shuffles do not count.
constexpr unsigned kMaxTerms = 32;

static bool isNeverNegative(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto select = dyn_cast_or_null<arith::SelectOp>(op))
    return matchPattern(select.getFalseValue(), m_AnyZeroFloat()) &&
           isNeverNegative(select.getTrueValue());
  if (auto product = dyn_cast_or_null<arith::MulFOp>(op))
    return product.getLhs() == product.getRhs();
  return isa_and_nonnull<math::ExpOp, math::Exp2Op, math::AbsFOp>(op);
}

static bool isMinusInfinity(Value value) {
  APFloat constant(0.0);
  return matchPattern(value, m_ConstantFloat(&constant)) &&
         constant.isNegInfinity();
}

/// Whether `bound` is a maximum of `value`, or replaces one that is -inf.
static bool isAtLeast(Value bound, Value value) {
  if (auto select = bound.getDefiningOp<arith::SelectOp>()) {
    auto test = select.getCondition().getDefiningOp<arith::CmpFOp>();
    if (!test || !isMinusInfinity(test.getRhs()))
      return false;
    bool isEqual = test.getPredicate() == arith::CmpFPredicate::OEQ;
    bound = isEqual ? select.getFalseValue() : select.getTrueValue();
    if (bound != test.getLhs() ||
        (!isEqual && test.getPredicate() != arith::CmpFPredicate::OGT))
      return false;
  }
  Operation *op = bound.getDefiningOp();
  return isa_and_nonnull<arith::MaxNumFOp, arith::MaximumFOp>(op) &&
         llvm::is_contained(op->getOperands(), value);
}

static bool isNeverPositive(Value value) {
  if (auto difference = value.getDefiningOp<arith::SubFOp>())
    return isAtLeast(difference.getRhs(), difference.getLhs());
  auto product = value.getDefiningOp<arith::MulFOp>();
  APFloat factor(0.0);
  return product && matchPattern(product.getRhs(), m_ConstantFloat(&factor)) &&
         !factor.isNegative() && isNeverPositive(product.getLhs());
}

static bool isDecay(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto square = dyn_cast_or_null<arith::MulFOp>(op))
    return square.getLhs() == square.getRhs() && isDecay(square.getLhs());
  return isa_and_nonnull<math::ExpOp, math::Exp2Op>(op) &&
         isNeverPositive(op->getOperand(0));
}

static bool isPlainSum(tile::ReduceOp reduce) {
  Block &body = reduce->getRegion(0).front();
  auto sum = dyn_cast<arith::AddFOp>(body.front());
  return sum && sum.getType().isF32() && body.getNumArguments() == 2 &&
         sum.getLhs() != sum.getRhs() &&
         llvm::all_of(sum->getOperands(),
                      [&](Value x) { return x.getParentBlock() == &body; }) &&
         isa<tile::YieldOp>(sum->getNextNode()) &&
         body.back().getOperand(0) == sum;
}

namespace {
struct RunningSum {
  static std::optional<RunningSum> match(scf::ForOp loop, unsigned index);

  arith::AddFOp total;
  tile::ReduceOp reduce;
  /// Null if there is none.
  Value decay;
};
} // namespace

/// The operand of a product or sum that is not `one`.
static Value getOther(Operation *op, Value one) {
  return op->getOperand(op->getOperand(0) == one);
}

std::optional<RunningSum> RunningSum::match(scf::ForOp loop, unsigned index) {
  Value old = loop.getRegionIterArg(index), decay;
  if (old.hasOneUse() && isa<arith::MulFOp>(*old.user_begin())) {
    decay = getOther(*old.user_begin(), old);
    old = old.user_begin()->getResult(0);
  }
  auto total = loop.getYieldedValues()[index].getDefiningOp<arith::AddFOp>();
  if (!total || !total->hasOneUse() || !old.hasOneUse() ||
      *old.user_begin() != total || (decay && !isDecay(decay)))
    return std::nullopt;
  auto reduce = getOther(total, old).getDefiningOp<tile::ReduceOp>();
  if (!reduce || !reduce->hasOneUse() || reduce->getParentOp() != loop ||
      !isPlainSum(reduce) || !isNeverNegative(reduce.getSources()[0]))
    return std::nullopt;
  return RunningSum{total, reduce, decay};
}

static Value reshape(ImplicitLocOpBuilder &builder, Value tile,
                     ArrayRef<int64_t> shape) {
  return tile::ReshapeOp::create(
      builder, cast<RankedTensorType>(tile.getType()).clone(shape), tile);
}

static tile::ReduceOp sumAlong(OpBuilder &builder, tile::ReduceOp like,
                               Value tile, unsigned axis) {
  auto sum = cast<tile::ReduceOp>(builder.clone(*like));
  sum->setOperand(0, tile);
  sum.setAxis(axis);
  return sum;
}

/// What is left of the axis has an element for each thread along it.
static Value sumInThreads(ImplicitLocOpBuilder &builder,
                          tile::ReduceOp reduce) {
  Value terms = reduce.getSources()[0];
  auto shape = llvm::to_vector(tile::getShape(terms.getType()));
  RegisterLayout layout = block::getLayout(terms.getType());
  Index own = Axes(shape).getMask(reduce.getAxis()) & layout.getRegisterMask();
  // A run of neighbouring bits at a time.
  while (own) {
    unsigned first = std::countr_zero(own),
             bits = std::countr_one(own >> first);
    int64_t inner = 1 << first, run = 1 << bits,
            outer = 1 << (layout.bits - first - bits);
    tile::ReduceOp part = sumAlong(
        builder, reduce, reshape(builder, terms, {outer, run, inner}), 1);
    layout = layout.map(block::getResultRelation(part), layout.bits - bits);
    terms = part.getResult(0);
    terms.setType(block::withLayout(
        RankedTensorType::get({outer, inner}, builder.getF32Type()), layout));
    shape[reduce.getAxis()] >>= bits;
    own = own >> (first + bits) << first;
  }
  return reshape(builder, terms, shape);
}

/// Repeats a row or a scalar along the axis of the `parts`.
static Value repeat(ImplicitLocOpBuilder &builder, Value row,
                    RankedTensorType parts, unsigned axis) {
  if (!isa<RankedTensorType>(row.getType()))
    return tile::SplatOp::create(builder, parts, row);
  auto shape = llvm::to_vector(parts.getShape());
  shape[axis] = 1;
  return tile::BroadcastOp::create(builder, parts,
                                   reshape(builder, row, shape));
}

static void defer(scf::ForOp loop, unsigned index) {
  std::optional<RunningSum> sum = RunningSum::match(loop, index);
  if (!sum)
    return;
  unsigned axis = sum->reduce.getAxis();
  Type source = sum->reduce.getSources()[0].getType();
  RegisterLayout layout = block::getLayout(source);
  if (!(block::getAxes(source).getMask(axis) & ~layout.getRegisterMask()) ||
      (layout.getRegisterCount() > kMaxTerms &&
       !Partials::plan(sum->reduce, axis).crossesWarps()))
    return;
  ImplicitLocOpBuilder builder(sum->reduce.getLoc(), sum->reduce);
  Value terms = sumInThreads(builder, sum->reduce);
  auto type = cast<RankedTensorType>(terms.getType());

  // Each thread starts with an equal share.
  builder.setInsertionPoint(loop);
  OpOperand &start = loop.getInitArgsMutable()[index];
  start.set(arith::MulFOp::create(
      builder, repeat(builder, start.get(), type, axis),
      arith::ConstantOp::create(
          builder,
          SplatElementsAttr::get(type, 1.0F / float(type.getDimSize(axis))))));

  builder.setInsertionPoint(sum->total);
  Value parts = loop.getRegionIterArg(index);
  parts.setType(type);
  if (sum->decay)
    parts = arith::MulFOp::create(builder, parts,
                                  repeat(builder, sum->decay, type, axis));
  loop.getBody()->getTerminator()->setOperand(
      index, arith::AddFOp::create(builder, parts, terms));

  builder.setInsertionPointAfter(loop);
  Value result = loop.getResult(index);
  result.setType(type);
  tile::ReduceOp whole = sumAlong(builder, sum->reduce, result, axis);
  result.replaceAllUsesExcept(whole.getResult(0), whole);

  Operation *decayed =
      getOther(sum->total, sum->reduce.getResult(0)).getDefiningOp();
  for (Operation *old :
       {sum->total.getOperation(), sum->reduce.getOperation(), decayed})
    if (old)
      old->erase();
}

namespace {
struct DeferSumsPass : tegula::impl::DeferSumsBase<DeferSumsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    if (!settings.allows(Optimization::Regroup) ||
        settings.getOptions().isUnfused)
      return;
    kernel.walk([](scf::ForOp loop) {
      for (unsigned index : llvm::seq(loop.getNumResults()))
        defer(loop, index);
    });
  }
};
} // namespace
