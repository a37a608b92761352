#include "tegula/Analysis/Verifier.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Staging.h"

using namespace mlir;
using namespace tegula;

constexpr unsigned kMaxTileBits = 30;

namespace {
class Verifier {
public:
  Verifier(const Settings &settings, Form form)
      : settings(settings), chip(settings.getChip()), form(form) {}

  LogicalResult verify(Operation *op);

private:
  LogicalResult verifyForm(Operation *op);
  LogicalResult verifyType(Operation *op, Type type);
  LogicalResult verifyLayout(Operation *op, block::RegistersAttr layout,
                             Type tile);
  LogicalResult verifyFeatures(Operation *op);
  LogicalResult verifyPlan(func::FuncOp kernel);
  LogicalResult verifyAccess(Operation *op);
  LogicalResult verifyProduct(Operation *op);
  LogicalResult verifyRelations(Operation *op);
  LogicalResult verifyBoxes(Operation *op, block::WindowAttr window, Type type);
  LogicalResult verifyPlace(Operation *op);
  bool hasTensorMemory() const {
    return llvm::any_of(chip.matrixInstructions,
                        std::mem_fn(&MatrixInstruction::usesTensorMemory));
  }

  const Settings &settings;
  const Chip &chip;
  Form form;
};
} // namespace

LogicalResult Verifier::verifyForm(Operation *op) {
  auto refuse = [&](const Twine &way) {
    return op->emitOpError() << "cannot be here; " << way;
  };
  bool isOfBlock = isa<block::BlockDialect>(op->getDialect());
  if (!isOfBlock &&
      !isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::YieldOp, scf::ConditionOp,
           func::ReturnOp>(op) &&
      !isa<tile::TileDialect, arith::ArithDialect, math::MathDialect>(
          op->getDialect()))
    return refuse(
        "a kernel has only ops of tile, block, arith and math, and scf's "
        "for, while and if");
  if (form == Form::Tile && isOfBlock && !isa<block::ExpectOp>(op))
    return refuse("this pass comes before --stage-loads");
  if (form < Form::Layouts &&
      isa<block::StartMultiplyOp, block::AwaitOp, block::ReadyOp>(op))
    return refuse("this pass comes before --schedule");
  if (form > Form::Tile && isa<tile::WindowOp>(op))
    return refuse("run --expand-windows first");
  if (form > Form::Tile && isa<tile::DecodeOp>(op))
    return refuse("run --expand-scaled-dots first");
  if (form >= Form::Layouts && isa<tile::DotOp>(op))
    return refuse("run --lower-dots first");
  if (form >= Form::Layouts && isa<tile::GatherOp>(op))
    return refuse("run --lower-gathers first");
  if (form != Form::Explicit)
    return success();
  if (auto multiply = dyn_cast<block::MultiplyOp>(op);
      multiply && multiply.isAsync())
    return refuse("run --schedule first");
  if (isa<block::StartMultiplyOp, block::AwaitOp, block::ReadyOp>(op) &&
      hasTensorMemory() && !op->hasAttr(block::kColumnsAttr))
    return refuse("run --place-accumulators first");
  if (isa<block::ForEachProgramOp>(op))
    return refuse("run --lower-programs first");
  if (isa<block::ChannelOp>(op) ||
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<block::SlotType>))
    return refuse("run --lower-channels first");
  return success();
}

LogicalResult Verifier::verifyLayout(Operation *op, block::RegistersAttr layout,
                                     Type tile) {
  // A tile in tensor memory has the layout of the warps that move it.
  unsigned warps =
      isa<block::InColumnsOp>(op) || op->hasAttr(block::kColumnsAttr)
          ? settings.getPlan().getWarps()
          : settings.getWarps(op);
  if (layout.getLanes().size() != llvm::Log2_32(chip.warpSize) ||
      layout.getWarps().size() != llvm::Log2_32(warps))
    return op->emitOpError() << "needs a layout for " << warps << " warps of "
                             << chip.warpSize << " lanes, not " << layout;
  if ((joinBits(layout.getLanes()) | joinBits(layout.getWarps())) >>
      block::getAxes(tile).getBits())
    return op->emitOpError()
           << "has a layout that reaches past its tile, " << layout;
  return success();
}

LogicalResult Verifier::verifyType(Operation *op, Type type) {
  if (isa<block::ChannelType, block::SlotType, block::MbarrierType>(type))
    return success();
  Type tile = block::getTile(type), element = getElementTypeOrSelf(tile);
  auto shaped = dyn_cast<RankedTensorType>(tile);
  bool isElement = isa<tile::PointerType>(element) ||
                   (element.isSignlessInteger() &&
                    llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                                       element.getIntOrFloatBitWidth())) ||
                   isa<Float8E4M3FNType, Float8E5M2Type, Float8E4M3FNUZType,
                       Float8E5M2FNUZType, Float16Type, BFloat16Type,
                       Float32Type, Float64Type>(element);
  if (!isElement || (!shaped && tile != element))
    return op->emitOpError() << "has a type that no kernel may have, " << type;
  if (!shaped)
    return success();
  unsigned bits = 0;
  for (int64_t extent : shaped.getShape())
    bits += extent > 0 && llvm::isPowerOf2_64(extent) ? llvm::Log2_64(extent)
                                                      : kMaxTileBits + 1;
  if (bits > kMaxTileBits || !shaped.getRank())
    return op->emitOpError()
           << "needs tiles whose extents are powers of two, of at most 2^"
           << kMaxTileBits << " elements, not " << type;
  if (isa<block::BufferType>(type))
    return success();
  auto layout = dyn_cast_or_null<block::RegistersAttr>(shaped.getEncoding());
  if (form < Form::Layouts && shaped.getEncoding())
    return op->emitError(
        "this tile already has a layout; this pass comes before "
        "--assign-layouts");
  if (form >= Form::Layouts && !layout)
    return op->emitError("this tile has no layout; run --assign-layouts first");
  return layout ? verifyLayout(op, layout, tile) : success();
}

LogicalResult Verifier::verifyFeatures(Operation *op) {
  auto need = [&](bool has, StringRef feature) -> LogicalResult {
    if (has)
      return success();
    return op->emitOpError()
           << "needs " << feature << ", which " << chip.name << " lacks";
  };
  bool hasAsyncProducts = llvm::any_of(
      chip.matrixInstructions, std::mem_fn(&MatrixInstruction::isAsync));
  using namespace block;
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<AsyncCopyOp, CommitCopiesOp, AwaitCopiesOp>(
          [&](auto) { return need(chip.copiesAsync, "asynchronous copies"); })
      .Case([&](ChannelOp channel) {
        return channel.hasMbarriers()
                   ? need(chip.hasMbarriers, "mbarriers")
                   : need(chip.copiesAsync, "asynchronous copies");
      })
      .Case<InitBarrierOp, ArriveOp, ExpectBytesOp, ArriveAfterCopiesOp,
            WaitPhaseOp, ElectOp>(
          [&](auto) { return need(chip.hasMbarriers, "mbarriers"); })
      .Case([&](TmaLoadOp load) {
        return load.getRows() ? need(chip.gathersRows, "TMA for gathered rows")
                              : need(chip.hasTma, "TMA");
      })
      .Case([&](CancelBlockOp) {
        return need(chip.cancelsBlocks, "launch control");
      })
      .Case<TmaStoreOp, AwaitStoresOp, PrefetchMapsOp, FenceOp>(
          [&](auto) { return need(chip.hasTma, "TMA"); })
      .Case<AwaitOp, ReadyOp>(
          [&](auto) { return need(hasAsyncProducts, "asynchronous products"); })
      .Case<AllocateColumnsOp, CommitProductsOp, FreeColumnsOp, HandOverOp,
            TakeOverOp, InColumnsOp, ArriveAfterProductsOp>(
          [&](auto) { return need(hasTensorMemory(), "tensor memory"); })
      .Case(
          [&](PrioritizeOp) { return need(chip.hasPriorities, "priorities"); })
      .Case([&](RolesOp) {
        return need(chip.movesRegisters, "warp specialisation");
      })
      .Case([&](SyncOp sync) {
        return need(sync.getPeers() == Peers::Warp || chip.hasClusters,
                    "clusters");
      })
      .Default(success());
}

LogicalResult Verifier::verifyPlan(func::FuncOp kernel) {
  block::PlanAttr plan = settings.getPlan();
  uint64_t warps =
      plan.getWarps() / plan.getProgramBlocks() + plan.getProducerWarps();
  for (block::RolesOp roles : kernel.getOps<block::RolesOp>())
    warps =
        std::max<uint64_t>(warps, llvm::sum_of(roles.getWarps(), uint64_t(0)));
  if (warps * chip.warpSize > chip.maxThreads)
    return kernel.emitError()
           << "a block of " << chip.name << " has at most "
           << chip.maxThreads / chip.warpSize << " warps, not " << warps;
  constexpr unsigned kMaxCluster = 8;
  if (plan.getCluster() > (chip.hasClusters ? kMaxCluster : 1) ||
      (plan.getProducerWarps() && !chip.movesRegisters))
    return kernel.emitError()
           << chip.name << " cannot follow the plan " << plan;
  return success();
}

LogicalResult Verifier::verifyAccess(Operation *op) {
  Type pointers = op->getOperand(0).getType();
  block::AccessAttr access = block::getAccess(op);
  size_t rank = tile::getShape(pointers).size();
  constexpr unsigned kVectorBytes = 16;
  unsigned most =
      kVectorBytes / tile::getElementBytes(tile::getPointeeTile(pointers));
  if (access.getAxis() >= std::max<size_t>(rank, 1) ||
      access.getStrides().size() != rank ||
      !llvm::isPowerOf2_32(access.getWidth()) ||
      !llvm::isPowerOf2_32(access.getBestWidth()) ||
      access.getBestWidth() > (rank ? most : 1))
    return op->emitOpError()
           << "needs an axis of its tile, a stride for each, and vectors of "
              "at most 16 bytes, not "
           << access;
  return success();
}

LogicalResult Verifier::verifyProduct(Operation *op) {
  auto record = op->getAttrOfType<block::ProductAttr>(block::kProductAttr);
  auto name = record ? record.getInstruction()
                     : op->getAttrOfType<StringAttr>("instruction");
  if (!name)
    return success();
  if (name != kScalarProduct && !chip.findInstruction(name))
    return op->emitOpError()
           << "names an instruction that " << chip.name << " lacks, " << name;
  auto layout = record ? record.getLayout()
                       : op->getAttrOfType<block::RegistersAttr>("layout");
  if (layout && failed(verifyLayout(op, layout, op->getResult(0).getType())))
    return failure();

  Product product = *Product::match(op, chip);
  const MatrixInstruction *row = product.instruction;
  if (!product.suitsInstruction())
    return op->emitOpError()
           << "has types, shapes or a layout that " << name << " cannot take";
  for (Matrix matrix : product.getInputs()) {
    Type type = product.getOperand(matrix).getType();
    auto buffer = dyn_cast<block::BufferType>(type);
    if (!record &&
        bool(buffer) != (product.isAsync() && product.readsShared(matrix)))
      return op->emitOpError("reads buffers if and only if it is asynchronous");
    if (buffer && !SharedOperand(product.getOperand(matrix), matrix, *row)
                       .isReadableFrom(buffer.getLayout()))
      return op->emitOpError()
             << "has a buffer that " << name << " cannot read";
    if (form >= Form::Layouts && !buffer &&
        block::getLayout(type) != product.getOperandLayout(matrix))
      return op->emitOpError()
             << "has an operand in a layout that " << name << " cannot take";
  }
  if (form >= Form::Layouts && block::getLayout(product.tile) != product.layout)
    return op->emitOpError("must give its result in its layout");
  return success();
}

/// No op but a conversion moves an element from one thread to another unseen.
LogicalResult Verifier::verifyRelations(Operation *op) {
  auto getTiles = [](TypeRange types) {
    return llvm::filter_to_vector(types, llvm::IsaPred<RankedTensorType>);
  };
  SmallVector<Type> sources = getTiles(op->getOperandTypes());
  SmallVector<Type> results = getTiles(op->getResultTypes());
  auto follows = [](Type from, const LinearMap &relation, Type to) {
    return block::getLayout(from).map(relation, block::getAxes(to).getBits()) ==
           block::getLayout(to);
  };
  auto areAlike = [](Type a, Type b) {
    return tile::getMaskTile(a) == tile::getMaskTile(b);
  };
  bool isRight = true;
  if (std::optional<LinearMap> relation = block::getOperandRelation(op)) {
    isRight = follows(results[0], *relation, sources[0]);
  } else if (auto reduce = dyn_cast<tile::ReduceOp>(op)) {
    for (Type result : results)
      isRight &= follows(sources[0], block::getResultRelation(reduce), result);
    for (Type source : sources)
      isRight &= areAlike(source, sources[0]);
  } else if (op->hasTrait<OpTrait::Elementwise>() ||
             isa<tile::ScanOp, block::GatherOp>(op)) {
    sources.append(results);
    for (Type type : sources)
      isRight &= areAlike(type, sources.back());
  }
  return isRight ? success()
                 : op->emitOpError("has layouts that need a conversion");
}

LogicalResult Verifier::verifyBoxes(Operation *op, block::WindowAttr window,
                                    Type type) {
  auto kernel = op->getParentOfType<func::FuncOp>();
  Axes axes = block::getAxes(type);
  unsigned bytes = tile::getElementBytes(block::getTile(type)),
           inner = window.getAxes()[0];
  constexpr unsigned kGrainBytes = 16;
  bool isRight = window.getArgument() < kernel.getNumArguments() &&
                 getExtents(op)[inner] * bytes % kGrainBytes == 0;
  if (auto buffer = dyn_cast<block::BufferType>(type); buffer && isRight)
    isRight = isPlainBox(window, getExtents(op), buffer.getTile(),
                         buffer.getLayout()) ||
              buffer.getLayout() == SwizzledBoxes::widest(axes, inner, bytes,
                                                          getExtents(op)[inner])
                                        .getLayout(axes, bytes);
  if (auto load = dyn_cast<block::TmaLoadOp>(op);
      load && load.getRows() && form >= Form::Layouts)
    isRight &= block::getLayout(load.getRows().getType()).getRegisterMask() %
                   kGatheredRows ==
               kGatheredRows - 1;
  if (auto store = dyn_cast<block::TmaStoreOp>(op))
    isRight &= llvm::isPowerOf2_32(store.getStagingBytes()) &&
               store.getStagingBytes() >=
                   kMinStoreBytesPerWarp * settings.getWarps(op);
  return isRight ? success()
                 : op->emitOpError(
                       "has a window or a buffer that TMA cannot serve");
}

LogicalResult Verifier::verifyPlace(Operation *op) {
  uint64_t end = block::getOwnedBytes(op) + getScratch(op, chip).bytes;
  if (end && !op->hasAttr(block::kOffsetAttr))
    return op->emitOpError(
        "has no place in shared memory; run --place-buffers first");
  end += block::getOffset(op);
  if (auto buffer = dyn_cast<block::BufferAtOp>(op))
    end = uint64_t(buffer.getOffset()) + buffer.getType().getBytes();
  if (auto barrier = dyn_cast<block::MbarrierAtOp>(op))
    end = uint64_t(barrier.getOffset()) + block::kMbarrierBytes;
  if (isa<block::PostOp, block::FetchOp>(op))
    end = uint64_t(uint32_t(block::getNumber(op, "offset"))) + 4;
  if (end > block::getNumber(settings.getModule(), block::kSharedBytesAttr))
    return op->emitOpError("reaches past the kernel's shared memory");
  return success();
}

static LogicalResult verifyHasMbarrier(Operation *signal) {
  auto commit = dyn_cast<block::CommitProductsOp>(signal);
  for (Operation *op = signal; op; op = op->getParentOp())
    if (Block *block = op->getBlock())
      for (auto allocation : block->getOps<block::AllocateColumnsOp>())
        if (allocation->isBeforeInBlock(op) &&
            (commit ? commit.getAwait() < allocation.getAwaits()
                    : block::getNumber(signal, "number") <
                          allocation.getHandOvers()))
          return success();
  return signal->emitOpError()
         << "names " << (commit ? "an await" : "a hand-over")
         << " that no `allocate_columns` before it has";
}

LogicalResult Verifier::verify(Operation *op) {
  auto kernel = dyn_cast<func::FuncOp>(op);
  if (kernel ? failed(verifyPlan(kernel))
             : failed(verifyForm(op)) || failed(verifyFeatures(op)))
    return failure();
  for (Type type : op->getResultTypes())
    if (failed(verifyType(op, type)))
      return failure();
  for (Region &region : op->getRegions()) {
    if (!region.empty() && !region.hasOneBlock())
      return op->emitOpError("may have only one block in a region");
    for (Type type : region.getArgumentTypes())
      if (failed(verifyType(op, type)))
        return failure();
  }
  if (isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, block::AsyncCopyOp>(
          op) &&
      failed(verifyAccess(op)))
    return failure();
  if (isa<tile::DotOp, block::MultiplyOp, block::StartMultiplyOp>(op))
    return verifyProduct(op);
  if (isa<block::CommitProductsOp, block::HandOverOp, block::TakeOverOp>(op))
    return verifyHasMbarrier(op);
  if (auto load = dyn_cast<block::TmaLoadOp>(op))
    return verifyBoxes(op, load.getWindow(), load.getBuffer().getType());
  if (auto store = dyn_cast<block::TmaStoreOp>(op);
      store &&
      failed(verifyBoxes(op, store.getWindow(), store.getValue().getType())))
    return failure();
  if (form >= Form::Layouts && failed(verifyRelations(op)))
    return failure();
  return form == Form::Explicit ? verifyPlace(op) : success();
}

LogicalResult tegula::verifyKernel(func::FuncOp kernel,
                                   const Settings &settings, Form form) {
  if (kernel.isExternal() || kernel.getNumResults() * (form == Form::Explicit))
    return kernel.emitError("a kernel needs a body, and has no results");
  Verifier verifier(settings, form);
  return failure(kernel
                     .walk<WalkOrder::PreOrder>([&](Operation *op) {
                       return WalkResult(verifier.verify(op));
                     })
                     .wasInterrupted());
}
