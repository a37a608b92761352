// The instructions behind each optional feature of a `Chip`.

#ifndef TEGULA_TARGET_CAPABILITIES_H
#define TEGULA_TARGET_CAPABILITIES_H

#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Runtime/LaunchPlan.h"
#include "tegula/Target/Chip.h"

#include "llvm/IR/IRBuilder.h"

namespace tegula {

using Values = llvm::SmallVector<llvm::Value *, 4>;
using ValueList = llvm::ArrayRef<llvm::Value *>;

struct GlobalAccess {
  llvm::Value *pointer;
  /// Null for always.
  llvm::Value *mask = nullptr;
  tile::CachePolicy cache = tile::CachePolicy::Default;
  tile::Eviction eviction = tile::Eviction::Normal;
  bool isVolatile = false;
  /// If not null, a parameter from which `pointer` is within `Chip::nearBytes`.
  llvm::Value *base = nullptr;
};

/// The element types of a product.
struct ProductTypes {
  mlir::Type a, b, accumulator;
};

/// Where an asynchronous product finds an operand in shared memory.
struct BufferOperand {
  /// Of the first element, before swizzling; `offset` bytes are still to add.
  llvm::Value *address;
  unsigned offset;
  unsigned rowBytes;
  unsigned bytesBetweenBoxes;
  /// Whether rows run along M or N, not along K.
  bool isTransposed;
};

/// Moves small matrices between shared memory and registers.
class MatrixMoves {
public:
  virtual ~MatrixMoves() = default;

  virtual Values loadMatrices(llvm::Value *pointer, unsigned count,
                              unsigned elementBytes, bool transposed) = 0;
  virtual void storeMatrices(llvm::Value *pointer, ValueList words,
                             bool transposed) = 0;
};

/// Products that read shared memory while the warps go on.
class AsyncProducts {
public:
  virtual ~AsyncProducts() = default;

  /// Comes before a batch of products, and after whatever computes `words`.
  virtual Values beginProducts(ValueList words) = 0;
  /// `a` is words in registers, or empty for `sharedA`. With no `accumulator`,
  /// the product starts from zero. Accumulators are `f32`s or words.
  virtual Values startProduct(const MatrixInstruction &instruction,
                              const ProductTypes &types, unsigned n,
                              ValueList a, const BufferOperand &sharedA,
                              const BufferOperand &b,
                              ValueList accumulator) = 0;
  virtual void commitProducts() = 0;
  virtual Values awaitProducts(unsigned pendingBatches, ValueList accumulator,
                               ValueList held) = 0;
};

/// One instruction of a product in tensor memory. Addresses there are `i32`s.
struct TensorProduct {
  const MatrixInstruction &instruction;
  ProductTypes types;
  unsigned n;
  llvm::Value *accumulator, *accumulates;
  /// Null for `sharedA`.
  llvm::Value *a;
  BufferOperand sharedA, b;
  /// Of A and B, or none; and the first byte to take of each word.
  Values scales;
  unsigned scaleByte;
};

/// A memory for accumulators, and the products that one thread starts on it.
class TensorMemory {
public:
  virtual ~TensorMemory() = default;

  /// By one warp, once. The address is written to `slot`. With `forPair`, all
  /// later products and commits serve both blocks of a cluster.
  virtual void allocate(llvm::Value *slot, unsigned columns, bool forPair) = 0;
  virtual void free(llvm::Value *address, unsigned columns) = 0;
  /// These move a warp's fragments of 16 rows, of the accumulator or of A.
  virtual Values loadFragments(llvm::Value *address, unsigned words) = 0;
  virtual void storeFragments(llvm::Value *address, ValueList words,
                              bool isOperand) = 0;
  virtual void waitForMoves(bool areLoads) = 0;
  /// No barrier orders these instructions without a fence on each side.
  virtual void fence(bool isBeforeBarrier) = 0;
  /// Copies 4 scales for each of 128 rows, ahead of the next product.
  virtual void copyScales(llvm::Value *address, llvm::Value *from,
                          unsigned offset) = 0;
  virtual void startProduct(const TensorProduct &product) = 0;
  /// Arrives when all that this thread has started is done.
  virtual void commit(llvm::Value *barrier) = 0;
};

/// Copies by single threads, from global to shared memory.
class AsyncCopies {
public:
  virtual ~AsyncCopies() = default;

  /// Where the access's mask is false, zeros are written; where `active` is,
  /// nothing. If the chip copies whole warps, `to` is for the first lane.
  virtual void copy(const GlobalAccess &from, llvm::Value *to, unsigned bytes,
                    llvm::Value *active) = 0;
  virtual void commitCopies() = 0;
  virtual void waitForCopies(unsigned pendingGroups) = 0;
};

/// Copies of whole boxes, which a tensor map describes.
class Tma {
public:
  virtual ~Tma() = default;

  /// In a cluster of two: whether a box goes to both blocks, or stays in this
  /// one while its barrier may be the other's.
  enum class Reach : uint8_t { Own, Both, Pair };

  /// Makes ordinary accesses to shared or global memory visible to the
  /// asynchronous units.
  virtual void fenceForAsyncReads(bool isGlobal = false) = 0;
  virtual void prefetchMap(llvm::Value *map) = 0;
  virtual void loadBox(llvm::Value *map, ValueList origin, llvm::Value *to,
                       llvm::Value *barrier, Reach reach) = 0;
  /// `origin` is a column and four rows.
  virtual void gatherRows(llvm::Value *map, ValueList origin, llvm::Value *to,
                          llvm::Value *barrier) = 0;
  virtual void storeBox(llvm::Value *map, ValueList origin,
                        llvm::Value *from) = 0;
  virtual void commitBoxStores() = 0;
  /// Waits until all but the newest groups have been read from shared memory,
  /// or have even arrived.
  virtual void waitForBoxStores(unsigned pendingGroups, bool untilWritten) = 0;
};

/// Barriers in shared memory, whose phase flips when all have arrived and all
/// announced bytes have landed.
class Mbarriers {
public:
  virtual ~Mbarriers() = default;

  /// True in one lane of the warp.
  virtual llvm::Value *electLane() = 0;
  virtual void initBarrier(llvm::Value *barrier, unsigned arrivals,
                           llvm::Value *active = nullptr) = 0;
  virtual void arrive(llvm::Value *barrier, llvm::Value *active) = 0;
  virtual void arriveExpecting(llvm::Value *barrier, unsigned bytes) = 0;
  virtual void arriveAfterCopies(llvm::Value *barrier) = 0;
  virtual void waitForPhase(llvm::Value *barrier, llvm::Value *parity) = 0;
};

/// What warp specialisation needs.
class WarpGroups {
public:
  virtual ~WarpGroups() = default;

  /// A barrier for some of a block's threads; `id` is not zero.
  virtual void syncGroup(unsigned id, unsigned threads) = 0;
  virtual void setRegisters(unsigned count, bool grows) = 0;
};

/// Blocks that run together, and reach each other's shared memory.
class Clusters {
public:
  virtual ~Clusters() = default;

  virtual llvm::Value *getClusterRank() = 0;
  /// Unless `ordersMemory`, this only tells that all blocks have come so far,
  /// and have set up their barriers.
  virtual void syncCluster(bool ordersMemory) = 0;
  /// As `storeShared` and `arrive`, in the block of the cluster with that rank.
  /// A store's bytes count towards `barrier` there, unless that is null.
  virtual void storeInBlock(llvm::Value *rank, llvm::Value *pointer,
                            ValueList words, llvm::Value *mask,
                            llvm::Value *barrier) = 0;
  virtual void arriveInBlock(llvm::Value *rank, llvm::Value *barrier,
                             llvm::Value *active) = 0;
};

/// Launches of one kernel by another, and launch control.
class DeviceLaunches {
public:
  virtual ~DeviceLaunches() = default;

  /// Queues a grid that runs when this one has ended. False if that failed.
  virtual llvm::Value *launch(llvm::Function &kernel, const LaunchPlan &plan,
                              ValueList grid, ValueList arguments) = 0;
  /// Asks that a block of this grid not start. The answer's bytes count towards
  /// `barrier`.
  virtual void cancelBlock(llvm::Value *answer, llvm::Value *barrier) = 0;
  virtual llvm::Value *readCanceledBlock(llvm::Value *answer,
                                         llvm::Value *otherwise) = 0;
};

} // namespace tegula

#endif
