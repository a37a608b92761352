// Pipelines through registers. A loaded tile is carried from one iteration to
// the next, so that its load runs an iteration early. This serves loops that
// have no product, small loads beside a channel, and all products on chips that
// cannot copy to shared memory. Nothing is read that the original loop would
// not have read.

#include "Loops.h"

#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Ranges.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Transforms/Passes.h"

using namespace mlir;
using namespace tegula;

/// What a thread may hold ahead where a channel would be the better place.
constexpr unsigned kSmallBytes = 8;
constexpr unsigned kBaseRegisters = 24, kMaxRegistersAhead = 32;
/// A grid is small if it fits a large chip and a half.
constexpr int64_t kMultiprocessors = 200;
/// A thread needs about this much on its way to hide the latency of memory.
constexpr unsigned kBytesInFlight = 64;
constexpr unsigned kMaxCopies = 8, kMaxUnrolledOps = 512;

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

/// Whether the loop has products, or loads for them.
static bool multiplies(scf::ForOp loop) {
  return llvm::any_of(loop.getOps(),
                      llvm::IsaPred<block::MultiplyOp, block::FillOp>);
}

static Value loadNext(tile::LoadOp load, scf::ForOp loop) {
  // A load that a product waits for can only hide behind that product.
  Operation *lastUser = load;
  for (Operation *user : load->getUsers()) {
    user = loop.getBody()->findAncestorOpInBlock(*user);
    if (multiplies(loop) && lastUser->isBeforeInBlock(user) &&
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
  // Beside products, it costs least if the last iteration repeats its own load.
  if (multiplies(loop))
    return repeatLoad(
        load, arith::SelectOp::create(builder, loc, goesOn, next, counter),
        builder);
  auto early = repeatLoad(load, next, builder).getDefiningOp<tile::LoadOp>();
  builder.setInsertionPoint(early);
  Value mask = goesOn;
  if (isa<RankedTensorType>(early.getType()))
    mask = tile::SplatOp::create(
        builder, loc, tile::getMaskTile(early.getPointer().getType()), mask);
  if (early.getMask())
    mask = arith::AndIOp::create(builder, loc, early.getMask(), mask);
  early.getMaskMutable().assign(mask);
  return early;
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
static void separateExchanges(Block &body, const Settings &settings) {
  const Chip &chip = settings.getChip();
  uint64_t bytes = 0;
  body.walk([&](Operation *op) { bytes += getScratch(op, chip).bytes; });
  if (bytes > settings.getSharedLimit() / 8 * 7)
    return;
  for (auto convert : body.getOps<block::ConvertOp>())
    convert->setAttr(block::kOwnScratchAttr,
                     UnitAttr::get(convert.getContext()));
}

/// Of those that one thread holds.
static unsigned countElements(Type type) {
  return isa<RankedTensorType>(type) ? block::getLayout(type).getRegisterCount()
                                     : 1;
}

static unsigned countBytes(tile::LoadOp load) {
  return tile::getElementBytes(load.getType()) * countElements(load.getType());
}

/// That a loop with no product can afford to hold `bytes` ahead, and needs to:
/// in a larger grid other blocks hide the wait, and want the registers.
static Proof isWorthwhile(scf::ForOp loop, unsigned bytes,
                          const Settings &settings) {
  unsigned largest = 0, ahead = bytes / 4;
  for (tile::LoadOp load : loop.getOps<tile::LoadOp>())
    largest = std::max(largest, countElements(load.getType()));
  // The loop's own work is taken to need two of its largest tiles, as floats.
  int64_t registers = kBaseRegisters + 2 * largest + ahead;
  if (std::max(largest, ahead) > kMaxRegistersAhead ||
      registers > settings.getRegisters())
    return false;
  const Chip &chip = settings.getChip();
  return isAtMost(pipeline::countPrograms(),
                  kMultiprocessors * chip.registersPerMultiprocessor /
                      (registers * settings.getWarps(loop) * chip.warpSize));
}

/// Whether this is the only way to pipeline the loop's products.
static bool replacesChannels(scf::ForOp loop, const Settings &settings) {
  return multiplies(loop) && !settings.getChip().copiesAsync;
}

static SmallVector<tile::LoadOp> chooseLoads(scf::ForOp loop,
                                             Settings &settings) {
  // The kernel's `num_stages` speaks only of loops that multiply.
  if ((!pipeline::isInnermost(loop) && !multiplies(loop)) ||
      ((multiplies(loop) || loop->hasAttr("tile.num_stages")) &&
       settings.getStages(loop) <= 1))
    return {};
  SmallVector<tile::LoadOp> loads;
  unsigned bytes = 0;
  for (tile::LoadOp load : loop.getOps<tile::LoadOp>()) {
    if (!getElementTypeOrSelf(load).isIntOrFloat() ||
        (multiplies(loop) && settings.getChip().copiesAsync &&
         countBytes(load) > kSmallBytes))
      continue;
    loads.push_back(load);
    bytes += countBytes(load);
  }
  // The grid decides whether the loop is unrolled, and must not change a bit.
  for (Value carried : loop.getYieldedValues())
    if (auto product = carried.getDefiningOp<arith::MulFOp>();
        product && !multiplies(loop))
      product->setAttr(block::kRoundedAttr, UnitAttr::get(loop.getContext()));
  Proof pays = multiplies(loop) ? true : isWorthwhile(loop, bytes, settings);
  llvm::erase_if(loads, [&](tile::LoadOp load) {
    Proof proof =
        followsCounter(load, loop) ? mayRunBefore(load, loop) & pays : Proof();
    if (!settings.holds(proof) && replacesChannels(loop, settings))
      remarkOnMiss(load, settings, proof, kUnpipelined, kDependent,
                   kDependentHelp);
    return !settings.rely(proof);
  });
  return loads;
}

/// A loop that loads little must look further ahead. Gives the loop that
/// is to do so.
static scf::ForOp unrollIfLight(scf::ForOp loop, ArrayRef<tile::LoadOp> loads) {
  unsigned bytes = 0, ops = 0;
  for (tile::LoadOp load : loads)
    bytes += std::max(countBytes(load), 4U);
  loop.walk([&](Operation *op) {
    ops += op->getNumResults()
               ? countElements(op->getResult(0).getType()) / 4 + 1
               : 1;
  });
  std::optional<int64_t> step = getConstantInteger(loop.getStep());
  unsigned copies = llvm::bit_floor(
      std::min({kMaxCopies, kBytesInFlight / bytes, kMaxUnrolledOps / ops}));
  if (copies < 4 || !step || !llvm::isUInt<24>(*step))
    return loop;
  return pipeline::unroll(loop, *step, copies);
}

void tegula::loadAhead(func::FuncOp kernel, Settings &settings) {
  if (!settings.allows(Optimization::Pipeline) ||
      !settings.allows(Optimization::LoadAhead))
    return;
  SmallVector<tile::LoadOp> loads;
  kernel.walk([&](scf::ForOp loop) {
    SmallVector<tile::LoadOp> chosen = chooseLoads(loop, settings);
    if (!chosen.empty() && replacesChannels(loop, settings))
      separateExchanges(*loop.getBody(), settings);
    if (!chosen.empty() && !multiplies(loop))
      chosen = chooseLoads(unrollIfLight(loop, chosen), settings);
    loads.append(chosen);
  });
  llvm::for_each(loads, carry);
  if (!loads.empty())
    removeDeadCode(kernel);
}
