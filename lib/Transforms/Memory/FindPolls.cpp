// A `while` loop that writes nothing, and loads only from addresses that stay
// the same, can be waiting for nothing but another program. Its loads become
// volatile, so that the loop is kept and nothing moves above it.

#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_FINDPOLLS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

static bool isSameEachTime(tile::LoadOp load, scf::WhileOp loop) {
  SetVector<Value> sources(load->operand_begin(), load->operand_end());
  for (size_t next = 0; next < sources.size(); ++next) {
    Value source = sources[next];
    if (!loop->isAncestor(source.getParentBlock()->getParentOp()))
      continue;
    Operation *op = source.getDefiningOp();
    if (!op || op->getNumRegions())
      return false;
    sources.insert_range(op->getOperands());
  }
  return true;
}

namespace {
struct FindPollsPass : tegula::impl::FindPollsBase<FindPollsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &) override {
    kernel.walk([](scf::WhileOp loop) {
      SmallVector<tile::LoadOp> loads;
      loop.walk([&](tile::LoadOp load) { loads.push_back(load); });
      if (wouldOpBeTriviallyDead(loop) &&
          llvm::all_of(loads,
                       [&](tile::LoadOp x) { return isSameEachTime(x, loop); }))
        for (tile::LoadOp load : loads)
          load.setIsVolatile(true);
    });
  }
};
} // namespace
