#include "tegula/Analysis/Windows.h"

#include "tegula/Analysis/Extents.h"

#include <numeric>

using namespace mlir;
using namespace tegula;

/// Addresses, strides and the starts of rows are multiples of this.
constexpr int64_t kGrainBytes = 16;
/// The narrowest and the widest rows of boxes that products read.
constexpr int64_t kMinRowBytes = 32, kMaxRowBytes = 128;
constexpr int64_t kBoxAlignment = 128;
constexpr int64_t kMaxBoxSide = 256;
constexpr int64_t kMaxCoordinate = INT32_MAX - (1 << 20);
constexpr int64_t kMaxStrideBytes = (int64_t(1) << 40) - 1;

namespace {
class WindowFinder {
public:
  WindowFinder(Operation *access, Patterns &patterns, const Settings &settings)
      : access(access), patterns(patterns), settings(settings),
        axes(block::getAxes(access->getOperand(0).getType())),
        elementBytes(tile::getElementBytes(
            tile::getPointeeTile(access->getOperand(0).getType()))) {}

  Window find();

private:
  bool collectBounds(const AffinePointers &pointers);
  bool addLimit(unsigned axis, int64_t limit);
  void addDimension(unsigned axis, Polynomial &offset);
  void addRemainder(const Polynomial &offset);

  bool isKnownAtLaunch(const Term &term);
  Expression evaluate(const Polynomial &polynomial);
  Proof isAligned(const Polynomial &elements);

  Operation *access;
  Patterns &patterns;
  const Settings &settings;
  Axes axes;
  int64_t elementBytes;

  /// By axis: `coordinate + upper < 0 <= coordinate + lower`.
  DenseMap<unsigned, Polynomial> upper, lower;
  SmallVector<int64_t> order;
  SmallVector<Expression> extents, strides;
  Window window;
};
} // namespace

bool WindowFinder::isKnownAtLaunch(const Term &term) {
  return llvm::all_of(term.factors, [&](Value factor) {
    return patterns.ranges.getLaunchValue(factor).has_value();
  });
}

Expression WindowFinder::evaluate(const Polynomial &polynomial) {
  std::optional<Expression> value = polynomial.getLaunchValue(patterns.ranges);
  window.given &= value.has_value();
  return value.value_or(0);
}

Proof WindowFinder::isAligned(const Polynomial &elements) {
  Proof all = true;
  for (const Term &term : elements.getTerms()) {
    int64_t missing =
        kGrainBytes /
        std::gcd(kGrainBytes, term.coefficient % kGrainBytes * elementBytes);
    Proof best = missing == 1;
    for (Value factor : term.factors)
      best = settings.choose(best, patterns.isMultiple(factor, missing));
    all &= best;
  }
  return all;
}

bool WindowFinder::collectBounds(const AffinePointers &pointers) {
  Conjunction mask = expandMask(block::getMask(access));
  window.conditions = mask.scalars;
  if (!areWrapsUnseen(access, pointers))
    return false;
  llvm::append_range(mask.negatives, pointers.wraps);
  window.extents.assign(tile::getShape(access->getOperand(0).getType()));
  SmallVector<int64_t> limits(axes.getRank(), INT64_MAX);
  for (const Polynomial &negative : mask.negatives) {
    if (auto limit = getConstantBound(negative)) {
      limits[limit->first] = std::min(limits[limit->first], limit->second);
      continue;
    }
    std::optional<unsigned> axis = negative.getSoleAxis();
    Polynomial bound = axis ? negative : Polynomial(Term{-1}) - negative;
    DenseMap<unsigned, Polynomial> &bounds = axis ? upper : lower;
    axis = bound.getSoleAxis();
    if (!axis)
      return false;
    bound = bound.getCoefficient(Term::kNoAxis);
    if (bounds.try_emplace(*axis, bound).first->second != bound)
      return false;
  }
  return mask.isComplete &&
         llvm::all_of(llvm::seq(axes.getRank()), [&](unsigned axis) {
           return addLimit(axis, limits[axis]);
         });
}

/// Takes in an axis's constant bound. If it has another, the array ends there,
/// and the copy must itself stop at the constant.
bool WindowFinder::addLimit(unsigned axis, int64_t limit) {
  bool isLoad = isa<tile::LoadOp>(access);
  bool isInner = axis == block::getAccess(access).getAxis();
  bool mayTrim = settings.allows(Optimization::Trim);
  int64_t &extent = window.extents[axis];
  int64_t used = isLoad ? countUsed(access->getResult(0), axis) : limit;
  if (limit < extent && upper.contains(axis)) {
    int64_t rows = (int64_t(1) << axes.getBits()) / extent;
    int64_t rowBytes = std::gcd(limit * elementBytes, kMaxRowBytes);
    extent = limit;
    return mayTrim && used <= limit &&
           (isInner ? rowBytes >= kMinRowBytes &&
                          rows * rowBytes % kBoxAlignment == 0
                    : isLoad && axes.getRank() == 2);
  }
  if (limit != INT64_MAX)
    upper.try_emplace(axis, Term{-limit});
  if (mayTrim && isInner && used < extent)
    extent = std::min<int64_t>(
        extent, llvm::alignTo(used, kMaxRowBytes / elementBytes));
  return true;
}

void WindowFinder::addDimension(unsigned axis, Polynomial &offset) {
  Polynomial stride = offset.getCoefficient(axis);
  Polynomial origin;
  Expression extent = axes.getExtent(axis);
  if (upper.contains(axis)) {
    origin = lower.contains(axis) ? lower[axis]
                                  : upper[axis].filter([&](const Term &term) {
                                      return !isKnownAtLaunch(term);
                                    });
    extent = evaluate(origin - upper[axis]);
    window.given &= isAtMost(1, extent) & isAtMost(extent, kMaxCoordinate);
  }
  // Below zero a load gives zeros, as its mask would; a store is refused.
  bool isNarrow = llvm::all_of(origin.getTerms(), [](const Term &term) {
    return llvm::all_of(term.factors,
                        [](Value f) { return f.getType().isInteger(32); });
  });
  if (!lower.contains(axis) || !isNarrow || !isa<tile::LoadOp>(access)) {
    Interval range = origin.getRange(patterns.ranges);
    window.given &= range.isAtLeast(0) & isAtMost(range.high, kMaxCoordinate);
  }
  window.given &= upper.contains(axis) || !lower.contains(axis);

  if (order.empty()) {
    window.given &= isEqual(evaluate(stride), 1) & isAligned(origin) &
                    (axes.getExtent(axis) * elementBytes >= kGrainBytes);
    // The engine writes whole grains, even past the end of a row.
    if (!isa<tile::LoadOp>(access))
      window.given &= isEqual(extent * elementBytes % kGrainBytes, 0);
  } else {
    Expression bytes = evaluate(stride) * elementBytes;
    window.given &= isEqual(bytes % kGrainBytes, 0) & isAtMost(1, bytes) &
                    isAtMost(bytes, kMaxStrideBytes) &
                    (axes.getExtent(axis) <= kMaxBoxSide);
    strides.push_back(bytes);
  }
  offset = offset - stride * (origin + Term{1, {}, int(axis)});
  order.push_back(axis);
  extents.push_back(extent);
  window.origin.push_back(origin);
}

void WindowFinder::addRemainder(const Polynomial &offset) {
  if (offset.getTerms().empty() && window.conditions.empty())
    return;
  Interval range = offset.getRange(patterns.ranges);
  Expression extent = range.high / (kGrainBytes / elementBytes) + 1;
  window.given &=
      range.isAtLeast(0) & isAligned(offset) & isAtMost(extent, kMaxCoordinate);
  extents.push_back(extent);
  strides.push_back(kGrainBytes);
  window.origin.push_back(offset * Term{elementBytes});
}

Window WindowFinder::find() {
  std::optional<AffinePointers> pointers =
      expandPointers(access->getOperand(0));
  if (!pointers || !axes.getRank() || !collectBounds(*pointers))
    return {};
  window.given = patterns.isMultiple(pointers->base, kGrainBytes);
  for (Value dividend : pointers->dividends)
    window.given &= patterns.ranges.get(dividend).isAtLeast(0);
  unsigned inner = block::getAccess(access).getAxis();
  addDimension(inner, pointers->offset);
  for (unsigned axis = axes.getRank(); axis--;)
    if (axis != inner && axes.getExtent(axis) > 1)
      addDimension(axis, pointers->offset);
  addRemainder(pointers->offset);
  window.given &= extents.size() <= 5;

  Builder builder(access);
  auto spell = [&](ArrayRef<Expression> expressions) {
    return builder.getArrayAttr(llvm::map_to_vector(
        expressions, [&](const Expression &expression) -> Attribute {
          return builder.getStringAttr(expression.str());
        }));
  };
  unsigned argument = pointers->base.getArgNumber();
  window.array = block::WindowAttr::get(
      builder.getContext(), argument,
      builder.getStringAttr(
          Expression::leaf(Expression::Op::Argument, argument).str()),
      spell(extents), spell(strides), order);
  return window;
}

Window tegula::findWindow(Operation *access, Patterns &patterns,
                          const Settings &settings) {
  return WindowFinder(access, patterns, settings).find();
}

SmallVector<Value> Window::buildOrigin(OpBuilder &builder, Location loc) const {
  Type i32 = builder.getI32Type();
  size_t tileDimensions = array.getAxes().size();
  SmallVector<Value> coordinates;
  for (const Polynomial &coordinate :
       ArrayRef(origin).take_front(tileDimensions))
    coordinates.push_back(coordinate.build(builder, loc, i32));
  if (origin.size() == tileDimensions)
    return coordinates;

  Value grains = builder.createOrFold<arith::ShRSIOp>(
      loc, origin.back().build(builder, loc, builder.getI64Type()),
      arith::ConstantIntOp::create(builder, loc, llvm::Log2_64(kGrainBytes),
                                   64));
  grains = builder.createOrFold<arith::TruncIOp>(loc, i32, grains);
  for (Value condition : conditions)
    grains = arith::SelectOp::create(
        builder, loc, condition, grains,
        arith::ConstantIntOp::create(builder, loc, kMaxCoordinate, 32));
  coordinates.push_back(grains);
  return coordinates;
}
