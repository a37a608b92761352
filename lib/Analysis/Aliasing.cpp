#include "tegula/Analysis/Aliasing.h"

#include "tegula/Analysis/Junction.h"
#include "tegula/Analysis/Polynomial.h"
#include "tegula/Analysis/Ranges.h"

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
    if (std::optional<Junction> junction = findJunction(value)) {
      for (OpOperand *source : junction->sources)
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

static Proof areDisjoint(const Roots &a, const Roots &b) {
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

/// Whether `distance` may be a sum of strides, each times less than its extent
/// in either direction. The longest stride is last.
static bool mayReach(int64_t distance,
                     ArrayRef<std::pair<int64_t, int64_t>> strides) {
  if (strides.empty())
    return distance == 0;
  auto [stride, extent] = strides.back();
  int64_t span = 0;
  for (auto [inner, count] : strides.drop_back())
    span += inner * (count - 1);
  if (span >= stride)
    return true;
  int64_t steps = std::abs(distance) / stride,
          rest = std::abs(distance) % stride;
  return (steps < extent && mayReach(rest, strides.drop_back())) ||
         (steps + 1 < extent && mayReach(stride - rest, strides.drop_back()));
}

/// Each with its extent, in rising order. Absent unless all are constants.
using Strides = SmallVector<std::pair<int64_t, int64_t>>;
static std::optional<Strides> findStrides(Value pointers,
                                          const Polynomial &offset) {
  Strides strides;
  for (auto [axis, extent] :
       llvm::enumerate(tile::getShape(pointers.getType()))) {
    std::optional<int64_t> stride = offset.getCoefficient(axis).getConstant();
    if (!stride)
      return std::nullopt;
    if (*stride)
      strides.push_back({std::abs(*stride), extent});
  }
  llvm::sort(strides);
  return strides;
}

bool tegula::areApart(Value a, Value b) {
  if (tile::getShape(a.getType()) != tile::getShape(b.getType()))
    return false;
  std::optional<AffinePointers> first = expandPointers(a),
                                second = expandPointers(b);
  if (!first || !second || first->base != second->base ||
      !first->wraps.empty() || !second->wraps.empty())
    return false;
  std::optional<int64_t> distance =
      (first->offset - second->offset).getConstant();
  std::optional<Strides> strides = findStrides(a, first->offset);
  return distance && strides && !mayReach(*distance, *strides);
}

bool tegula::slidesOverItself(Value pointers) {
  std::optional<AffinePointers> affine = expandPointers(pointers);
  std::optional<Strides> strides =
      affine ? findStrides(pointers, affine->offset) : std::nullopt;
  if (!strides || strides->empty())
    return false;
  for (auto loop = pointers.getParentRegion()->getParentOfType<scf::ForOp>();
       loop; loop = loop->getParentOfType<scf::ForOp>()) {
    Polynomial moving = affine->offset.filter([&](const Term &term) {
      return llvm::is_contained(term.factors, loop.getInductionVar());
    });
    ArrayRef<Term> terms = moving.getTerms();
    std::optional<int64_t> step = getConstantInteger(loop.getStep());
    if (step && terms.size() == 1 && terms[0].factors.size() == 1 &&
        llvm::isInt<32>(*step) && llvm::isInt<32>(terms[0].coefficient) &&
        mayReach(*step * terms[0].coefficient, *strides))
      return true;
  }
  return false;
}

Proof tegula::isUnwritten(tile::LoadOp load, Operation *scope) {
  Roots read = findRoots(load.getPointer());
  Proof proof = !load.getIsVolatile();
  scope->walk([&](Operation *op) {
    if (isa<tile::StoreOp, tile::AtomicOp>(op))
      proof &= areDisjoint(read, findRoots(op->getOperand(0)));
    else if (isa<tile::AssemblyOp, tile::CallOp>(op))
      proof &= !hasEffect<MemoryEffects::Write>(op);
  });
  return proof;
}

Proof tegula::mayPass(tile::LoadOp load, Operation *earlier) {
  WalkResult found = earlier->walk([](Operation *op) {
    auto atomic = dyn_cast<tile::AtomicOp>(op);
    bool orders =
        atomic ? atomic.isAwaited() &&
                     atomic.getOrdering() != tile::Ordering::Relaxed
               : isa<tile::BarrierOp, tile::LoadOp, tile::AssertOp>(op) &&
                     hasEffect<MemoryEffects::Write>(op);
    return orders ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found.wasInterrupted() ? false : isUnwritten(load, earlier);
}
