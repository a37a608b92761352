#include "tegula/Analysis/Polynomial.h"

using namespace mlir;
using namespace tegula;

void Polynomial::add(const Term &term) {
  Term *like = llvm::find_if(terms, [&](const Term &other) {
    return other.axis == term.axis &&
           std::ranges::is_permutation(other.factors, term.factors);
  });
  if (like == terms.end()) {
    if (term.coefficient)
      terms.push_back(term);
    return;
  }
  like->coefficient = int64_t(uint64_t(like->coefficient) + term.coefficient);
  if (!like->coefficient)
    terms.erase(like);
}

Polynomial Polynomial::filter(function_ref<bool(const Term &)> keeps) const {
  Polynomial kept;
  llvm::copy_if(terms, std::back_inserter(kept.terms), keeps);
  return kept;
}

Polynomial Polynomial::getCoefficient(int axis) const {
  Polynomial result = filter([&](const Term &t) { return t.axis == axis; });
  for (Term &term : result.terms)
    term.axis = Term::kNoAxis;
  return result;
}

Polynomial Polynomial::divide(Value factor) const {
  Polynomial quotient = filter([&](const Term &term) {
    return llvm::is_contained(term.factors, factor);
  });
  for (Term &term : quotient.terms)
    term.factors.erase(llvm::find(term.factors, factor));
  return quotient;
}

std::optional<Expression> Polynomial::getLaunchValue(Ranges &ranges) const {
  Expression sum = 0;
  for (const Term &term : terms) {
    if (term.axis != Term::kNoAxis)
      return std::nullopt;
    Expression product = term.coefficient;
    for (Value factor : term.factors) {
      std::optional<Expression> known = ranges.getLaunchValue(factor);
      if (!known)
        return std::nullopt;
      product = *known * product;
    }
    sum = sum + product;
  }
  return sum;
}

Interval Polynomial::getRange(Ranges &ranges) const {
  Interval sum = {0, 0, true};
  for (const Term &term : terms) {
    Interval product = {1, 1, true};
    for (Value factor : term.factors)
      product = product * ranges.get(factor);
    sum = sum + product * Interval{term.coefficient, term.coefficient, true};
  }
  return sum;
}

std::optional<int64_t> Polynomial::getConstant() const {
  int64_t value = terms.empty() ? 0 : terms[0].coefficient;
  if (*this == Term{value} && llvm::isInt<32>(value))
    return value;
  return std::nullopt;
}

std::optional<unsigned> Polynomial::getSoleAxis() const {
  Polynomial varying = *this - getCoefficient(Term::kNoAxis);
  if (varying.terms.size() != 1 || varying.terms[0].coefficient != 1 ||
      !varying.terms[0].factors.empty())
    return std::nullopt;
  return varying.terms[0].axis;
}

Polynomial Polynomial::operator+(const Polynomial &other) const {
  Polynomial sum = *this;
  for (const Term &term : other.terms)
    sum.add(term);
  return sum;
}

Polynomial Polynomial::operator-(const Polynomial &other) const {
  return *this + other * Term{-1};
}

Polynomial Polynomial::operator*(const Polynomial &other) const {
  Polynomial product;
  for (const Term &a : terms) {
    for (const Term &b : other.terms) {
      Term term = {int64_t(uint64_t(a.coefficient) * b.coefficient), a.factors,
                   std::max(a.axis, b.axis)};
      llvm::append_range(term.factors, b.factors);
      product.add(term);
    }
  }
  return product;
}

Value Polynomial::build(OpBuilder &builder, Location loc, Type type) const {
  Type element = getElementTypeOrSelf(type);
  auto spread = [&](Value value) -> Value {
    if (value.getType() == type)
      return value;
    if (value.getType() == element)
      return tile::SplatOp::create(builder, loc, type, value);
    return tile::ReshapeOp::create(builder, loc, type, value);
  };
  auto constant = [&](int64_t value) {
    return spread(arith::ConstantOp::create(
        builder, loc, builder.getIntegerAttr(element, value)));
  };
  Value sum = constant(0);
  for (const Term &term : terms) {
    Value product = constant(term.coefficient);
    for (Value factor : term.factors) {
      auto rows = dyn_cast<RankedTensorType>(factor.getType());
      Type cast = rows ? rows.clone(element) : element;
      if (tile::getElementBits(factor.getType()) < tile::getElementBits(cast))
        factor = arith::ExtSIOp::create(builder, loc, cast, factor);
      else if (factor.getType() != cast)
        factor = arith::TruncIOp::create(builder, loc, cast, factor);
      product =
          builder.createOrFold<arith::MulIOp>(loc, spread(factor), product);
    }
    sum = builder.createOrFold<arith::AddIOp>(loc, product, sum);
  }
  return sum;
}

namespace {
/// Walks up from one tile. `view` maps that tile's elements to those of the
/// value at hand.
class Expander {
public:
  Expander(Value root, int rowAxis)
      : axes(block::getAxes(root.getType())), rowAxis(rowAxis) {}

  std::optional<Polynomial> expand(Value value, const LinearMap &view);
  void expand(Value mask, const LinearMap &view, Conjunction &conjunction);

  Axes axes;
  AffinePointers pointers;

private:
  bool isOfRows(Value tile, const LinearMap &view) const;
  std::optional<Polynomial> expandIota(const LinearMap &view);
  std::optional<Polynomial> expandWrap(Operation *op, const LinearMap &view);

  int rowAxis;
  /// Shared subexpressions could make the walk exponential.
  int visitsLeft = 1000;
};
} // namespace

/// If `op` hands on its operand's elements, the view of that operand.
static std::optional<LinearMap> lookThrough(Operation *op,
                                            const LinearMap &view) {
  if (isa_and_nonnull<tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp>(
          op))
    return view.then(*block::getOperandRelation(op));
  if (isa_and_nonnull<tile::SplatOp, tile::HintOp>(op) ||
      (isa_and_nonnull<arith::ExtSIOp>(op) &&
       tile::getElementBits(op->getOperand(0).getType()) == 32))
    return view;
  return std::nullopt;
}

bool Expander::isOfRows(Value tile, const LinearMap &view) const {
  return rowAxis != Term::kNoAxis && isa<RankedTensorType>(tile.getType()) &&
         llvm::product_of(tile::getShape(tile.getType())) ==
             int64_t(axes.getExtent(rowAxis)) &&
         view == LinearMap::dropping(axes.getBits(), axes.getMask(1 - rowAxis));
}

std::optional<Polynomial> Expander::expandIota(const LinearMap &view) {
  Polynomial sum;
  for (unsigned axis = 0; axis < axes.getRank(); ++axis) {
    Index step = view(axes.at(axis, 1));
    for (Index bit : splitBits(axes.getMask(axis)))
      if (view(bit) != step * axes.getCoordinate(bit, axis))
        return std::nullopt;
    sum = sum + Term{step, {}, int(axis)};
  }
  return sum;
}

std::optional<Polynomial> Expander::expandWrap(Operation *op,
                                               const LinearMap &view) {
  auto select = dyn_cast<arith::SelectOp>(op);
  std::optional<Polynomial> index =
      expand(op->getOperand(select ? 1 : 0), view);
  if (!index)
    return std::nullopt;
  if (select) {
    Conjunction condition;
    expand(select.getCondition(), view, condition);
    if (!condition.isComplete || !condition.scalars.empty())
      return std::nullopt;
    llvm::append_range(pointers.wraps, condition.negatives);
    return index;
  }
  std::optional<Polynomial> bound = expand(op->getOperand(1), view);
  if (!bound)
    return std::nullopt;
  pointers.wraps.push_back(*index - *bound);
  pointers.dividends.push_back(op->getOperand(0));
  return index;
}

std::optional<Polynomial> Expander::expand(Value value, const LinearMap &view) {
  if (--visitsLeft < 0)
    return std::nullopt;
  if (std::optional<int64_t> constant = getConstantInteger(value))
    return Polynomial(Term{*constant});
  Operation *op = value.getDefiningOp();
  if (std::optional<LinearMap> inner = lookThrough(op, view))
    return expand(op->getOperand(0), *inner);
  if (isa_and_nonnull<tile::IotaOp>(op) && !isOfRows(value, view))
    return expandIota(view);

  if (isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                      tile::OffsetOp>(op)) {
    std::optional<Polynomial> lhs = expand(op->getOperand(0), view);
    std::optional<Polynomial> rhs = expand(op->getOperand(1), view);
    if (!lhs || !rhs || lhs->getTerms().size() + rhs->getTerms().size() > 32)
      return std::nullopt;
    if (!isa<arith::MulIOp>(op))
      return isa<arith::SubIOp>(op) ? *lhs - *rhs : *lhs + *rhs;
    if (*lhs == lhs->getCoefficient(Term::kNoAxis) ||
        *rhs == rhs->getCoefficient(Term::kNoAxis))
      return *lhs * *rhs;
    return std::nullopt;
  }

  if (value.getType().isInteger() ||
      (isOfRows(value, view) && getElementTypeOrSelf(value).isInteger()))
    return Polynomial(Term{1, {value}});
  if (isa_and_nonnull<arith::RemSIOp, arith::SelectOp>(op) &&
      getElementTypeOrSelf(value).isInteger())
    return expandWrap(op, view);
  if (!isa<tile::PointerType>(value.getType()))
    return std::nullopt;
  pointers.base = value;
  return Polynomial();
}

void Expander::expand(Value mask, const LinearMap &view,
                      Conjunction &conjunction) {
  if (mask.getType().isInteger() || isOfRows(mask, view))
    return conjunction.scalars.push_back(mask);
  Operation *op = --visitsLeft < 0 ? nullptr : mask.getDefiningOp();
  if (std::optional<LinearMap> inner = lookThrough(op, view))
    return expand(op->getOperand(0), *inner, conjunction);
  if (isa_and_nonnull<arith::AndIOp>(op)) {
    for (Value operand : op->getOperands())
      expand(operand, view, conjunction);
    return;
  }

  using enum arith::CmpIPredicate;
  auto compare = dyn_cast_or_null<arith::CmpIOp>(op);
  if (compare &&
      llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate())) {
    arith::CmpIPredicate predicate = compare.getPredicate();
    size_t wraps = pointers.wraps.size();
    std::optional<Polynomial> lhs = expand(compare.getLhs(), view);
    std::optional<Polynomial> rhs = expand(compare.getRhs(), view);
    if (lhs && rhs && wraps == pointers.wraps.size()) {
      if (predicate == sgt || predicate == sge)
        std::swap(lhs, rhs);
      return conjunction.negatives.push_back(
          *lhs - *rhs - Term{predicate == sle || predicate == sge});
    }
  }
  conjunction.isComplete = false;
}

Conjunction tegula::expandMask(Value mask, int rowAxis) {
  Conjunction conjunction;
  if (mask) {
    Expander expander(mask, rowAxis);
    expander.expand(mask, LinearMap::identity(expander.axes.getBits()),
                    conjunction);
  }
  return conjunction;
}

std::optional<AffinePointers> tegula::expandPointers(Value pointers,
                                                     int rowAxis) {
  Expander expander(pointers, rowAxis);
  std::optional<Polynomial> offset =
      expander.expand(pointers, LinearMap::identity(expander.axes.getBits()));
  if (!offset)
    return std::nullopt;
  expander.pointers.offset = *offset;
  return expander.pointers;
}
