// PTX ISA, "Tensor Memory" and "Memory Consistency Model for 5th generation of
// TensorCore operations". Data moves when an operation is issued. Each place
// remembers the operations that used it, and a later one must be ordered after
// their ends.

#ifndef TEGULA_NVIDIA_TENSORMEMORY_H
#define TEGULA_NVIDIA_TENSORMEMORY_H

#include "Machine.h"

#include <map>

namespace tegula::simulator::nvidia {

struct TensorAddress {
  unsigned lane, column;

  static TensorAddress decode(uint32_t bits) {
    return {bits >> 16, bits & 0xffff};
  }
};

struct TensorUse {
  enum class Kind : uint8_t { Load, Operand, Store, Copy, Accumulator, Free };
  Kind kind;
  Epoch end;
  /// Products with equal keys may follow each other on one accumulator.
  uint64_t key = 0;

  bool writes() const { return kind >= Kind::Store; }
};

/// The operations that one warp has in flight, and what its next ones follow.
class TensorQueues : public Unit {
public:
  /// Loads and stores belong to a warp; products and copies to a thread.
  QueueClock loads, stores;
  QueueClock &getProducts(unsigned lane) { return products[lane]; }

  /// `tcgen05.wait`.
  void await(const QueueClock &queue) {
    queue.complete(ordered, queue.getIssued());
  }
  /// `tcgen05.fence`. Only it links these operations to barriers.
  void fenceBeforeSync(Warp &warp) { warp.learn(ordered); }
  void fenceAfterSync(Warp &warp) {
    warp.launch.history.join(ordered, warp.knowledge);
  }
  bool follows(Epoch end) const {
    return ordered.get(end.actor).seen >= end.time;
  }

private:
  std::map<unsigned, QueueClock> products;
  Knowledge ordered;
};

class TensorMemory : public Unit {
public:
  static constexpr unsigned kLanes = 128, kColumns = 512;
  /// No operation takes fewer lanes.
  static constexpr unsigned kBand = 16;

  /// Gives the first column.
  unsigned allocate(Warp &warp, uint64_t columns);
  void free(Warp &warp, uint32_t address, uint64_t columns);
  void relinquish() { mayAllocate = false; }

  /// Checks bounds and order. It comes before any `at` of the rectangle.
  void use(Warp &warp, const TensorUse &use, TensorAddress first,
           unsigned lanes, unsigned columns);
  uint32_t &at(unsigned lane, unsigned column) {
    return words[lane * kColumns + column];
  }

  void noteExit(Warp &warp) override;

private:
  struct Record : TensorUse {
    SiteId site;
  };
  /// For one column of a band: the last write, and each queue's last read.
  using Cell = llvm::SmallVector<Record, 2>;
  struct Allocation {
    unsigned first, columns;
    SiteId site;
  };

  std::vector<uint32_t> words = std::vector<uint32_t>(kLanes * kColumns);
  std::vector<Cell> cells = std::vector<Cell>(kLanes / kBand * kColumns);
  std::vector<Allocation> allocations;
  unsigned lastSize = kColumns;
  bool mayAllocate = true;
};

} // namespace tegula::simulator::nvidia

#endif
