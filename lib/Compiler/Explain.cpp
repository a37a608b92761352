// Reads facts from the final block IR and the planner's record on it. It works
// from the text, so a kernel pays nothing until somebody asks.

#include "tegula/Compiler/Explain.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Staging.h"
#include "tegula/Lowering/Lowering.h"
#include "tegula/Model/Exchanges.h"
#include "tegula/Target/InstructionSet.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace tegula;
using llvm::json::Array;
using llvm::json::Object;

static Object describe(const RegisterLayout &layout) {
  return Object{{"lanes", Array(layout.lanes)}, {"warps", Array(layout.warps)}};
}

static Array describe(Location loc) {
  Array stack;
  for (FileLineColRange at : getCallStack(loc)) {
    StringRef file = at.getFilename();
    stack.push_back(
        Array{llvm::json::isUTF8(file) ? file.str() : llvm::json::fixUTF8(file),
              at.getStartLine(), at.getStartColumn()});
  }
  return stack;
}

static Object describe(Operation *op, Type type) {
  // The loop of a persistent block is not the user's.
  unsigned loops = 0;
  Location kernel = op->getParentOfType<func::FuncOp>().getLoc();
  for (Operation *outer = op; outer; outer = outer->getParentOp())
    loops += isa<LoopLikeOpInterface>(outer) && outer->getLoc() != kernel;
  return Object{{"op", op->getName().stripDialect()},
                {"stack", describe(op->getLoc())},
                {"loops", loops},
                {"shape", Array(tile::getShape(type))},
                {"element_bytes", tile::getElementBytes(type)}};
}

/// Whether nothing uses a tile before the next iteration of its loop.
static bool isOnlyCarried(Value tile) {
  return tile.hasOneUse() && isa<scf::YieldOp>(*tile.user_begin()) &&
         isa<scf::ForOp>(tile.user_begin()->getParentOp());
}

/// A conversion stands at its tile's line. What a loop carries or a branch
/// gives has none, unless it is a tile that was loaded ahead.
static Location locate(block::ConvertOp convert) {
  Value tile = convert.getSource();
  auto loop = dyn_cast<scf::ForOp>(tile.getParentBlock()->getParentOp());
  if (auto carried = dyn_cast<BlockArgument>(tile); carried && loop) {
    Value next = loop.getTiedLoopYieldedValue(carried)->get();
    if (next.getDefiningOp<tile::LoadOp>())
      return next.getLoc();
  }
  Operation *maker = tile.getDefiningOp();
  bool hasLine = maker && !isa<RegionBranchOpInterface>(maker);
  return hasLine || convert->use_empty() ? convert.getLoc()
                                         : convert->user_begin()->getLoc();
}

namespace {
/// Gathers the facts of one op.
class Reader {
public:
  Reader(const Settings &settings, InstructionSet &instructions)
      : settings(settings), chip(settings.getChip()),
        instructions(instructions) {}

  /// Nothing for an op that only computes.
  std::optional<Object> read(Operation *op);

private:
  void readGlobal(Operation *op);
  void readChannel(Operation *op);
  void readProduct(Operation *op);
  void readExchange(Operation *op);
  void readCombination(Operation *op, unsigned axis);

  const Settings &settings;
  const Chip &chip;
  InstructionSet &instructions;
  Object facts;
};
} // namespace

void Reader::readExchange(Operation *op) {
  Exchange exchange = Exchange::find(op, settings);
  Array shared;
  for (const SharedTraffic &each : exchange.traffic)
    shared.push_back(
        Object{{"writes", each.writes},
               {"matrices", each.access.kind != SharedAccess::Kind::Vector},
               {"bytes", each.elementBytes << each.access.moved.size()},
               {"instructions", each.instructions},
               {"ways", each.ways},
               {"conflicts", each.passes * (each.ways - 1)},
               {"phase", Array(each.access.getPhase(each.elementBytes))},
               {"memory", Array(each.memory.images)}});
  facts["shared"] = std::move(shared);
  if (!exchange.conversion)
    return;
  constexpr const char *kMeans[] = {"select", "shuffle", "warp", "block"};
  facts["means"] = kMeans[static_cast<int>(exchange.conversion->kind)];
  facts["scratch_bytes"] = exchange.conversion->scratchBytes;
  facts["barriers"] = exchange.barriers;
  facts["shuffles"] = exchange.shuffles;
}

void Reader::readGlobal(Operation *op) {
  Type pointers = op->getOperand(0).getType();
  Type tile = tile::getPointeeTile(pointers);
  facts = describe(op, tile);
  if (tile::getShape(tile).empty())
    return;
  RegisterLayout layout = block::getLayout(pointers);
  block::AccessAttr access = block::getAccess(op);
  Bases vector = block::getVector(op, layout, block::getAccess(op).getWidth());
  if (auto atomic = dyn_cast<tile::AtomicOp>(op))
    vector.truncate(std::min<size_t>(
        vector.size(), llvm::Log2_32(instructions.getAtomicWidth(atomic))));
  // How far along the axis one instruction of a warp reaches without a gap.
  Axes axes = block::getAxes(pointers);
  unsigned run = 1U << vector.size();
  while (axes.at(access.getAxis(), run) & joinBits(layout.lanes))
    run *= 2;
  facts["axis"] = access.getAxis();
  facts["stride"] = access.getWidth() > 1 ? 1
                    : access.getStrides().empty()
                        ? 0
                        : access.getStrides()[access.getAxis()];
  facts["run"] = run;
  facts["width"] = access.getWidth();
  facts["bytes"] = tile::getElementBytes(tile) << vector.size();
  facts["instructions"] = layout.getRegisterCount() >> vector.size();
  facts["layout"] = describe(layout);
  if (auto load = dyn_cast<tile::LoadOp>(op))
    facts["is_ahead"] = isOnlyCarried(load);
}

void Reader::readChannel(Operation *op) {
  block::TransferAttr transfer = getTransfer(op);
  facts["stages"] = transfer.getSlots();
  facts["has_producer"] =
      transfer.getKind() == block::ChannelKind::BetweenRoles;
}

void Reader::readProduct(Operation *op) {
  Product product = *Product::match(op, chip);
  facts = describe(op, product.tile);
  facts["op"] = "multiply";
  const RegisterLayout &layout = product.layout;
  Axes axes = block::getAxes(product.tile);
  const MatrixInstruction *row = product.instruction;
  facts["instruction"] = row ? row->name : kScalarProduct.str();
  facts["layout"] = describe(layout);
  facts["accumulator_registers"] = product.countRegisters(Matrix::C);
  facts["shared_operands"] =
      llvm::count_if(op->getOperands().take_front(2).getTypes(),
                     llvm::IsaPred<block::BufferType>);
  SmallVector<int64_t> extents(getExtents(op));
  facts["depth_bytes"] =
      extents.back() * tile::getElementBytes(block::getTile(
                           product.getOperand(Matrix::B).getType()));
  facts["warp_copies"] = 1U << llvm::count(layout.warps, 0);
  extents.back() *= product.getNumbersPerElement();
  facts["extents"] = Array(extents);
  if (!row)
    return;
  // An asynchronous instruction takes all the columns that a warp has.
  unsigned n = row->n;
  while (n < row->asyncMaxN && axes.at(1, n) & layout.getRegisterMask())
    n *= 2;
  facts["instruction_shape"] = Array{
      row->m,
      row->isAsync() ? std::min<uint64_t>(n, llvm::alignTo(extents[1], 16)) : n,
      row->k * product.getNumbersPerElement()};
}

void Reader::readCombination(Operation *op, unsigned axis) {
  Type tile = op->getOperand(0).getType();
  facts = describe(op, tile);
  RegisterLayout layout = block::getLayout(tile);
  Index along = block::getAxes(tile).getMask(axis);
  facts["axis"] = axis;
  facts["layout"] = describe(layout);
  facts["lanes"] = 1U << llvm::popcount(along & joinBits(layout.lanes));
  facts["warps"] = 1U << llvm::popcount(along & joinBits(layout.warps));
}

std::optional<Object> Reader::read(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp, block::AsyncCopyOp>(
          [&](auto) { readGlobal(op); })
      .Case([&](block::TmaLoadOp copy) {
        facts = describe(op, copy.getBuffer().getType().getTile());
        facts["memory"] = Array(copy.getBuffer().getType().getLayout().images);
        facts["is_multicast"] = bool(copy.getIsCommon());
      })
      .Case([&](block::TmaStoreOp store) {
        facts = describe(op, store.getValue().getType());
        facts["staging_bytes"] = store.getStagingBytes();
      })
      .Case<block::MultiplyOp, block::StartMultiplyOp>(
          [&](auto) { readProduct(op); })
      .Case([&](block::AwaitOp await) {
        if (await.getPending())
          facts = describe(op, IntegerType::get(op->getContext(), 32));
      })
      .Case([&](block::ConvertOp convert) {
        RegisterLayout from = block::getLayout(convert.getSource().getType());
        RegisterLayout to = block::getLayout(convert.getType());
        facts = describe(op, convert.getType());
        facts["origin"] = describe(op->getLoc());
        facts["stack"] = describe(locate(convert));
        facts["from"] = describe(from);
        facts["layout"] = describe(to);
      })
      .Case([&](block::ShareOp share) {
        facts = describe(op, share.getSource().getType());
      })
      .Case([&](block::ReadOp read) {
        facts = describe(op, read.getType());
        facts["layout"] = describe(block::getLayout(read.getType()));
      })
      .Case<tile::ReduceOp, tile::ScanOp>(
          [&](auto combine) { readCombination(op, combine.getAxis()); })
      .Case([&](tile::LaunchOp launch) {
        facts = describe(op, launch.getX().getType());
        facts["child"] = launch.getChild().str();
      })
      .Case([&](block::GatherOp gather) {
        facts = describe(op, gather.getType());
      })
      .Case([&](tile::HistogramOp) {
        facts = describe(op, op->getOperand(0).getType());
        facts["scratch_bytes"] = getScratch(op, chip).bytes;
      });
  if (facts.empty())
    return std::nullopt;
  if (isa<block::AsyncCopyOp, block::TmaLoadOp>(op))
    readChannel(op);
  if (isa<block::TmaLoadOp, block::TmaStoreOp>(op))
    facts["extents"] = Array(getExtents(op));
  readExchange(op);
  return std::move(facts);
}

/// The op whose result takes the most of a thread's registers. Addresses and
/// indices are mostly computed as they are needed, and so do not count.
static llvm::json::Value findLargestTile(ModuleOp module) {
  llvm::json::Value largest = nullptr;
  unsigned most = 0;
  module.walk([&](Operation *op) {
    for (Type type : op->getResultTypes()) {
      bool isData = isa<FloatType>(getElementTypeOrSelf(type)) ||
                    isa<tile::LoadOp, block::MultiplyOp, block::AwaitOp>(op);
      if (!isa<RankedTensorType>(type) || !isData || !op->getNumOperands())
        continue;
      unsigned registers = block::getLayout(type).getRegisterCount() *
                           tile::getElementBytes(type) / 4;
      if (registers <= most)
        continue;
      Object facts = describe(op, type);
      facts["registers"] = most = registers;
      largest = std::move(facts);
    }
  });
  return largest;
}

llvm::Expected<std::string> tegula::explainKernel(std::string_view blockIR) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<block::BlockDialect>();
  std::string problem;
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &diagnostic) { problem = diagnostic.str(); });
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(blockIR, &context);
  if (!module)
    return llvm::createStringError("the block IR cannot be read: " + problem);
  func::FuncOp kernel = *module->getOps<func::FuncOp>().begin();
  Settings settings = *Settings::read(kernel);

  llvm::LLVMContext llvmContext;
  llvm::IRBuilder<> builder(llvmContext);
  std::unique_ptr<InstructionSet> instructions =
      settings.getChip().createInstructionSet(settings.getChip(), builder);
  Array ops, roles, disabled;
  for (auto [number, name] : llvm::enumerate(getOptimizationNames()))
    if (!settings.allows(static_cast<Optimization>(number)))
      disabled.push_back(name);
  // Children, in their nested modules, have the same chip and are not spread.
  module->walk([&](Operation *op) {
    if (std::optional<Object> facts = Reader(settings, *instructions).read(op))
      ops.push_back(std::move(*facts));
    if (auto split = dyn_cast<block::RolesOp>(op))
      for (auto [warps, registers] :
           llvm::zip(split.getWarps(), split.getRegisters()))
        roles.push_back(Object{{"warps", warps}, {"registers", registers}});
  });
  block::PlanAttr plan = settings.getPlan();
  llvm::json::Value all =
      Object{{"stack", describe(kernel.getLoc())},
             {"ops", std::move(ops)},
             {"roles", std::move(roles)},
             {"disabled", std::move(disabled)},
             {"largest", findLargestTile(*module)},
             {"order", stringifyProgramOrder(plan.getOrder())},
             {"gang", plan.getGang()},
             {"is_spread", plan.getSpread()},
             {"is_persistent", plan.isPersistent()},
             {"resident", plan.getResident()}};
  return llvm::formatv("{0}", all).str();
}

unsigned tegula::countFittingStages(const Chip &chip, uint64_t stageBytes) {
  return (chip.sharedBytesPerBlock - kLeastScratchBytes -
          block::kMailboxBytes) /
         (stageBytes + 2 * block::kMbarrierBytes);
}
