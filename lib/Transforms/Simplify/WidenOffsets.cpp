// Computes in 64 bits the offsets that could overflow 32, and the comparisons
// that are made on them. Guards keep this from launches that do not need it:
// either the offset's range fits, which costs the launcher least, or else the
// array is too small for an offset that does not. Offsets whose constants could
// wrap as they are folded get this treatment before anything is simplified.

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/Junction.h"
#include "tegula/Analysis/Ranges.h"
#include "tegula/Transforms/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace tegula;

static bool isNarrow(Value value) {
  return getElementTypeOrSelf(value).isInteger(32);
}

static Proof areSmall(const std::set<unsigned> &roots, int64_t elementBytes) {
  using enum Expression::Op;
  Proof proof = true;
  for (unsigned root : roots)
    proof &= isAtMost(Expression::leaf(StorageEnd, root) -
                          Expression::leaf(StorageBegin, root),
                      INT32_MAX * elementBytes);
  return proof;
}

namespace {
class Widener {
public:
  explicit Widener(Settings &settings) : settings(settings) {}

  /// Checks the offsets, and the bounds in masks, that `isWanted`.
  void checkAll(func::FuncOp kernel, function_ref<bool(Value)> isWanted);
  /// A bound on the constants of `value`, were it multiplied out.
  uint64_t weigh(Value value);
  /// Says whether anything was widened.
  bool rewrite();

private:
  void check(Value index, Value pointer);
  bool carriesOverflow(Operation *op);
  SetVector<Value> collectTerms(Value offset);
  Proof fits(Value offset, ArrayRef<Value> terms);
  bool isHashState(const Junction &junction);
  void spread(bool entersProducts);
  Value truncate(Value value);
  Value widen(Value value);
  void widen(const Junction &junction, Type type);

  Settings &settings;
  Ranges ranges;
  SetVector<Value> suspects, quotients;
  SetVector<Operation *> readers;
  DenseSet<std::pair<Value, Value>> checkedCounters;
  DenseMap<Value, Value> wide;
  DenseMap<Value, uint64_t> weights;
};
} // namespace

static bool isQuotient(Operation *op) {
  return isa_and_nonnull<arith::DivSIOp, arith::RemSIOp>(op);
}

/// Whether wider operands would give `op` a truer result.
bool Widener::carriesOverflow(Operation *op) {
  // The remainder of wrapped data is a hash, whose value must stay.
  if (isQuotient(op))
    return ranges.getIdeal(op->getOperand(0)).given.isPossible();
  return isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                         arith::MinSIOp, arith::MaxSIOp, math::AbsIOp,
                         arith::SelectOp, tile::SplatOp, tile::BroadcastOp,
                         tile::ReshapeOp, tile::TransposeOp, tile::HintOp,
                         tile::JoinOp, tile::SplitOp, tile::GatherOp>(op);
}

/// All but a gather's indices, which never leave the tile.
static MutableArrayRef<OpOperand> getCarried(Operation *op) {
  return op->getOpOperands().drop_back(isa<tile::GatherOp>(op));
}

static bool isNarrowCounter(Value value) {
  return isNarrow(value) && getCountedLoop(value);
}

/// The integers from which `offset` is computed, itself included.
SetVector<Value> Widener::collectTerms(Value offset) {
  SetVector<Value> terms;
  terms.insert(offset);
  for (size_t next = 0; next < terms.size(); ++next) {
    Operation *op = terms[next].getDefiningOp();
    if (std::optional<Junction> junction = findJunction(terms[next])) {
      if (!isNarrowCounter(terms[next]))
        for (OpOperand *source : junction->sources)
          terms.insert(source->get());
    } else if (isa_and_nonnull<arith::ExtSIOp>(op) || carriesOverflow(op)) {
      for (OpOperand &operand : getCarried(op))
        if (tile::getElementBits(operand.get().getType()) >= 32)
          terms.insert(operand.get());
    }
  }
  return terms;
}

static bool mayWrap(Value value) {
  return isNarrow(value) &&
         isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(
             value.getDefiningOp());
}

Proof Widener::fits(Value offset, ArrayRef<Value> terms) {
  Proof proof = isNarrow(offset) ? ranges.get(offset).given : true;
  for (Value term : terms) {
    auto extend = term.getDefiningOp<arith::ExtSIOp>();
    if (extend && llvm::any_of(collectTerms(extend.getIn()), mayWrap))
      proof &= ranges.get(extend.getIn()).given;
    // The range of a value that is known at launch is that of its wrapped self.
    if (!mayWrap(term) || !ranges.getLaunchValue(term))
      continue;
    Operation *op = term.getDefiningOp();
    Interval lhs = ranges.get(op->getOperand(0));
    Interval rhs = ranges.get(op->getOperand(1));
    if (isa<arith::SubIOp>(op))
      rhs = rhs * Interval{-1, -1, true};
    proof &= (isa<arith::MulIOp>(op) ? lhs * rhs : lhs + rhs).fitting(32).given;
  }
  return proof;
}

void Widener::check(Value index, Value pointer) {
  SetVector<Value> terms = collectTerms(index);
  // A counter keeps its 32 bits, whatever is made of it, if its bounds fit.
  for (Value term : llvm::make_filter_range(terms, isNarrowCounter))
    if (checkedCounters.insert({term, pointer}).second)
      for (Value bound : getCountedLoop(term).getOperands().take_front(3))
        check(bound, pointer);
  if (llvm::none_of(terms, mayWrap))
    return;
  Proof proof = fits(index, terms.getArrayRef());
  if (!settings.holds(proof)) {
    if (Roots roots = findRoots(pointer))
      proof = areSmall(*roots, tile::getElementBytes(
                                   tile::getPointeeTile(pointer.getType())));
    else if (!ranges.getIdeal(index).given.isPossible())
      return; // Neither the offset nor the array has a known size.
  }
  if (!settings.rely(proof))
    suspects.insert_range(llvm::make_filter_range(terms, mayWrap));
}

static bool isSignedComparison(Operation *op) {
  auto compare = dyn_cast<arith::CmpIOp>(op);
  return compare && compare.getPredicate() < arith::CmpIPredicate::ult;
}

/// Both sides of the comparisons that a mask is made of.
static SetVector<Value> collectSides(Value mask) {
  SetVector<Value> masks, sides;
  masks.insert(mask);
  for (size_t next = 0; next < masks.size(); ++next)
    if (Operation *op = masks[next].getDefiningOp())
      for (Value operand : op->getOperands()) {
        if (getElementTypeOrSelf(operand).isInteger(1))
          masks.insert(operand);
        else if (isSignedComparison(op))
          sides.insert(operand);
      }
  return sides;
}

void Widener::checkAll(func::FuncOp kernel,
                       function_ref<bool(Value)> isWanted) {
  kernel.walk([&](Operation *op) {
    if (auto offset = dyn_cast<tile::OffsetOp>(op);
        offset && isWanted(offset.getOffset()))
      check(offset.getOffset(), offset.getBase());
    if (!isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(op) ||
        !block::getMask(op))
      return;
    // The end of the last chunk may overflow although no offset does.
    for (Value side : collectSides(block::getMask(op)))
      if (isWanted(side) && ranges.getIdeal(side).given.isPossible())
        check(side, op->getOperand(0));
  });
}

uint64_t Widener::weigh(Value value) {
  if (std::optional<int64_t> constant = getConstantInteger(value))
    return tile::getElementBits(value.getType()) <= 32 ? std::abs(*constant)
                                                       : 1;
  if (uint64_t known = weights.lookup(value))
    return known;
  Operation *op = value.getDefiningOp();
  uint64_t weight = 1;
  if (std::optional<Junction> junction = findJunction(value))
    for (OpOperand *source : junction->sources) {
      weights[value] = weight; // A loop leads back here.
      weight = std::max(weight, weigh(source->get()));
    }
  else if (isa_and_nonnull<arith::ExtSIOp>(op) || carriesOverflow(op))
    for (OpOperand &operand : getCarried(op)) {
      uint64_t part = weigh(operand.get());
      weight = !mayWrap(value)          ? std::max(weight, part)
               : isa<arith::MulIOp>(op) ? llvm::SaturatingMultiply(weight, part)
                                        : llvm::SaturatingAdd(weight, part);
    }
  else if (isa_and_nonnull<arith::ShLIOp>(op))
    weight = llvm::SaturatingMultiply(
        weigh(op->getOperand(0)),
        uint64_t(1) << std::min<uint64_t>(weigh(op->getOperand(1)), 31));
  else if (op && op->hasTrait<OpTrait::Elementwise>() && isPure(op) &&
           tile::getElementBits(value.getType()) > 1)
    // Bit operations and casts carry no overflow, but may fold to a factor.
    for (Value operand : op->getOperands())
      weight = llvm::SaturatingAdd(weight, weigh(operand));
  return weights[value] = std::max<uint64_t>(weight, 1);
}

Value Widener::truncate(Value value) {
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  Type type = tile::withElement(value.getType(), builder.getI32Type());
  Value narrow = arith::TruncIOp::create(builder, value.getLoc(), type, value);
  wide[narrow] = value;
  return narrow;
}

/// In place: what still reads the variable in 32 bits gets a truncation.
void Widener::widen(const Junction &junction, Type type) {
  for (Value value : junction.values) {
    value.setType(type);
    Value narrow = truncate(value);
    value.replaceAllUsesExcept(narrow, narrow.getDefiningOp());
  }
  for (OpOperand *source : junction.sources)
    source->set(widen(source->get()));
}

Value Widener::widen(Value value) {
  if (!isNarrow(value))
    return value;
  if (Value known = wide.lookup(value))
    return known;
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  Type type = tile::withElement(value.getType(), builder.getI64Type());
  Operation *op = value.getDefiningOp();
  if (std::optional<Junction> junction = findJunction(value);
      junction && suspects.contains(value)) {
    widen(*junction, type);
    return value;
  }
  if (!carriesOverflow(op))
    return wide[value] =
               arith::ExtSIOp::create(builder, value.getLoc(), type, value);
  Operation *copy = builder.clone(*op);
  for (OpOperand &operand : getCarried(copy))
    operand.set(widen(operand.get()));
  for (auto [narrow, result] :
       llvm::zip(op->getResults(), copy->getResults())) {
    result.setType(type);
    wide[narrow] = result;
  }
  return wide[value];
}

/// Whether a loop keeps multiplying the variable, and for no offset's sake.
bool Widener::isHashState(const Junction &junction) {
  Value variable = junction.values.back();
  return llvm::any_of(collectTerms(variable), [&](Value term) {
    return term.getDefiningOp<arith::MulIOp>() && !suspects.contains(term) &&
           collectTerms(term).contains(variable);
  });
}

/// Makes suspects of what is computed from them, and finds the ops that must
/// see all their bits. A product may be a hash, whose value must stay, so the
/// quotients and floats that are made of one are not among them.
void Widener::spread(bool entersProducts) {
  for (size_t next = 0; next < suspects.size(); ++next)
    for (OpOperand &use : suspects[next].getUses()) {
      Operation *op = use.getOwner();
      std::optional<Junction> junction = findJunction(use);
      if (junction && !entersProducts && !isHashState(*junction))
        suspects.insert_range(junction->values);
      else if (carriesOverflow(op) && &use < getCarried(op).end() &&
               (entersProducts || !isa<arith::MulIOp>(op)))
        suspects.insert_range(op->getResults());
      if (isa<tile::OffsetOp, arith::ExtSIOp>(op) || isSignedComparison(op) ||
          (!entersProducts && isa<arith::SIToFPOp>(op)))
        readers.insert(op);
      else if (!entersProducts && isQuotient(op) && carriesOverflow(op))
        quotients.insert(op->getResult(0));
    }
}

bool Widener::rewrite() {
  spread(/*entersProducts=*/false);
  spread(/*entersProducts=*/true);
  // Ranges must not outlive the ops that they describe, so none is erased here.
  for (Value counter : llvm::make_filter_range(suspects, isNarrowCounter))
    widen(counter); // The loop compares it with its end.
  for (Operation *op : readers) {
    if (isa<arith::ExtSIOp>(op))
      op->getResult(0).replaceAllUsesWith(widen(op->getOperand(0)));
    else
      for (OpOperand &operand : op->getOpOperands())
        operand.set(widen(operand.get()));
  }
  for (Value quotient : quotients)
    widen(quotient);
  for (Value quotient : quotients)
    quotient.replaceAllUsesWith(truncate(wide[quotient]));
  return !suspects.empty();
}

void tegula::widenOffsets(func::FuncOp kernel, Settings &settings) {
  Widener widener(settings);
  widener.checkAll(kernel, [](Value) { return true; });
  if (widener.rewrite())
    simplify(kernel, settings);
}

void tegula::widenConstants(func::FuncOp kernel, Settings &settings) {
  // A mask must be seen to compare the same values.
  IRRewriter rewriter(kernel.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, kernel);
  Widener widener(settings);
  widener.checkAll(
      kernel, [&](Value index) { return widener.weigh(index) > INT32_MAX; });
  widener.rewrite();
}
