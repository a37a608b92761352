#include "tegula/Model/Demand.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Staging.h"

using namespace mlir;
using namespace tegula;

constexpr double kBarrierCycles = 60, kShuffleCycles = 45, kAwaitCycles = 110;
/// Starting a load by TMA: a wait, an arrival and the instruction itself.
constexpr double kTmaIssueCycles = 50;
/// With its address and its mask.
constexpr double kInstructionsPerVector = 4;
/// One warp cannot start an instruction in every cycle.
constexpr double kCyclesPerInstruction = 1.3;
constexpr double kVectorBytes = 16;

Demand &Demand::operator+=(const Demand &other) {
  return *this = {tensor + other.tensor,   issue + other.issue,
                  special + other.special, shared + other.shared,
                  bytes + other.bytes,     latency + other.latency};
}

Demand Demand::operator*(double times) const {
  return {tensor * times, issue * times, special * times,
          shared * times, bytes * times, latency * times};
}

Workload::Workload(Operation *scope, const Settings &settings)
    : settings(settings), warps(settings.getWarps(scope)),
      rates(settings.getChip().rates) {}

bool Workload::isData(Value value) const {
  auto tile = dyn_cast<RankedTensorType>(block::getTile(value.getType()));
  Operation *op = value.getDefiningOp();
  if (!tile || isa<tile::PointerType>(tile.getElementType()) ||
      isa_and_nonnull<tile::SplatOp, tile::IotaOp, tile::BroadcastOp,
                      arith::ConstantOp>(op))
    return false;
  if (!op || isa<FloatType>(tile.getElementType()) ||
      !(op->hasTrait<OpTrait::Elementwise>() || isa<tile::HintOp>(op) ||
        block::getOperandRelation(op)))
    return true;
  if (auto known = data.find(value); known != data.end())
    return known->second;
  bool result =
      llvm::any_of(op->getOperands(), [&](Value x) { return isData(x); });
  return data[value] = result;
}

unsigned Workload::countElements(Type type) const {
  auto tile = dyn_cast<RankedTensorType>(block::getTile(type));
  if (!tile)
    return 1;
  if (tile.getEncoding())
    return block::getLayout(tile).getRegisterCount();
  return llvm::divideCeil(tile.getNumElements(),
                          warps * settings.getChip().warpSize);
}

double Workload::issue(double instructions) const {
  return instructions * warps * settings.getChip().warpSize / rates.lanes;
}

double Workload::countTensorCycles(const Demand &demand) const {
  return demand.tensor * settings.getChip().schedulers / warps;
}

double Workload::countWarpCycles(const Demand &demand) const {
  double share = double(settings.getChip().schedulers) / warps;
  return share *
             std::max(demand.issue * kCyclesPerInstruction, demand.special) +
         demand.latency;
}

static double countBytes(Type type) {
  Type tile = block::getTile(type);
  return double(llvm::product_of(tile::getShape(tile))) *
         tile::getElementBytes(tile);
}

Demand Workload::getProductDemand(Operation *op) const {
  std::optional<Product> product = Product::match(op, settings.getChip());
  if (!product)
    return {};
  // Warps that hold copies repeat each other's work.
  double threads = warps * settings.getChip().warpSize;
  double depth = getExtents(op).back();
  double multiplies = product->countRegisters(Matrix::C) * 32.0 /
                      tile::getElementBits(product->tile) * depth;
  Demand demand;
  for (Matrix matrix : {Matrix::A, Matrix::B})
    if (!product->isAsync())
      demand.shared +=
          product->countRegisters(matrix) * 4 * threads / rates.sharedBytes;
  const MatrixInstruction *row = product->instruction;
  if (!row) {
    demand.issue = issue(multiplies);
    return demand;
  }
  double bytes = tile::getElementBytes(
      block::getTile(product->getOperand(Matrix::B).getType()));
  demand.tensor = multiplies * threads * bytes / rates.tensorFlops;
  if (!product->isAsync()) {
    demand.tensor /= rates.warpTensorShare;
    demand.issue = issue(multiplies * settings.getChip().warpSize /
                         (row->m * row->n * row->k)) +
                   demand.shared / 8;
    demand.latency = kShuffleCycles;
    return demand;
  }
  // Each block of rows reads all of B.
  double rows = tile::getShape(product->tile)[0];
  demand.shared =
      (countBytes(product->getOperand(Matrix::B).getType()) * rows / row->m +
       product->sharesLhs * rows * depth * bytes) /
      rates.sharedBytes;
  demand.latency = kAwaitCycles;
  return demand;
}

Demand Workload::getAccessDemand(Operation *op) const {
  Type pointers = op->getOperand(0).getType();
  Demand demand = {.bytes = countBytes(tile::getPointeeTile(pointers))};
  block::TransferAttr transfer = getTransfer(op);
  if (transfer || op->hasAttr(block::kStagingAttr))
    demand.shared = demand.bytes / rates.sharedBytes;
  if (op->hasAttr(block::kStagingAttr)) {
    demand.issue = issue(demand.bytes / (kVectorBytes * warps * 32));
    demand.latency = 2 * kBarrierCycles;
    return demand;
  }
  bool isOwn =
      !transfer || transfer.getKind() != block::ChannelKind::BetweenRoles;
  if (transfer && transfer.getMeans() == block::Means::Tma) {
    demand.latency = isOwn * kTmaIssueCycles;
    return demand;
  }
  unsigned vectors = llvm::divideCeil(countElements(pointers),
                                      block::getAccess(op).getWidth());
  demand.issue = issue(vectors * kInstructionsPerVector);
  // A producer's instructions take their turns, but hold no consumer up.
  demand.latency =
      isOwn ? transfer ? kBarrierCycles / 2 : 0 : -countWarpCycles(demand);
  return demand;
}

Demand Workload::getExchangeDemand(Type tile, unsigned passes) const {
  double words =
      countElements(tile) * tile::getElementBytes(block::getTile(tile)) / 4.0;
  return {.issue = issue(passes * std::max(words / 2, 1.0)),
          .shared = passes * countBytes(tile) / rates.sharedBytes,
          .latency = kBarrierCycles + kShuffleCycles};
}

Demand Workload::getCombiningDemand(Operation *op, unsigned axis) const {
  Type tile = op->getOperand(0).getType();
  double steps = op->getRegion(0).front().getOperations().size() - 1;
  double elements = countElements(tile);
  double length = tile::getShape(tile)[axis];
  // What a thread does not hold of a row comes by shuffles.
  double rows = std::max(elements * 4 / length, 1.0);
  double levels = std::max(std::log2(length * rows / elements), 0.0);
  double shuffles = rows * levels * op->getNumOperands();
  return {.issue = issue(
              steps * (elements * (1 + isa<tile::ScanOp>(op)) + rows * levels) +
              shuffles),
          .shared = shuffles * warps,
          .latency = levels * kShuffleCycles};
}

Demand Workload::getArithmeticDemand(Operation *op) const {
  if (op->getNumResults() == 0)
    return {};
  Value result = op->getResult(0);
  double count = countElements(result.getType());
  // A mask that picks among data is needed for each element.
  if (!isData(result) && isa<RankedTensorType>(result.getType()) &&
      llvm::none_of(op->getUsers(), llvm::IsaPred<arith::SelectOp>))
    return {};
  auto cost = [&](double instructions, double specials) {
    double lanes = count * warps * settings.getChip().warpSize;
    return Demand{.issue = issue(count * instructions),
                  .special = lanes * specials / rates.specialLanes};
  };
  return TypeSwitch<Operation *, Demand>(op)
      .Case<math::Exp2Op, math::RsqrtOp, math::SqrtOp, arith::SIToFPOp,
            arith::UIToFPOp, arith::FPToSIOp, arith::FPToUIOp>(
          [&](auto) { return cost(1, 1); })
      .Case([&](math::ExpOp) { return cost(4, 1); })
      .Case([&](arith::DivFOp divide) {
        Operation *divisor = divide.getRhs().getDefiningOp();
        return isa_and_nonnull<tile::BroadcastOp, tile::SplatOp>(divisor)
                   ? cost(1, 0)
                   : cost(4, 1);
      })
      .Case<math::LogOp, math::Log2Op, math::SinOp, math::CosOp, math::ErfOp,
            math::TanhOp, tile::CallOp, arith::DivSIOp, arith::DivUIOp,
            arith::RemSIOp, arith::RemUIOp>([&](auto) { return cost(20, 1); })
      .Case([&](arith::MulFOp) {
        bool fuses = llvm::all_of(op->getUsers(),
                                  llvm::IsaPred<arith::AddFOp, arith::SubFOp>);
        return cost(!fuses, 0);
      })
      .Case([&](arith::TruncFOp) { return cost(0.5, 0); })
      .Case<arith::BitcastOp, tile::CastPointerOp>(
          [](auto) { return Demand(); })
      .Default(cost(1, 0));
}

Demand Workload::getDemand(Operation *op) const {
  if (op->hasTrait<OpTrait::Elementwise>())
    return getArithmeticDemand(op);
  return TypeSwitch<Operation *, Demand>(op)
      .Case<tile::DotOp, block::MultiplyOp, block::StartMultiplyOp>(
          [&](auto) { return getProductDemand(op); })
      .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(
          [&](auto) { return getAccessDemand(op); })
      .Case<tile::ReduceOp, tile::ScanOp>(
          [&](auto each) { return getCombiningDemand(op, each.getAxis()); })
      .Case<tile::GatherOp, tile::HistogramOp, block::ConvertOp>([&](auto) {
        return getExchangeDemand(op->getOperand(0).getType(), 2);
      })
      .Case([&](block::GatherOp gather) {
        return getExchangeDemand(gather.getType(), 1);
      })
      .Case([&](block::ShareOp share) {
        return getExchangeDemand(share.getSource().getType(), 1);
      })
      .Case([](tile::BarrierOp) { return Demand{.latency = kBarrierCycles}; })
      .Default(Demand());
}
