// Has the two warps of each scheduler take turns: one multiplies while the
// other reads its operands and starts its copies. This is ping-pong.
//
// A barrier parts the loop's reads from its product, and the second half of the
// warps stays one barrier behind the first. The first half then reads a slot
// while the second has yet to end the iteration before. So every warp awaits
// its copies a turn early, which takes a third slot.

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_TAKETURNS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

/// The loop's only product, if all else that it does is to await a slot, meet,
/// and load. Nothing is then disturbed if some warps are late.
static block::MultiplyOp findLoneProduct(block::AwaitCopiesOp await,
                                         const Chip &chip) {
  block::MultiplyOp product;
  auto isHarmless = [&](Operation *op) {
    if (isa<block::MultiplyOp>(op))
      return op->getBlock() == await->getBlock() &&
             !std::exchange(product, cast<block::MultiplyOp>(op));
    if (isa<block::ReadOp, block::AsyncCopyOp, block::CommitCopiesOp,
            block::AwaitCopiesOp>(op))
      return !product;
    return op == await->getNextNode() || isa<tile::LoadOp, scf::IfOp>(op) ||
           (isMemoryEffectFree(op) && !getScratch(op, chip).bytes);
  };
  WalkResult result = await->getBlock()->walk([&](Operation *op) {
    return isHarmless(op) ? WalkResult::advance() : WalkResult::interrupt();
  });
  return result.wasInterrupted() ? nullptr : product;
}

/// A turn starts with all of its operands in registers.
static bool fitsRegisters(const Product &product, const Settings &settings) {
  unsigned registers = kSpareRegisters;
  for (Matrix matrix : {Matrix::A, Matrix::B, Matrix::C})
    registers += product.countRegisters(matrix);
  return product.instruction && registers <= settings.getPlan().getRegisters();
}

static void takeTurns(block::AwaitCopiesOp await, block::MultiplyOp product,
                      const Chip &chip) {
  Operation *loop = await->getParentOp(), *barrier = await->getNextNode();
  ImplicitLocOpBuilder b(product.getLoc(), loop);
  auto meetIf = [&](arith::CmpIPredicate half) {
    Value warp = block::WarpIdOp::create(b);
    Value isInHalf = arith::CmpIOp::create(
        b, half, warp, arith::ConstantIntOp::create(b, chip.schedulers, 32));
    OpBuilder inside = scf::IfOp::create(b, isInHalf).getThenBodyBuilder();
    tile::BarrierOp::create(inside, b.getLoc());
  };
  b.clone(*await);
  b.clone(*barrier);
  meetIf(arith::CmpIPredicate::uge);
  b.setInsertionPointAfter(loop);
  meetIf(arith::CmpIPredicate::ult);

  await->moveBefore(product);
  barrier->moveBefore(product);
  b.setInsertionPoint(product);
  block::PrioritizeOp::create(b, 1);
  b.setInsertionPoint(product->getBlock()->getTerminator());
  block::PrioritizeOp::create(b, 0);
  tile::BarrierOp::create(b);
}

namespace {
struct TakeTurnsPass : tegula::impl::TakeTurnsBase<TakeTurnsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    const Chip &chip = settings.getChip();
    // The warps of another block would fill the gaps by themselves.
    if (!chip.hasPriorities || !settings.allows(Optimization::Overlap) ||
        settings.getWarps(kernel) != 2 * chip.schedulers ||
        settings.getPlan().getResident() > 1)
      return;
    SmallVector<block::AwaitCopiesOp> awaits;
    kernel.walk([&](block::AwaitCopiesOp await) {
      if (await.getPending() && isa<scf::ForOp>(await->getParentOp()) &&
          isa<tile::BarrierOp>(await->getNextNode()))
        awaits.push_back(await);
    });
    for (block::AwaitCopiesOp await : awaits)
      if (block::MultiplyOp product = findLoneProduct(await, chip);
          product && fitsRegisters(*Product::match(product, chip), settings))
        takeTurns(await, product, chip);
  }
};
} // namespace
