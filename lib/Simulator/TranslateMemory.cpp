// LLVM's pointers and memory accesses.

#include "Translator.h"

#include "llvm/IR/GetElementPtrTypeIterator.h"

using namespace llvm;

namespace tegula::simulator {

Region getRegionOfSpace(unsigned addressSpace) {
  switch (addressSpace) {
  case 3:
  case 7:
    return Region::Shared;
  case 4:
  case 101:
    return Region::Data;
  case 5:
    return Region::Local;
  default:
    return Region::Host;
  }
}

static Region getRegionOfType(Type *pointer) {
  return getRegionOfSpace(pointer->getPointerAddressSpace());
}

Register Translator::getAddress(const Value *pointer) {
  return toAddress(getRegionOfType(pointer->getType()), getScalar(pointer));
}

Register Translator::forgetArgument(Register address) {
  return compute(
      [](uint64_t a) {
        // Other high bits come from an integer that was cast to a pointer.
        constexpr unsigned kMaxArguments = 4096;
        unsigned argument =
            unsigned(getRegion(a)) - unsigned(Region::FirstArgument);
        return argument < kMaxArguments ? getOffset(a) : a;
      },
      address);
}

Register Translator::translateAddressCast(Register pointer, Type *from,
                                          Type *to) {
  if (getWidth(from) > 64 || getWidth(to) > 64)
    refuse("a cast between a pointer and more than 64 bits");
  if (!to->isPtrOrPtrVectorTy()) {
    pointer = forgetArgument(pointer);
  } else if (from->isPtrOrPtrVectorTy()) {
    pointer = toAddress(getRegionOfType(from), pointer);
    if (getRegionOfType(to) != Region::Host)
      return truncate(pointer, 32);
  }
  return getWidth(to) < 64 ? truncate(pointer, getWidth(to)) : pointer;
}

Registers Translator::translateGetElementPtr(const GEPOperator &gep) {
  size_t count = getWidths(gep.getType()).size();
  auto splat = [&](const Value *value) {
    Registers registers = get(value);
    registers.resize(count, registers.front());
    return registers;
  };
  Registers pointers = splat(gep.getPointerOperand());
  uint64_t mask = lowBits(getWidth(gep.getType()));
  for (auto it = gep_type_begin(gep); it != gep_type_end(gep); ++it) {
    Registers indices = splat(it.getOperand());
    unsigned width = std::min(getWidth(it.getOperand()->getType()), 64u);
    for (auto [pointer, index] : zip(pointers, indices)) {
      uint64_t stride = 1;
      if (StructType *structure = it.getStructTypeOrNull()) {
        index = constant(layout.getStructLayout(structure)->getElementOffset(
            *getConstant(index)));
      } else {
        stride = it.getSequentialElementStride(layout);
      }
      pointer = compute(
          [=](uint64_t base, uint64_t i) {
            return (base + SignExtend64(i, width) * stride) & mask;
          },
          pointer, index);
    }
  }
  return pointers;
}

Registers Translator::translateAlloca(const AllocaInst &alloca) {
  std::optional<TypeSize> size = alloca.getAllocationSize(layout);
  if (!size)
    refuse("an allocation whose size is not constant");
  uint64_t offset = alignTo(program.localBytes, alloca.getAlign());
  program.localBytes = offset + *size;
  bool isGeneric = getRegionOfType(alloca.getType()) == Region::Host;
  return {constant(isGeneric ? makeAddress(Region::Local, offset) : offset)};
}

AtomicFunction getAtomicFunction(AtomicRMWInst::BinOp op, unsigned width,
                                 FloatFormat format) {
  using Op = AtomicRMWInst::BinOp;
  return [=](uint64_t old, uint64_t value, uint64_t) -> uint64_t {
    bool isLess = SignExtend64(value, width) < SignExtend64(old, width);
    auto onFloats = [&](auto function) {
      return format.encode(function(format.decode(old), format.decode(value)));
    };
    switch (op) {
    case Op::Add:
      return old + value;
    case Op::Sub:
      return old - value;
    case Op::And:
      return old & value;
    case Op::Nand:
      return ~(old & value);
    case Op::Or:
      return old | value;
    case Op::Xor:
      return old ^ value;
    case Op::Max:
      return isLess ? old : value;
    case Op::Min:
      return isLess ? value : old;
    case Op::UMax:
      return std::max(old, value);
    case Op::UMin:
      return std::min(old, value);
    case Op::UIncWrap:
      return old >= value ? 0 : old + 1;
    case Op::UDecWrap:
      return old == 0 || old > value ? value : old - 1;
    case Op::USubCond:
      return old >= value ? old - value : old;
    case Op::USubSat:
      return old >= value ? old - value : 0;
    case Op::FAdd:
      return onFloats(std::plus());
    case Op::FSub:
      return onFloats(std::minus());
    case Op::FMax:
    case Op::FMaximum:
      return onFloats(
          [&](double a, double b) { return maximum(a, b, op != Op::FMax); });
    case Op::FMin:
    case Op::FMinimum:
      return onFloats(
          [&](double a, double b) { return minimum(a, b, op != Op::FMin); });
    default:
      return value;
    }
  };
}

static StringRef getScope(const Instruction &access) {
  return access.getContext()
      .getSyncScopeName(*getAtomicSyncScopeID(&access))
      .value_or("");
}

static Ordering getOrdering(const Instruction &access, AtomicOrdering order) {
  using Atomicity = Access::Atomicity;
  if (order == AtomicOrdering::NotAtomic)
    return {access.isVolatile() ? Atomicity::System : Atomicity::None};
  bool isNarrow = is_contained(
      {"singlethread", "wavefront", "block", "workgroup", "cluster"},
      getScope(access));
  return {isNarrow                   ? Atomicity::Block
          : getScope(access).empty() ? Atomicity::System
                                     : Atomicity::Device,
          isAcquireOrStronger(order), isReleaseOrStronger(order)};
}

Registers Translator::translateMemoryAccess(const Instruction &instruction) {
  if (auto *barrier = dyn_cast<FenceInst>(&instruction)) {
    emit([run = getScope(instruction) == "wavefront" ? fenceLanes : fence,
          ordering = getOrdering(instruction, barrier->getOrdering())](
             Warp &warp) { run(warp, ordering); });
    return {};
  }
  auto operandOf = [&](const auto *access, Type *type, AtomicOrdering order) {
    if (type->isAggregateType())
      refuse("an access to a whole structure");
    unsigned width = getWidth(type);
    uint64_t size = layout.getTypeStoreSize(type);
    // No instruction needs more than its own size, or than 16 bytes.
    uint64_t alignment =
        std::min({access->getAlign().value(), bit_floor(size), uint64_t(16)});
    return MemoryOperand{getAddress(access->getPointerOperand()),
                         is_contained({16u, 32u, 64u}, width) ? width / 8 : 1,
                         unsigned(alignment), getOrdering(instruction, order)};
  };
  auto piecesOf = [&](Type *type, const MemoryOperand &memory) {
    return Widths(layout.getTypeStoreSize(type) / memory.elementBytes,
                  memory.elementBytes * 8);
  };

  if (auto *read = dyn_cast<LoadInst>(&instruction)) {
    Type *type = read->getType();
    MemoryOperand memory = operandOf(read, type, read->getOrdering());
    Widths pieces = piecesOf(type, memory);
    return repack(load(memory, pieces.size()), pieces, getWidths(type));
  }
  if (auto *write = dyn_cast<StoreInst>(&instruction)) {
    Type *type = write->getValueOperand()->getType();
    MemoryOperand memory = operandOf(write, type, write->getOrdering());
    Registers stored = get(write->getValueOperand());
    // Among a child's parameters, a pointer keeps its argument.
    if (type->isPtrOrPtrVectorTy())
      for (Register &pointer : stored)
        pointer = compute(
            [](uint64_t place, uint64_t kept, uint64_t plain) {
              return getRegion(place) == Region::Data ? kept : plain;
            },
            getAddress(write->getPointerOperand()), pointer,
            forgetArgument(pointer));
    store(memory, repack(stored, getWidths(type), piecesOf(type, memory)));
    return {};
  }
  if (getWidth(instruction.getOperand(1)->getType()) > 64)
    refuse("an atomic on more than 64 bits");
  if (auto *swap = dyn_cast<AtomicCmpXchgInst>(&instruction)) {
    Register expected = getScalar(swap->getCompareOperand());
    Register old = update(
        operandOf(swap, swap->getCompareOperand()->getType(),
                  swap->getMergedOrdering()),
        [](uint64_t old, uint64_t a, uint64_t b) { return old == a ? b : old; },
        expected, getScalar(swap->getNewValOperand()));
    return {old, compute(std::equal_to(), old, expected)};
  }
  const auto *atomic = cast<AtomicRMWInst>(&instruction);
  Type *type = atomic->getType();
  return updateEach(operandOf(atomic, type, atomic->getOrdering()),
                    getAtomicFunction(atomic->getOperation(), getWidth(type),
                                      getFormat(type)),
                    get(atomic->getValOperand()));
}

void Translator::translateMemoryIntrinsic(const CallInst &call) {
  Register target = getAddress(call.getArgOperand(0));
  bool fills = isa<MemSetInst>(call);
  Register source = fills ? getScalar(call.getArgOperand(1))
                          : getAddress(call.getArgOperand(1));
  emit([=, length = getScalar(call.getArgOperand(2))](Warp &warp) {
    for (unsigned lane : warp.lanes()) {
      unsigned size = std::min<uint64_t>(warp[length][lane], UINT32_MAX);
      if (!size)
        continue;
      Place to = locate(warp, lane, warp[target][lane], size, 1, Intent::Write);
      std::vector<uint8_t> bytes(size, warp[source][lane]);
      if (!fills)
        simulator::load(
            warp, lane,
            locate(warp, lane, warp[source][lane], size, 1, Intent::Read),
            bytes.data());
      simulator::store(warp, lane, to, bytes.data());
    }
  });
}

} // namespace tegula::simulator
