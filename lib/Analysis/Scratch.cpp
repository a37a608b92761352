#include "tegula/Analysis/Scratch.h"

#include "tegula/Analysis/Products.h"

#include "llvm/ADT/TypeSwitch.h"

#include <bit>

using namespace mlir;
using namespace tegula;

/// The most neighbours along one axis that a thread holds in both layouts, if
/// they fill a word. Any other vector would have to be shuffled at both ends.
static Bases findCommonRun(const RegisterLayout &from, const RegisterLayout &to,
                           Type tile) {
  Axes axes = block::getAxes(tile);
  if (from.bits != axes.getBits())
    return {};
  Index common = from.getRegisterMask() & to.getRegisterMask();
  Bases longest;
  for (unsigned axis = 0; axis < axes.getRank(); ++axis) {
    Bases run;
    while (Index bit = axes.at(axis, 1 << run.size()) & common)
      run.push_back(bit);
    if (run.size() >= longest.size())
      longest = run;
  }
  return tile::getElementBytes(tile) << longest.size() >= 4 ? longest : Bases();
}

/// Whether `ldmatrix` is to read the result. Only that leaves an operand's
/// words in the order of its fragments.
static bool wantsFragments(Operation *op) {
  return isa<block::ConvertOp>(op) &&
         llvm::any_of(op->getUses(), [](OpOperand &use) {
           return isa<block::MultiplyOp>(use.getOwner()) &&
                  use.getOperandNumber() < 2;
         });
}

/// What is to stay together in an exchange, in order: the fragment of a product
/// that takes the result. Its words must arrive in neighbouring registers.
static Bases findFragment(Operation *op, const Chip &chip) {
  if (!isa<block::ConvertOp>(op))
    return {};
  for (OpOperand &use : op->getUses()) {
    std::optional<Product> product = Product::match(use.getOwner(), chip);
    auto matrix = Matrix(use.getOperandNumber());
    if (!product || !product->instruction || product->isAsync() ||
        matrix > Matrix::B)
      continue;
    const MatrixInstruction &row = *product->instruction;
    Bases fragment = follow((matrix == Matrix::A ? row.a : row.b).elements,
                            matrix, block::getAxes(use.get().getType()));
    return llvm::is_contained(fragment, 0) ? Bases() : fragment;
  }
  return {};
}

Conversion tegula::planConversion(Operation *op, const RegisterLayout &from,
                                  const RegisterLayout &to, Type tile,
                                  const Chip &chip) {
  unsigned room = block::getNumber(op, block::kRoomAttr) / op->getNumOperands();
  return Conversion::plan(
      from, to, tile::getElementBytes(tile),
      chip.storesMatrices && !wantsFragments(op), chip.loadsMatrices,
      chip.loadsMatrices && chip.warpSize == 32 ? findFragment(op, chip)
                                                : findCommonRun(from, to, tile),
      room ? room : ~0U);
}

Partials Partials::plan(Operation *op, unsigned axis) {
  Type type = op->getOperand(0).getType();
  RegisterLayout layout = block::getLayout(type);
  Index along = block::getAxes(type).getMask(axis);
  Index inWarps = along & joinBits(layout.warps);
  // A scan must keep its order, so it stops at the first bit of another warp.
  Index local =
      along & (isa<tile::ScanOp>(op) ? (inWarps & -inWarps) - 1 : ~inWarps);
  LinearMap relation = LinearMap::dropping(layout.bits, local);
  RegisterLayout spread =
      layout.map(relation, layout.bits - std::popcount(local));

  RegisterLayout gathered = spread;
  for (Index &base : gathered.warps)
    base &= ~relation(along);
  // A few values come in one read; more are dealt to the idle lanes.
  Bases waiting = splitBits(relation(along) & gathered.getRegisterMask());
  if (waiting.size() > 2)
    for (Index &base : llvm::reverse(gathered.lanes))
      if (!base && !waiting.empty())
        base = waiting.pop_back_val();
  return {local, relation, spread, gathered};
}

uint64_t tegula::getTileBytes(Type tile) {
  return uint64_t(tile::getElementBytes(tile))
         << block::getAxes(tile).getBits();
}

bool tegula::tellsOtherHolders(Operation *op) {
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  if (atomic ? atomic.use_empty()
             : !op->hasAttr(block::kAgreedAttr) || op->getNumResults() != 1)
    return false;
  Type type = op->getResult(0).getType();
  return !isa<RankedTensorType>(type) ||
         llvm::is_contained(block::getLayout(type).getThreadBases(), 0);
}

Scratch tegula::getScratch(Operation *op, const Chip &chip) {
  if (tellsOtherHolders(op))
    return {getTileBytes(op->getResult(0).getType())};
  return TypeSwitch<Operation *, Scratch>(op)
      .Case([&](block::ConvertOp convert) -> Scratch {
        Conversion plan = planConversion(
            op, block::getLayout(convert.getSource().getType()),
            block::getLayout(convert.getType()), convert.getType(), chip);
        return {plan.scratchBytes,
                plan.kind == Conversion::Kind::BlockExchange};
      })
      .Case<tile::ReduceOp, tile::ScanOp>([&](auto combine) {
        Partials partials = Partials::plan(op, combine.getAxis());
        Scratch scratch;
        for (Type type : op->getOperandTypes())
          scratch.bytes += llvm::alignTo(
              planConversion(op, partials.spread, partials.gathered, type, chip)
                  .scratchBytes,
              kScratchAlignment);
        return scratch;
      })
      .Case([](tile::HistogramOp histogram) -> Scratch {
        return {getTileBytes(histogram.getType())};
      })
      .Default(Scratch());
}

SmallVector<std::pair<tile::GatherOp, Operation *>>
tegula::findGatherScopes(func::FuncOp kernel) {
  constexpr uint64_t kMaxKeptBytes = 32 << 10;
  SmallVector<std::pair<tile::GatherOp, Operation *>> scopes;
  DenseSet<Value> kept;
  uint64_t keptBytes = 0;
  kernel.walk([&](tile::GatherOp gather) {
    Value source = gather.getSource();
    uint64_t bytes = kept.contains(source) ? 0 : getTileBytes(source.getType());
    Operation *scope = gather;
    while (auto loop = scope->getParentOfType<LoopLikeOpInterface>()) {
      if (!loop.isDefinedOutsideOfLoop(source) ||
          keptBytes + bytes > kMaxKeptBytes)
        break;
      scope = loop;
    }
    if (scope != gather && kept.insert(source).second)
      keptBytes += bytes;
    scopes.push_back({gather, scope});
  });
  return scopes;
}
