// More warps for a program whose tiles would not fit its threads' registers.

#include "Planner.h"

#include "tegula/Model/Registers.h"

using namespace mlir;
using namespace tegula;

/// Beyond this, a thread's share of the registers shrinks as fast as its tiles.
constexpr unsigned kMaxWarps = 8;

/// Whether the op may depend on which threads run it.
static bool seesThreads(Operation *op) {
  if (auto call = dyn_cast<tile::CallOp>(op))
    return bool(call.getLibrary());
  return isa<tile::AssemblyOp>(op);
}

static unsigned countNeed(func::FuncOp kernel, const Settings &settings) {
  planner::recordInstructions(kernel, settings);
  // This says which operands stay in shared memory.
  planner::Footprint footprint(kernel, {}, {}, settings);
  return countRegisters(kernel, Workload(kernel, settings)).peak;
}

void planner::chooseWarps(func::FuncOp kernel, const Settings &settings) {
  const Chip &chip = settings.getChip();
  bool isFixed = !settings.allows(Optimization::Widen) ||
                 settings.getOptions().maxRegisters ||
                 settings.getOptions().isChild;
  kernel.walk([&](Operation *op) { isFixed |= seesThreads(op); });
  if (isFixed || settings.getWarps(kernel) >= kMaxWarps)
    return;
  unsigned need = countNeed(kernel, settings);
  for (block::PlanAttr plan = settings.getPlan();
       need > plan.getRegisters() && plan.getWarps() < kMaxWarps;
       plan = settings.getPlan()) {
    unsigned warps = 2 * plan.getWarps();
    kernel->setAttr(block::kPlanAttr,
                    block::PlanAttr::get(kernel.getContext(), warps,
                                         chip.getRegisterLimit(warps), 1, false,
                                         0, 0, block::ProgramOrder::OneEach, 1,
                                         false));
    // Warps that only hold copies of each other's tiles are of no use.
    unsigned before = std::exchange(need, countNeed(kernel, settings));
    if (5 * need > 4 * before)
      return kernel->setAttr(block::kPlanAttr, plan);
  }
}
