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

enum class Matrix : uint8_t { A, B, C };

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
  mlir::Value getOperand(Matrix matrix) const {
    return op->getOperand(unsigned(matrix));
  }
  /// Whether the instruction reads A or B from shared memory.
  bool readsShared(Matrix matrix) const {
    return matrix == Matrix::A ? sharesLhs : isAsync();
  }
  /// Whether multiply-adds take A and B from buffers, a part at a time, since
  /// a thread's share of them is too large to hold.
  bool readsInParts() const;
  /// From the result's elements to the first that they need of A or B.
  LinearMap getRelation(Matrix matrix) const;
  /// The layout in which it takes A or B from registers.
  RegisterLayout getOperandLayout(Matrix matrix) const;
  /// Whether the instruction can take these types and shapes, in this layout.
  bool suitsInstruction() const;
  /// The 32-bit registers that a thread spends on A, B or the accumulator.
  unsigned countRegisters(Matrix matrix) const;

  mlir::Operation *op;
  /// Null for multiply-adds.
  const MatrixInstruction *instruction;
  /// Of the result.
  mlir::Type tile;
  RegisterLayout layout;
  bool sharesLhs;
};

/// A or B of an asynchronous product, as a rearrangement of another tile.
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
  bool mayTranspose;
};

/// The element that follows the first in the memory that an operand is computed
/// from, element by element; zero if there is no such memory.
Index findNeighbour(mlir::Value operand);

} // namespace tegula

#endif
