// Simple facts about loops.

#ifndef TEGULA_ANALYSIS_LOOPS_H
#define TEGULA_ANALYSIS_LOOPS_H

#include "tegula/Dialect/Tile/Tile.h"

namespace tegula {

bool isInLoop(mlir::Operation *op);
bool isInnermost(mlir::Operation *loop);
/// The stages that the loop itself asks for.
std::optional<int64_t> getOwnStages(mlir::scf::ForOp loop);
/// How many times the loop asks for its body to be repeated.
unsigned countCopies(mlir::scf::ForOp loop);
/// Nothing unless the loop has constant bounds.
std::optional<int64_t> countIterations(mlir::scf::ForOp loop);

} // namespace tegula

#endif
