// Decides when each op runs. Asynchronous products become a start and an await.
// In a loop, ops then get stages:
//
// - A fill runs as many iterations early as its channel has slots to spare, and
//   a load into registers one. Nothing is read that the loop would not have
//   read.
// - A loop that only accumulates products leaves each in flight into the next
//   iteration.
// - In any other, the updates of the accumulators run an iteration late if the
//   model finds that faster, and the plan has the registers.
//
// Last, each block's ops are ordered so that arithmetic runs beside products.
// FlashAttention's schedule is one outcome: start Q times K, start the previous
// P times V, await the first, take the softmax, await the second.

#include "Scheduler.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_SCHEDULE
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;
using namespace tegula::scheduler;

/// Running late doubles a loop's code, so it must gain at least this much.
constexpr double kLateMargin = 1.05;

/// The await that gives `op` its addend, if the product can be added to while
/// it is in flight.
static block::AwaitOp findChain(block::MultiplyOp op) {
  auto await = op.getAddend().getDefiningOp<block::AwaitOp>();
  if (!await || !await->hasOneUse() || await->getBlock() != op->getBlock() ||
      !isa_and_nonnull<block::StartMultiplyOp>(
          await.getProduct().getDefiningOp()) ||
      ArrayRef(getExtents(await.getProduct().getDefiningOp())).drop_back() !=
          ArrayRef(getExtents(op)).drop_back())
    return nullptr;
  for (Operation *between = await; between != op;
       between = between->getNextNode())
    if (isa<block::ShareOp, block::ChannelOp>(between) ||
        needsIdleTensorCores(between) ||
        (between->getNumRegions() && !isa<block::FillOp>(between)))
      return nullptr;
  return await;
}

static void startAndAwait(block::MultiplyOp op, bool mayChain,
                          const Chip &chip) {
  block::AwaitOp earlier = mayChain ? findChain(op) : nullptr;
  // In tensor memory, only products of one kind run in order.
  const MatrixInstruction *row = Product::match(op, chip)->instruction;
  if (earlier && row->usesTensorMemory &&
      Product::match(earlier.getProduct().getDefiningOp(), chip)->instruction !=
          row)
    earlier = nullptr;
  IRRewriter rewriter(op);
  auto start = block::StartMultiplyOp::create(
      rewriter, op.getLoc(),
      block::PendingType::get(op.getContext(), op.getType()),
      op.getInstruction(), op.getLhs(), op.getRhs(),
      earlier ? Value(earlier.getProduct()) : op.getAddend(), op.getScales());
  setExtents(start, getExtents(op));
  Operation *last =
      rewriter.replaceOpWithNewOp<block::AwaitOp>(op, op.getType(), start, 0);
  if (!earlier)
    return;
  for (Operation &between : llvm::make_early_inc_range(
           llvm::make_range(earlier->getIterator(), start->getIterator())))
    if (isa<block::ReleaseOp>(between))
      between.moveAfter(std::exchange(last, &between));
  earlier.erase();
}

/// A loop refills a slot as soon as it is known to be free.
static void runFillEarly(block::FillOp fill) {
  block::ChannelOp channel = fill.getChannelOp();
  Operation *loop = fill->getParentOp();
  if (channel.isBetweenRoles() || fill.getCondition() ||
      !isa<scf::ForOp>(loop) || loop->isAncestor(channel))
    return;
  for (Operation *user : channel->getUsers()) {
    if (user->getParentOp() != loop ||
        !(channel.hasMbarriers() ? isa<block::ReleaseOp>(user)
                                 : isa<block::WaitOp>(user)))
      continue;
    bool isOfThisIteration = channel.hasMbarriers() &&
                             user->getOperand(0).getDefiningOp<block::WaitOp>();
    return runEarly(fill, channel.getType().getSlots() - !isOfThisIteration,
                    user);
  }
}

static void runLoadEarly(tile::LoadOp load) {
  auto loop = cast<scf::ForOp>(load->getParentOp());
  // A load that a product waits for can only hide behind that product.
  Operation *place = load;
  for (Operation *user : load->getUsers()) {
    user = loop.getBody()->findAncestorOpInBlock(*user);
    if (multiplies(loop) && place->isBeforeInBlock(user) &&
        !isa<block::MultiplyOp, block::StartMultiplyOp, scf::YieldOp>(user))
      place = user;
  }
  // Nor should a fill wait for the load that the next fill needs.
  for (block::FillOp fill : loop.getOps<block::FillOp>()) {
    Slice addresses(loop);
    addresses.add(fill);
    if (addresses.contains(load.getResult()) && place->isBeforeInBlock(fill))
      place = fill;
  }
  // Beside products, it costs least if the last iteration repeats its own load.
  runEarly(load, 1, place, /*repeats=*/multiplies(loop));
}

static bool startsProducts(Block &block) {
  return !block.getOps<block::StartMultiplyOp>().empty();
}

static void runTailLate(scf::ForOp loop, const Settings &settings) {
  Ops tail = findTail(loop, settings);
  if (tail.empty())
    return;
  Order plain = chooseOrder(*loop.getBody(), settings);
  scf::ForOp steady = runLate(loop, tail);
  Operation *guard = steady->getParentOp();
  // The old loop must not count as keeping anything alive.
  loop->replaceAllUsesWith(guard);
  loop->remove();
  Order late = chooseOrder(*steady.getBody(), settings);
  bool gains = late.cycles * kLateMargin < plain.cycles;
  if (gains && late.registers <=
                   std::max(plain.registers, settings.getPlan().getRegisters()))
    return loop->destroy();
  OpBuilder(guard).insert(loop);
  guard->replaceAllUsesWith(loop);
  guard->erase();
  if (gains)
    remarkOn(loop,
             kNotOverlapped + ": that needs " + Twine(late.registers) +
                 " registers, and a thread has " +
                 Twine(settings.getPlan().getRegisters()),
             "use smaller tiles, or more warps");
}

namespace {
struct SchedulePass : tegula::impl::ScheduleBase<SchedulePass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    for (auto multiply : collect<block::MultiplyOp>(kernel))
      if (multiply.isAsync())
        startAndAwait(multiply, mayOverlap(*multiply->getBlock(), settings),
                      settings.getChip());
    for (scf::ForOp loop : collect<scf::ForOp>(kernel))
      if (auto awaits = findAccumulations(loop);
          !awaits.empty() && mayOverlap(*loop.getBody(), settings))
        leaveInFlight(loop, awaits);

    // The loads that a fill's addresses need run earlier still.
    SmallVector<block::FillOp> fills = collect<block::FillOp>(kernel);
    llvm::for_each(fills, runFillEarly);
    if (!fills.empty())
      removeDeadCode(kernel);
    SmallVector<tile::LoadOp> loads = chooseEarlyLoads(kernel, settings);
    llvm::for_each(loads, runLoadEarly);
    if (!loads.empty())
      removeDeadCode(kernel);

    for (scf::ForOp loop : collect<scf::ForOp>(kernel))
      if (mayOverlap(*loop.getBody(), settings) &&
          settings.allows(Optimization::Rotate) &&
          startsProducts(*loop.getBody()))
        runTailLate(loop, settings);
    kernel.walk([&](Block *block) {
      if (startsProducts(*block))
        chooseOrder(*block, settings).apply();
    });
  }
};
} // namespace
