#include "tegula/Model/Predict.h"

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Staging.h"
#include "tegula/Model/Exchanges.h"
#include "tegula/Model/Registers.h"

using namespace mlir;
using namespace tegula;

constexpr double kBarrierCycles = 40, kSharedLatency = 30, kVectorBytes = 16;
/// For each multiprocessor. Writes that fit are not waited for.
constexpr double kCacheBytes = 192 << 10;
/// The model knows a thread's need of registers to within this factor.
constexpr double kSpillMargin = 1.1;
constexpr unsigned kAmpleSlots = 3;

struct LaunchModel::Question {
  const Calibration &calibration;
  Remedy remedy;
  function_ref<bool(Location)> isMeant;

  double operator[](const char *name) const { return calibration.at(name); }
  bool asks(Remedy kind, Location location) const {
    return remedy == kind && isMeant(location);
  }
};

static bool multiplies(Operation *op) { return isa<tile::DotOp>(op); }

static double countBytes(Operation *access) {
  return double(
      getTileBytes(tile::getPointeeTile(access->getOperand(0).getType())));
}

static block::PlanAttr withResident(block::PlanAttr plan, unsigned resident) {
  return block::PlanAttr::get(
      plan.getContext(), plan.getWarps(), plan.getRegisters(), resident,
      plan.getCapped(), plan.getProducerWarps(), plan.getProducerRegisters(),
      plan.getOrder(), plan.getCluster(), plan.getSpread());
}

//===----------------------------------------------------------------------===//
// The code
//===----------------------------------------------------------------------===//

LaunchModel::LaunchModel(func::FuncOp planned, func::FuncOp lowered,
                         const Resources &assembled, const LaunchValues &launch,
                         ReadMemory read)
    : kernel(planned), settings(*Settings::read(planned)),
      workload(planned, settings), resources(assembled), launch(launch),
      profile(Profile::take(planned, launch, read)) {
  kernel.walk([&](Operation *op) {
    demands[op] = workload.getDemand(op);
    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op))
      structures[{op->getLoc(), op->getName()}].push_back(op);
  });
  addExtras(lowered.front(), &kernel.front(), *Settings::read(lowered));
  lowered.walk([&](block::AwaitOp await) { overlaps |= await.getPending(); });
  block::PlanAttr plan = settings.getPlan();
  auto [need, inLoops] = countRegisters(kernel, workload);
  spillsInLoops = inLoops > plan.getRegisters() * kSpillMargin;
  if (!resources.registers) {
    resources.registers =
        std::min(need, settings.getChip().getRegisterLimit(
                           plan.getResident() * resources.threads /
                           settings.getChip().warpSize));
    resources.spilledBytes = 4 * (need - std::min(need, plan.getRegisters()));
  }
}

void LaunchModel::addExtras(Block &lowered, Block *block, const Settings &own) {
  // Of a loop's copies, the last makes one iteration at a time.
  llvm::MapVector<Operation *, Operation *> copies;
  for (Operation &op : lowered) {
    auto found = structures.find({op.getLoc(), op.getName()});
    if (found != structures.end()) {
      for (Operation *original : found->second)
        if (block->findAncestorOpInBlock(*original))
          copies[original] = &op;
      continue;
    }
    if (auto roles = dyn_cast<block::RolesOp>(op)) {
      addExtras(roles.getRoles().front().front(), block, own);
      continue;
    }
    for (Region &region : op.getRegions())
      if (!region.empty())
        addExtras(region.front(), block, own);

    Exchange exchange = Exchange::find(&op, own);
    if (!exchange.shuffles && !exchange.barriers && exchange.traffic.empty())
      continue;
    double instructions = exchange.shuffles, passes = exchange.shuffles,
           conflicts = 0;
    for (const SharedTraffic &each : exchange.traffic) {
      // The planner has counted what moves in whole vectors to or from a
      // buffer.
      bool isCounted = !exchange.conversion &&
                       each.elementBytes << each.access.moved.size() >= 8;
      instructions += isCounted ? 0 : each.instructions;
      passes += isCounted ? 0 : each.passes;
      conflicts += each.passes * (each.ways - 1);
    }
    const Chip &chip = own.getChip();
    extras.push_back({block, op.getLoc(),
                      Demand{.issue = instructions * workload.warps *
                                      chip.warpSize / chip.rates.lanes,
                             .shared = passes * workload.warps,
                             .latency = exchange.barriers * kBarrierCycles +
                                        (instructions ? kSharedLatency : 0)},
                      conflicts * workload.warps, isa<block::ReadOp>(op)});
  }
  for (auto [original, copy] : copies)
    for (auto [from, to] :
         llvm::zip(copy->getRegions(), original->getRegions()))
      if (!from.empty() && !to.empty())
        addExtras(from.front(), &to.front(), own);
}

//===----------------------------------------------------------------------===//
// One program
//===----------------------------------------------------------------------===//

Demand LaunchModel::getAccessDemand(Operation *op,
                                    const Question &question) const {
  AccessProfile access = profile.accesses.lookup(op);
  Demand demand = workload.getDemand(op);
  if (question.asks(Remedy::Widen, op->getLoc())) {
    double elementBytes = tile::getElementBytes(
        tile::getPointeeTile(op->getOperand(0).getType()));
    double share =
        block::getAccess(op).getWidth() * elementBytes / kVectorBytes;
    demand.issue *= share;
    demand.latency *= demand.latency < 0 ? share : 1;
    access.sectors = std::min(access.sectors, countBytes(op) / kSectorBytes);
    access.lines = std::min(access.lines, countBytes(op) / kLineBytes);
  }
  demand.bytes = access.live * access.sectors * kSectorBytes *
                 (isa<tile::AtomicOp>(op) ? question["atomic"] : 1);
  block::TransferAttr transfer = getTransfer(op);
  // TMA asks L2 for each row of a box, however short.
  if (transfer && transfer.getMeans() == block::Means::Tma)
    demand.bytes =
        std::max(demand.bytes, access.live * access.lines * kLineBytes *
                                   question["tma_lines"]);
  if (!op->hasAttr(block::kStagingAttr) &&
      !(transfer && transfer.getMeans() == block::Means::Tma))
    demand.shared += access.live * access.lines *
                     question[transfer                ? "copy_lines"
                              : isa<tile::LoadOp>(op) ? "load_lines"
                                                      : "store_lines"];
  return demand;
}

/// The operations of a dot, and the most that a multiprocessor does in a cycle.
static std::pair<double, double> getRate(tile::DotOp dot, const Chip &chip,
                                         bool usesTensorCores) {
  double operations = 2 * double(llvm::product_of(getExtents(dot)));
  double bytes = tile::getElementBytes(dot.getRhs().getType());
  if (!usesTensorCores)
    return {operations, 2 * chip.rates.lanes};
  return {operations, chip.rates.tensorFlops * 2 / bytes};
}

Observations LaunchModel::observe(const Profile::Runs &runs,
                                  const Question &question) const {
  Observations observed;
  observed.demands = demands;
  Block *hottest = nullptr, *multiplying = nullptr;
  double most = 0;
  kernel->walk([&](Block *block) {
    Operation *owner = block->getParentOp();
    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp>(owner)) {
      double outer = runs.lookup(owner->getBlock());
      observed.runs[block] = outer ? runs.lookup(block) / outer : 0;
    }
    double issue = 0;
    for (Operation &op : *block) {
      Demand &demand = observed.demands[&op];
      if (profile.accesses.contains(&op))
        demand = getAccessDemand(&op, question);
      if (multiplies(&op) && question.asks(Remedy::Multiply, op.getLoc())) {
        multiplying = block;
        auto [operations, rate] =
            getRate(cast<tile::DotOp>(op), settings.getChip(), true);
        demand = {.tensor = std::min(operations / rate * 1.25,
                                     std::max(demand.tensor, demand.issue)),
                  .latency = demand.latency};
      }
      // What units read and write on their own meets no conflicts.
      if (demand.shared && !demand.issue)
        demand.shared *= question["unit_shared"] / question["shared"];
      issue += demand.issue + demand.tensor;
    }
    if (runs.lookup(block) * issue >= most &&
        !isa<tile::ReduceOp, tile::ScanOp>(owner))
      std::tie(most, hottest) = std::pair(runs.lookup(block) * issue, block);
  });

  for (const Extra &extra : extras) {
    if (question.asks(Remedy::Stay, extra.location) ||
        (extra.readsBuffer && extra.block == multiplying))
      continue;
    Demand &demand = observed.demands[extra.block->getTerminator()];
    demand +=
        Demand{.issue = extra.demand.issue * question["exchange"],
               .shared = extra.demand.shared * question["exchange"],
               .latency = extra.demand.latency * question["exchange_latency"]};
    if (!question.asks(Remedy::Swizzle, extra.location))
      demand.shared += extra.conflicts * question["conflicts"];
  }
  // The assembler does not say where it spills. It spares loops if it can.
  if (hottest && question.remedy != Remedy::Unspill) {
    double words = resources.spilledBytes / 4.0;
    Demand spills = {.shared = words * workload.warps * question["spill"],
                     .bytes = 4 * words * workload.warps *
                              settings.getChip().warpSize *
                              question["spill_bytes"]};
    observed.demands[hottest->getTerminator()] +=
        spills * (spillsInLoops ? 1 : question["spill_doubt"]);
  }
  Demand factors = {question["tensor"], question["issue"], question["special"],
                    question["shared"], question["cache"], question["latency"]};
  for (auto &[op, demand] : observed.demands)
    demand = {demand.tensor * factors.tensor,
              demand.issue * factors.issue,
              demand.special * factors.special,
              demand.shared * factors.shared,
              demand.bytes * factors.bytes,
              demand.latency *
                  (demand.latency < 0 ? factors.issue : factors.latency)};
  return observed;
}

//===----------------------------------------------------------------------===//
// The launch
//===----------------------------------------------------------------------===//

void LaunchModel::countOperations(Prediction &prediction) const {
  const Chip &chip = settings.getChip();
  double operations = 0, cycles = 0, others = 0;
  kernel->walk([&](Operation *op) {
    double runs = profile.mean.lookup(op->getBlock());
    if (auto dot = dyn_cast<tile::DotOp>(op)) {
      Product product = *Product::match(op, chip);
      auto [count, rate] = getRate(dot, chip, product.instruction);
      operations += runs * count * product.getNumbersPerElement();
      cycles += runs * count / rate;
    } else if (op->getNumOperands() &&
               isa<FloatType>(getElementTypeOrSelf(op->getOperand(0))) &&
               (op->hasTrait<OpTrait::Elementwise>() ||
                isa<tile::ReduceOp, tile::ScanOp>(op)) &&
               !isa<CastOpInterface>(op)) {
      others +=
          runs *
          double(llvm::product_of(tile::getShape(op->getOperand(0).getType())));
    }
  });
  // A kernel that multiplies is measured by its products.
  double rate = operations ? operations / cycles : 2 * chip.rates.lanes;
  double perSecond =
      1e6 * chip.rates.megahertz * double(launch.multiprocessors);
  prediction.operations =
      (operations ? operations : others) * double(prediction.programs);
  prediction.peakOperations = rate * perSecond;
  prediction.peakBytes = chip.rates.dramBytes * perSecond;
}

/// With a cold cache, each byte is read once. Some of what is read again has
/// left the cache meanwhile.
double LaunchModel::countDramCycles(const Question &question,
                                    Prediction &prediction) const {
  struct Traffic {
    double all = 0, distinct = 0;
    Storage span = {INT64_MAX, 0};
    double limit = INFINITY;
  };
  // By whether it is written, and by the start of its storage.
  std::map<std::pair<bool, int64_t>, Traffic> arrays;
  for (const auto &[op, access] : profile.accesses) {
    double sectorBytes = access.sectors * kSectorBytes;
    if (question.asks(Remedy::Widen, op->getLoc()))
      sectorBytes = std::min(sectorBytes, countBytes(op));
    double bytes = double(prediction.programs) * access.live * sectorBytes *
                   profile.mean.lookup(op->getBlock());
    Roots roots = findRoots(op->getOperand(0));
    Storage storage = roots && roots->size() == 1
                          ? launch.storages[*roots->begin()]
                          : Storage();
    Traffic &array = arrays[{!isa<tile::LoadOp>(op), storage.begin}];
    array.all += bytes;
    array.distinct +=
        std::min(bytes, double(access.span.end - access.span.begin));
    array.span = {std::min(array.span.begin, access.span.begin),
                  std::max(array.span.end, access.span.end)};
    if (storage.begin)
      array.limit = double(storage.end - storage.begin);
    prediction.cacheBytes += bytes;
  }
  double read = 0, written = 0, again = 0;
  double capacity = kCacheBytes * double(launch.multiprocessors);
  for (auto &[key, array] : arrays) {
    double once = std::min({array.distinct, array.limit,
                            double(array.span.end - array.span.begin)});
    (key.first ? written : read) += once;
    again += std::min(array.all - once, 4 * once) * once / (once + capacity);
  }
  prediction.dramBytes = read + written;
  double bytes =
      read + again * question["reread"] +
      written * written / (written + capacity) * question["dram_write"];
  return bytes * question["dram"] / settings.getChip().rates.dramBytes /
         double(launch.multiprocessors);
}

double LaunchModel::countWaveCycles(const Question &question,
                                    Prediction &prediction) const {
  const Chip &chip = settings.getChip();
  block::PlanAttr plan = settings.getPlan();
  unsigned blocks =
      std::max(chip.countResident(resources.threads / chip.warpSize,
                                  resources.registers, resources.sharedBytes),
               1U);
  if (plan.isPersistent())
    blocks = std::min(blocks, plan.getResident());
  unsigned resident =
      std::max(blocks * plan.getGang() / plan.getProgramBlocks(), 1U);
  auto programs = double(prediction.programs),
       multiprocessors = double(launch.multiprocessors);
  double allBlocks = programs * plan.getProgramBlocks() / plan.getGang();
  prediction.resident = resident;
  prediction.waves = allBlocks / blocks / multiprocessors;
  prediction.coverage = std::min(std::ceil(allBlocks) / multiprocessors, 1.0);

  auto estimate = [&](const TimeModel &model, unsigned together) {
    return model.estimate(
        withResident(plan, together),
        overlaps || question.remedy == Remedy::Overlap,
        [](Operation *load) { return getTransfer(load).getSlots(); });
  };
  TimeModel model(kernel, workload, observe(profile.mean, question));
  Estimate mean = estimate(model, 1);
  Demand total = mean.demand * (programs / multiprocessors);
  prediction.busy = {{"tensor cores", total.tensor},
                     {"instructions", total.issue},
                     {"special functions", total.special},
                     {"shared memory", total.shared},
                     {"L2", total.bytes / chip.rates.cacheBytes}};
  double busiest = 0;
  for (const auto &[unit, cycles] : prediction.busy)
    busiest = std::max(busiest, cycles * multiprocessors / programs);
  // A warp that does arithmetic is late in starting its next product.
  double contention =
      question["contention"] * multiprocessors / programs *
      std::min(total.tensor, std::max(total.issue, total.special));
  double gaps = question[total.tensor ? "product_gaps" : "gaps"];
  auto countWave = [&](const TimeModel &each, unsigned together) {
    double cycles = together ? estimate(each, together).crowded : 0;
    return together *
           (busiest + contention + std::max(cycles - busiest, 0.0) * gaps);
  };
  double starts = plan.isPersistent()
                      ? 0
                      : allBlocks / multiprocessors *
                            chip.rates.cyclesPerBlock * question["block"];
  prediction.busy["starting blocks"] = starts;
  if (question.remedy == Remedy::Divide)
    return std::max(countWave(model, resident) * prediction.waves,
                    2 * chip.rates.memoryLatency);

  // What the busiest multiprocessor gets: whole waves, and a last one.
  auto own =
      int64_t(std::ceil(programs * plan.getProgramBlocks() / multiprocessors));
  own = llvm::divideCeil(own, plan.getProgramBlocks());
  int64_t waves = own / resident;
  double cycles = double(waves) * countWave(model, resident) +
                  countWave(model, own % resident);
  if (profile.longest != profile.mean) {
    TimeModel slowest(kernel, workload, observe(profile.longest, question));
    double longest = countWave(slowest, 1);
    cycles = std::max(cycles + question["tail"] *
                                   std::max(longest - countWave(model, 1), 0.0),
                      longest);
  }
  return std::max(cycles, starts);
}

/// Gives the planned loads of each loop that has one of the `meant` the best
/// transfer. The result has what they had.
static SmallVector<std::pair<Operation *, DictionaryAttr>>
pipeline(func::FuncOp kernel, const Chip &chip,
         function_ref<bool(Location)> isMeant) {
  DenseSet<Block *> blocks;
  kernel.walk([&](Operation *op) {
    if (isMeant(op->getLoc()))
      blocks.insert(op->getNumRegions() ? &op->getRegion(0).front()
                                        : op->getBlock());
  });
  SmallVector<std::pair<Operation *, DictionaryAttr>> before;
  kernel.walk([&](tile::LoadOp load) {
    block::TransferAttr old = getTransfer(load);
    if (!blocks.contains(load->getBlock()) ||
        (!old && countBytes(load) < block::kBufferAlignment))
      return;
    before.emplace_back(load, load->getAttrDictionary());
    using block::ChannelKind;
    load->setAttr(
        block::kTransferAttr,
        block::TransferAttr::get(
            load.getContext(),
            chip.hasTma ? block::Means::Tma : block::Means::AsyncCopy,
            chip.hasTma ? ChannelKind::BetweenRoles : ChannelKind::CopyGroups,
            0, std::max(old ? old.getSlots() : 0, kAmpleSlots), true, false));
  });
  return before;
}

Prediction LaunchModel::predict(const Calibration &calibration, Remedy remedy,
                                function_ref<bool(Location)> isMeant) const {
  Question question = {calibration, remedy, isMeant};
  const Chip &chip = settings.getChip();
  Prediction prediction = {.programs = countRunPrograms(launch)};
  countOperations(prediction);
  if (!prediction.programs)
    return prediction;
  SmallVector<std::pair<Operation *, DictionaryAttr>> changed;
  if (remedy == Remedy::Pipeline)
    changed = pipeline(kernel, chip, isMeant);
  double work = countWaveCycles(question, prediction);
  for (auto [load, attributes] : changed)
    load->setAttrs(attributes);
  double dram = prediction.busy["DRAM"] = countDramCycles(question, prediction);

  double sharpness =
      question[prediction.busy["tensor cores"] ? "product_sharpness"
                                               : "sharpness"];
  double cycles = std::pow(
      std::pow(work, sharpness) + std::pow(dram, sharpness), 1 / sharpness);
  for (auto &[unit, time] : prediction.busy)
    time /= chip.rates.megahertz;
  prediction.launchMicroseconds = question["launch_microseconds"];
  prediction.microseconds =
      cycles / chip.rates.megahertz + prediction.launchMicroseconds;
  return prediction;
}
