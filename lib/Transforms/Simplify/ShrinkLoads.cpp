// Where runs of a tile's pointers are equal, as with `k // 8` for packed
// weights or `k // group` for their scales, loads each element once and repeats
// it in registers. The smaller tile is often contiguous where the whole was
// not.

#include "tegula/Analysis/Contiguity.h"
#include "tegula/Transforms/KernelPass.h"

#include <bit>

namespace tegula {
#define GEN_PASS_DEF_SHRINKLOADS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

namespace {
/// Computes only the elements of a tile whose index has none of some bits.
class Sampler {
public:
  Sampler(tile::LoadOp load, Contiguity &contiguity, Settings &settings)
      : builder(load.getLoc(), load), contiguity(contiguity),
        settings(settings),
        isInLoop(load->getParentOfType<LoopLikeOpInterface>()) {}

  /// Null unless the tile is index arithmetic.
  Value sample(Value value, Index dropped);

  ImplicitLocOpBuilder builder;

private:
  Value build(Operation *op, Index dropped);
  Value buildQuotient(Operation *op, Index dropped);
  Value buildOperands(Operation *op, Index dropped);

  Contiguity &contiguity;
  Settings &settings;
  bool isInLoop;
  DenseMap<std::pair<Value, Index>, Value> known;
};
} // namespace

static RankedTensorType drop(Type tile, Index bits) {
  Axes axes = block::getAxes(tile);
  SmallVector<int64_t> shape;
  for (unsigned axis : llvm::seq(axes.getRank()))
    shape.push_back(axes.getExtent(axis) >>
                    std::popcount(bits & axes.getMask(axis)));
  return RankedTensorType::get(shape, getElementTypeOrSelf(tile));
}

Value Sampler::sample(Value value, Index dropped) {
  if (!dropped || !isa<RankedTensorType>(value.getType()))
    return value;
  if (!known.contains({value, dropped})) {
    Operation *op = value.getDefiningOp();
    Value built = op ? build(op, dropped) : nullptr;
    known[{value, dropped}] = built;
  }
  return known[{value, dropped}];
}

Value Sampler::buildOperands(Operation *op, Index dropped) {
  std::optional<LinearMap> relation = block::getOperandRelation(op);
  IRMapping mapping;
  for (Value operand : op->getOperands()) {
    Value part = sample(operand, relation ? (*relation)(dropped) : dropped);
    if (!part)
      return nullptr;
    mapping.map(operand, part);
  }
  Value copy = builder.clone(*op, mapping)->getResult(0);
  copy.setType(drop(copy.getType(), dropped));
  return copy;
}

/// With one element left of each run, `counter // run` counts up by one.
Value Sampler::buildQuotient(Operation *op, Index dropped) {
  Value counter = op->getOperand(0);
  Axes axes = block::getAxes(counter.getType());
  int bits = std::popcount(dropped);
  bool shifts = isa<arith::ShRSIOp, arith::ShRUIOp>(op);
  if (getConstantInteger(op->getOperand(1)) != (shifts ? bits : 1 << bits) ||
      !getElementTypeOrSelf(counter).isInteger(32))
    return nullptr;
  // Where the counter wraps, its quotient jumps.
  Interval range = contiguity.ranges.get(counter);
  Proof staysInRange =
      isa<arith::ShRSIOp>(op) ? range.given : range.isAtLeast(0);
  for (unsigned axis : llvm::seq(axes.getRank())) {
    Index whole = axes.getMask(axis);
    if (dropped != axes.at(axis, (1 << bits) - 1) || dropped == whole)
      continue;
    Value first = buildOperands(op, whole);
    if (!first ||
        !settings.rely(
            staysInRange & contiguity.isConstant(op->getResult(0), dropped) &
            contiguity.countsUp(counter, whole, Contiguity::Start::Anywhere)))
      return nullptr;
    RankedTensorType type = drop(counter.getType(), dropped);
    SmallVector<int64_t> line(axes.getRank(), 1);
    line[axis] = type.getDimSize(axis);
    Value steps = tile::IotaOp::create(builder, type.clone(line[axis]));
    steps = tile::ReshapeOp::create(builder, type.clone(line), steps);
    return arith::AddIOp::create(
        builder, tile::BroadcastOp::create(builder, type, first),
        tile::BroadcastOp::create(builder, type, steps));
  }
  return nullptr;
}

Value Sampler::build(Operation *op, Index dropped) {
  RankedTensorType type = drop(op->getResult(0).getType(), dropped);
  SplatElementsAttr constant;
  if (matchPattern(op, m_Constant(&constant)))
    return arith::ConstantOp::create(builder, constant.resizeSplat(type));
  if (isa<tile::HintOp>(op))
    return sample(op->getOperand(0), dropped);
  if (isa<tile::IotaOp>(op) && llvm::isMask_32(dropped))
    return arith::MulIOp::create(
        builder, tile::IotaOp::create(builder, type),
        arith::ConstantOp::create(
            builder, SplatElementsAttr::get(type, int32_t(dropped + 1))));
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::ShRSIOp, arith::ShRUIOp>(op)) {
    // Each power of two in a divisor that varies would make a variant.
    if (!isInLoop && !getConstantInteger(op->getOperand(1)))
      return nullptr;
    if (Value quotient = buildQuotient(op, dropped))
      return quotient;
  }
  bool computes = op->hasTrait<OpTrait::Elementwise>() &&
                  isMemoryEffectFree(op) && op->getNumResults() == 1 &&
                  !isa<tile::AssemblyOp>(op);
  if (computes ||
      isa<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp>(
          op))
    return buildOperands(op, dropped);
  return nullptr;
}

/// Gives the new load, or null if no run along `axis` reads one element.
static tile::LoadOp shrink(tile::LoadOp load, unsigned axis,
                           Contiguity &contiguity, Settings &settings) {
  auto type = cast<RankedTensorType>(load.getType());
  Axes axes = block::getAxes(type);
  auto isRepeated = [&](unsigned run) {
    Proof proof = run <= axes.getExtent(axis) && !load.getIsVolatile();
    for (Value operand : load->getOperands())
      if (proof.isPossible())
        proof &= contiguity.isConstant(operand, axes.at(axis, run - 1));
    return proof;
  };
  unsigned run = 1;
  while (settings.holds(isRepeated(2 * run)))
    run *= 2;
  if (run == 1 && !isRepeated(2).isPossible())
    return nullptr;

  Sampler sampler(load, contiguity, settings);
  Index dropped = axes.at(axis, std::max(run - 1, 1U));
  IRMapping mapping;
  for (Value operand : load->getOperands()) {
    Value part = sampler.sample(operand, dropped);
    if (!part)
      return nullptr;
    mapping.map(operand, part);
  }
  settings.rely(isRepeated(2 * run));
  if (run == 1 || !settings.rely(isRepeated(run)))
    return nullptr;

  ImplicitLocOpBuilder &builder = sampler.builder;
  auto smaller = cast<tile::LoadOp>(builder.clone(*load, mapping));
  smaller.getResult().setType(drop(type, dropped));
  auto shape = llvm::to_vector(drop(type, dropped).getShape());
  shape.insert(shape.begin() + axis + 1, 1);
  Value value = tile::ReshapeOp::create(builder, type.clone(shape), smaller);
  shape[axis + 1] = run;
  value = tile::BroadcastOp::create(builder, type.clone(shape), value);
  load.replaceAllUsesWith(
      tile::ReshapeOp::create(builder, type, value).getResult());
  return smaller;
}

namespace {
struct ShrinkLoadsPass : tegula::impl::ShrinkLoadsBase<ShrinkLoadsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    if (!settings.allows(Optimization::Shrink))
      return;
    SmallVector<tile::LoadOp> loads;
    kernel.walk([&](tile::LoadOp load) { loads.push_back(load); });
    Contiguity contiguity(settings);
    bool hasShrunk = false;
    for (tile::LoadOp load : loads)
      for (unsigned axis : llvm::seq(tile::getShape(load.getType()).size()))
        if (tile::LoadOp smaller = shrink(load, axis, contiguity, settings)) {
          load = smaller;
          hasShrunk = true;
        }
    if (hasShrunk)
      simplify(kernel, settings);
    else
      removeDeadCode(kernel);
  }
};
} // namespace
