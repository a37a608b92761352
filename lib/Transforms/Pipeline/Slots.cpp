#include "Slots.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Layout/SharedMemory.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::pipeline;

LinearMap pipeline::getBoxLayout(tile::LoadOp load, const Window &window) {
  Axes axes = block::getAxes(load.getType());
  unsigned bytes = tile::getElementBytes(load.getType());
  unsigned inner = block::getAccess(load).getAxis();
  unsigned covered = window.given.isPossible() ? window.extents[inner] : 0;
  return SwizzledBoxes::widest(axes, inner, bytes, covered)
      .getLayout(axes, bytes);
}

std::optional<LinearMap> pipeline::getPinnedLayout(tile::LoadOp load) {
  auto offsets = load->getAttrOfType<DenseI32ArrayAttr>("tile.shared_offsets");
  if (!offsets || !isa<RankedTensorType>(load.getType()) ||
      offsets.size() != block::getAxes(load.getType()).getBits())
    return std::nullopt;
  LinearMap memory;
  llvm::append_range(memory.images, offsets.asArrayRef());
  return memory.isInvertible() ? std::optional(memory) : std::nullopt;
}

LinearMap pipeline::getSharedLayout(tile::LoadOp load, const Window &window) {
  return getPinnedLayout(load).value_or(getBoxLayout(load, window));
}

bool pipeline::keepsVectors(tile::LoadOp load) {
  block::AccessAttr access = block::getAccess(load);
  Index within = access.getWidth() - 1;
  Axes axes = block::getAxes(load.getType());
  LinearMap memory = getSharedLayout(load);
  return llvm::all_of(llvm::seq(axes.getBits()), [&](unsigned bit) {
    Index place =
        axes.getCoordinate(Index(1) << bit, access.getAxis()) & within;
    return (place ? memory.images[bit] : memory.images[bit] & within) == place;
  });
}

bool pipeline::canCopyThroughPointers(tile::LoadOp load) {
  return keepsVectors(load) && block::getAccess(load).getWidth() *
                                       tile::getElementBytes(load.getType()) >=
                                   kMinCopyBytes;
}

block::ChannelType pipeline::getChannelType(const Group &group,
                                            unsigned slots) {
  SmallVector<Type> buffers;
  for (auto [load, window] : group)
    buffers.push_back(
        block::BufferType::get(load.getType(), getSharedLayout(load, window)));
  return block::ChannelType::get(buffers[0].getContext(), slots, buffers);
}

void pipeline::stage(const Group &group, Value channel, Operation *firstUser) {
  OpBuilder builder(group.back().load);
  Location loc = group.back().load->getLoc();
  ArrayRef<Type> types =
      cast<block::ChannelType>(channel.getType()).getBuffers();
  auto fill = block::FillOp::create(builder, loc, channel);
  Block &copies = fill.getCopies().emplaceBlock();
  OpBuilder inside = OpBuilder::atBlockEnd(&copies);
  OpBuilder waiter(firstUser);
  auto wait = block::WaitOp::create(waiter, loc, types, channel);

  for (auto [staged, buffer] : llvm::zip(group, wait.getBuffers())) {
    tile::LoadOp load = staged.load;
    loc = load.getLoc();
    Value slot = copies.addArgument(buffer.getType(), loc);
    builder.setInsertionPoint(fill);
    if (staged.isWindow())
      setExtents(block::CopyWindowOp::create(
                     inside, loc, staged.window.array,
                     staged.window.buildOrigin(builder, loc), slot, Value()),
                 staged.window.extents);
    else
      block::CopyOp::create(inside, loc, load.getPointer(), load.getMask(),
                            slot, block::getAccess(load));

    builder.setInsertionPoint(
        load->isBeforeInBlock(wait) ? firstUser : load.getOperation());
    Value value = block::ReadOp::create(builder, loc, load.getType(), buffer);
    Value other = load.getFill();
    if (load.getMask() && other && !matchPattern(other, m_Zero()) &&
        !matchPattern(other, m_PosZeroFloat()))
      value =
          arith::SelectOp::create(builder, loc, load.getMask(), value, other);
    load.replaceAllUsesWith(value);
  }
}

void pipeline::passThroughShared(tile::LoadOp load, const LinearMap &memory) {
  ImplicitLocOpBuilder builder(load.getLoc(), load->getNextNode());
  auto share = block::ShareOp::create(
      builder, block::BufferType::get(load.getType(), memory), load);
  load.getResult().replaceAllUsesExcept(
      block::ReadOp::create(builder, load.getType(), share), share);
}
