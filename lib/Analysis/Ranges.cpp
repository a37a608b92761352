#include "tegula/Analysis/Ranges.h"

#include "tegula/Analysis/Phi.h"
#include "tegula/Dialect/Block/Block.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using Kind = Expression::Op;

/// Every launch evaluates its guards, so they must stay short.
constexpr size_t kMaxSteps = 160, kMaxConditions = 32;

std::optional<int64_t> tegula::getConstantInteger(Value value) {
  APInt constant;
  if (matchPattern(value, m_ConstantInt(&constant)))
    return constant.getSExtValue();
  return std::nullopt;
}

Interval Interval::fitting(unsigned bits) const {
  if (bits == 64)
    return *this;
  return {low, high,
          given & isAtMost(llvm::minIntN(bits), low) &
              isAtMost(high, llvm::maxIntN(bits))};
}

namespace tegula {
Interval operator*(const Interval &a, const Interval &b) {
  if (!a.given.isPossible() || !b.given.isPossible())
    return {};
  if (a.low == a.high && b.low == b.high)
    return {a.low * b.low, a.low * b.low, a.given & b.given};
  for (auto [scale, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    std::optional<int64_t> factor = scale->low.getConstant();
    if (!factor || scale->low != scale->high || !llvm::isInt<24>(*factor))
      continue;
    Interval scaled = {other->low * *factor, other->high * *factor,
                       a.given & b.given};
    if (*factor < 0)
      std::swap(scaled.low, scaled.high);
    return scaled;
  }
  // Factors of 32 bits keep the launcher's own arithmetic from wrapping.
  return {a.low * b.low, a.high * b.high,
          a.isAtLeast(0) & b.isAtLeast(0) & isAtMost(a.high, INT32_MAX) &
              isAtMost(b.high, INT32_MAX)};
}
} // namespace tegula

static bool onlyRearranges(Operation *op) {
  return isa<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp,
             tile::TransposeOp, tile::HintOp, arith::ExtSIOp>(op) &&
         tile::getElementBits(op->getOperand(0).getType()) > 1;
}

std::optional<Expression> Ranges::getLaunchValue(Value value) {
  if (auto known = launchValues.find(value); known != launchValues.end())
    return known->second;
  std::optional<Expression> result = computeLaunchValue(value);
  if (result && result->getSteps().size() > kMaxSteps)
    result.reset();
  return launchValues[value] = result;
}

std::optional<Expression> Ranges::computeLaunchValue(Value value) {
  auto type = dyn_cast<IntegerType>(getElementTypeOrSelf(value));
  if (!type || type.getWidth() < 32)
    return std::nullopt;
  if (std::optional<int64_t> constant = getConstantInteger(value))
    return Expression(*constant);
  Operation *op = value.getDefiningOp();
  if (!op) {
    auto argument = cast<BlockArgument>(value);
    if (!isa<func::FuncOp>(argument.getOwner()->getParentOp()))
      return std::nullopt;
    return Expression::leaf(Kind::Argument, argument.getArgNumber());
  }
  if (auto programs = dyn_cast<tile::NumProgramsOp>(op))
    return Expression::leaf(Kind::Grid, programs.getAxis());
  if (auto passed = dyn_cast<block::LaunchValueOp>(op))
    return Expression::parse(passed.getExpression());
  if (onlyRearranges(op) && (!isExact || !isa<arith::ExtSIOp>(op)))
    return getLaunchValue(op->getOperand(0));
  if (isExact)
    return std::nullopt;
  if (isa<arith::TruncIOp>(op)) {
    std::optional<Expression> wide = getLaunchValue(op->getOperand(0));
    return wide ? std::optional(Expression::wrap32(*wide)) : std::nullopt;
  }

  auto kind = TypeSwitch<Operation *, std::optional<Kind>>(op)
                  .Case([](arith::AddIOp) { return Kind::Add; })
                  .Case([](arith::SubIOp) { return Kind::Subtract; })
                  .Case([](arith::MulIOp) { return Kind::Multiply; })
                  .Case([](arith::DivSIOp) { return Kind::Divide; })
                  .Case([](arith::RemSIOp) { return Kind::Remainder; })
                  .Case([](arith::MinSIOp) { return Kind::Min; })
                  .Case([](arith::MaxSIOp) { return Kind::Max; })
                  .Default(std::nullopt);
  if (!kind)
    return std::nullopt;
  std::optional<Expression> lhs = getLaunchValue(op->getOperand(0));
  std::optional<Expression> rhs = getLaunchValue(op->getOperand(1));
  if (!lhs || !rhs)
    return std::nullopt;
  // A kernel divides by zero as by one, and only -1 can make a quotient wrap.
  bool mayBeUnit = *kind == Kind::Divide && rhs->getConstant().value_or(0) <= 0;
  if (mayBeUnit)
    rhs = *rhs + Expression::binary(Kind::Equal, *rhs, 0);
  Expression result = Expression::binary(*kind, *lhs, *rhs);
  bool wraps = type.getWidth() == 32 && (*kind <= Kind::Multiply || mayBeUnit);
  return wraps ? Expression::wrap32(result) : result;
}

Interval Ranges::get(Value value) {
  Interval range = getIdeal(value);
  Operation *op = value.getDefiningOp();
  while (op && onlyRearranges(op) && !isa<arith::ExtSIOp>(op))
    op = op->getOperand(0).getDefiningOp();
  if (getLaunchValue(value) ||
      !isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                       arith::ShLIOp, arith::TruncIOp, math::AbsIOp>(op))
    return range;
  return range.fitting(tile::getElementBits(value.getType()));
}

Proof Ranges::isNotNegative(Value value) {
  Proof proof = get(value).isAtLeast(0);
  if (proof.isPossible())
    return proof;
  if (scf::ForOp loop = getCountedLoop(value))
    return isNotNegative(loop.getLowerBound());
  auto most = value.getDefiningOp<arith::MaxSIOp>();
  return most && getConstantInteger(most.getRhs()) >= 0;
}

Interval Ranges::getIdeal(Value value) {
  if (auto known = ideals.find(value); known != ideals.end())
    return known->second;
  Interval range = computeIdeal(value);
  if (!range.given.isPossible() ||
      range.given.getConditions().size() > kMaxConditions ||
      range.low.getSteps().size() + range.high.getSteps().size() > kMaxSteps)
    range = {};
  return ideals[value] = range;
}

Interval Ranges::computeIdeal(Value value) {
  if (std::optional<int64_t> constant = getConstantInteger(value))
    return {*constant, *constant, true};
  if (std::optional<Expression> exact = getLaunchValue(value))
    return {*exact, *exact, true};
  if (scf::ForOp loop = getCountedLoop(value)) {
    Interval first = get(loop.getLowerBound());
    Interval end = get(loop.getUpperBound());
    // A loop that runs at all has its end above its start.
    return {first.low, maximum(end.high - 1, first.low),
            first.given & end.given};
  }
  Operation *op = value.getDefiningOp();
  if (!op)
    return {};
  if (isa<arith::ExtSIOp>(op))
    return get(op->getOperand(0));
  if (onlyRearranges(op) || isa<arith::TruncIOp>(op))
    return getIdeal(op->getOperand(0));

  auto ideal = [&](unsigned index) { return getIdeal(op->getOperand(index)); };
  auto exact = [&](unsigned index) { return get(op->getOperand(index)); };
  auto getPower = [&]() -> Interval {
    std::optional<int64_t> shift = getConstantInteger(op->getOperand(1));
    if (!shift || uint64_t(*shift) > 30)
      return {};
    return {int64_t(1) << *shift, int64_t(1) << *shift, true};
  };
  auto divide = [](const Interval &a, const Interval &b) -> Interval {
    return {a.low.getConstant() == 0 ? 0 : a.low / b.high, a.high / b.low,
            a.isAtLeast(0) & b.isAtLeast(1)};
  };
  auto bound = [&](auto low, auto high, unsigned first) -> Interval {
    Interval a = exact(first), b = exact(first + 1);
    return {low(a.low, b.low), high(a.high, b.high), a.given & b.given};
  };
  return TypeSwitch<Operation *, Interval>(op)
      .Case([](tile::ProgramIdOp id) -> Interval {
        return {0, Expression::leaf(Kind::Grid, id.getAxis()) - 1, true};
      })
      .Case([](tile::IotaOp iota) -> Interval {
        return {0, iota.getType().getNumElements() - 1, true};
      })
      .Case([&](arith::AddIOp) { return ideal(0) + ideal(1); })
      .Case([&](arith::SubIOp) {
        return ideal(0) + ideal(1) * Interval{-1, -1, true};
      })
      .Case([&](arith::MulIOp) { return ideal(0) * ideal(1); })
      .Case([&](arith::ShLIOp) { return ideal(0) * getPower(); })
      .Case<arith::ShRSIOp, arith::ShRUIOp>(
          [&](auto) { return divide(exact(0), getPower()); })
      .Case<arith::DivSIOp, arith::DivUIOp>(
          [&](auto) { return divide(exact(0), exact(1)); })
      .Case<arith::RemSIOp, arith::RemUIOp>([&](auto) -> Interval {
        Interval divisor = exact(1);
        return {0, divisor.high - 1,
                exact(0).isAtLeast(0) & divisor.isAtLeast(1)};
      })
      .Case([&](arith::AndIOp) -> Interval {
        Interval mask = exact(1);
        return {0, mask.high, mask.isAtLeast(0)};
      })
      .Case([&](arith::ExtUIOp extend) -> Interval {
        unsigned bits = tile::getElementBits(extend.getIn().getType());
        return {0, int64_t(llvm::maxUIntN(bits)), true};
      })
      .Case([&](math::AbsIOp) -> Interval {
        Interval x = exact(0);
        return {0, maximum(x.high, Expression(0) - x.low), x.given};
      })
      .Case([&](arith::MinSIOp) { return bound(minimum, minimum, 0); })
      .Case([&](arith::MaxSIOp) { return bound(maximum, maximum, 0); })
      .Case([&](arith::SelectOp) { return bound(minimum, maximum, 1); })
      .Default(Interval());
}
