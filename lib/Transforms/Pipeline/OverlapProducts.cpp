// Keeps the matrix units busy across iterations. In a loop that only
// accumulates products, each iteration waits for the products of the one before
// instead of its own, and releases that one's slots. Loops that compute between
// their products are rotated.

#include "Loops.h"

#include "tegula/Transforms/Passes.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::pipeline;

/// The position of the carried sum, if `await` is all that touches it.
static std::optional<unsigned> findCarriedSum(block::AwaitOp await,
                                              scf::ForOp loop) {
  auto multiply = await.getSum().getDefiningOp<block::MultiplyOp>();
  auto sum = multiply ? dyn_cast<BlockArgument>(multiply.getAddend()) : nullptr;
  if (await->getParentOp() != loop || !sum ||
      sum.getOwner() != loop.getBody() || !sum.hasOneUse() ||
      !await->hasOneUse() || await.getHeld() ||
      loop.getTiedLoopYieldedValue(sum)->get() != await.getResult() ||
      !llvm::all_of(await.getBuffers(),
                    [&](Value buffer) { return isStable(buffer, loop); }))
    return std::nullopt;
  return sum.getArgNumber() - 1;
}

static bool overlapIterations(scf::ForOp loop) {
  SmallVector<std::pair<block::AwaitOp, unsigned>> sums;
  WalkResult found = loop.getBody()->walk([&](Operation *op) {
    auto await = dyn_cast<block::AwaitOp>(op);
    std::optional<unsigned> sum =
        await ? findCarriedSum(await, loop) : std::nullopt;
    if (sum)
      sums.push_back({await, *sum});
    return (await && !sum) || isa<scf::ForOp, tile::AssertOp>(op)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  if (found.wasInterrupted() || sums.empty())
    return false;

  scf::YieldOp exit = guardAgainstNoTrips(loop);
  OpBuilder builder(exit);
  for (auto [await, index] : sums) {
    SmallVector<Value> outer;
    for (Value buffer : llvm::map_range(await.getBuffers(), lookThroughViews))
      if (loop.isDefinedOutsideOfLoop(buffer))
        outer.push_back(buffer);
    exit.setOperand(index, block::AwaitOp::create(builder, await.getLoc(),
                                                  loop.getResult(index), 0,
                                                  Value(), outer));
  }
  block::AwaitOp last = sums.back().first;
  last.setPending(sums.size());
  OpBuilder inside(last->getNextNode());
  Value isLater =
      arith::CmpIOp::create(inside, loop.getLoc(), arith::CmpIPredicate::ne,
                            loop.getInductionVar(), loop.getLowerBound());
  for (auto release : llvm::to_vector(loop.getOps<block::ReleaseOp>())) {
    builder.clone(*release);
    release->moveAfter(isLater.getDefiningOp());
    release.getConditionMutable().assign(isLater);
  }
  for (auto [await, index] : llvm::drop_end(sums)) {
    await.replaceAllUsesWith(await.getSum());
    await.erase();
  }
  return true;
}

void tegula::overlapProducts(func::FuncOp kernel, Settings &settings) {
  if (!settings.allows(Optimization::Overlap))
    return;
  bool isLight = Footprint(kernel, settings).isLight;
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) { loops.push_back(loop); });
  for (scf::ForOp loop : loops)
    if (!overlapIterations(loop) && !isLight)
      rotate(loop, settings);
  removeDeadCode(kernel);
}
