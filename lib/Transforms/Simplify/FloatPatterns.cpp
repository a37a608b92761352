// Cheaper forms of float arithmetic, where no stored value shows the difference
// by more than its own rounding.

#include "Patterns.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tegula;

static bool isApproximate(math::ExpOp exp) {
  return getElementTypeOrSelf(exp.getType()).isF32() &&
         bitEnumContainsAll(exp.getFastmath(), arith::FastMathFlags::afn);
}

/// Raises two to a multiple of the operand, and flushes subnormal results.
static Value raiseTwo(math::ExpOp exp, float multiple, OpBuilder &builder) {
  TypedAttr factor = builder.getF32FloatAttr(multiple);
  if (auto tile = dyn_cast<ShapedType>(exp.getType()))
    factor = SplatElementsAttr::get(tile, factor);
  Value power = arith::MulFOp::create(
      builder, exp.getLoc(), exp.getOperand(),
      arith::ConstantOp::create(builder, exp.getLoc(), factor));
  return math::Exp2Op::create(builder, exp.getLoc(), power, exp.getFastmath());
}

/// Whether a subnormal operand gives what zero would.
static bool ignoresSubnormal(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<arith::TruncFOp>(op))
    return !getElementTypeOrSelf(op->getResult(0)).isBF16();
  APFloat other(0.0);
  return isa<arith::AddFOp, arith::SubFOp>(op) &&
         matchPattern(op->getOperand(1 - use.getOperandNumber()),
                      m_ConstantFloat(&other)) &&
         ilogb(other) > -100;
}

/// Keeping subnormal results takes three more instructions.
static LogicalResult flushUnseenSubnormals(math::ExpOp exp,
                                           PatternRewriter &rewriter) {
  if (!isApproximate(exp) || !llvm::all_of(exp->getUses(), ignoresSubnormal))
    return failure();
  rewriter.replaceOp(exp, raiseTwo(exp, llvm::numbers::log2ef, rewriter));
  return success();
}

/// A square keeps them with one, at the price of a float32's last two bits.
static LogicalResult squareHalfPower(math::ExpOp exp,
                                     PatternRewriter &rewriter) {
  if (!isApproximate(exp))
    return failure();
  Value root = raiseTwo(exp, llvm::numbers::log2ef / 2, rewriter);
  rewriter.replaceOpWithNewOp<arith::MulFOp>(exp, root, root);
  return success();
}

/// Whether all that leaves the kernel is floats of at most 16 bits.
static bool givesOnlyNarrowFloats(func::FuncOp kernel) {
  auto isNarrowFloat = [](Value value) {
    auto type = dyn_cast<FloatType>(getElementTypeOrSelf(value));
    return type && type.getWidth() <= 16;
  };
  WalkResult result = kernel.walk([&](Operation *op) {
    auto store = dyn_cast<tile::StoreOp>(op);
    bool shows =
        store
            ? !isNarrowFloat(store.getValue())
            : isa<tile::AtomicOp, tile::PrintOp, tile::AssertOp, tile::LaunchOp,
                  tile::AssemblyOp, arith::FPToSIOp, arith::FPToUIOp>(op);
    return shows ? WalkResult::interrupt() : WalkResult::advance();
  });
  return !result.wasInterrupted();
}

/// A sum is negative zero only if both its terms are.
static bool isNeverNegativeZero(Value value, DenseSet<Value> &assumed) {
  if (!assumed.insert(value).second || matchPattern(value, m_PosZeroFloat()))
    return true;
  auto holds = [&](Value other) { return isNeverNegativeZero(other, assumed); };
  if (auto select = value.getDefiningOp<arith::SelectOp>())
    return holds(select.getTrueValue()) && holds(select.getFalseValue());
  if (auto sum = value.getDefiningOp<arith::AddFOp>())
    return holds(sum.getLhs());
  auto loop = dyn_cast<scf::ForOp>(value.getParentBlock()->getParentOp());
  auto carried = dyn_cast<BlockArgument>(value);
  return loop && carried && loop.getTiedLoopInit(carried) &&
         holds(loop.getTiedLoopInit(carried)->get()) &&
         holds(loop.getTiedLoopYieldedValue(carried)->get());
}

/// `total + tl.where(mask, x * y, 0)` is one multiply-add under a predicate.
static LogicalResult maskWholeSum(arith::AddFOp sum,
                                  PatternRewriter &rewriter) {
  auto select = sum.getRhs().getDefiningOp<arith::SelectOp>();
  DenseSet<Value> assumed;
  if (!select || !select->hasOneUse() ||
      !select.getTrueValue().getDefiningOp<arith::MulFOp>() ||
      !matchPattern(select.getFalseValue(), m_PosZeroFloat()) ||
      !isNeverNegativeZero(sum.getLhs(), assumed))
    return failure();
  Value whole = arith::AddFOp::create(rewriter, sum.getLoc(), sum.getLhs(),
                                      select.getTrueValue());
  rewriter.replaceOpWithNewOp<arith::SelectOp>(sum, select.getCondition(),
                                               whole, sum.getLhs());
  return success();
}

/// In `tl.where(mask, f(tl.where(mask, x, safe)), other)`, nothing that `f`
/// makes of the safe value is kept, and no float operation traps.
static LogicalResult dropInnerSelect(arith::SelectOp outer,
                                     PatternRewriter &rewriter) {
  Operation *op = outer.getTrueValue().getDefiningOp();
  if (!op || !op->hasOneUse() || !isa<math::MathDialect>(op->getDialect()))
    return failure();
  auto inner = op->getOperand(0).getDefiningOp<arith::SelectOp>();
  if (!inner || inner.getCondition() != outer.getCondition())
    return failure();
  rewriter.modifyOpInPlace(op,
                           [&] { op->setOperand(0, inner.getTrueValue()); });
  return success();
}

void tegula::addFloatPatterns(RewritePatternSet &patterns,
                              func::FuncOp kernel) {
  patterns.add(flushUnseenSubnormals, /*benefit=*/2)
      .add(maskWholeSum)
      .add(dropInnerSelect);
  if (givesOnlyNarrowFloats(kernel))
    patterns.add(squareHalfPower);
}
