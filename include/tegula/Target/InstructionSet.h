// All that lowering asks of a vendor. Each method emits LLVM IR at the
// builder's position. A *word* is an integer that holds one element or several.

#ifndef TEGULA_TARGET_INSTRUCTIONSET_H
#define TEGULA_TARGET_INSTRUCTIONSET_H

#include "tegula/Target/Capabilities.h"

namespace tegula {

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
  virtual llvm::Value *readClock(bool isSteady) = 0;
  /// Tells the assembler that all lanes hold the same word.
  virtual llvm::Value *makeUniform(llvm::Value *word) = 0;

  virtual void syncBlock() = 0;
  virtual void syncWarp() = 0;
  virtual void prioritize(unsigned priority) {}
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
  /// For a function of `tile.call` that is an instruction here; else null.
  virtual llvm::Value *callInstruction(llvm::StringRef name,
                                       ValueList operands) {
    return nullptr;
  }
  /// The math library's symbol for a function named as in C.
  virtual std::string getMathSymbol(llvm::StringRef name) = 0;

  /// Takes and gives elements, in the order of the instruction's fragments.
  virtual Values multiply(const MatrixInstruction &instruction,
                          const ProductTypes &types, ValueList a, ValueList b,
                          ValueList c, ValueList aScales = {},
                          ValueList bScales = {}) = 0;

  /// The arguments have been widened as for C's `printf`.
  virtual void print(llvm::StringRef format, ValueList arguments) = 0;
  virtual void fail(llvm::StringRef message, llvm::StringRef file,
                    unsigned line) = 0;

  // Each is null unless the vendor has chips with that feature.
  std::unique_ptr<MatrixMoves> matrixMoves;
  std::unique_ptr<AsyncProducts> asyncProducts;
  std::unique_ptr<TensorMemory> tensorMemory;
  std::unique_ptr<AsyncCopies> asyncCopies;
  std::unique_ptr<Tma> tma;
  std::unique_ptr<Mbarriers> mbarriers;
  std::unique_ptr<WarpGroups> warpGroups;
  std::unique_ptr<Clusters> clusters;
  std::unique_ptr<DeviceLaunches> launches;
};

} // namespace tegula

#endif
