// Which arguments a pointer may come from, and whether two accesses may meet.

#ifndef TEGULA_ANALYSIS_ALIASING_H
#define TEGULA_ANALYSIS_ALIASING_H

#include "tegula/Analysis/Polynomial.h"
#include "tegula/Analysis/Ranges.h"
#include "tegula/Analysis/Settings.h"

#include <map>
#include <set>

namespace tegula {

/// Argument numbers. Absent for a pointer made from an integer, which may point
/// anywhere.
using Roots = std::optional<std::set<unsigned>>;

Roots findRoots(mlir::Value pointer);
bool shareRoot(const Roots &a, const Roots &b);
/// That the storages of the arguments do not overlap.
Proof areDisjoint(const Roots &a, const Roots &b);

/// Proves that two accesses touch different bytes.
class Separation {
public:
  explicit Separation(const Settings &settings) : settings(settings) {}

  /// `earlier` ran in an earlier iteration of `loop` than `later`, or if that
  /// is null in the same iteration of every loop. With `inPlace`, an element
  /// may meet the one that has its index.
  Proof prove(mlir::Operation *earlier, mlir::Operation *later,
              mlir::Operation *loop, bool inPlace);

private:
  struct Footprint {
    Roots roots;
    std::optional<AffinePointers> pointers;
    Conjunction mask;
  };
  const Footprint &getFootprint(mlir::Operation *access);

  const Settings &settings;
  Ranges ranges;
  std::map<mlir::Operation *, Footprint> footprints;
};

} // namespace tegula

#endif
