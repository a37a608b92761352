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
/// Plain loads hold registers while they are on their way.
constexpr unsigned kLoadRegisters = 24;

namespace {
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

void Planner::addCandidates(const Staging &staging,
                            std::vector<Candidate> &all) {
  size_t first = all.size();
  recordTransfers({&staging, 0});
  Footprint footprint(kernel, staging, stores, settings);
  Workload workload(kernel, settings);
  TimeModel model(kernel, workload, priceShortRows(staging, workload));
  RegisterNeed need = countRegisters(kernel, workload);
  if (staging.loads.empty())
    need.peak += kLoadRegisters;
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
      for (PlanAttr plan : listPlans(kernel, candidate, order,
                                     model.getOverlapRegisters(), settings)) {
        candidate.plan = plan;
        candidate.estimate = model.estimate(
            plan,
            need.inLoops + model.getOverlapRegisters() <= plan.getRegisters(),
            [&](Operation *load) { return countSlots(*stagedLoads[load]); });
        all.push_back(candidate);
      }
    }
  }
  price(MutableArrayRef(all).drop_front(first), kernel, staging, chip);
}

std::vector<Candidate> Planner::listCandidates() {
  std::vector<Candidate> all;
  for (const Staging &staging : stagings)
    addCandidates(staging, all);
  rank(all, stagings, settings);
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
