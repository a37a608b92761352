// How programs map to blocks, where that is not one to one.

#include "Planner.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Analysis/Staging.h"
#include "tegula/Model/Demand.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::planner;
using block::ProgramOrder;

block::PlanAttr planner::planSpread(func::FuncOp kernel, Settings &settings) {
  // Many small blocks overlap their loads and their stores best.
  constexpr unsigned kRegistersPerTile = 64, kMaxBlockWarps = 4, kMaxBlocks = 8;
  const Chip &chip = settings.getChip();
  uint64_t registers = 0;
  bool exchangesLittle = true;
  kernel.walk([&](Operation *op) {
    if (isa<tile::ReduceOp, tile::ScanOp>(op)) {
      auto type = cast<RankedTensorType>(op->getOperand(0).getType());
      registers = std::max<uint64_t>(
          registers, type.getNumElements() *
                         llvm::divideCeil(tile::getElementBits(type), 32));
    }
    exchangesLittle &=
        !isa<tile::DotOp, tile::TransposeOp, tile::GatherOp, tile::HistogramOp,
             tile::PrintOp, tile::AssertOp, tile::AssemblyOp, scf::WhileOp>(
            op) &&
        !op->hasAttr(tile::kStagesAttr);
  });
  if (!chip.hasClusters || !settings.allows(Optimization::Spread) ||
      !exchangesLittle || settings.getOptions().maxRegisters ||
      registers < chip.registersPerMultiprocessor)
    return nullptr;

  unsigned blockWarps = std::min(settings.getWarps(kernel), kMaxBlockWarps);
  unsigned blocks = std::min<uint64_t>(
      registers / (kRegistersPerTile * chip.warpSize * blockWarps), kMaxBlocks);
  if (blocks < 2 ||
      !settings.rely(isAtMost(Expression::leaf(Expression::Op::Grid, 0),
                              INT32_MAX / blocks)))
    return nullptr;
  return block::PlanAttr::get(kernel.getContext(), blocks * blockWarps,
                              chip.getRegisterLimit(blockWarps), 1, false, 0, 0,
                              ProgramOrder::OneEach, blocks, true);
}

block::PlanAttr planner::planGang(func::FuncOp kernel, Settings &settings) {
  constexpr int64_t kMaxElementsPerLane = 8;
  const Chip &chip = settings.getChip();
  if (!chip.rates.cyclesPerBlock || !settings.allows(Optimization::Gang) ||
      settings.getOptions().maxRegisters)
    return nullptr;
  Workload workload(kernel, settings);
  Demand demand;
  bool isShort = true;
  kernel.walk([&](Operation *op) {
    demand += workload.getDemand(op);
    // These take long, or may tell one block from another.
    isShort &= !isa<LoopLikeOpInterface, tile::DotOp, tile::AtomicOp,
                    tile::PrintOp, tile::AssertOp, tile::AssemblyOp>(op) &&
               !op->hasAttr(tile::kSharedOffsetsAttr) && !observesOthers(op);
    if (auto call = dyn_cast<tile::CallOp>(op))
      isShort &= !call.getLibrary();
    for (Type type : op->getResultTypes())
      isShort &= llvm::product_of(tile::getShape(type)) <=
                 kMaxElementsPerLane * chip.warpSize;
  });
  if (!isShort ||
      demand.bytes / chip.rates.dramBytes >= chip.rates.cyclesPerBlock ||
      !settings.getSample())
    return nullptr;
  // The warps, which can change a sum's order, do not depend on the grid.
  bool fits = settings.rely(isAtMost(countPrograms(), kMaxNumberedPrograms));
  return block::PlanAttr::get(
      kernel.getContext(), 1, chip.registersPerThread, 1, false, 0, 0,
      fits ? ProgramOrder::Ganged : ProgramOrder::OneEach, 1, false);
}

/// Whether all programs make the same iterations, and so take about as long.
static bool areEven(func::FuncOp kernel, const Staging &staging) {
  Slice control(kernel);
  for (const StagedLoad &each : staging.loads)
    control.add(each.load->getParentOp());
  return llvm::none_of(control.getOps(),
                       llvm::IsaPred<tile::ProgramIdOp, tile::LoadOp>);
}

ProgramOrder planner::findPersistentOrder(func::FuncOp kernel,
                                          const Staging &staging,
                                          const Settings &settings,
                                          bool remarks) {
  if (!staging.countProducerWarps() ||
      !settings.allows(Optimization::Persist) ||
      !settings.holds(isAtMost(countPrograms(), kMaxNumberedPrograms)))
    return ProgramOrder::OneEach;
  // No program may wait for another, or report who it is.
  Operation *telling = nullptr;
  kernel.walk([&](Operation *op) {
    if (isa<tile::PrintOp, tile::AssertOp>(op) || observesOthers(op) ||
        (isa<tile::AtomicOp>(op) && cast<tile::AtomicOp>(op).isAwaited()) ||
        (isa<tile::AssemblyOp>(op) && !isMemoryEffectFree(op)))
      telling = op;
  });
  if (telling && remarks)
    remarkOn(telling,
             "blocks do not stay to load for their next program: here a "
             "program may wait for another, or say which it is",
             "do without polls, prints, assertions, impure assembly and the "
             "results of atomics");
  return telling                    ? ProgramOrder::OneEach
         : areEven(kernel, staging) ? ProgramOrder::Strided
                                    : ProgramOrder::Queued;
}

/// Keeping step costs a percent or two, so it is worth it only where rows
/// straddle cache lines and the cache cannot keep up otherwise.
bool planner::gainsByMulticast(const Staging &staging, Settings &settings) {
  constexpr int64_t kLineBytes = 128;
  if (!settings.getChip().hasClusters ||
      !settings.allows(Optimization::Multicast))
    return false;
  Expression misalignment = 0;
  for (const StagedLoad &each : staging.loads) {
    if (!each.loop || !each.usesTma() ||
        !canHalve(each.window.array, each.window.extents,
                  each.load->getResultTypes()[0]))
      continue;
    auto stride = cast<StringAttr>(each.window.array.getStrides()[0]);
    misalignment =
        misalignment +
        Expression::parse(stride.getValue()).value_or(0) % kLineBytes;
  }
  // Both blocks must take the same number of programs.
  return settings.rely(isAtMost(1, misalignment) &
                       isEqual(countPrograms() % 2, 0));
}

bool planner::canMultiplyInPairs(func::FuncOp kernel, const Staging &staging,
                                 Settings &settings) {
  constexpr unsigned kRows = 128, kLeastColumns = 128, kBoxBytes = 128;
  SmallVector<tile::DotOp> dots;
  kernel.walk([&](tile::DotOp dot) { dots.push_back(dot); });
  if (!settings.allows(Optimization::Multicast) || dots.size() != 1 ||
      staging.loads.size() != 2)
    return false;
  Product product = *Product::match(dots[0], settings.getChip());
  // Each operand must go straight from TMA to the product, and nowhere else.
  auto findLoad = [&](Matrix matrix) -> tile::LoadOp {
    Value tile = product.getOperand(matrix);
    SharedOperand operand(tile, matrix, *product.instruction);
    if (auto turn = tile.getDefiningOp<tile::TransposeOp>();
        turn && turn->hasOneUse())
      tile = turn.getSource();
    for (const StagedLoad &each : staging.loads)
      if (each.load->getResult(0) == tile && tile.hasOneUse() &&
          each.load->getBlock() == product.op->getBlock() && each.usesTma() &&
          fillsWithZeros(each.load) &&
          canHalve(each.window.array, each.window.extents, tile.getType()) &&
          operand.isReadableFrom(getSharedLayout(each.load, each.window)))
        return each.load;
    return nullptr;
  };
  tile::LoadOp rhs = findLoad(Matrix::B);
  int64_t columns = tile::getShape(product.tile).back();
  if (!rhs || !findLoad(Matrix::A) || product.instruction->m != kRows ||
      product.instruction->operands == MatrixType::TF32 ||
      product.getInputs().size() != 2 || getExtents(product.op)[1] != columns ||
      columns < kLeastColumns || columns > product.instruction->asyncMaxN)
    return false;
  // Half of a row must still be whole boxes.
  unsigned columnAxis = product.getOperand(Matrix::B) == rhs.getResult();
  if (block::getAccess(rhs).getAxis() == columnAxis &&
      columns / 2 * tile::getElementBytes(rhs.getType()) < kBoxBytes)
    return false;
  // The two programs differ only along the grid's first axis.
  Slice common(kernel);
  common.add(rhs.getOperation());
  return llvm::none_of(common.getOps(),
                       [](Operation *op) {
                         auto id = dyn_cast<tile::ProgramIdOp>(op);
                         return (id && !id.getAxis()) ||
                                isa<tile::AssemblyOp>(op);
                       }) &&
         settings.rely(
             isEqual(Expression::leaf(Expression::Op::Grid, 0) % 2, 0));
}
