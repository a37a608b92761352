// Refuses, early and cheaply, what would exhaust the stack, the memory or the
// user's patience. Each check reports its own error.

#ifndef TEGULA_COMPILER_LIMITS_H
#define TEGULA_COMPILER_LIMITS_H

#include "tegula/Analysis/Settings.h"

namespace tegula {

/// The parser calls itself for each bracket.
mlir::LogicalResult checkNesting(llvm::StringRef text,
                                 mlir::MLIRContext &context);

/// Lowering writes out each thread's share of every tile.
mlir::LogicalResult checkCodeSize(mlir::func::FuncOp kernel,
                                  const Settings &settings);

} // namespace tegula

#endif
