// A GPU has no instruction that divides integers, and takes some thirty to do
// without. Where the launch knows a divisor, it passes its reciprocal, and five
// are enough. Where it knows the dividend too, it passes the result.

#include "tegula/Analysis/Ranges.h"
#include "tegula/Transforms/KernelPass.h"

#include <map>

namespace tegula {
#define GEN_PASS_DEF_PREPAREDIVISORS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

/// Every launch evaluates them, so only a few short expressions are taken.
constexpr size_t kMaxDivisors = 6, kMaxSteps = 24;
constexpr unsigned kFractionBits = 62;

/// `value` is passed by the launch; a tile repeats it.
static Value pass(ImplicitLocOpBuilder &builder, const Expression &value,
                  Type type) {
  Value scalar = block::LaunchValueOp::create(builder, value.str());
  return type == scalar.getType()
             ? scalar
             : tile::SplatOp::create(builder, type, scalar);
}

/// The reciprocal is a little too large, but by less than 2^-31 of itself. No
/// product with an `i32` then reaches the next integer, and a negative one lies
/// just under its own.
static Value divide(ImplicitLocOpBuilder &builder, Value dividend,
                    const Expression &divisor) {
  Type type = dividend.getType();
  Type wide = tile::withElement(type, builder.getI64Type());
  auto multiplyBy = [&](const Expression &word) -> Value {
    return arith::MulIOp::create(
        builder, arith::ExtSIOp::create(builder, wide, dividend),
        arith::ExtSIOp::create(builder, wide, pass(builder, word, type)));
  };
  auto shift = [&](Value value, int64_t bits) -> Value {
    TypedAttr count = builder.getI64IntegerAttr(bits);
    if (auto tile = dyn_cast<ShapedType>(wide))
      count = SplatElementsAttr::get(tile, count);
    return arith::ShRSIOp::create(builder, value,
                                  arith::ConstantOp::create(builder, count));
  };
  Expression reciprocal =
      Expression((int64_t(1) << kFractionBits) + INT32_MAX) / divisor;
  Expression low = Expression::wrap32(reciprocal);
  Value carry = shift(multiplyBy(low), 32);
  Value product = arith::AddIOp::create(
      builder, multiplyBy((reciprocal - low) / (int64_t(1) << 32)), carry);
  Value floor = arith::TruncIOp::create(builder, type,
                                        shift(product, kFractionBits - 32));
  return arith::SubIOp::create(
      builder, floor,
      arith::TruncIOp::create(builder, type, shift(product, 63)));
}

/// Those in the deepest loops first.
static SmallVector<Operation *> listDivisions(func::FuncOp kernel) {
  std::map<int, SmallVector<Operation *>> byDepth;
  kernel.walk([&](Operation *op) {
    if (!isa<arith::DivSIOp, arith::RemSIOp>(op) ||
        !getElementTypeOrSelf(op->getResult(0)).isInteger(32))
      return;
    int depth = 0;
    for (Operation *outer = op; outer; outer = outer->getParentOp())
      depth -= isa<LoopLikeOpInterface>(outer);
    byDepth[depth].push_back(op);
  });
  SmallVector<Operation *> divisions;
  // A long run that no loop repeats would take five times as long to compile.
  constexpr size_t kMaxOutsideLoops = 64;
  for (const auto &[depth, ops] : byDepth)
    if (depth || ops.size() <= kMaxOutsideLoops)
      divisions.append(ops);
  return divisions;
}

namespace {
struct PrepareDivisorsPass
    : tegula::impl::PrepareDivisorsBase<PrepareDivisorsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    if (!settings.allows(Optimization::Divide) || settings.getOptions().isChild)
      return;
    Ranges ranges;
    auto findShort = [&](Value value) {
      std::optional<Expression> known = ranges.getLaunchValue(value);
      return known && !known->getConstant() &&
                     known->getSteps().size() <= kMaxSteps
                 ? known
                 : std::nullopt;
    };
    SmallVector<Expression> divisors;
    SmallVector<std::pair<Operation *, Value>> replacements;
    for (Operation *op : listDivisions(kernel)) {
      std::optional<Expression> divisor = findShort(op->getOperand(1));
      if (!divisor)
        continue;
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      Value dividend = op->getOperand(0);
      if (std::optional<Expression> known = findShort(op->getResult(0))) {
        replacements.push_back({op, pass(builder, *known, dividend.getType())});
        continue;
      }
      // A kernel divides by zero as by one.
      divisor =
          *divisor + Expression::binary(Expression::Op::Equal, *divisor, 0);
      if (!llvm::is_contained(divisors, *divisor)) {
        if (divisors.size() == kMaxDivisors)
          continue;
        divisors.push_back(*divisor);
      }
      Value result = divide(builder, dividend, *divisor);
      if (isa<arith::RemSIOp>(op))
        result = arith::SubIOp::create(
            builder, dividend,
            arith::MulIOp::create(builder, result,
                                  pass(builder, *divisor, result.getType())));
      replacements.push_back({op, result});
    }
    for (auto [op, result] : replacements)
      IRRewriter(op).replaceOp(op, result);
    if (!replacements.empty())
      removeDeadCode(kernel);
  }
};
} // namespace
