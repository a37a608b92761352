// Gives each buffer, channel and op that needs scratch memory an offset in
// shared memory. Those whose lifetimes overlap get different bytes. An exchange
// of elements takes more rounds where it would otherwise not fit beside the
// buffers, or cost the plan a resident block.

#include "tegula/Analysis/Allocation.h"
#include "tegula/Analysis/Phi.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_PLACEBUFFERS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

namespace {
struct Request : Allocation {
  Operation *op;
  StringRef attribute = block::kOffsetAttr;
};

class Placer {
public:
  Placer(func::FuncOp kernel, const Settings &settings);

  uint64_t run();

private:
  Lifetime findLifetime(Operation *op) const;
  bool fits(const Request &request, uint64_t limit) const {
    return packing.findRoom(request) + request.bytes <= limit;
  }
  bool shrink(Request &request, uint64_t limit, unsigned least);
  void placeScratch(Request &request);

  const Settings &settings;
  Timeline timeline;
  Packing packing;
  /// What leaves room for the plan's other blocks.
  uint64_t plannedBytes;
  unsigned permanentBytes = 0;
  std::vector<Request> buffers, scratches;
};
} // namespace

/// Until the last use of any buffer that comes from `op`, by a product in
/// flight too.
Lifetime Placer::findLifetime(Operation *op) const {
  if (isa<block::TmaStoreOp>(op))
    return timeline.spanOnward(op);
  if (op->hasAttr(block::kOwnScratchAttr))
    return timeline.span(op->getParentOp(), {});
  SmallVector<Operation *> users;
  SetVector<Value> values(op->result_begin(), op->result_end());
  for (size_t next = 0; next < values.size(); ++next) {
    if (!isa<block::BlockDialect>(values[next].getType().getDialect()))
      continue;
    for (OpOperand &use : values[next].getUses()) {
      users.push_back(use.getOwner());
      if (std::optional<Phi> phi = findPhi(use))
        values.insert_range(phi->values);
      else
        values.insert_range(use.getOwner()->getResults());
    }
  }
  auto channel = dyn_cast<block::ChannelOp>(op);
  if (!channel || !channel.isBetweenRoles())
    return timeline.span(op, users);
  // It is free once its consumers are done with it.
  Block *consumers = op->getBlock();
  for (block::RolesOp roles : op->getBlock()->getOps<block::RolesOp>())
    consumers = &roles.getRegion(0).front();
  return timeline.spanAhead(users, consumers);
}

Placer::Placer(func::FuncOp kernel, const Settings &settings)
    : settings(settings), timeline(kernel),
      plannedBytes(std::min(
          settings.getChip().getSharedLimit(settings.getPlan().getResident()),
          settings.getSharedLimit())) {
  kernel.walk([&](Operation *op) {
    auto channel = dyn_cast<block::ChannelOp>(op);
    if (channel && channel.hasMbarriers())
      buffers.push_back(
          {{2 * channel.getType().getSlots() * block::kMbarrierBytes,
            kScratchAlignment},
           op,
           block::kBarriersAttr});
    if (isa<block::RolesOp>(op) &&
        settings.getPlan().getOrder() == block::ProgramOrder::Queued)
      buffers.push_back(
          {{block::kMailboxBytes +
                settings.getChip().cancelsBlocks * block::kAnswerBytes,
            kScratchAlignment},
           op,
           block::kBarriersAttr});
    // The address of tensor memory follows the mbarriers.
    if (auto allocate = dyn_cast<block::AllocateColumnsOp>(op)) {
      unsigned barriers = allocate.getAwaits();
      // Each op on a product may yet get a hand-over.
      if (hasMultiplier(op))
        kernel.walk([&](Operation *each) {
          barriers += each->hasAttr(block::kColumnsAttr);
        });
      buffers.push_back(
          {{(barriers + 1) * block::kMbarrierBytes, kScratchAlignment},
           op,
           block::kBarriersAttr});
    }
    op->removeAttr(block::kRoomAttr);
    if (uint64_t bytes = block::getOwnedBytes(op))
      buffers.push_back(
          {{bytes, block::kBufferAlignment, findLifetime(op)}, op});
    else if (uint64_t bytes = getScratch(op, settings.getChip()).bytes)
      scratches.push_back({{bytes, kScratchAlignment, findLifetime(op)}, op});
  });
}

/// Changes nothing if it fails.
bool Placer::shrink(Request &request, uint64_t limit, unsigned least) {
  uint64_t wanted = request.bytes;
  for (uint64_t room = llvm::bit_floor(wanted - 1);
       !fits(request, limit) && room >= least; room /= 2) {
    block::setNumber(request.op, block::kRoomAttr, room);
    request.bytes = getScratch(request.op, settings.getChip()).bytes;
  }
  if (fits(request, limit))
    return true;
  request.op->removeAttr(block::kRoomAttr);
  request.bytes = wanted;
  return false;
}

void Placer::placeScratch(Request &request) {
  Request permanent = {{request.bytes, request.alignment}};
  if (request.bytes <= kSmallScratchBytes &&
      (permanentBytes += request.bytes) <= kLeastScratchBytes &&
      fits(permanent, std::max(plannedBytes, packing.getBytes())))
    request.lifetime = permanent.lifetime;
  if (!shrink(request, std::max(plannedBytes, packing.getBytes()),
              kLeastScratchBytes))
    shrink(request, settings.getSharedLimit(), kSmallScratchBytes);
  packing.place(request);
}

uint64_t Placer::run() {
  auto pointers =
      llvm::to_vector_of<Allocation *>(llvm::make_pointer_range(buffers));
  packing.place(pointers);
  // What lasts as long as its role goes first, since it cannot shrink.
  llvm::sort(scratches, [](const Request &a, const Request &b) {
    return std::tuple(a.op->hasAttr(block::kOwnScratchAttr), a.bytes,
                      b.lifetime.first) >
           std::tuple(b.op->hasAttr(block::kOwnScratchAttr), b.bytes,
                      a.lifetime.first);
  });
  for (Request &request : scratches)
    placeScratch(request);
  for (const Request &request : llvm::concat<Request>(buffers, scratches))
    block::setNumber(request.op, request.attribute,
                     std::min<uint64_t>(request.offset, INT32_MAX));
  return packing.getBytes();
}

namespace {
struct PlaceBuffersPass : tegula::impl::PlaceBuffersBase<PlaceBuffersPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    block::setNumber(
        getOperation(), block::kSharedBytesAttr,
        std::min<uint64_t>(Placer(kernel, settings).run(), INT32_MAX));
  }
};
} // namespace
