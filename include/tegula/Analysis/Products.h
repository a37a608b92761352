// Matrix products: the instructions that can serve them, and the layouts that
// those ask for.

#ifndef TEGULA_ANALYSIS_PRODUCTS_H
#define TEGULA_ANALYSIS_PRODUCTS_H

#include "tegula/Analysis/Settings.h"

namespace tegula {

/// The name of a product by ordinary multiply-adds.
constexpr llvm::StringLiteral kScalarProduct = "fma";

/// What an asynchronous instruction needs beside its accumulator.
constexpr unsigned kSpareRegisters = 32;

/// In the order of a product's operands.
enum class Matrix : uint8_t { A, B, C, AScales, BScales };
inline bool isScales(Matrix matrix) { return matrix > Matrix::C; }

/// Scales go to tensor memory in tiles of so many rows and groups.
constexpr unsigned kScaleTileRows = 128, kScaleTileGroups = 4;

/// The rows of the chip's table for a dot's types, best first.
llvm::SmallVector<const MatrixInstruction *>
listInstructions(tile::DotOp dot, const Chip &chip, tile::Precision precision);
inline auto listInstructions(tile::DotOp dot, const Chip &chip) {
  return listInstructions(dot, chip, dot.getPrecision());
}

/// The element of a matrix that a step leads to. A step past its edge, or along
/// the dimension that it lacks, leads nowhere: threads then hold copies.
Index follow(MatrixStep step, Matrix matrix, const Axes &axes);
Bases follow(llvm::ArrayRef<MatrixStep> steps, Matrix matrix, const Axes &axes);

/// A dot that has been planned, or a `multiply` or `start_multiply`.
struct Product {
  static std::optional<Product> match(mlir::Operation *op, const Chip &chip);

  bool isAsync() const { return instruction && instruction->isAsync(); }
  bool usesTensorMemory() const {
    return instruction && instruction->usesTensorMemory;
  }
  /// Of an operand: two if they have four bits.
  unsigned getNumbersPerElement() const {
    return instruction && instruction->operands == MatrixType::F4 ? 2 : 1;
  }
  /// All operands but the addend.
  llvm::SmallVector<Matrix, 4> getInputs() const;
  mlir::Value getOperand(Matrix matrix) const {
    return op->getOperand(unsigned(matrix));
  }
  /// Whether the instruction reads an input from shared memory.
  bool readsShared(Matrix matrix) const {
    return matrix == Matrix::A ? sharesLhs : isAsync();
  }
  /// Whether multiply-adds take A and B from buffers, a part at a time, since
  /// a thread's share of them is too large to hold.
  bool readsInParts() const;
  /// From the result's elements to the first that they need of an input.
  LinearMap getRelation(Matrix matrix) const;
  /// The layout in which it takes an input from registers.
  RegisterLayout getOperandLayout(Matrix matrix) const;
  /// Whether the instruction can take these types and shapes, in this layout.
  bool suitsInstruction() const;
  /// The 32-bit registers that a thread spends on A, B or the accumulator.
  unsigned countRegisters(Matrix matrix) const;
  /// The columns of tensor memory that an operand takes, and that all do.
  unsigned countColumns(Matrix matrix) const;
  unsigned countColumns() const;

  mlir::Operation *op;
  /// Null for multiply-adds.
  const MatrixInstruction *instruction;
  /// Of the result.
  mlir::Type tile;
  RegisterLayout layout;
  bool sharesLhs;
};

/// Whether any product within `scope` does.
bool usesTensorMemory(mlir::Operation *scope, const Chip &chip);
/// Whether a role of its own is to start the products around `op`.
bool hasMultiplier(mlir::Operation *op);
/// Whether tensor memory, if they need any, could hold all of a block's own
/// products at once.
bool fitsTensorMemory(mlir::Block &block, const Chip &chip);

/// An input of an asynchronous product, as a rearrangement of another tile.
struct SharedOperand {
  SharedOperand(mlir::Value operand, Matrix matrix,
                const MatrixInstruction &instruction);

  /// Whether the instruction can read it from a buffer that holds `source`.
  bool isReadableFrom(const LinearMap &memory) const;
  /// A layout for such a buffer.
  LinearMap chooseLayout() const;

  mlir::Value operand, source;
  /// From the operand's elements to the source's.
  LinearMap relation;
  unsigned depthAxis;
  bool mayTranspose, isScales;
};

/// The element that follows the first in the memory that an operand is computed
/// from, element by element; zero if there is no such memory.
Index findNeighbour(mlir::Value operand);

} // namespace tegula

#endif
