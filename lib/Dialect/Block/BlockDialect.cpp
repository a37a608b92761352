// The block dialect, its attributes and its types.

#include "tegula/Dialect/Block/Block.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::block;

namespace tegula::block {
template <typename Integer>
static FailureOr<SmallVector<Integer>> parseList(AsmParser &parser) {
  SmallVector<Integer> list;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parser.parseInteger(list.emplace_back());
      }))
    return failure();
  return list;
}
} // namespace tegula::block

#include "tegula/Dialect/Block/BlockTypesDialect.cpp.inc"
#include "tegula/Dialect/Block/BlockTypesEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "tegula/Dialect/Block/BlockTypesAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "tegula/Dialect/Block/BlockTypes.cpp.inc"
#define GET_OP_CLASSES
#include "tegula/Dialect/Block/BlockOps.cpp.inc"

namespace {
/// Prints each layout once, under a short name.
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &out) const override {
    if (!isa<RegistersAttr, MemoryAttr, WindowAttr>(attribute))
      return AliasResult::NoAlias;
    out << attribute.getAbstractAttribute().getName().split('.').second;
    return AliasResult::FinalAlias;
  }
  AliasResult getAlias(Type type, raw_ostream &out) const override {
    if (!isa<BufferType, ChannelType, PendingType>(type))
      return AliasResult::NoAlias;
    out << type.getAbstractType().getName().split('.').second;
    return AliasResult::FinalAlias;
  }
};
} // namespace

void BlockDialect::initialize() {
  addAttributes<RegistersAttr, MemoryAttr, AccessAttr, WindowAttr, PlanAttr,
                ProductAttr, TransferAttr>();
  addTypes<BufferType, ChannelType, SlotType, PendingType, MbarrierType>();
  addOperations<
#define GET_OP_LIST
#include "tegula/Dialect/Block/BlockOps.cpp.inc"
      >();
  addInterfaces<Aliases>();
}

using EmitError = function_ref<InFlightDiagnostic()>;

LogicalResult RegistersAttr::verify(EmitError emitError, ArrayRef<Index> lanes,
                                    ArrayRef<Index> warps) {
  Index seen = 0;
  for (Index base : llvm::concat<const Index>(lanes, warps)) {
    if (base & (base - 1) || base & seen)
      return emitError() << "base " << base
                         << " must be zero or a power of two of its own";
    seen |= base;
  }
  return success();
}

LogicalResult MemoryAttr::verify(EmitError emitError, ArrayRef<Index> offsets) {
  if (offsets.size() > 31 ||
      !LinearMap{llvm::to_vector<16>(offsets)}.isInvertible())
    return emitError() << "offsets must cover a buffer exactly once";
  return success();
}

LogicalResult PlanAttr::verify(EmitError emitError, unsigned warps,
                               unsigned registers, unsigned resident,
                               bool capped, unsigned producerWarps,
                               unsigned producerRegisters, ProgramOrder order,
                               unsigned cluster, bool spread) {
  if (!llvm::isPowerOf2_32(warps) || !llvm::isPowerOf2_32(cluster) ||
      (spread && warps < cluster) || !resident)
    return emitError() << "a plan needs powers of two of warps and of blocks, "
                          "and a warp for each block";
  if (producerRegisters &&
      (!producerWarps || (registers | producerRegisters) % 8))
    return emitError()
           << "only a producer hands registers over, in multiples of eight";
  if (order == ProgramOrder::Ganged && warps * cluster + producerWarps != 1)
    return emitError() << "a ganged program has one warp";
  return success();
}

LogicalResult TransferAttr::verify(EmitError emitError, Means means,
                                   ChannelKind kind, unsigned channel,
                                   unsigned slots, bool ahead,
                                   bool afterWrites) {
  bool usesGroups = kind == ChannelKind::CopyGroups;
  if (slots <= usesGroups)
    return emitError() << "a transfer needs a slot, and with copy groups two";
  if (usesGroups && means == Means::Tma)
    return emitError() << "copy groups take no TMA";
  return success();
}

LogicalResult BufferType::verify(EmitError emitError, RankedTensorType tile,
                                 MemoryAttr memory) {
  if (!tile.hasStaticShape() || tile.getEncoding() ||
      (!tile.getElementType().isIntOrFloat() &&
       !isa<tile::PointerType>(tile.getElementType())) ||
      tile.getNumElements() != int64_t(1) << memory.getOffsets().size())
    return emitError() << "a buffer needs an offset per bit of its index";
  return success();
}

LogicalResult ChannelType::verify(EmitError emitError, unsigned slots,
                                  ArrayRef<Type> buffers) {
  if (slots == 0 || slots > kMaxSlots ||
      !llvm::all_of(buffers, llvm::IsaPred<BufferType>))
    return emitError() << "a channel needs 1 to " << kMaxSlots
                       << " slots, of buffers";
  return success();
}

BufferType BufferType::get(Type tile, const LinearMap &layout) {
  MLIRContext *context = tile.getContext();
  return get(
      context,
      RankedTensorType::get(tile::getShape(tile), getElementTypeOrSelf(tile)),
      MemoryAttr::get(context, layout.images));
}

LinearMap BufferType::getLayout() const {
  return {llvm::to_vector<16>(getMemory().getOffsets())};
}

unsigned BufferType::getBytes() const {
  return getTile().getNumElements() * tile::getElementBytes(getTile());
}

Type block::getTile(Type type) {
  return TypeSwitch<Type, Type>(type)
      .Case<BufferType, PendingType>([](auto each) { return each.getTile(); })
      .Default(type);
}

Axes block::getAxes(Type type) { return Axes(tile::getShape(getTile(type))); }

RegistersAttr block::toAttribute(MLIRContext *context,
                                 const RegisterLayout &layout) {
  return RegistersAttr::get(context, layout.lanes, layout.warps);
}

RegisterLayout block::toLayout(RegistersAttr attribute, Type tile) {
  return {getAxes(tile).getBits(), Bases(attribute.getLanes()),
          Bases(attribute.getWarps())};
}

RegisterLayout block::getLayout(Type tile) {
  tile = getTile(tile);
  return toLayout(
      cast<RegistersAttr>(cast<RankedTensorType>(tile).getEncoding()), tile);
}

RankedTensorType block::withLayout(Type tile, const RegisterLayout &layout) {
  return cast<RankedTensorType>(tile).cloneWithEncoding(
      toAttribute(tile.getContext(), layout));
}

unsigned block::getOffsetInSlot(ChannelType channel, unsigned index) {
  unsigned offset = 0;
  for (Type buffer : channel.getBuffers().take_front(index))
    offset +=
        llvm::alignTo(cast<BufferType>(buffer).getBytes(), kBufferAlignment);
  return offset;
}
