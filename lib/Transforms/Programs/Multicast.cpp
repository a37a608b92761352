// Where the plan pairs persistent blocks, they load a window once when both
// need it, which neighbouring programs usually do for one of their operands.
// Whether they do is not guessed: each producer also computes its partner's
// coordinates.
//
// With tensor memory the two multiply as one, and the planner has seen to it
// that they have the same right operand. Each then holds only half of that.

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Phi.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Staging.h"
#include "tegula/Layout/SharedMemory.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_MULTICAST
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

namespace {
/// Computes what a scalar is in the other block of the pair.
class Partner {
public:
  explicit Partner(block::ForEachProgramOp programs) : programs(programs) {
    OpBuilder builder = OpBuilder::atBlockBegin(programs.getBody());
    Location loc = programs.getLoc();
    Value one = arith::ConstantIntOp::create(builder, loc, 1, 32);
    known[programs.getBody()->getArgument(0)] = arith::XOrIOp::create(
        builder, loc, programs.getBody()->getArgument(0), one);
  }

  /// Null if that would take more than arithmetic.
  Value get(Value value);

private:
  block::ForEachProgramOp programs;
  DenseMap<Value, Value> known;
};
} // namespace

Value Partner::get(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  // In a persistent kernel, no loop's bounds depend on the program.
  if (programs.isDefinedOutsideOfLoop(value) || getCountedLoop(value))
    return value;
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() || !isMemoryEffectFree(op))
    return nullptr;
  IRMapping mapping;
  bool differs = false;
  for (Value operand : op->getOperands()) {
    Value other = get(operand);
    if (!other)
      return known[value] = nullptr;
    mapping.map(operand, other);
    differs |= other != operand;
  }
  if (differs)
    OpBuilder(op).clone(*op, mapping);
  return known[value] = mapping.lookupOrDefault(value);
}

static Value compareWithPartner(block::TmaLoadOp copy, Partner &partner) {
  ImplicitLocOpBuilder builder(copy.getLoc(), copy->getParentOp());
  Value isCommon = arith::ConstantIntOp::create(builder, 1, 1);
  for (Value own : copy.getOrigin()) {
    Value other = partner.get(own);
    if (!other)
      return nullptr;
    isCommon = builder.createOrFold<arith::AndIOp>(
        builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, own,
                                            other),
        isCommon);
  }
  return isCommon;
}

static void halveRightOperand(block::MultiplyOp multiply) {
  auto type = cast<block::BufferType>(multiply.getRhs().getType());
  auto buffer = cast<OpResult>(block::lookThroughViews(multiply.getRhs()));
  // The window's first dimension is the contiguous one.
  unsigned dimension =
      1 - SwizzledBoxes::match(type.getLayout(), block::getAxes(type),
                               tile::getElementBytes(type.getTile()))
              ->innerAxis;
  for (Operation *user : buffer.getOwner()->getOperand(0).getUsers()) {
    auto fill = dyn_cast<block::FillOp>(user);
    if (!fill)
      continue;
    auto load =
        cast<block::TmaLoadOp>(*fill.getBody()
                                    ->getArgument(buffer.getResultNumber() - 1)
                                    .user_begin());
    SmallVector<int64_t> extents = getExtents(load);
    int64_t half = extents[load.getWindow().getAxes()[dimension]] /= 2;
    setExtents(load, extents);
    ImplicitLocOpBuilder b(load.getLoc(), fill);
    auto constant = [&](int64_t value) -> Value {
      return arith::ConstantIntOp::create(b, value, 32);
    };
    Value rank =
        arith::AndIOp::create(b, tile::ProgramIdOp::create(b, 0), constant(1));
    OpOperand &coordinate = load.getOriginMutable()[dimension];
    coordinate.set(arith::AddIOp::create(
        b, coordinate.get(), arith::MulIOp::create(b, rank, constant(half))));
  }
}

namespace {
struct MulticastPass : tegula::impl::MulticastBase<MulticastPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    if (!settings.getPlan().multicasts())
      return;
    if (usesTensorMemory(kernel, settings.getChip()))
      return kernel.walk(halveRightOperand);
    kernel.walk([](block::ForEachProgramOp programs) {
      std::optional<Partner> partner;
      programs.walk([&](block::TmaLoadOp load) {
        block::TransferAttr transfer = getTransfer(load);
        if (!transfer || !transfer.getAhead() ||
            !canHalve(load.getWindow(), getExtents(load),
                      load.getBuffer().getType().getTile()))
          return;
        if (!partner)
          partner.emplace(programs);
        if (Value isCommon = compareWithPartner(load, *partner))
          load.getIsCommonMutable().assign(isCommon);
      });
    });
  }
};
} // namespace
