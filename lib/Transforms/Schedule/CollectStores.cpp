// A loop that stores a column of a small matrix in each iteration writes every
// sector of memory many times, an element at a time. It carries the matrix
// instead, which is stored once when the loop has ended. Lanes that held copies
// of a column, as after a reduction, then hold different columns.

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_COLLECTSTORES
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

/// Each iteration selects among all of a thread's elements.
constexpr unsigned kMaxElementsPerThread = 16;
constexpr int64_t kMinColumns = 4;

/// The power of two that a counter stays under, if it counts up from zero.
static int64_t countColumns(scf::ForOp loop) {
  SmallVector<Value> bounds = {loop.getUpperBound()};
  if (auto least = bounds[0].getDefiningOp<arith::MinSIOp>())
    bounds = least->getOperands();
  for (Value bound : bounds)
    if (int64_t end = getConstantInteger(bound).value_or(0);
        end >= kMinColumns && end <= INT16_MAX &&
        getConstantInteger(loop.getLowerBound()) == 0 &&
        getConstantInteger(loop.getStep()) == 1)
      return int64_t(llvm::PowerOf2Ceil(end));
  return 0;
}

/// The pointers to the first column, if the counter picks a store's.
static Value findRows(tile::StoreOp store, scf::ForOp loop) {
  auto column = store.getPointer().getDefiningOp<tile::OffsetOp>();
  auto counter =
      column ? column.getOffset().getDefiningOp<tile::SplatOp>() : nullptr;
  return counter && counter.getSource() == loop.getInductionVar() &&
                 tile::getShape(column.getType()).size() == 1 &&
                 loop.isDefinedOutsideOfLoop(column->getOperand(0)) &&
                 (!store.getMask() ||
                  loop.isDefinedOutsideOfLoop(store.getMask()))
             ? column->getOperand(0)
             : nullptr;
}

/// That no two rows overlap, where the later column would have had to win.
static Proof areApart(Value rows, int64_t columns) {
  Ranges ranges;
  std::optional<AffinePointers> pointers = expandPointers(rows);
  if (!pointers || !pointers->wraps.empty() || !pointers->dividends.empty())
    return false;
  std::optional<Expression> stride =
      pointers->offset.getCoefficient(0).getLaunchValue(ranges);
  return stride ? isAtMost(columns, *stride) : false;
}

/// That nothing else in the loop could tell when the store is made.
static Proof mayEndLoop(tile::StoreOp store, scf::ForOp loop) {
  Roots written = findRoots(store.getPointer());
  Proof proof = true;
  loop.getBody()->walk([&](Operation *op) {
    if (op == store || isMemoryEffectFree(op) || op->getNumRegions() ||
        isa<block::ConvertOp, block::ShareOp, block::ReadOp, block::GatherOp>(
            op))
      return;
    proof &= isa<tile::LoadOp, tile::StoreOp>(op) && !observesOthers(op)
                 ? areDisjoint(written, findRoots(op->getOperand(0)))
                 : false;
  });
  return proof;
}

/// The layout of a matrix that has the rows of `column` in the same threads.
static RegisterLayout widen(RegisterLayout column, int64_t columns) {
  unsigned bits = llvm::Log2_64(columns);
  column.bits += bits;
  for (Index &base : llvm::concat<Index>(column.lanes, column.warps))
    base <<= bits;
  Index next = 1;
  for (Index &base : column.lanes)
    if (!base && next < columns)
      base = std::exchange(next, 2 * next);
  return column;
}

static scf::ForOp collect(tile::StoreOp store, scf::ForOp loop, Value rows,
                          int64_t columns, const RegisterLayout &layout) {
  ImplicitLocOpBuilder b(store.getLoc(), loop);
  int64_t height = tile::getShape(rows.getType())[0];
  auto spread = [&](Value line, ArrayRef<int64_t> shape) -> Value {
    auto type = cast<RankedTensorType>(line.getType());
    return tile::BroadcastOp::create(
        b, block::withLayout(type.clone({height, columns}), layout),
        tile::ReshapeOp::create(b, type.clone(shape), line));
  };
  RegisterLayout across =
      layout.map(LinearMap::dropping(layout.bits, (height - 1) * columns),
                 llvm::Log2_64(columns));
  Value places = spread(
      tile::IotaOp::create(
          b, block::withLayout(RankedTensorType::get({columns}, b.getI32Type()),
                               across)),
      {1, columns});
  Type counter = loop.getInductionVar().getType();
  if (!counter.isInteger(32))
    places = arith::ExtSIOp::create(
        b, tile::withElement(places.getType(), counter), places);
  auto compare = [&](arith::CmpIPredicate predicate, Value scalar) -> Value {
    return arith::CmpIOp::create(
        b, predicate, places,
        tile::SplatOp::create(b, places.getType(), scalar));
  };
  Value zeros = arith::ConstantOp::create(
      b, b.getZeroAttr(tile::withElement(
             places.getType(), getElementTypeOrSelf(store.getValue()))));

  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, zeros, false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument> matrix) {
        b.setInsertionPoint(store);
        Value isNow = compare(arith::CmpIPredicate::eq,
                              store->getBlock()->getArgument(0));
        return SmallVector<Value>{arith::SelectOp::create(
            b, isNow, spread(store.getValue(), {height, 1}), matrix[0])};
      }));

  b.setInsertionPointAfter(loop);
  Value mask = compare(arith::CmpIPredicate::slt, loop.getUpperBound());
  if (store.getMask())
    mask = arith::AndIOp::create(b, mask, spread(store.getMask(), {height, 1}));
  Value pointers = tile::OffsetOp::create(b, spread(rows, {height, 1}), places);
  store->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
  store.getPointerMutable().set(pointers);
  store.getValueMutable().set(loop.getResults().back());
  store.getMaskMutable().assign(mask);
  store->setAttr(block::kAccessAttr,
                 block::AccessAttr::get(b.getContext(), /*axis=*/1, /*width=*/1,
                                        {0, 1}, 0));
  return loop;
}

namespace {
struct CollectStoresPass : tegula::impl::CollectStoresBase<CollectStoresPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    if (!settings.allows(Optimization::Collect))
      return;
    kernel.walk([&](scf::ForOp loop) {
      int64_t columns = countColumns(loop);
      for (tile::StoreOp store :
           llvm::to_vector(loop.getOps<tile::StoreOp>())) {
        Value rows = columns ? findRows(store, loop) : nullptr;
        if (!rows || !getElementTypeOrSelf(store.getValue()).isIntOrFloat())
          continue;
        RegisterLayout column = block::getLayout(rows.getType());
        RegisterLayout matrix = widen(column, columns);
        if (llvm::is_contained(column.lanes, 0) &&
            matrix.getRegisterCount() <= kMaxElementsPerThread &&
            settings.rely(areApart(rows, columns) & mayEndLoop(store, loop)))
          loop = collect(store, loop, rows, columns, matrix);
      }
    });
  }
};
} // namespace
