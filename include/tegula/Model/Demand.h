// What each op asks of a multiprocessor. This serves tile IR that has been
// planned, and block IR alike.

#ifndef TEGULA_MODEL_DEMAND_H
#define TEGULA_MODEL_DEMAND_H

#include "tegula/Analysis/Settings.h"

namespace tegula {

/// For all the warps of one program.
struct Demand {
  /// The cycles for which each unit is busy.
  double tensor = 0, issue = 0, special = 0, shared = 0;
  /// To and from global memory.
  double bytes = 0;
  /// The cycles for which a warp only waits, global memory aside.
  double latency = 0;

  Demand &operator+=(const Demand &other);
  Demand operator*(double times) const;
};

class Workload {
public:
  Workload(mlir::Operation *scope, const Settings &settings);

  /// Leaves out the regions of loops and branches.
  Demand getDemand(mlir::Operation *op) const;
  /// For so many `passes` of a tile into or out of shared memory.
  Demand getExchangeDemand(mlir::Type tile, unsigned passes) const;
  /// The cycles for which a demand keeps one warp from going on, if no other is
  /// in its way and its products are asynchronous.
  double countWarpCycles(const Demand &demand) const;
  double countTensorCycles(const Demand &demand) const;

  /// Of those that one thread holds.
  unsigned countElements(mlir::Type type) const;
  /// False for addresses, indices and masks, which are mostly computed as they
  /// are needed, once for a whole vector.
  bool isData(mlir::Value value) const;

  const Settings &settings;
  const unsigned warps;

private:
  Demand getProductDemand(mlir::Operation *op) const;
  Demand getAccessDemand(mlir::Operation *op) const;
  Demand getCombiningDemand(mlir::Operation *op, unsigned axis) const;
  Demand getArithmeticDemand(mlir::Operation *op) const;
  /// The multiprocessor's cycles for so many instructions in every thread.
  double issue(double instructions) const;

  const Rates &rates;
  mutable llvm::DenseMap<mlir::Value, bool> data;
};

} // namespace tegula

#endif
