// Spells each `tile.window` as pointers and a mask, in the form from which the
// planner reads it back. So one analysis serves descriptors, block pointers and
// plain pointers alike. Alignment that the launch can check is left for a
// guard; only the rest is taken on the window's promise.

#include "tegula/Analysis/Contiguity.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_EXPANDWINDOWS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

constexpr int64_t kAlignedBytes = 16;

static bool comesFromMemory(Value value, Operation *user) {
  Slice slice(user->getParentOfType<func::FuncOp>());
  slice.add(value);
  return llvm::any_of(slice.getOps(),
                      llvm::IsaPred<tile::LoadOp, tile::AtomicOp>);
}

/// Takes the window's promise for what no guard could show, if the rest may be
/// aligned too.
static void takePromise(tile::WindowOp window, Contiguity &contiguity) {
  int64_t elementBytes =
      tile::getElementBytes(tile::getPointeeTile(window.getBase().getType()));
  SmallVector<std::pair<OpOperand *, int64_t>> promised = {
      {&window.getBaseMutable(), kAlignedBytes}};
  for (OpOperand &stride : llvm::drop_end(window.getStridesMutable()))
    promised.push_back({&stride, kAlignedBytes / elementBytes});
  llvm::erase_if(promised, [&](auto each) {
    return contiguity.isMultiple(each.first->get(), each.second).isPossible();
  });
  if (!llvm::all_of(promised, [&](auto each) {
        return comesFromMemory(each.first->get(), window);
      }))
    return;
  OpBuilder builder(window);
  for (auto [operand, factor] : promised)
    operand->set(tile::HintOp::create(builder, window.getLoc(),
                                      tile::HintKind::EachMultipleOf,
                                      operand->get(), factor, nullptr));
}

/// Broadcasts each operand to the extents of both. `a` may be a scalar.
template <typename Op>
static Value combine(ImplicitLocOpBuilder &builder, Value a, Value b,
                     auto... attributes) {
  SmallVector<int64_t> shape(tile::getShape(b.getType()));
  if (!isa<RankedTensorType>(a.getType()))
    a = tile::SplatOp::create(builder,
                              tile::withElement(b.getType(), a.getType()), a);
  for (auto [extent, other] : llvm::zip(shape, tile::getShape(a.getType())))
    extent = std::max(extent, other);
  for (Value *each : {&a, &b})
    *each = builder.createOrFold<tile::BroadcastOp>(
        cast<RankedTensorType>(each->getType()).clone(shape), *each);
  return Op::create(builder, attributes..., a, b);
}

static void expand(tile::WindowOp window) {
  ImplicitLocOpBuilder builder(window.getLoc(), window);
  RankedTensorType type = window.getPointers().getType();
  auto widen = [&](Value index) -> Value {
    return arith::ExtSIOp::create(
        builder, tile::withElement(index.getType(), builder.getI64Type()),
        index);
  };

  Value pointers = window.getBase();
  SmallVector<Value> indices;
  for (auto [axis, extent] : llvm::enumerate(type.getShape())) {
    SmallVector<int64_t> shape(type.getRank(), 1);
    shape[axis] = extent;
    Value index = combine<arith::AddIOp>(
        builder, window.getOrigin()[axis],
        tile::IotaOp::create(
            builder, RankedTensorType::get(extent, builder.getI32Type())));
    index = builder.createOrFold<tile::ReshapeOp>(
        RankedTensorType::get(shape, builder.getI32Type()), index);
    indices.push_back(index);
    Value stride = window.getStrides()[axis];
    if (getConstantInteger(stride) != 1)
      index = combine<arith::MulIOp>(builder, stride, widen(index));
    pointers = combine<tile::OffsetOp>(builder, pointers, index);
  }

  Value mask = arith::ConstantOp::create(
      builder, SplatElementsAttr::get(
                   cast<ShapedType>(window.getMask().getType()), true));
  for (auto [axis, extent] :
       llvm::zip(window.getChecked(), window.getExtents())) {
    Value index = indices[axis], end = extent;
    Value isPastStart = combine<arith::CmpIOp>(
        builder, arith::ConstantIntOp::create(builder, 0, 32), index,
        arith::CmpIPredicate::sle);
    auto narrow = end.getDefiningOp<arith::ExtSIOp>();
    if (narrow && narrow.getIn().getType().isInteger(32))
      end = narrow.getIn();
    else if (std::optional<int64_t> known = getConstantInteger(end);
             known && llvm::isInt<32>(*known))
      end = arith::ConstantIntOp::create(builder, *known, 32);
    else
      index = widen(index);
    Value isInside = combine<arith::AndIOp>(
        builder, isPastStart,
        combine<arith::CmpIOp>(builder, end, index, arith::CmpIPredicate::sgt));
    mask = combine<arith::AndIOp>(builder, isInside, mask);
  }
  window.replaceAllUsesWith(ValueRange{pointers, mask});
  window.erase();
}

namespace {
struct ExpandWindowsPass : tegula::impl::ExpandWindowsBase<ExpandWindowsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    Contiguity contiguity(settings);
    kernel.walk([&](tile::WindowOp window) {
      if (window.getAligned())
        takePromise(window, contiguity);
    });
    kernel.walk(expand);
  }
};
} // namespace
