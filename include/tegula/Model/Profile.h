// What a launch does: how often each block of its kernel runs, and what memory
// each access touches. It is found by following a sample of the programs.

#ifndef TEGULA_MODEL_PROFILE_H
#define TEGULA_MODEL_PROFILE_H

#include "tegula/Analysis/Settings.h"

namespace tegula {

/// The caches move whole sectors, and look one line up at a time.
constexpr unsigned kSectorBytes = 32, kLineBytes = 128;

/// The bytes between two addresses of one argument's storage, or none.
using ReadMemory = llvm::function_ref<std::string(int64_t begin, int64_t end)>;

struct AccessProfile {
  /// The share of its elements that the mask lets through.
  double live = 1;
  /// What the whole tile touches.
  double sectors = 0, lines = 0;
  /// The addresses that all programs touch, as far as the sample shows.
  Storage span;
};

struct Profile {
  /// How often each block runs in one program.
  using Runs = llvm::DenseMap<mlir::Block *, double>;

  /// The kernel is tile IR.
  static Profile take(mlir::func::FuncOp kernel, const LaunchValues &launch,
                      ReadMemory read);

  Runs mean, longest;
  llvm::MapVector<mlir::Operation *, AccessProfile> accesses;
  /// The loops whose lengths are not known.
  llvm::SetVector<mlir::Operation *> guessed;
};

/// Zero for a grid that is empty.
int64_t countRunPrograms(const LaunchValues &launch);

} // namespace tegula

#endif
