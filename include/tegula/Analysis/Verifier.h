// The rules that a whole kernel must keep: those that depend on its chip, on
// its layouts, or on how far it has been compiled. Each op's own are its
// dialect's.

#ifndef TEGULA_ANALYSIS_VERIFIER_H
#define TEGULA_ANALYSIS_VERIFIER_H

#include "tegula/Analysis/Settings.h"

namespace tegula {

/// How far a kernel has been compiled.
enum class Form : uint8_t {
  /// It says what it means, and no more.
  Tile,
  /// It may have channels, buffers and roles.
  Channels,
  /// Every tile has a layout.
  Layouts,
  /// Nothing is left to decide.
  Explicit,
};

mlir::LogicalResult verifyKernel(mlir::func::FuncOp kernel,
                                 const Settings &settings, Form form);

} // namespace tegula

#endif
