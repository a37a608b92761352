// Layouts in shared memory, and the instructions that move tiles through it.

#ifndef TEGULA_LAYOUT_SHAREDMEMORY_H
#define TEGULA_LAYOUT_SHAREDMEMORY_H

#include "tegula/Layout/Layout.h"

#include <optional>

namespace tegula {

/// The arrangement that matrix units and TMA read. The tile is cut
/// along `innerAxis` into boxes whose rows have `rowBytes`; within a box, the
/// 16-byte pieces of a row are permuted by bits 7 and up of the address.
struct SwizzledBoxes {
  unsigned innerAxis;
  unsigned rowBytes;

  /// The widest rows that the tile allows, and that divide `covered` elements.
  static SwizzledBoxes widest(const Axes &axes, unsigned innerAxis,
                              unsigned elementBytes, unsigned covered = 0);
  static std::optional<SwizzledBoxes>
  match(const LinearMap &memory, const Axes &axes, unsigned elementBytes);

  /// Chips with 64 banks get a permutation that only threads can follow.
  LinearMap getLayout(const Axes &axes, unsigned elementBytes,
                      unsigned banks = 32) const;
  /// The offsets before the permutation, which is how hardware is addressed.
  LinearMap getUnswizzled(const Axes &axes, unsigned elementBytes) const;
};

/// How a warp moves its registers to or from shared memory.
struct SharedAccess {
  enum class Kind : uint8_t { Vector, Matrix, TransposedMatrix };
  Kind kind = Kind::Vector;
  /// The elements that one instruction moves, in its order.
  Bases moved;
  /// For each bit of a lane's number, the element whose address it adds.
  Bases addressed;

  /// The access with the fewest instructions. `matrices` allows those that move
  /// 8 x 8 matrices.
  static SharedAccess choose(const RegisterLayout &layout,
                             const LinearMap &memory, unsigned elementBytes,
                             bool matrices);

  /// The lane bits that are served in one pass over the banks.
  llvm::ArrayRef<Index> getPhase(unsigned elementBytes) const;
  /// How many passes a phase takes: one, without bank conflicts.
  unsigned countPasses(const LinearMap &memory, unsigned elementBytes) const;
};

/// The cheapest way from one layout to another.
struct Conversion {
  enum class Kind : uint8_t {
    /// Every thread already holds what it needs.
    Select,
    Shuffle,
    /// Through shared memory, each warp on its own.
    WarpExchange,
    BlockExchange,
  };
  Kind kind;
  /// For shuffles: the elements that travel together in one word.
  Bases packed;
  /// For exchanges: the scratch layout. It ignores the bits in `rounds`, whose
  /// elements take turns.
  LinearMap scratch;
  Index rounds = 0;
  unsigned scratchBytes = 0;

  static Kind classify(const RegisterLayout &from, const RegisterLayout &to,
                       unsigned elementBytes);
  /// `run`, if not empty, is what to keep together in scratch memory. To fit
  /// into `room` bytes, even threads take turns.
  static Conversion plan(const RegisterLayout &from, const RegisterLayout &to,
                         unsigned elementBytes, bool storesMatrices,
                         bool loadsMatrices, llvm::ArrayRef<Index> run = {},
                         unsigned room = ~0U);
};

} // namespace tegula

#endif
