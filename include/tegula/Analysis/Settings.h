// What a kernel is compiled for, and what its code has come to rely on. All of
// it lives in attributes of the module, so any pass can run on a file.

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
};
llvm::ArrayRef<llvm::StringLiteral> getOptimizationNames();

class Settings {
public:
  static constexpr llvm::StringLiteral kTarget = "block.target";
  static constexpr llvm::StringLiteral kWarps = "block.warps";
  static constexpr llvm::StringLiteral kStages = "block.stages";
  /// Caps every loop's stages, even where the loop names its own.
  static constexpr llvm::StringLiteral kMaxStages = "block.max_stages";
  static constexpr llvm::StringLiteral kMaxRegisters = "block.max_registers";
  static constexpr llvm::StringLiteral kMaxSharedBytes =
      "block.max_shared_bytes";
  static constexpr llvm::StringLiteral kUnfused = "block.unfused";
  static constexpr llvm::StringLiteral kDisabled = "block.disabled";
  /// A launch: the arguments, then optionally the grid, then optionally the
  /// two ends of each argument's storage.
  static constexpr llvm::StringLiteral kSample = "block.sample";
  /// Arguments on whose value, and on whose divisors, no variant is to depend.
  static constexpr llvm::StringLiteral kOpaque = "block.opaque";
  static constexpr llvm::StringLiteral kUnaligned = "block.unaligned";
  /// Set if the launch has a large array. With a sample, `widen-offsets` sets
  /// it.
  static constexpr llvm::StringLiteral kLargeArrays = "block.large_arrays";
  /// Set if the code is for the simulator, which checks promises.
  static constexpr llvm::StringLiteral kSimulated = "block.simulated";
  /// Set if another kernel launches this one.
  static constexpr llvm::StringLiteral kChild = "block.child";
  static constexpr llvm::StringLiteral kGuards = "block.guards";
  static constexpr llvm::StringLiteral kMissed = "block.missed";
  /// How many blocks share a multiprocessor, where the code decides that.
  static constexpr llvm::StringLiteral kResident = "block.resident";
  /// Set if blocks loop over the programs of the grid.
  static constexpr llvm::StringLiteral kPersistent = "block.persistent";
  /// Set if blocks come in clusters of two that share their channels' loads.
  static constexpr llvm::StringLiteral kPaired = "block.paired";
  /// The blocks of a cluster that run one program; `kWarps` counts them all.
  static constexpr llvm::StringLiteral kSpread = "block.spread";
  static constexpr llvm::StringLiteral kSharedBytes = "block.shared_bytes";

  /// Reports an error if the module's attributes make no sense.
  static mlir::FailureOr<Settings> read(mlir::func::FuncOp kernel);

  const Chip &getChip() const { return *chip; }
  /// The warps that run `op`: those of its role, or else of the block.
  unsigned getWarps(mlir::Operation *op) const;
  /// The most that a thread of a block without roles can have.
  int64_t getRegisters() const;
  /// The bytes of shared memory that a block can have.
  unsigned getSharedLimit() const;
  unsigned getStages(mlir::scf::ForOp loop) const;
  bool allows(Optimization optimization) const;

  unsigned getNumber(llvm::StringRef name, unsigned otherwise = 0) const;
  void setNumber(llvm::StringRef name, unsigned number);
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
  /// Makes the conditions guards, whether or not there is a sample.
  void require(const Proof &proof);
  /// Whether the code relies on all of the proof already.
  bool isGuarded(const Proof &proof) const;
  const std::optional<LaunchValues> &getSample() const { return sample; }
  /// Settings under which every condition on the grid holds.
  Settings forAnyGrid() const;

  /// Set by a pass that has reported an error.
  bool hasFailed = false;

private:
  bool permits(const Expression &condition) const;
  void append(llvm::StringRef name, const Expression &expression);

  mlir::ModuleOp module;
  const Chip *chip = nullptr;
  std::optional<LaunchValues> sample;
  llvm::ArrayRef<int64_t> opaque, unaligned;
  bool ignoresGrid = false;
};

} // namespace tegula

#endif
