// Tells users which fast path a line of theirs missed, and why.

#ifndef TEGULA_ANALYSIS_REMARKS_H
#define TEGULA_ANALYSIS_REMARKS_H

#include "tegula/Analysis/Settings.h"

namespace tegula {

constexpr llvm::StringLiteral kNoWindow =
    "it is not an aligned tile whose strides are known at launch, within "
    "simple bounds";
constexpr llvm::StringLiteral kWindowHelp =
    "address it as `start + rows * stride + columns`, where only `start` comes "
    "from memory, as for a tile within one page, and mask it by "
    "`index < bound`";
constexpr llvm::StringLiteral kUnpipelined = "this load is not pipelined";
constexpr llvm::StringLiteral kDependent =
    "its address, or what it reads, may depend on earlier iterations";
constexpr llvm::StringLiteral kDependentHelp =
    "compute the address from the loop's counter, and write to that array only "
    "after the loop";

/// Starts the note that gives a diagnostic's way out.
constexpr llvm::StringLiteral kHelp = "help: ";

/// `help` is the change that would gain the fast path.
void remarkOn(mlir::Operation *op, const llvm::Twine &message,
              const llvm::Twine &help);

/// Remarks `consequence` at `op`, with the first condition of `proof` that the
/// sample launch fails, or with `otherwise` and `help` if no launch could meet
/// the proof.
void remarkOnMiss(mlir::Operation *op, const Settings &settings,
                  const Proof &proof, const llvm::Twine &consequence,
                  llvm::StringRef otherwise, llvm::StringRef help);

} // namespace tegula

#endif
