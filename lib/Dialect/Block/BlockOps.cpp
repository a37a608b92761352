// The rules of BlockOps.td, and how ops relate their tiles' elements.

#include "tegula/Dialect/Block/Block.h"
#include "tegula/Runtime/Expression.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::block;

static LogicalResult verifySameTile(Operation *op, Type a, Type b) {
  a = getTile(a);
  b = getTile(b);
  if (tile::getShape(a) != tile::getShape(b) ||
      getElementTypeOrSelf(a) != getElementTypeOrSelf(b))
    return op->emitOpError("must keep the shape and the element type");
  return success();
}

LogicalResult ConvertOp::verify() {
  return verifySameTile(*this, getSource().getType(), getType());
}

LogicalResult ShareOp::verify() {
  return verifySameTile(*this, getSource().getType(), getType());
}

LogicalResult ReadOp::verify() {
  return verifySameTile(*this, getSource().getType(), getType());
}

LogicalResult ViewOp::verify() {
  if (getSource().getType().getBytes() != getType().getBytes())
    return emitOpError("must keep the size of its buffer");
  return success();
}

LogicalResult MultiplyOp::verify() {
  ArrayRef<int64_t> a = tile::getShape(getTile(getLhs().getType()));
  ArrayRef<int64_t> b = tile::getShape(getTile(getRhs().getType()));
  if (failed(tile::verifyProductShapes(*this, a, b, getType().getShape())))
    return failure();
  if (!isAsync())
    return success();
  for (OpOperand &use : getResult().getUses()) {
    auto next = dyn_cast<MultiplyOp>(use.getOwner());
    bool chains = next && next.isAsync() && &use == &next.getAddendMutable();
    if (!chains && !isa<AwaitOp, scf::YieldOp>(use.getOwner()))
      return emitOpError("is used before it is awaited");
  }
  return success();
}

LogicalResult FillOp::verify() {
  if (!llvm::equal(getBody()->getArgumentTypes(),
                   getChannel().getType().getBuffers()))
    return emitOpError("must take the buffers of a slot");
  return success();
}

LogicalResult CopyOp::verify() {
  return verifySameTile(*this, tile::getPointeeTile(getPointer().getType()),
                        getBuffer().getType());
}

static LogicalResult verifyExpression(Operation *op, Attribute text) {
  auto string = dyn_cast<StringAttr>(text);
  if (!string || !Expression::parse(string.getValue()))
    return op->emitOpError() << "has a malformed expression, " << text;
  return success();
}

static LogicalResult verifyWindow(Operation *op, WindowAttr window,
                                  ValueRange origin, Type tile) {
  size_t rank = window.getExtents().size();
  if (origin.size() != rank || window.getStrides().size() + 1 != rank)
    return op->emitOpError("needs a coordinate per dimension of the window");
  int64_t axes = getAxes(tile).getRank();
  if (window.getAxes().empty() || window.getAxes().size() > rank ||
      llvm::any_of(window.getAxes(),
                   [&](int64_t axis) { return axis < 0 || axis >= axes; }))
    return op->emitOpError("needs axes of the tile for its first dimensions");
  for (Attribute text : llvm::concat<const Attribute>(
           window.getExtents().getValue(), window.getStrides().getValue()))
    if (failed(verifyExpression(op, text)))
      return failure();
  return verifyExpression(op, window.getAddress());
}

LogicalResult CopyWindowOp::verify() {
  return verifyWindow(*this, getWindow(), getOrigin(), getBuffer().getType());
}

LogicalResult StoreWindowOp::verify() {
  return verifyWindow(*this, getWindow(), getOrigin(), getValue().getType());
}

LogicalResult LaunchValueOp::verify() {
  return verifyExpression(*this, getExpressionAttr());
}

LogicalResult RolesOp::verify() {
  if (getWarps().size() != getNumRegions() ||
      getRegisters().size() != getNumRegions())
    return emitOpError("needs a count of warps and of registers per role");
  if (!isa_and_nonnull<func::ReturnOp>((*this)->getNextNode()))
    return emitOpError("must end the kernel");
  return success();
}

AccessAttr block::getAccess(Operation *op) {
  if (auto copy = dyn_cast<CopyOp>(op))
    return copy.getAccess();
  if (auto access = op->getAttrOfType<AccessAttr>(kAccessAttr))
    return access;
  size_t rank = tile::getShape(op->getOperand(0).getType()).size();
  return AccessAttr::get(op->getContext(), std::max<size_t>(rank, 1) - 1, 1,
                         SmallVector<int64_t>(rank), 0);
}

std::optional<LinearMap> block::getOperandRelation(Operation *op) {
  if (!isa<tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp, tile::JoinOp,
           tile::SplitOp>(op))
    return std::nullopt;
  Axes source = getAxes(op->getOperand(0).getType());
  Axes result = getAxes(op->getResult(0).getType());
  if (auto transpose = dyn_cast<tile::TransposeOp>(op))
    return LinearMap::untransposing(source, transpose.getOrder());
  if (isa<tile::SplitOp>(op))
    return LinearMap::dropping(source.getBits(), 1).reverse(result.getBits());
  Index repeated = isa<tile::JoinOp>(op);
  if (isa<tile::BroadcastOp>(op))
    for (unsigned axis = 0; axis < result.getRank(); ++axis)
      if (source.getExtent(axis) == 1)
        repeated |= result.getMask(axis);
  return LinearMap::dropping(result.getBits(), repeated);
}

LinearMap block::getResultRelation(tile::ReduceOp op) {
  Axes source = getAxes(op->getOperand(0).getType());
  return LinearMap::dropping(source.getBits(), source.getMask(op.getAxis()));
}

Value block::getMask(Operation *access) {
  return TypeSwitch<Operation *, Value>(access)
      .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp, CopyOp>(
          [](auto op) -> Value { return op.getMask(); })
      .Default(Value());
}

Bases block::getVector(Operation *access, const RegisterLayout &layout,
                       unsigned width) {
  AccessAttr facts = getAccess(access);
  Axes axes = getAxes(access->getOperand(0).getType());
  Bases vector;
  for (unsigned length = 1; length < width && axes.at(facts.getAxis(), length) &
                                                  layout.getRegisterMask();
       length *= 2)
    vector.push_back(axes.at(facts.getAxis(), length));
  return vector;
}

uint64_t block::getOwnedBytes(Operation *op) {
  return TypeSwitch<Operation *, uint64_t>(op)
      .Case([](ShareOp share) { return share.getType().getBytes(); })
      .Case([](StoreWindowOp store) { return store.getStagingBytes(); })
      .Case([](ChannelOp channel) {
        ChannelType type = channel.getType();
        return uint64_t(type.getSlots()) *
               getOffsetInSlot(type, type.getBuffers().size());
      })
      .Default(uint64_t(0));
}

unsigned block::getOffset(Operation *op, StringRef name) {
  auto offset = op->getAttrOfType<IntegerAttr>(name);
  return offset ? offset.getInt() : 0;
}
