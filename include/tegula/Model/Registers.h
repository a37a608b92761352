// How many registers a thread needs, from the tiles that are live at once.

#ifndef TEGULA_MODEL_REGISTERS_H
#define TEGULA_MODEL_REGISTERS_H

#include "tegula/Model/Demand.h"

namespace tegula {

/// For scalars, and for what is live only between two instructions.
constexpr unsigned kBaseRegisters = 24;

/// What holding a value takes, beyond the values that it only rearranges.
unsigned countRegisters(mlir::Value value, const Workload &workload);

/// The most that the assembler can give a thread. Unless the plan is capped,
/// that may be more than its blocks could have side by side.
unsigned getMostRegisters(const Settings &settings);

struct RegisterNeed {
  /// At the busiest point, and at the busiest in an innermost loop.
  unsigned peak = 0, inLoops = 0;
};

RegisterNeed countRegisters(mlir::func::FuncOp kernel,
                            const Workload &workload);
/// At the busiest point of one block, were its ops to run in this `order`.
unsigned countRegisters(llvm::ArrayRef<mlir::Operation *> order,
                        const Workload &workload);

} // namespace tegula

#endif
