// What a candidate costs: the model's time for it, weighed by what the model
// does not see and by what the kernel's author asked for.

#include "Planner.h"

#include "tegula/Analysis/Loops.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::planner;
using block::ChannelKind;
using block::PlanAttr;

/// The grid may be too small to fill the chip, so a program's own time counts.
constexpr double kAloneWeight = 0.22;

/// What the model of one program leaves out: spills, and what blocks do to each
/// other.
static double getPenalty(const Candidate &candidate, bool hasAsyncProducts,
                         const Chip &chip) {
  // The need is only known to within this share.
  constexpr double kDoubt = 0.08;
  PlanAttr plan = candidate.plan;
  double use =
      double(std::min(candidate.need.inLoops, chip.registersPerThread)) /
      plan.getRegisters();
  // Spills go to the cache that shared memory leaves.
  double filled = double(candidate.sharedBytes) * plan.getResident() /
                  chip.sharedBytesPerMultiprocessor;
  double penalty = 1 + 2 * std::max(use - 1 - kDoubt * 0.75, 0.0);
  if (plan.getCapped() || plan.getRegisters() == chip.registersPerThread)
    penalty += std::clamp((use - 1) / kDoubt + 1, 0.0, 1.0) *
               (0.18 + 0.15 * std::pow(filled, 3));
  // Warps that multiply on their own are short of turns, not of time to wait.
  if (plan.getProducerWarps() > 1 && !hasAsyncProducts)
    penalty *= 1.12;
  // Persistent blocks drift apart, and then share less of what they load.
  if (plan.isPersistent())
    penalty *= 0.97 + 0.025 * std::pow(plan.getResident() - 1, 2);
  return penalty;
}

/// Whether a loop deals work to a grid that was sized for one block on each
/// multiprocessor.
static bool isPersistentByHand(func::FuncOp kernel) {
  return llvm::any_of(kernel.getOps<scf::ForOp>(), [](scf::ForOp loop) {
    return loop.getLowerBound().getDefiningOp<tile::ProgramIdOp>();
  });
}

/// Whether a producer would have so few iterations to run ahead in that a
/// chain of products gains more from its registers and its warps' turns.
static bool isBriefChain(func::FuncOp kernel, const Staging &staging) {
  constexpr int64_t kFewIterations = 8;
  unsigned dots = 0;
  kernel.walk([&](tile::DotOp) { ++dots; });
  return dots > 1 && llvm::all_of(staging.loads, [](const StagedLoad &each) {
           return !each.loop || countIterations(each.loop).value_or(
                                    kFewIterations + 1) <= kFewIterations;
         });
}

Observations planner::priceShortRows(const Staging &staging,
                                     const Workload &workload) {
  constexpr double kSectorBytes = 32;
  Observations priced;
  for (const StagedLoad &each : staging.loads) {
    Type tile = each.load->getResultTypes()[0];
    double rowBytes =
        double(tile::getElementBytes(tile)) *
        tile::getShape(tile)[block::getAccess(each.load).getAxis()];
    if (each.usesTma() && rowBytes <= kSectorBytes)
      (priced.demands[each.load] = workload.getDemand(each.load)).bytes *=
          2 * kSectorBytes / rowBytes;
  }
  return priced;
}

void planner::price(MutableArrayRef<Candidate> candidates, func::FuncOp kernel,
                    const Staging &staging, const Chip &chip) {
  bool hasAsyncProducts = false;
  kernel.walk(
      [&](tile::DotOp dot) { hasAsyncProducts |= isAsyncProduct(dot, chip); });
  double aloneWeight =
      isPersistentByHand(kernel) ? 1 - kAloneWeight : kAloneWeight;
  double briefPenalty =
      staging.countProducerWarps() && isBriefChain(kernel, staging) ? 1.2 : 1;
  for (Candidate &candidate : candidates)
    candidate.cost = std::pow(candidate.estimate.crowded, 1 - aloneWeight) *
                     std::pow(candidate.estimate.alone, aloneWeight) *
                     getPenalty(candidate, hasAsyncProducts, chip) *
                     briefPenalty;
}

/// Whether each loop has the stages that the kernel asks for, as far as they
/// are of use.
static bool isAsAsked(const Candidate &candidate, ArrayRef<Staging> stagings,
                      const Settings &settings) {
  auto asksForStages = [&](const StagedLoad &each) {
    return each.loop && getStages(each.loop, settings) > 1;
  };
  if (candidate.staging->loads.empty())
    return llvm::none_of(stagings, [&](const Staging &staging) {
      return llvm::any_of(staging.loads, asksForStages);
    });
  // Kernels for AMD's chips are written for two, not for the default.
  bool mayHaveFewer = settings.getChip().copiesWholeWarps &&
                      settings.allows(Optimization::Restage);
  return (mayHaveFewer ? candidate.extraStages <= 0 : !candidate.extraStages) &&
         llvm::all_of(candidate.staging->loads, [&](const StagedLoad &each) {
           return each.kind != ChannelKind::CopyGroups || asksForStages(each);
         });
}

/// By how much the model must favour a candidate over the stages asked for. It
/// knows nothing of the grid, which their author or a tuner did.
static double getMargin(const Candidate &candidate, ArrayRef<Candidate> all) {
  if (candidate.extraStages > 0)
    return 1.06;
  bool keepsResidency = llvm::any_of(all, [&](const Candidate &asked) {
    return !asked.staging->loads.empty() && !asked.extraStages &&
           asked.plan.getResident() >= candidate.plan.getResident();
  });
  return candidate.extraStages && keepsResidency ? 1.01 : 1.16;
}

void planner::rank(MutableArrayRef<Candidate> all, ArrayRef<Staging> stagings,
                   const Settings &settings) {
  for (Candidate &candidate : all) {
    if (!isAsAsked(candidate, stagings, settings))
      candidate.cost *= settings.allows(Optimization::Restage)
                            ? getMargin(candidate, all)
                            : 1e3;
    if (candidate.staging->losesToRegisters)
      candidate.cost *= 1e6;
    // A grid of a few waves ends sooner if more of it runs at once.
    if (candidate.plan.isPersistent() &&
        llvm::any_of(all, [&](const Candidate &other) {
          return other.staging == candidate.staging &&
                 other.extraStages == candidate.extraStages &&
                 other.plan.getResident() > 2 * candidate.plan.getResident();
        }))
      candidate.cost *= 1.08;
  }
  std::ranges::sort(all, {}, &Candidate::cost);
}
