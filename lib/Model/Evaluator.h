// The integers and addresses of one program of a launch. Each element is
// computed when it is asked for, so the cost does not grow with the tiles.

#ifndef TEGULA_MODEL_EVALUATOR_H
#define TEGULA_MODEL_EVALUATOR_H

#include "tegula/Model/Profile.h"

namespace tegula {

class Evaluator {
public:
  /// Sign-extended, except that a boolean is 0 or 1. Absent if it depends on a
  /// float, an atomic, or memory that cannot be read.
  using Number = std::optional<int64_t>;

  Evaluator(const LaunchValues &launch, ReadMemory read)
      : launch(launch), read(read) {}

  /// The grid's first axis counts fastest.
  void startProgram(int64_t number);
  /// In the current iteration of each loop around it.
  Number evaluate(mlir::Value value, Index element = 0);
  /// How often the first region of a `for` or a `while` runs.
  Number countIterations(mlir::Operation *loop);
  /// Makes an iteration, or one of which nothing is known, the current one.
  void seek(mlir::Operation *loop, Number iteration);
  /// The elements computed so far.
  int64_t getSteps() const { return steps; }

private:
  struct Loop {
    Number iteration;
    /// Tells the values of this iteration from those of all others.
    unsigned stamp = 0;
    /// The scalars that it carries into the iteration `reached`.
    llvm::SmallVector<Number> carried;
    int64_t reached = 0;
    /// The iteration of the loop around it that those belong to.
    unsigned outerStamp = 0;
  };

  unsigned getStamp(mlir::Region *region) const;
  Number compute(mlir::OpResult result, Index element);
  Number getArgument(mlir::BlockArgument argument);
  Number getCarried(mlir::Operation *loop, unsigned number);
  Number getLoopResult(mlir::OpResult result);
  Number load(tile::LoadOp op, Index element);
  Number combine(mlir::Operation *op, unsigned axis, Index element);

  const LaunchValues &launch;
  ReadMemory read;
  int64_t program = 0, steps = 0, lastStep = 0;
  unsigned stamps = 0, depth = 0;
  llvm::DenseMap<mlir::Operation *, Loop> loops;
  llvm::DenseMap<std::tuple<mlir::Value, Index, unsigned>, Number> known;
  llvm::DenseMap<mlir::Operation *, LinearMap> relations;
  llvm::DenseMap<int64_t, std::string> pages;
};

} // namespace tegula

#endif
