// Records on each dot the part that has to be computed: the leading rows and
// columns that have an effect, and the depth past which both operands are zero.
// Selections that only cleared what a dot now leaves out are dropped, so that
// its operands can stay in shared memory.

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_TRIMPRODUCTS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

static void trimDepth(tile::DotOp dot, const Settings &settings) {
  // A scale may be NaN, even over zeros.
  if (!dot.getScales().empty())
    return;
  unsigned last = dot.getType().getRank() - 1;
  SmallVector<int64_t> extents = getExtents(dot);
  // Zero times an infinity is not zero, so one operand is not enough.
  extents.back() = std::max(countNonZero(dot.getLhs(), last),
                            countNonZero(dot.getRhs(), last - 1));
  for (const MatrixInstruction *row : listInstructions(dot, settings.getChip()))
    extents.back() = llvm::alignTo(extents.back(), row->k);
  setExtents(dot, extents);
}

static bool changesNothing(arith::SelectOp select) {
  Conjunction condition = expandMask(select.getCondition());
  return condition.isComplete && condition.scalars.empty() &&
         llvm::all_of(condition.negatives, [&](const Polynomial &negative) {
           auto bound = getConstantBound(negative);
           return bound && countUsed(select, bound->first) <= bound->second;
         });
}

namespace {
struct TrimProductsPass : tegula::impl::TrimProductsBase<TrimProductsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    if (!settings.allows(Optimization::Trim))
      return;
    bool isTrimmed = false;
    kernel.walk([&](tile::DotOp dot) {
      trimDepth(dot, settings);
      isTrimmed |= dot->hasAttr(block::kExtentsAttr);
    });
    kernel.walk([&](arith::SelectOp select) {
      if (isTrimmed && changesNothing(select)) {
        select.replaceAllUsesWith(select.getTrueValue());
        select.erase();
      }
    });
    kernel.walk([&](tile::DotOp dot) {
      SmallVector<int64_t> extents = getExtents(dot);
      for (unsigned axis : llvm::seq(dot.getType().getRank()))
        extents[axis] = countUsed(dot, axis);
      setExtents(dot, extents);
    });
  }
};
} // namespace
