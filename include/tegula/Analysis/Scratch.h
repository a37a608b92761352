// The shared memory that an op needs while it runs.

#ifndef TEGULA_ANALYSIS_SCRATCH_H
#define TEGULA_ANALYSIS_SCRATCH_H

#include "tegula/Dialect/Block/Block.h"
#include "tegula/Layout/SharedMemory.h"
#include "tegula/Target/Chip.h"

namespace tegula {

constexpr unsigned kScratchAlignment = 16;
/// An area this small is not worth reusing, which would cost barriers.
constexpr unsigned kSmallScratchBytes = 512;
/// Any exchange of elements can do with the first, and is fast with the second.
constexpr unsigned kLeastScratchBytes = 2 << 10, kAmpleScratchBytes = 8 << 10;

uint64_t getTileBytes(mlir::Type tile);

struct Scratch {
  uint64_t bytes = 0;
  /// If so, the op has a barrier between its writes and its reads. If not, each
  /// warp has a part of its own.
  bool crossesWarps = true;
};

/// Whether the first holder of each element of the result passes it on.
bool tellsOtherHolders(mlir::Operation *op);
Scratch getScratch(mlir::Operation *op, const Chip &chip);

/// For a conversion that `op` makes, within its `block.room`.
Conversion planConversion(mlir::Operation *op, const RegisterLayout &from,
                          const RegisterLayout &to, mlir::Type tile,
                          const Chip &chip);

/// How a reduction or a scan gets past the warps along its axis. Each warp
/// combines what it can, and the partial results then change layout so that
/// every warp holds them all.
struct Partials {
  /// The bits of the source's index that a warp combines first.
  Index local;
  /// From the source's elements to those of the partial results.
  LinearMap relation;
  RegisterLayout spread, gathered;

  static Partials plan(mlir::Operation *op, unsigned axis);
  bool crossesWarps() const { return spread != gathered; }
};

/// Each gather, with the op during which its source stays in shared memory: the
/// outermost loop that does not change it, as far as there is room, or else the
/// gather itself.
llvm::SmallVector<std::pair<tile::GatherOp, mlir::Operation *>>
findGatherScopes(mlir::func::FuncOp kernel);

} // namespace tegula

#endif
