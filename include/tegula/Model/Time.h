// How long a program takes under a plan.
//
// A block that has a multiprocessor to itself goes through its phases one after
// the other, each as fast as its busiest unit, its own chain of instructions
// and its loads' latency allow. More blocks fill each other's gaps, until one
// unit is always busy.

#ifndef TEGULA_MODEL_TIME_H
#define TEGULA_MODEL_TIME_H

#include "tegula/Model/Demand.h"

namespace tegula {

struct Estimate {
  Demand demand;
  /// The cycles of a program that has the multiprocessor to itself.
  double alone = 0;
  /// The multiprocessor's cycles for each program, while it is full of them.
  double crowded = 0;
};

/// What one launch shows. A plan rests on guesses instead.
struct Observations {
  /// How often a block runs for each run of its loop or its branch.
  llvm::DenseMap<mlir::Block *, double> runs;
  /// In place of the workload's.
  llvm::DenseMap<mlir::Operation *, Demand> demands;
};

class TimeModel {
public:
  /// Reads the planner's record on the kernel's ops.
  TimeModel(mlir::func::FuncOp kernel, const Workload &workload,
            Observations observed = Observations());

  /// The registers beyond a loop's own need with which its arithmetic can run
  /// beside its products.
  unsigned getOverlapRegisters() const { return overlapRegisters; }
  /// `getSlots` stands in for the record's numbers of slots.
  Estimate
  estimate(block::PlanAttr plan, bool overlaps,
           llvm::function_ref<unsigned(mlir::Operation *)> getSlots) const;

private:
  /// The body of a loop or of the kernel, without the loops in it.
  struct Phase {
    Demand demand;
    double iterations = 1;
    /// How often it runs for each run of the phase around it.
    double frequency = 1;
    /// The longest chain of loads that wait for each other.
    unsigned loadDepth = 0;
    /// One of the loads that come through a channel, and all their bytes.
    mlir::Operation *staged = nullptr;
    double stagedBytes = 0;
    llvm::SmallDenseSet<unsigned> channels;
    bool hasCopies = false;
    unsigned asyncProducts = 0, accumulations = 0;
    std::vector<Phase> loops;
  };
  struct Conditions;

  void collect(mlir::Block &block, Phase &phase, double frequency);
  void addProduct(mlir::Operation *op, Phase &phase, double frequency);
  Estimate estimate(const Phase &phase, const Conditions &conditions) const;
  double getBusiest(const Demand &demand) const;

  const Workload &workload;
  const Rates &rates;
  Observations observed;
  Phase whole;
  llvm::DenseMap<mlir::Value, unsigned> loadDepths;
  unsigned overlapRegisters = 0;
};

} // namespace tegula

#endif
