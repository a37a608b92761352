// Loops and branches. Narrow elements cross them packed into words.

#include "Ops.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;
namespace scf = mlir::scf;

namespace {
/// A block where paths meet, and the values that they bring.
class MergeBlock {
public:
  MergeBlock(Emitter &e, mlir::ValueRange values)
      : e(e), block(e.createBlock()), values(values) {}
  MergeBlock(const MergeBlock &) = delete;
  MergeBlock &operator=(const MergeBlock &) = delete;
  ~MergeBlock() {
    for (auto [phi, word, source] : arrivals)
      phi->addIncoming(word, source);
  }

  BasicBlock *getBlock() const { return block; }
  /// Comes before the current block's branch to this one.
  void bring(ArrayRef<Values> tiles);
  void bring(mlir::ValueRange operands) {
    bring(map_to_vector(operands, [&](mlir::Value v) { return e.get(v); }));
  }
  void jump(mlir::ValueRange operands) {
    if (!e.hasFailed)
      bring(operands);
    e.ir.CreateBr(block);
  }
  /// Continues in the block, once some path has come.
  void enter();

private:
  bool isPacked(mlir::Value value) const {
    unsigned bits = e.getType(value.getType())->getScalarSizeInBits();
    return (bits == 8 || bits == 16) &&
           e.getLayout(value).getRegisterCount() > 1;
  }

  Emitter &e;
  BasicBlock *block;
  SmallVector<mlir::Value> values;
  SmallVector<Values> phis;
  /// The phis stay empty until every path has come. A loop's body is emitted
  /// before its back edge, and LLVM's value tracking would take what holds on
  /// the first iteration to hold on all.
  SmallVector<std::tuple<PHINode *, Value *, BasicBlock *>> arrivals;
  /// For each packed value, its registers in the order in which they fill
  /// words.
  SmallVector<SmallVector<size_t>> orders;
};
} // namespace

/// Elements that were cut from one word go back into one.
static SmallVector<size_t> orderByOrigin(ValueList tile) {
  MapVector<Value *, SmallVector<size_t, 4>> groups;
  for (auto [reg, element] : enumerate(tile)) {
    auto *part = dyn_cast<ExtractElementInst>(element);
    groups[part ? part->getVectorOperand() : nullptr].push_back(reg);
  }
  SmallVector<size_t> order;
  for (auto &[word, registers] : groups)
    order.append(registers);
  return order;
}

void MergeBlock::bring(ArrayRef<Values> tiles) {
  phis.resize(values.size());
  orders.resize(values.size());
  for (auto [value, tile, merged, order] :
       zip_equal(values, tiles, phis, orders)) {
    Values words = tile;
    if (isPacked(value)) {
      if (order.empty())
        order = orderByOrigin(tile);
      words = packWords(
          e.ir, map_to_vector(order, [&](size_t reg) { return tile[reg]; }));
    }
    for (auto [index, word] : enumerate(words)) {
      if (index == merged.size())
        merged.push_back(PHINode::Create(word->getType(), 2, "", block));
      arrivals.emplace_back(cast<PHINode>(merged[index]), word,
                            e.ir.GetInsertBlock());
    }
  }
}

void MergeBlock::enter() {
  block->moveAfter(e.ir.GetInsertBlock());
  e.ir.SetInsertPoint(block);
  for (auto [value, merged, order] : zip(values, phis, orders)) {
    Values tile = merged;
    if (isPacked(value)) {
      tile.resize(order.size());
      for (auto [reg, element] :
           zip(order, unpackWords(e.ir, merged, e.getType(value.getType()))))
        tile[reg] = element;
    }
    e.set(value, tile);
  }
}

void lowering::lower(Emitter &e, scf::ForOp op) {
  Value *first = e.getScalar(op.getLowerBound());
  Value *end = e.getScalar(op.getUpperBound());
  Value *step = e.getScalar(op.getStep());
  MergeBlock body(e, op.getBody()->getArguments()), exit(e, op.getResults());
  auto branch = [&](Value *goesOn, Value *counter, mlir::ValueRange carried) {
    SmallVector<Values> tiles = {{counter}};
    for (mlir::Value value : carried)
      tiles.push_back(e.get(value));
    body.bring(tiles);
    exit.bring(ArrayRef(tiles).drop_front());
    e.ir.CreateCondBr(goesOn, body.getBlock(), exit.getBlock());
  };
  branch(e.ir.CreateICmpSLT(first, end), first, op.getInitArgs());

  body.enter();
  e.emitBlock(*op.getBody());
  if (e.hasFailed)
    return;
  e.setLocation(op.getLoc());
  Value *counter = e.getScalar(op.getInductionVar());
  Value *next = e.ir.CreateAdd(counter, step);
  // A longer step could carry the counter past the largest integer.
  branch(step == ConstantInt::get(step->getType(), 1)
             ? e.ir.CreateICmpSLT(next, end)
             : e.ir.CreateICmpUGT(e.ir.CreateSub(end, counter), step),
         next, op.getYieldedValues());
  exit.enter();
}

void lowering::lower(Emitter &e, scf::WhileOp op) {
  MergeBlock test(e, op.getBeforeArguments());
  MergeBlock body(e, op.getAfterArguments()), exit(e, op.getResults());
  test.jump(op.getInits());
  test.enter();
  e.emitBlock(*op.getBeforeBody());
  if (e.hasFailed)
    return;
  scf::ConditionOp condition = op.getConditionOp();
  body.bring(condition.getArgs());
  exit.bring(condition.getArgs());
  e.ir.CreateCondBr(e.getScalar(condition.getCondition()), body.getBlock(),
                    exit.getBlock());
  body.enter();
  test.jump(e.emitBlock(*op.getAfterBody())->getOperands());
  exit.enter();
}

void lowering::lower(Emitter &e, scf::IfOp op) {
  MergeBlock exit(e, op.getResults());
  BasicBlock *branches[] = {e.createBlock(), e.createBlock()};
  e.ir.CreateCondBr(e.getScalar(op.getCondition()), branches[0], branches[1]);
  for (auto [block, region] : zip(branches, op->getRegions())) {
    block->moveAfter(e.ir.GetInsertBlock());
    e.ir.SetInsertPoint(block);
    exit.jump(region.empty() ? mlir::ValueRange()
                             : e.emitBlock(region.front())->getOperands());
  }
  exit.enter();
}
