#include "tegula/Analysis/Staging.h"

#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Layout/SharedMemory.h"

using namespace mlir;
using namespace tegula;

LinearMap tegula::getBoxLayout(tile::LoadOp load, const Window &window,
                               unsigned banks) {
  Axes axes = block::getAxes(load.getType());
  unsigned bytes = tile::getElementBytes(load.getType());
  unsigned inner = block::getAccess(load).getAxis();
  unsigned covered = window.given.isPossible() ? window.extents[inner] : 0;
  return SwizzledBoxes::widest(axes, inner, bytes, covered)
      .getLayout(axes, bytes, banks);
}

std::optional<LinearMap> tegula::getPinnedLayout(tile::LoadOp load) {
  auto offsets =
      load->getAttrOfType<DenseI32ArrayAttr>(tile::kSharedOffsetsAttr);
  if (!offsets || !isa<RankedTensorType>(load.getType()) ||
      offsets.size() != block::getAxes(load.getType()).getBits())
    return std::nullopt;
  LinearMap memory;
  llvm::append_range(memory.images, offsets.asArrayRef());
  return memory.isInvertible() ? std::optional(memory) : std::nullopt;
}

LinearMap tegula::getSharedLayout(tile::LoadOp load, const Window &window,
                                  unsigned banks) {
  return getPinnedLayout(load).value_or(getBoxLayout(load, window, banks));
}

bool tegula::keepsVectors(tile::LoadOp load) {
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

block::AccessAttr tegula::getCopyAccess(tile::LoadOp load, const Chip &chip) {
  block::AccessAttr access = block::getAccess(load);
  unsigned bytes = tile::getElementBytes(load.getType());
  if (!keepsVectors(load) || access.getWidth() * bytes < kMinCopyBytes)
    return nullptr;
  if (!chip.copiesWholeWarps)
    return access;
  // Such copies come in up to two sizes, and need a vector for every lane.
  for (unsigned width : {chip.copyBytes / bytes, kMinCopyBytes / bytes})
    if (width && width <= access.getWidth() && !getPinnedLayout(load) &&
        width * chip.warpSize <= 1U << block::getAxes(load.getType()).getBits())
      return block::AccessAttr::get(load.getContext(), access.getAxis(), width,
                                    access.getStrides(), 0);
  return nullptr;
}

bool tegula::fillsWithZeros(tile::LoadOp load) {
  Value fill = load.getFill();
  return !load.getMask() || !fill || matchPattern(fill, m_Zero()) ||
         matchPattern(fill, m_PosZeroFloat());
}

block::TransferAttr tegula::getTransfer(Operation *load) {
  return load->getAttrOfType<block::TransferAttr>(block::kTransferAttr);
}

bool tegula::canSpareSlot(block::ChannelKind kind, unsigned slots) {
  using enum block::ChannelKind;
  return kind != CopyGroups && slots >= (kind == BetweenRoles ? 2 : 3);
}

Operation *tegula::findDeadline(tile::LoadOp load) {
  Operation *first = load->getBlock()->getTerminator();
  for (Operation *user : load->getUsers()) {
    user = load->getBlock()->findAncestorOpInBlock(*user);
    if (user->isBeforeInBlock(first))
      first = user;
  }
  // The copy must have landed before anything that might overwrite its source.
  for (Operation *between = load->getNextNode(); between != first;
       between = between->getNextNode())
    if (!mayEndAfter(load, between).isCertain())
      return between;
  return first;
}
