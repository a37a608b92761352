// What ops touch, and how they relate their tiles' elements.

#include "tegula/Dialect/Block/Block.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::block;

SmallVector<Region *> ForEachProgramOp::getLoopRegions() {
  return {&getWork()};
}

AccessAttr block::getAccess(Operation *op) {
  if (auto copy = dyn_cast<AsyncCopyOp>(op))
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
      .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp, AsyncCopyOp>(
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

Value block::lookThroughViews(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewOp>())
    buffer = view.getSource();
  return buffer;
}

uint64_t block::getOwnedBytes(Operation *op) {
  return TypeSwitch<Operation *, uint64_t>(op)
      .Case([](ShareOp share) { return share.getType().getBytes(); })
      .Case([](TmaStoreOp store) { return store.getStagingBytes(); })
      .Case([](ChannelOp channel) {
        ChannelType type = channel.getType();
        return uint64_t(type.getSlots()) *
               getOffsetInSlot(type, type.getBuffers().size());
      })
      .Default(uint64_t(0));
}

unsigned block::getNumber(Operation *op, StringRef name) {
  auto number = op->getAttrOfType<IntegerAttr>(name);
  return number ? number.getInt() : 0;
}

void block::setNumber(Operation *op, StringRef name, unsigned number) {
  op->setAttr(name, Builder(op).getI64IntegerAttr(number));
}
