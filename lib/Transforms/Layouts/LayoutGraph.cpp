#include "LayoutGraph.h"

#include "tegula/Analysis/Phi.h"
#include "tegula/Analysis/Products.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::layouts;

static bool isTile(Value value) {
  return isa<RankedTensorType>(value.getType());
}

double layouts::getWeight(Operation *op) {
  double weight = 1;
  while ((op = op->getParentOfType<LoopLikeOpInterface>()))
    weight *= 16;
  return weight;
}

Placement LayoutGraph::addGroup(Type tile, Operation *op,
                                std::optional<RegisterLayout> pinned) {
  unsigned bits = block::getAxes(tile).getBits();
  groups.push_back(
      {tile, settings.getWarps(op), pinned, pinned.has_value(), getWeight(op)});
  return {unsigned(groups.size() - 1), LinearMap::identity(bits), bits};
}

/// Values that control flow hands on keep their layout.
void LayoutGraph::visitCarrier(Operation *op) {
  for (const auto &[values, sources] : getPhis(op)) {
    if (!isTile(values.front()))
      continue;
    Placement placement = addGroup(values.front().getType(), op);
    for (Value value : values)
      definitions[value] = placement;
    for (OpOperand *source : sources)
      uses.push_back({source, placement});
  }
}

void LayoutGraph::visitProduct(block::MultiplyOp op) {
  Product product = *Product::match(op, settings.getChip());
  Placement accumulator = addGroup(op.getType(), op, product.layout);
  definitions[op] = accumulator;
  uses.push_back({&op.getAddendMutable(), accumulator});
  for (Matrix matrix : product.getInputs())
    if (OpOperand &operand = op->getOpOperand(unsigned(matrix));
        isTile(operand.get()))
      uses.push_back({&operand, addGroup(operand.get().getType(), op,
                                         product.getOperandLayout(matrix))});
}

/// A thread has the rows of whole instructions. A warp starts those one by one,
/// so all warps get some.
void LayoutGraph::visitGather(block::TmaLoadOp op) {
  Type rows = op.getRows().getType();
  RegisterLayout layout = {.bits = block::getAxes(rows).getBits()};
  Index next = kGatheredRows;
  auto deal = [&](Bases &bases, unsigned count) {
    for (; bases.size() < llvm::Log2_32(count); next *= 2)
      bases.push_back(next >> layout.bits ? 0 : next);
  };
  deal(layout.warps, settings.getWarps(op));
  deal(layout.lanes, settings.getChip().warpSize);
  uses.push_back({&op.getRowsMutable()[0], addGroup(rows, op, layout)});
}

void LayoutGraph::visit(Operation *op) {
  if (isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op))
    return visitCarrier(op);
  if (auto multiply = dyn_cast<block::MultiplyOp>(op))
    return visitProduct(multiply);
  SmallVector<Value> tiles(op->getOperands());
  llvm::append_range(tiles, op->getResults());
  llvm::erase_if(tiles, std::not_fn(isTile));
  if (tiles.empty() || op->hasTrait<OpTrait::IsTerminator>())
    return;
  if (auto load = dyn_cast<block::TmaLoadOp>(op))
    return visitGather(load);

  bool isIndexing =
      (op->hasTrait<OpTrait::Elementwise>() || isa<tile::HintOp>(op)) &&
      isMemoryEffectFree(op) && !isa<tile::CallOp, tile::AssemblyOp>(op) &&
      llvm::none_of(tiles, [&](Value tile) {
        return isa<FloatType>(getElementTypeOrSelf(tile)) ||
               (tile.getDefiningOp() != op && !isFree(tile));
      });
  if (isIndexing || block::getOperandRelation(op) ||
      op->hasTrait<OpTrait::ConstantLike>() ||
      isa<tile::IotaOp, tile::SplatOp, block::ReadOp>(op) ||
      (isa<block::GatherOp>(op) && isFree(tiles[0]))) {
    freeOps.insert(op);
    return;
  }

  // This goes through memory, so its source's layout does not matter.
  unsigned first = isa<tile::HistogramOp>(op);
  if (first)
    uses.push_back({&op->getOpOperand(0), addGroup(tiles[0].getType(), op)});
  Placement placement = addGroup(tiles[first].getType(), op);
  if (isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, block::AsyncCopyOp>(
          op)) {
    groups.back().accesses.push_back(op);
    placement.access = op;
  }
  if (isa<tile::ReduceOp, tile::ScanOp>(op))
    groups.back().combinations.push_back(op);
  groups.back().share = dyn_cast<block::ShareOp>(op);
  for (OpOperand &operand : op->getOpOperands().drop_front(first))
    if (isTile(operand.get()))
      uses.push_back({&operand, placement});
  for (Value result : llvm::make_filter_range(op->getResults(), isTile)) {
    Placement &made = definitions[result] = placement;
    if (auto reduce = dyn_cast<tile::ReduceOp>(op)) {
      made.relation = block::getResultRelation(reduce);
      made.bits = block::getAxes(result.getType()).getBits();
    }
  }
}

/// Merges the groups of ops that hand a tile straight from one to the other.
void LayoutGraph::mergeGroups() {
  llvm::IntEqClasses classes(groups.size());
  auto mayMerge = [&](Operation *op) {
    // An asynchronous product may stay in flight, and cannot be converted then.
    auto multiply = dyn_cast_or_null<block::MultiplyOp>(op);
    return !multiply || multiply.isAsync();
  };
  for (auto &[use, needed] : uses) {
    Operation *user = use->getOwner(), *maker = use->get().getDefiningOp();
    bool isOperand = groups[needed.group].isPinned &&
                     (!isa<block::MultiplyOp>(user) ||
                      Matrix(use->getOperandNumber()) != Matrix::C);
    if (!isFree(use->get()) && !isOperand && mayMerge(user) &&
        mayMerge(maker) && !isa_and_nonnull<tile::ReduceOp>(maker))
      classes.join(definitions[use->get()].group, needed.group);
  }

  classes.compress();
  std::vector<Group> merged(classes.getNumClasses());
  for (auto [index, group] : llvm::enumerate(groups)) {
    Group &whole = merged[classes[index]];
    whole.tile = group.tile;
    whole.warps = group.warps;
    whole.work += group.work;
    llvm::append_range(whole.accesses, group.accesses);
    llvm::append_range(whole.combinations, group.combinations);
    if (group.share)
      whole.share = group.share;
    if (group.isPinned) {
      whole.layout = group.layout;
      whole.isPinned = true;
    }
  }
  groups = std::move(merged);
  for (auto &[value, placement] : definitions)
    placement.group = classes[placement.group];
  for (auto &[use, placement] : uses)
    placement.group = classes[placement.group];
}

void LayoutGraph::addLinks(Value value, const Placement &needed) {
  Index fingerprint = llvm::hash_combine_range(needed.relation.images);
  if (!isTile(value) ||
      !linked.insert({value, needed.group, fingerprint}).second)
    return;
  if (isFree(value)) {
    Operation *op = value.getDefiningOp();
    std::optional<LinearMap> relation = block::getOperandRelation(op);
    for (Value operand : op->getOperands())
      addLinks(operand,
               !relation
                   ? needed
                   : Placement{needed.group, needed.relation.then(*relation),
                               block::getAxes(operand.getType()).getBits()});
    return;
  }
  const Placement &made = definitions[value];
  if (made.group == needed.group && made.relation == needed.relation)
    return;
  groups[made.group].links.push_back(links.size());
  groups[needed.group].links.push_back(links.size());
  links.push_back({made, needed, tile::getElementBytes(value.getType()),
                   getWeight(&value.getParentBlock()->front())});
}

LayoutGraph::LayoutGraph(func::FuncOp kernel, const Settings &settings)
    : settings(settings) {
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) { visit(op); });
  mergeGroups();
  for (auto &[use, needed] : uses)
    addLinks(use->get(), needed);
}
