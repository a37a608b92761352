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
/// A thread has a multiple of this many.
constexpr unsigned kRegisterGrain = 8;
/// Tensor memory has this many columns of 128 words.
constexpr unsigned kTensorMemoryColumns = 512;

/// TMA gathers this many rows at a time.
constexpr unsigned kGatheredRows = 4;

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
  /// Pairs of e2m1. Each counts as one element.
  F4,
  I8,
  I32
};

/// The scales that an instruction applies to groups of elements along K.
struct BlockScales {
  /// The elements in a group; zero if there are no scales.
  unsigned group = 0;
  /// Whether they are e8m0, not e4m3.
  bool arePowers = true;
  /// Steps along K count groups.
  Fragment a, b;
};

struct MatrixInstruction {
  std::string name;
  MatrixType operands;
  MatrixType accumulator;
  unsigned m, n, k;
  Fragment a, b, c;
  /// If not zero, the instruction is asynchronous, reads B (and A, if wanted)
  /// from shared memory, and covers any `n` up to this.
  unsigned asyncMaxN = 0;
  /// Whether operands in shared memory may be contiguous along M or N.
  bool transposes = false;
  /// Whether the accumulator is there, and an A that is not in shared memory.
  /// The fragments are then those of loads and stores.
  bool usesTensorMemory = false;
  BlockScales scales;

  bool isAsync() const { return asyncMaxN != 0; }
};

/// What the model knows of a chip's speed. Rates are for one multiprocessor and
/// one cycle, and times are in cycles.
struct Rates {
  unsigned multiprocessors;
  unsigned megahertz;
  /// Of 16-bit operands. Narrower ones go faster in proportion.
  double tensorFlops;
  /// The share of that which instructions of single warps reach.
  double warpTensorShare = 1;
  /// Lanes that start an ordinary instruction, and a special function.
  double lanes = 128, specialLanes = 16;
  double sharedBytes = 128;
  double dramBytes, cacheBytes;
  double memoryLatency;
  /// The least time between the starts of two blocks; zero if it is not known.
  double cyclesPerBlock = 0;
  /// Whether these were fitted to timings of the chip, not just looked up.
  bool areMeasured = false;
};

struct Chip {
  std::string name;
  /// Orders the chips of one vendor.
  unsigned generation;
  unsigned warpSize;
  unsigned maxThreads;
  unsigned sharedBytesPerBlock;
  unsigned sharedBytesPerMultiprocessor;
  /// What the chip itself keeps for each block.
  unsigned reservedSharedBytes;
  unsigned registersPerMultiprocessor;
  unsigned registersPerThread;
  unsigned warpsPerMultiprocessor;
  unsigned blocksPerMultiprocessor;
  /// Each has its own warps, and its share of the registers.
  unsigned schedulers = 4;
  bool loadsMatrices;
  bool storesMatrices;
  /// Copies from global to shared memory without passing through registers.
  bool copiesAsync;
  /// Those copies put the vectors of a warp's lanes one after another, and are
  /// counted one by one, not in groups.
  bool copiesWholeWarps;
  /// The most that they move for a lane.
  unsigned copyBytes = 16;
  /// Of shared memory.
  unsigned banks = 32;
  /// A warp can ask its scheduler to prefer it.
  bool hasPriorities;
  /// One instruction widens a pair of e2m1 numbers, and scales them.
  bool decodesPairs;
  /// Barriers in shared memory, which copies can signal.
  bool hasMbarriers;
  /// A unit that copies boxes of strided arrays.
  bool hasTma;
  /// It can also copy four rows from anywhere in such an array.
  bool gathersRows;
  /// Groups of warps can hand registers to each other.
  bool movesRegisters;
  /// A kernel can launch another.
  bool launchesKernels;
  /// Launch control: a block can take the place of one that has not started.
  bool cancelsBlocks;
  /// Blocks can form clusters, and reach each other's shared memory.
  bool hasClusters;
  /// If not zero, an access to an argument is cheaper when all of its storage
  /// is at most this many bytes away.
  unsigned nearBytes;
  Rates rates;
  /// Best first.
  std::vector<MatrixInstruction> matrixInstructions;
  std::unique_ptr<InstructionSet> (*createInstructionSet)(
      const Chip &, llvm::IRBuilderBase &);

  /// The most that each thread can have, with so many warps on a
  /// multiprocessor.
  unsigned getRegisterLimit(unsigned warps) const;
  /// The most that each of so many blocks on a multiprocessor can have.
  unsigned getSharedLimit(unsigned resident) const;
  /// How many such blocks a multiprocessor holds.
  unsigned countResident(unsigned warps, unsigned registers,
                         unsigned sharedBytes) const;
  const MatrixInstruction *findInstruction(llvm::StringRef name) const;
};

llvm::ArrayRef<Chip> getChips();
const Chip &getDefaultChip();
const Chip *findChip(llvm::StringRef name);

} // namespace tegula

#endif
