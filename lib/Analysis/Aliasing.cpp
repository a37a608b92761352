#include "tegula/Analysis/Aliasing.h"

#include "tegula/Analysis/Phi.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace tegula;

static bool isPointer(Value value) {
  return isa<tile::PointerType>(getElementTypeOrSelf(value));
}

Roots tegula::findRoots(Value pointer) {
  std::set<unsigned> roots;
  SetVector<Value> sources;
  sources.insert(pointer);
  for (size_t next = 0; next < sources.size(); ++next) {
    Value value = sources[next];
    Operation *op = value.getDefiningOp();
    if (std::optional<Phi> phi = findPhi(value)) {
      for (OpOperand *source : phi->sources)
        sources.insert(source->get());
    } else if (!op &&
               isa<func::FuncOp>(value.getParentRegion()->getParentOp())) {
      roots.insert(cast<BlockArgument>(value).getArgNumber());
    } else if (!op || op->getNumRegions() || !isPure(op) ||
               llvm::none_of(op->getOperands(), isPointer)) {
      return std::nullopt;
    } else {
      sources.insert_range(
          llvm::make_filter_range(op->getOperands(), isPointer));
    }
  }
  return roots;
}

bool tegula::shareRoot(const Roots &a, const Roots &b) {
  return !a || !b ||
         llvm::any_of(*a, [&](unsigned root) { return b->contains(root); });
}

Proof tegula::areDisjoint(const Roots &a, const Roots &b) {
  if (!a || !b || shareRoot(a, b))
    return false;
  using enum Expression::Op;
  auto precedes = [](unsigned first, unsigned second) {
    return Expression::binary(LessEqual, Expression::leaf(StorageEnd, first),
                              Expression::leaf(StorageBegin, second));
  };
  Proof proof = true;
  for (unsigned x : *a)
    for (unsigned y : *b)
      proof &=
          Proof::when(Expression::binary(Or, precedes(x, y), precedes(y, x)));
  return proof;
}

//===----------------------------------------------------------------------===//
// Accesses to one argument
//===----------------------------------------------------------------------===//

namespace {
/// One way in which an address varies: along an axis, from iteration to
/// iteration, or from one access to the other.
struct Digit {
  Expression stride;
  /// How far that takes it in all, where this is known.
  std::optional<Expression> span;
  Proof given = true;
};
} // namespace

/// As with the digits of a number: if each stride exceeds all that the shorter
/// ones can add, then no two choices give one address.
static Proof areIndependent(SmallVector<Digit> digits,
                            const Settings &settings) {
  Proof proof = true;
  Expression reach = 0;
  while (!digits.empty()) {
    Digit *next = digits.begin();
    for (Digit &other : digits)
      if (settings.holds(isAtMost(other.stride + 1, next->stride)))
        next = &other;
    proof &=
        isAtMost(reach + 1, next->stride) & isAtMost(next->stride, INT32_MAX);
    if (digits.size() > 1) {
      if (!next->span)
        return false;
      proof &= next->given;
      reach = reach + *next->span;
    }
    digits.erase(next);
  }
  return proof;
}

static Expression getMagnitude(const Expression &value) {
  std::optional<int64_t> constant = value.getConstant();
  return constant ? std::abs(*constant) : value;
}

static bool variesIn(Operation *loop, Value value) {
  return loop && loop->isAncestor(value.getParentBlock()->getParentOp());
}

static Polynomial getMovingPart(const Polynomial &offset, Operation *loop) {
  return offset.filter([&](const Term &term) {
    return llvm::any_of(term.factors,
                        [&](Value factor) { return variesIn(loop, factor); });
  });
}

/// The digit of an axis. A mask such as `k + column < n` bounds it, and then
/// takes the counter's share out of `moving` too.
static std::optional<Digit> getAxisDigit(unsigned axis, int64_t extent,
                                         const Polynomial &stride,
                                         ArrayRef<Polynomial> bounds,
                                         Operation *loop, Polynomial &moving,
                                         Ranges &ranges) {
  std::optional<Expression> length = stride.getLaunchValue(ranges);
  if (!length)
    return std::nullopt;
  Digit digit = {getMagnitude(*length), getMagnitude(*length) * (extent - 1)};
  for (const Polynomial &negative : bounds) {
    if (negative.getSoleAxis() != axis)
      continue;
    Polynomial rest = negative.getCoefficient(Term::kNoAxis);
    Polynomial shift = getMovingPart(rest, loop);
    Interval start = rest.getRange(ranges);
    if (!start.given.isPossible())
      continue;
    Expression last = Expression(-1) - start.low;
    if (shift.getTerms().empty())
      return Digit{digit.stride, digit.stride * minimum(last, extent - 1),
                   start.given};
    const Term &term = shift.getTerms().front();
    scf::ForOp counted = getCountedLoop(term.factors.front());
    Polynomial others = moving - stride * shift;
    if (shift.getTerms().size() == 1 && term.factors.size() == 1 && counted &&
        !variesIn(loop, counted.getLowerBound()) && term.coefficient > 0 &&
        getConstantInteger(counted.getStep()).value_or(0) >=
            llvm::divideCeilSigned(extent, term.coefficient) &&
        getMovingPart(others, counted).getTerms().empty()) {
      moving = others;
      return Digit{digit.stride, digit.stride * last, start.given};
    }
  }
  return digit;
}

/// Adds a digit for each counter. False if anything else moves the address.
static bool addLoopDigits(Polynomial moving, Operation *outermost,
                          Ranges &ranges, SmallVectorImpl<Digit> &digits) {
  while (!moving.getTerms().empty()) {
    Value counter =
        *llvm::find_if(moving.getTerms().front().factors, [&](Value factor) {
          return variesIn(outermost, factor);
        });
    scf::ForOp loop = getCountedLoop(counter);
    if (!loop || variesIn(outermost, loop.getLowerBound()))
      return false;
    Polynomial pace = moving.divide(counter);
    std::optional<Expression> length = pace.getLaunchValue(ranges);
    std::optional<Expression> step = ranges.getLaunchValue(loop.getStep());
    if (!length || !step)
      return false;
    Interval range = ranges.get(counter);
    Digit &digit = digits.emplace_back(getMagnitude(*length) * *step);
    if (range.given.isPossible()) {
      digit.span = digit.stride * ((range.high - range.low) / *step);
      digit.given = range.given;
    }
    moving = moving - pace * Term{1, {counter}};
  }
  return true;
}

const Separation::Footprint &Separation::getFootprint(Operation *access) {
  auto [entry, isNew] = footprints.try_emplace(access);
  if (isNew)
    entry->second = {findRoots(access->getOperand(0)),
                     expandPointers(access->getOperand(0)),
                     expandMask(block::getMask(access))};
  return entry->second;
}

Proof Separation::prove(Operation *earlier, Operation *later, Operation *loop,
                        bool inPlace) {
  const Footprint &a = getFootprint(earlier), &b = getFootprint(later);
  if (!shareRoot(a.roots, b.roots))
    return areDisjoint(a.roots, b.roots);
  ArrayRef<int64_t> shape = tile::getShape(earlier->getOperand(0).getType());
  if (!a.pointers || !b.pointers || !a.pointers->wraps.empty() ||
      !b.pointers->wraps.empty() || a.pointers->base != b.pointers->base ||
      variesIn(loop, a.pointers->base) ||
      shape != tile::getShape(later->getOperand(0).getType()))
    return false;
  const Polynomial &offset = a.pointers->offset;
  std::optional<Expression> distance =
      (b.pointers->offset - offset).getLaunchValue(ranges);
  if (!distance)
    return false;

  SmallVector<Digit> digits;
  Polynomial moving = getMovingPart(offset, loop);
  auto counted = dyn_cast_or_null<scf::ForOp>(loop);
  if (distance != 0) {
    Expression length = maximum(*distance, Expression(0) - *distance);
    digits.push_back({length, length});
  } else if (!inPlace &&
             (!counted ||
              moving.divide(counted.getInductionVar()).getTerms().empty())) {
    return false;
  }
  SmallVector<Polynomial> bounds =
      llvm::filter_to_vector(a.mask.negatives, [&](const Polynomial &bound) {
        return llvm::is_contained(b.mask.negatives, bound);
      });
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (extent == 1)
      continue;
    std::optional<Digit> digit =
        getAxisDigit(axis, extent, offset.getCoefficient(axis), bounds, loop,
                     moving, ranges);
    if (!digit)
      return false;
    digits.push_back(*digit);
  }
  return addLoopDigits(moving, loop, ranges, digits)
             ? areIndependent(digits, settings)
             : false;
}
