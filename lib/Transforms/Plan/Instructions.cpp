// The instruction for each dot, and how its warps share the result.

#include "Planner.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Staging.h"

#include <bit>

using namespace mlir;
using namespace tegula;

/// Whether whole rows of some dot's result are worth keeping in one warp: they
/// are reduced, or are the left operand of another dot.
static bool favorsRows(func::FuncOp kernel) {
  SetVector<Value> reached;
  kernel.walk([&](tile::DotOp dot) { reached.insert(dot); });
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      Operation *op = use.getOwner();
      if (isa<tile::DotOp, tile::ReduceOp>(op) && use.getOperandNumber() == 0)
        return true;
      if (op->hasTrait<OpTrait::Elementwise>())
        reached.insert_range(op->getResults());
    }
  }
  return false;
}

static unsigned countWarps(const MatrixInstruction &row) {
  return 1U << row.c.warps.size();
}

/// The best row of the chip's table, or null if none fits. `byRows` asks that
/// each warp can have rows of its own.
static const MatrixInstruction *
chooseInstruction(tile::DotOp dot, const Settings &settings, bool byRows) {
  int64_t depth = dot.getLhs().getType().getShape().back();
  ArrayRef<int64_t> shape = dot.getType().getShape();
  unsigned warps = settings.getWarps(dot);
  // Of the instructions that overhang the tiles or leave warps idle, the
  // smallest wastes least.
  const MatrixInstruction *smallest = nullptr;
  auto getWaste = [&](const MatrixInstruction *row) {
    return std::pair(std::max<int64_t>(row->k, depth), row->m);
  };
  for (const MatrixInstruction *row :
       listInstructions(dot, settings.getChip())) {
    if (warps < countWarps(*row))
      continue;
    int64_t down = shape.end()[-2] / row->m, across = shape.back() / row->n;
    bool employsAll = (byRows ? down : down * across) >= warps;
    if (down && across && depth >= row->k &&
        (row->isAsync() ? shape.size() == 2 : employsAll))
      return row;
    if (!row->isAsync() && (!smallest || getWaste(row) < getWaste(smallest)))
      smallest = row;
  }
  return smallest;
}

/// Says why, if the chip has a faster way to multiply than `chosen`.
static void remarkOnInstruction(tile::DotOp dot,
                                const MatrixInstruction *chosen,
                                const Settings &settings) {
  auto rows = listInstructions(dot, settings.getChip(), tile::Precision::Tf32);
  const MatrixInstruction *best = rows.empty() ? nullptr : rows.front();
  for (const MatrixInstruction *row : rows)
    if (row->isAsync() && row->m < best->m)
      best = row;
  if (chosen && (chosen->isAsync() || !best || !best->isAsync()))
    return;
  auto remark = [&](const Twine &cause, const Twine &help) {
    std::string miss =
        chosen ? "does not use " + best->name : "uses no matrix instruction";
    remarkOn(dot, "this dot " + miss + ": " + cause, help);
  };
  if (!best)
    return remark("the chip has none for its types",
                  "multiply float16 or bfloat16 tiles into a float32 "
                  "accumulator");
  unsigned warps = countWarps(*best);
  if (!llvm::is_contained(listInstructions(dot, settings.getChip()), best))
    remark("the chip has none for float32 at full precision",
           R"(pass input_precision="tf32", or "tf32x3" for nearly all bits)");
  else if (int64_t k = dot.getLhs().getType().getShape().back(); k < best->k)
    remark("its depth is only " + Twine(k),
           "make the tiles at least " + Twine(best->k) + " long along K");
  else if (settings.getWarps(dot) < warps)
    remark("that takes " + Twine(warps) + " warps",
           "launch with num_warps=" + Twine(warps) + " or more");
  else
    remark("that takes one matrix of at least " + Twine(best->m) + " x " +
               Twine(best->n),
           dot.getType().getRank() > 2 ? "multiply one matrix at a time"
                                       : "use larger tiles");
}

//===----------------------------------------------------------------------===//
// Tiling
//===----------------------------------------------------------------------===//

static RegisterLayout tileWarps(const MatrixInstruction &instruction,
                                const Axes &axes, ArrayRef<int64_t> extents,
                                unsigned warps, bool byRows) {
  RegisterLayout layout = {axes.getBits(),
                           follow(instruction.c.lanes, Matrix::C, axes),
                           follow(instruction.c.warps, Matrix::C, axes)};
  unsigned rows = axes.getRank() - 2, columns = rows + 1;
  Index all = (Index(1) << axes.getBits()) - 1;
  Bases batches = splitBits(all & ~axes.getMask(rows) & ~axes.getMask(columns));
  Bases down =
      splitBits(axes.getMask(rows) & ~joinBits(layout.getThreadBases()) &
                ~joinBits(follow(instruction.c.elements, Matrix::C, axes)));
  Bases across =
      splitBits(axes.getMask(columns) & ~axes.at(columns, instruction.n - 1));
  // Warps take turns along a trimmed axis, so that each is spared its share.
  for (auto [side, axis] :
       {std::pair(&down, rows), std::pair(&across, columns)})
    if (extents[axis] < axes.getExtent(axis) && !instruction.isAsync())
      std::ranges::reverse(*side);
  while (1U << layout.warps.size() < warps) {
    // A square share reads the least of both operands.
    bool isTall = instruction.m << down.size() > instruction.n << across.size();
    bool splitsRows = !down.empty() && (byRows || instruction.isAsync() ||
                                        isTall || across.empty());
    Bases &side = !batches.empty() ? batches : splitsRows ? down : across;
    layout.warps.push_back(side.empty() ? 0 : side.pop_back_val());
  }
  return layout;
}

/// Each thread gets a share as near to square as can be, in runs of four.
static RegisterLayout tileThreads(const Axes &axes, unsigned warps,
                                  const Chip &chip) {
  unsigned laneBits = llvm::Log2_32(chip.warpSize);
  unsigned warpBits = llvm::Log2_32(warps);
  unsigned columns = axes.getRank() - 1;
  Bases across = splitBits(axes.getMask(columns));
  Bases down =
      splitBits(((Index(1) << axes.getBits()) - 1) & ~joinBits(across));
  unsigned spare = std::max<int>(axes.getBits() - laneBits - warpBits, 0);
  size_t keptDown = std::min<size_t>(spare / 2, down.size());
  size_t keptAcross = std::min<size_t>(spare - keptDown, across.size());
  Bases order(ArrayRef(across)
                  .drop_front(std::min<size_t>(keptAcross, 2))
                  .take_front(across.size() - keptAcross));
  llvm::append_range(order, down);
  order.truncate(std::min<size_t>(order.size(), laneBits + warpBits));
  return RegisterLayout::deal(axes.getBits(), order, laneBits, warpBits);
}

//===----------------------------------------------------------------------===//
// Transposing
//===----------------------------------------------------------------------===//

/// Whether an operand is made by arithmetic that is repeated with the dot.
static bool isComputed(Value operand, tile::DotOp dot) {
  while (isa_and_nonnull<tile::TransposeOp, tile::ReshapeOp, tile::HintOp>(
      operand.getDefiningOp()))
    operand = operand.getDefiningOp()->getOperand(0);
  Operation *op = operand.getDefiningOp();
  return op && op->getBlock() == dot->getBlock() && !isa<tile::LoadOp>(op);
}

static Value transpose(Value matrix, OpBuilder &builder) {
  auto type = cast<RankedTensorType>(matrix.getType());
  return tile::TransposeOp::create(
      builder, matrix.getLoc(),
      type.clone({type.getDimSize(1), type.getDimSize(0)}), matrix,
      ArrayRef<int64_t>{1, 0});
}

/// An asynchronous product takes only its left operand from registers. Where a
/// loop computes the right one, as from quantised weights, and just loads the
/// left, the computed one then need not pass through shared memory.
static bool gainsByTransposing(tile::DotOp dot, const Settings &settings) {
  if (dot.getType().getRank() != 2 || !dot.getScales().empty() ||
      !isComputed(dot.getRhs(), dot) || isComputed(dot.getLhs(), dot) ||
      !dot->getParentOfType<LoopLikeOpInterface>())
    return false;
  ArrayRef<int64_t> shape = dot.getType().getShape();
  unsigned warps = settings.getWarps(dot);
  // Each warp needs rows of its own, or two would compute the same operand.
  return llvm::any_of(listInstructions(dot, settings.getChip()),
                      [&](const MatrixInstruction *row) {
                        return row->isAsync() && warps >= countWarps(*row) &&
                               shape[0] >= row->n &&
                               dot.getLhs().getType().getDimSize(1) >= row->k &&
                               shape[1] >= row->m * warps / countWarps(*row);
                      });
}

/// Computes the dot as the transpose of the product of its operands'
/// transposes.
static tile::DotOp transpose(tile::DotOp dot) {
  OpBuilder builder(dot);
  Value lhs = transpose(dot.getRhs(), builder);
  Value rhs = transpose(dot.getLhs(), builder);
  Value addend = transpose(dot.getAddend(), builder);
  auto turned =
      tile::DotOp::create(builder, dot.getLoc(), addend.getType(), lhs, rhs,
                          addend, ValueRange(), dot.getPrecision());
  SmallVector<int64_t> extents = getExtents(dot);
  setExtents(turned, {extents[1], extents[0], extents[2]});
  dot.replaceAllUsesWith(transpose(turned, builder));
  dot.erase();
  return turned;
}

static bool comesFromDot(Value tile) {
  SetVector<Value> sources;
  sources.insert(tile);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (isa_and_nonnull<tile::DotOp>(op))
      return true;
    if (op && op->hasTrait<OpTrait::Elementwise>())
      sources.insert_range(op->getOperands());
  }
  return false;
}

/// Whether a tile is widened from loaded bytes.
static bool comesFromBytes(Value tile) {
  Operation *op = tile.getDefiningOp();
  if (isa_and_nonnull<tile::LoadOp>(op))
    return tile::getElementBits(tile.getType()) == 8;
  return op && op->hasTrait<OpTrait::Elementwise>() && op->getNumOperands() &&
         comesFromBytes(op->getOperand(isa<arith::SelectOp>(op)));
}

/// An instruction may also come with other orders of its rows and columns. In
/// one, lanes hold A as they hold a result. In two more, they hold B as they
/// read its bytes, which A or the result must not mind.
static StringRef chooseOrder(tile::DotOp dot, const MatrixInstruction &row,
                             unsigned warps) {
  if (comesFromBytes(dot.getRhs())) {
    Axes axes = block::getAxes(dot.getRhs().getType());
    bool isAlongN = findNeighbour(dot.getRhs()) == 1;
    if (isAlongN &&
        llvm::all_of(dot->getUsers(), llvm::IsaPred<scf::YieldOp>) &&
        axes.getExtent(axes.getRank() - 1) >= 2 * row.n * warps)
      return ":bytes-along-n";
    if (!isAlongN && dot.getLhs().getParentBlock() != dot->getBlock() &&
        axes.getExtent(axes.getRank() - 2) >= row.k)
      return ":bytes-along-k";
  }
  return comesFromDot(dot.getLhs()) ? ":chained" : "";
}

static void record(tile::DotOp dot, const Settings &settings, bool byRows) {
  const MatrixInstruction *row = chooseInstruction(dot, settings, byRows);
  unsigned warps = settings.getWarps(dot);
  if (row)
    if (const MatrixInstruction *ordered = settings.getChip().findInstruction(
            row->name + chooseOrder(dot, *row, warps).str()))
      row = ordered;
  Axes axes = block::getAxes(dot.getType());
  RegisterLayout layout =
      row ? tileWarps(*row, axes, getExtents(dot), warps, byRows)
          : tileThreads(axes, warps, settings.getChip());
  MLIRContext *context = dot.getContext();
  StringRef name = row ? StringRef(row->name) : StringRef(kScalarProduct);
  dot->setAttr(block::kProductAttr,
               block::ProductAttr::get(context, StringAttr::get(context, name),
                                       block::toAttribute(context, layout),
                                       false));
}

void planner::recordInstructions(func::FuncOp kernel,
                                 const Settings &settings) {
  bool byRows = favorsRows(kernel);
  kernel.walk([&](tile::DotOp dot) { record(dot, settings, byRows); });
}

/// Has scales that come straight from a load land in shared memory as the
/// product reads them.
static void pinScales(const Product &product) {
  for (Matrix matrix : {Matrix::AScales, Matrix::BScales}) {
    SharedOperand scales(product.getOperand(matrix), matrix,
                         *product.instruction);
    auto load = scales.source.getDefiningOp<tile::LoadOp>();
    if (!load || getPinnedLayout(load))
      continue;
    load->setAttr(
        tile::kSharedOffsetsAttr,
        Builder(load).getDenseI32ArrayAttr(
            llvm::to_vector_of<int32_t>(scales.chooseLayout().images)));
    while (!keepsVectors(load)) {
      block::AccessAttr access = block::getAccess(load);
      load->setAttr(block::kAccessAttr,
                    block::AccessAttr::get(load.getContext(), access.getAxis(),
                                           access.getWidth() / 2,
                                           access.getStrides(), 0));
    }
  }
}

void planner::chooseInstructions(func::FuncOp kernel,
                                 const Settings &settings) {
  bool byRows = favorsRows(kernel);
  kernel.walk([&](tile::DotOp dot) {
    if (!byRows && settings.allows(Optimization::Swap) &&
        gainsByTransposing(dot, settings))
      dot = transpose(dot);
    record(dot, settings, byRows);
    Product product = *Product::match(dot, settings.getChip());
    remarkOnInstruction(dot, product.instruction, settings);
    if (product.usesTensorMemory() && !dot.getScales().empty())
      pinScales(product);
  });
}

unsigned planner::getMaxResident(func::FuncOp kernel, const Chip &chip) {
  DenseMap<Block *, unsigned> columns;
  unsigned most = 1;
  kernel.walk([&](tile::DotOp dot) {
    most = std::max(most, columns[dot->getBlock()] +=
                          Product::match(dot, chip)->countColumns());
  });
  return std::max(kTensorMemoryColumns / llvm::bit_ceil(most), 1U);
}

bool planner::isAsyncProduct(Operation *op, const Chip &chip) {
  std::optional<Product> product = Product::match(op, chip);
  return product && product->isAsync();
}
