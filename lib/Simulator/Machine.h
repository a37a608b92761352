// The state of a running launch: clusters of blocks of warps.

#ifndef TEGULA_SIMULATOR_MACHINE_H
#define TEGULA_SIMULATOR_MACHINE_H

#include "Memory.h"
#include "World.h"

#include "llvm/ADT/bit.h"

#include <deque>
#include <list>
#include <random>

namespace tegula::simulator {

/// The lanes of a mask, in rising order.
class LaneRange {
public:
  explicit LaneRange(LaneMask mask) : mask(mask) {}
  LaneRange begin() const { return *this; }
  LaneRange end() const { return LaneRange(0); }
  unsigned operator*() const { return llvm::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const LaneRange &) const = default;

private:
  LaneMask mask;
};

/// Hardware that a vendor's instructions add to a warp, block or cluster.
struct Unit {
  virtual ~Unit() = default;
  /// Called when `warp`, which belongs to the unit's owner, has ended.
  virtual void noteExit(Warp &warp) {}
};

class HasUnits {
public:
  /// Makes the unit on first use.
  template <typename T>
  T &get() {
    static const char key = 0;
    for (auto &[id, unit] : units)
      if (id == &key)
        return static_cast<T &>(*unit);
    units.emplace_back(&key, std::make_unique<T>());
    return static_cast<T &>(*units.back().second);
  }

  void noteExit(Warp &warp) {
    for (size_t i = 0; i < units.size(); ++i)
      units[i].second->noteExit(warp);
  }

private:
  std::vector<std::pair<const void *, std::unique_ptr<Unit>>> units;
};

/// Lanes that branch apart form paths. The path furthest behind runs first, so
/// they meet again where their code does.
class Warp : public HasUnits {
public:
  Warp(Block &block, unsigned index);
  Warp(const Warp &) = delete;
  ~Warp();

  /// Runs until every path waits, polls or has jumped back `jumps` times.
  /// Returns whether any step was completed.
  bool takeTurn(unsigned jumps);
  /// Where and for what its paths wait.
  std::string describeWait() const;

  // For steps.

  uint64_t *operator[](Register reg) {
    return registers.data() + size_t(reg) * width;
  }
  LaneRange lanes() const { return LaneRange(active); }
  unsigned firstLane() const { return llvm::countr_zero(active); }
  /// For an operand that all lanes agree on.
  uint64_t uniform(Register reg) { return (*this)[reg][firstLane()]; }
  unsigned threadOf(unsigned lane) const { return index * width + lane; }

  /// Sends the active lanes to `label`. A loop that goes round again without
  /// having advanced any variable is only spinning.
  void jump(Label label, bool hasAdvanced);
  void exit();
  /// Has the current step tried again later. The text follows "waits for".
  void stall(std::function<std::string()> reason);
  /// Stalls until those of `members` that are alive have reached this step.
  void converge(LaneMask members);

  std::string describeError(unsigned lane, std::string_view text) const;
  [[noreturn]] void fail(unsigned lane, const std::string &text) const;
  [[noreturn]] void fail(const std::string &text) const {
    fail(firstLane(), text);
  }
  /// Blames an earlier instruction.
  [[noreturn]] void failAt(SiteId culprit, const std::string &text) {
    site = culprit;
    fail(text);
  }

  // Happens-before.

  Epoch now() const { return present; }
  /// Starts a new epoch.
  void tick() { knowledge.learn(present.actor, ++present.time); }
  /// Orders what each lane has done before what any other will do.
  void syncLanes() {
    lanesSyncedAt = present.time;
    tick();
  }
  /// Whether the epoch is the warp's own, and its lanes have not met since.
  bool isUnsynced(Epoch epoch) const {
    return epoch.cluster == present.cluster && epoch.actor == present.actor &&
           epoch.time > lanesSyncedAt;
  }
  bool knows(Epoch epoch, LaneMask lanes);
  /// Leaves out what only atomics have told it, which takes a search.
  bool knowsFromItsCluster(Epoch epoch, LaneMask lanes) const;
  /// Adds to `into` what the active lanes know, which leaves out what the
  /// others have done since they last met.
  void show(Knowledge &into) const;
  /// What an atomic shows. Starts a new epoch.
  Snapshot release();
  void learn(const Knowledge &from);
  /// Adds what it has read from atomics, but not acquired.
  void addObservations(Scoped &into) const;

  Block &block;
  Cluster &cluster;
  Launch &launch;
  const unsigned index;
  const unsigned width;
  const LaneMask allLanes;
  LaneMask alive;
  LaneMask active = 0;
  SiteId site = 0;
  std::vector<std::byte> local;
  /// For each site, the lanes that wrote memory or branched there.
  std::vector<LaneMask> effects;
  /// Whether it has read something that another warp may be about to change.
  bool isPolling = false;

  Knowledge knowledge;
  /// Relaxed atomics and barriers order memory only together with fences.
  Knowledge learntAtNextFence;
  Knowledge shownByLastFence;
  Snapshot learntAtNextSystemFence = 0;
  Scoped releasedByLastFence;
  uint32_t lanesSyncedAt = 0;
  uint32_t lanesReleasedAt = 0;

private:
  struct Path {
    uint32_t step;
    LaneMask lanes;
    /// Out of the running until the next turn.
    bool isParked = false;
    std::function<std::string()> waitsFor;
  };
  bool runPath(Path path);

  std::vector<uint64_t> registers;
  llvm::SmallVector<Path, 2> paths;
  Path current{};
  unsigned jumpsLeft = 0;
  Epoch present;
  History::Search search;
  /// The last result of `release`, and the step count at which it was made.
  std::pair<Snapshot, uint64_t> lastRelease{0, 0};
};

class Block : public HasUnits {
public:
  Block(Cluster &cluster, unsigned rank);
  uint64_t getSharedBase() const { return rank << kRankShift | kSharedOrigin; }

  Cluster &cluster;
  const unsigned rank;
  std::array<int64_t, 3> id;
  std::vector<std::byte> shared;
  Shadow shadow;
  std::deque<Warp> warps;
  unsigned liveWarps = 0;
  /// What its warps had read, but not acquired, when they came to a barrier.
  Scoped observed;
};

class Cluster : public HasUnits {
public:
  Cluster(Launch &launch, uint32_t index);

  struct ActorInfo {
    /// The warp itself, or the one that first used the queue.
    const Warp *warp;
    /// Whether asynchronous readers see its writes only after a fence.
    bool needsFence;
  };
  Actor addActor(ActorInfo info);

  Launch &launch;
  const uint32_t index;
  std::vector<ActorInfo> actors;
  std::deque<Block> blocks;
  unsigned liveWarps = 0;
  std::vector<SuspectRead> suspects;
};

/// The clock of a queue whose operations complete in order.
class QueueClock {
public:
  /// The epoch at which a new operation will have completed.
  Epoch issue(Warp &warp, bool needsFence = false) {
    if (!issued)
      actor = warp.cluster.addActor({&warp, needsFence});
    return {warp.cluster.index, ++issued, actor};
  }
  uint32_t getIssued() const { return issued; }
  /// Tells `knowledge` that the first `count` operations have completed.
  void complete(Knowledge &knowledge, uint32_t count) const {
    if (count)
      knowledge.learn(actor, count);
  }

private:
  Actor actor = 0;
  uint32_t issued = 0;
};

/// A grid that a kernel has asked for, to run when its own has ended.
struct ChildGrid {
  const llvm::Function *kernel;
  std::array<int64_t, 3> extents;
  unsigned threads;
  unsigned sharedBytes;
  std::vector<uint64_t> parameters;
};

class Launch {
public:
  Launch(const Program &program, const LaunchPlan &plan,
         const LaunchValues &values, const RunOptions &options);
  /// For another thread, which takes some of the clusters.
  Launch(Launch &whole, uint64_t seed);

  /// Adds a parameter that is passed by value.
  void addParameter(llvm::ArrayRef<std::byte> bytes);
  void run();
  /// Takes over a cluster that has not started, unless the seed says otherwise.
  std::optional<uint32_t> cancelCluster();

  const LaunchRecord &findLaunch(uint32_t cluster) const {
    return record.contains(cluster) ? record : world.findLaunch(cluster);
  }

  const Program &program;
  const LaunchPlan &plan;
  const LaunchValues &values;
  const RunOptions &options;
  const unsigned warpsPerBlock;
  std::array<int64_t, 3> grid;
  /// The value of each of the kernel's parameters.
  std::vector<uint64_t> parameters;
  std::vector<std::byte> data;
  PageProbe pages;
  /// By the address of their parameters until they are queued, then in order.
  llvm::DenseMap<uint64_t, ChildGrid> announced;
  std::vector<ChildGrid> children;
  /// How many grids that earlier launches queued have yet to run.
  size_t waiting = 0;

  std::unique_ptr<World> ownWorld;
  World &world;
  History &history = world.history;
  LaunchRecord &record;
  /// What its rank has done or learnt of before.
  const Snapshot knownAtStart = world.known.at(options.rank);
  /// Of global memory that is not symmetric.
  std::unique_ptr<Shadow> ownShadow;
  Shadow &shadow;

  uint64_t stepsTaken = 0;
  /// Counts the turns that ended in a loop that polls memory.
  uint64_t polls = 0;
  /// Stands in for the chip's clocks.
  uint64_t ticks = 0;
  /// Register files of ended warps, whose constants are still in place.
  std::vector<std::vector<uint64_t>> spareRegisters;

private:
  /// `check` is called between rounds, and may throw.
  void runClusters(uint64_t first, uint64_t end,
                   llvm::function_ref<void()> check);
  void runOnThreads(llvm::function_ref<void()> check);
  /// Gives each warp a turn. Returns whether the cluster has ended.
  bool runRound(Cluster &cluster);
  [[noreturn]] void reportDeadlock(const Cluster &cluster,
                                   uint64_t unstarted = 0) const;

  std::mt19937_64 random;
  std::list<Cluster> resident;
  uint64_t nextCluster = 0;
};

} // namespace tegula::simulator

#endif
