// Gives the fills of channels between roles, with the control flow and the
// addresses that they need, to producer warps, and all else to the kernel's own
// warps. Where those need most of the registers, so that the number of blocks
// on a multiprocessor is known, each block stays and takes program after
// program: the producer then loads for the next while the consumers finish the
// last.

#include "Loops.h"

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Transforms/Passes.h"

using namespace mlir;
using namespace tegula;

constexpr unsigned kRegisterGrain = 8;
constexpr unsigned kMaxRegisters = 240;
/// Sums of this many registers leave room for two blocks at most.
constexpr unsigned kHeavySumRegisters = 128;
constexpr unsigned kLightSumRegisters = 64;
/// Room for barriers, and what the chip reserves.
constexpr unsigned kReservedBytes = 2 << 10;
/// A block that stays cannot lend its channels to its epilogue.
constexpr unsigned kEpilogueBytes = 15 << 10;

namespace {
struct Budget {
  unsigned producerWarps = 1;
  /// All zero if the registers stay where they are.
  unsigned producerRegisters = 0, consumerRegisters = 0, resident = 0;
};
} // namespace

/// Whether all programs make the same trips, and so take about as long.
static bool areEven(func::FuncOp kernel) {
  Slice control(kernel);
  kernel.walk([&](block::FillOp fill) { control.add(fill->getParentOp()); });
  return llvm::none_of(control.getOps(),
                       llvm::IsaPred<tile::ProgramIdOp, tile::LoadOp>);
}

pipeline::Footprint::Footprint(func::FuncOp kernel, const Settings &settings) {
  DenseMap<Block *, unsigned> sums;
  uint64_t sharedBytes =
      kReservedBytes + (areEven(kernel) ? kEpilogueBytes : 0);
  kernel.walk([&](Operation *op) {
    if (auto multiply = dyn_cast<block::MultiplyOp>(op))
      sumRegisters = std::max(sumRegisters, sums[op->getBlock()] +=
                                            countSumRegisters(multiply));
    if (!isa<block::StoreWindowOp>(op))
      sharedBytes += block::getOwnedBytes(op);
  });
  twoFitInMemory =
      2 * sharedBytes <= settings.getChip().sharedBytesPerMultiprocessor;
  isLight = twoFitInMemory && sumRegisters <= kLightSumRegisters &&
            settings.getWarps(kernel) == 2 * kGroupWarps;
}

/// A thread's registers for the sums that a loop of products keeps by ordinary
/// arithmetic, as when each product is scaled before it is added.
static unsigned countOwnSumRegisters(func::FuncOp kernel, unsigned threads) {
  int64_t most = 0;
  kernel.walk([&](scf::ForOp loop) {
    if (loop.getOps<block::MultiplyOp>().empty())
      return;
    int64_t elements = 0;
    for (Value value : loop.getYieldedValues())
      if (isa_and_nonnull<arith::AddFOp, math::FmaOp>(value.getDefiningOp()))
        elements += llvm::product_of(tile::getShape(value.getType()));
    most = std::max(most, elements);
  });
  return most / threads;
}

static Budget planBudget(func::FuncOp kernel, const Settings &settings) {
  Budget budget;
  kernel.walk([&](block::CopyOp) { budget.producerWarps = kGroupWarps; });
  pipeline::Footprint footprint(kernel, settings);
  unsigned sumRegisters = footprint.sumRegisters;
  const Chip &chip = settings.getChip();
  unsigned warps = settings.getWarps(kernel);
  // Left alone, a whole group of producers takes as much as the consumers.
  unsigned ownSums = countOwnSumRegisters(kernel, warps * chip.warpSize);
  bool isHeavy = budget.producerWarps == 1
                     ? sumRegisters + ownSums >= kHeavySumRegisters
                     : sumRegisters > kLightSumRegisters;
  if (warps < kGroupWarps || footprint.isLight ||
      (warps == kGroupWarps && !isHeavy))
    return budget;

  bool twoFit = warps == kGroupWarps && sumRegisters <= kHeavySumRegisters &&
                footprint.twoFitInMemory;
  budget.resident = twoFit ? 2 : 1;
  unsigned allWarps = warps + kGroupWarps;
  unsigned atEntry =
      llvm::alignDown(chip.registersPerMultiprocessor /
                          (budget.resident * allWarps * chip.warpSize),
                      kRegisterGrain);
  if (atEntry >= kMaxRegisters)
    return budget;
  // A producer that computes addresses gets what the sums can spare.
  unsigned wanted = budget.producerWarps == 1           ? 24
                    : sumRegisters > kHeavySumRegisters ? 40
                                                        : 72;
  unsigned pool = atEntry * allWarps;
  budget.consumerRegisters = std::clamp<unsigned>(
      llvm::alignDown((pool - wanted * kGroupWarps) / warps, kRegisterGrain),
      atEntry, kMaxRegisters);
  budget.producerRegisters =
      (pool - budget.consumerRegisters * warps) / kGroupWarps;
  return budget;
}

/// No program may wait for another, or report who it is.
static bool mayPersist(func::FuncOp kernel) {
  Operation *telling = nullptr;
  kernel.walk([&](Operation *op) {
    if (isa<scf::WhileOp, tile::PrintOp, tile::AssertOp>(op) ||
        (isa<tile::AtomicOp>(op) && cast<tile::AtomicOp>(op).isAwaited()) ||
        (isa<tile::AssemblyOp>(op) && !isMemoryEffectFree(op)))
      telling = op;
  });
  if (telling)
    remarkOn(telling,
             "blocks do not stay to load for their next program: here a "
             "program may wait for another, or say which it is",
             "do without `while`, prints, assertions, impure assembly and the "
             "results of atomics");
  return !telling && areEven(kernel);
}

static Expression getGrid(unsigned axis) {
  return Expression::leaf(Expression::Op::Grid, axis);
}

Expression pipeline::countPrograms() {
  return getGrid(0) * getGrid(1) * getGrid(2);
}

static void persist(func::FuncOp kernel, Settings &settings) {
  Expression programs = pipeline::countPrograms();
  if (!settings.rely(isAtMost(programs, INT32_MAX / 2)))
    return;
  settings.setNumber(Settings::kPersistent, 1);

  Block &body = kernel.front();
  ImplicitLocOpBuilder builder =
      ImplicitLocOpBuilder::atBlockTerminator(kernel.getLoc(), &body);
  auto atLaunch = [&](const Expression &expression) -> Value {
    return block::LaunchValueOp::create(builder, expression.str());
  };
  SmallVector<Operation *> work;
  for (Operation &op : body.without_terminator())
    if (auto channel = dyn_cast<block::ChannelOp>(op);
        !channel || !channel.getBetweenRoles())
      work.push_back(&op);
  Value first = tile::ProgramIdOp::create(builder, 0);
  Value step = tile::NumProgramsOp::create(builder, 0);
  auto loop = scf::ForOp::create(builder, first, atLaunch(programs), step);
  loop->setAttr(block::kProgramsAttr, builder.getUnitAttr());
  for (Operation *op : work)
    op->moveBefore(loop.getBody()->getTerminator());

  loop.getBody()->walk([&](Operation *op) {
    builder.setInsertionPoint(op);
    Value value = loop.getInductionVar();
    if (auto count = dyn_cast<tile::NumProgramsOp>(op)) {
      value = atLaunch(getGrid(count.getAxis()));
    } else if (auto id = dyn_cast<tile::ProgramIdOp>(op)) {
      for (unsigned axis = 0; axis < id.getAxis(); ++axis)
        value = arith::DivUIOp::create(builder, value, atLaunch(getGrid(axis)));
      value = arith::RemUIOp::create(builder, value,
                                     atLaunch(getGrid(id.getAxis())));
    } else {
      return;
    }
    op->getResult(0).replaceAllUsesWith(value);
    op->erase();
  });
}

void tegula::splitRoles(func::FuncOp kernel, Settings &settings) {
  Block &body = kernel.front();
  auto isShared = [](Operation *op) {
    auto channel = dyn_cast<block::ChannelOp>(op);
    return channel && channel.getBetweenRoles();
  };
  if (llvm::none_of(llvm::make_pointer_range(body), isShared))
    return;
  Budget budget = planBudget(kernel, settings);
  if (budget.resident) {
    settings.setNumber(Settings::kResident, budget.resident);
    if (settings.allows(Optimization::Persist) && mayPersist(kernel))
      persist(kernel, settings);
  }

  // Both roles see the channels, which therefore leave the code to be copied.
  Block channels;
  for (Operation &op : llvm::make_early_inc_range(body))
    if (isShared(&op))
      op.moveBefore(&channels, channels.end());
  Slice consumer(kernel), producer(kernel);
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<block::FillOp>(op)) {
      producer.add(op);
      return WalkResult::skip();
    }
    if (!isa<scf::ForOp, scf::IfOp>(op) &&
        !op->hasTrait<OpTrait::IsTerminator>() && !wouldOpBeTriviallyDead(op))
      consumer.add(op);
    return WalkResult::advance();
  });

  OpBuilder builder(kernel.getContext());
  builder.setInsertionPointToEnd(&channels);
  auto roles = block::RolesOp::create(
      builder, kernel.getLoc(),
      {int(settings.getWarps(kernel)), int(budget.producerWarps)},
      {int(budget.consumerRegisters), int(budget.producerRegisters)}, 2);
  for (auto [slice, region] :
       llvm::zip(std::array{&consumer, &producer}, roles.getRoles())) {
    builder.setInsertionPointToEnd(&region.emplaceBlock());
    IRMapping mapping;
    slice->clone(body, builder, mapping);
  }
  while (Operation *old = body.getTerminator()->getPrevNode())
    old->erase();
  body.getOperations().splice(body.begin(), channels.getOperations());
}
