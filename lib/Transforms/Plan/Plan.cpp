// Makes every choice that trades one resource for another, and records it: each
// dot's instruction; which loads go through shared memory, by what means and
// with how many slots; whether a producer starts them; how many blocks share a
// multiprocessor; and how blocks take programs. It lists what is legal, and
// takes what the model finds fastest among what fits.
//
// The choice does not depend on the grid's size or on a loop's length at run
// time, so neither changes a result or causes a recompile.

#include "Planner.h"

#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Staging.h"
#include "tegula/Model/Registers.h"
#include "tegula/Model/Time.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_PLAN
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;
using namespace tegula::planner;
using block::ChannelKind;
using block::PlanAttr;
using block::ProgramOrder;

/// The most stages that are tried beyond those that the kernel asks for.
constexpr int kMaxExtraStages = 2;
/// The grid may be too small to fill the chip, so a program's own time counts.
constexpr double kAloneWeight = 0.22;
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
/// Plain loads hold registers while they are on their way.
constexpr unsigned kLoadRegisters = 24;

namespace {
struct Candidate {
  const Staging *staging;
  /// Added to the stages of each loop that has none of its own.
  int extraStages;
  PlanAttr plan;
  uint64_t sharedBytes;
  RegisterNeed need;
  Estimate estimate;
  double cost;
};

class Planner {
public:
  Planner(func::FuncOp kernel, Settings &settings)
      : kernel(kernel), settings(settings), chip(settings.getChip()),
        loads(kernel, settings), stagings(loads.listStagings()),
        stores(findTmaStores(kernel, settings, /*remarks=*/false)) {}

  /// The cheapest first.
  std::vector<Candidate> listCandidates();
  const Candidate &choose(ArrayRef<Candidate> candidates);
  void commit(const Candidate &chosen);
  llvm::MapVector<StringRef, unsigned> describe(const Candidate &candidate);

private:
  unsigned getSlots(const StagedLoad &staged, const Candidate &candidate) const;
  void recordTransfers(const Candidate &candidate);
  SmallVector<int> listExtraStages(const Staging &staging) const;
  SmallVector<PlanAttr> listPlans(const Staging &staging, ProgramOrder order,
                                  uint64_t sharedBytes, RegisterNeed need,
                                  unsigned overlapRegisters) const;
  void addCandidates(const Staging &staging, std::vector<Candidate> &all);
  void commitStores(const Candidate &chosen, const Footprint &footprint);

  func::FuncOp kernel;
  Settings &settings;
  const Chip &chip;
  LoadPlanner loads;
  std::vector<Staging> stagings;
  std::vector<StagedStore> stores;
};
} // namespace

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

unsigned Planner::getSlots(const StagedLoad &staged,
                           const Candidate &candidate) const {
  if (!staged.loop)
    return 1;
  int extra = candidate.extraStages;
  int64_t slots = getStages(staged.loop, settings) +
                  (getOwnStages(staged.loop) ? std::min(extra, 0) : extra);
  // Only a producer has anything to load past the loop's end.
  if (staged.kind != ChannelKind::BetweenRoles)
    slots = std::min(slots, countIterations(staged.loop).value_or(slots) +
                                (staged.kind == ChannelKind::CopyGroups));
  return std::clamp<int64_t>(
      slots, 1 + (staged.kind == ChannelKind::CopyGroups), block::kMaxSlots);
}

void Planner::recordTransfers(const Candidate &candidate) {
  kernel.walk(
      [](tile::LoadOp load) { load->removeAttr(block::kTransferAttr); });
  for (const StagedLoad &each : candidate.staging->loads)
    each.load->setAttr(
        block::kTransferAttr,
        block::TransferAttr::get(
            kernel.getContext(),
            each.usesTma() ? block::Means::Tma : block::Means::AsyncCopy,
            each.kind, each.channel, getSlots(each, candidate), bool(each.loop),
            each.afterWrites));
}

SmallVector<int> Planner::listExtraStages(const Staging &staging) const {
  SmallVector<int> extras = {0};
  auto getAllSlots = [&](int extra) {
    return llvm::map_to_vector(staging.loads, [&](const StagedLoad &each) {
      return getSlots(each, {&staging, extra});
    });
  };
  for (int extra = -1; getAllSlots(extra) != getAllSlots(extra + 1) ||
                       int(settings.getOptions().stages) + extra > 0;
       --extra)
    if (getAllSlots(extra) != getAllSlots(extra + 1))
      extras.push_back(extra);
  for (int extra = 1;
       extra <= kMaxExtraStages && settings.allows(Optimization::Restage);
       ++extra)
    if (getAllSlots(extra) != getAllSlots(extra - 1))
      extras.push_back(extra);
  return extras;
}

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

SmallVector<PlanAttr> Planner::listPlans(const Staging &staging,
                                         ProgramOrder order,
                                         uint64_t sharedBytes,
                                         RegisterNeed need,
                                         unsigned overlapRegisters) const {
  PlanAttr asked = settings.getPlan();
  unsigned warps = asked.getWarps(),
           producerWarps = staging.countProducerWarps();
  bool isPersistent = order != ProgramOrder::OneEach;
  // An instruction can only use the registers that a thread had at entry.
  unsigned instructionRegisters = 0;
  kernel->walk([&](tile::DotOp dot) {
    if (getElementTypeOrSelf(dot).isF64())
      instructionRegisters = std::max(instructionRegisters, kDoubleRegisters);
    if (isAsyncProduct(dot, chip))
      instructionRegisters = std::max(
          instructionRegisters,
          std::min(Product::match(dot, chip)->countRegisters(Matrix::C),
                   kWideAccumulator) +
              kSpareRegisters);
  });
  SmallVector<PlanAttr> plans;
  auto add = [&](unsigned registers, unsigned resident,
                 unsigned producerRegisters) {
    resident = std::min(resident, getMaxResident(kernel, chip));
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
  for (unsigned resident = chip.countResident(allWarps, least, sharedBytes);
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

/// To TMA, a row of a sector or less costs at least as much as two sectors.
static Observations priceShortRows(const Staging &staging,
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

void Planner::addCandidates(const Staging &staging,
                            std::vector<Candidate> &all) {
  recordTransfers({&staging, 0});
  Footprint footprint(kernel, staging, stores, settings);
  Workload workload(kernel, settings);
  TimeModel model(kernel, workload, priceShortRows(staging, workload));
  RegisterNeed need = countRegisters(kernel, workload);
  if (staging.loads.empty())
    need.peak += kLoadRegisters;
  bool hasAsyncProducts = false;
  kernel.walk(
      [&](tile::DotOp dot) { hasAsyncProducts |= isAsyncProduct(dot, chip); });
  double aloneWeight =
      isPersistentByHand(kernel) ? 1 - kAloneWeight : kAloneWeight;
  double briefPenalty =
      staging.countProducerWarps() && isBriefChain(kernel, staging) ? 1.2 : 1;
  DenseMap<Operation *, const StagedLoad *> stagedLoads;
  for (const StagedLoad &each : staging.loads)
    stagedLoads[each.load] = &each;
  llvm::SmallSetVector<ProgramOrder, 2> orders;
  orders.insert(ProgramOrder::OneEach);
  orders.insert(
      findPersistentOrder(kernel, staging, settings, /*remarks=*/false));

  for (int extra : listExtraStages(staging)) {
    Candidate candidate = {
        .staging = &staging, .extraStages = extra, .need = need};
    auto countSlots = [&](const StagedLoad &each) {
      return getSlots(each, candidate);
    };
    for (ProgramOrder order : orders) {
      // Extra stages may not take the room of TMA's stores.
      bool keepsStores = extra > 0 && staging.countProducerWarps();
      candidate.sharedBytes = footprint.countBytes(
          countSlots, order != ProgramOrder::OneEach, keepsStores ? ~0U : 0);
      if (!staging.loads.empty() && candidate.sharedBytes + kLeastScratchBytes >
                                        settings.getSharedLimit())
        continue;
      for (PlanAttr plan : listPlans(staging, order, candidate.sharedBytes,
                                     need, model.getOverlapRegisters())) {
        candidate.plan = plan;
        candidate.estimate = model.estimate(
            plan,
            need.inLoops + model.getOverlapRegisters() <= plan.getRegisters(),
            [&](Operation *load) { return countSlots(*stagedLoads[load]); });
        candidate.cost = std::pow(candidate.estimate.crowded, 1 - aloneWeight) *
                         std::pow(candidate.estimate.alone, aloneWeight) *
                         getPenalty(candidate, hasAsyncProducts, chip) *
                         briefPenalty;
        all.push_back(candidate);
      }
    }
  }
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

std::vector<Candidate> Planner::listCandidates() {
  std::vector<Candidate> all;
  for (const Staging &staging : stagings)
    addCandidates(staging, all);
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
  return all;
}

llvm::MapVector<StringRef, unsigned>
Planner::describe(const Candidate &candidate) {
  const Staging &staging = *candidate.staging;
  llvm::MapVector<StringRef, unsigned> facts;
  for (const StagedLoad &each : staging.loads)
    facts["stages"] = std::max(facts["stages"], getSlots(each, candidate));
  facts["stages"] += 0;
  facts["pipelined"] = !staging.loads.empty();
  facts["tma"] = staging.usesTma();
  facts["mbarriers"] = !staging.loads.empty() &&
                       staging.loads[0].kind != ChannelKind::CopyGroups;
  facts["producer"] = staging.countProducerWarps() != 0;
  facts["handover"] = candidate.plan.getProducerRegisters() != 0;
  facts["persistent"] = candidate.plan.isPersistent();
  facts["resident"] = candidate.plan.getResident();
  return facts;
}

const Candidate &Planner::choose(ArrayRef<Candidate> candidates) {
  auto insisted =
      settings.getModule()->getAttrOfType<DictionaryAttr>(block::kInsistedAttr);
  auto countMisses = [&](const Candidate &candidate) {
    llvm::MapVector<StringRef, unsigned> facts = describe(candidate);
    return llvm::count_if(insisted, [&](NamedAttribute entry) {
      return facts.lookup(entry.getName()) !=
             cast<IntegerAttr>(entry.getValue()).getInt();
    });
  };
  if (!insisted)
    return candidates.front();
  return *llvm::min_element(candidates,
                            [&](const Candidate &a, const Candidate &b) {
                              return countMisses(a) < countMisses(b);
                            });
}

//===----------------------------------------------------------------------===//
// The record
//===----------------------------------------------------------------------===//

/// Stores get the room that costs no resident block.
void Planner::commitStores(const Candidate &chosen,
                           const Footprint &footprint) {
  if (!chosen.staging->countProducerWarps())
    return;
  findTmaStores(kernel, settings, /*remarks=*/true);
  uint64_t room = std::min(chip.getSharedLimit(chosen.plan.getResident()),
                           settings.getSharedLimit() - kLeastScratchBytes);
  auto countSlots = [&](const StagedLoad &each) {
    return getSlots(each, chosen);
  };
  unsigned least = kMinStoreBytesPerWarp * chosen.plan.getWarps();
  unsigned bytes = llvm::bit_floor(room);
  while (bytes >= least &&
         footprint.countBytes(countSlots, chosen.plan.isPersistent(), bytes) >
             room)
    bytes /= 2;
  for (auto &[store, given] : stores) {
    unsigned own =
        std::min<uint64_t>(bytes, getTileBytes(store.getValue().getType()));
    if (own >= least && settings.rely(given))
      block::setNumber(store, block::kStagingAttr, own);
  }
}

void Planner::commit(const Candidate &chosen) {
  const Staging &staging = *chosen.staging;
  settings.rely(staging.given);
  recordTransfers(chosen);
  loads.remark(staging);
  remarkOnStages(stagings, chosen.sharedBytes, settings);
  commitStores(chosen, Footprint(kernel, staging, stores, settings));

  PlanAttr plan = chosen.plan;
  if (plan.getProducerRegisters())
    findPersistentOrder(kernel, staging, settings, /*remarks=*/true);
  if (plan.isPersistent())
    settings.rely(isAtMost(countPrograms(), kMaxNumberedPrograms));
  bool multicasts = plan.getOrder() == ProgramOrder::Strided &&
                    plan.getResident() == 1 &&
                    (usesTensorMemory(kernel, chip)
                         ? canMultiplyInPairs(kernel, staging, settings)
                         : gainsByMulticast(staging, settings));
  kernel->setAttr(block::kPlanAttr,
                  PlanAttr::get(kernel.getContext(), plan.getWarps(),
                                plan.getRegisters(), plan.getResident(),
                                plan.getCapped(), plan.getProducerWarps(),
                                plan.getProducerRegisters(), plan.getOrder(),
                                multicasts ? 2 : 1, false));
}

namespace {
struct PlanPass : tegula::impl::PlanBase<PlanPass> {
  using PlanBase::PlanBase;

  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    if (kernel->hasAttr(block::kPlanAttr))
      return;
    if (PlanAttr plan = planSpread(kernel, settings))
      return kernel->setAttr(block::kPlanAttr, plan);
    if (PlanAttr plan = planGang(kernel, settings))
      return kernel->setAttr(block::kPlanAttr, plan);
    widen(kernel, settings);
    chooseInstructions(kernel, settings);
    narrow(kernel, settings, [&] {
      return Planner(kernel, settings).listCandidates().front().estimate;
    });
    Planner planner(kernel, settings);
    std::vector<Candidate> candidates = planner.listCandidates();
    for (const Candidate &each : ArrayRef(candidates).take_front(list)) {
      InFlightDiagnostic line = emitRemark(kernel.getLoc(), "candidate");
      for (auto [name, value] : planner.describe(each))
        line << " " << name << "=" << value;
      line << " registers=" << each.plan.getRegisters()
           << " need=" << each.need.peak << " in_loops=" << each.need.inLoops
           << " bytes=" << each.sharedBytes
           << " alone=" << int64_t(each.estimate.alone)
           << " crowded=" << int64_t(each.estimate.crowded)
           << " cost=" << int64_t(each.cost);
    }
    planner.commit(planner.choose(candidates));
  }
};
} // namespace
