// Bounds on a kernel's integers, as expressions that the launcher can evaluate.
// No fact about its arguments shows that `program_id // tiles_per_row` is not
// negative; a guard on the grid does.

#ifndef TEGULA_ANALYSIS_RANGES_H
#define TEGULA_ANALYSIS_RANGES_H

#include "tegula/Analysis/Proof.h"
#include "tegula/Dialect/Tile/Tile.h"

namespace tegula {

/// Inclusive and signed; over all elements, programs and iterations.
struct Interval {
  Expression low, high;
  Proof given;

  Proof isAtLeast(int64_t bound) const { return given & isAtMost(bound, low); }
  /// The same range, given also that it fits an integer of `bits` bits.
  Interval fitting(unsigned bits) const;
  friend Interval operator+(const Interval &a, const Interval &b) {
    return {a.low + b.low, a.high + b.high, a.given & b.given};
  }
  friend Interval operator*(const Interval &a, const Interval &b);
};

/// The value of a constant integer, or of a tile that holds one.
std::optional<int64_t> getConstantInteger(mlir::Value value);

class Ranges {
public:
  /// With `isExact`, even what the launch could compute is taken not to wrap.
  explicit Ranges(bool isExact = false) : isExact(isExact) {}

  /// For an integer that is the same in all elements, programs and iterations.
  std::optional<Expression> getLaunchValue(mlir::Value value);
  Interval get(mlir::Value value);
  /// This needs no upper bound.
  Proof isNotNegative(mlir::Value value);
  /// The range if sums and products did not wrap. Wrapping twice may cancel, so
  /// only a whole chain of them needs to fit.
  Interval getIdeal(mlir::Value value);

private:
  std::optional<Expression> computeLaunchValue(mlir::Value value);
  Interval computeIdeal(mlir::Value value);

  bool isExact;
  llvm::DenseMap<mlir::Value, std::optional<Expression>> launchValues;
  llvm::DenseMap<mlir::Value, Interval> ideals;
};

} // namespace tegula

#endif
