#include "tegula/Model/Registers.h"

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Staging.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace tegula;

/// What lies in shared memory is read a part at a time.
constexpr unsigned kPartRegisters = 16;
constexpr unsigned kMaxAddressRegisters = 16;

static Value findHolder(Value value) {
  while (isa_and_nonnull<tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp,
                         tile::HintOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

static unsigned countOperand(const Product &product, Matrix matrix) {
  if (product.readsInParts() && matrix <= Matrix::B)
    return kPartRegisters;
  // The assembler reads further ahead of a matrix instruction.
  if (!product.isAsync() && matrix == Matrix::A && product.sharesLhs)
    return 2 * kPartRegisters;
  return product.countRegisters(matrix);
}

/// The registers in which products take a tile that has no layout yet. Nothing
/// if it has other uses.
static std::optional<unsigned> countAsOperand(Value tile, const Chip &chip) {
  unsigned most = 0;
  for (OpOperand &use : tile.getUses()) {
    Operation *user = use.getOwner();
    std::optional<unsigned> count;
    if (isa<tile::ReshapeOp, tile::TransposeOp, tile::HintOp>(user))
      count = countAsOperand(user->getResult(0), chip);
    else if (auto product = Product::match(user, chip))
      count = countOperand(*product, Matrix(use.getOperandNumber()));
    if (!count)
      return std::nullopt;
    most = std::max(most, *count);
  }
  return most;
}

unsigned tegula::countRegisters(Value value, const Workload &workload) {
  Type type = block::getTile(value.getType());
  if (!workload.isData(value) || findHolder(value) != value ||
      isa<block::BufferType>(value.getType()) ||
      tile::getElementBits(type) == 1)
    return 0;
  const Chip &chip = workload.settings.getChip();
  unsigned count = llvm::divideCeil(
      workload.countElements(type) * tile::getElementBits(type), 32);
  Operation *op = value.getDefiningOp();
  std::optional<Product> product = op ? Product::match(op, chip) : std::nullopt;
  if (product && product->usesTensorMemory() && isa<block::StartMultiplyOp>(op))
    return 0;
  if (product)
    return product->countRegisters(Matrix::C) +
           isa<block::StartMultiplyOp>(op) * product->countRegisters(Matrix::A);
  if (!cast<RankedTensorType>(type).getEncoding())
    count = countAsOperand(value, chip).value_or(count);
  bool isReadLate = op && (isa<block::ReadOp>(op) || getTransfer(op)) &&
                    !value.isUsedOutsideOfBlock(op->getBlock()) &&
                    (value.hasOneUse() || !countAsOperand(value, chip));
  // A row that is only repeated down a tile is used up as it comes.
  bool isRow = tile::getShape(type).size() == 1;
  return isReadLate ? std::min(count, kPartRegisters >> isRow) : count;
}

unsigned tegula::getMostRegisters(const Settings &settings) {
  block::PlanAttr plan = settings.getPlan();
  return plan.getCapped() || plan.getSpread()
             ? plan.getRegisters()
             : settings.getChip().getRegisterLimit(plan.getWarps() +
                                                   plan.getProducerWarps());
}

/// A loop keeps an address for each row that is no constant distance away.
static unsigned countAddresses(Operation *op, const Workload &workload) {
  block::TransferAttr transfer = getTransfer(op);
  if (!isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, block::AsyncCopyOp>(
          op) ||
      (transfer && (transfer.getMeans() == block::Means::Tma ||
                    transfer.getKind() == block::ChannelKind::BetweenRoles)))
    return 0;
  block::AccessAttr access = block::getAccess(op);
  unsigned vectors = llvm::divideCeil(
      workload.countElements(op->getOperand(0).getType()), access.getWidth());
  return llvm::is_contained(access.getStrides(), 0)
             ? std::min(2 * vectors, kMaxAddressRegisters)
             : 2;
}

namespace {
/// Walks backwards, and notes the most that is live.
class Pressure {
public:
  explicit Pressure(const Workload &workload) : workload(&workload) {}

  /// Steps back over the op without looking into it.
  void skip(Operation *op);
  /// Steps from after a loop or a branch to the end of one of its regions.
  void open(Operation *op);
  void visit(Operation *op);

  RegisterNeed need;

private:
  void note() {
    need.peak = std::max(need.peak, total);
    need.inLoops = std::max(need.inLoops, isInLoop * total);
  }
  void add(Value value) {
    value = findHolder(value);
    if (unsigned count =
            live.contains(value) ? 0 : countRegisters(value, *workload))
      total += live[value] = count;
  }
  void addFreeValues(Operation *op) {
    visitUsedValuesDefinedAbove(op->getRegions(),
                                [&](OpOperand *use) { add(use->get()); });
  }
  void drop(ValueRange values) {
    for (Value value : values) {
      total -= live.lookup(value);
      live.erase(value);
    }
  }

  const Workload *workload;
  DenseMap<Value, unsigned> live;
  unsigned total = kBaseRegisters;
  bool isInLoop = false;
};
} // namespace

void Pressure::skip(Operation *op) {
  drop(op->getResults());
  addFreeValues(op);
  for (Value operand : op->getOperands())
    add(operand);
}

void Pressure::open(Operation *op) {
  drop(op->getResults());
  if (!isa<LoopLikeOpInterface>(op))
    return;
  addFreeValues(op);
  bool isInnermost = true;
  unsigned addresses = 0;
  for (Region &region : op->getRegions())
    region.walk([&](Operation *inner) {
      isInnermost &= !isa<LoopLikeOpInterface>(inner);
      addresses += countAddresses(inner, *workload);
    });
  isInLoop = isInnermost;
  total += isInnermost * addresses;
}

void Pressure::visit(Operation *op) {
  // The assembler interleaves a run of elementwise ops, element by element.
  bool takesAllAtOnce = !op->hasTrait<OpTrait::Elementwise>() &&
                        !block::getOperandRelation(op) &&
                        !op->hasTrait<OpTrait::ConstantLike>() &&
                        !isa<tile::SplatOp, tile::IotaOp, tile::HintOp>(op);
  if (takesAllAtOnce)
    note();
  if (isa<scf::IfOp, LoopLikeOpInterface, block::RolesOp>(op)) {
    for (Region &region : op->getRegions()) {
      Pressure inner = *this;
      inner.open(op);
      for (Block &block : region)
        for (Operation &each : llvm::reverse(block))
          inner.visit(&each);
      need = inner.need;
    }
  }
  skip(op);
  if (takesAllAtOnce)
    note();
}

RegisterNeed tegula::countRegisters(func::FuncOp kernel,
                                    const Workload &workload) {
  Pressure pressure(workload);
  for (Operation &op : llvm::reverse(kernel.front()))
    pressure.visit(&op);
  return pressure.need;
}

/// Brings `pressure` to the end of `block`.
static void enter(Block *block, Pressure &pressure) {
  Operation *parent = block->getParentOp();
  if (isa<func::FuncOp, block::RolesOp>(parent))
    return;
  enter(parent->getBlock(), pressure);
  for (Operation *op = &parent->getBlock()->back(); op != parent;
       op = op->getPrevNode())
    pressure.skip(op);
  pressure.open(parent);
}

unsigned tegula::countRegisters(ArrayRef<Operation *> order,
                                const Workload &workload) {
  Pressure pressure(workload);
  enter(order.front()->getBlock(), pressure);
  for (Operation *op : llvm::reverse(order))
    pressure.visit(op);
  return pressure.need.peak;
}
