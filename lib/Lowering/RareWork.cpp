// Work on every element that a thread seldom needs, and can tell by a few
// instructions. It goes behind a branch.

#include "Ops.h"

#include "tegula/Analysis/Loops.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/IR/PatternMatch.h"

#include <map>

using namespace llvm;
using namespace llvm::PatternMatch;
using namespace tegula;
using namespace tegula::lowering;
namespace arith = mlir::arith;

Values lowering::changeIf(Emitter &e, Value *condition, ValueList elements,
                          function_ref<Value *(size_t)> change) {
  // Elements that share a word stay in it.
  auto getWord = [](Value *element) {
    auto *part = dyn_cast<ExtractElementInst>(element);
    return part ? part->getVectorOperand() : element;
  };
  Values variables;
  DenseMap<Value *, Value *> words;
  DenseSet<Value *> seen;
  for (Value *element : elements) {
    Value *word = getWord(element), *own = nullptr;
    Value *&variable = seen.insert(element).second ? words[word] : own;
    variables.push_back(variable ? variable
                                 : variable = e.createVariable(word));
  }
  auto load = [&](size_t index) {
    return e.ir.CreateLoad(getWord(elements[index])->getType(),
                           variables[index]);
  };
  e.when(condition, [&] {
    for (auto [index, element] : enumerate(elements)) {
      Value *changed = change(index);
      if (auto *part = dyn_cast<ExtractElementInst>(element))
        changed = e.ir.CreateInsertElement(load(index), changed,
                                           part->getIndexOperand());
      e.ir.CreateStore(changed, variables[index]);
    }
  });
  Values results;
  for (auto [index, element] : enumerate(elements)) {
    results.push_back(load(index));
    if (auto *part = dyn_cast<ExtractElementInst>(element))
      results.back() =
          e.ir.CreateExtractElement(results.back(), part->getIndexOperand());
  }
  return results;
}

//===----------------------------------------------------------------------===//
// Masks
//===----------------------------------------------------------------------===//

namespace {
/// An integer as a constant beside terms that are added or subtracted.
struct Sum {
  void add(Value *value, bool negates, unsigned depth = 6);

  std::vector<std::pair<Value *, bool>> terms;
  int64_t constant = 0;
};

/// The least and the greatest of some integers that differ by constants.
struct Extremes {
  void include(Value *value, int64_t constant) {
    if (!least || constant < low)
      std::tie(least, low) = {value, constant};
    if (!greatest || constant > high)
      std::tie(greatest, high) = {value, constant};
  }

  Value *least = nullptr, *greatest = nullptr;
  int64_t low = 0, high = 0;
};

/// Comparisons of a smaller side with a larger, which differ by constants.
struct Comparisons {
  CmpInst::Predicate predicate;
  Extremes smaller, larger;
};

/// A few conditions under which all of a thread's mask is true.
class MaskSummary {
public:
  void add(Value *mask);
  size_t size() const { return others.size() + 2 * groups.size(); }
  Value *build(IRBuilderBase &ir) const;

private:
  using Terms = decltype(Sum::terms);

  DenseSet<Value *> seen;
  Values others;
  std::vector<Comparisons> groups;
  std::map<std::tuple<CmpInst::Predicate, Terms, Terms>, size_t> places;
};
} // namespace

void Sum::add(Value *value, bool negates, unsigned depth) {
  // Sums of such constants are too near each other to wrap twice.
  constexpr unsigned kConstantBits = 20;
  const APInt *number = nullptr;
  Value *lhs = nullptr, *rhs = nullptr;
  if (match(value, m_APInt(number)) && number->isSignedIntN(kConstantBits)) {
    constant += negates ? -number->getSExtValue() : number->getSExtValue();
  } else if (depth &&
             match(value, m_CombineOr(m_Add(m_Value(lhs), m_Value(rhs)),
                                      m_Sub(m_Value(lhs), m_Value(rhs))))) {
    add(lhs, negates, depth - 1);
    add(rhs, negates != isa<SubOperator>(value), depth - 1);
  } else {
    terms.emplace_back(value, negates);
  }
}

void MaskSummary::add(Value *mask) {
  if (!seen.insert(mask).second)
    return;
  Value *lhs = nullptr, *rhs = nullptr;
  CmpPredicate predicate;
  if (match(mask, m_And(m_Value(lhs), m_Value(rhs)))) {
    add(lhs);
    add(rhs);
    return;
  }
  if (!match(mask, m_ICmp(predicate, m_Value(lhs), m_Value(rhs))) ||
      !CmpInst::isSigned(predicate) ||
      lhs->getType()->getScalarSizeInBits() < 32)
    return others.push_back(mask);
  if (ICmpInst::isGT(predicate) || ICmpInst::isGE(predicate)) {
    std::swap(lhs, rhs);
    predicate = CmpInst::getSwappedPredicate(predicate);
  }
  Sum smaller, larger;
  smaller.add(lhs, false);
  larger.add(rhs, false);
  if (smaller.terms.empty() && larger.terms.empty())
    return others.push_back(mask);
  auto [place, isNew] = places.try_emplace(
      {predicate, smaller.terms, larger.terms}, groups.size());
  if (isNew)
    groups.push_back({predicate});
  groups[place->second].smaller.include(lhs, smaller.constant);
  groups[place->second].larger.include(rhs, larger.constant);
}

Value *MaskSummary::build(IRBuilderBase &ir) const {
  Values all = others;
  for (const auto &[predicate, smaller, larger] : groups) {
    all.push_back(ir.CreateICmp(predicate, smaller.greatest, larger.least));
    // Neither side may wrap between its ends.
    for (const Extremes &side : {smaller, larger})
      if (side.least != side.greatest)
        all.push_back(ir.CreateICmpSLE(side.least, side.greatest));
  }
  return ir.CreateAnd(all);
}

/// In a loop, a mask that compares indices is true but in a few iterations.
static Values skipMask(Emitter &e, arith::SelectOp op) {
  constexpr size_t kMinElements = 16, kElementsPerCondition = 4;
  Values mask = e.get(op.getCondition()), kept = e.get(op.getTrueValue()),
         other = e.get(op.getFalseValue());
  if (!e.settings.allows(Optimization::Unmask) || mask.size() < kMinElements ||
      !isa<Constant>(other[0]) || isa<Constant>(kept[0]) ||
      !op.getTrueValue().hasOneUse() ||
      !isa<mlir::FloatType>(getElementTypeOrSelf(op)))
    return {};
  MaskSummary summary;
  for (Value *each : mask)
    summary.add(each);
  if (summary.size() * kElementsPerCondition > mask.size())
    return {};
  return changeIf(e, e.ir.CreateNot(summary.build(e.ir)), kept, [&](size_t i) {
    return e.ir.CreateSelect(mask[i], kept[i], other[i]);
  });
}

//===----------------------------------------------------------------------===//
// Scales
//===----------------------------------------------------------------------===//

static bool isProduct(mlir::Value tile) {
  if (auto cast = tile.getDefiningOp<arith::SIToFPOp>())
    tile = cast.getIn();
  return isa_and_nonnull<block::MultiplyOp, block::AwaitOp>(
      tile.getDefiningOp());
}

/// `dot * a * b` is `dot * (a * b)`, unless that is no normal number. Blocks of
/// quantised weights have few scales, so one multiply-add an element is left.
static Values mergeScales(Emitter &e, arith::MulFOp op) {
  constexpr size_t kElementsPerScale = 16;
  auto first = op.getLhs().getDefiningOp<arith::MulFOp>();
  if (!first || !first->hasOneUse() || !isProduct(first.getLhs()) ||
      !getElementTypeOrSelf(op).isF32() ||
      !e.settings.allows(Optimization::Regroup) ||
      e.settings.getOptions().isUnfused)
    return {};
  Values tile = e.get(first.getLhs()), a = e.get(first.getRhs()),
         b = e.get(op.getRhs());
  SetVector<std::pair<Value *, Value *>> pairs;
  for (auto [x, y] : zip(a, b))
    pairs.insert({x, y});
  size_t size = tile.size();
  if (pairs.size() * kElementsPerScale > size)
    return {};

  IRBuilderBase &ir = e.ir;
  Values areNormal;
  for (auto [x, y] : pairs) {
    tile.push_back(ir.CreateFMul(x, y));
    Value *scale = ir.CreateUnaryIntrinsic(Intrinsic::fabs, tile.back());
    areNormal.append(
        {ir.CreateFCmpOGE(scale, ConstantFP::get(x->getType(), 0x1p-126)),
         ir.CreateFCmpOLT(scale, ConstantFP::getInfinity(x->getType()))});
  }
  Values results =
      changeIf(e, ir.CreateNot(ir.CreateAnd(areNormal)), tile, [&](size_t i) {
        return i < size ? ir.CreateFMul(tile[i], a[i]) : pairs[i - size].second;
      });
  for (size_t i : seq(size))
    results[i] = ir.CreateFMul(
        results[i],
        results[size + (find(pairs, std::pair(a[i], b[i])) - pairs.begin())]);
  results.truncate(size);
  return results;
}

Values lowering::avoidRareWork(Emitter &e, mlir::Operation *op) {
  if (!isa<arith::SelectOp, arith::MulFOp>(op) || !isInLoop(op))
    return {};
  return isa<arith::SelectOp>(op) ? skipMask(e, cast<arith::SelectOp>(op))
                                  : mergeScales(e, cast<arith::MulFOp>(op));
}
