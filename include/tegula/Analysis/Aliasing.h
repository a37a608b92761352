// Which arguments a pointer may come from, and whether two may overlap.

#ifndef TEGULA_ANALYSIS_ALIASING_H
#define TEGULA_ANALYSIS_ALIASING_H

#include "tegula/Analysis/Proof.h"
#include "tegula/Dialect/Tile/Tile.h"

#include <set>

namespace tegula {

/// Alike on accesses whose pointers were one value before a loop was unrolled.
constexpr llvm::StringLiteral kPointersAttr = "block.pointers";

/// Argument numbers. Absent for a pointer made from an integer, which may point
/// anywhere.
using Roots = std::optional<std::set<unsigned>>;

Roots findRoots(mlir::Value pointer);
bool shareRoot(const Roots &a, const Roots &b);

/// Whether two tiles of pointers, computed once each, differ by a constant that
/// keeps all their elements apart.
bool areApart(mlir::Value a, mlir::Value b);
/// Whether a loop moves a tile of pointers by a constant that brings it onto
/// other elements of its earlier self.
bool slidesOverItself(mlir::Value pointers);

/// That nothing in `scope` writes what `load` reads.
Proof isUnwritten(tile::LoadOp load, mlir::Operation *scope);
/// That `load` reads the same if it runs before `earlier`, regions included.
Proof mayPass(tile::LoadOp load, mlir::Operation *earlier);

} // namespace tegula

#endif
