// How a multiprocessor's registers can be shared out among its blocks, and a
// block's among its roles.

#include "Planner.h"

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Staging.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::planner;
using block::PlanAttr;
using block::ProgramOrder;

/// What a producer keeps: for TMA alone, and at least and at best for
/// addresses.
constexpr unsigned kTmaRegisters = 24, kMinCopyRegisters = 40,
                   kCopyRegisters = 72;
/// With more copies than this in each thread, it has no registers to spare.
constexpr unsigned kMaxLeanCopies = 48;
constexpr unsigned kMaxHandedRegisters = 240;
/// An instruction with so many registers of accumulator runs at the full rate.
constexpr unsigned kWideAccumulator = 64;
/// With fewer, the assembler refuses a product of doubles.
constexpr unsigned kDoubleRegisters = 64;
constexpr unsigned kMaxPersistentBlocks = 3;

/// The most that one of a producer's threads starts for one loop.
static unsigned countCopies(const Staging &staging, const Chip &chip) {
  DenseMap<Operation *, unsigned> copies;
  unsigned most = 0;
  for (const StagedLoad &each : staging.loads)
    if (!each.usesTma())
      most = std::max<unsigned>(most, copies[each.loop] +=
                                      llvm::product_of(tile::getShape(
                                          each.load->getResultTypes()[0])) /
                                      (block::getAccess(each.load).getWidth() *
                                       kGroupWarps * chip.warpSize));
  return most;
}

SmallVector<PlanAttr> planner::listPlans(func::FuncOp kernel,
                                         const Candidate &candidate,
                                         ProgramOrder order,
                                         unsigned overlapRegisters,
                                         const Settings &settings) {
  const Chip &chip = settings.getChip();
  const Staging &staging = *candidate.staging;
  uint64_t sharedBytes = candidate.sharedBytes;
  RegisterNeed need = candidate.need;
  PlanAttr asked = settings.getPlan();
  unsigned warps = asked.getWarps(),
           producerWarps = staging.countProducerWarps();
  bool isPersistent = order != ProgramOrder::OneEach;
  // An instruction can only use the registers that a thread had at entry.
  unsigned instructionRegisters = 0;
  kernel->walk([&](tile::DotOp dot) {
    if (getElementTypeOrSelf(dot).isF64())
      instructionRegisters = std::max(instructionRegisters, kDoubleRegisters);
    Product product = *Product::match(dot, chip);
    if (!product.isAsync())
      return;
    // Moves to and from tensor memory are not trimmed.
    unsigned accumulator = product.usesTensorMemory()
                               ? product.layout.getRegisterCount()
                               : product.countRegisters(Matrix::C);
    instructionRegisters =
        std::max(instructionRegisters,
                 std::min(accumulator, kWideAccumulator) + kSpareRegisters);
  });
  unsigned maxResident = getMaxResident(kernel, chip);
  SmallVector<PlanAttr> plans;
  auto add = [&](unsigned registers, unsigned resident,
                 unsigned producerRegisters) {
    resident = std::min(resident, maxResident);
    // Blocks that stay must all find room at once.
    bool isCapped = asked.getCapped() || isPersistent || producerRegisters;
    auto plan =
        PlanAttr::get(asked.getContext(), warps, registers, resident, isCapped,
                      producerWarps, producerRegisters, order, 1, false);
    if ((!isPersistent || (resident <= kMaxPersistentBlocks &&
                           registers >= instructionRegisters)) &&
        !llvm::is_contained(plans, plan))
      plans.push_back(plan);
  };

  // Left alone, every warp has as many registers as the busiest needs.
  unsigned helpers =
      producerWarps + (producerWarps && usesTensorMemory(kernel, chip));
  unsigned allWarps = warps + helpers;
  unsigned most =
      std::min(asked.getRegisters(), chip.getRegisterLimit(allWarps));
  for (unsigned wanted :
       {need.peak, std::max(need.peak, need.inLoops + overlapRegisters)}) {
    unsigned resident = std::max(
        chip.countResident(allWarps, std::min(wanted, most), sharedBytes), 1U);
    add(std::min(most, chip.getRegisterLimit(resident * allWarps)), resident,
        0);
  }
  if (!producerWarps || !chip.movesRegisters || warps < kGroupWarps ||
      countCopies(staging, chip) > kMaxLeanCopies)
    return plans;

  helpers = llvm::alignTo(helpers, kGroupWarps);
  allWarps = warps + helpers;
  unsigned least = producerWarps == 1 ? kTmaRegisters : kMinCopyRegisters;
  for (unsigned resident = std::min(
           chip.countResident(allWarps, least, sharedBytes), maxResident);
       resident; --resident) {
    unsigned atEntry = chip.getRegisterLimit(resident * allWarps);
    auto leave = [&](unsigned kept) -> unsigned {
      return std::min<unsigned>(
          llvm::alignDown((atEntry * allWarps - kept * helpers) / warps,
                          kRegisterGrain),
          kMaxHandedRegisters);
    };
    // A producer that computes addresses gets what the consumers can spare.
    unsigned registers = leave(least);
    if (producerWarps > 1 && atEntry >= kCopyRegisters)
      registers = std::clamp<unsigned>(
          llvm::alignTo(need.peak + overlapRegisters + kRegisterGrain,
                        kRegisterGrain),
          leave(kCopyRegisters), registers);
    if (registers > atEntry && atEntry >= instructionRegisters)
      add(registers, resident,
          llvm::alignDown((atEntry * allWarps - registers * warps) / helpers,
                          kRegisterGrain));
  }
  return plans;
}
