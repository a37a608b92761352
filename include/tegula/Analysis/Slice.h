// The part of a region that some of its ops need, loop-carried values included.

#ifndef TEGULA_ANALYSIS_SLICE_H
#define TEGULA_ANALYSIS_SLICE_H

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace tegula {

/// Loops and branches may be in a slice in part; other ops only whole.
class Slice {
public:
  /// Takes in only what is inside `scope`. If that is a loop, the slice may
  /// hold values that it carries.
  explicit Slice(mlir::Operation *scope) : scope(scope) {}

  static bool takesInPart(mlir::Operation *op) {
    return mlir::isa<mlir::scf::ForOp, mlir::scf::WhileOp, mlir::scf::IfOp>(op);
  }

  void add(mlir::Operation *op);
  void add(mlir::Value value);
  bool contains(mlir::Operation *op) const { return ops.contains(op); }
  bool contains(mlir::Value value) const { return values.contains(value); }
  llvm::ArrayRef<mlir::Operation *> getOps() const { return ops.getArrayRef(); }

  /// The positions of the results that are needed, and the values at them.
  llvm::SmallVector<unsigned> getKept(mlir::Operation *op) const {
    return getKept(op->getResults());
  }
  static llvm::SmallVector<mlir::Value> pick(mlir::ValueRange values,
                                             llvm::ArrayRef<unsigned> kept,
                                             const mlir::IRMapping &mapping);

  /// Copies the slice's share of a block, without its terminator.
  void clone(mlir::Block &block, mlir::OpBuilder &builder,
             mlir::IRMapping &mapping) const;

private:
  llvm::SmallVector<unsigned> getKept(mlir::ValueRange all) const;
  void drain();
  void visit(mlir::Operation *op);
  void visit(mlir::Value value);

  mlir::Operation *scope;
  llvm::SetVector<mlir::Operation *> ops;
  llvm::DenseSet<mlir::Value> values;
  llvm::SmallVector<mlir::Value> pending;
};

} // namespace tegula

#endif
