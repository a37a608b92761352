// What the stages that schedule loops have in common.

#ifndef TEGULA_TRANSFORMS_PIPELINE_LOOPS_H
#define TEGULA_TRANSFORMS_PIPELINE_LOOPS_H

#include "tegula/Analysis/Settings.h"

namespace tegula::pipeline {

bool isInnermost(mlir::Operation *loop);

/// Puts the loop under a test that it runs at all, and gives the yield that
/// follows it there. Products must be awaited before paths join, or the
/// assembler serialises them.
mlir::scf::YieldOp guardAgainstNoTrips(mlir::scf::ForOp loop);

/// Gives a new loop, before `loop`, that does `copies` of its iterations at a
/// time and leaves it the rest.
mlir::scf::ForOp unroll(mlir::scf::ForOp loop, int64_t step, unsigned copies);

mlir::Value lookThroughViews(mlir::Value buffer);
/// Whether a buffer stays as it is until it is released, or the loop ends.
bool isStable(mlir::Value buffer, mlir::scf::ForOp loop);

/// What a kernel's products and buffers take of a multiprocessor.
struct Footprint {
  Footprint(mlir::func::FuncOp kernel, const Settings &settings);

  /// A thread's registers for the sums of the busiest loop.
  unsigned sumRegisters = 0;
  bool twoFitInMemory;
  /// Two large blocks will share a multiprocessor and hide each other's waits,
  /// as long as they get no more registers.
  bool isLight;
};

/// The programs in the user's whole grid.
Expression countPrograms();

/// See Rotate.cpp.
void rotate(mlir::scf::ForOp loop, const Settings &settings);

} // namespace tegula::pipeline

#endif
