// What a kernel is compiled for, and what its code has come to rely on. All of
// it lives in attributes, so any pass can run on a file.

#ifndef TEGULA_ANALYSIS_SETTINGS_H
#define TEGULA_ANALYSIS_SETTINGS_H

#include "tegula/Analysis/Proof.h"
#include "tegula/Dialect/Block/Block.h"
#include "tegula/Target/Chip.h"

namespace tegula {

/// The optimisations that can be switched off.
enum class Optimization : uint8_t {
  Vectorize,
  Pipeline,
  Windows,
  Roles,
  Persist,
  Overlap,
  Rotate,
  WindowStores,
  Multicast,
  Spread,
  Trim,
  Reuse,
  Shrink,
  LoadAhead,
  Swap,
  Restage,
  Gang,
  Widen,
  Align,
  Divide,
  Reorder,
  Regroup,
  Unmask,
  Narrow,
  Collect,
};
llvm::ArrayRef<llvm::StringLiteral> getOptimizationNames();

/// What the launch asks for. The plan has what it gets.
struct Options {
  unsigned warps = 4, stages = 3;
  /// Zero leaves the limit to the chip.
  unsigned maxRegisters = 0, maxSharedBytes = 0;
  bool isUnfused = false, isSimulated = false, isChild = false;
};

class Settings {
public:
  /// Reports an error if the module's attributes make no sense.
  static mlir::FailureOr<Settings> read(mlir::func::FuncOp kernel);

  mlir::ModuleOp getModule() const { return module; }
  const Chip &getChip() const { return *chip; }
  const Options &getOptions() const { return options; }
  /// Until the planner has run, one that does just what the launch asks.
  block::PlanAttr getPlan() const;
  /// The warps that run `op`: those of its role, or else of the program.
  unsigned getWarps(mlir::Operation *op) const;
  /// The bytes of shared memory that a block can have.
  unsigned getSharedLimit() const;
  bool allows(Optimization optimization) const;
  std::vector<Expression> getExpressions(llvm::StringRef name) const;

  /// Whether the proof holds for the sample launch.
  bool holds(const Proof &proof) const;
  /// The better of two proofs of one fact.
  const Proof &choose(const Proof &a, const Proof &b) const;
  /// If the proof holds, makes its conditions guards. If not, notes that a
  /// launch in which it does deserves a variant of its own.
  bool rely(const Proof &proof);
  /// For a gain that is not worth a variant.
  bool relyIfHolds(const Proof &proof) { return holds(proof) && rely(proof); }
  /// For a choice that is right either way: whether `a <= b`. That becomes no
  /// guard, but a launch on the other side deserves a variant of its own.
  bool prefersAtMost(const Expression &a, const Expression &b);
  /// Makes the conditions guards, whether or not there is a sample.
  void require(const Proof &proof);
  /// Whether the code relies on all of the proof already.
  bool isGuarded(const Proof &proof) const;
  const std::optional<LaunchValues> &getSample() const { return sample; }
  /// Settings under which every condition on the grid holds.
  Settings forAnyGrid() const;

private:
  bool permits(const Expression &condition) const;
  void noteMiss(const Proof &proof);
  void append(llvm::StringRef name, const Expression &expression);

  mlir::ModuleOp module;
  mlir::func::FuncOp kernel;
  const Chip *chip = nullptr;
  Options options;
  std::optional<LaunchValues> sample;
  llvm::ArrayRef<int64_t> opaque, unaligned;
  bool ignoresGrid = false;
};

/// The programs in the user's whole grid.
Expression countPrograms();

} // namespace tegula

#endif
