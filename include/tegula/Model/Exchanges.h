// What block IR asks of shared memory and of barriers. These follow from
// layouts, which the planner does not know yet.

#ifndef TEGULA_MODEL_EXCHANGES_H
#define TEGULA_MODEL_EXCHANGES_H

#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Settings.h"

namespace tegula {

/// One warp's writing or reading of its part of a tile.
struct SharedTraffic {
  bool writes;
  SharedAccess access;
  LinearMap memory;
  unsigned elementBytes, instructions;
  /// The passes over the banks if there were no conflicts, and how many times
  /// that it takes.
  unsigned passes, ways;
};

/// How one op moves elements between threads, each time that it runs.
struct Exchange {
  static Exchange find(mlir::Operation *op, const Settings &settings);

  /// Only for an op that changes a layout, or whose warps' results meet.
  std::optional<Conversion> conversion;
  unsigned shuffles = 0, barriers = 0;
  llvm::SmallVector<SharedTraffic, 2> traffic;
};

} // namespace tegula

#endif
