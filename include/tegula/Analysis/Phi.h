// Where control flow hands values on.

#ifndef TEGULA_ANALYSIS_PHI_H
#define TEGULA_ANALYSIS_PHI_H

#include "tegula/Dialect/Tile/Tile.h"

namespace tegula {

/// The results and arguments that stand for one variable of a branch or a loop,
/// and the operands that set it. All have one type. A loop's counter is such a
/// variable, set by its bounds and its step.
struct Phi {
  llvm::SmallVector<mlir::Value, 2> values;
  llvm::SmallVector<mlir::OpOperand *, 3> sources;
};

/// None, unless `op` is `scf.if`, `scf.for` or `scf.while`.
llvm::SmallVector<Phi> getPhis(mlir::Operation *op);
std::optional<Phi> findPhi(mlir::Value value);
std::optional<Phi> findPhi(mlir::OpOperand &source);

/// The loop whose counter `value` is, or null.
mlir::scf::ForOp getCountedLoop(mlir::Value value);

} // namespace tegula

#endif
