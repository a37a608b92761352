// How a loaded tile lies in shared memory, on its way to registers or a
// product.

#ifndef TEGULA_ANALYSIS_STAGING_H
#define TEGULA_ANALYSIS_STAGING_H

#include "tegula/Analysis/Windows.h"

namespace tegula {

constexpr unsigned kMinCopyBytes = 4;
/// Each warp that stores by TMA needs two boxes of 16 rows of 128 bytes.
constexpr unsigned kMinStoreBytesPerWarp = 4096;

/// How TMA would lay out a load's tile.
LinearMap getBoxLayout(tile::LoadOp load, const Window &window,
                       unsigned banks = 32);
/// The layout that the kernel asks for, if it is one of the load's tile.
std::optional<LinearMap> getPinnedLayout(tile::LoadOp load);
/// The pinned layout, or else that of boxes.
LinearMap getSharedLayout(tile::LoadOp load, const Window &window = {},
                          unsigned banks = 32);
/// Whether each vector of the load stays whole in shared memory.
bool keepsVectors(tile::LoadOp load);
/// How a copy through pointers would move the tile; null if none can.
block::AccessAttr getCopyAccess(tile::LoadOp load, const Chip &chip);
inline bool canCopyThroughPointers(tile::LoadOp load, const Chip &chip) {
  return bool(getCopyAccess(load, chip));
}
/// Whether masked elements are what a copy makes them.
bool fillsWithZeros(tile::LoadOp load);

/// Null for a load that goes straight to registers.
block::TransferAttr getTransfer(mlir::Operation *load);
/// Whether a loop can spare the slot that a product in flight still reads.
bool canSpareSlot(block::ChannelKind kind, unsigned slots);
/// The op of its block before which a load's tile must have arrived.
mlir::Operation *findDeadline(tile::LoadOp load);

} // namespace tegula

#endif
