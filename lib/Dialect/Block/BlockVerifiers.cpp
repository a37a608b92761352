// The rules of BlockOps.td. Those that depend on the chip, or on layouts, are
// in `Analysis/Verifier.cpp`.

#include "tegula/Dialect/Block/Block.h"
#include "tegula/Runtime/Expression.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::block;

//===----------------------------------------------------------------------===//
// Moving tiles
//===----------------------------------------------------------------------===//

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

LogicalResult GatherOp::verify() {
  RankedTensorType source = getSource().getType().getTile();
  SmallVector<int64_t> shape(source.getShape());
  if (getAxis() >= std::min(shape.size(), getType().getShape().size()))
    return emitOpError("has no such axis");
  shape[getAxis()] = getType().getDimSize(getAxis());
  if (shape != getType().getShape() ||
      source.getElementType() != getType().getElementType())
    return emitOpError("must keep the element type and the other axes");
  return success();
}

LogicalResult ViewOp::verify() {
  if (getSource().getType().getBytes() != getType().getBytes())
    return emitOpError("must keep the size of its buffer");
  return success();
}

//===----------------------------------------------------------------------===//
// Tokens
//===----------------------------------------------------------------------===//

/// Follows a token through loops and branches to each op that ends its way.
static LogicalResult followToken(Value start, const Twine &neglect,
                                 function_ref<LogicalResult(Operation *)> end) {
  Operation *origin = start.getDefiningOp();
  SetVector<Value> tokens;
  tokens.insert(start);
  for (size_t next = 0; next < tokens.size(); ++next) {
    Value token = tokens[next];
    if (token.use_empty())
      return origin->emitOpError(neglect);
    OpOperand &use = *token.use_begin();
    Operation *user = use.getOwner();
    if (!token.hasOneUse() || user->getBlock() != token.getParentBlock())
      return origin->emitOpError(
          "gives a token that must have one use, in its own block");
    Operation *carrier = isa<scf::YieldOp>(user) ? user->getParentOp() : user;
    unsigned index = use.getOperandNumber();
    if (auto loop = dyn_cast<scf::ForOp>(carrier)) {
      index -= user == carrier ? loop.getNumControlOperands() : 0;
      // The loop's own rules have not been checked yet.
      if (index >= loop.getNumResults() || index >= loop.getNumRegionIterArgs())
        continue;
      tokens.insert(loop.getRegionIterArg(index));
      tokens.insert(loop.getResult(index));
    } else if (isa<scf::IfOp>(carrier) && index < carrier->getNumResults()) {
      tokens.insert(carrier->getResult(index));
    } else if (failed(end(user))) {
      return failure();
    }
  }
  return success();
}

static LogicalResult verifyIsAwaited(Value product) {
  return followToken(product, "is never awaited", [&](Operation *user) {
    if (isa<AwaitOp, StartMultiplyOp>(user))
      return success();
    return LogicalResult(
        product.getDefiningOp()->emitOpError("is used before it is awaited"));
  });
}

/// Without a `channel`, any will do.
static LogicalResult verifyIsReleased(Value slot, Value channel) {
  return followToken(
      slot, "gives a slot that is never released", [&](Operation *user) {
        auto release = dyn_cast<ReleaseOp>(user);
        if (release && (!channel || release->getOperands().back() == channel))
          return success();
        return LogicalResult(slot.getDefiningOp()->emitOpError(
            "gives a slot that only a release of its channel may take"));
      });
}

LogicalResult ReadyOp::verify() {
  auto pending = dyn_cast<PendingType>(getType());
  if ((pending ? pending.getTile() : Type()) !=
      (getTile() ? getTile().getType() : Type()))
    return emitOpError("needs a tile for a product, and none for a slot");
  return pending ? verifyIsAwaited(*this) : verifyIsReleased(*this, nullptr);
}

//===----------------------------------------------------------------------===//
// Matrix products
//===----------------------------------------------------------------------===//

static LogicalResult verifyShapes(Operation *op) {
  auto getShape = [&](unsigned index) {
    return tile::getShape(getTile(op->getOperand(index).getType()));
  };
  if (op->getNumOperands() != 3 && op->getNumOperands() != 5)
    return op->emitOpError("needs scales for both operands or for neither");
  return tile::verifyProductShapes(op, getShape(0), getShape(1), getShape(2));
}

LogicalResult MultiplyOp::verify() {
  if (isa<BufferType>(getLhs().getType()) && !isAsync())
    return emitOpError("takes a buffer on the left only with one on the right");
  return verifyShapes(*this);
}

LogicalResult StartMultiplyOp::verify() {
  if (block::getTile(getAddend().getType()) != getType().getTile())
    return emitOpError("must add to a tile like its result");
  if (failed(verifyShapes(*this)))
    return failure();
  Value first = getAddend();
  while (auto earlier = first.getDefiningOp<StartMultiplyOp>())
    first = earlier.getAddend();
  if (first.getDefiningOp<InColumnsOp>())
    return success();
  if (failed(verifyIsAwaited(*this)))
    return failure();
  Operation *end = *getResult().user_begin();
  while (isa<StartMultiplyOp>(end) && end->hasOneUse())
    end = *end->user_begin();
  if (isa<RankedTensorType>(getLhs().getType()) &&
      isa<scf::YieldOp, scf::ForOp>(end))
    return emitOpError("reads registers, so it must be awaited in its block");
  return success();
}

LogicalResult AwaitOp::verify() {
  Value product = getProduct();
  if ((product ? getTile(product.getType()) : Type()) !=
      (getResult() ? getTile(getResult().getType()) : Type()))
    return emitOpError("must give the tile of its product");
  if (product && isa<PendingType>(getResult().getType()) &&
      failed(verifyIsAwaited(getResult())))
    return failure();
  unsigned newer = 0;
  for (Operation *op = (*this)->getPrevNode();
       product && op && op != product.getDefiningOp() && newer < getPending();
       op = op->getPrevNode())
    newer += isa<StartMultiplyOp>(op);
  if (product && newer < getPending())
    return emitOpError("leaves its own product pending");
  return success();
}

LogicalResult AllocateColumnsOp::verify() {
  if (!llvm::is_contained({32U, 64U, 128U, 256U, 512U}, getColumns()))
    return emitOpError("needs a power of two of columns, from 32 to 512");
  for (Operation *op = *this; op; op = op->getNextNode())
    if (isa<FreeColumnsOp>(op))
      return success();
  return emitOpError("takes columns that are never freed");
}

//===----------------------------------------------------------------------===//
// Channels
//===----------------------------------------------------------------------===//

LogicalResult ChannelOp::verify() {
  std::optional<std::pair<bool, bool>> kinds;
  for (Operation *user : (*this)->getUsers()) {
    if (!isa<FillOp, WaitOp, ReleaseOp>(user))
      return emitOpError("may only be filled, waited for and released");
    for (Region &copies : user->getRegions()) {
      std::pair own(!copies.getOps<TmaLoadOp>().empty(),
                    !copies.getOps<AsyncCopyOp>().empty());
      if (own != kinds.value_or(own))
        return emitOpError("needs the same kinds of copy in all its fills");
      kinds = own;
    }
  }
  if (!hasMbarriers() && (findCopy<TmaLoadOp>() || getType().getSlots() < 2))
    return emitOpError("with copy groups needs two slots, and takes no TMA");
  return success();
}

template <typename Op>
static LogicalResult verifyChannel(Op op) {
  if (!op.getChannelOp())
    return op.emitOpError(
        "must take its channel straight from `block.channel`");
  return success();
}

LogicalResult FillOp::verify() {
  if (!llvm::equal(getBody()->getArgumentTypes(),
                   getChannel().getType().getBuffers()))
    return emitOpError("must take the buffers of a slot");
  if (getBody()->empty())
    return emitOpError("must start a copy");
  return verifyChannel(*this);
}

LogicalResult WaitOp::verify() {
  if (failed(verifyChannel(*this)) ||
      failed(verifyIsReleased(getSlot(), getChannel())))
    return failure();
  auto release = dyn_cast<ReleaseOp>(*getSlot().user_begin());
  SetVector<Value> buffers(getBuffers().begin(), getBuffers().end());
  for (size_t next = 0; release && next < buffers.size(); ++next) {
    for (Operation *user : buffers[next].getUsers()) {
      Operation *outer = (*this)->getBlock()->findAncestorOpInBlock(*user);
      if (isa<ViewOp>(user))
        buffers.insert_range(user->getResults());
      else if (outer && release->isBeforeInBlock(outer))
        return emitOpError("gives a buffer that is used after its release");
    }
  }
  return success();
}

LogicalResult ReleaseOp::verify() { return verifyChannel(*this); }

LogicalResult BufferAtOp::verify() {
  if ((getOffset() | getStride()) % kBufferAlignment)
    return emitOpError() << "must be aligned to " << kBufferAlignment
                         << " bytes";
  return success();
}

LogicalResult MbarrierAtOp::verify() {
  if (getOffset() % kMbarrierBytes)
    return emitOpError() << "must be aligned to " << kMbarrierBytes << " bytes";
  return success();
}

//===----------------------------------------------------------------------===//
// Asynchronous copies
//===----------------------------------------------------------------------===//

LogicalResult AsyncCopyOp::verify() {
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
                                  size_t coordinates, Type tile) {
  size_t rank = window.getExtents().size();
  if (coordinates != rank || window.getStrides().size() + 1 != rank)
    return op->emitOpError("needs a coordinate per dimension of the window");
  int64_t axes = tile::getShape(getTile(tile)).size();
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

LogicalResult TmaLoadOp::verify() {
  if (isa<FillOp>((*this)->getParentOp()) == bool(getBarrier()))
    return emitOpError("must either be part of a fill or signal a barrier");
  if (failed(verifyWindow(*this, getWindow(),
                          getOrigin().size() + bool(getRows()),
                          getBuffer().getType())))
    return failure();
  ArrayRef<int64_t> shape = getBuffer().getType().getTile().getShape();
  if (getRows() &&
      (getOrigin().size() != 1 || shape.size() != 2 || getIsCommon() ||
       tile::getShape(getRows().getType()) !=
           ArrayRef(shape[1 - getWindow().getAxes()[0]])))
    return emitOpError("needs a column, and a coordinate for each of its rows");
  return success();
}

LogicalResult TmaStoreOp::verify() {
  return verifyWindow(*this, getWindow(), getOrigin().size(),
                      getValue().getType());
}

//===----------------------------------------------------------------------===//
// Roles, programs and the launch
//===----------------------------------------------------------------------===//

LogicalResult RolesOp::verify() {
  if (getWarps().size() != getNumRegions() ||
      getRegisters().size() != getNumRegions() || !getNumRegions())
    return emitOpError("needs a count of warps and of registers per role");
  for (auto [warps, registers] : llvm::zip(getWarps(), getRegisters()))
    if (warps <= 0 || !llvm::isPowerOf2_32(warps) ||
        !registers != !getRegisters()[0] ||
        (registers && (registers % 8 || registers < 24 || registers > 256)))
      return emitOpError("needs powers of two of warps, and for all roles or "
                         "none a multiple of eight registers from 24 to 256");
  for (Operation *op = (*this)->getNextNode(); op; op = op->getNextNode())
    if (!isa<SyncOp, FreeColumnsOp, func::ReturnOp>(op))
      return emitOpError("must end the kernel");
  return success();
}

LogicalResult ForEachProgramOp::verify() {
  if (getBody()->getNumArguments() != 1 ||
      !getBody()->getArgument(0).getType().isInteger(32))
    return emitOpError("must take the program's number, an i32");
  return success();
}

LogicalResult LaunchValueOp::verify() {
  return verifyExpression(*this, getExpressionAttr());
}
