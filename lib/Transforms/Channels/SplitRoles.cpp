// Warp specialisation. Gives the fills of channels between roles, with the
// control flow and the addresses that they need, to producer warps, and all
// else to the kernel's own warps.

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

static void splitRoles(func::FuncOp kernel, block::PlanAttr plan) {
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
  int handed = plan.getProducerRegisters() ? plan.getRegisters() : 0;
  auto roles = block::RolesOp::create(
      builder, kernel.getLoc(),
      {int(plan.getWarps()), int(plan.getProducerWarps())},
      {handed, int(plan.getProducerRegisters())}, 2);
  for (auto [slice, region] :
       llvm::zip(std::array{&consumer, &producer}, roles.getRoles())) {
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
      splitRoles(kernel, settings.getPlan());
  }
};
} // namespace
