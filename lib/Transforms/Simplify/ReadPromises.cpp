// Gives each promise one meaning, and has the simulator check it.
//
// `tl.multiple_of` speaks of the starts of stretches that count up. Where none
// is known or promised, every element is such a start, as in Triton, and the
// hint becomes `each_multiple_of`.

#include "tegula/Analysis/Contiguity.h"
#include "tegula/Transforms/KernelPass.h"

#include <numeric>

namespace tegula {
#define GEN_PASS_DEF_READPROMISES
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

static bool isPromisedToCount(Operation *op) {
  auto hint = dyn_cast<tile::HintOp>(op);
  return hint && (hint.getKind() == tile::HintKind::Contiguous
                      ? *llvm::max_element(hint.getValues()) > 1
                      : llvm::any_of(op->getUsers(), isPromisedToCount));
}

static bool mayCountUp(tile::HintOp hint, Contiguity &contiguity) {
  Axes axes = block::getAxes(hint.getType());
  return llvm::any_of(llvm::seq(axes.getRank()), [&](unsigned axis) {
    return axes.getExtent(axis) > 1 &&
           (isPromisedToCount(hint) ||
            contiguity
                .countsUp(hint, axes.at(axis, 1), Contiguity::Start::Mostly)
                .isPossible());
  });
}

static SmallVector<int64_t> getExtents(Value value) {
  ArrayRef<int64_t> shape = tile::getShape(value.getType());
  return shape.empty() ? SmallVector<int64_t>{1} : llvm::to_vector(shape);
}

static void expect(tile::HintOp hint) {
  // No access is wider, and an array on the host need be no better aligned.
  constexpr int64_t kCheckedAlignment = 16;
  Type element = getElementTypeOrSelf(hint.getType());
  SmallVector<int64_t> values(hint.getValues());
  if (isa<FloatType>(element) && hint.getKind() != tile::HintKind::Constant)
    return;
  if (isa<tile::PointerType>(element) &&
      llvm::is_contained(
          {tile::HintKind::MultipleOf, tile::HintKind::EachMultipleOf},
          hint.getKind()))
    for (int64_t &value : values)
      value = std::gcd(value, kCheckedAlignment);
  OpBuilder builder(hint->getNextNode());
  block::ExpectOp::create(
      builder, hint.getLoc(), hint.getKindAttr(), hint, values,
      hint.getExtents().value_or(getExtents(hint.getSource())));
}

namespace {
struct ReadPromisesPass : tegula::impl::ReadPromisesBase<ReadPromisesPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    bool isSimulated = settings.getOptions().isSimulated;
    Contiguity contiguity(settings);
    kernel.walk([&](tile::HintOp hint) {
      if (hint.getKind() == tile::HintKind::MultipleOf &&
          !mayCountUp(hint, contiguity))
        hint.setKind(tile::HintKind::EachMultipleOf);
      if (isSimulated)
        expect(hint);
    });
    kernel.walk([&](tile::AssumeOp assume) {
      OpBuilder builder(assume);
      SmallVector<int64_t> extents = getExtents(assume.getCondition());
      if (isSimulated)
        block::ExpectOp::create(builder, assume.getLoc(), tile::HintKindAttr(),
                                assume.getCondition(), extents, extents);
      assume.erase();
    });
  }
};
} // namespace
