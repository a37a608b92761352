// The stages from tile IR to block IR. Each source file opens with its
// contract.

#ifndef TEGULA_TRANSFORMS_PASSES_H
#define TEGULA_TRANSFORMS_PASSES_H

#include "tegula/Analysis/Settings.h"

#include "mlir/Pass/PassManager.h"

namespace tegula {

void simplify(mlir::func::FuncOp kernel, Settings &settings);
void closeInductions(mlir::func::FuncOp kernel, Settings &settings);
void readPromises(mlir::func::FuncOp kernel, Settings &settings);
void findPolls(mlir::func::FuncOp kernel, Settings &settings);
void excuseWraps(mlir::func::FuncOp kernel, Settings &settings);
void weakenAcquires(mlir::func::FuncOp kernel, Settings &settings);
void widenOffsets(mlir::func::FuncOp kernel, Settings &settings);
void reuseLoads(mlir::func::FuncOp kernel, Settings &settings);
void shrinkLoads(mlir::func::FuncOp kernel, Settings &settings);
void analyzeAccesses(mlir::func::FuncOp kernel, Settings &settings);
void swapFactors(mlir::func::FuncOp kernel, Settings &settings);
void trimProducts(mlir::func::FuncOp kernel, Settings &settings);
void spreadPrograms(mlir::func::FuncOp kernel, Settings &settings);
void stageLoads(mlir::func::FuncOp kernel, Settings &settings);
void planDots(mlir::func::FuncOp kernel, Settings &settings);
void stageStores(mlir::func::FuncOp kernel, Settings &settings);
void overlapProducts(mlir::func::FuncOp kernel, Settings &settings);
void prefetch(mlir::func::FuncOp kernel, Settings &settings);
void splitRoles(mlir::func::FuncOp kernel, Settings &settings);
void pairBlocks(mlir::func::FuncOp kernel, Settings &settings);
void assignLayouts(mlir::func::FuncOp kernel, Settings &settings);
void fuseReductions(mlir::func::FuncOp kernel, Settings &settings);
void loadAhead(mlir::func::FuncOp kernel, Settings &settings);
void countQuotients(mlir::func::FuncOp kernel, Settings &settings);
void agreeOnBranches(mlir::func::FuncOp kernel, Settings &settings);
void placeBuffers(mlir::func::FuncOp kernel, Settings &settings);
void insertBarriers(mlir::func::FuncOp kernel, Settings &settings);

/// Removes what no effect depends on, values that only feed themselves around a
/// loop included.
void removeDeadCode(mlir::func::FuncOp kernel);

/// Reports an error unless all tiles have layouts, or all lack them.
mlir::LogicalResult checkLayouts(mlir::func::FuncOp kernel, bool areAssigned);

/// Adds every stage, in order.
void buildPipeline(mlir::OpPassManager &manager);
/// Makes each stage, and the pipeline, known to `tegula-opt`.
void registerPasses();

} // namespace tegula

#endif
