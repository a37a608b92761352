// Records on every access to a tile of pointers the axis along which it is
// contiguous and how many elements one instruction may move. A stride that this
// needs to be one becomes a guard, and then a constant.

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/Contiguity.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_ANALYZEACCESSES
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

constexpr unsigned kVectorBytes = 16;
/// Each width that is tried may cost a variant, so only one is below the best.
constexpr unsigned kWordBytes = 4;

static unsigned findAxis(Value pointers, Contiguity &contiguity,
                         Settings &settings) {
  Axes axes = block::getAxes(pointers.getType());
  Proof best;
  unsigned found = axes.getRank() - 1;
  while (found && axes.getExtent(found) == 1)
    --found;
  for (unsigned axis = found + 1; axis-- && !settings.holds(best);) {
    if (axes.getExtent(axis) == 1)
      continue;
    Proof proof = contiguity.countsUp(pointers, axes.at(axis, 1),
                                      Contiguity::Start::Mostly);
    if (settings.holds(proof))
      found = axis;
    best = settings.choose(best, proof);
    // With no axis at all, each that might have been is worth a variant.
    if (!settings.holds(proof))
      settings.rely(proof);
  }
  if (settings.holds(best))
    settings.rely(best);
  return found;
}

constexpr StringRef kAddressHelp =
    "let one axis of the tile run along memory; if only you know that it does, "
    "say so with tl.max_contiguous and tl.multiple_of";
constexpr StringRef kMaskHelp =
    "mask it by `index < bound`, and let that bound and the tile's extent be "
    "multiples of 16";

static unsigned findWidth(Operation *access, unsigned axis,
                          Contiguity &contiguity, Settings &settings,
                          bool remarks) {
  Value pointers = access->getOperand(0);
  Axes axes = block::getAxes(pointers.getType());
  unsigned bytes =
      tile::getElementBytes(tile::getPointeeTile(pointers.getType()));
  Value mask = block::getMask(access);
  bool hasMissed = false;
  for (unsigned width = std::min(kVectorBytes / bytes, axes.getExtent(axis));
       width > 1; width /= 2) {
    if (hasMissed && width * bytes != kWordBytes)
      continue;
    Index run = axes.at(axis, width - 1);
    Proof proof =
        contiguity.countsUp(pointers, run, Contiguity::Start::Aligned);
    bool isConsecutive = proof.isPossible();
    if (mask && isConsecutive)
      proof &= contiguity.isConstant(mask, run);
    if (settings.rely(proof))
      return width;
    // Neighbours that are the same element, as in a table of pages, miss
    // nothing.
    if (remarks && !hasMissed &&
        (proof.isPossible() ||
         (width == 2 && !settings.holds(contiguity.isConstant(pointers, run)))))
      remarkOnMiss(access, settings, proof,
                   "this access moves fewer than " + Twine(width * bytes) +
                       " bytes at a time",
                   isConsecutive ? "its mask may change between neighbours"
                                 : "its addresses are not known to be "
                                   "consecutive and aligned",
                   isConsecutive ? kMaskHelp : kAddressHelp);
    hasMissed |= proof.isPossible();
  }
  return 1;
}

static int64_t findStride(Value pointers, unsigned axis,
                          Contiguity &contiguity) {
  Axes axes = block::getAxes(pointers.getType());
  int64_t stride = contiguity.getStep(pointers, axes.at(axis, 1)).value_or(0);
  for (Index bit : splitBits(axes.getMask(axis)))
    if (contiguity.getStep(pointers, bit) !=
        stride * axes.getCoordinate(bit, axis))
      return 0;
  return std::max<int64_t>(stride, 0);
}

static bool substituteOnes(func::FuncOp kernel, const Settings &settings) {
  std::vector<Expression> guards = settings.getExpressions(block::kGuardsAttr);
  OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
  bool changed = false;
  for (BlockArgument argument : kernel.getArguments()) {
    Proof isOne = isEqual(
        Expression::leaf(Expression::Op::Argument, argument.getArgNumber()), 1);
    if (!argument.getType().isInteger() ||
        !llvm::is_contained(guards, isOne.getConditions().front()))
      continue;
    argument.replaceAllUsesWith(arith::ConstantOp::create(
        builder, argument.getLoc(),
        builder.getIntegerAttr(argument.getType(), 1)));
    changed = true;
  }
  return changed;
}

static void forEachAccess(func::FuncOp kernel,
                          function_ref<void(Operation *)> visit) {
  kernel.walk([&](Operation *op) {
    if (isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(op) &&
        !tile::getShape(op->getOperand(0).getType()).empty())
      visit(op);
  });
}

static void findNearBase(Operation *access, Settings &settings) {
  int64_t reach = settings.getChip().nearBytes;
  Roots roots = reach ? findRoots(access->getOperand(0)) : std::nullopt;
  if (!roots || roots->size() != 1 || isa<tile::AtomicOp>(access))
    return;
  auto leaf = [&](Expression::Op op) {
    return Expression::leaf(op, *roots->begin());
  };
  using enum Expression::Op;
  if (settings.rely(isAtMost(leaf(Argument) - leaf(StorageBegin), reach) &
                    isAtMost(leaf(StorageEnd) - leaf(Argument), reach)))
    access->setAttr(block::kBaseAttr,
                    Builder(access).getI32IntegerAttr(*roots->begin()));
}

namespace {
struct AnalyzeAccessesPass
    : tegula::impl::AnalyzeAccessesBase<AnalyzeAccessesPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    Contiguity first(settings);
    forEachAccess(kernel, [&](Operation *access) {
      findAxis(access->getOperand(0), first, settings);
    });
    if (substituteOnes(kernel, settings))
      simplify(kernel, settings);

    Settings anyGrid = settings.forAnyGrid();
    Contiguity contiguity(settings), forLayouts(anyGrid);
    forEachAccess(kernel, [&](Operation *access) {
      Value pointers = access->getOperand(0);
      unsigned axis = findAxis(pointers, forLayouts, anyGrid), width = 1,
               best = 1;
      if (settings.allows(Optimization::Vectorize)) {
        width = findWidth(access, axis, contiguity, settings, true);
        best = findWidth(access, axis, forLayouts, anyGrid, false);
      }
      SmallVector<int64_t> strides;
      for (size_t other = 0; other < tile::getShape(pointers.getType()).size();
           ++other)
        strides.push_back(findStride(pointers, other, contiguity));
      access->setAttr(block::kAccessAttr,
                      block::AccessAttr::get(kernel.getContext(), axis, width,
                                             strides, best > width ? best : 0));
      findNearBase(access, settings);
    });
  }
};
} // namespace
