// What the compiler made of each line of a kernel.

#ifndef TEGULA_COMPILER_EXPLAIN_H
#define TEGULA_COMPILER_EXPLAIN_H

#include "llvm/Support/Error.h"

#include <string>
#include <string_view>

namespace tegula {

/// From a kernel's final block IR, a JSON object: the module's settings, and
/// under `ops` the facts of each op that moves or multiplies tiles. Counts are
/// for one warp, each time that it runs the op.
llvm::Expected<std::string> explainKernel(std::string_view blockIR);

struct Chip;
/// How many stages of so many bytes the planner finds room for.
unsigned countFittingStages(const Chip &chip, uint64_t stageBytes);

} // namespace tegula

#endif
