// Calls through which a kernel's LLVM IR tells the simulator what the source
// meant. They are dropped before a GPU's code is made.

#ifndef TEGULA_SIMULATOR_MARKERS_H
#define TEGULA_SIMULATOR_MARKERS_H

#include "llvm/ADT/StringRef.h"

namespace tegula {

constexpr llvm::StringLiteral kMarkerPrefix = "tegula.marker.";

/// Comes before the instructions of one atomic op, with its class, and after
/// them, with zero. Ops of one commuting class may change places.
constexpr llvm::StringLiteral kAtomicMarker = "tegula.marker.atomic";
constexpr unsigned kOrderedAtomic = 1, kFirstCommutingClass = 2;

/// In a block that runs several programs, starts each. It takes the program's
/// number in the user's grid, along x first.
constexpr llvm::StringLiteral kProgramMarker = "tegula.marker.program";

/// Takes a `Promise`, the warps that hold the tile, the step between neighbours
/// that count up, and the rank. Then for each axis its extent, how much of that
/// is not padding, and the promised number. Then for each of the thread's
/// elements its row-major index and its value.
constexpr llvm::StringLiteral kPromiseMarker = "tegula.marker.promise";
enum class Promise : uint8_t {
  MultipleOf,
  Contiguous,
  Constant,
  EachMultipleOf,
  True
};

} // namespace tegula

#endif
