// Turns each dot into a `block.multiply`, as its `block.product` says. An
// asynchronous instruction reads an operand from a buffer that holds it
// already, if one will do. Each slot of a channel is then released after its
// last use.

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Layout/SharedMemory.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_LOWERDOTS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

static Value findOrCreateBuffer(const SharedOperand &operand) {
  SmallVector<Value> buffers;
  if (auto read = operand.source.getDefiningOp<block::ReadOp>())
    buffers.push_back(read.getSource());
  for (Operation *user : operand.source.getUsers())
    if (isa<block::ShareOp>(user))
      buffers.push_back(user->getResult(0));
  for (Value buffer : buffers)
    if (operand.isReadableFrom(
            cast<block::BufferType>(buffer.getType()).getLayout()))
      return buffer;
  OpBuilder builder(operand.source.getContext());
  builder.setInsertionPointAfterValue(operand.source);
  return block::ShareOp::create(
      builder, operand.source.getLoc(),
      block::BufferType::get(operand.source.getType(), operand.chooseLayout()),
      operand.source);
}

/// The assembler moves each read down to the multiply-adds that need it, but
/// not past a barrier, such as a conversion of the other operand would have.
static Value readJustBefore(Operation *user, Value tile) {
  OpBuilder builder(tile.getContext());
  builder.setInsertionPointAfterValue(tile);
  Axes axes = block::getAxes(tile.getType());
  unsigned bytes = tile::getElementBytes(tile.getType());
  if (tile.getDefiningOp<block::ReadOp>())
    return tile;
  LinearMap memory = SwizzledBoxes::widest(axes, axes.getRank() - 1, bytes)
                         .getLayout(axes, bytes);
  Value buffer = block::ShareOp::create(
      builder, tile.getLoc(), block::BufferType::get(tile.getType(), memory),
      tile);
  builder.setInsertionPoint(user);
  return block::ReadOp::create(builder, tile.getLoc(), tile.getType(), buffer);
}

/// Where warps are so short of registers that they read A again in each
/// iteration, each product also reads its B for itself, just before.
static void readSeparately(Block &block, const Chip &chip) {
  auto dots = llvm::to_vector(block.getOps<tile::DotOp>());
  if (llvm::none_of(dots, [&](tile::DotOp dot) {
        std::optional<Product> product = Product::match(dot, chip);
        return product && !product->isAsync() && product->sharesLhs;
      }))
    return;
  for (tile::DotOp dot : dots) {
    auto turn = dot.getRhs().getDefiningOp<tile::TransposeOp>();
    auto read =
        (turn ? turn.getSource() : dot.getRhs()).getDefiningOp<block::ReadOp>();
    if (!read || read->getBlock() != &block)
      continue;
    OpBuilder builder(dot);
    IRMapping mapping;
    Operation *own = builder.clone(*read, mapping);
    dot.getRhsMutable().set(
        (turn ? builder.clone(*turn, mapping) : own)->getResult(0));
  }
}

static Value getOperand(const Product &product, Matrix matrix) {
  Value tile = product.getOperand(matrix);
  if (product.readsInParts() ||
      (!product.isAsync() && product.readsShared(matrix)))
    return readJustBefore(product.op, tile);
  if (!product.isAsync() || !product.readsShared(matrix))
    return tile;
  SharedOperand operand(tile, matrix, *product.instruction);
  Value buffer = findOrCreateBuffer(operand);
  auto type = block::BufferType::get(
      tile.getType(),
      operand.relation.then(
          cast<block::BufferType>(buffer.getType()).getLayout()));
  OpBuilder builder(tile.getContext());
  builder.setInsertionPointAfterValue(buffer);
  return type == buffer.getType()
             ? buffer
             : block::ViewOp::create(builder, buffer.getLoc(), type, buffer);
}

static void lower(tile::DotOp dot, const Product &product) {
  auto record = dot->getAttrOfType<block::ProductAttr>(block::kProductAttr);
  SmallVector<Value> inputs;
  for (Matrix matrix : product.getInputs())
    inputs.push_back(getOperand(product, matrix));
  IRRewriter rewriter(dot);
  auto multiply = block::MultiplyOp::create(
      rewriter, dot.getLoc(), dot.getType(), record.getInstruction(), inputs[0],
      inputs[1], dot.getAddend(), ArrayRef(inputs).drop_front(2),
      record.getLayout());
  setExtents(multiply, getExtents(dot));
  rewriter.replaceOp(dot, multiply);
}

static void releaseAfterLastUse(block::WaitOp wait) {
  Operation *last = wait;
  SmallVector<Value> buffers(wait.getBuffers());
  while (!buffers.empty()) {
    for (Operation *user : buffers.pop_back_val().getUsers()) {
      if (auto view = dyn_cast<block::ViewOp>(user))
        buffers.push_back(view);
      user = wait->getBlock()->findAncestorOpInBlock(*user);
      if (last->isBeforeInBlock(user))
        last = user;
    }
  }
  Operation *release = *wait.getSlot().user_begin();
  if (isa<block::ReleaseOp>(release) && last->isBeforeInBlock(release))
    release->moveAfter(last);
}

namespace {
struct LowerDotsPass : tegula::impl::LowerDotsBase<LowerDotsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    kernel.walk(
        [&](Block *block) { readSeparately(*block, settings.getChip()); });
    WalkResult result = kernel.walk([&](tile::DotOp dot) -> WalkResult {
      std::optional<Product> product = Product::match(dot, settings.getChip());
      if (!product)
        return dot.emitOpError("has no instruction; run --plan first");
      lower(dot, *product);
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      return signalPassFailure();
    removeDeadCode(kernel);
    SmallVector<block::WaitOp> waits;
    kernel.walk([&](block::WaitOp wait) { waits.push_back(wait); });
    llvm::for_each(waits, releaseAfterLastUse);
  }
};
} // namespace
