#include "tegula/Analysis/MemoryOrder.h"

#include "tegula/Analysis/Aliasing.h"

using namespace mlir;
using namespace tegula;

bool tegula::writesThroughPointers(Operation *op) {
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  return atomic ? atomic.getKind() != tile::AtomicKind::Load
                : isa<tile::StoreOp>(op);
}

bool tegula::commutes(tile::AtomicOp op) {
  using enum tile::AtomicKind;
  // A sum of floats depends on its order.
  return op.use_empty() && getElementTypeOrSelf(op).isInteger() &&
         llvm::is_contained({Add, Max, Min, UMax, UMin, And, Or, Xor},
                            op.getKind());
}

bool tegula::observesOthers(Operation *op) {
  if (isa<tile::AtomicOp>(op))
    return !op->use_empty();
  return isa<tile::LoadOp, tile::AssemblyOp, tile::CallOp, tile::ClockOp>(op) &&
         hasEffect<MemoryEffects::Write>(op);
}

Proof tegula::isUnwritten(tile::LoadOp load, Operation *scope) {
  Roots read = findRoots(load.getPointer());
  Proof proof = !load.getIsVolatile();
  scope->walk([&](Operation *op) {
    if (writesThroughPointers(op))
      proof &= areDisjoint(read, findRoots(op->getOperand(0)));
    else if (isa<tile::AssemblyOp, tile::CallOp>(op))
      proof &= !hasEffect<MemoryEffects::Write>(op);
  });
  return proof;
}

static Proof mayCross(tile::LoadOp load, Operation *other, bool ends) {
  WalkResult found = other->walk([&](Operation *op) {
    auto atomic = dyn_cast<tile::AtomicOp>(op);
    bool orders = observesOthers(op) ||
                  isa<tile::BarrierOp, tile::AssertOp>(op) ||
                  (atomic && (ends ? atomic.releases() : atomic.acquires()));
    return orders ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found.wasInterrupted() ? false : isUnwritten(load, other);
}

Proof tegula::mayRunBefore(tile::LoadOp load, Operation *earlier) {
  return mayCross(load, earlier, /*ends=*/false);
}

Proof tegula::mayEndAfter(tile::LoadOp load, Operation *later) {
  return mayCross(load, later, /*ends=*/true);
}
