// The passes from tile IR to block IR, which `Passes.td` declares. Each one's
// source file opens with its contract.

#ifndef TEGULA_TRANSFORMS_PASSES_H
#define TEGULA_TRANSFORMS_PASSES_H

#include "mlir/Pass/PassManager.h"

namespace tegula {

#define GEN_PASS_DECL
#include "tegula/Transforms/Passes.h.inc"

/// Adds every pass, in order.
void buildPipeline(mlir::OpPassManager &manager);
/// Makes each pass, and the pipeline, known to `tegula-opt`.
void registerAllPasses();

} // namespace tegula

#endif
