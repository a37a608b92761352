// Kernels that go over a row several times, block by block, are often launched
// with a block that holds all of it. Their loops are then replaced by their
// bodies, and a tile that is loaded again stays in registers.

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Ranges.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_REUSELOADS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

static Proof runsOnce(scf::ForOp loop, Ranges &ranges) {
  std::optional<Expression> first = ranges.getLaunchValue(loop.getLowerBound());
  std::optional<Expression> end = ranges.getLaunchValue(loop.getUpperBound());
  std::optional<Expression> step = ranges.getLaunchValue(loop.getStep());
  if (!first || !end || !step)
    return false;
  return isAtMost(*first + 1, *end) & isAtMost(*end, *first + *step);
}

static bool loadSameArgument(scf::ForOp a, scf::ForOp b) {
  for (tile::LoadOp first : a.getOps<tile::LoadOp>())
    for (tile::LoadOp second : b.getOps<tile::LoadOp>())
      if (shareRoot(findRoots(first.getPointer()),
                    findRoots(second.getPointer())))
        return true;
  return false;
}

static bool inlineSingleIterations(func::FuncOp kernel, Settings &settings) {
  Ranges ranges;
  SetVector<scf::ForOp> passes;
  DenseMap<std::tuple<Block *, Value, Value, Value>, scf::ForOp> latest;
  kernel.walk([&](scf::ForOp loop) {
    if (!loop.getOps<tile::DotOp>().empty())
      return;
    scf::ForOp earlier =
        std::exchange(latest[{loop->getBlock(), loop.getLowerBound(),
                              loop.getUpperBound(), loop.getStep()}],
                      loop);
    if (earlier && loadSameArgument(earlier, loop) &&
        settings.rely(runsOnce(loop, ranges)))
      passes.insert_range(std::array{earlier, loop});
  });
  IRRewriter rewriter(kernel.getContext());
  for (scf::ForOp loop : passes) {
    SmallVector<Value> arguments = {loop.getLowerBound()};
    llvm::append_range(arguments, loop.getInitArgs());
    Operation *yield = loop.getBody()->getTerminator();
    rewriter.inlineBlockBefore(loop.getBody(), loop, arguments);
    rewriter.replaceOp(loop, yield->getOperands());
    yield->erase();
  }
  return !passes.empty();
}

namespace {
struct ReuseLoadsPass : tegula::impl::ReuseLoadsBase<ReuseLoadsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    if (!settings.allows(Optimization::Reuse) ||
        !inlineSingleIterations(kernel, settings))
      return;
    simplify(kernel, settings);

    // A quarter of the registers, which have four bytes each.
    int64_t spareBytes =
        llvm::alignTo(settings.getPlan().getRegisters(), kRegisterGrain) *
        settings.getWarps(kernel) * settings.getChip().warpSize;
    DenseMap<std::tuple<Block *, Value, Value, Value>, tile::LoadOp> firsts;
    DenseSet<Operation *> kept;
    kernel.walk([&](tile::LoadOp load) {
      tile::LoadOp &first = firsts[{load->getBlock(), load.getPointer(),
                                    load.getMask(), load.getFill()}];
      int64_t bytes = kept.contains(first)
                          ? 0
                          : tile::getElementBytes(load.getType())
                                << block::getAxes(load.getType()).getBits();
      Proof isSame = first && bytes <= spareBytes;
      for (Operation *op = first; op != load && isSame.isPossible();
           op = op->getNextNode())
        isSame &= mayRunBefore(load, op);
      if (!settings.rely(isSame)) {
        first = load;
        return;
      }
      spareBytes -= bytes;
      kept.insert(first);
      load.replaceAllUsesWith(first.getResult());
    });
    simplify(kernel, settings);
  }
};
} // namespace
