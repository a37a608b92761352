#include "tegula/Analysis/Slice.h"

using namespace mlir;
using namespace tegula;

void Slice::add(Operation *op) {
  visit(op);
  drain();
}

void Slice::add(Value value) {
  pending.push_back(value);
  drain();
}

void Slice::drain() {
  while (!pending.empty())
    visit(pending.pop_back_val());
}

void Slice::visit(Operation *op) {
  if (!scope->isProperAncestor(op) || !ops.insert(op))
    return;
  visit(op->getParentOp());
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    pending.append(
        {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
    return;
  }
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return pending.push_back(loop.getConditionOp().getCondition());
  llvm::append_range(pending, op->getOperands());
  if (isa<scf::IfOp>(op))
    return;
  for (Region &region : op->getRegions())
    region.walk([&](Operation *inner) {
      ops.insert(inner);
      llvm::append_range(pending, inner->getOperands());
    });
}

void Slice::visit(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op =
      argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  bool isInside =
      argument ? scope->isAncestor(op) : scope->isProperAncestor(op);
  if (!isInside || !values.insert(value).second)
    return;
  visit(op);
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    if (value == loop.getInductionVar())
      return;
    unsigned index = argument ? argument.getArgNumber() - 1
                              : cast<OpResult>(value).getResultNumber();
    values.insert(loop.getResult(index));
    pending.append({loop.getRegionIterArg(index), loop.getInitArgs()[index],
                    loop.getYieldedValues()[index]});
  } else if (auto open = dyn_cast<scf::WhileOp>(op)) {
    unsigned index = argument ? argument.getArgNumber()
                              : cast<OpResult>(value).getResultNumber();
    if (argument && argument.getOwner() == open.getBeforeBody())
      pending.append(
          {open.getInits()[index], open.getYieldOp().getOperand(index)});
    else
      pending.append({open.getResult(index), open.getAfterArguments()[index],
                      open.getConditionOp().getArgs()[index]});
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    unsigned index = cast<OpResult>(value).getResultNumber();
    pending.append({branch.thenYield().getOperand(index),
                    branch.elseYield().getOperand(index)});
  }
}

SmallVector<unsigned> Slice::getKept(ValueRange all) const {
  SmallVector<unsigned> kept;
  for (auto [index, value] : llvm::enumerate(all))
    if (contains(value))
      kept.push_back(index);
  return kept;
}

SmallVector<Value> Slice::pick(ValueRange values, ArrayRef<unsigned> kept,
                               const IRMapping &mapping) {
  SmallVector<Value> picked;
  for (unsigned index : kept)
    picked.push_back(mapping.lookupOrDefault(values[index]));
  return picked;
}

void Slice::clone(Block &block, OpBuilder &builder, IRMapping &mapping) const {
  for (Operation &op : block.without_terminator()) {
    if (!contains(&op))
      continue;
    if (!takesInPart(&op)) {
      builder.clone(op, mapping);
      continue;
    }
    auto counted = dyn_cast<scf::ForOp>(op);
    auto open = dyn_cast<scf::WhileOp>(op);
    SmallVector<unsigned> kept = getKept(&op);
    SmallVector<unsigned> carried =
        open ? getKept(open.getBeforeArguments()) : kept;
    SmallVector<Value> results = pick(op.getResults(), kept, {});
    OperationState state(op.getLoc(), op.getName());
    state.addTypes(ValueRange(results).getTypes());
    state.addAttributes(op.getAttrs());
    unsigned controls = counted ? 3 : !open;
    for (Value control : op.getOperands().take_front(controls))
      state.addOperands(mapping.lookupOrDefault(control));
    if (counted || open)
      state.addOperands(
          pick(op.getOperands().drop_front(controls), carried, mapping));

    for (Region &region : op.getRegions()) {
      Region *copy = state.addRegion();
      if (region.empty())
        continue;
      copy->emplaceBlock();
      for (BlockArgument argument : region.getArguments())
        if ((counted && argument.getArgNumber() == 0) || contains(argument))
          mapping.map(argument,
                      copy->addArgument(argument.getType(), argument.getLoc()));
    }
    Operation *copy = builder.create(state);
    for (auto [from, to] : llvm::zip(op.getRegions(), copy->getRegions())) {
      if (from.empty())
        continue;
      OpBuilder inner = OpBuilder::atBlockEnd(&to.front());
      clone(from.front(), inner, mapping);
      Operation *end = from.front().getTerminator();
      if (auto test = dyn_cast<scf::ConditionOp>(end))
        scf::ConditionOp::create(inner, end->getLoc(),
                                 mapping.lookupOrDefault(test.getCondition()),
                                 pick(test.getArgs(), kept, mapping));
      else
        scf::YieldOp::create(inner, end->getLoc(),
                             pick(end->getOperands(), carried, mapping));
    }
    mapping.map(results, copy->getResults());
  }
}
