// Offsets of 64 bits, as into a paged cache, take two instructions for a sum
// and five for a product. Their terms that stay the same in a loop join the
// pointer before it, and a stride that fits 32 bits is multiplied as such.

#include "tegula/Analysis/Ranges.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_HOISTADDRESSES
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

namespace {
class Hoister {
public:
  Hoister(scf::ForOp loop, Settings &settings)
      : loop(loop), settings(settings) {}

  bool hoist(tile::OffsetOp op);

private:
  /// Either may be null, for zero.
  struct Terms {
    Value fixed, changing;
  };

  Terms split(Value offset);
  void narrow(arith::MulIOp product);

  scf::ForOp loop;
  Settings &settings;
  Ranges ranges;
  DenseMap<Value, Terms> known;
};
} // namespace

static bool isExtended(Value value) {
  while (isa_and_nonnull<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value.getDefiningOp<arith::ExtSIOp>();
}

void Hoister::narrow(arith::MulIOp product) {
  for (OpOperand &factor : product->getOpOperands()) {
    Value stride = factor.get();
    if (!settings.getSample() || getConstantInteger(stride) ||
        isExtended(stride) || !ranges.getLaunchValue(stride) ||
        !isExtended(product.getOperand(1 - factor.getOperandNumber())) ||
        !settings.relyIfHolds(ranges.get(stride).fitting(32).given))
      continue;
    ImplicitLocOpBuilder builder(product.getLoc(), product);
    // The assembler would not see that a number cut from 64 bits is narrow.
    Value wide = arith::ExtSIOp::create(
        builder, builder.getI64Type(),
        block::LaunchValueOp::create(builder,
                                     ranges.getLaunchValue(stride)->str()));
    factor.set(isa<RankedTensorType>(stride.getType())
                   ? tile::SplatOp::create(builder, stride.getType(), wide)
                   : wide);
  }
}

Hoister::Terms Hoister::split(Value offset) {
  if (loop.isDefinedOutsideOfLoop(offset))
    return {offset, nullptr};
  if (auto found = known.find(offset); found != known.end())
    return found->second;
  Operation *op = offset.getDefiningOp();
  if (auto product = dyn_cast_or_null<arith::MulIOp>(op))
    narrow(product);
  if (!isa_and_nonnull<arith::AddIOp, tile::BroadcastOp, tile::ReshapeOp>(op))
    return {nullptr, offset};

  SmallVector<Terms> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value each) { return split(each); });
  auto rebuild = [&](Value Terms::*part, Operation *place) -> Value {
    SmallVector<Value> parts;
    for (const Terms &each : operands)
      if (each.*part)
        parts.push_back(each.*part);
    if (parts.size() < operands.size())
      return parts.empty() ? nullptr : parts[0];
    Operation *copy = OpBuilder(place).clone(*op);
    copy->setOperands(parts);
    return copy->getResult(0);
  };
  Value fixed = rebuild(&Terms::fixed, loop);
  return known[offset] = {fixed,
                          fixed ? rebuild(&Terms::changing, op) : offset};
}

/// Each vector then keeps a pointer in registers, so there must be few.
static bool movesVectors(Operation *op) {
  constexpr unsigned kMinWidth = 4;
  return isa<tile::LoadOp, block::AsyncCopyOp>(op) &&
         block::getAccess(op).getWidth() >= kMinWidth;
}

bool Hoister::hoist(tile::OffsetOp op) {
  if (!getElementTypeOrSelf(op.getOffset()).isInteger(64) ||
      !loop.isDefinedOutsideOfLoop(op->getOperand(0)) ||
      !llvm::all_of(op->getUsers(), movesVectors))
    return false;
  auto [fixed, changing] = split(op.getOffset());
  if (!fixed || !changing)
    return false;
  OpBuilder builder(loop);
  op->setOperands(
      {tile::OffsetOp::create(builder, op.getLoc(), op->getOperand(0), fixed),
       changing});
  return true;
}

namespace {
struct HoistAddressesPass
    : tegula::impl::HoistAddressesBase<HoistAddressesPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    bool hasHoisted = false;
    kernel.walk([&](scf::ForOp loop) {
      Hoister hoister(loop, settings);
      for (tile::OffsetOp op : loop.getOps<tile::OffsetOp>())
        hasHoisted |= hoister.hoist(op);
    });
    if (hasHoisted)
      removeDeadCode(kernel);
  }
};
} // namespace
