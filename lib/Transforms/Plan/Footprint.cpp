// The shared memory of a kernel whose buffers have not been made yet.

#include "Planner.h"

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Staging.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::planner;

static uint64_t countBufferBytes(Type tile) {
  return llvm::alignTo(getTileBytes(tile), block::kBufferAlignment);
}

/// The ops that use a tile, or a rearrangement of it.
static void addUsers(Value tile, SmallVectorImpl<Operation *> &users) {
  for (Operation *user : tile.getUsers()) {
    users.push_back(user);
    if (isa<tile::TransposeOp, tile::ReshapeOp, tile::HintOp>(user))
      addUsers(user->getResult(0), users);
  }
}

void Footprint::addChannels(const Staging &staging) {
  SmallVector<SmallVector<Operation *>> users;
  for (const StagedLoad &each : staging.loads) {
    if (each.channel == channels.size()) {
      channels.push_back({&each, 0});
      users.emplace_back();
    }
    Channel &channel = channels[each.channel];
    Value tile = each.load->getResult(0);
    if (each.load->getBlock() == channel.first->load->getBlock())
      channel.slotBytes += countBufferBytes(tile.getType());
    users[each.channel].push_back(each.load);
    addUsers(tile, users[each.channel]);
  }
  for (auto [channel, own] : llvm::zip(channels, users)) {
    auto [load, loop] = std::pair(channel.first->load, channel.first->loop);
    channel.lifetime =
        channel.first->kind == block::ChannelKind::BetweenRoles
            ? timeline.spanAhead(own,
                                 &load->getParentOfType<func::FuncOp>().front())
            : timeline.span(loop ? loop.getOperation() : load.getOperation(),
                            own);
  }
}

/// Whether the product can do without a buffer for A.
static bool mayKeepLhs(Product product) {
  product.sharesLhs = false;
  return !product.instruction->scales.group &&
         product.countColumns() <= kTensorMemoryColumns;
}

static void recordLhs(Operation *dot, bool isShared) {
  auto record = dot->getAttrOfType<block::ProductAttr>(block::kProductAttr);
  dot->setAttr(block::kProductAttr,
               block::ProductAttr::get(dot->getContext(),
                                       record.getInstruction(),
                                       record.getLayout(), isShared));
}

/// Whether warps that multiply on their own had better read A in each iteration
/// than give it half their registers, as with the long query of a decode step,
/// or three quarters to all such operands and the sums.
static bool rereadsLhs(const Product &product, const Chip &chip) {
  auto loop = product.op->getParentOfType<LoopLikeOpInterface>();
  auto countHeld = [&](Product each) {
    each.sharesLhs = false;
    return loop.isDefinedOutsideOfLoop(each.getOperand(Matrix::A))
               ? each.countRegisters(Matrix::A)
               : 0;
  };
  if (!product.instruction || product.isAsync() || !loop || !countHeld(product))
    return false;
  unsigned held = 0;
  uint64_t bytes = 0;
  loop->walk([&](tile::DotOp dot) {
    Product each = *Product::match(dot, chip);
    held += countHeld(each) + isa<BlockArgument>(dot.getAddend()) *
                                  each.countRegisters(Matrix::C);
    if (countHeld(each))
      bytes += getTileBytes(dot.getLhs().getType());
  });
  // Spilling is better than leaving the loop's own tiles no room.
  if (bytes + 4 * kAmpleScratchBytes > chip.sharedBytesPerBlock)
    return false;
  // A wave of 64 lanes that has its scheduler to itself keeps sums in a second
  // set of registers.
  bool hasMore = chip.warpSize == 64 &&
                 1U << product.layout.warps.size() <= chip.schedulers;
  return 2 * countHeld(product) >= chip.registersPerThread ||
         (!hasMore && 4 * held >= 3 * chip.registersPerThread);
}

/// Follows `lower-dots`: an operand is read from a buffer that holds it
/// already, if there is one that will do.
SmallVector<Value> planner::recordOperands(func::FuncOp kernel,
                                           const Staging &staging,
                                           const Settings &settings) {
  SmallVector<Value> tiles;
  DenseMap<Value, SmallVector<LinearMap, 1>> held;
  auto addBuffer = [&](Value tile, const LinearMap &memory) {
    tiles.push_back(tile);
    held[tile].push_back(memory);
  };
  for (const StagedLoad &each : staging.loads)
    held[each.load->getResult(0)].push_back(
        getSharedLayout(each.load, each.window));
  kernel.walk([&](Operation *op) {
    if (auto load = dyn_cast<tile::LoadOp>(op); load && !held.contains(load))
      if (std::optional<LinearMap> memory = getPinnedLayout(load))
        addBuffer(load, *memory);
    std::optional<Product> product = Product::match(op, settings.getChip());
    if (product && product->readsInParts())
      for (Matrix matrix : {Matrix::A, Matrix::B})
        if (Value tile = product->getOperand(matrix); !held.contains(tile))
          addBuffer(tile, {});
    if (product && rereadsLhs(*product, settings.getChip())) {
      addBuffer(product->getOperand(Matrix::A), {});
      recordLhs(op, /*isShared=*/true);
    }
    if (!product || !product->isAsync())
      return;
    for (Matrix matrix : product->getInputs()) {
      SharedOperand operand(product->getOperand(matrix), matrix,
                            *product->instruction);
      auto load = operand.source.getDefiningOp<tile::LoadOp>();
      bool isStaged = load && getTransfer(load);
      // Elements that a mask replaces by other than zero are only in registers.
      bool isHeld =
          llvm::any_of(ArrayRef(held[operand.source])
                           .drop_front(isStaged && !fillsWithZeros(load)),
                       [&](const LinearMap &memory) {
                         return operand.isReadableFrom(memory);
                       });
      // What was just computed is best left in registers.
      bool isShared = isHeld || matrix != Matrix::A || (load && !isStaged) ||
                      !mayKeepLhs(*product) ||
                      operand.source.getParentBlock() != op->getBlock();
      if (isShared && !isHeld)
        addBuffer(operand.source, operand.chooseLayout());
      if (matrix == Matrix::A)
        recordLhs(op, isShared);
    }
  });
  return tiles;
}

void Footprint::addBuffer(Value tile) {
  SmallVector<Operation *> users;
  addUsers(tile, users);
  Operation *maker = tile.getDefiningOp();
  buffers.push_back(
      {countBufferBytes(tile.getType()), block::kBufferAlignment,
       timeline.span(maker ? maker : &tile.getParentBlock()->front(), users)});
}

/// Layouts are not known yet, and with them which ops exchange elements. Those
/// that do can make do with little room.
void Footprint::addScratch(Operation *op) {
  // A product in tensor memory needs mbarriers.
  std::optional<Product> product = Product::match(op, settings.getChip());
  if (isa<tile::ReduceOp, tile::ScanOp>(op) ||
      (product && product->usesTensorMemory()))
    smallBytes =
        std::max(smallBytes, std::min(smallBytes + kSmallScratchBytes / 2,
                                      kSmallScratchBytes));
  uint64_t bytes = 0;
  if (isa<tile::HistogramOp>(op))
    bytes = getTileBytes(op->getResult(0).getType());
  else if (isa<tile::StoreOp, tile::AtomicOp>(op) &&
           llvm::none_of(stores, [&](const StagedStore &each) {
             return each.store == op;
           }))
    bytes = std::min<uint64_t>(
        getTileBytes(tile::getPointeeTile(op->getOperand(0).getType())),
        kAmpleScratchBytes);
  if (bytes > kSmallScratchBytes)
    buffers.push_back({bytes, kScratchAlignment, timeline.span(op, {})});
}

Footprint::Footprint(func::FuncOp kernel, const Staging &staging,
                     ArrayRef<StagedStore> stores, const Settings &settings)
    : settings(settings), timeline(kernel), stores(stores) {
  // A producer that computes addresses may exchange a few of them.
  smallBytes = staging.countProducerWarps() > 1 ? 2 * kSmallScratchBytes : 0;
  addChannels(staging);
  for (Value tile : recordOperands(kernel, staging, settings))
    addBuffer(tile);
  DenseSet<std::pair<Value, Operation *>> sources;
  for (auto [gather, scope] : findGatherScopes(kernel))
    if (Value source = gather.getSource();
        sources.insert({source, scope}).second)
      buffers.push_back({countBufferBytes(source.getType()),
                         block::kBufferAlignment, timeline.span(scope, {})});
  kernel.walk([&](Operation *op) { addScratch(op); });
}

uint64_t Footprint::countBytes(GetSlots getSlots, bool isPersistent,
                               unsigned storeBytes) const {
  std::vector<Allocation> all = buffers;
  uint64_t fixedBytes =
      smallBytes +
      isPersistent * (block::kMailboxBytes +
                      settings.getChip().cancelsBlocks * block::kAnswerBytes);
  for (const Channel &channel : channels) {
    unsigned slots = getSlots(*channel.first);
    all.push_back({slots * channel.slotBytes, block::kBufferAlignment,
                   isPersistent ? Lifetime() : channel.lifetime});
    if (channel.first->kind != block::ChannelKind::CopyGroups)
      fixedBytes += 2 * slots * block::kMbarrierBytes;
  }
  for (const StagedStore &each : stores) {
    uint64_t bytes = getTileBytes(each.store->getOperand(1).getType());
    if (storeBytes)
      all.push_back(
          {std::min<uint64_t>(bytes, storeBytes), block::kBufferAlignment,
           isPersistent ? Lifetime() : timeline.spanOnward(each.store)});
    else
      all.push_back({std::min<uint64_t>(bytes, kAmpleScratchBytes),
                     kScratchAlignment, timeline.span(each.store, {})});
  }
  Packing packing;
  auto pointers = llvm::to_vector(llvm::make_pointer_range(all));
  packing.place(pointers);
  return packing.getBytes() + fixedBytes;
}
