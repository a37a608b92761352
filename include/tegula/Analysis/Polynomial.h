// An integer tile as a sum of products of scalars, each times at most one of
// the tile's coordinates. Sums and products are taken not to wrap.

#ifndef TEGULA_ANALYSIS_POLYNOMIAL_H
#define TEGULA_ANALYSIS_POLYNOMIAL_H

#include "tegula/Analysis/Ranges.h"
#include "tegula/Dialect/Block/Block.h"

namespace tegula {

struct Term {
  static constexpr int kNoAxis = -1;

  int64_t coefficient;
  llvm::SmallVector<mlir::Value, 3> factors;
  int axis = kNoAxis;
};

class Polynomial {
public:
  Polynomial() = default;
  Polynomial(const Term &term) { add(term); }

  llvm::ArrayRef<Term> getTerms() const { return terms; }
  /// What multiplies a coordinate; for `kNoAxis`, the terms that have none.
  Polynomial getCoefficient(int axis) const;
  Polynomial filter(llvm::function_ref<bool(const Term &)> keeps) const;
  /// The terms that have `factor`, without it.
  Polynomial divide(mlir::Value factor) const;
  /// The value, if the launch knows it.
  std::optional<Expression> getLaunchValue(Ranges &ranges) const;
  /// For terms that have no coordinate.
  Interval getRange(Ranges &ranges) const;
  /// The value, if it is a constant of 32 bits.
  std::optional<int64_t> getConstant() const;
  /// The axis, if this is one coordinate plus terms that have none.
  std::optional<unsigned> getSoleAxis() const;

  /// Computes terms that have no coordinate, as `i32` or `i64`, or as a tile
  /// of those.
  mlir::Value build(mlir::OpBuilder &builder, mlir::Location loc,
                    mlir::Type type) const;

  Polynomial operator+(const Polynomial &other) const;
  Polynomial operator-(const Polynomial &other) const;
  /// At most one side may have coordinates.
  Polynomial operator*(const Polynomial &other) const;
  bool operator==(const Polynomial &other) const {
    return (*this - other).terms.empty();
  }

private:
  void add(const Term &term);

  llvm::SmallVector<Term, 4> terms;
};

/// A mask as a conjunction.
struct Conjunction {
  /// Each is negative where the mask is true.
  llvm::SmallVector<Polynomial> negatives;
  llvm::SmallVector<mlir::Value> scalars;
  /// False if there are further conditions, of other forms.
  bool isComplete = true;
};

/// Pointers as one pointer and an offset in elements.
struct AffinePointers {
  mlir::Value base;
  Polynomial offset;
  /// The offset is right where each of these is negative; elsewhere an index
  /// was wrapped or replaced, as by `rows % M`.
  llvm::SmallVector<Polynomial> wraps;
  /// Nor may any of these be negative.
  llvm::SmallVector<mlir::Value> dividends;
};

/// With `rowAxis`, a tile that has one element for each place along that axis
/// counts as a scalar.
Conjunction expandMask(mlir::Value mask, int rowAxis = Term::kNoAxis);
std::optional<AffinePointers> expandPointers(mlir::Value pointers,
                                             int rowAxis = Term::kNoAxis);

} // namespace tegula

#endif
