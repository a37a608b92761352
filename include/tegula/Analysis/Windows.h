// Recognises a tile of pointers and its mask as a window on a strided array,
// which TMA can move with no addresses or masks at all. The launch describes
// the array, so it must know the strides; it need not know anything else.
//
// A masked axis becomes a dimension whose extent is the mask's bound. If the
// launch does not know that, the dimension is as long as the tile, and the tile
// slides off its end by as much as is masked.
//
// Whatever else moves the tile, such as a batch's or an unmasked row's offset,
// goes into one further dimension with a stride of 16 bytes. If the launch
// cannot bound that, a second one takes its high bits. TMA's arithmetic wraps
// at 64 bits, so the two reach any address, in either direction.
//
// If rows are gathered, all that moves a row goes into such a dimension, which
// spans the argument's storage, and each row has a coordinate of its own there.

#ifndef TEGULA_ANALYSIS_WINDOWS_H
#define TEGULA_ANALYSIS_WINDOWS_H

#include "tegula/Analysis/Contiguity.h"
#include "tegula/Analysis/Polynomial.h"

namespace tegula {

struct Window {
  block::WindowAttr array;
  struct Coordinate {
    /// Where the tile starts; or if it slides, how many elements are unmasked.
    Polynomial value;
    /// If it slides: the tile's extent, and the stride in elements.
    int64_t extent = 0;
    Polynomial stride;
  };
  /// For the dimensions that are axes of the tile.
  llvm::SmallVector<Coordinate, 2> origin;
  /// In elements from `base`, which need not be the array's own.
  mlir::Value base;
  Polynomial offset;
  /// Unless all of these are true, the whole tile is outside.
  llvm::SmallVector<mlir::Value> conditions;
  /// By axis of the tile: how many of its elements are to be moved.
  llvm::SmallVector<int64_t> extents;
  /// Whether rows are gathered. The offset and the conditions then have tiles
  /// of rows among their factors, and the last coordinate is such a tile.
  bool gathers = false;
  Proof given;

  llvm::SmallVector<mlir::Value> buildOrigin(mlir::OpBuilder &builder,
                                             mlir::Location loc) const;
};

/// For a load or a store. `given` is false if there is no such window.
Window findWindow(mlir::Operation *access, Contiguity &contiguity,
                  const Settings &settings);

/// Whether TMA can lay a window's tile out as `memory` by leaving its rows
/// whole and unswizzled.
bool isPlainBox(block::WindowAttr window, llvm::ArrayRef<int64_t> extents,
                mlir::Type tile, const LinearMap &memory);

/// Whether two blocks can each load half of a window's tile, of which `extents`
/// are moved.
bool canHalve(block::WindowAttr window, llvm::ArrayRef<int64_t> extents,
              mlir::Type tile);

} // namespace tegula

#endif
