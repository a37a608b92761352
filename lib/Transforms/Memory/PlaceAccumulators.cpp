// Gives each product in tensor memory the columns of its operands, and each
// await a commit that signals it. An accumulator that a loop only adds to stays
// there from one iteration to the next.
//
// The scheduler has seen to it that the products in flight at one time fit.

#include "tegula/Analysis/Products.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_PLACEACCUMULATORS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

constexpr unsigned kLeastColumns = 32;

/// The await or the yield at the end of the products that add to `addend`.
static Operation *findEnd(Value addend) {
  while (addend.hasOneUse()) {
    OpOperand &use = *addend.use_begin();
    auto start = dyn_cast<block::StartMultiplyOp>(use.getOwner());
    if (!start)
      return use.getOwner();
    if (&use != &start.getAddendMutable() ||
        start->getBlock() != addend.getParentBlock())
      break;
    addend = start;
  }
  return nullptr;
}

static void keepAccumulators(scf::ForOp loop, const Chip &chip) {
  unsigned columns = 0;
  loop.walk([&](block::StartMultiplyOp start) {
    columns += Product::match(start, chip)->countColumns();
  });
  for (BlockArgument carried : loop.getRegionIterArgs()) {
    auto await = dyn_cast_or_null<block::AwaitOp>(findEnd(carried));
    if (columns > kTensorMemoryColumns || !await || !await->hasOneUse() ||
        loop.getTiedLoopYieldedValue(carried)->get() != await.getResult())
      continue;
    Type tile = carried.getType(), token = await.getProduct().getType();
    Value result = loop.getTiedLoopResult(carried);
    ImplicitLocOpBuilder builder(await.getLoc(), loop);
    OpOperand *initial = loop.getTiedLoopInit(carried);
    initial->set(block::ReadyOp::create(builder, token, initial->get()));
    for (Value value : {Value(carried), Value(await.getResult()), result})
      value.setType(token);
    builder.setInsertionPointAfter(loop);
    auto last = block::AwaitOp::create(builder, tile, result, 0);
    result.replaceAllUsesExcept(last.getResult(), last);
  }
}

/// A commit covers all products before it, so it precedes those that may pend.
static void commit(block::AwaitOp await, unsigned number) {
  Operation *place = await;
  for (unsigned pending = 0;
       pending < await.getPending() && place->getPrevNode();) {
    place = place->getPrevNode();
    pending += isa<block::StartMultiplyOp>(place);
  }
  OpBuilder builder(place);
  block::CommitProductsOp::create(builder, await.getLoc(), number);
}

namespace {
/// Follows the kernel's ops in order.
class Placer {
public:
  Placer(const Chip &chip, bool separatesSizes)
      : chip(chip), separatesSizes(separatesSizes) {}

  LogicalResult run(func::FuncOp kernel) {
    return failure(kernel
                       .walk<WalkOrder::PreOrder>(
                           [&](Operation *op) { return WalkResult(visit(op)); })
                       .wasInterrupted());
  }

  unsigned top = 0;

private:
  /// Columns that are held until the accumulator at `owner` is awaited.
  struct Range {
    int64_t first, end, owner;
  };

  int64_t take(unsigned columns, std::optional<int64_t> owner = std::nullopt);
  void place(block::StartMultiplyOp start);
  LogicalResult visit(Operation *op);

  const Chip &chip;
  /// Whether two ranges that ever exist must be the same or apart.
  bool separatesSizes;
  SmallVector<Range> taken, known;
  DenseMap<Value, int64_t> accumulators;
};
} // namespace

static void setColumns(Operation *op, ArrayRef<int64_t> columns) {
  op->setAttr(block::kColumnsAttr, Builder(op).getDenseI64ArrayAttr(columns));
}

int64_t Placer::take(unsigned columns, std::optional<int64_t> owner) {
  if (!columns)
    return 0;
  int64_t first = 0;
  auto overlaps = [&](const Range &other) {
    return other.first < first + columns && first < other.end;
  };
  auto differs = [&](const Range &other) {
    return overlaps(other) &&
           (other.first != first || other.end != first + columns);
  };
  while (llvm::any_of(taken, overlaps) || llvm::any_of(known, differs))
    ++first;
  taken.push_back({first, first + columns, owner.value_or(first)});
  if (separatesSizes)
    known.push_back(taken.back());
  top = std::max<unsigned>(top, first + columns);
  return first;
}

void Placer::place(block::StartMultiplyOp start) {
  Product product = *Product::match(start, chip);
  int64_t accumulator = isa<block::PendingType>(start.getAddend().getType())
                            ? accumulators[start.getAddend()]
                            : take(product.countColumns(Matrix::C));
  accumulators[start] = accumulator;
  SmallVector<int64_t> columns(start->getNumOperands(), accumulator);
  for (Matrix matrix : product.getInputs())
    columns[unsigned(matrix)] = take(product.countColumns(matrix), accumulator);
  setColumns(start, columns);
}

LogicalResult Placer::visit(Operation *op) {
  auto isToken = [](Value x) { return isa<block::PendingType>(x.getType()); };
  for (Value token : llvm::make_filter_range(op->getOperands(), isToken))
    if (!accumulators.contains(token))
      return op->emitOpError("takes a product in flight from a branch");

  if (auto start = dyn_cast<block::StartMultiplyOp>(op)) {
    place(start);
  } else if (auto ready = dyn_cast<block::ReadyOp>(op)) {
    setColumns(op, {});
    if (!ready.getTile())
      return success();
    // Four warps have a quarter of the lanes each.
    RegisterLayout layout = block::getLayout(ready.getTile().getType());
    Axes axes = block::getAxes(ready.getType());
    unsigned rows = kGroupWarps * axes.getCoordinate(layout.warps[0], 0);
    setColumns(op, accumulators[ready] = take((1U << layout.bits) / rows));
  } else if (auto await = dyn_cast<block::AwaitOp>(op)) {
    setColumns(op, {});
    if (!await.getProduct())
      return success();
    int64_t own = accumulators[await.getProduct()];
    bool stays = isToken(await.getResult());
    llvm::erase_if(taken, [&](const Range &range) {
      return range.owner == own && (!stays || range.first != own);
    });
    setColumns(op, accumulators[await.getResult()] = own);
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (auto [initial, carried, result] : llvm::zip(
             loop.getInitArgs(), loop.getRegionIterArgs(), loop.getResults()))
      for (Value token : {Value(carried), Value(result)})
        if (isToken(token))
          accumulators.insert({token, accumulators.lookup(initial)});
  }
  if (top > kTensorMemoryColumns && !separatesSizes)
    return op->emitOpError("finds no room in tensor memory");
  return success();
}

namespace {
struct PlaceAccumulatorsPass
    : tegula::impl::PlaceAccumulatorsBase<PlaceAccumulatorsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    const Chip &chip = settings.getChip();
    Operation *first = nullptr;
    kernel.walk([&](block::StartMultiplyOp start) {
      if (!first && Product::match(start, chip)->usesTensorMemory())
        first = start;
    });
    if (!first || first->hasAttr(block::kColumnsAttr))
      return;
    kernel.walk([&](scf::ForOp loop) { keepAccumulators(loop, chip); });
    Placer placer(chip, /*separatesSizes=*/false);
    if (failed(placer.run(kernel)))
      return signalPassFailure();
    unsigned columns = std::max(llvm::bit_ceil(placer.top), kLeastColumns);
    // A multiplier runs ahead only into columns that no other shape has.
    if (Placer roomy(chip, /*separatesSizes=*/true);
        hasMultiplier(first) && succeeded(roomy.run(kernel)) &&
        roomy.top > columns)
      (void)Placer(chip, /*separatesSizes=*/false).run(kernel);
    unsigned awaits = 0;
    kernel.walk([&](block::AwaitOp await) { commit(await, awaits++); });

    while (!isa<func::FuncOp, block::RolesOp>(first->getParentOp()))
      first = first->getParentOp();
    Block *role = first->getBlock();
    auto builder = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), role);
    block::AllocateColumnsOp::create(builder, columns, awaits);
    builder.setInsertionPoint(role, role->mightHaveTerminator() ? --role->end()
                                                                : role->end());
    block::FreeColumnsOp::create(builder);
  }
};
} // namespace
