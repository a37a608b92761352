// All that lowering asks of a vendor. Each method emits LLVM IR at the
// builder's position. A *word* is an integer that holds one element or several.

#ifndef TEGULA_TARGET_INSTRUCTIONSET_H
#define TEGULA_TARGET_INSTRUCTIONSET_H

#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Runtime/LaunchPlan.h"
#include "tegula/Target/Chip.h"

#include "llvm/IR/IRBuilder.h"

namespace tegula {

using Values = llvm::SmallVector<llvm::Value *, 4>;
using ValueList = llvm::ArrayRef<llvm::Value *>;

constexpr unsigned kGlobalAddressSpace = 1;
constexpr unsigned kSharedAddressSpace = 3;

/// Declares the function, if the module does not know it yet.
llvm::CallInst *callByName(llvm::IRBuilderBase &ir, llvm::StringRef name,
                           llvm::Type *result, ValueList arguments);

/// Words of 32 bits, of 64 for elements that wide, or one narrower word.
Values packWords(llvm::IRBuilderBase &ir, ValueList elements);
Values unpackWords(llvm::IRBuilderBase &ir, ValueList words,
                   llvm::Type *element);
/// Reuses the vector that the elements came from, if there is one.
llvm::Value *packVector(llvm::IRBuilderBase &ir, ValueList elements);
Values unpackVector(llvm::IRBuilderBase &ir, llvm::Value *vector);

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
  mlir::Type a, b, sum;
};

/// Where an asynchronous product finds a factor in shared memory.
struct SharedFactor {
  /// Of the first element, before swizzling; `offset` bytes are still to add.
  llvm::Value *address;
  unsigned offset;
  unsigned rowBytes;
  unsigned bytesBetweenBoxes;
  /// Whether rows run along M or N, not along K.
  bool isTransposed;
};

class Extensions;

class InstructionSet {
public:
  virtual ~InstructionSet() = default;

  /// Gives a module its target, and a function the attributes of a kernel. Its
  /// last parameters are the plan's tensor maps. Zero registers means any.
  virtual void prepareModule(llvm::Module &module) = 0;
  virtual void prepareKernel(llvm::Function &kernel, const LaunchPlan &plan,
                             unsigned maxRegisters) = 0;

  virtual llvm::Value *getThreadId() = 0;
  virtual llvm::Value *getBlockId(unsigned axis) = 0;
  virtual llvm::Value *getGridSize(unsigned axis) = 0;
  /// Tells the assembler that all lanes hold the same word.
  virtual llvm::Value *makeUniform(llvm::Value *word) = 0;

  virtual void syncBlock() = 0;
  virtual void syncWarp() = 0;
  virtual llvm::Value *shuffle(llvm::Value *word, llvm::Value *lane) = 0;
  virtual llvm::Value *shuffleXor(llvm::Value *word, unsigned laneMask) = 0;

  /// Where the mask is false, the words of `fill` come back.
  virtual Values load(const GlobalAccess &access, ValueList fill) = 0;
  virtual void store(const GlobalAccess &access, ValueList words) = 0;
  virtual void storeShared(llvm::Value *pointer, ValueList words,
                           llvm::Value *mask) = 0;
  /// The most elements that one atomic instruction updates.
  virtual unsigned getAtomicWidth(tile::AtomicOp op) = 0;
  /// Takes and gives elements. It may give none if the op is not awaited.
  virtual Values update(tile::AtomicOp op, tile::Ordering ordering,
                        const GlobalAccess &access, ValueList elements,
                        llvm::Value *expected) = 0;
  virtual void fence(tile::Scope scope) = 0;

  /// Converts two floats, to or from 8 bits or towards zero. Empty if there is
  /// no instruction for that. An 8-bit float is an `i8`.
  virtual Values convertPair(ValueList pair, mlir::Type from, mlir::Type to,
                             bool towardZero) = 0;
  /// `word & mask ^ pattern`, in one instruction if there is one.
  virtual llvm::Value *maskAndFlip(llvm::Value *word, uint32_t mask,
                                   uint32_t pattern) = 0;
  /// Truncates and saturates, with zero for NaN. Null unless that is faster
  /// than LLVM's own way.
  virtual llvm::Value *convertToInteger(llvm::Value *value, llvm::Type *type,
                                        bool isSigned) {
    return nullptr;
  }
  /// A fast `f32` form of `exp2`, `sqrt`, `rsqrt`, `rcp` or `div`; else null.
  /// Only `div` and `subnormal_exp2` keep subnormal numbers.
  virtual llvm::Value *approximate(llvm::StringRef name,
                                   ValueList operands) = 0;
  /// The math library's symbol for a function named as in C.
  virtual std::string getMathSymbol(llvm::StringRef name) = 0;

  /// Takes and gives elements, in the order of the instruction's fragments.
  virtual Values multiply(const MatrixInstruction &instruction,
                          const ProductTypes &types, ValueList a, ValueList b,
                          ValueList c) = 0;

  /// The arguments have been widened as for C's `printf`.
  virtual void print(llvm::StringRef format, ValueList arguments) = 0;
  virtual void fail(llvm::StringRef message, llvm::StringRef file,
                    unsigned line) = 0;

  /// Null for a chip that has none of the features that need them.
  virtual Extensions *getExtensions() { return nullptr; }
};

/// The instructions behind the optional features of `Chip`.
class Extensions {
public:
  virtual ~Extensions() = default;

  virtual Values loadMatrices(llvm::Value *pointer, unsigned count,
                              bool transposed) = 0;
  virtual void storeMatrices(llvm::Value *pointer, ValueList words,
                             bool transposed) = 0;

  /// Where the access's mask is false, zeros are written; where `active` is,
  /// nothing.
  virtual void copy(const GlobalAccess &from, llvm::Value *to, unsigned bytes,
                    llvm::Value *active) = 0;
  virtual void commitCopies() = 0;
  virtual void waitForCopies(unsigned pendingGroups) = 0;
  /// Makes ordinary writes to shared memory visible to the asynchronous units.
  virtual void fenceForAsyncReads() = 0;

  /// A barrier for some of a block's threads; `id` is not zero.
  virtual void syncGroup(unsigned id, unsigned threads) = 0;
  virtual void setRegisters(unsigned count, bool grows) = 0;
  /// True in one lane of the warp.
  virtual llvm::Value *electLane() = 0;

  // Barriers in shared memory, whose phase flips when all have arrived and all
  // announced bytes have landed.
  virtual void initBarrier(llvm::Value *barrier, unsigned arrivals,
                           llvm::Value *active = nullptr) = 0;
  virtual void arrive(llvm::Value *barrier, llvm::Value *active) = 0;
  virtual void arriveExpecting(llvm::Value *barrier, unsigned bytes) = 0;
  virtual void arriveAfterCopies(llvm::Value *barrier) = 0;
  virtual void waitForPhase(llvm::Value *barrier, llvm::Value *parity) = 0;

  virtual void prefetchMap(llvm::Value *map) = 0;
  virtual void loadBox(llvm::Value *map, ValueList origin, llvm::Value *to,
                       llvm::Value *barrier, bool forBothBlocks) = 0;
  virtual void storeBox(llvm::Value *map, ValueList origin,
                        llvm::Value *from) = 0;
  virtual void commitBoxStores() = 0;
  /// Waits until all but the newest groups have been read from shared memory,
  /// or have even arrived.
  virtual void waitForBoxStores(unsigned pendingGroups, bool untilWritten) = 0;

  /// Queues a grid that runs when this one has ended. False if that failed.
  virtual llvm::Value *launch(llvm::Function &kernel, const LaunchPlan &plan,
                              ValueList grid, ValueList arguments) = 0;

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

  /// Comes before a batch of products, and after whatever computes `words`.
  virtual Values beginProducts(ValueList words) = 0;
  /// `a` is words in registers, or empty for `sharedA`. With no `sum`, the
  /// product starts from zero. Sums are `f32`s or words.
  virtual Values startProduct(const MatrixInstruction &instruction,
                              const ProductTypes &types, unsigned n,
                              ValueList a, const SharedFactor &sharedA,
                              const SharedFactor &b, ValueList sum) = 0;
  virtual void commitProducts() = 0;
  virtual Values awaitProducts(unsigned pendingBatches, ValueList sum,
                               ValueList held) = 0;
};

} // namespace tegula

#endif
