// Layouts as people write them down: shapes with strides, and swizzles.

#ifndef TEGULA_LAYOUT_STRIDED_H
#define TEGULA_LAYOUT_STRIDED_H

#include "llvm/ADT/ArrayRef.h"

#include <cstdint>
#include <vector>

namespace tegula {

/// The first mode of an index varies fastest, and the last takes what is left.
struct StridedLayout {
  std::vector<int64_t> shape, strides;

  int64_t operator()(int64_t index) const;
};

/// XORs `bits` bits of an offset onto those `shift` places lower, or higher if
/// that is negative. The `base` lowest bits stay as they are.
struct Swizzle {
  unsigned bits, base;
  int shift;

  int64_t operator()(int64_t offset) const;
};

constexpr unsigned kBankBytes = 4;
/// Shared memory serves one word of each bank at a time.
constexpr unsigned kPassBytes = 128;

/// The lanes that are served together, when each moves `laneBytes`.
unsigned countLanesInPhase(unsigned laneBytes);
/// The passes over the banks, beyond one a phase, in which a warp moves
/// `laneBytes` at each of `addresses`. Lanes that name one word share it.
unsigned countBankConflicts(llvm::ArrayRef<int64_t> addresses,
                            unsigned laneBytes);

} // namespace tegula

#endif
