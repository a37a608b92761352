// Computes in 64 bits the offsets that could overflow 32, and the comparisons
// that are made on them. Guards keep this from launches that do not need it:
// either the offset's range fits, which costs the launcher least, or else the
// array is too small for an offset that does not.

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/Ranges.h"
#include "tegula/Transforms/Passes.h"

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

  void check(tile::OffsetOp offset);
  /// Says whether anything was widened.
  bool rewrite(func::FuncOp kernel);

private:
  bool carriesOverflow(Operation *op);
  SetVector<Value> collectTerms(Value offset);
  Proof fits(Value offset, ArrayRef<Value> terms);
  Value widen(Value value);

  Settings &settings;
  Ranges ranges;
  DenseSet<Value> suspects;
  DenseMap<Value, Value> wide;
};
} // namespace

/// Whether wider operands would give `op` a truer result.
bool Widener::carriesOverflow(Operation *op) {
  // The remainder of wrapped data is a hash, whose value must stay.
  if (isa_and_nonnull<arith::DivSIOp, arith::RemSIOp>(op))
    return ranges.get(op->getOperand(0)).given.isPossible();
  return isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                         arith::MinSIOp, arith::MaxSIOp, arith::SelectOp,
                         tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp,
                         tile::TransposeOp, tile::HintOp, tile::JoinOp,
                         tile::SplitOp, tile::GatherOp>(op);
}

/// All but a gather's indices, which never leave the tile.
static MutableArrayRef<OpOperand> getCarried(Operation *op) {
  return op->getOpOperands().drop_back(isa<tile::GatherOp>(op));
}

/// The integers from which `offset` is computed, itself included.
SetVector<Value> Widener::collectTerms(Value offset) {
  SetVector<Value> terms;
  terms.insert(offset);
  for (size_t next = 0; next < terms.size(); ++next) {
    Operation *op = terms[next].getDefiningOp();
    if (scf::ForOp loop = scf::getForInductionVarOwner(terms[next])) {
      if (!isNarrow(terms[next]))
        terms.insert_range(loop.getOperands().take_front(2));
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
    auto product = term.getDefiningOp<arith::MulIOp>();
    if (!product || !isNarrow(term) || !ranges.getLaunchValue(term))
      continue;
    proof &= (ranges.get(product.getLhs()) * ranges.get(product.getRhs()))
                 .fitting(32)
                 .given;
  }
  return proof;
}

void Widener::check(tile::OffsetOp offset) {
  SetVector<Value> terms = collectTerms(offset.getOffset());
  if (llvm::none_of(terms, mayWrap))
    return;
  Proof proof = fits(offset.getOffset(), terms.getArrayRef());
  if (!settings.holds(proof)) {
    if (Roots roots = findRoots(offset.getBase()))
      proof = areSmall(*roots, tile::getElementBytes(
                                   tile::getPointeeTile(offset.getType())));
    else if (!proof.isPossible())
      return; // Neither the offset nor the array has a known size.
  }
  if (!settings.rely(proof))
    suspects.insert_range(llvm::make_filter_range(terms, mayWrap));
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

bool Widener::rewrite(func::FuncOp kernel) {
  if (suspects.empty())
    return false;
  SmallVector<Operation *> readers;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (llvm::none_of(getCarried(op),
                      [&](OpOperand &x) { return suspects.contains(x.get()); }))
      return;
    auto compare = dyn_cast<arith::CmpIOp>(op);
    if (carriesOverflow(op))
      suspects.insert_range(op->getResults());
    else if (isa<tile::OffsetOp, arith::ExtSIOp>(op) ||
             (compare && compare.getPredicate() < arith::CmpIPredicate::ult))
      readers.push_back(op);
  });
  // Ranges must not outlive the ops that they describe, so none is erased here.
  for (Operation *op : readers) {
    if (isa<arith::ExtSIOp>(op))
      op->getResult(0).replaceAllUsesWith(widen(op->getOperand(0)));
    else
      for (OpOperand &operand : op->getOpOperands())
        operand.set(widen(operand.get()));
  }
  return true;
}

void tegula::widenOffsets(func::FuncOp kernel, Settings &settings) {
  Widener widener(settings);
  kernel.walk([&](tile::OffsetOp offset) { widener.check(offset); });
  if (widener.rewrite(kernel))
    simplify(kernel, settings);
}
