// For every 16 bytes of memory, the accesses that no later one has made
// redundant. Only the pages in use are kept as such. The others are packed,
// which takes a few bytes for an access, since neighbours differ little.

#ifndef TEGULA_SIMULATOR_SHADOW_H
#define TEGULA_SIMULATOR_SHADOW_H

#include "Clocks.h"

#include <array>
#include <list>
#include <memory>
#include <mutex>

namespace tegula::simulator {

struct Access {
  enum class Kind : uint8_t {
    Read,
    Write,
    /// A write of the value that was there already. It disturbs nobody.
    Rewrite,
  };
  /// Among which threads it is atomic.
  enum class Atomicity : uint8_t { None, Block, Device, System };

  /// Empty for an asynchronous access, which belongs to no thread.
  LaneMask lanes;
  uint32_t cluster;
  uint32_t time;
  SiteId site : 28;
  Kind kind : 2;
  Atomicity atomicity : 2;
  Actor actor;
  /// Which of the granule's bytes it touches.
  uint16_t bytes;

  Epoch getEpoch() const { return {cluster, time, actor}; }
  bool isAtomic() const { return atomicity != Atomicity::None; }
};

class Shadow {
public:
  static constexpr unsigned kGranule = 16;
  /// Enough that the host's threads rarely meet.
  static constexpr unsigned kGlobalShards = 32;
  using Cell = llvm::SmallVector<Access, 2>;

  /// The number of shards is a power of two. One is for a block's shared
  /// memory, which is small, and is never packed.
  explicit Shadow(unsigned shardCount = 1) : shards(shardCount) {
    if (shardCount == 1)
      shards[0].capacity = SIZE_MAX;
  }

  /// From now on, several threads may call `visit`.
  void share() { isShared = true; }

  template <typename Visit>
  void visit(uint64_t address, Visit visit) {
    uint64_t granule = address / kGranule, page = granule / kCells;
    // The rows of a matrix are often a power of two apart.
    Shard &shard =
        shards[page * 0x9e3779b97f4a7c15 >> 48 & (shards.size() - 1)];
    std::unique_lock lock(shard.mutex, std::defer_lock);
    if (isShared)
      lock.lock();
    if (page != shard.lastNumber)
      shard.open(page);
    visit((*shard.lastPage)[granule % kCells]);
  }

private:
  static constexpr unsigned kCells = 64;
  /// For each shard.
  static constexpr size_t kFewestOpen = 8, kMostOpen = 256,
                          kOpenAccesses = 1 << 14;
  using Page = std::array<Cell, kCells>;

  struct Shard {
    void open(uint64_t number);
    void closeOldest();

    struct Entry {
      std::unique_ptr<Page> page;
      std::string packed;
    };
    llvm::DenseMap<uint64_t, Entry> entries;
    std::list<uint64_t> opened;
    size_t capacity = kFewestOpen;
    uint64_t lastNumber = UINT64_MAX;
    Page *lastPage = nullptr;
    std::mutex mutex;
  };

  std::vector<Shard> shards;
  bool isShared = false;
};

} // namespace tegula::simulator

#endif
