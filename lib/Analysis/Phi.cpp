#include "tegula/Analysis/Phi.h"

using namespace mlir;
using namespace tegula;

SmallVector<Phi> tegula::getPhis(Operation *op) {
  auto getYield = [&](unsigned region, unsigned index) {
    return &op->getRegion(region).front().getTerminator()->getOpOperand(index);
  };
  SmallVector<Phi> all;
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

std::optional<Phi> tegula::findPhi(Value value) {
  Operation *op = value.getDefiningOp();
  for (Phi &phi : getPhis(op ? op : value.getParentBlock()->getParentOp()))
    if (llvm::is_contained(phi.values, value))
      return phi;
  return std::nullopt;
}

std::optional<Phi> tegula::findPhi(OpOperand &source) {
  Operation *op = source.getOwner();
  for (Phi &phi :
       getPhis(op->hasTrait<OpTrait::IsTerminator>() ? op->getParentOp() : op))
    if (llvm::is_contained(phi.sources, &source))
      return phi;
  return std::nullopt;
}

scf::ForOp tegula::getCountedLoop(Value value) {
  // MLIR's function also answers for the values that a loop carries.
  scf::ForOp loop = scf::getForInductionVarOwner(value);
  return loop && value == loop.getInductionVar() ? loop : nullptr;
}
