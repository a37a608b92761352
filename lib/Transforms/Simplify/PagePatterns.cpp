// A paged array is addressed by `i // PAGE` and `i % PAGE`. Where `i` is a tile
// that starts at a page, the pages are counted from that one, and the places in
// them are the same in every iteration.

#include "Patterns.h"

#include "tegula/Analysis/Ranges.h"

using namespace mlir;
using namespace tegula;

/// Whether an integer only serves to compute addresses. As for windows, such a
/// number is taken not to wrap.
static bool onlyAddresses(Value value, unsigned depth = 8) {
  return depth && llvm::all_of(value.getUsers(), [&](Operation *user) {
           return isa<tile::OffsetOp>(user) ||
                  (isa<arith::AddIOp, arith::MulIOp, arith::ExtSIOp,
                       tile::ReshapeOp, tile::BroadcastOp>(user) &&
                   onlyAddresses(user->getResult(0), depth - 1));
         });
}

template <typename Op>
static LogicalResult splitAtPage(Op op, PatternRewriter &rewriter) {
  int64_t page = getConstantInteger(op.getRhs()).value_or(0);
  auto index = op.getLhs().template getDefiningOp<arith::AddIOp>();
  if (page < 2 || !index)
    return failure();
  Value first = index.getLhs(), places = index.getRhs();
  if (!places.getDefiningOp<tile::IotaOp>())
    std::swap(first, places);
  auto splat = first.getDefiningOp<tile::SplatOp>();
  auto start =
      splat ? splat.getSource().getDefiningOp<arith::MulIOp>() : nullptr;
  int64_t step = start ? getConstantInteger(start.getRhs()).value_or(0) : 0;
  if (step <= 0 || step % page || !places.getDefiningOp<tile::IotaOp>() ||
      !Ranges().isNotNegative(start.getLhs()).isCertain() || !onlyAddresses(op))
    return failure();

  Location loc = op.getLoc();
  Value result = Op::create(rewriter, loc, places, op.getRhs());
  if constexpr (std::is_same_v<Op, arith::DivSIOp>) {
    Value pages =
        arith::MulIOp::create(rewriter, loc, start.getLhs(),
                              arith::ConstantIntOp::create(
                                  rewriter, loc, start.getType(), step / page));
    result = arith::AddIOp::create(
        rewriter, loc,
        tile::SplatOp::create(rewriter, loc, op.getType(), pages), result);
  }
  rewriter.replaceOp(op, result);
  return success();
}

void tegula::addPagePatterns(RewritePatternSet &patterns) {
  patterns.add(splitAtPage<arith::DivSIOp>).add(splitAtPage<arith::RemSIOp>);
}
