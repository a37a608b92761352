// Warp specialisation. Gives the fills of channels between roles, with the
// control flow and the addresses that they need, to producer warps, and all
// else to the kernel's own warps. Products in tensor memory get a third role,
// the multiplier, which stays empty until `split-products`.

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_SPLITROLES
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

static bool isBetweenRoles(Operation *op) {
  auto channel = dyn_cast<block::ChannelOp>(op);
  return channel && channel.isBetweenRoles();
}

/// Whether one thread can work out when products start, with no other loads
/// than those that the producer repeats anyway.
static bool canFollowProducts(func::FuncOp kernel, const Slice &producer) {
  Slice control(kernel);
  kernel.walk([&](Operation *op) {
    auto multiply = dyn_cast<block::MultiplyOp>(op);
    if (isa<block::WaitOp>(op) || (multiply && multiply.isAsync()))
      control.add(op->getParentOp());
  });
  return llvm::all_of(control.getOps(), [&](Operation *op) {
    return Slice::takesInPart(op) ||
           ((producer.contains(op) || isMemoryEffectFree(op)) &&
            !isa<tile::AssemblyOp>(op) &&
            llvm::none_of(op->getResultTypes(),
                          llvm::IsaPred<RankedTensorType>));
  });
}

static void splitRoles(func::FuncOp kernel, const Settings &settings) {
  block::PlanAttr plan = settings.getPlan();
  // Both roles see the channels, which therefore leave the code to be copied.
  Block &body = kernel.front();
  Block channels;
  for (Operation &op : llvm::make_early_inc_range(body))
    if (isBetweenRoles(&op))
      op.moveBefore(&channels, channels.end());
  Slice consumer(kernel), producer(kernel);
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto fill = dyn_cast<block::FillOp>(op);
    if (fill && fill.getChannelOp().isBetweenRoles()) {
      producer.add(op);
      return WalkResult::skip();
    }
    if (!Slice::takesInPart(op) && !op->hasTrait<OpTrait::IsTerminator>() &&
        !wouldOpBeTriviallyDead(op))
      consumer.add(op);
    return WalkResult::advance();
  });

  OpBuilder builder(kernel.getContext());
  builder.setInsertionPointToEnd(&channels);
  Slice nothing(kernel);
  SmallVector<Slice *> slices = {&consumer, &producer};
  SmallVector<int> warps = {int(plan.getWarps()), int(plan.getProducerWarps())};
  if (usesTensorMemory(kernel, settings.getChip()) &&
      canFollowProducts(kernel, producer)) {
    slices.insert(slices.begin() + 1, &nothing);
    warps.insert(warps.begin() + 1, 1);
  }
  SmallVector<int> registers(warps.size(), plan.getProducerRegisters());
  registers[0] = registers[0] ? plan.getRegisters() : 0;
  auto roles = block::RolesOp::create(builder, kernel.getLoc(), warps,
                                      registers, warps.size());
  for (auto [slice, region] : llvm::zip(slices, roles.getRoles())) {
    builder.setInsertionPointToEnd(&region.emplaceBlock());
    IRMapping mapping;
    slice->clone(body, builder, mapping);
  }
  while (Operation *old = body.getTerminator()->getPrevNode())
    old->erase();
  body.getOperations().splice(body.begin(), channels.getOperations());
}

namespace {
struct SplitRolesPass : tegula::impl::SplitRolesBase<SplitRolesPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    if (settings.getPlan().getProducerWarps() &&
        kernel.getOps<block::RolesOp>().empty())
      splitRoles(kernel, settings);
  }
};
} // namespace
