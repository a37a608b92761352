// Launches from the device, through CUDA's device runtime, and launch control.

#include "Assembly.h"
#include "NVIDIA.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::nvidia;
using enum Assembly::Kind;

namespace {
class PtxDeviceLaunches final : public DeviceLaunches {
public:
  explicit PtxDeviceLaunches(IRBuilderBase &ir) : ir(ir) {}

  Value *launch(Function &kernel, const LaunchPlan &plan, ValueList grid,
                ValueList arguments) override;
  void cancelBlock(Value *answer, Value *barrier) override {
    Assembly ptx(ir);
    ptx.emit(Ordered,
             "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::"
             "complete_tx::bytes.multicast::cluster::all.b128 [{}], [{}];",
             ptx.in(answer), ptx.in(barrier));
  }
  Value *readCanceledBlock(Value *answer, Value *otherwise) override {
    Assembly ptx(ir);
    return ptx.emit(
        Ordered,
        "{{ .reg .b128 answer; .reg .pred got; .reg .b32 y, z;\n"
        "ld.shared.b128 answer, [{}];\n"
        "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 got, answer;\n"
        "@got clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 "
        "{{{}, y, z, _}, answer; }",
        ptx.in(answer), ptx.inOut(otherwise))[0];
  }

private:
  IRBuilderBase &ir;
};
} // namespace

Value *PtxDeviceLaunches::launch(Function &kernel, const LaunchPlan &plan,
                                 ValueList grid, ValueList arguments) {
  constexpr uint64_t kTailStream = 3;
  auto makeExtents = [&](ValueList extents) {
    Type *word = ir.getInt32Ty();
    Value *triple = PoisonValue::get(StructType::get(word, word, word));
    for (auto [axis, extent] : enumerate(extents))
      triple = ir.CreateInsertValue(triple, extent, axis);
    return triple;
  };
  Value *buffer = callByName(
      ir, "__cudaCDP2GetParameterBufferV2", ir.getPtrTy(),
      {&kernel, makeExtents(grid),
       makeExtents({ir.getInt32(plan.threads), ir.getInt32(1), ir.getInt32(1)}),
       ir.getInt32(plan.sharedBytes)});

  BasicBlock *asked = ir.GetInsertBlock();
  auto *granted = BasicBlock::Create(ir.getContext(), "", asked->getParent());
  auto *done = BasicBlock::Create(ir.getContext(), "", asked->getParent());
  ir.CreateCondBr(ir.CreateIsNull(buffer), done, granted);
  ir.SetInsertPoint(granted);
  auto *record =
      StructType::get(ir.getContext(), kernel.getFunctionType()->params());
  for (auto [index, argument] : enumerate(arguments))
    ir.CreateStore(argument, ir.CreateStructGEP(record, buffer, index));
  Value *isQueued = ir.CreateIsNull(
      callByName(ir, "__cudaCDP2LaunchDeviceV2", ir.getInt32Ty(),
                 {buffer, ir.getInt64(kTailStream)}));
  ir.CreateBr(done);
  ir.SetInsertPoint(done);
  PHINode *result = ir.CreatePHI(ir.getInt1Ty(), 2);
  result->addIncoming(ir.getFalse(), asked);
  result->addIncoming(isQueued, granted);
  return result;
}

void nvidia::addLaunches(InstructionSet &set, IRBuilderBase &ir) {
  set.launches = std::make_unique<PtxDeviceLaunches>(ir);
}
