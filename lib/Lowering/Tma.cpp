// Copies of windows, as the boxes that TMA moves.

#include "Ops.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Windows.h"

#include "mlir/IR/Matchers.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

namespace {
/// How a window's tile is cut into boxes.
struct Boxes {
  explicit Boxes(mlir::Operation *op);

  /// The origin of the box that starts at an element, an `i32`.
  Values locate(Emitter &e, mlir::ValueRange origin, Value *element) const;

  /// The first elements of the boxes to move, of those that `span` gives.
  SmallVector<Index> list(ArrayRef<Index> bits, Index first = 0) const {
    return filter_to_vector(span(bits, first), [&](Index element) {
      return isWithin(element, axes, extents);
    });
  }

  block::WindowAttr window;
  Axes axes;
  SmallVector<int64_t> extents;
  unsigned elementBytes;
  SwizzledBoxes shape;
  /// The bits of the tile's index that vary within a box.
  Index within;
  /// So many elements of the tile make one of the tensor map.
  unsigned packing = 1;
  /// If not zero, a further dimension cuts whole rows into so many pieces, and
  /// one box takes them all.
  unsigned pieces = 0;
};
} // namespace

static Expression parse(mlir::Attribute text) {
  return Expression::parse(cast<mlir::StringAttr>(text).getValue()).value_or(0);
}

static mlir::Type getWindowTile(mlir::Operation *op) {
  if (auto copy = dyn_cast<block::TmaLoadOp>(op))
    return copy.getBuffer().getType().getTile();
  return cast<block::TmaStoreOp>(op).getValue().getType();
}

Boxes::Boxes(mlir::Operation *op)
    : window(op->getAttrOfType<block::WindowAttr>("window")),
      axes(block::getAxes(getWindowTile(op))), extents(getExtents(op)),
      elementBytes(tile::getElementBytes(getWindowTile(op))),
      shape(SwizzledBoxes::widest(axes, window.getAxes()[0], elementBytes,
                                  extents[window.getAxes()[0]])) {
  auto copy = dyn_cast<block::TmaLoadOp>(op);
  if (copy && isPlainBox(window, extents, getWindowTile(op),
                         copy.getBuffer().getType().getLayout())) {
    shape.rowBytes = extents.back();
    packing = sizeof(uint64_t);
  }
  Index inner = axes.getMask(shape.innerAxis);
  Index row = axes.at(shape.innerAxis, shape.rowBytes / elementBytes - 1);
  Index outer = ((Index(1) << axes.getBits()) - 1) & ~inner;
  if (copy) {
    // Each of a pair of blocks needs a box of its own.
    if (copy.getIsCommon() && row == inner)
      outer ^= bit_floor(outer);
  } else {
    // Each warp stores its own rows.
    Index inWarps = outer & joinBits(block::getLayout(getWindowTile(op)).warps);
    constexpr unsigned kMaxRows = 16;
    Index end = inWarps | (outer & -outer) * kMaxRows;
    outer &= (end & -end) - 1;
  }
  if (copy && row != inner && !copy.getIsCommon() && !copy.getRows() &&
      window.getExtents().size() < TensorMap::kMaxRank &&
      window.getAxes().size() == axes.getRank() &&
      ArrayRef(extents) == tile::getShape(getWindowTile(op)) &&
      parse(window.getExtents()[0]) == Expression(extents[shape.innerAxis]) &&
      matchPattern(copy.getOrigin()[0], mlir::m_Zero())) {
    pieces = 1U << popcount(inner & ~row);
    row = inner;
  }
  within = row | outer;
}

Values Boxes::locate(Emitter &e, mlir::ValueRange origin,
                     Value *element) const {
  Values coordinates = map_to_vector<4>(
      origin, [&](mlir::Value value) { return e.getScalar(value); });
  for (auto [coordinate, axis] : zip(coordinates, window.getAxes()))
    coordinate = e.ir.CreateAdd(
        coordinate,
        e.ir.CreateAnd(e.ir.CreateLShr(element, axes.getShift(axis)),
                       axes.getExtent(axis) - 1));
  if (packing > 1)
    coordinates[0] = e.ir.CreateAShr(coordinates[0], Log2_32(packing));
  if (pieces)
    coordinates.insert(coordinates.begin() + axes.getRank(), e.ir.getInt32(0));
  return coordinates;
}

TensorMap lowering::describeWindow(mlir::Operation *op) {
  Boxes boxes(op);
  TensorMap map = {.argument = boxes.window.getArgument(),
                   .address = parse(boxes.window.getAddress()),
                   .elementBytes = boxes.elementBytes};
  append_range(map.extents, map_range(boxes.window.getExtents(), parse));
  append_range(map.strides, map_range(boxes.window.getStrides(), parse));
  for (int64_t axis : boxes.window.getAxes())
    map.box.push_back(std::min<int64_t>(
        boxes.extents[axis], boxes.axes.getCoordinate(boxes.within, axis) + 1));
  map.box.resize(map.extents.size(), 1);
  if (boxes.packing > 1) {
    map.elementBytes *= boxes.packing;
    map.extents[0] = map.box[0] /= boxes.packing;
    return map;
  }
  if (boxes.pieces) {
    unsigned place = boxes.axes.getRank();
    map.extents[0] = map.box[0] /= boxes.pieces;
    map.extents.insert(map.extents.begin() + place, boxes.pieces);
    map.strides.insert(map.strides.begin() + place - 1, boxes.shape.rowBytes);
    map.box.insert(map.box.begin() + place, boxes.pieces);
  }
  bool isSwizzled = boxes.shape.getLayout(boxes.axes, map.elementBytes) !=
                    boxes.shape.getUnswizzled(boxes.axes, map.elementBytes);
  map.swizzleBytes = isSwizzled ? boxes.shape.rowBytes : 0;
  return map;
}

/// Each thread starts the copies of the rows that it holds, in one box.
static void gather(Emitter &e, block::TmaLoadOp op, const Boxes &boxes,
                   Value *map, Value *column, Value *box) {
  RegisterLayout layout = e.getLayout(op.getRows());
  unsigned rowBytes = boxes.shape.rowBytes;
  Value *own = e.ir.CreatePtrAdd(
      box, e.ir.CreateMul(e.getFirstElement(layout), e.ir.getInt32(rowBytes)));
  e.when(e.isFirstHolder(layout), [&] {
    for (Index first :
         span(splitBits(layout.getRegisterMask() & -kGatheredRows))) {
      Values origin = {column};
      origin.append(take(e.get(op.getRows()), layout,
                         span(splitBits(kGatheredRows - 1), first)));
      e.isa->tma->gatherRows(map, origin,
                             e.offsetBy(own, int64_t(first) * rowBytes),
                             e.getScalar(op.getBarrier()));
    }
  });
}

void lowering::lower(Emitter &e, block::TmaLoadOp op) {
  Value *barrier = e.getScalar(op.getBarrier());
  Boxes boxes(op);
  LinearMap offsets = boxes.shape.getUnswizzled(boxes.axes, boxes.elementBytes);
  auto load = [&](Value *element, bool forBoth) {
    Value *offset = e.ir.CreateMul(e.apply(offsets.images, element),
                                   e.ir.getInt32(boxes.elementBytes));
    Value *map = e.function->getArg(e.parameters[op]);
    Values origin = boxes.locate(e, op.getOrigin(), element);
    Value *to = e.ir.CreatePtrAdd(e.getScalar(op.getBuffer()), offset);
    if (op.getRows())
      return gather(e, op, boxes, map, origin[0], to);
    using enum Tma::Reach;
    e.isa->tma->loadBox(map, origin, to, barrier,
                        forBoth              ? Both
                        : e.columns.isPaired ? Pair
                                             : Own);
  };
  Bases across =
      splitBits(((Index(1) << boxes.axes.getBits()) - 1) & ~boxes.within);
  Value *isCommon = op.getIsCommon() ? e.getScalar(op.getIsCommon()) : nullptr;
  e.when(isCommon ? e.ir.CreateNot(isCommon) : nullptr, [&] {
    for (Index element : boxes.list(across))
      load(e.ir.getInt32(element), false);
  });
  if (!isCommon)
    return;
  e.when(isCommon, [&] {
    Value *half =
        e.apply(across.pop_back_val(), e.isa->clusters->getClusterRank());
    for (Index element : span(across))
      load(e.ir.CreateOr(half, element), true);
  });
}

// A warp writes some boxes into its share of the staging area, and hands them
// over. If they do not all fit, the two halves of the share take turns.
void lowering::lower(Emitter &e, block::TmaStoreOp op) {
  Boxes boxes(op);
  RegisterLayout layout = e.getLayout(op.getValue());
  Bases across = splitBits(layout.getRegisterMask() & ~boxes.within);
  unsigned boxBytes = boxes.elementBytes << popcount(boxes.within);
  unsigned shareBytes = op.getStagingBytes() / e.role.warps;
  bool takesTurns = shareBytes < boxBytes << across.size();
  unsigned batchBytes = shareBytes >> takesTurns;
  ArrayRef<Index> batch =
      ArrayRef(across).take_front(Log2_32(batchBytes / boxBytes));

  // A box is laid out as the start of the whole tile would be.
  LinearMap whole = boxes.shape.getLayout(boxes.axes, boxes.elementBytes),
            memory;
  for (Index bit : splitBits((Index(1) << layout.bits) - 1)) {
    const Index *place = find(batch, bit);
    memory.images.push_back(bit & boxes.within ? whole(bit)
                            : place == batch.end()
                                ? 0
                                : boxBytes / boxes.elementBytes
                                      << (place - batch.begin()));
  }
  Value *share =
      e.ir.CreatePtrAdd(e.getShared(block::getOffset(op)),
                        e.ir.CreateMul(e.role.warp, e.ir.getInt32(shareBytes)));
  Value *first = e.apply(layout.warps, e.role.warp);
  for (auto [turn, round] :
       enumerate(boxes.list(ArrayRef(across).drop_front(batch.size())))) {
    // An earlier run of this op may have written the same window.
    if (turn != 1)
      e.isa->tma->waitForBoxStores(turn ? 1 : 0, turn == 0);
    turn == 0 && op.getAfterAll() ? e.syncRole() : e.isa->syncWarp();
    Value *staging = e.offsetBy(share, int64_t(turn % 2 * batchBytes));
    writeShared(e, e.get(op.getValue()), layout, staging, memory, round);
    e.isa->tma->fenceForAsyncReads();
    e.isa->syncWarp();
    e.when(e.isa->mbarriers->electLane(), [&] {
      for (Index element : boxes.list(batch, round))
        e.isa->tma->storeBox(
            e.function->getArg(e.parameters[op]),
            boxes.locate(e, op.getOrigin(), e.ir.CreateOr(first, element)),
            e.offsetBy(staging, int64_t(memory(element)) * boxes.elementBytes));
      e.isa->tma->commitBoxStores();
    });
  }
}
