// Writes the IR after each pass.

#ifndef TEGULA_COMPILER_DUMPS_H
#define TEGULA_COMPILER_DUMPS_H

#include "mlir/Pass/PassManager.h"

namespace tegula {

/// Each file names the passes that are left, so `tegula-opt --run-reproducer`
/// takes it to the same code. After a crash, the last file is its reproducer.
void dumpEachStage(mlir::PassManager &passes, llvm::StringRef folder);
/// Writes `kernel.tile`.
void dumpSource(mlir::Operation *module, llvm::StringRef folder);

} // namespace tegula

#endif
