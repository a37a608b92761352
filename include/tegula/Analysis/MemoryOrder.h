// A program's accesses take effect in the order written. These are the cases
// in which no one could tell if they did not.

#ifndef TEGULA_ANALYSIS_MEMORYORDER_H
#define TEGULA_ANALYSIS_MEMORYORDER_H

#include "tegula/Analysis/Proof.h"
#include "tegula/Dialect/Tile/Tile.h"

namespace tegula {

/// Whether `op` is a store, or an atomic other than a load.
bool writesThroughPointers(mlir::Operation *op);
/// Whether the op may change places with others of its kind and type.
bool commutes(tile::AtomicOp op);
/// Whether the program may learn from `op` how far another has come.
bool observesOthers(mlir::Operation *op);

/// That nothing in `scope` writes what `load` reads.
Proof isUnwritten(tile::LoadOp load, mlir::Operation *scope);
/// That `load` reads the same if it runs before `earlier`, regions included.
Proof mayRunBefore(tile::LoadOp load, mlir::Operation *earlier);
/// Likewise, if it ends only after `later`.
Proof mayEndAfter(tile::LoadOp load, mlir::Operation *later);

} // namespace tegula

#endif
