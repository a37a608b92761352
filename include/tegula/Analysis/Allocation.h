// When parts of shared memory are in use, and where they can lie. The planner
// and `place-buffers` pack by the same rules.

#ifndef TEGULA_ANALYSIS_ALLOCATION_H
#define TEGULA_ANALYSIS_ALLOCATION_H

#include "tegula/Dialect/Block/Block.h"

namespace tegula {

/// By default, the whole kernel.
struct Lifetime {
  /// Inclusive, in the kernel's order.
  unsigned first = 0, last = ~0U;
  unsigned role = 0;
  /// If not null, an arm of a branch that a block takes at most once. Nothing
  /// outside it uses the memory.
  mlir::Region *arm = nullptr;

  bool overlaps(const Lifetime &other) const;
};

class Timeline {
public:
  explicit Timeline(mlir::func::FuncOp kernel);

  /// From `begin` to the last of `users` that are within `scope`, by default
  /// the block of `begin`. A use in a loop comes again until the loop ends.
  Lifetime span(mlir::Operation *begin, llvm::ArrayRef<mlir::Operation *> users,
                mlir::Block *scope = nullptr) const;
  /// For what a producer fills: it may do so from the start.
  Lifetime spanAhead(llvm::ArrayRef<mlir::Operation *> users,
                     mlir::Block *scope) const;
  /// From the first time that `op` may run.
  Lifetime spanOnward(mlir::Operation *op) const;

private:
  llvm::DenseMap<mlir::Operation *, unsigned> starts, ends;
};

struct Allocation {
  uint64_t bytes;
  unsigned alignment;
  Lifetime lifetime;
  uint64_t offset = 0;
};

/// Gives allocations whose lifetimes overlap different bytes.
class Packing {
public:
  /// The lowest offset at which there is room.
  uint64_t findRoom(const Allocation &allocation) const;
  void place(Allocation &allocation);
  /// The most aligned first, and of those the largest.
  void place(llvm::MutableArrayRef<Allocation *> allocations);
  uint64_t getBytes() const { return bytes; }

private:
  /// By rising offset.
  llvm::SmallVector<Allocation> placed;
  uint64_t bytes = 0;
};

} // namespace tegula

#endif
