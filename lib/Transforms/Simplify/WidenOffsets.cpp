// In a launch that has a large array, computes indices in 64 bits. In any other
// launch every `i32` wraps. A variant is guarded by which kind it serves,
// unless its indices are seen to fit, which costs the launcher less.
//
// This comes before anything is folded, since constants would wrap.

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/Indexing.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Transforms/KernelPass.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

namespace tegula {
#define GEN_PASS_DEF_WIDENOFFSETS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

/// This leaves room for a chunk that starts within an array and ends past it.
constexpr int64_t kLargeElements = (int64_t(1) << 31) - (1 << 28);

static int64_t getPointeeBytes(Value pointer) {
  return tile::getElementBytes(tile::getPointeeTile(pointer.getType()));
}

/// That no array is large. One that is not an argument is large if an offset
/// into it is known to be.
static Proof areArraysSmall(func::FuncOp kernel, Ranges &ranges) {
  // By argument, the smallest elements that it is taken to have.
  std::map<unsigned, int64_t> bytes;
  for (BlockArgument argument : kernel.getArguments())
    if (isa<tile::PointerType>(argument.getType()) && !argument.use_empty())
      bytes[argument.getArgNumber()] = getPointeeBytes(argument);
  bool hasCasts = false;
  kernel.walk([&](tile::CastPointerOp) { hasCasts = true; });
  Proof proof = true;
  kernel.walk([&](tile::OffsetOp op) {
    if (!hasCasts || !isNarrow(op.getOffset()))
      return;
    if (Roots roots = findRoots(op.getBase())) {
      for (unsigned root : *roots)
        bytes[root] = std::min(bytes[root], getPointeeBytes(op));
    } else if (Interval reach = ranges.getIdeal(op.getOffset());
               reach.given.isPossible()) {
      proof &= isAtMost(reach.high, INT32_MAX);
    }
  });
  using enum Expression::Op;
  for (auto [root, size] : bytes)
    proof &= isAtMost(Expression::leaf(StorageEnd, root) -
                          Expression::leaf(StorageBegin, root),
                      kLargeElements * size);
  return proof;
}

/// That no op could tell an exact index from a wrapped one.
static Proof doIndicesFit(const Indexing &indexing, Ranges &ranges) {
  // Past this many, it is cheaper to check that no array is large.
  constexpr size_t kMaxConditions = 128;
  Proof proof = true;
  for (Value index : indexing.findDependents(
           llvm::filter_to_vector(indexing.getIndices(), mayOverflow))) {
    bool isRead = llvm::any_of(index.getUses(), [&](OpOperand &use) {
      Operation *op = use.getOwner();
      return indexing.isExact(use) &&
             (readsHighBits(op) || indexing.getPhi(use) ||
              isa<tile::OffsetOp, tile::CallOp, tile::AssemblyOp>(op));
    });
    if (isRead && proof.isPossible())
      proof &= ranges.get(index).given;
    if (proof.getConditions().size() > kMaxConditions)
      return false;
  }
  return proof;
}

namespace {
class Widener {
public:
  Widener(const Indexing &indexing, ArrayRef<Value> seeds)
      : indexing(indexing), wide(indexing.findDependents(seeds)) {}

  LogicalResult run(func::FuncOp kernel);

private:
  bool takesWide(OpOperand &use) const;

  const Indexing &indexing;
  SetVector<Value> wide;
};
} // namespace

bool Widener::takesWide(OpOperand &use) const {
  Operation *op = use.getOwner();
  if (const Phi *phi = indexing.getPhi(use))
    return wide.contains(phi->values[0]);
  if (isa<tile::LaunchOp>(op))
    return use.getOperandNumber() >= 3;
  if (isa<tile::GatherOp>(op) && use.getOperandNumber() == 1)
    return false;
  if (op->getNumResults() && isNarrow(op->getResult(0)))
    return wide.contains(op->getResult(0));
  return (readsHighBits(op) || isa<tile::OffsetOp>(op)) &&
         llvm::any_of(op->getOpOperands(), [&](OpOperand &each) {
           return indexing.isExact(each) && wide.contains(each.get());
         });
}

template <typename Cast>
static Value resize(Value value, unsigned bits, Operation *user) {
  OpBuilder builder(user);
  return Cast::create(
      builder, user->getLoc(),
      tile::withElement(value.getType(), builder.getIntegerType(bits)), value);
}

/// The front end fills padding with `int32`'s limits by cutting them from far
/// larger numbers. Gives that number, or null.
static Value findWideLimit(Value value) {
  constexpr int64_t kFar = int64_t(1) << 62;
  auto cut = value.getDefiningOp<arith::TruncIOp>();
  Value wide = cut ? cut.getIn() : nullptr;
  auto splat = wide ? wide.getDefiningOp<tile::SplatOp>() : nullptr;
  int64_t number =
      wide ? getConstantInteger(splat ? splat.getSource() : wide).value_or(0)
           : 0;
  return number == kFar + INT32_MAX || number == INT32_MIN - kFar ? wide
                                                                  : nullptr;
}

LogicalResult Widener::run(func::FuncOp kernel) {
  SmallVector<std::pair<OpOperand *, bool>> uses;
  WalkResult walk = kernel.walk([&](Operation *op) -> WalkResult {
    for (OpOperand &use : op->getOpOperands()) {
      if (isa<tile::CallOp, tile::AssemblyOp>(op) && indexing.isExact(use) &&
          wide.contains(use.get())) {
        InFlightDiagnostic error = op->emitError(
            "this launch has a large array, and an index that may overflow "
            "int32 passes through a call that takes no more");
        error.attachNote() << kHelp
                           << "compute the index in tl.int64, or in tl.uint32 "
                              "if it is meant to wrap";
        return error;
      }
      if (isNarrow(use.get()))
        uses.push_back({&use, takesWide(use)});
    }
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();

  for (Value value : wide)
    value.setType(
        tile::withElement(value.getType(), Builder(kernel).getI64Type()));
  kernel.setFunctionType(
      Builder(kernel).getFunctionType(kernel.front().getArgumentTypes(), {}));
  for (auto [use, isWide] : uses) {
    Operation *user = use->getOwner();
    if (!isNarrow(use->get()) && (!isWide || !indexing.isExact(*use)))
      use->set(resize<arith::TruncIOp>(use->get(), 32, user));
    if (isNarrow(use->get()) && isWide) {
      Value limit = findWideLimit(use->get());
      use->set(limit ? limit : resize<arith::ExtSIOp>(use->get(), 64, user));
    }
    if (isa<arith::ExtSIOp>(user) && isWide) {
      user->replaceAllUsesWith(user->getOperands());
      user->erase();
    }
  }
  return success();
}

namespace {
struct WidenOffsetsPass : tegula::impl::WidenOffsetsBase<WidenOffsetsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    // An index must be seen to be the same wherever it is spelt out.
    IRRewriter rewriter(kernel.getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, kernel);
    Indexing indexing(kernel);
    Ranges ranges(/*isExact=*/true);
    bool isChild = settings.getOptions().isChild;
    bool isLarge = block::getNumber(getOperation(), block::kLargeArraysAttr);
    if (!isChild) {
      Proof fit = doIndicesFit(indexing, ranges);
      kernel.walk([&](tile::LaunchOp) { fit = false; });
      block::setNumber(getOperation(), block::kLargeArraysAttr, 0);
      if (settings.relyIfHolds(fit))
        return;
      Expression areSmall = areArraysSmall(kernel, ranges).getConjunction();
      if (settings.getSample())
        isLarge = !areSmall.evaluate(*settings.getSample());
      block::setNumber(getOperation(), block::kLargeArraysAttr, isLarge);
      settings.require(isLarge ? isEqual(areSmall, 0)
                               : areArraysSmall(kernel, ranges));
    }
    if (!isLarge)
      return;

    SmallVector<Value> seeds =
        llvm::filter_to_vector(indexing.getIndices(), [&](Value index) {
          return mayOverflow(index) &&
                 !settings.relyIfHolds(ranges.get(index).given);
        });
    // A parent hands over all the bits that it has.
    if (isChild)
      llvm::append_range(
          seeds, llvm::make_filter_range(kernel.getArguments(), isNarrow));
    if (failed(Widener(indexing, seeds).run(kernel)))
      signalPassFailure();
  }
};
} // namespace
