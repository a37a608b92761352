// All threads of a program must take the same branches, or their barriers pair
// up wrongly. Threads that each read a clock, or a location that is changing,
// get different answers. Where one of those steers, all take the first's.

#include "tegula/Analysis/Phi.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_AGREEONBRANCHES
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

static bool dependsOnTiming(Operation *op) {
  // Triton's programs have no other way to read a clock.
  if (auto assembly = dyn_cast<tile::AssemblyOp>(op))
    return assembly.getText().contains("%clock") ||
           assembly.getText().contains("%globaltimer");
  if (auto call = dyn_cast<tile::CallOp>(op))
    return !call.getLibrary() &&
           (call.getSymbol() == "cycles" || call.getSymbol() == "ticks");
  auto load = dyn_cast<tile::LoadOp>(op);
  return load ? load.getIsVolatile() : isa<tile::ClockOp>(op);
}

static bool steers(Value source) {
  SetVector<Value> values;
  values.insert(source);
  for (size_t next = 0; next < values.size(); ++next)
    for (OpOperand &use : values[next].getUses()) {
      std::optional<Phi> phi = findPhi(use);
      if (phi ? bool(getCountedLoop(phi->values[0]))
              : isa<scf::IfOp, scf::ConditionOp>(use.getOwner()))
        return true;
      if (phi)
        values.insert_range(phi->values);
      else
        values.insert_range(use.getOwner()->getResults());
    }
  return false;
}

namespace {
struct AgreeOnBranchesPass
    : tegula::impl::AgreeOnBranchesBase<AgreeOnBranchesPass> {
  void runOnKernel(func::FuncOp kernel, Settings &) override {
    kernel.walk([](Operation *op) {
      // A combiner's threads do not act together.
      if (dependsOnTiming(op) && op->getNumResults() == 1 &&
          !op->getParentOfType<tile::ReduceOp>() &&
          !op->getParentOfType<tile::ScanOp>() && steers(op->getResult(0)))
        op->setAttr(block::kAgreedAttr, UnitAttr::get(op->getContext()));
    });
  }
};
} // namespace
