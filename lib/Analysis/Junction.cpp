#include "tegula/Analysis/Junction.h"

using namespace mlir;
using namespace tegula;

SmallVector<Junction> tegula::getJunctions(Operation *op) {
  auto getYield = [&](unsigned region, unsigned index) {
    return &op->getRegion(region).front().getTerminator()->getOpOperand(index);
  };
  SmallVector<Junction> all;
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    all.push_back({{loop.getInductionVar()},
                   {&loop.getLowerBoundMutable(), &loop.getUpperBoundMutable(),
                    &loop.getStepMutable()}});
    for (auto [index, result] : llvm::enumerate(op->getResults()))
      all.push_back({{result, loop.getRegionIterArg(index)},
                     {&loop.getInitArgsMutable()[index], getYield(0, index)}});
  } else if (auto open = dyn_cast<scf::WhileOp>(op)) {
    for (auto [index, result] : llvm::enumerate(op->getResults()))
      all.push_back({{result, open.getAfterArguments()[index]},
                     {getYield(0, index + 1)}});
    for (auto [index, argument] : llvm::enumerate(open.getBeforeArguments()))
      all.push_back(
          {{argument}, {&op->getOpOperand(index), getYield(1, index)}});
  } else if (isa<scf::IfOp>(op)) {
    for (auto [index, result] : llvm::enumerate(op->getResults()))
      all.push_back({{result}, {getYield(0, index), getYield(1, index)}});
  }
  return all;
}

std::optional<Junction> tegula::findJunction(Value value) {
  Operation *op = value.getDefiningOp();
  for (Junction &junction :
       getJunctions(op ? op : value.getParentBlock()->getParentOp()))
    if (llvm::is_contained(junction.values, value))
      return junction;
  return std::nullopt;
}

std::optional<Junction> tegula::findJunction(OpOperand &source) {
  Operation *op = source.getOwner();
  for (Junction &junction : getJunctions(
           op->hasTrait<OpTrait::IsTerminator>() ? op->getParentOp() : op))
    if (llvm::is_contained(junction.sources, &source))
      return junction;
  return std::nullopt;
}

scf::ForOp tegula::getCountedLoop(Value value) {
  // MLIR's function also answers for the values that a loop carries.
  scf::ForOp loop = scf::getForInductionVarOwner(value);
  return loop && value == loop.getInductionVar() ? loop : nullptr;
}
