// No guard can speak for a number that the kernel loads, such as a base from a
// table of pointers. Where large accesses would be wide if only such numbers
// were round, the code after them gets a second copy, with that promise, and a
// branch picks between the two.

#include "tegula/Analysis/Contiguity.h"
#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Transforms/KernelPass.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/RegionUtils.h"

namespace tegula {
#define GEN_PASS_DEF_BRANCHONALIGNMENT
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

constexpr int64_t kVectorBytes = 16;
/// Fewer elements in each thread gain too little for a second copy.
constexpr int64_t kMinElementsPerThread = 4;
constexpr size_t kMaxNumbers = 8;

using Accesses = SmallVector<Operation *>;
/// Loaded numbers, with what each must be a multiple of.
using Factors = llvm::MapVector<Value, int64_t>;

static Accesses selectWide(ArrayRef<Operation *> accesses, Settings &settings) {
  Contiguity contiguity(settings);
  return llvm::filter_to_vector(accesses, [&](Operation *access) {
    Value pointers = access->getOperand(0), mask = block::getMask(access);
    Axes axes = block::getAxes(pointers.getType());
    unsigned width =
        kVectorBytes /
        tile::getElementBytes(tile::getPointeeTile(pointers.getType()));
    return llvm::any_of(llvm::seq(axes.getRank()), [&](unsigned axis) {
      Index run = axes.at(axis, width - 1);
      return axes.getExtent(axis) >= width &&
             settings.holds(contiguity.countsUp(pointers, run,
                                                Contiguity::Start::Aligned)) &&
             (!mask || settings.holds(contiguity.isConstant(mask, run)));
    });
  });
}

static Value promise(Value number, int64_t factor, OpBuilder &builder) {
  return tile::HintOp::create(builder, number.getLoc(),
                              tile::HintKind::EachMultipleOf, number, {factor},
                              nullptr);
}

/// The accesses that would be wide under the promises.
static Accesses tryOut(const Factors &factors, ArrayRef<Operation *> accesses,
                       Settings &settings) {
  SmallVector<Operation *> hints;
  for (auto [number, factor] : factors) {
    OpBuilder builder(number.getDefiningOp()->getNextNode());
    hints.push_back(promise(number, factor, builder).getDefiningOp());
    number.replaceAllUsesExcept(hints.back()->getResult(0), hints.back());
  }
  Accesses wide = selectWide(accesses, settings);
  for (Operation *hint : hints)
    IRRewriter(hint).replaceOp(hint, hint->getOperands());
  return wide;
}

static Factors findLoadedNumbers(func::FuncOp kernel,
                                 ArrayRef<Operation *> accesses) {
  Slice slice(kernel);
  for (Operation *access : accesses)
    for (Value value : {access->getOperand(0), block::getMask(access)})
      if (value)
        slice.add(value);
  Factors factors;
  kernel.walk([&](tile::LoadOp load) {
    auto loop = load->getParentOfType<LoopLikeOpInterface>();
    if (slice.contains(load.getResult()) && !(loop && isInnermost(loop)) &&
        (load.getType().isInteger(32) || load.getType().isInteger(64)))
      factors[load] = kVectorBytes;
  });
  return factors;
}

/// Computes a value again, as far as it depends on what `mapping` replaces.
static Value recompute(Value value, IRMapping &mapping, OpBuilder &builder) {
  Operation *op = value.getDefiningOp();
  if (mapping.contains(value) || !op || op->getNumRegions() ||
      !isMemoryEffectFree(op) || isa<tile::DotOp>(op))
    return mapping.lookupOrDefault(value);
  bool differs = false;
  for (Value operand : op->getOperands())
    differs |= recompute(operand, mapping, builder) != operand;
  if (differs)
    builder.clone(*op, mapping);
  else
    mapping.map(value, value);
  return mapping.lookup(value);
}

/// Puts the rest of the block that `last` is in under the branch.
static void branchAfter(Operation *last, const Factors &factors) {
  Block *block = last->getBlock();
  Operation *end = block->getTerminator(), *first = last->getNextNode();
  ImplicitLocOpBuilder builder(last->getLoc(), end);
  auto branch = scf::IfOp::create(builder, end->getOperandTypes(),
                                  arith::ConstantIntOp::create(builder, 1, 1));
  Block &fast = branch.getThenRegion().emplaceBlock();
  Block &slow = branch.getElseRegion().emplaceBlock();
  Value areRound = branch.getCondition();
  slow.getOperations().splice(slow.end(), block->getOperations(),
                              first->getIterator(),
                              areRound.getDefiningOp()->getIterator());
  builder.setInsertionPointToEnd(&slow);
  scf::YieldOp::create(builder, end->getOperands());
  end->setOperands(branch.getResults());

  IRMapping mapping;
  OpBuilder inside = OpBuilder::atBlockEnd(&fast);
  builder.setInsertionPoint(branch);
  for (auto [number, factor] : factors) {
    auto constant = [&](int64_t value) -> Value {
      return arith::ConstantIntOp::create(builder, number.getType(), value);
    };
    Value rest = arith::AndIOp::create(builder, number, constant(factor - 1));
    areRound = builder.createOrFold<arith::AndIOp>(
        arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, rest,
                              constant(0)),
        areRound);
    mapping.map(number, promise(number, factor, inside));
  }
  branch.getConditionMutable().assign(areRound);
  visitUsedValuesDefinedAbove(
      branch.getElseRegion(), branch.getElseRegion(),
      [&](OpOperand *use) { recompute(use->get(), mapping, inside); });
  for (Operation &op : slow)
    inside.clone(op, mapping);
}

namespace {
struct BranchOnAlignmentPass
    : tegula::impl::BranchOnAlignmentBase<BranchOnAlignmentPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    if (!settings.allows(Optimization::Align) ||
        !settings.allows(Optimization::Vectorize))
      return;
    Accesses narrow;
    int64_t least = kMinElementsPerThread * settings.getWarps(kernel) *
                    settings.getChip().warpSize;
    kernel.walk([&](Operation *op) {
      if (isa<tile::LoadOp, tile::StoreOp>(op) &&
          llvm::product_of(tile::getShape(op->getOperand(0).getType())) >=
              least)
        narrow.push_back(op);
    });
    if (findLoadedNumbers(kernel, narrow).empty())
      return;
    for (Operation *wide : selectWide(narrow, settings))
      llvm::erase(narrow, wide);
    Factors factors = findLoadedNumbers(kernel, narrow);
    if (factors.empty() || factors.size() > kMaxNumbers)
      return;
    Accesses gaining = tryOut(factors, narrow, settings);
    if (gaining.empty())
      return;

    // The less is asked, the more often the fast copy runs.
    for (int64_t &factor : llvm::make_second_range(factors)) {
      while (factor > 1) {
        factor /= 2;
        if (tryOut(factors, gaining, settings) != gaining) {
          factor *= 2;
          break;
        }
      }
    }
    factors.remove_if([](const auto &entry) { return entry.second == 1; });
    Operation *last = factors.back().first.getDefiningOp();
    DominanceInfo dominance;
    factors.remove_if([&](const auto &entry) {
      return !dominance.dominates(entry.first.getDefiningOp(), last);
    });
    llvm::erase_if(gaining, [&](Operation *access) {
      return !dominance.properlyDominates(last, access);
    });
    if (isa<scf::ConditionOp>(last->getBlock()->getTerminator()) ||
        tryOut(factors, gaining, settings).empty())
      return;
    branchAfter(last, factors);
    removeDeadCode(kernel);
  }
};
} // namespace
