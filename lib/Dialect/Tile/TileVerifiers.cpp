// Checks the numbered rules of TileOps.td.

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tegula::tile;

LogicalResult BroadcastOp::verify() {
  ArrayRef<int64_t> from = getSource().getType().getShape();
  ArrayRef<int64_t> to = getType().getShape();
  if (from.size() != to.size())
    return emitOpError("must keep the rank");
  for (auto [before, after] : llvm::zip(from, to))
    if (before != after && before != 1)
      return emitOpError() << "cannot stretch an extent of " << before << " to "
                           << after;
  return success();
}

LogicalResult ReshapeOp::verify() {
  if (getSource().getType().getNumElements() != getType().getNumElements())
    return emitOpError("must keep the number of elements");
  return success();
}

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> from = getSource().getType().getShape();
  int64_t rank = from.size();
  if (getOrder().size() != from.size() ||
      !std::ranges::is_permutation(getOrder(),
                                   llvm::to_vector(llvm::seq(rank))))
    return emitOpError("must name each axis exactly once");
  if (applyPermutation(from, getOrder()) != getType().getShape())
    return emitOpError("must give the source's extents in the new order");
  return success();
}

static LogicalResult verifyPair(Operation *op, Type half, Type pair) {
  SmallVector<int64_t> shape(getShape(half));
  shape.push_back(2);
  if (shape != getShape(pair))
    return op->emitOpError("must pair its halves along a last axis of 2");
  return success();
}

LogicalResult JoinOp::verify() {
  return verifyPair(*this, getFirst().getType(), getType());
}

LogicalResult SplitOp::verify() {
  return verifyPair(*this, getFirst().getType(), getSource().getType());
}

static LogicalResult verifyAxis(Operation *op, uint32_t axis, Type type) {
  if (axis >= getShape(type).size())
    return op->emitOpError() << "has no axis " << axis;
  return success();
}

LogicalResult GatherOp::verify() {
  if (failed(verifyAxis(*this, getAxis(), getType())))
    return failure();
  SmallVector<int64_t> shape(getSource().getType().getShape());
  if (getAxis() < shape.size())
    shape[getAxis()] = getType().getDimSize(getAxis());
  if (shape != getType().getShape())
    return emitOpError("must keep the extents of the other axes");
  return success();
}

LogicalResult OffsetOp::verify() {
  if (getShape(getType()) != getShape(getOffset().getType()))
    return emitOpError("needs one offset per pointer");
  return success();
}

LogicalResult WindowOp::verify() {
  size_t rank = getPointers().getType().getRank();
  if (getOrigin().size() != rank || getStrides().size() != rank ||
      getExtents().size() != getChecked().size() ||
      llvm::any_of(getChecked(), [&](uint64_t axis) { return axis >= rank; }))
    return emitOpError("needs an origin and a stride per axis, and an extent "
                       "per checked axis");
  return success();
}

LogicalResult AtomicOp::verify() {
  using enum AtomicKind;
  if ((getKind() == CompareExchange) != bool(getExpected()))
    return emitOpError("expects a value if and only if it is a cas");
  if ((getKind() == Load) == bool(getValue()))
    return emitOpError("takes a value unless it is a load");
  if (getKind() == Load || getKind() == Store)
    return (getKind() == Load ? releases() : acquires())
               ? emitOpError("of this kind cannot have this ordering")
               : success();
  bool isFloat = isa<FloatType>(getElementTypeOrSelf(getType()));
  bool addsOrCompares = getKind() == Add || getKind() == CompareExchange;
  if (isFloat && !addsOrCompares && getKind() != Exchange)
    return emitOpError("of this kind needs integers");
  unsigned bits = getElementBits(getType());
  if (bits < 32 && !(bits == 16 && isFloat && addsOrCompares) &&
      !(bits == 16 && getKind() == CompareExchange))
    return emitOpError("of this kind needs elements of 32 or 64 bits");
  return success();
}

LogicalResult HintOp::verify() {
  for (ArrayRef<int64_t> list :
       {getValues(), getExtents().value_or(getValues())})
    if (list.size() != std::max<size_t>(1, getShape(getType()).size()) ||
        *llvm::min_element(list) < 1)
      return emitOpError("needs one value per axis, and a positive one");
  return success();
}

LogicalResult tegula::tile::verifyProductShapes(Operation *op,
                                                ArrayRef<int64_t> a,
                                                ArrayRef<int64_t> b,
                                                ArrayRef<int64_t> c) {
  size_t rank = c.size();
  if (rank < 2 || a.size() != rank || b.size() != rank ||
      a.drop_back() != c.drop_back() || b.drop_back(2) != c.drop_back(2) ||
      a.back() != b[rank - 2] || b.back() != c.back())
    return op->emitOpError("needs the shapes M x K, K x N and M x N");
  return success();
}

LogicalResult DecodeOp::verify() {
  auto isEncoded = [](Value tile) {
    Type element = getElementTypeOrSelf(tile);
    return element.isInteger(8) || element.isFloat();
  };
  if (!llvm::all_of(getOperands(), isEncoded) ||
      !getType().getElementType().isFloat(16))
    return emitOpError("must take i8 or floats, and give f16 or bf16");
  RankedTensorType source = getSource().getType();
  ArrayRef<int64_t> shape = getType().getShape();
  auto hasSameRows = [&](Value tile) {
    ArrayRef<int64_t> own = getShape(tile.getType());
    return !own.empty() && own.drop_back() == shape.drop_back() &&
           own.back() <= shape.back();
  };
  if (shape.empty() || !llvm::all_of(getOperands(), hasSameRows) ||
      source.getShape().back() << source.getElementType().isInteger() !=
          shape.back())
    return emitOpError("must give an element for each number, and take at "
                       "most as many scales");
  return success();
}

static LogicalResult verifyScales(DotOp dot) {
  ArrayRef<int64_t> shape = dot.getType().getShape();
  auto first = cast<RankedTensorType>(dot.getScales()[0].getType());
  int64_t groups = first.getRank() ? first.getShape().back() : 0;
  if (shape.size() != 2 || dot.getScales().size() != 2 || groups < 1 ||
      dot.getLhs().getType().getDimSize(1) % groups ||
      first != first.clone({shape[0], groups}) ||
      dot.getScales()[1].getType() != first.clone({shape[1], groups}))
    return dot.emitOpError("needs scales of M x G and N x G, of one type");
  if (getElementBits(dot.getLhs().getType()) != 8 ||
      !dot.getType().getElementType().isF32())
    return dot.emitOpError("with scales needs 8-bit operands, and gives f32");
  return success();
}

LogicalResult DotOp::verify() {
  if (failed(verifyProductShapes(*this, getLhs().getType().getShape(),
                                 getRhs().getType().getShape(),
                                 getType().getShape())))
    return failure();
  Type lhs = getLhs().getType().getElementType();
  Type rhs = getRhs().getType().getElementType();
  Type sum = getType().getElementType();
  if (lhs != rhs && !(lhs.isFloat(8) && rhs.isFloat(8)))
    return emitOpError("needs operands of one element type");
  if (!getScales().empty())
    return verifyScales(*this);
  bool accumulates = lhs.isInteger(8) ? sum.isInteger(32)
                     : lhs.isF64()    ? sum.isF64()
                     : sum.isF16()    ? lhs.isF16() || lhs.isFloat(8)
                                      : lhs.isFloat() && sum.isF32();
  if (!accumulates)
    return emitOpError() << "cannot accumulate " << lhs << " in " << sum;
  return success();
}

static LogicalResult verifyCombiner(Operation *op, uint32_t axis) {
  if (op->getNumOperands() == 0 || op->getNumOperands() != op->getNumResults())
    return op->emitOpError("needs sources, and a result for each");
  SmallVector<Type> elements = llvm::map_to_vector(
      op->getOperands(), [](Value v) { return getElementTypeOrSelf(v); });
  Block &body = op->getRegion(0).front();
  auto yield = dyn_cast<YieldOp>(body.back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), elements) ||
      !llvm::equal(body.getArgumentTypes(),
                   llvm::concat<Type>(elements, elements)))
    return op->emitOpError(
        "needs a combiner from two elements of each source to one");
  return verifyAxis(op, axis, op->getOperand(0).getType());
}

LogicalResult ReduceOp::verifyRegions() {
  if (failed(verifyCombiner(*this, getAxis())))
    return failure();
  for (auto [source, result] : llvm::zip(getSources(), getResults())) {
    SmallVector<int64_t> shape(getShape(source.getType()));
    shape.erase(shape.begin() + getAxis());
    if (shape != getShape(result.getType()) ||
        getElementTypeOrSelf(source) != getElementTypeOrSelf(result))
      return emitOpError("must give its sources' types without the axis");
  }
  return success();
}

LogicalResult ScanOp::verifyRegions() {
  if (failed(verifyCombiner(*this, getAxis())))
    return failure();
  if (!llvm::equal(getSources().getTypes(), getResultTypes()))
    return emitOpError("must give its sources' types");
  return success();
}
