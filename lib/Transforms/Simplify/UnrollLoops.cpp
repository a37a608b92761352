// Repeats the body of each loop that has a `tile.unroll` so many times. A
// second loop does the iterations that are left.

#include "tegula/Analysis/Loops.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_UNROLLLOOPS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

scf::ForOp tegula::unroll(scf::ForOp loop, unsigned copies) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Type type = loop.getStep().getType();
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantOp::create(builder,
                                     builder.getIntegerAttr(type, value));
  };
  auto countSteps = [&](unsigned count) {
    return builder.createOrFold<arith::MulIOp>(loop.getStep(), constant(count));
  };
  Value first = loop.getLowerBound(), stride = countSteps(copies);
  Value end = builder.createOrFold<arith::MaxSIOp>(first, loop.getUpperBound());
  Value excess = builder.createOrFold<arith::RemUIOp>(
      builder.createOrFold<arith::SubIOp>(end, first), stride);
  end = builder.createOrFold<arith::SubIOp>(end, excess);
  // Where the stride would overflow, all is left to the second loop.
  Value isTooFar = builder.createOrFold<arith::CmpIOp>(
      arith::CmpIPredicate::sgt, loop.getStep(),
      constant(llvm::maxIntN(type.getIntOrFloatBitWidth()) / copies));
  end = builder.createOrFold<arith::SelectOp>(isTooFar, first, end);
  stride =
      builder.createOrFold<arith::SelectOp>(isTooFar, loop.getStep(), stride);

  auto unrolled = scf::ForOp::create(
      builder, first, end, stride, loop.getInitArgs(),
      [&](OpBuilder &, Location, Value counter, ValueRange carried) {
        SmallVector<Value> state(carried);
        for (unsigned copy : llvm::seq(copies)) {
          IRMapping mapping;
          mapping.map(loop.getRegionIterArgs(), state);
          mapping.map(
              loop.getInductionVar(),
              builder.createOrFold<arith::AddIOp>(counter, countSteps(copy)));
          for (Operation &op : loop.getBody()->without_terminator())
            builder.clone(op, mapping);
          for (auto [value, yielded] :
               llvm::zip(state, loop.getYieldedValues()))
            value = mapping.lookupOrDefault(yielded);
        }
        scf::YieldOp::create(builder, state);
      });
  unrolled->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  loop.setLowerBound(end);
  loop.getInitArgsMutable().assign(unrolled.getResults());
  return unrolled;
}

namespace {
struct UnrollLoopsPass : tegula::impl::UnrollLoopsBase<UnrollLoopsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    bool hasUnrolled = false;
    kernel.walk([&](scf::ForOp loop) {
      unsigned copies = countCopies(loop);
      loop->removeAttr(tile::kUnrollAttr);
      if (copies > 1)
        unroll(loop, copies);
      hasUnrolled |= copies > 1;
    });
    if (hasUnrolled)
      simplify(kernel, settings);
  }
};
} // namespace
