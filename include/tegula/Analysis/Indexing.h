// The `i32` arithmetic that is exact in a launch with a large array: whatever
// leads to an address, a mask, a loop's bounds or a branch, except for hashes.
//
// Sums, products, left shifts and bit operations have the same low 32 bits
// either way. So only the other ops, which *read high bits*, need a rule: they
// see the exact value of an index, and the wrapped value of a hash.

#ifndef TEGULA_ANALYSIS_INDEXING_H
#define TEGULA_ANALYSIS_INDEXING_H

#include "tegula/Analysis/Phi.h"

#include "llvm/ADT/SetVector.h"

#include <deque>

namespace tegula {

bool isNarrow(mlir::Value value);
/// Whether the op that defines an `i32` may itself leave that type's range.
bool mayOverflow(mlir::Value value);
bool readsHighBits(mlir::Operation *op);

class Indexing {
public:
  explicit Indexing(mlir::func::FuncOp kernel);

  bool isExact(mlir::OpOperand &use) const { return uses.contains(&use); }
  /// The values that have an exact use.
  const llvm::SetVector<mlir::Value> &getIndices() const { return indices; }
  /// `seeds`, and the `i32`s that are computed from them through exact uses.
  llvm::SetVector<mlir::Value>
  findDependents(llvm::ArrayRef<mlir::Value> seeds) const;

  /// The phi that a value or an operand belongs to, or null. The values of
  /// a reduction or a scan meet in one too, though their shapes differ.
  const Phi *getPhi(mlir::Value value) const {
    return phiOfValue.lookup(value);
  }
  const Phi *getPhi(mlir::OpOperand &source) const {
    return phiOfSource.lookup(&source);
  }

private:
  using Values = llvm::SetVector<mlir::Value>;
  using Filter = llvm::function_ref<bool(mlir::OpOperand &)>;

  void collectPhis(mlir::func::FuncOp kernel);
  llvm::SmallVector<mlir::OpOperand *> getSources(mlir::Value value) const;
  llvm::SmallVector<mlir::Value> getResults(mlir::OpOperand &use) const;
  void followBackward(Values &values, Filter passes) const;
  void followForward(Values &values, Filter passes) const;

  void findHashes(mlir::func::FuncOp kernel);
  bool seesWrapped(mlir::OpOperand &use) const;
  void addRoot(mlir::OpOperand &use);
  void addReaders();

  std::deque<Phi> phis;
  llvm::DenseMap<mlir::Value, const Phi *> phiOfValue;
  llvm::DenseMap<mlir::OpOperand *, const Phi *> phiOfSource;
  /// The second are hashes only to a remainder: products of loaded data.
  Values hashes, keys;
  Values indices;
  llvm::DenseSet<mlir::OpOperand *> uses;
};

} // namespace tegula

#endif
