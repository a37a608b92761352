// Joins reductions that do not depend on each other, where each would wait at a
// barrier for the other warps' results. Together they wait once.

#include "tegula/Analysis/Scratch.h"
#include "tegula/Model/Registers.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_FUSEREDUCTIONS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

static bool areAlike(tile::ReduceOp a, tile::ReduceOp b) {
  auto first = cast<RankedTensorType>(a.getSources()[0].getType());
  auto second = cast<RankedTensorType>(b.getSources()[0].getType());
  return a.getAxis() == b.getAxis() && first.getShape() == second.getShape() &&
         first.getEncoding() == second.getEncoding();
}

/// Takes the place of `second`.
static void fuse(tile::ReduceOp first, tile::ReduceOp second) {
  IRRewriter rewriter(second);
  auto sources = llvm::to_vector(
      llvm::concat<Value>(first.getSources(), second.getSources()));
  auto types = llvm::to_vector(
      llvm::concat<Type>(first.getResultTypes(), second.getResultTypes()));
  auto fused = tile::ReduceOp::create(rewriter, first.getLoc(), types, sources,
                                      first->getAttrs());
  Block &body = fused->getRegion(0).emplaceBlock();
  for (Value source : llvm::concat<Value>(sources, sources))
    body.addArgument(getElementTypeOrSelf(source), fused.getLoc());

  SmallVector<Value> combined;
  for (tile::ReduceOp part : {first, second}) {
    size_t start = combined.size(), count = part.getNumResults();
    auto arguments =
        llvm::to_vector_of<Value>(body.getArguments().slice(start, count));
    llvm::append_range(
        arguments, body.getArguments().slice(sources.size() + start, count));
    rewriter.mergeBlocks(&part->getRegion(0).front(), &body, arguments);
    llvm::append_range(combined, body.back().getOperands());
    body.back().erase();
    rewriter.replaceOp(part, fused.getResults().slice(start, count));
  }
  rewriter.setInsertionPointToEnd(&body);
  tile::YieldOp::create(rewriter, fused.getLoc(), combined);
}

/// Looks this many ops ahead. Further on, the first source would hold its
/// registers for too long.
constexpr unsigned kReach = 24;
constexpr int64_t kRegisterShare = 8;

/// Fuses `first` with a later reduction, and puts off what depends on it.
static void fuseWithLater(tile::ReduceOp first) {
  SetVector<Operation *> dependent;
  dependent.insert(first);
  Operation *op = first->getNextNode();
  for (unsigned left = kReach; op && left--; op = op->getNextNode()) {
    bool depends = op->walk([&](Operation *inner) {
                       return llvm::any_of(inner->getOperands(),
                                           [&](Value operand) {
                                             return dependent.contains(
                                                 operand.getDefiningOp());
                                           })
                                  ? WalkResult::interrupt()
                                  : WalkResult::advance();
                     }).wasInterrupted();
    auto second = dyn_cast<tile::ReduceOp>(op);
    if (depends && (second || !isMemoryEffectFree(op) ||
                    op->hasTrait<OpTrait::IsTerminator>()))
      return;
    if (depends) {
      dependent.insert(op);
    } else if (second && isPure(second) && areAlike(first, second)) {
      for (Operation *later : llvm::reverse(llvm::drop_begin(dependent)))
        later->moveAfter(second);
      fuse(first, second);
      return;
    }
  }
}

namespace {
struct FuseReductionsPass
    : tegula::impl::FuseReductionsBase<FuseReductionsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    // From the last, so that each is looked at before anything moves it.
    SmallVector<tile::ReduceOp> reductions;
    kernel.walk([&](tile::ReduceOp op) {
      // Both sources are in registers at once.
      int64_t registers =
          block::getLayout(op.getSources()[0].getType()).getRegisterCount();
      if (registers * kRegisterShare <=
              int64_t(
                  llvm::alignTo(getMostRegisters(settings), kRegisterGrain)) &&
          isPure(op) && Partials::plan(op, op.getAxis()).crossesWarps())
        reductions.push_back(op);
    });
    llvm::for_each(llvm::reverse(reductions), fuseWithLater);
  }
};
} // namespace
