#include "tegula/Model/Time.h"

#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Staging.h"

using namespace mlir;
using namespace tegula;

/// Taken for a loop whose bounds are not constants, so that a plan does not
/// depend on the first launch.
constexpr double kInnerIterations = 16, kOuterIterations = 4;
/// From the end of one block to the first instruction of the next.
constexpr double kLaunchCycles = 400;
/// Setting up roles and mbarriers, and TMA's first fetch of its maps.
constexpr double kSetUpCycles = 800;
/// The higher, the better two limits hide each other.
constexpr double kSharpness = 7;
/// How much of the arithmetic or the products the other hides: where they are
/// scheduled to overlap, and where single warps multiply.
constexpr double kOverlapShare = 0.6, kWarpOverlapShare = 0.35;
/// A warp's cycles in each iteration for a channel: waiting and releasing, and
/// arriving for its own copies. Filling its own takes instructions too.
constexpr double kChannelCycles = 35, kArrivalCycles = 65,
                 kFillInstructions = 13;
/// By how much asynchronous copies take longer to arrive than TMA's.
constexpr double kCopyLatency = 200;

static double softMax(double a, double b) {
  return std::pow(std::pow(a, kSharpness) + std::pow(b, kSharpness),
                  1 / kSharpness);
}

TimeModel::TimeModel(func::FuncOp kernel, const Workload &workload,
                     Observations observations)
    : workload(workload), rates(workload.settings.getChip().rates),
      observed(std::move(observations)) {
  collect(kernel.front(), whole, 1);
}

/// Whether all that happens to a product is that the next is added to it.
static bool onlyAccumulates(const Product &product) {
  Operation *user =
      product.op->hasOneUse() ? *product.op->user_begin() : nullptr;
  Value addend = product.getOperand(Matrix::C);
  return product.sharesLhs &&
         isa_and_nonnull<scf::YieldOp, tile::DotOp>(user) &&
         addend.hasOneUse() &&
         (isa<BlockArgument>(addend) || addend.getDefiningOp<tile::DotOp>());
}

void TimeModel::addProduct(Operation *op, Phase &phase, double frequency) {
  std::optional<Product> product =
      Product::match(op, workload.settings.getChip());
  if (!product || !product->isAsync())
    return;
  ++phase.asyncProducts;
  phase.accumulations += onlyAccumulates(*product);
  if (phase.asyncProducts > 1)
    overlapRegisters =
        std::max(overlapRegisters, product->countRegisters(Matrix::A));
  // What is not in shared memory yet is written there, behind a barrier.
  for (Matrix matrix : product->getInputs()) {
    Value source = SharedOperand(product->getOperand(matrix), matrix,
                                 *product->instruction)
                       .source;
    Operation *maker = source.getDefiningOp();
    if (product->readsShared(matrix) && (!maker || !getTransfer(maker)) &&
        source.getParentBlock() == op->getBlock())
      phase.demand +=
          workload.getExchangeDemand(source.getType(), 1) * frequency;
  }
}

void TimeModel::collect(Block &block, Phase &phase, double frequency) {
  for (Operation &op : block) {
    if (isa<LoopLikeOpInterface>(op)) {
      Phase inner = {.frequency = frequency};
      for (Region &region : op.getRegions())
        collect(region.front(), inner, 1);
      auto counted = dyn_cast<scf::ForOp>(op);
      inner.iterations = (counted ? countIterations(counted) : std::nullopt)
                             .value_or(inner.loops.empty() ? kInnerIterations
                                                           : kOuterIterations);
      inner.iterations =
          observed.runs.lookup_or(&op.getRegion(0).front(), inner.iterations);
      phase.loops.push_back(std::move(inner));
      continue;
    }
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      auto works = [](Region &arm) {
        return arm.hasOneBlock() && !llvm::hasSingleElement(arm.front());
      };
      double arms = llvm::count_if(op.getRegions(), works);
      for (Region &arm : llvm::make_filter_range(op.getRegions(), works))
        if (double share = observed.runs.lookup_or(&arm.front(), 1 / arms))
          collect(arm.front(), phase, frequency * share);
      continue;
    }
    Demand demand = observed.demands.contains(&op) ? observed.demands.at(&op)
                                                   : workload.getDemand(&op);
    phase.demand += demand * frequency;
    addProduct(&op, phase, frequency);

    unsigned depth = 0;
    for (Value operand : op.getOperands())
      if (!op.getParentOfType<LoopLikeOpInterface>() ||
          operand.getParentBlock() == &block)
        depth = std::max(depth, loadDepths.lookup(operand));
    if (block::TransferAttr transfer = getTransfer(&op)) {
      phase.channels.insert(transfer.getChannel());
      phase.hasCopies |= transfer.getMeans() != block::Means::Tma;
      phase.staged = &op;
      phase.stagedBytes += demand.bytes * frequency;
    } else if (isa<tile::LoadOp, tile::AtomicOp>(op) && !op.use_empty()) {
      // The scheduler runs a loop's small loads an iteration ahead.
      bool isSmall = workload.countElements(op.getResult(0).getType()) <= 2;
      depth += !isSmall || depth || &phase == &whole;
      phase.loadDepth = std::max(phase.loadDepth, depth);
    }
    for (Value result : op.getResults())
      loadDepths[result] = depth;
  }
}

struct TimeModel::Conditions {
  block::PlanAttr plan;
  bool overlaps;
  function_ref<unsigned(Operation *)> getSlots;
};

double TimeModel::getBusiest(const Demand &demand) const {
  return std::max({demand.tensor, demand.issue, demand.special, demand.shared,
                   demand.bytes / rates.cacheBytes});
}

Estimate TimeModel::estimate(const Phase &phase,
                             const Conditions &conditions) const {
  Demand demand = phase.demand;
  block::TransferAttr transfer =
      phase.staged ? getTransfer(phase.staged) : nullptr;
  bool isInLoop = &phase != &whole && phase.loops.empty();
  unsigned slots = transfer ? conditions.getSlots(phase.staged) : 0;
  bool hasMbarriers =
      transfer && transfer.getKind() != block::ChannelKind::CopyGroups;
  bool staysInFlight =
      isInLoop && transfer && canSpareSlot(transfer.getKind(), slots) &&
      phase.asyncProducts && phase.accumulations == phase.asyncProducts;

  if (hasMbarriers) {
    bool isOwn = transfer.getKind() == block::ChannelKind::Mbarriers;
    Demand each = {.issue = isOwn * kFillInstructions * workload.warps /
                            workload.settings.getChip().schedulers,
                   .latency = kChannelCycles +
                              isOwn * phase.hasCopies * kArrivalCycles};
    demand += each * phase.channels.size();
  }

  double arithmetic = workload.countWarpCycles(demand);
  double products = workload.countTensorCycles(demand);
  double hidden = staysInFlight ? 1
                  : conditions.overlaps && phase.asyncProducts > 1
                      ? kOverlapShare
                  : phase.asyncProducts ? 0
                                        : kWarpOverlapShare;
  double chain =
      arithmetic + products - hidden * std::min(arithmetic, products);
  // Groups of warps that meet at barriers cannot take turns.
  if (!hasMbarriers)
    chain *= std::max(1.0, 0.75 * workload.warps /
                               workload.settings.getChip().schedulers);
  chain += phase.loadDepth * rates.memoryLatency;
  double cycles = staysInFlight ? std::max(chain, getBusiest(demand))
                                : softMax(chain, getBusiest(demand));

  double start = 0;
  if (transfer) {
    bool hasProducer = transfer.getKind() == block::ChannelKind::BetweenRoles;
    double arrival = rates.memoryLatency + phase.hasCopies * kCopyLatency +
                     phase.stagedBytes / rates.cacheBytes;
    // A slot is on its way, then in use, and only then filled again.
    double held = cycles * (staysInFlight || !hasMbarriers ? 1.25 : 0.6);
    if (isInLoop)
      cycles = softMax(cycles, (arrival + held) / slots);
    start = hasProducer ? 0 : arrival;
  }
  Estimate total = {demand * phase.iterations,
                    cycles * phase.iterations + start};
  for (const Phase &loop : phase.loops) {
    Estimate inner = estimate(loop, conditions);
    total.demand += inner.demand * (phase.iterations * loop.frequency);
    total.alone += inner.alone * phase.iterations * loop.frequency;
  }
  return total;
}

Estimate
TimeModel::estimate(block::PlanAttr plan, bool overlaps,
                    function_ref<unsigned(Operation *)> getSlots) const {
  Estimate total = estimate(whole, {plan, overlaps, getSlots});
  if (!plan.isPersistent())
    total.alone +=
        kLaunchCycles +
        (plan.getProducerWarps() ? kSetUpCycles + rates.memoryLatency : 0);
  double busiest = getBusiest(total.demand);
  double gaps = std::pow(std::max(std::pow(total.alone, kSharpness) -
                                      std::pow(busiest, kSharpness),
                                  0.0),
                         1 / kSharpness);
  total.crowded = softMax(busiest, gaps / plan.getResident());
  return total;
}
