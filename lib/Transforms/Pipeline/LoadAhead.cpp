// Pipelines through registers, for chips that cannot copy to shared memory. In
// a loop that multiplies, each loaded tile is carried from one iteration to the
// next, and is loaded again as soon as its registers are free. The last
// iteration repeats its own load, so there is no branch, and nothing is read
// that the original loop would not have read.

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Transforms/Passes.h"

using namespace mlir;
using namespace tegula;

/// Whether the load's operands follow from the loop's counter alone.
static bool followsCounter(tile::LoadOp load, scf::ForOp loop) {
  Slice slice(loop);
  slice.add(load.getResult());
  return slice.getKept(loop).empty() &&
         llvm::all_of(slice.getOps(), [&](Operation *op) {
           return op == load || op == loop || isPure(op);
         });
}

static Value repeatLoad(tile::LoadOp load, Value counter, OpBuilder &builder) {
  auto loop = cast<scf::ForOp>(load->getParentOp());
  Slice slice(loop);
  slice.add(load.getResult());
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), counter);
  slice.clone(*loop.getBody(), builder, mapping);
  return mapping.lookup(load.getResult());
}

static Value loadFirst(tile::LoadOp load, scf::ForOp loop) {
  OpBuilder builder(loop);
  Location loc = load.getLoc();
  Value runs =
      arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::slt,
                            loop.getLowerBound(), loop.getUpperBound());
  auto loading = [&](OpBuilder &inner, Location) {
    scf::YieldOp::create(inner, loc,
                         repeatLoad(load, loop.getLowerBound(), inner));
  };
  auto skipping = [&](OpBuilder &inner, Location) {
    Value unused = arith::ConstantOp::create(inner, loc,
                                             inner.getZeroAttr(load.getType()));
    scf::YieldOp::create(inner, loc, unused);
  };
  return scf::IfOp::create(builder, loc, runs, loading, skipping).getResult(0);
}

static Value loadNext(tile::LoadOp load, scf::ForOp loop) {
  // A load that a product waits for can only hide behind that product.
  Operation *lastUser = load;
  for (Operation *user : load->getUsers()) {
    user = loop.getBody()->findAncestorOpInBlock(*user);
    if (lastUser->isBeforeInBlock(user) &&
        !isa<block::MultiplyOp, scf::YieldOp>(user))
      lastUser = user;
  }
  OpBuilder builder(lastUser->getNextNode());
  Location loc = load.getLoc();
  Value counter = loop.getInductionVar();
  // Comparing the distance that is left cannot overflow.
  Value left =
      arith::SubIOp::create(builder, loc, loop.getUpperBound(), counter);
  Value goesOn = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::ugt,
                                       left, loop.getStep());
  Value next = arith::AddIOp::create(builder, loc, counter, loop.getStep());
  return repeatLoad(
      load, arith::SelectOp::create(builder, loc, goesOn, next, counter),
      builder);
}

static void carry(tile::LoadOp load) {
  auto loop = cast<scf::ForOp>(load->getParentOp());
  Value first = loadFirst(load, loop), next = loadNext(load, loop);
  IRRewriter rewriter(loop);
  (void)loop.replaceWithAdditionalYields(
      rewriter, first, false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
        load.replaceAllUsesWith(carried[0]);
        return SmallVector<Value>{next};
      });
  load.erase();
}

/// With room of its own, each exchange needs one barrier and not two. An eighth
/// of the memory is left for what else the kernel keeps there.
static void separateExchanges(Block &body, const Chip &chip) {
  uint64_t bytes = 0;
  body.walk([&](Operation *op) { bytes += getScratch(op, chip).bytes; });
  if (bytes > chip.sharedBytesPerBlock / 8 * 7)
    return;
  for (auto convert : body.getOps<block::ConvertOp>())
    convert->setAttr(block::kOwnScratchAttr,
                     UnitAttr::get(convert.getContext()));
}

void tegula::loadAhead(func::FuncOp kernel, Settings &settings) {
  if (settings.getChip().copiesAsync ||
      !settings.allows(Optimization::Pipeline))
    return;
  SmallVector<tile::LoadOp> loads;
  kernel.walk([&](tile::LoadOp load) {
    auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
    auto type = dyn_cast<RankedTensorType>(load.getType());
    if (!loop || !type || !type.getElementType().isIntOrFloat() ||
        load.getIsVolatile() || settings.getStages(loop) <= 1 ||
        loop.getOps<block::MultiplyOp>().empty())
      return;
    Proof proof = followsCounter(load, loop) ? mayPass(load, loop) : Proof();
    if (settings.rely(proof))
      loads.push_back(load);
    else
      remarkOnMiss(load, settings, proof, kUnpipelined, kDependent,
                   kDependentHelp);
  });
  for (tile::LoadOp load : loads)
    separateExchanges(*load->getBlock(), settings.getChip());
  llvm::for_each(loads, carry);
  if (!loads.empty())
    removeDeadCode(kernel);
}
