// The boxes that `cp.async.bulk.tensor` copies.

#ifndef TEGULA_NVIDIA_TENSORMAP_H
#define TEGULA_NVIDIA_TENSORMAP_H

#include "Machine.h"

namespace tegula::simulator::nvidia {

/// Encodes the plan's maps, within the driver's limits, as parameters.
void addTensorMaps(Launch &launch);

/// Permutes the 16-byte pieces of rows that are `rowBytes` long.
constexpr uint64_t swizzle(uint64_t address, unsigned rowBytes) {
  return rowBytes ? address ^ (address >> 3 & (rowBytes - 16)) : address;
}

/// Up to 16 bytes of a box. Those past `validBytes` lie outside the array.
struct Piece {
  uint64_t shared;
  uint64_t global;
  unsigned validBytes;
};
constexpr unsigned kPieceBytes = 16;

/// With `gathers`, the origin is a column and four rows.
std::vector<Piece> cutBox(Warp &warp, unsigned lane, uint64_t mapAddress,
                          llvm::ArrayRef<int32_t> origin, uint64_t shared,
                          bool gathers);

} // namespace tegula::simulator::nvidia

#endif
