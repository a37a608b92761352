// How much of a tile matters. Tiles are padded to powers of two, by the front
// end or by hand; the masks that say so also show what need not be computed.

#ifndef TEGULA_ANALYSIS_EXTENTS_H
#define TEGULA_ANALYSIS_EXTENTS_H

#include "tegula/Analysis/Polynomial.h"

namespace tegula {

/// The op's `block.extents`, or else all of its tile.
llvm::SmallVector<int64_t> getExtents(mlir::Operation *op);
void setExtents(mlir::Operation *op, llvm::ArrayRef<int64_t> extents);
/// Whether an element is within the leading `extents`.
bool isWithin(Index element, const Axes &axes, llvm::ArrayRef<int64_t> extents);

/// If `negative < 0` bounds one coordinate by a constant, its axis and that.
std::optional<std::pair<unsigned, int64_t>>
getConstantBound(const Polynomial &negative);

/// Whether the elements of an access whose index wraps are masked off, or are
/// loaded to no effect.
bool areWrapsUnseen(mlir::Operation *access, const AffinePointers &pointers);
/// How many leading elements along an axis may have an effect.
int64_t countUsed(mlir::Value tile, unsigned axis);
/// How many leading elements along an axis may be other than zero.
int64_t countNonZero(mlir::Value tile, unsigned axis);

} // namespace tegula

#endif
