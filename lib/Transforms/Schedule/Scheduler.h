// The parts of the scheduler.

#ifndef TEGULA_TRANSFORMS_SCHEDULE_SCHEDULER_H
#define TEGULA_TRANSFORMS_SCHEDULE_SCHEDULER_H

#include "tegula/Analysis/Settings.h"

namespace tegula::scheduler {

// Stages.cpp: which ops of a loop move to another iteration.

/// Whether the loop has products, or loads for them.
bool multiplies(mlir::scf::ForOp loop);
/// The assembler serialises all products if one is in flight at such an op.
inline bool needsIdleTensorCores(mlir::Operation *op) {
  return mlir::isa<mlir::LoopLikeOpInterface, tile::AssertOp, tile::PrintOp>(
      op);
}
/// The loads that are to run an iteration early, into registers. They may be
/// those of an unrolled copy of a loop.
llvm::SmallVector<tile::LoadOp> chooseEarlyLoads(mlir::func::FuncOp kernel,
                                                 Settings &settings);
/// If all that a loop does with its products is to accumulate them, their
/// awaits. Those can be left to the next iteration.
llvm::SmallVector<block::AwaitOp> findAccumulations(mlir::scf::ForOp loop);

constexpr llvm::StringLiteral kNotOverlapped =
    "this loop's arithmetic does not overlap its products";

using Ops = llvm::DenseSet<mlir::Operation *>;
/// The ops that update a loop's accumulators, if they can be left to the next
/// iteration: in attention, P times V.
Ops findTail(mlir::scf::ForOp loop, const Settings &settings);

// Expander.cpp: rewrites a loop so that ops run in other iterations.

/// Has a load or a fill run `distance` iterations early, after `place`. Past
/// the loop's end it touches no memory, or if it `repeats` what it last
/// touched.
void runEarly(mlir::Operation *op, unsigned distance, mlir::Operation *place,
              bool repeats = false);
/// Has each iteration wait for the products of the one before instead of its
/// own, and release that one's slots. Gives the new loop.
mlir::scf::ForOp leaveInFlight(mlir::scf::ForOp loop,
                               llvm::ArrayRef<block::AwaitOp> awaits);
/// Gives a new loop, in a branch before `loop` that stands for all of it, in
/// which the ops of `tail` run an iteration late.
mlir::scf::ForOp runLate(mlir::scf::ForOp loop, const Ops &tail);

// Order.cpp: the order of a block's ops.

struct Order {
  llvm::SmallVector<mlir::Operation *> ops;
  /// What the model expects of it.
  double cycles;
  unsigned registers;

  /// Moves the ops, and has each await count the products after its own.
  void apply() const;
};

/// Whether anything may run beside the block's products.
bool mayOverlap(mlir::Block &block, const Settings &settings);
/// The fastest that has at most the plan's registers, or else the leanest.
Order chooseOrder(mlir::Block &block, const Settings &settings);

} // namespace tegula::scheduler

#endif
