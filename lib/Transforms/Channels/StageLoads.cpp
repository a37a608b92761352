// Sends each load that has a `block.transfer` through its channel: it becomes a
// copy in a `fill`, and a `read` between a `wait` and a `release`. A load that
// pins its layout passes through shared memory even without one.

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Staging.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_STAGELOADS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

namespace {
struct StagedLoad {
  tile::LoadOp load;
  /// Impossible, unless TMA moves it.
  Window window;
};
/// The loads that share a slot.
using Group = std::vector<StagedLoad>;
} // namespace

static block::ChannelType getChannelType(const Group &group, const Chip &chip) {
  SmallVector<Type> buffers;
  for (auto [load, window] : group)
    buffers.push_back(block::BufferType::get(
        load.getType(), getSharedLayout(load, window, chip.banks)));
  return block::ChannelType::get(
      buffers[0].getContext(), getTransfer(group[0].load).getSlots(), buffers);
}

/// A channel's memory is in use from where it is made.
static Value createChannel(const Group &group, Type type, func::FuncOp kernel) {
  Operation *load = group[0].load;
  block::TransferAttr transfer = getTransfer(load);
  OpBuilder builder(transfer.getKind() == block::ChannelKind::BetweenRoles
                        ? &kernel.front().front()
                    : transfer.getAhead() ? load->getParentOp()
                                          : load);
  bool afterWrites = llvm::any_of(group, [](const StagedLoad &each) {
    return getTransfer(each.load).getAfterWrites();
  });
  return block::ChannelOp::create(builder, load->getLoc(), type,
                                  transfer.getKind(), afterWrites);
}

static Operation *findWaitingPlace(const Group &group) {
  // The wait for copy groups also frees a slot, so it comes first.
  if (getTransfer(group[0].load).getKind() == block::ChannelKind::CopyGroups)
    return &group[0].load->getBlock()->front();
  return *llvm::min_element(
      llvm::map_to_vector(
          group, [](const StagedLoad &x) { return findDeadline(x.load); }),
      [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
}

static void createCopy(const StagedLoad &staged, Value buffer,
                       block::FillOp fill, const Chip &chip) {
  auto [load, window] = staged;
  OpBuilder before(fill), inside = OpBuilder::atBlockEnd(fill.getBody());
  Operation *copy = nullptr;
  if (window.given.isPossible()) {
    SmallVector<Value> origin = window.buildOrigin(before, load.getLoc());
    Value rows = window.gathers ? origin.pop_back_val() : Value();
    copy = block::TmaLoadOp::create(inside, load.getLoc(), window.array, origin,
                                    rows, buffer, Value(), Value());
    setExtents(copy, window.extents);
  } else {
    copy = block::AsyncCopyOp::create(inside, load.getLoc(), load.getPointer(),
                                      load.getMask(), buffer,
                                      getCopyAccess(load, chip));
    if (Attribute base = load->getAttr(block::kBaseAttr))
      copy->setAttr(block::kBaseAttr, base);
  }
  copy->setAttr(block::kTransferAttr, getTransfer(load));
}

/// Fills where the last load was.
static void stage(const Group &group, Value channel, const Chip &chip) {
  Operation *deadline = findWaitingPlace(group);
  ImplicitLocOpBuilder builder(group.back().load->getLoc(), group.back().load);
  auto fill = block::FillOp::create(builder, channel, Value());
  fill.getCopies().emplaceBlock();
  builder.setInsertionPoint(deadline);
  auto wait =
      block::WaitOp::create(builder, builder.getType<block::SlotType>(),
                            fill.getChannel().getType().getBuffers(), channel);
  builder.setInsertionPoint(deadline->getBlock()->getTerminator());
  block::ReleaseOp::create(builder, wait.getSlot(), channel);

  for (auto [staged, buffer] : llvm::zip(group, wait.getBuffers())) {
    tile::LoadOp load = staged.load;
    builder.setLoc(load.getLoc());
    createCopy(staged,
               fill.getBody()->addArgument(buffer.getType(), load.getLoc()),
               fill, chip);
    builder.setInsertionPointAfter(
        load->isBeforeInBlock(wait) ? wait : load.getOperation());
    Value value = block::ReadOp::create(builder, load.getType(), buffer);
    if (!fillsWithZeros(load))
      value = arith::SelectOp::create(builder, load.getMask(), value,
                                      load.getFill());
    load.replaceAllUsesWith(value);
  }
}

static void passThroughShared(tile::LoadOp load, const LinearMap &memory) {
  ImplicitLocOpBuilder builder(load.getLoc(), load->getNextNode());
  auto share = block::ShareOp::create(
      builder, block::BufferType::get(load.getType(), memory), load);
  load.getResult().replaceAllUsesExcept(
      block::ReadOp::create(builder, load.getType(), share), share);
}

/// Whether the load can do what its record says.
static bool isPossible(const StagedLoad &staged, const Settings &settings) {
  auto [load, window] = staged;
  block::TransferAttr transfer = getTransfer(load);
  bool isOwn = transfer.getKind() != block::ChannelKind::BetweenRoles;
  return isa<RankedTensorType>(load.getType()) &&
         (!isOwn || !transfer.getAhead() ||
          isa<scf::ForOp>(load->getParentOp())) &&
         (transfer.getMeans() == block::Means::Tma
              ? settings.isGuarded(window.given)
              : canCopyThroughPointers(load, settings.getChip()));
}

namespace {
struct StageLoadsPass : tegula::impl::StageLoadsBase<StageLoadsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    Contiguity contiguity(settings);
    llvm::MapVector<std::pair<unsigned, Block *>, Group> groups;
    WalkResult result = kernel.walk([&](tile::LoadOp load) -> WalkResult {
      block::TransferAttr transfer = getTransfer(load);
      if (!transfer)
        return WalkResult::advance();
      StagedLoad staged = {load};
      if (transfer.getMeans() == block::Means::Tma)
        staged.window = findWindow(load, contiguity, settings);
      if (!isPossible(staged, settings))
        return load.emitOpError("cannot make the transfer that it records");
      groups[{transfer.getChannel(), load->getBlock()}].push_back(staged);
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      return signalPassFailure();

    DenseMap<std::pair<unsigned, Type>, Value> channels;
    for (auto &[key, group] : groups) {
      Type type = getChannelType(group, settings.getChip());
      Value &channel = channels[{key.first, type}];
      if (!channel)
        channel = createChannel(group, type, kernel);
      stage(group, channel, settings.getChip());
    }
    if (!groups.empty())
      removeDeadCode(kernel);
    kernel.walk([](tile::LoadOp load) {
      if (std::optional<LinearMap> memory = getPinnedLayout(load))
        passThroughShared(load, *memory);
    });
  }
};
} // namespace
