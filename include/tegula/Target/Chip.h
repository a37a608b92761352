// A chip as data: its limits, its features and its matrix instructions.

#ifndef TEGULA_TARGET_CHIP_H
#define TEGULA_TARGET_CHIP_H

#include "tegula/Layout/Layout.h"

#include "llvm/ADT/StringRef.h"

#include <memory>
#include <string>
#include <vector>

namespace llvm {
class IRBuilderBase;
} // namespace llvm

namespace tegula {

class InstructionSet;

/// Registers move between groups of this many warps.
constexpr unsigned kGroupWarps = 4;

/// A step along one dimension of `M x K` times `K x N`.
struct MatrixStep {
  enum Dimension : uint8_t { M, N, K };
  Dimension dimension;
  unsigned length;
};

/// The share of a matrix that each thread gives to one instruction: a step per
/// bit of the element's, the lane's and the warp's number.
struct Fragment {
  std::vector<MatrixStep> elements;
  std::vector<MatrixStep> lanes;
  std::vector<MatrixStep> warps;
};

enum class MatrixType : uint8_t {
  F16,
  BF16,
  TF32,
  F32,
  F64,
  F8,
  F8Fnuz,
  I8,
  I32
};

struct MatrixInstruction {
  std::string name;
  MatrixType operands;
  MatrixType sum;
  unsigned m, n, k;
  Fragment a, b, c;
  /// If not zero, the instruction is asynchronous, reads B (and A, if wanted)
  /// from shared memory, and covers any `n` up to this.
  unsigned asyncMaxN = 0;
  /// Whether operands in shared memory may be contiguous along M or N.
  bool transposes = false;

  bool isAsync() const { return asyncMaxN != 0; }
};

struct Chip {
  std::string name;
  /// Orders the chips of one vendor.
  unsigned generation;
  unsigned warpSize;
  unsigned maxThreads;
  unsigned sharedBytesPerBlock;
  unsigned sharedBytesPerMultiprocessor;
  unsigned registersPerMultiprocessor;
  unsigned warpsPerMultiprocessor;
  unsigned blocksPerMultiprocessor;
  bool loadsMatrices;
  bool storesMatrices;
  /// Copies from global to shared memory without passing through registers.
  bool copiesAsync;
  /// Has a copy engine for boxes of arrays, barriers in shared memory, and can
  /// move registers between warps.
  bool copiesBoxes;
  /// Blocks can form clusters, and reach each other's shared memory.
  bool hasClusters;
  /// If not zero, an access to an argument is cheaper when all of its storage
  /// is at most this many bytes away.
  unsigned nearBytes;
  /// Best first.
  std::vector<MatrixInstruction> matrixInstructions;
  std::unique_ptr<InstructionSet> (*createInstructionSet)(
      const Chip &, llvm::IRBuilderBase &);

  const MatrixInstruction *findInstruction(llvm::StringRef name) const;
};

llvm::ArrayRef<Chip> getChips();
const Chip &getDefaultChip();
const Chip *findChip(llvm::StringRef name);

} // namespace tegula

#endif
