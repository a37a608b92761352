#include "tegula/Analysis/Windows.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Runtime/LaunchPlan.h"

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
/// Each of the two dimensions that reach any address takes so many of its bits.
constexpr unsigned kHalfBits = 30;
constexpr int64_t kMaxStrideBytes = (int64_t(1) << 40) - 1;

namespace {
class WindowFinder {
public:
  WindowFinder(Operation *access, Contiguity &contiguity,
               const Settings &settings)
      : access(access), contiguity(contiguity), settings(settings),
        axes(block::getAxes(access->getOperand(0).getType())),
        elementBytes(tile::getElementBytes(
            tile::getPointeeTile(access->getOperand(0).getType()))) {}

  Window find(bool gathers);

private:
  bool collectBounds(const AffinePointers &pointers);
  bool addLimit(unsigned axis, int64_t limit);
  void addDimension(unsigned axis, Polynomial &offset);
  bool addBoundedAxis(unsigned axis, Polynomial &origin, Expression &extent);
  void addRemainder(bool isOfArgument);
  Expression addRows(unsigned argument);
  int getRowAxis() const {
    return window.gathers ? 1 - int(block::getAccess(access).getAxis())
                          : Term::kNoAxis;
  }

  bool isKnownAtLaunch(const Term &term);
  Expression evaluate(const Polynomial &polynomial);
  void collectHints();
  Proof isMultiple(Value scalar, int64_t factor);
  Proof isAligned(const Polynomial &elements);
  Proof isNotNegative(const Polynomial &index);

  Operation *access;
  Contiguity &contiguity;
  const Settings &settings;
  Axes axes;
  int64_t elementBytes;

  /// By axis: `coordinate + upper < 0 <= coordinate + lower`.
  DenseMap<unsigned, Polynomial> upper, lower;
  /// By scalar, those that polynomials look through.
  DenseMap<Value, SmallVector<Value, 1>> hints;
  SmallVector<int64_t> order;
  SmallVector<Expression> extents, strides;
  Window window;
};
} // namespace

static bool isTile(Value value) {
  return isa<RankedTensorType>(value.getType());
}

static bool variesByRow(const Polynomial &polynomial) {
  return llvm::any_of(polynomial.getTerms(), [](const Term &term) {
    return llvm::any_of(term.factors, isTile);
  });
}

bool WindowFinder::isKnownAtLaunch(const Term &term) {
  return llvm::all_of(term.factors, [&](Value factor) {
    return contiguity.ranges.getLaunchValue(factor).has_value();
  });
}

Expression WindowFinder::evaluate(const Polynomial &polynomial) {
  std::optional<Expression> value =
      polynomial.getLaunchValue(contiguity.ranges);
  window.given &= value.has_value();
  return value.value_or(0);
}

void WindowFinder::collectHints() {
  SetVector<Value> parts;
  parts.insert(access->getOperand(0));
  for (size_t next = 0; next < parts.size(); ++next) {
    Operation *op = parts[next].getDefiningOp();
    if (isa_and_nonnull<tile::OffsetOp, tile::SplatOp, tile::BroadcastOp,
                        tile::ReshapeOp, tile::TransposeOp, tile::HintOp,
                        arith::AddIOp, arith::SubIOp, arith::MulIOp,
                        arith::ExtSIOp>(op))
      parts.insert_range(op->getOperands());
    if (isa_and_nonnull<tile::HintOp>(op))
      hints[op->getOperand(0)].push_back(parts[next]);
  }
}

Proof WindowFinder::isMultiple(Value scalar, int64_t factor) {
  Proof best = contiguity.isMultiple(scalar, factor);
  for (Value hint : hints.lookup(scalar))
    best = settings.choose(best, isMultiple(hint, factor));
  return best;
}

Proof WindowFinder::isAligned(const Polynomial &elements) {
  Proof all = true;
  for (const Term &term : elements.getTerms()) {
    int64_t missing =
        kGrainBytes /
        std::gcd(kGrainBytes, term.coefficient % kGrainBytes * elementBytes);
    Proof best = missing == 1;
    for (Value factor :
         llvm::make_filter_range(term.factors, std::not_fn(isTile)))
      best = settings.choose(best, isMultiple(factor, missing));
    all &= best;
  }
  return all;
}

Proof WindowFinder::isNotNegative(const Polynomial &index) {
  Proof eachTerm = true;
  for (const Term &term : index.getTerms()) {
    eachTerm &= term.coefficient > 0;
    for (Value factor : term.factors)
      eachTerm &= contiguity.ranges.isNotNegative(factor);
  }
  return settings.choose(eachTerm,
                         index.getRange(contiguity.ranges).isAtLeast(0));
}

bool WindowFinder::collectBounds(const AffinePointers &pointers) {
  Conjunction mask = expandMask(block::getMask(access), getRowAxis());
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
    if (!axis || int(*axis) == getRowAxis() || variesByRow(bound))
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

/// For an axis that ends where the array does. False if the launch does not
/// know where that is, or that the tile starts within reach.
bool WindowFinder::addBoundedAxis(unsigned axis, Polynomial &origin,
                                  Expression &extent) {
  Polynomial start = lower.contains(axis)
                         ? lower[axis]
                         : upper[axis].filter([&](const Term &term) {
                             return !isKnownAtLaunch(term);
                           });
  std::optional<Expression> end =
      (start - upper[axis]).getLaunchValue(contiguity.ranges);
  if (!end)
    return false;
  Proof given = isAtMost(1, *end) & isAtMost(*end, kMaxCoordinate);
  // Below zero a load gives zeros, as its mask would; a store is refused.
  bool isNarrow = llvm::all_of(start.getTerms(), [](const Term &term) {
    return llvm::all_of(term.factors,
                        [](Value f) { return f.getType().isInteger(32); });
  });
  if (!lower.contains(axis) || !isNarrow || !isa<tile::LoadOp>(access)) {
    Interval range = start.getRange(contiguity.ranges);
    given &= range.isAtLeast(0) & isAtMost(range.high, kMaxCoordinate);
  }
  if (order.empty())
    given &= isAligned(start);
  // TMA writes whole grains, even past the end of a row.
  if (order.empty() && !isa<tile::LoadOp>(access))
    given &= isEqual(*end * elementBytes % kGrainBytes, 0);
  if (!settings.holds(given))
    return false;
  window.given &= given;
  origin = start;
  extent = *end;
  return true;
}

void WindowFinder::addDimension(unsigned axis, Polynomial &offset) {
  Polynomial stride = offset.getCoefficient(axis);
  Window::Coordinate coordinate;
  Expression extent = axes.getExtent(axis);
  if (!upper.contains(axis) || addBoundedAxis(axis, coordinate.value, extent)) {
    window.given &= upper.contains(axis) || !lower.contains(axis);
    offset = offset - stride * coordinate.value;
  } else {
    coordinate = {Polynomial() - upper[axis], axes.getExtent(axis), stride};
    if (lower.contains(axis))
      window.given &= isNotNegative(lower[axis]);
    if (order.empty())
      window.given &= isAligned(upper[axis]);
  }

  if (order.empty()) {
    window.given &= isEqual(evaluate(stride), 1) &
                    (axes.getExtent(axis) * elementBytes >= kGrainBytes);
  } else {
    Expression bytes = evaluate(stride) * elementBytes;
    window.given &= isEqual(bytes % kGrainBytes, 0) & isAtMost(1, bytes) &
                    isAtMost(bytes, kMaxStrideBytes) &
                    (axes.getExtent(axis) <= kMaxBoxSide);
    strides.push_back(bytes);
  }
  offset = offset - stride * Term{1, {}, int(axis)};
  order.push_back(axis);
  extents.push_back(extent);
  window.origin.push_back(coordinate);
}

void WindowFinder::addRemainder(bool isOfArgument) {
  bool isFixed = isOfArgument &&
                 llvm::none_of(window.origin,
                               [](const auto &each) { return each.extent; });
  if (isFixed && window.offset.getTerms().empty() && window.conditions.empty())
    return;
  window.given &= isAligned(window.offset);
  strides.push_back(kGrainBytes);
  Interval range = window.offset.getRange(contiguity.ranges);
  Expression extent = range.high / (kGrainBytes / elementBytes) + 1;
  if (Proof isNear = range.isAtLeast(0) & isAtMost(extent, kMaxCoordinate);
      isFixed && settings.holds(isNear)) {
    window.given &= isNear;
    extents.push_back(extent);
    return;
  }
  extents.append(2, int64_t(1) << kHalfBits);
  strides.push_back(kGrainBytes << kHalfBits);
}

/// Gives the address from which rows are counted. A row's masked start may lie
/// before the storage.
Expression WindowFinder::addRows(unsigned argument) {
  // Each warp of the producer needs some, and short rows gain nothing.
  constexpr int64_t kMinRows = int64_t(kGatheredRows) * kGroupWarps;
  window.given &=
      isAligned(window.offset) &
      (window.offset == window.offset.getCoefficient(Term::kNoAxis) &&
       window.extents[getRowAxis()] == axes.getExtent(getRowAxis()) &&
       window.extents[getRowAxis()] >= kMinRows &&
       window.extents[order[0]] * elementBytes % kMaxRowBytes == 0);
  Expression first = (Expression::leaf(Expression::Op::StorageBegin, argument) -
                      extents[0] * elementBytes) /
                     kGrainBytes;
  extents.push_back(Expression::leaf(Expression::Op::StorageEnd, argument) /
                        kGrainBytes -
                    first + 1);
  strides.push_back(kGrainBytes);
  window.given &= isAtMost(1, first) & isAtMost(extents.back(), kMaxCoordinate);
  return first * kGrainBytes;
}

Window WindowFinder::find(bool gathers) {
  window.gathers = gathers;
  std::optional<AffinePointers> pointers =
      expandPointers(access->getOperand(0), getRowAxis());
  // Any array will do to measure other addresses from.
  auto kernel = access->getParentOfType<func::FuncOp>();
  BlockArgument *anchor = llvm::find_if(kernel.getArguments(), [](Value each) {
    return isa<tile::PointerType>(each.getType());
  });
  if (!pointers || !pointers->base || anchor == kernel.getArguments().end() ||
      !axes.getRank() || !collectBounds(*pointers))
    return {};
  BlockArgument *own = llvm::find(kernel.getArguments(), pointers->base);
  bool isOfArgument = own != kernel.getArguments().end();
  anchor = isOfArgument ? own : anchor;
  Expression address =
      Expression::leaf(Expression::Op::Argument, anchor->getArgNumber());
  if (!isOfArgument)
    address = address / kGrainBytes * kGrainBytes;
  window.base = pointers->base;
  collectHints();
  window.given = isMultiple(pointers->base, kGrainBytes) &
                 (isOfArgument ? Proof(true) : isAtMost(1, address));
  for (Value dividend : pointers->dividends)
    window.given &= contiguity.ranges.get(dividend).isAtLeast(0);
  unsigned inner = block::getAccess(access).getAxis();
  window.offset = pointers->offset;
  if (gathers &&
      (!isOfArgument || variesByRow(window.offset.getCoefficient(inner))))
    return {};
  addDimension(inner, window.offset);
  for (unsigned axis = axes.getRank(); axis--;)
    if (axis != inner && axes.getExtent(axis) > 1 && !gathers)
      addDimension(axis, window.offset);
  if (gathers)
    address = addRows(anchor->getArgNumber());
  else
    addRemainder(isOfArgument);
  window.given &= extents.size() <= TensorMap::kMaxRank;

  Builder builder(access);
  auto spell = [&](ArrayRef<Expression> expressions) {
    return builder.getArrayAttr(llvm::map_to_vector(
        expressions, [&](const Expression &expression) -> Attribute {
          return builder.getStringAttr(expression.str());
        }));
  };
  window.array =
      block::WindowAttr::get(builder.getContext(), anchor->getArgNumber(),
                             builder.getStringAttr(address.str()),
                             spell(extents), spell(strides), order);
  return window;
}

Window tegula::findWindow(Operation *access, Contiguity &contiguity,
                          const Settings &settings) {
  Value pointers = access->getOperand(0);
  bool gathers = settings.getChip().gathersRows && isa<tile::LoadOp>(access) &&
                 tile::getShape(pointers.getType()).size() == 2 &&
                 !expandPointers(pointers);
  return WindowFinder(access, contiguity, settings).find(gathers);
}

/// The one further coordinate of a window, for each row if those are gathered.
static Value buildGrains(const Window &window, const Polynomial &bytes,
                         ImplicitLocOpBuilder &builder) {
  auto getType = [&](unsigned bits) -> Type {
    Type type = builder.getIntegerType(bits);
    return window.gathers
               ? RankedTensorType::get(
                     window.extents[1 - window.array.getAxes()[0]], type)
               : type;
  };
  auto build = [&](const Term &term, unsigned bits) {
    return Polynomial(term).build(builder, builder.getLoc(), getType(bits));
  };
  Term margin = {window.gathers};
  if (window.gathers)
    margin.factors.push_back(block::LaunchValueOp::create(
        builder,
        ((Expression::leaf(Expression::Op::Argument,
                           window.array.getArgument()) -
          Expression::parse(window.array.getAddress().getValue()).value_or(0)) /
         kGrainBytes)
            .str()));
  Value grains = build(margin, 32);
  // Each term is whole grains. Apart, those that a loop leaves alone cost it
  // nothing, and the others need only 32 bits.
  for (const Term &term : bytes.getTerms()) {
    Value own = arith::ShRSIOp::create(builder, build(term, 64),
                                       build({llvm::Log2_64(kGrainBytes)}, 64));
    grains = builder.createOrFold<arith::AddIOp>(
        arith::TruncIOp::create(builder, getType(32), own), grains);
  }
  for (Value condition : window.conditions)
    grains = arith::SelectOp::create(builder, build({1, {condition}}, 1),
                                     grains, build({kMaxCoordinate}, 32));
  return grains;
}

SmallVector<Value> Window::buildOrigin(OpBuilder &outer, Location loc) const {
  ImplicitLocOpBuilder builder(loc, outer);
  Type i32 = builder.getI32Type(), i64 = builder.getI64Type();
  auto constant = [&](int64_t value, unsigned bits = 64) -> Value {
    return arith::ConstantIntOp::create(builder, value, bits);
  };
  auto narrow = [&](Value wide) {
    return builder.createOrFold<arith::TruncIOp>(i32, wide);
  };
  SmallVector<Value> coordinates;
  Polynomial rest = offset;
  for (const auto &[value, extent, stride] : origin) {
    if (!extent) {
      coordinates.push_back(value.build(builder, loc, i32));
      continue;
    }
    Value masked = (Polynomial(Term{extent}) - value).build(builder, loc, i64);
    masked = arith::MinSIOp::create(builder, masked, constant(extent));
    coordinates.push_back(
        narrow(arith::MaxSIOp::create(builder, masked, constant(0))));
    rest = rest - stride * Term{1, {coordinates.back()}};
  }
  size_t further = array.getExtents().size() - origin.size();
  if (!further)
    return coordinates;

  int64_t elementBytes =
      tile::getElementBytes(tile::getPointeeTile(base.getType()));
  if (further == 1) {
    coordinates.push_back(
        buildGrains(*this, rest * Term{elementBytes}, builder));
    return coordinates;
  }
  Value bytes = (rest * Term{elementBytes}).build(builder, loc, i64);
  Value anchor = builder.getBlock()
                     ->getParent()
                     ->getParentOfType<func::FuncOp>()
                     .getArgument(array.getArgument());
  if (base != anchor) {
    Value to = tile::CastPointerOp::create(builder, i64, base);
    Value from = arith::AndIOp::create(
        builder, tile::CastPointerOp::create(builder, i64, anchor),
        constant(-kGrainBytes));
    bytes = arith::AddIOp::create(builder, bytes,
                                  arith::SubIOp::create(builder, to, from));
  }
  auto getBits = [&](unsigned first) {
    return narrow(builder.createOrFold<arith::ShRUIOp>(bytes, constant(first)));
  };
  unsigned grainBits = llvm::Log2_64(kGrainBytes);
  Value grains = arith::AndIOp::create(builder, getBits(grainBits),
                                       constant((1 << kHalfBits) - 1, 32));
  for (Value condition : conditions)
    grains = arith::SelectOp::create(builder, condition, grains,
                                     constant(kMaxCoordinate, 32));
  coordinates.push_back(grains);
  coordinates.push_back(getBits(grainBits + kHalfBits));
  return coordinates;
}

bool tegula::isPlainBox(block::WindowAttr window, ArrayRef<int64_t> extents,
                        Type tile, const LinearMap &memory) {
  // Such rows are too long for a box of bytes, and go as words of 8.
  int64_t row = extents.back();
  return tile::getElementBytes(tile) == 1 && row > kMaxBoxSide &&
         row <= 8 * kMaxBoxSide && extents == tile::getShape(tile) &&
         memory == LinearMap::identity(memory.images.size()) &&
         size_t(window.getAxes()[0]) + 1 == extents.size() &&
         window.getAxes().size() ==
             size_t(llvm::count_if(extents, [](int64_t x) { return x > 1; })) &&
         cast<StringAttr>(window.getExtents()[0]) == std::to_string(row);
}

bool tegula::canHalve(block::WindowAttr window, ArrayRef<int64_t> extents,
                      Type tile) {
  // A half must keep the swizzle's alignment.
  constexpr int64_t kMinRows = 16;
  ArrayRef<int64_t> axes = window.getAxes();
  return axes.size() == 2 && extents == tile::getShape(tile) &&
         extents[axes[1]] >= kMinRows;
}
