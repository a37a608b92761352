// Which warp runs when. One cluster runs at a time, which keeps memory small;
// more become resident only while those that are wait on global memory.

#include "Machine.h"

#include <chrono>

using namespace llvm;
using namespace tegula::simulator;

/// About what a large chip holds at once.
constexpr size_t kMaxResidentWarps = 8448;
/// After this many rounds in which no loop variable and no memory has changed,
/// nothing ever will.
constexpr unsigned kMaxIdleRounds = 2000;
/// Another cluster starts after this many polling rounds in which memory stood
/// still, or else after the larger number.
constexpr unsigned kQuietPolls = 4, kBusyPolls = 1024;
constexpr std::chrono::milliseconds kInterruptPeriod{50};
/// All ones is a NaN in every float type.
constexpr std::byte kPoison{0xff};

Block::Block(Cluster &cluster, unsigned rank)
    : cluster(cluster), rank(rank),
      id(cluster.launch.getBlockId(cluster.index, rank)),
      shared(cluster.launch.program.staticSharedBytes +
                 cluster.launch.plan.sharedBytes,
             kPoison) {
  for (; liveWarps < cluster.launch.warpsPerBlock; ++liveWarps)
    warps.emplace_back(*this, liveWarps);
}

Cluster::Cluster(Launch &launch, uint32_t index)
    : launch(launch), index(index) {
  for (unsigned rank = 0; rank < launch.plan.clusterSize; ++rank)
    liveWarps += blocks.emplace_back(*this, rank).liveWarps;
}

Actor Cluster::addActor(ActorInfo info) {
  if (actors.size() > std::numeric_limits<Actor>::max())
    info.warp->fail("the simulator cannot follow so many mbarriers");
  actors.push_back(info);
  return actors.size() - 1;
}

Launch::Launch(const Program &program, const LaunchPlan &plan,
               const LaunchValues &values, const RunOptions &options)
    : program(program), plan(plan), values(values), options(options),
      warpsPerBlock(divideCeil(plan.threads, program.lanes)),
      data(program.data), random(options.seed) {
  for (auto [extent, expression] : zip(grid, plan.grid))
    extent = expression.evaluate(values);
  for (auto [index, parameter] : enumerate(plan.parameters)) {
    uint64_t value = values.arguments[index];
    parameters.push_back(parameter.kind == Parameter::Kind::Pointer
                             ? makeArgumentAddress(index, value)
                             : value);
  }
  for (const Expression &derived : plan.derived)
    parameters.push_back(derived.evaluate(values));
}

void Launch::addParameter(ArrayRef<std::byte> bytes) {
  data.resize(alignTo(data.size(), 128));
  parameters.push_back(makeAddress(Region::Data, data.size()));
  append_range(data, bytes);
}

std::array<int64_t, 3> Launch::getBlockId(uint32_t cluster,
                                          unsigned rank) const {
  int64_t index = int64_t(cluster) * plan.clusterSize + rank;
  return {index % grid[0], index / grid[0] % grid[1],
          index / grid[0] / grid[1]};
}

std::string Launch::describeActor(Epoch epoch, LaneMask lanes) const {
  // A cluster's first actors are its warps, in order.
  auto [x, y, z] =
      getBlockId(epoch.cluster, lanes ? epoch.actor / warpsPerBlock : 0);
  bool isProgram = grid == values.grid;
  std::string text =
      formatv("{0} ({1}, {2}, {3})", isProgram ? "program" : "block", x, y, z);
  if (!lanes)
    return plan.clusterSize > 1 ? "the cluster of " + text : text;
  return formatv(
      "thread {0} of {1}",
      epoch.actor % warpsPerBlock * program.lanes + countr_zero(lanes), text);
}

void Launch::reportDeadlock(const Cluster &cluster, uint64_t unstarted) const {
  std::string message = plan.name + ": error: deadlock: no thread can go on";
  SmallDenseSet<SiteId> shown;
  for (const Block &block : cluster.blocks)
    for (const Warp &warp : block.warps)
      if (warp.alive && shown.insert(warp.site).second)
        message += "\n" + warp.describeWait();
  if (unstarted)
    message += formatv("\nnote: {0} more blocks cannot start until some "
                       "of these end, as on a GPU",
                       unstarted);
  throw Fault{message};
}

bool Launch::runRound(Cluster &cluster) {
  SmallVector<Warp *, 32> order;
  for (Block &block : cluster.blocks)
    for (Warp &warp : block.warps)
      if (warp.alive)
        order.push_back(&warp);
  llvm::shuffle(order.begin(), order.end(), random);
  bool hasRun = false;
  try {
    for (Warp *warp : order)
      hasRun |= warp->takeTurn(/*jumps=*/random() % 16);
    if (!hasRun)
      reportDeadlock(cluster);
  } catch (const Fault &) {
    // A race explains what went wrong after it.
    reportUsedReads(cluster);
    throw;
  }
  if (cluster.liveWarps)
    return false;
  reportUsedReads(cluster);
  return true;
}

void Launch::run() {
  if (any_of(grid, [](int64_t extent) { return extent <= 0; }))
    return;
  if (grid[0] % plan.clusterSize)
    throw Fault{formatv("{0}: error: a grid of {1} blocks cannot be divided "
                        "into clusters of {2}",
                        plan.name, grid[0], plan.clusterSize)};
  uint64_t clusters = SaturatingMultiply<uint64_t>(
      grid[0] / plan.clusterSize,
      SaturatingMultiply<uint64_t>(grid[1], grid[2]));
  size_t capacity = kMaxResidentWarps / (warpsPerBlock * plan.clusterSize);
  uint64_t started = 0;
  unsigned idleRounds = 0, quietPolls = 0, busyPolls = 0;
  auto nextPoll = std::chrono::steady_clock::now() + kInterruptPeriod;
  while (started < clusters || !resident.empty()) {
    if (auto now = std::chrono::steady_clock::now(); now >= nextPoll) {
      nextPoll = now + kInterruptPeriod;
      if (options.isInterrupted && options.isInterrupted())
        throw Fault{plan.name + ": error: the simulation was interrupted"};
    }
    if (resident.empty() || quietPolls > kQuietPolls ||
        busyPolls > kBusyPolls) {
      quietPolls = busyPolls = 0;
      // Doubling reaches the whole grid in few rounds.
      for (size_t more = std::max<size_t>(resident.size(), 1);
           more && started < clusters && resident.size() < capacity; --more) {
        resident.emplace_back(*this, started++);
        idleRounds = 0;
      }
    }

    uint64_t oldChanges = memoryChanges, oldAdvances = loopAdvances;
    uint64_t oldPolls = polls;
    resident.remove_if([&](Cluster &cluster) { return runRound(cluster); });
    bool isQuiet = memoryChanges == oldChanges;
    busyPolls += polls != oldPolls;
    quietPolls = isQuiet ? quietPolls + (polls != oldPolls) : 0;
    idleRounds = isQuiet && loopAdvances == oldAdvances ? idleRounds + 1 : 0;
    if (idleRounds > kMaxIdleRounds)
      reportDeadlock(resident.front(), (clusters - started) * plan.clusterSize);
  }
}
