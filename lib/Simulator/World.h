// What outlasts a launch: the launches so far, the order among them, and the
// memory that ranks share. A launch outside any `Node` has a world of its own.

#ifndef TEGULA_SIMULATOR_WORLD_H
#define TEGULA_SIMULATOR_WORLD_H

#include "Shadow.h"

#include "tegula/Simulator/Simulator.h"

#include <deque>
#include <map>

namespace tegula::simulator {

/// What it takes to order a launch's accesses, and to name them.
class LaunchRecord {
public:
  bool contains(uint32_t cluster) const {
    return cluster - firstCluster < clusters;
  }
  /// Those who know of this epoch come after the whole launch.
  Epoch getEnd() const { return {UINT32_MAX - 1, firstCluster + 1, rank}; }
  std::array<int64_t, 3> getBlockId(uint32_t cluster, unsigned block) const;
  /// From `epoch` on, a warp of a persistent block works for this program.
  void noteProgram(Epoch epoch, uint32_t program);
  /// Such as "thread 3 of program (1, 0, 0)".
  std::string describeActor(Epoch epoch, LaneMask lanes) const;
  std::string describeSite(SiteId site, std::string_view severity,
                           std::string_view text) const;

  /// Null for an access by the host, whose place is in `name`.
  const Program *program = nullptr;
  std::string name;
  Actor rank = 0;
  bool namesRank = false;
  /// Clusters are numbered through all launches.
  uint32_t firstCluster = 0;
  uint64_t clusters = 0;
  unsigned clusterSize = 1, warpsPerBlock = 1;
  /// The extents of the grid that runs, and of the user's.
  std::array<int64_t, 3> blocks = {}, programs = {};

private:
  std::optional<std::array<int64_t, 3>> findProgram(Epoch epoch,
                                                    unsigned block) const;

  mutable std::mutex mutex;
  /// By cluster, warp and the time at which it began.
  std::map<std::tuple<uint32_t, Actor, uint32_t>, uint32_t> programsTaken;
};

/// One rank's copy of a symmetric allocation, or its multicast addresses.
struct SymmetricRange {
  const Symmetric &memory;
  uint64_t begin;
  /// None for the multicast addresses.
  std::optional<unsigned> rank;
};

/// What an acquire learns: if its scope is the GPU, and besides that if its
/// scope is the system.
struct Scoped {
  Snapshot device = 0, system = 0;
};

class World : public Node {
public:
  explicit World(unsigned ranks = 1) : known(ranks), barriers(ranks) {}

  void addSymmetric(Symmetric memory) override;
  void meet(const std::vector<unsigned> &ranks) override;
  llvm::Error touch(unsigned rank, const std::vector<Storage> &ranges,
                    bool writes, const std::string &position) override;

  /// Also finds the range if the address is in the gap after it.
  const SymmetricRange *findSymmetric(uint64_t address) const;
  LaunchRecord &addLaunch();
  const LaunchRecord &findLaunch(uint32_t cluster) const;
  void noteEnd(const LaunchRecord &launch);

  /// Of symmetric memory only. Other memory may be freed and used again.
  Shadow shadow{Shadow::kGlobalShards};
  History history;
  /// What an acquiring read of a location learns, by the rank that reads.
  static constexpr unsigned kAnyRank = UINT16_MAX;
  llvm::DenseMap<std::pair<const std::byte *, unsigned>, Snapshot> released;
  /// For each rank, what has happened before its next launch.
  std::vector<Snapshot> known;
  /// For each rank, the counters behind NVSHMEM's barrier.
  std::vector<std::array<uint64_t, 2>> barriers;

  /// Counters that stand still while all kernels only spin.
  uint64_t memoryChanges = 0;
  uint64_t advances = 0;

private:
  std::deque<LaunchRecord> launches;
  std::deque<Symmetric> allocations;
  std::map<uint64_t, SymmetricRange, std::greater<>> ranges;
};

} // namespace tegula::simulator

#endif
