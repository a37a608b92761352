// A loop that stands for a nest takes its counter apart by `//` and `%`. A GPU
// has no instruction for either, so such a loop carries both results along.

#include "tegula/Analysis/Ranges.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_COUNTQUOTIENTS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

/// The first that the counter is divided by in every iteration, if it is not a
/// constant and stays the same.
static Value findDivisor(scf::ForOp loop) {
  for (Operation &op : loop.getOps())
    if (isa<arith::DivSIOp, arith::RemSIOp>(op) &&
        op.getOperand(0) == loop.getInductionVar() &&
        loop.isDefinedOutsideOfLoop(op.getOperand(1)) &&
        !getConstantInteger(op.getOperand(1)))
      return op.getOperand(1);
  return nullptr;
}

static void carryQuotient(scf::ForOp loop, Value divisor) {
  IRRewriter rewriter(loop);
  Location loc = loop.getLoc();
  Value zero = loop.getLowerBound(), one = loop.getStep();
  Value size = math::AbsIOp::create(rewriter, loc, divisor);
  Value sign = arith::SelectOp::create(
      rewriter, loc,
      arith::CmpIOp::create(rewriter, loc, arith::CmpIPredicate::eq, size,
                            divisor),
      one, arith::SubIOp::create(rewriter, loc, zero, one));
  Value counter = loop.getInductionVar();
  (void)loop.replaceWithAdditionalYields(
      rewriter, {zero, zero}, false,
      [&](OpBuilder &builder, Location, ArrayRef<BlockArgument> carried) {
        for (Operation *user : llvm::to_vector(counter.getUsers()))
          if (isa<arith::DivSIOp, arith::RemSIOp>(user) &&
              user->getOperand(1) == divisor)
            rewriter.replaceOp(user, carried[isa<arith::RemSIOp>(user)]);
        Value next = arith::AddIOp::create(builder, loc, carried[1], one);
        Value wraps = arith::CmpIOp::create(
            builder, loc, arith::CmpIPredicate::eq, next, size);
        Value gain = arith::SelectOp::create(builder, loc, wraps, sign, zero);
        return SmallVector<Value>{
            arith::AddIOp::create(builder, loc, carried[0], gain),
            arith::SelectOp::create(builder, loc, wraps, zero, next)};
      });
}

namespace {
struct CountQuotientsPass
    : tegula::impl::CountQuotientsBase<CountQuotientsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &) override {
    kernel.walk([](scf::ForOp loop) {
      if (getConstantInteger(loop.getLowerBound()) == 0 &&
          getConstantInteger(loop.getStep()) == 1)
        if (Value divisor = findDivisor(loop))
          carryQuotient(loop, divisor);
    });
  }
};
} // namespace
