// Folds, shares and hoists. Afterwards whatever is the same in all of a tile's
// elements is computed as a scalar, and a dot that is added to a tile
// accumulates into it.

#include "Patterns.h"

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Transforms/KernelPass.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

namespace tegula {
#define GEN_PASS_DEF_SIMPLIFY
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

static bool isUniform(Value value) {
  SplatElementsAttr constant;
  return !isa<RankedTensorType>(value.getType()) ||
         value.getDefiningOp<tile::SplatOp>() ||
         matchPattern(value, m_Constant(&constant));
}

static Value getScalar(Value uniform, OpBuilder &rewriter) {
  if (auto splat = uniform.getDefiningOp<tile::SplatOp>())
    return splat.getSource();
  SplatElementsAttr constant;
  if (!matchPattern(uniform, m_Constant(&constant)))
    return uniform;
  return arith::ConstantOp::create(rewriter, uniform.getLoc(),
                                   constant.getSplatValue<TypedAttr>());
}

namespace {
struct ComputeUniformOnce : RewritePattern {
  explicit ComputeUniformOnce(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), 1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    bool rearranges =
        isa<tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp>(op);
    bool computes = op->hasTrait<OpTrait::Elementwise>() &&
                    isMemoryEffectFree(op) && !isa<tile::AssemblyOp>(op);
    if ((!rearranges && !computes) || op->getNumResults() != 1 ||
        !isa<RankedTensorType>(op->getResult(0).getType()) ||
        !llvm::all_of(op->getOperands(), isUniform))
      return failure();

    Type type = op->getResult(0).getType();
    SmallVector<Value> scalars;
    for (Value operand : op->getOperands())
      scalars.push_back(getScalar(operand, rewriter));
    if (computes)
      scalars = rewriter
                    .create(op->getLoc(), op->getName().getIdentifier(),
                            scalars, getElementTypeOrSelf(type), op->getAttrs())
                    ->getResults();
    rewriter.replaceOpWithNewOp<tile::SplatOp>(op, type, scalars.front());
    return success();
  }
};
} // namespace

static LogicalResult foldUnitIota(tile::IotaOp iota,
                                  PatternRewriter &rewriter) {
  if (iota.getType().getNumElements() != 1)
    return failure();
  rewriter.replaceOpWithNewOp<arith::ConstantOp>(
      iota, rewriter.getZeroAttr(iota.getType()));
  return success();
}

static LogicalResult foldSplitOfJoin(tile::SplitOp split,
                                     PatternRewriter &rewriter) {
  auto join = split.getSource().getDefiningOp<tile::JoinOp>();
  if (!join)
    return failure();
  rewriter.replaceOp(split, join->getOperands());
  return success();
}

/// `tl.where(mask, 1, 0).to(tl.int1)` is the mask, which analyses can read.
static LogicalResult foldMaskOfSelect(arith::CmpIOp compare,
                                      PatternRewriter &rewriter) {
  auto select = compare.getLhs().getDefiningOp<arith::SelectOp>();
  if (compare.getPredicate() != arith::CmpIPredicate::ne || !select ||
      select.getCondition().getType() != compare.getType() ||
      !matchPattern(compare.getRhs(), m_Zero()) ||
      !matchPattern(select.getTrueValue(), m_NonZero()) ||
      !matchPattern(select.getFalseValue(), m_Zero()))
    return failure();
  rewriter.replaceOp(compare, select.getCondition());
  return success();
}

/// `tile * a * b` is `tile * (a * b)`, with one product for all elements.
static LogicalResult gatherUniformFactors(arith::MulIOp outer,
                                          PatternRewriter &rewriter) {
  auto inner = outer.getLhs().getDefiningOp<arith::MulIOp>();
  if (!inner || !inner->hasOneUse() || isUniform(inner.getLhs()) ||
      !inner.getRhs().getDefiningOp<tile::SplatOp>() ||
      !outer.getRhs().getDefiningOp<tile::SplatOp>())
    return failure();
  rewriter.replaceOpWithNewOp<arith::MulIOp>(
      outer, inner.getLhs(),
      arith::MulIOp::create(rewriter, outer.getLoc(), inner.getRhs(),
                            outer.getRhs()));
  return success();
}

static LogicalResult accumulateInDot(tile::DotOp dot,
                                     PatternRewriter &rewriter) {
  if (!dot->hasOneUse() || (!matchPattern(dot.getAddend(), m_Zero()) &&
                            !matchPattern(dot.getAddend(), m_AnyZeroFloat())))
    return failure();
  // A product may have been written as the transpose of its transpose.
  auto turn = dyn_cast<tile::TransposeOp>(*dot->user_begin());
  if (turn && (!turn->hasOneUse() || turn.getOrder().size() != 2))
    return failure();
  OpOperand &use = *(turn ? turn->use_begin() : dot->use_begin());
  Operation *sum = use.getOwner();
  // Matrix units sum 8-bit floats in fewer bits, which a separate add avoids.
  Type element = dot.getLhs().getType().getElementType();
  if (!isa<arith::AddFOp, arith::AddIOp>(sum) ||
      (element.isFloat(8) && dot.getScales().empty()) ||
      sum->getBlock() != dot->getBlock())
    return failure();
  Value addend = sum->getOperand(1 - use.getOperandNumber());
  rewriter.setInsertionPoint(sum);
  auto turned = [&](Value tile, Type type) -> Value {
    return turn ? tile::TransposeOp::create(rewriter, turn.getLoc(), type, tile,
                                            turn.getOrder())
                : tile;
  };
  Value total = tile::DotOp::create(
      rewriter, dot.getLoc(), dot.getType(), dot.getLhs(), dot.getRhs(),
      turned(addend, dot.getType()), dot.getScales(), dot.getPrecision());
  rewriter.replaceOp(sum, turned(total, addend.getType()));
  return success();
}

/// Every 8-bit float is an `f16`, for which every chip has an instruction.
static void widenUnservedOperands(tile::DotOp dot, const Settings &settings) {
  if (!dot.getScales().empty() ||
      !listInstructions(dot, settings.getChip()).empty())
    return;
  OpBuilder builder(dot);
  for (OpOperand *factor : {&dot.getLhsMutable(), &dot.getRhsMutable()})
    if (Value narrow = factor->get(); getElementTypeOrSelf(narrow).isFloat(8))
      factor->set(arith::ExtFOp::create(
          builder, dot.getLoc(),
          tile::withElement(narrow.getType(), builder.getF16Type()), narrow));
}

/// MLIR would fold an infinity where the kernel saturates. It cannot see
/// through a hint, and this one promises nothing.
static void hideFromFolder(arith::TruncFOp cast) {
  auto type = llvm::cast<FloatType>(getElementTypeOrSelf(cast));
  if (type.getWidth() != 8 ||
      !APFloat::semanticsHasInf(type.getFloatSemantics()) ||
      cast.getIn().getDefiningOp<tile::HintOp>())
    return;
  OpBuilder builder(cast);
  SmallVector<int64_t> ones(
      std::max<size_t>(tile::getShape(cast.getType()).size(), 1), 1);
  cast.setOperand(tile::HintOp::create(builder, cast.getLoc(),
                                       tile::HintKind::Constant, cast.getIn(),
                                       ones, nullptr));
}

/// Regroups a chain of `+` or of `&` in a loop, so that its invariant terms
/// come together outside the loop, and its uniform ones as scalars.
static void regroup(Operation *root, scf::ForOp loop) {
  auto isLink = [&](Operation *op) {
    return op && op->getName() == root->getName() &&
           op->getBlock() == root->getBlock();
  };
  Value result = root->getResult(0);
  if (result.hasOneUse() && isLink(*result.user_begin()))
    return;
  enum Kind : uint8_t { Invariant, Uniform, Other };
  std::array<SmallVector<Value>, 3> terms;
  SmallVector<Value> pending(root->getOperands());
  while (!pending.empty()) {
    Value term = pending.pop_back_val();
    // What advances with the loop is better left for `close-inductions`.
    if (llvm::is_contained(loop.getRegionIterArgs(), term))
      return;
    if (term.hasOneUse() && isLink(term.getDefiningOp()))
      llvm::append_range(pending, term.getDefiningOp()->getOperands());
    else
      terms[loop.isDefinedOutsideOfLoop(term) ? Invariant
            : isUniform(term)                 ? Uniform
                                              : Other]
          .push_back(term);
  }
  if (terms[Invariant].size() < 2 && terms[Uniform].size() < 2)
    return;

  OpBuilder builder(root);
  auto join = [&](Value a, Value b) -> Value {
    return !a ? b
              : builder
                    .create(root->getLoc(), root->getName().getIdentifier(),
                            {a, b}, b.getType())
                    ->getResult(0);
  };
  Value whole;
  for (Kind kind : {Invariant, Uniform, Other}) {
    Value part;
    for (Value term : llvm::reverse(terms[kind])) {
      OpBuilder::InsertionGuard guard(builder);
      if (kind == Invariant)
        builder.setInsertionPoint(loop);
      part = join(part, kind == Uniform ? getScalar(term, builder) : term);
    }
    if (part && kind == Uniform)
      part = tile::SplatOp::create(builder, root->getLoc(), result.getType(),
                                   part);
    whole = part ? join(whole, part) : whole;
  }
  result.replaceAllUsesWith(whole);
}

static void hoistInvariants(scf::ForOp loop) {
  moveLoopInvariantCode(
      &loop.getRegion(),
      [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
      [](Operation *op, Region *) {
        // A GPU's division does not trap.
        return isPure(op) || isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp,
                                 arith::RemUIOp>(op);
      },
      [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
}

void tegula::removeDeadCode(func::FuncOp kernel) {
  Slice live(kernel);
  kernel.walk([&](Operation *op) {
    if (!Slice::takesInPart(op) && !op->hasTrait<OpTrait::IsTerminator>() &&
        !wouldOpBeTriviallyDead(op))
      live.add(op);
  });
  Block &body = kernel.front();
  for (Value result : body.getTerminator()->getOperands())
    live.add(result);
  auto old =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  OpBuilder builder(kernel.getContext());
  Block copy;
  builder.setInsertionPointToEnd(&copy);
  IRMapping mapping;
  live.clone(body, builder, mapping);
  for (OpOperand &result : body.getTerminator()->getOpOperands())
    result.set(mapping.lookupOrDefault(result.get()));
  for (Operation *op : llvm::reverse(old))
    op->erase();
  body.getOperations().splice(body.begin(), copy.getOperations());
}

void tegula::simplify(func::FuncOp kernel, Settings &settings) {
  kernel.walk([&](tile::DotOp dot) { widenUnservedOperands(dot, settings); });
  kernel.walk(hideFromFolder);
  MLIRContext *context = kernel.getContext();
  IRRewriter rewriter(context);
  auto share = [&] {
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, kernel);
  };
  share();
  RewritePatternSet patterns(context);
  patterns.add<ComputeUniformOnce>(context);
  patterns.add(foldUnitIota)
      .add(foldSplitOfJoin)
      .add(foldMaskOfSelect)
      .add(gatherUniformFactors)
      .add(accumulateInDot);
  addFloatPatterns(patterns, kernel);
  addPagePatterns(patterns);
  scf::ForOp::getCanonicalizationPatterns(patterns, context);
  scf::IfOp::getCanonicalizationPatterns(patterns, context);
  (void)applyPatternsGreedily(
      kernel, std::move(patterns),
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled));

  kernel.walk(hoistInvariants);
  share();
  kernel.walk([](Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
    if (loop && isa<arith::AddIOp, arith::AndIOp>(op) &&
        isa<RankedTensorType>(op->getResult(0).getType()))
      regroup(op, loop);
  });
  removeDeadCode(kernel);
}

namespace {
struct SimplifyPass : tegula::impl::SimplifyBase<SimplifyPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    simplify(kernel, settings);
  }
};
} // namespace
