// Other warps than a kernel asks for: more if its tiles would not fit their
// registers, and fewer if they would mostly repeat each other's work.

#include "Planner.h"

#include "tegula/Analysis/Products.h"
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

static bool mayChangeWarps(func::FuncOp kernel, const Settings &settings) {
  bool isFixed =
      settings.getOptions().maxRegisters || settings.getOptions().isChild;
  kernel.walk([&](Operation *op) { isFixed |= seesThreads(op); });
  return !isFixed;
}

static void setWarps(func::FuncOp kernel, unsigned warps,
                     const Settings &settings) {
  kernel->setAttr(
      block::kPlanAttr,
      block::PlanAttr::get(kernel.getContext(), warps,
                           settings.getChip().getRegisterLimit(warps), 1, false,
                           0, 0, block::ProgramOrder::OneEach, 1, false));
  planner::recordInstructions(kernel, settings);
}

static unsigned countNeed(func::FuncOp kernel, const Settings &settings) {
  planner::recordOperands(kernel, {}, settings);
  return countRegisters(kernel, Workload(kernel, settings)).peak;
}

void planner::widen(func::FuncOp kernel, const Settings &settings) {
  if (!settings.allows(Optimization::Widen) ||
      !mayChangeWarps(kernel, settings) ||
      settings.getWarps(kernel) >= kMaxWarps)
    return;
  recordInstructions(kernel, settings);
  unsigned need = countNeed(kernel, settings);
  for (unsigned warps = settings.getWarps(kernel);
       need > settings.getPlan().getRegisters() && warps < kMaxWarps;
       warps *= 2) {
    setWarps(kernel, 2 * warps, settings);
    // Warps that only hold copies of each other's tiles are of no use.
    unsigned before = std::exchange(need, countNeed(kernel, settings));
    if (5 * need > 4 * before)
      return setWarps(kernel, warps, settings);
  }
}

void planner::narrow(func::FuncOp kernel, const Settings &settings,
                     function_ref<Estimate()> estimate) {
  // The grid may be small, so a program must not take much longer.
  constexpr double kMostAlone = 1.06, kMostCrowded = 0.8;
  // Warps with so many instructions for each product hardly repeat anything.
  constexpr unsigned kMostAccumulators = 16;
  unsigned dots = 0, small = 0;
  kernel.walk([&](tile::DotOp dot) {
    Product product = *Product::match(dot, settings.getChip());
    ++dots;
    small += product.instruction && !product.isAsync() &&
             product.countRegisters(Matrix::C) <= kMostAccumulators;
  });
  unsigned warps = settings.getWarps(kernel);
  if (!dots || small < dots || warps == 1 ||
      !settings.allows(Optimization::Narrow) ||
      !mayChangeWarps(kernel, settings))
    return;
  for (Estimate best = estimate(); warps > 1; warps /= 2) {
    setWarps(kernel, warps / 2, settings);
    Estimate half = estimate();
    if (half.alone > kMostAlone * best.alone ||
        half.crowded > kMostCrowded * best.crowded ||
        countNeed(kernel, settings) > settings.getPlan().getRegisters() * 3 / 4)
      return setWarps(kernel, warps, settings);
    best = {half.demand, std::min(best.alone, half.alone), half.crowded};
  }
}
