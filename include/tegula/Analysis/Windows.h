// Recognises a tile of pointers and its mask as a window on a strided array,
// which a copy engine can move with no addresses or masks at all.
//
// A masked axis becomes a dimension whose extent is the mask's bound. Whatever
// else moves the tile, such as a batch's or an unmasked row's offset, goes into
// one further dimension with a stride of 16 bytes.

#ifndef TEGULA_ANALYSIS_WINDOWS_H
#define TEGULA_ANALYSIS_WINDOWS_H

#include "tegula/Analysis/Patterns.h"
#include "tegula/Analysis/Polynomial.h"

namespace tegula {

struct Window {
  block::WindowAttr array;
  /// One per dimension; the further one counts bytes.
  llvm::SmallVector<Polynomial> origin;
  /// Unless all of these are true, the whole tile is outside.
  llvm::SmallVector<mlir::Value> conditions;
  /// By axis of the tile: how many of its elements are to be moved.
  llvm::SmallVector<int64_t> extents;
  Proof given;

  llvm::SmallVector<mlir::Value> buildOrigin(mlir::OpBuilder &builder,
                                             mlir::Location loc) const;
};

/// For a load or a store. `given` is false if there is no such window.
Window findWindow(mlir::Operation *access, Patterns &patterns,
                  const Settings &settings);

} // namespace tegula

#endif
