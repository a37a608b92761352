// Turns each `tile.gather` into a `block.gather` from a buffer. A loop that
// gathers from an unchanging tile writes it to shared memory only once.

#include "tegula/Analysis/Scratch.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_LOWERGATHERS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

namespace {
struct LowerGathersPass : tegula::impl::LowerGathersBase<LowerGathersPass> {
  void runOnKernel(func::FuncOp kernel, Settings &) override {
    DenseMap<std::pair<Value, Operation *>, Value> buffers;
    SmallVector<std::pair<tile::GatherOp, Operation *>> scopes =
        findGatherScopes(kernel);
    for (auto [gather, scope] : scopes) {
      TypedValue<RankedTensorType> source = gather.getSource();
      Value &buffer = buffers[{source, scope}];
      ImplicitLocOpBuilder builder(gather.getLoc(), scope);
      unsigned bits = block::getAxes(source.getType()).getBits();
      if (!buffer)
        buffer = block::ShareOp::create(
            builder,
            block::BufferType::get(source.getType(), LinearMap::identity(bits)),
            source);
      builder.setInsertionPoint(gather);
      gather.replaceAllUsesWith(
          block::GatherOp::create(builder, gather.getType(), buffer,
                                  gather.getIndices(), gather.getAxis())
              .getResult());
    }
    for (tile::GatherOp gather : llvm::make_first_range(scopes))
      gather.erase();
  }
};
} // namespace
