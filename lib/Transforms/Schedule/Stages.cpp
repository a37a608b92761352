// Which ops of a loop are to run in an earlier or a later iteration.

#include "Scheduler.h"

#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Ranges.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Analysis/Staging.h"
#include "tegula/Model/Registers.h"
#include "tegula/Transforms/KernelPass.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::scheduler;

//===----------------------------------------------------------------------===//
// Loads into registers
//===----------------------------------------------------------------------===//

/// What a thread may hold ahead where a channel would be the better place.
constexpr unsigned kSmallBytes = 8;
constexpr unsigned kMaxRegistersAhead = 32;
/// A thread needs about this much on its way to hide the latency of memory.
constexpr unsigned kBytesInFlight = 64;
constexpr unsigned kMaxCopies = 8, kMaxUnrolledOps = 512;

/// Whether the load's operands follow from the loop's counter alone.
static bool followsCounter(tile::LoadOp load, scf::ForOp loop) {
  Slice slice(loop);
  slice.add(load.getResult());
  return slice.getKept(loop).empty() &&
         llvm::all_of(slice.getOps(), [&](Operation *op) {
           return op == load || op == loop || isPure(op);
         });
}

bool scheduler::multiplies(scf::ForOp loop) {
  return llvm::any_of(
      loop.getOps(),
      llvm::IsaPred<block::MultiplyOp, block::StartMultiplyOp, block::FillOp>);
}

/// With room of its own, each exchange needs one barrier and not two.
static void separateExchanges(Block &body, const Settings &settings) {
  const Chip &chip = settings.getChip();
  uint64_t bytes = 0;
  body.walk([&](Operation *op) { bytes += getScratch(op, chip).bytes; });
  if (bytes + kAmpleScratchBytes > settings.getSharedLimit())
    return;
  for (auto convert : body.getOps<block::ConvertOp>())
    convert->setAttr(block::kOwnScratchAttr,
                     UnitAttr::get(convert.getContext()));
}

static unsigned countBytes(tile::LoadOp load, const Workload &workload) {
  return tile::getElementBytes(load.getType()) *
         workload.countElements(load.getType());
}

/// Whether a loop with no product can afford to hold `bytes` ahead, and needs
/// to: in a larger grid other blocks hide the wait, and want the registers.
static bool isWorthwhile(scf::ForOp loop, unsigned bytes,
                         const Workload &workload, bool kernelMultiplies,
                         Settings &settings) {
  unsigned largest = 0, ahead = bytes / 4;
  for (tile::LoadOp load : loop.getOps<tile::LoadOp>())
    largest = std::max(largest, workload.countElements(load.getType()));
  // The loop's own work is taken to need two of its largest tiles, as floats.
  unsigned registers = kBaseRegisters + 2 * largest + ahead;
  if (std::max(largest, ahead) > kMaxRegistersAhead ||
      registers > getMostRegisters(settings))
    return false;
  // Where other loops multiply, they have set the kernel's registers already.
  if (kernelMultiplies)
    return true;
  const Chip &chip = settings.getChip();
  int64_t wave = chip.rates.multiprocessors *
                 int64_t(chip.registersPerMultiprocessor) /
                 (registers * workload.warps * chip.warpSize);
  return settings.prefersAtMost(countPrograms(), wave * 3 / 2);
}

/// Whether this is the only way to pipeline the loop's products.
static bool replacesChannels(scf::ForOp loop, const Settings &settings) {
  const Chip &chip = settings.getChip();
  return multiplies(loop) &&
         (!chip.copiesAsync ||
          (chip.copiesWholeWarps && loop.getOps<block::FillOp>().empty()));
}

static SmallVector<tile::LoadOp>
chooseLoads(scf::ForOp loop, bool kernelMultiplies, Settings &settings) {
  // The kernel's `num_stages` speaks only of loops that multiply.
  int64_t stages = getOwnStages(loop).value_or(
      replacesChannels(loop, settings) ? settings.getOptions().stages : 2);
  if ((!isInnermost(loop) && !multiplies(loop)) || stages <= 1)
    return {};
  Workload workload(loop, settings);
  SmallVector<tile::LoadOp> loads;
  unsigned bytes = 0;
  for (tile::LoadOp load : loop.getOps<tile::LoadOp>()) {
    if (!getElementTypeOrSelf(load).isIntOrFloat() ||
        (multiplies(loop) && !replacesChannels(loop, settings) &&
         countBytes(load, workload) > kSmallBytes))
      continue;
    loads.push_back(load);
    bytes += countBytes(load, workload);
  }
  // The grid decides whether the loop is unrolled, and must not change a bit.
  for (Value carried : loop.getYieldedValues())
    if (auto product = carried.getDefiningOp<arith::MulFOp>();
        product && !multiplies(loop))
      product->setAttr(block::kRoundedAttr, UnitAttr::get(loop.getContext()));

  SmallVector<Proof> proofs =
      llvm::map_to_vector(loads, [&](tile::LoadOp load) {
        return followsCounter(load, loop) ? mayRunBefore(load, loop) : Proof();
      });
  if (llvm::none_of(proofs, std::mem_fn(&Proof::isPossible)) &&
      !replacesChannels(loop, settings))
    return {};
  if (!multiplies(loop) &&
      !isWorthwhile(loop, bytes, workload, kernelMultiplies, settings))
    return {};
  SmallVector<tile::LoadOp> chosen;
  for (auto [load, proof] : llvm::zip(loads, proofs)) {
    if (settings.rely(proof))
      chosen.push_back(load);
    else if (replacesChannels(loop, settings))
      remarkOnMiss(load, settings, proof, kUnpipelined, kDependent,
                   kDependentHelp);
  }
  return chosen;
}

/// A loop that loads little must look further ahead. Gives the loop that
/// is to do so.
static scf::ForOp unrollIfLight(scf::ForOp loop, ArrayRef<tile::LoadOp> loads,
                                const Workload &workload) {
  unsigned bytes = 0, ops = 0;
  for (tile::LoadOp load : loads)
    bytes += std::max(countBytes(load, workload), 4U);
  loop.walk([&](Operation *op) {
    ops += op->getNumResults()
               ? workload.countElements(op->getResult(0).getType()) / 4 + 1
               : 1;
  });
  unsigned copies = llvm::bit_floor(
      std::min({kMaxCopies, kBytesInFlight / bytes, kMaxUnrolledOps / ops}));
  return copies < 4 || !getConstantInteger(loop.getStep())
             ? loop
             : unroll(loop, copies);
}

SmallVector<tile::LoadOp> scheduler::chooseEarlyLoads(func::FuncOp kernel,
                                                      Settings &settings) {
  if (!settings.allows(Optimization::Pipeline) ||
      !settings.allows(Optimization::LoadAhead))
    return {};
  bool kernelMultiplies =
      kernel.walk([](block::MultiplyOp) { return WalkResult::interrupt(); })
          .wasInterrupted();
  SmallVector<tile::LoadOp> all;
  for (scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    SmallVector<tile::LoadOp> loads =
        chooseLoads(loop, kernelMultiplies, settings);
    if (loads.empty())
      continue;
    if (replacesChannels(loop, settings))
      separateExchanges(*loop.getBody(), settings);
    if (!multiplies(loop))
      loads = chooseLoads(unrollIfLight(loop, loads, Workload(loop, settings)),
                          kernelMultiplies, settings);
    all.append(loads);
  }
  return all;
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// The channel whose slot holds a buffer, if the loop waits for it; else null.
static block::ChannelOp findChannel(Value buffer, scf::ForOp loop) {
  auto wait = block::lookThroughViews(buffer).getDefiningOp<block::WaitOp>();
  return wait && wait->getParentOp() == loop ? wait.getChannelOp() : nullptr;
}

/// Whether an operand can stay as it is into the next iteration.
static bool outlastsIteration(Value operand, scf::ForOp loop) {
  block::ChannelOp channel = findChannel(operand, loop);
  return isa<block::BufferType>(operand.getType()) &&
         (loop.isDefinedOutsideOfLoop(block::lookThroughViews(operand)) ||
          (channel &&
           canSpareSlot(channel.getKind(), channel.getType().getSlots())));
}

static bool isAccumulation(block::AwaitOp await, scf::ForOp loop) {
  if (await->getParentOp() != loop || !await->hasOneUse())
    return false;
  Value addend = await.getProduct();
  while (auto start = addend.getDefiningOp<block::StartMultiplyOp>()) {
    for (OpOperand &input : start->getOpOperands())
      if (&input != &start.getAddendMutable() &&
          !outlastsIteration(input.get(), loop))
        return false;
    addend = start.getAddend();
  }
  auto carried = dyn_cast<BlockArgument>(addend);
  return carried && carried.getOwner() == loop.getBody() &&
         carried.hasOneUse() &&
         loop.getTiedLoopYieldedValue(carried)->get() == await.getResult();
}

SmallVector<block::AwaitOp> scheduler::findAccumulations(scf::ForOp loop) {
  SmallVector<block::AwaitOp> awaits;
  WalkResult found = loop.getBody()->walk([&](Operation *op) {
    auto await = dyn_cast<block::AwaitOp>(op);
    if (await && isAccumulation(await, loop))
      awaits.push_back(await);
    else if (needsIdleTensorCores(op) || await)
      return WalkResult::interrupt();
    return WalkResult::advance();
  });
  return found.wasInterrupted() ? SmallVector<block::AwaitOp>() : awaits;
}

/// Adds all that follows from a carried accumulator. False unless that only
/// leads to its next value.
static bool addUpdates(BlockArgument accumulator, scf::ForOp loop, Ops &tail) {
  OpOperand *yielded = loop.getTiedLoopYieldedValue(accumulator);
  SmallVector<Value> reached = {accumulator};
  while (!reached.empty()) {
    for (OpOperand &use : reached.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      if (&use == yielded)
        continue;
      bool accumulates = isa<block::StartMultiplyOp>(user)
                             ? use.getOperandNumber() == unsigned(2)
                             : isa<block::AwaitOp>(user) ||
                                   (user->hasTrait<OpTrait::Elementwise>() &&
                                    isMemoryEffectFree(user));
      if (!accumulates || user->getParentOp() != loop)
        return false;
      if (tail.insert(user).second)
        llvm::append_range(reached, user->getResults());
    }
  }
  return tail.contains(yielded->get().getDefiningOp());
}

/// Adds the release of each slot that the tail reads, and its refill. False if
/// that would leave the channel no slot to load into.
static bool addReleases(scf::ForOp loop, Ops &tail) {
  for (auto start : loop.getOps<block::StartMultiplyOp>()) {
    for (Value operand : start->getOperands()) {
      if (!tail.contains(start) || !isa<block::BufferType>(operand.getType()) ||
          loop.isDefinedOutsideOfLoop(block::lookThroughViews(operand)))
        continue;
      block::ChannelOp channel = findChannel(operand, loop);
      if (!channel || !channel.hasMbarriers() || loop->isAncestor(channel))
        return false;
      for (Operation *user : channel->getUsers())
        if (user->getParentOp() == loop && !isa<block::WaitOp>(user))
          tail.insert(user);
    }
  }
  return true;
}

Ops scheduler::findTail(scf::ForOp loop, const Settings &settings) {
  Ops tail;
  bool isBusy = loop.getBody()
                    ->walk([](Operation *op) {
                      return needsIdleTensorCores(op) ? WalkResult::interrupt()
                                                      : WalkResult::advance();
                    })
                    .wasInterrupted();
  for (auto [carried, yielded] :
       llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues()))
    if (isBusy || (yielded.getDefiningOp<block::AwaitOp>() &&
                   !addUpdates(carried, loop, tail)))
      return {};
  if (tail.empty() || !addReleases(loop, tail))
    return {};

  // What only the tail needs goes with it, if that hands no more registers on.
  Workload workload(loop, settings);
  for (Operation &op : llvm::reverse(loop.getBody()->without_terminator())) {
    bool isWeightless =
        isMemoryEffectFree(&op) && !isa<block::ShareOp>(op) &&
        llvm::all_of(op.getResults(),
                     [&](Value x) { return !countRegisters(x, workload); }) &&
        (!op.hasTrait<OpTrait::Elementwise>() ||
         llvm::none_of(op.getOperands(),
                       [&](Value x) { return workload.isData(x); }));
    if ((isWeightless || isa<block::WaitOp>(op)) && !op.use_empty() &&
        llvm::all_of(op.getUsers(), [&](Operation *user) {
          return tail.contains(loop.getBody()->findAncestorOpInBlock(*user));
        }))
      tail.insert(&op);
  }

  // A slot that both parts read is one less to load into.
  constexpr unsigned kMinSlots = 3;
  for (block::WaitOp wait : loop.getOps<block::WaitOp>()) {
    if (tail.contains(wait) || !tail.contains(*wait.getSlot().user_begin()) ||
        wait.getChannel().getType().getSlots() >= kMinSlots)
      continue;
    remarkOn(loop, kNotOverlapped + ": that keeps a stage from being loaded",
             "use num_stages=" + Twine(kMinSlots) +
                 ", with tiles that leave room for it");
    return {};
  }
  return tail;
}
