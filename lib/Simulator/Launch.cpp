// Which warp runs when. One cluster runs at a time, which keeps memory small;
// more become resident only while those that are wait on global memory. Where
// their order cannot show, each of the host's threads runs its own.

#include "Machine.h"

#include <chrono>
#include <future>

using namespace llvm;
using namespace tegula::simulator;

/// About what a large chip holds at once.
constexpr size_t kMaxResidentWarps = 8448;
/// After this many rounds in which no loop variable and no memory has changed,
/// nothing ever will.
constexpr unsigned kMaxIdleRounds = 2000;
/// By then, the clocks have gone on by hours.
constexpr unsigned kTimeoutBits = 38;
/// Another cluster starts after this many polling rounds in which memory stood
/// still, or else after the larger number.
constexpr unsigned kQuietPolls = 4, kBusyPolls = 1024;
/// A launch of fewer steps is not worth more threads, and has exactly the same
/// errors each time.
constexpr uint64_t kStepsBeforeThreads = 200'000;
constexpr std::chrono::milliseconds kInterruptPeriod{50};
/// All ones is a NaN in every float type.
constexpr std::byte kPoison{0xff};

Block::Block(Cluster &cluster, unsigned rank)
    : cluster(cluster), rank(rank),
      id(cluster.launch.record.getBlockId(cluster.index, rank)),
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
      data(program.data),
      ownWorld(options.node ? nullptr : std::make_unique<World>()),
      world(options.node ? static_cast<World &>(*options.node) : *ownWorld),
      record(world.addLaunch()),
      ownShadow(std::make_unique<Shadow>(Shadow::kGlobalShards)),
      shadow(*ownShadow), random(options.seed) {
  record.clusters = 1;
  for (auto [extent, expression] : zip(grid, plan.grid)) {
    extent = expression.evaluate(values);
    record.clusters = SaturatingMultiply<uint64_t>(
        record.clusters, std::max<int64_t>(extent, 0));
  }
  record.clusters /= record.clusterSize = plan.clusterSize;
  record.program = &program;
  record.name = plan.name;
  record.rank = options.rank;
  record.namesRank = options.node;
  record.warpsPerBlock = warpsPerBlock;
  record.blocks = grid;
  record.programs = values.grid;
  for (auto [index, parameter] : enumerate(plan.parameters)) {
    uint64_t value = values.arguments[index];
    parameters.push_back(parameter.kind == Parameter::Kind::Pointer
                             ? makeArgumentAddress(index, value)
                             : value);
  }
  for (const Expression &derived : plan.derived)
    parameters.push_back(derived.evaluate(values));
}

Launch::Launch(Launch &whole, uint64_t seed)
    : program(whole.program), plan(whole.plan), values(whole.values),
      options(whole.options), warpsPerBlock(whole.warpsPerBlock),
      grid(whole.grid), parameters(whole.parameters), data(whole.data),
      ownWorld(std::make_unique<World>()), world(*ownWorld),
      record(whole.record), shadow(whole.shadow), random(seed) {}

void Launch::addParameter(ArrayRef<std::byte> bytes) {
  data.resize(alignTo(data.size(), 128));
  parameters.push_back(makeAddress(Region::Data, data.size()));
  append_range(data, bytes);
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

std::optional<uint32_t> Launch::cancelCluster() {
  if (nextCluster == record.clusters || random() % 8 == 0)
    return std::nullopt;
  ++world.advances;
  return record.firstCluster + nextCluster++;
}

void Launch::runClusters(uint64_t first, uint64_t end,
                         function_ref<void()> check) {
  size_t capacity = kMaxResidentWarps / (warpsPerBlock * plan.clusterSize);
  uint64_t &next = nextCluster = first;
  unsigned idleRounds = 0, quietPolls = 0, busyPolls = 0;
  while (next < end || !resident.empty()) {
    check();
    uint64_t oldChanges = world.memoryChanges, oldAdvances = world.advances;
    uint64_t oldPolls = polls;
    if (resident.empty() || quietPolls > kQuietPolls ||
        busyPolls > kBusyPolls) {
      if (!resident.empty() && options.yield && !options.yield())
        reportDeadlock(resident.front());
      quietPolls = 0;
      // What another rank has done may be all that was missing.
      if (world.memoryChanges == oldChanges || busyPolls > kBusyPolls) {
        busyPolls = 0;
        // Doubling reaches the whole grid in few rounds.
        for (size_t more = std::max<size_t>(resident.size(), 1);
             more && next < end && resident.size() < capacity; --more) {
          resident.emplace_back(*this, record.firstCluster + next++);
          ++world.advances;
        }
      }
    }

    resident.remove_if([&](Cluster &cluster) { return runRound(cluster); });
    bool isQuiet = world.memoryChanges == oldChanges;
    busyPolls += polls != oldPolls;
    quietPolls = isQuiet ? quietPolls + (polls != oldPolls) : 0;
    idleRounds = isQuiet && world.advances == oldAdvances ? idleRounds + 1 : 0;
    // Time passes ever faster, so that a timeout comes before a deadlock does.
    ticks += (uint64_t(1) << idleRounds * kTimeoutBits / kMaxIdleRounds) - 1;
    if (idleRounds > kMaxIdleRounds)
      reportDeadlock(resident.front(), (end - next) * plan.clusterSize);
  }
}

/// Of several faults, that of the first cluster is thrown.
void Launch::runOnThreads(function_ref<void()> check) {
  struct Abandoned {};
  std::atomic<uint64_t> next = 0, end = record.clusters;
  std::exception_ptr fault;
  std::mutex mutex;
  auto noteFault = [&](uint64_t cluster) {
    std::scoped_lock lock(mutex);
    if (cluster < end) {
      end = cluster;
      fault = std::current_exception();
    }
  };
  auto work = [&](Launch &part, function_ref<void()> betweenRounds) {
    for (uint64_t cluster = next++; cluster < end; cluster = next++) {
      try {
        part.runClusters(cluster, cluster + 1, [&] {
          betweenRounds();
          if (cluster >= end)
            throw Abandoned();
        });
      } catch (...) {
        return noteFault(cluster);
      }
    }
  };
  auto checkForAll = [&] {
    try {
      check();
    } catch (const Fault &) {
      noteFault(0);
    }
  };

  std::deque<Launch> parts;
  std::vector<std::future<void>> helpers;
  work(*this, [&] {
    checkForAll();
    if (stepsTaken < kStepsBeforeThreads || !helpers.empty())
      return;
    shadow.share();
    while (helpers.size() + 1 < options.threads && next < end)
      helpers.push_back(
          std::async([&, part = &parts.emplace_back(*this, random())] {
            work(*part, [] {});
          }));
  });
  for (std::future<void> &helper : helpers)
    while (helper.wait_for(kInterruptPeriod) == std::future_status::timeout)
      checkForAll();
  if (fault)
    std::rethrow_exception(fault);
}

void Launch::run() {
  if (any_of(grid, [](int64_t extent) { return extent <= 0; }))
    return;
  if (grid[0] % plan.clusterSize)
    throw Fault{formatv("{0}: error: a grid of {1} blocks cannot be divided "
                        "into clusters of {2}",
                        plan.name, grid[0], plan.clusterSize)};
  auto nextPoll = std::chrono::steady_clock::now() + kInterruptPeriod;
  auto check = [&] {
    if (auto now = std::chrono::steady_clock::now(); now >= nextPoll) {
      nextPoll = now + kInterruptPeriod;
      if (options.isInterrupted && options.isInterrupted())
        throw Fault{plan.name + ": error: the simulation was interrupted"};
    }
  };
  if (program.isOrderSensitive || options.node || options.threads < 2)
    runClusters(0, record.clusters, check);
  else
    runOnThreads(check);
  world.noteEnd(record);
}
