// Matrix products wrap the rows past their end, as in `rows % M`, and then
// promise that the rows count up. That is false for the last tile, but only in
// elements that have no effect. The simulator is asked to check the rows as
// they were before the wrap.

#include "tegula/Analysis/Extents.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_EXCUSEWRAPS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

/// Whether `index` leads only to accesses in which its wrap is unseen.
static bool isWrapUnseen(Value index) {
  SetVector<Value> reached;
  reached.insert(index);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (Operation *user : reached[next].getUsers()) {
      if (isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(user)) {
        std::optional<AffinePointers> pointers =
            expandPointers(user->getOperand(0));
        if (!pointers || user->getOperand(0) != reached[next] ||
            !areWrapsUnseen(user, *pointers))
          return false;
      } else if (isPure(user) && user->getNumResults() &&
                 !user->getNumRegions()) {
        reached.insert_range(user->getResults());
      } else if (!isa<block::ExpectOp>(user)) {
        return false;
      }
    }
  }
  return true;
}

namespace {
struct ExcuseWrapsPass : tegula::impl::ExcuseWrapsBase<ExcuseWrapsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &) override {
    kernel.walk([](block::ExpectOp expect) {
      Value index = expect.getSource();
      while (auto hint = index.getDefiningOp<tile::HintOp>())
        index = hint.getSource();
      Operation *wrap = index.getDefiningOp();
      if (isa<RankedTensorType>(index.getType()) &&
          expect.getKind() != tile::HintKind::Constant &&
          isa_and_nonnull<arith::RemSIOp, arith::SelectOp>(wrap) &&
          index != expect.getSource() && isWrapUnseen(expect.getSource()))
        expect.getSourceMutable().set(
            wrap->getOperand(isa<arith::SelectOp>(wrap)));
    });
  }
};
} // namespace
