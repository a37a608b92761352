// The instructions that every NVIDIA chip has.

#include "Assembly.h"
#include "NVIDIA.h"

#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::nvidia;
using enum Assembly::Kind;

constexpr unsigned kTensorMapBytes = 128;
constexpr unsigned kTensorMapAlignment = 64;

namespace {
class Instructions final : public InstructionSet {
public:
  Instructions(const Chip &chip, IRBuilderBase &ir) : chip(chip), ir(ir) {
    for (auto add : {addBarriers, addLaunches, addMatrices, addTensorMemory})
      add(*this, ir);
    addCopies(*this, ir, chip);
  }

  void prepareModule(Module &module) override {
    module.setTargetTriple(Triple("nvptx64-nvidia-cuda"));
    module.setDataLayout(
        module.getTargetTriple().computeDataLayout("shortptr"));
  }
  void prepareKernel(Function &kernel, const LaunchPlan &plan,
                     unsigned maxRegisters) override;

  Value *getThreadId() override {
    return ir.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
  }
  Value *getBlockId(unsigned axis) override {
    constexpr Intrinsic::ID kIds[] = {Intrinsic::nvvm_read_ptx_sreg_ctaid_x,
                                      Intrinsic::nvvm_read_ptx_sreg_ctaid_y,
                                      Intrinsic::nvvm_read_ptx_sreg_ctaid_z};
    return ir.CreateIntrinsic(kIds[axis], {});
  }
  Value *getGridSize(unsigned axis) override {
    constexpr Intrinsic::ID kIds[] = {Intrinsic::nvvm_read_ptx_sreg_nctaid_x,
                                      Intrinsic::nvvm_read_ptx_sreg_nctaid_y,
                                      Intrinsic::nvvm_read_ptx_sreg_nctaid_z};
    return ir.CreateIntrinsic(kIds[axis], {});
  }
  Value *readClock(bool isSteady) override {
    Assembly ptx(ir);
    return ptx.emit(Ordered, "mov.u64 {}, %{};", ptx.out(ir.getInt64Ty()),
                    isSteady ? "globaltimer" : "clock64")[0];
  }
  Value *makeUniform(Value *word) override {
    Assembly ptx(ir);
    return ptx.emit(Collective, "shfl.sync.idx.b32 {}, {}, 0, 31, -1;",
                    ptx.out(word->getType()), ptx.in(word))[0];
  }

  void syncBlock() override {
    ir.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_all,
                       ir.getInt32(0));
  }
  void syncWarp() override {
    ir.CreateIntrinsic(Intrinsic::nvvm_bar_warp_sync, ir.getInt32(~0U));
  }
  Value *shuffle(Value *word, Value *lane) override {
    return ir.CreateIntrinsic(Intrinsic::nvvm_shfl_sync_idx_i32,
                              {ir.getInt32(~0U), word, lane, ir.getInt32(31)});
  }
  Value *shuffleXor(Value *word, unsigned laneMask) override {
    return ir.CreateIntrinsic(
        Intrinsic::nvvm_shfl_sync_bfly_i32,
        {ir.getInt32(~0U), word, ir.getInt32(laneMask), ir.getInt32(31)});
  }

  Values load(const GlobalAccess &access, ValueList fill) override;
  void store(const GlobalAccess &access, ValueList words) override;
  void storeShared(Value *pointer, ValueList words, Value *mask) override;
  unsigned getAtomicWidth(tile::AtomicOp op) override;
  Values update(tile::AtomicOp op, tile::Ordering ordering,
                const GlobalAccess &access, ValueList elements,
                Value *expected) override;
  void fence(tile::Scope scope) override {
    Assembly(ir).emit(Ordered, "fence.acq_rel.{};", stringifyScope(scope));
  }

  Values convertPair(ValueList pair, mlir::Type from, mlir::Type to,
                     bool towardZero) override;
  // Left to itself, ptxas spends an instruction on each constant.
  Value *maskAndFlip(Value *word, uint32_t mask, uint32_t pattern) override {
    Assembly ptx(ir);
    std::string result = ptx.out(word->getType());
    return ptx.emit(Assembly::Pure, "lop3.b32 {}, {}, {}, {}, 0x6a;", result,
                    ptx.in(word), mask, pattern)[0];
  }
  Value *convertToInteger(Value *value, Type *type, bool isSigned) override;
  Value *approximate(StringRef name, ValueList operands) override;
  std::string getMathSymbol(StringRef name) override {
    return ("__nv_" + name).str();
  }
  Values multiply(const MatrixInstruction &instruction,
                  const ProductTypes &types, ValueList a, ValueList b,
                  ValueList c, ValueList aScales, ValueList bScales) override;

  void print(StringRef format, ValueList arguments) override;
  void fail(StringRef message, StringRef file, unsigned line) override;

private:
  Values multiplyAsHalves(MatrixInstruction instruction,
                          const ProductTypes &types, ValueList a, ValueList b,
                          ValueList c);
  Value *makeString(StringRef text) {
    return ir.CreateAddrSpaceCast(
        ir.CreateGlobalString(text, "text", kGlobalAddressSpace),
        ir.getPtrTy());
  }

  const Chip &chip;
  IRBuilderBase &ir;
};
} // namespace

void Instructions::prepareKernel(Function &kernel, const LaunchPlan &plan,
                                 unsigned maxRegisters) {
  kernel.setCallingConv(CallingConv::PTX_Kernel);
  kernel.addFnAttr("nvvm.reqntid", std::to_string(plan.threads));
  if (maxRegisters)
    kernel.addFnAttr("nvvm.maxnreg", std::to_string(maxRegisters));
  // Left alone, the assembler saves registers for blocks that will never fit.
  unsigned fitting =
      chip.sharedBytesPerMultiprocessor / (plan.sharedBytes + 1024);
  if (fitting == 1 && !maxRegisters)
    kernel.addFnAttr("nvvm.minctasm", "1");

  if (plan.clusterSize > 1)
    kernel.addFnAttr("nvvm.cluster_dim",
                     std::to_string(plan.clusterSize) + ",1,1");
  for (Argument &map :
       drop_begin(kernel.args(), kernel.arg_size() - plan.tensorMaps.size())) {
    AttrBuilder attributes(ir.getContext());
    attributes.addByValAttr(ArrayType::get(ir.getInt8Ty(), kTensorMapBytes))
        .addAlignmentAttr(kTensorMapAlignment)
        .addAttribute("nvvm.grid_constant");
    map.addAttrs(attributes);
  }
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// An instruction takes one kind of hint; a volatile one takes none.
static std::string spellSpace(const GlobalAccess &access) {
  if (access.isVolatile)
    return ".volatile.global";
  if (access.cache != tile::CachePolicy::Default)
    return (".global." + stringifyCachePolicy(access.cache)).str();
  if (access.eviction != tile::Eviction::Normal)
    return (".global.L1::evict_" + stringifyEviction(access.eviction)).str();
  return ".global";
}

Values Instructions::load(const GlobalAccess &access, ValueList fill) {
  Assembly ptx(ir);
  return ptx.emit(Ordered, "{}ld{}{} {}, [{}];", ptx.when(access.mask),
                  spellSpace(access), spellWords(fill),
                  access.mask ? ptx.inOut(fill)
                              : ptx.out(fill[0]->getType(), fill.size()),
                  ptx.in(access.pointer));
}

void Instructions::store(const GlobalAccess &access, ValueList words) {
  Assembly ptx(ir);
  ptx.emit(Ordered, "{}st{}{} [{}], {};", ptx.when(access.mask),
           spellSpace(access), spellWords(words), ptx.in(access.pointer),
           ptx.in(words));
}

void Instructions::storeShared(Value *pointer, ValueList words, Value *mask) {
  Assembly ptx(ir);
  ptx.emit(Ordered, "{}st.shared{} [{}], {};", ptx.when(mask),
           spellWords(words), ptx.in(pointer), ptx.in(words));
}

unsigned Instructions::getAtomicWidth(tile::AtomicOp op) {
  mlir::Type type = getElementTypeOrSelf(op.getType());
  if (op.getKind() != tile::AtomicKind::Add)
    return 1;
  if (chip.generation < 90)
    return type.isF16() ? 2 : 1;
  return type.isF32() ? 4 : type.isFloat(16) ? 8 : 1;
}

static std::string spellUpdate(tile::AtomicKind kind, mlir::Type type,
                               unsigned width) {
  std::string bits = std::to_string(tile::getElementBits(type));
  using enum tile::AtomicKind;
  switch (kind) {
  case Add:
    break;
  case Max:
  case Min:
    return (stringifyAtomicKind(kind) + ".s" + bits).str();
  case UMax:
  case UMin:
    return (stringifyAtomicKind(kind).drop_front() + ".u" + bits).str();
  case Exchange:
    return "exch.b" + bits;
  default:
    return (stringifyAtomicKind(kind) + ".b" + bits).str();
  }
  if (type.isInteger())
    return "add.u" + bits;
  bool isPaired = type.isFloat(16) && width > 1;
  width >>= isPaired;
  return formatv("add{}{}.{}{}", type.isFloat(16) ? ".noftz" : "",
                 width > 1 ? ".v" + std::to_string(width) : "", spellType(type),
                 isPaired ? "x2" : "");
}

Values Instructions::update(tile::AtomicOp op, tile::Ordering ordering,
                            const GlobalAccess &access, ValueList elements,
                            Value *expected) {
  mlir::Type type = getElementTypeOrSelf(op.getType());
  Values words = packWords(ir, elements);
  Assembly ptx(ir);
  auto name = [](const std::string &list) {
    return StringRef(list).contains(',') ? list
                                         : list.substr(1, list.size() - 2);
  };
  std::string prefix = formatv(".{}.{}.global.", stringifyOrdering(ordering),
                               stringifyScope(op.getScope()));
  if (op.getKind() == tile::AtomicKind::Load)
    return unpackWords(ir,
                       ptx.emit(Ordered, "{}ld{}{} {}, [{}];",
                                ptx.when(access.mask), prefix,
                                spellWords(words).substr(1), ptx.inOut(words),
                                ptx.in(access.pointer)),
                       elements[0]->getType());
  std::string address = ptx.in(access.pointer), operand = name(ptx.in(words));
  if (op.getKind() == tile::AtomicKind::Store)
    return ptx.emit(Ordered, "{}st{}{} [{}], {};", ptx.when(access.mask),
                    prefix, spellWords(words).substr(1), address, operand);
  if (expected)
    operand = ptx.in(expected) + ", " + operand;
  std::string operation = spellUpdate(op.getKind(), type, elements.size());

  using enum tile::AtomicKind;
  bool isEmulated =
      op.getKind() == Add && type.isBF16() && chip.generation < 90;
  if (!op.isAwaited() && !isEmulated &&
      !is_contained({Exchange, CompareExchange}, op.getKind())) {
    ptx.emit(Ordered, "{}red{}{} [{}], {};", ptx.when(access.mask), prefix,
             operation, address, operand);
    return {};
  }
  std::string old = name(ptx.inOut(
      Values(words.size(), Constant::getNullValue(words[0]->getType()))));
  // Older chips add brain floats by trying until nobody else got in between.
  // The oldest add them as `f32`s, and round to even by hand.
  std::string add =
      chip.generation >= 80
          ? "mov.b16 one, 0x3F80; fma.rn.bf16 sum, seen, one, " + operand + ";"
          : "{ .reg .b32 x, y; mov.b16 one, 0; mov.b32 x, {one, seen}; "
            "mov.b32 y, {one, " +
                operand +
                "}; add.rn.f32 x, x, y; "
                "bfe.u32 y, x, 16, 1; setp.num.f32 again, x, x; "
                "@again add.u32 x, x, y; @again add.u32 x, x, 0x7FFF; "
                "mov.b32 {one, sum}, x; }";
  Values results =
      isEmulated
          ? ptx.emit(Ordered,
                     "{{ .reg .b16 seen, sum, one; .reg .pred again;\n"
                     "retry${{:uid}: mov.b16 seen, {3};\n"
                     "{4}\n"
                     "{0}atom{1}cas.b16 {3}, [{2}], seen, sum;\n"
                     "setp.ne.b16 again, {3}, seen;\n"
                     "@again bra retry${{:uid}; }",
                     ptx.when(access.mask), prefix, address, old, add)
          : ptx.emit(Ordered, "{}atom{}{} {}, [{}], {};", ptx.when(access.mask),
                     prefix, operation, old, address, operand);
  return unpackWords(ir, results, elements[0]->getType());
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// Given the upper half of a word that it finds to be constant, ptxas 13.0
/// converts some other pair of 8-bit floats. Such a half must be shifted down.
static bool mayBeUpperHalfOfConstant(ValueList pair) {
  using namespace PatternMatch;
  Value *source = nullptr;
  uint64_t first = 0;
  if (!match(pair[0], m_ExtractElt(m_Value(source), m_ConstantInt(first))) ||
      !match(pair[1],
             m_ExtractElt(m_Specific(source), m_SpecificInt(first + 1))))
    return true;
  while (isa<BitCastInst, ExtractElementInst, ExtractValueInst>(source))
    source = cast<Instruction>(source)->getOperand(0);
  auto *read = dyn_cast<Instruction>(source);
  // A load under a predicate may give its fill.
  auto *call = dyn_cast<CallInst>(source);
  bool isMasked = call && any_of(call->args(), [](Value *operand) {
                    return operand->getType()->isIntegerTy(1);
                  });
  return first && (!read || !read->mayReadFromMemory() || isMasked);
}

Values Instructions::convertPair(ValueList pair, mlir::Type from, mlir::Type to,
                                 bool towardZero) {
  auto getType = [&](mlir::Type type) {
    return Type::getFloatingPointTy(
        ir.getContext(), cast<mlir::FloatType>(type).getFloatSemantics());
  };
  if (towardZero && !to.isFloat(8) &&
      (!to.isBF16() || (from.isF32() && chip.generation >= 80))) {
    return map_to_vector<4>(pair, [&](Value *value) {
      Assembly ptx(ir);
      return ptx.emit(Pure, "cvt.rz.{}.{} {}, {};", spellType(to),
                      spellType(from), ptx.out(getType(to)), ptx.in(value))[0];
    });
  }
  auto isNative = IsaPred<mlir::Float8E4M3FNType, mlir::Float8E5M2Type>;
  if (towardZero || chip.generation < 89 || !(isNative(from) || isNative(to)))
    return {};

  Assembly ptx(ir);
  if (isNative(from)) {
    Value *bytes = packWords(ir, pair)[0];
    bool isShifted = mayBeUpperHalfOfConstant(pair);
    Value *halves = ir.CreateBitCast(
        ptx.emit(Pure,
                 isShifted ? "{{ .reg .b16 low; cvt.u16.u32 low, {2}; "
                             "cvt.rn.f16x2.{0}x2 {1}, low; }"
                           : "cvt.rn.f16x2.{0}x2 {1}, {2};",
                 spellType(from), ptx.out(ir.getInt32Ty()),
                 ptx.in(isShifted ? ir.CreateZExt(bytes, ir.getInt32Ty())
                                  : bytes))[0],
        FixedVectorType::get(ir.getHalfTy(), 2));
    if (to.isBF16())
      halves = ir.CreateFPExt(halves, FixedVectorType::get(ir.getFloatTy(), 2));
    return unpackVector(
        ir, ir.CreateFPCast(halves, FixedVectorType::get(getType(to), 2)));
  }
  Value *low = ir.CreateFPCast(pair[0], ir.getFloatTy());
  Value *high = ir.CreateFPCast(pair[1], ir.getFloatTy());
  return unpackWords(ir,
                     ptx.emit(Pure, "cvt.rn.satfinite.{}x2.f32 {}, {}, {};",
                              spellType(to), ptx.out(ir.getInt16Ty()),
                              ptx.in(high), ptx.in(low)),
                     ir.getInt8Ty());
}

Value *Instructions::convertToInteger(Value *value, Type *type, bool isSigned) {
  if (value->getType()->isBFloatTy())
    value = ir.CreateFPExt(value, ir.getFloatTy());
  unsigned from = value->getType()->getScalarSizeInBits();
  unsigned to = type->getIntegerBitWidth();
  Assembly ptx(ir);
  Value *integer =
      ptx.emit(Pure, "cvt.rzi.{}{}.f{} {}, {};", isSigned ? 's' : 'u', to, from,
               ptx.out(type), ptx.in(value))[0];
  // With 64 bits on either side, the instruction sets the top bit for a NaN.
  return std::max(from, to) < 64
             ? integer
             : ir.CreateSelect(ir.CreateFCmpUNO(value, value),
                               Constant::getNullValue(type), integer);
}

Value *Instructions::approximate(StringRef name, ValueList operands) {
  Intrinsic::ID id = StringSwitch<Intrinsic::ID>(name)
                         .Case("exp2", Intrinsic::nvvm_ex2_approx_ftz)
                         .Case("subnormal_exp2", Intrinsic::nvvm_ex2_approx)
                         .Case("sqrt", Intrinsic::nvvm_sqrt_approx_ftz_f)
                         .Case("rsqrt", Intrinsic::nvvm_rsqrt_approx_ftz_f)
                         .Case("rcp", Intrinsic::nvvm_rcp_approx_ftz_f)
                         .Case("div", Intrinsic::nvvm_div_full)
                         .Default(Intrinsic::not_intrinsic);
  return id ? ir.CreateIntrinsic(ir.getFloatTy(), id, operands) : nullptr;
}

/// Hopper's warps have no product of 8-bit floats, and the assembler's stand-in
/// adds up its two steps by hand. Any order of depth serves if A and B share
/// it.
Values Instructions::multiplyAsHalves(MatrixInstruction instruction,
                                      const ProductTypes &types, ValueList a,
                                      ValueList b, ValueList c) {
  mlir::Type half = mlir::Float16Type::get(types.a.getContext());
  auto widen = [&](ValueList elements, mlir::Type type,
                   ArrayRef<unsigned> pairs) {
    Values halves;
    for (unsigned pair : pairs)
      halves.append(
          convertPair(elements.slice(2 * pair, 2), type, half, false));
    return halves;
  };
  instruction.k /= 2;
  Values sum(c);
  for (size_t step : {0, 1})
    sum = multiply(instruction, {half, half, types.accumulator},
                   widen(a.drop_front(8 * step), types.a, {0, 2, 1, 3}),
                   widen(b.drop_front(4 * step), types.b, {0, 1}), sum, {}, {});
  return sum;
}

Values Instructions::multiply(const MatrixInstruction &instruction,
                              const ProductTypes &types, ValueList a,
                              ValueList b, ValueList c, ValueList aScales,
                              ValueList bScales) {
  if (chip.generation == 90 && types.a.isFloat(8))
    return multiplyAsHalves(instruction, types, a, b, c);
  Assembly ptx(ir);
  auto pack = [&](ValueList elements) {
    return types.accumulator.isF64() ? Values(elements)
                                     : packWords(ir, elements);
  };
  if (!aScales.empty()) {
    bool isPacked = instruction.operands == MatrixType::F4;
    auto name = [&](mlir::Type type) {
      return isPacked ? "e2m1" : spellType(type);
    };
    auto word = [&](ValueList scales) {
      return ptx.in(ir.CreateZExt(pack(scales)[0], ir.getInt32Ty()));
    };
    return ptx.emit(Collective,
                    "mma.sync.aligned.m16n8k{}.row.col.{}.f32.{}.{}.f32.{} {}, "
                    "{}, {}, {}, {}, {{0, 0}, {}, {{0, 0};",
                    instruction.k << isPacked, spellScales(instruction),
                    name(types.a), name(types.b),
                    instruction.scales.arePowers ? "ue8m0" : "ue4m3",
                    ptx.out(ir.getFloatTy(), c.size()), ptx.in(pack(a)),
                    ptx.in(pack(b)), ptx.in(c), word(aScales), word(bScales));
  }
  Values sum = types.accumulator.isF16() ? pack(c) : Values(c);
  sum =
      ptx.emit(Collective,
               "mma.sync.aligned.m{0}n8k{1}.row.col.{2}.{3}.{4}.{2} {5}, {6}, "
               "{7}, {8};",
               instruction.m, instruction.k, spellType(types.accumulator),
               spellType(types.a, true), spellType(types.b, true),
               ptx.out(sum[0]->getType(), sum.size()), ptx.in(pack(a)),
               ptx.in(pack(b)), ptx.in(sum));
  return types.accumulator.isF16() ? unpackWords(ir, sum, c[0]->getType())
                                   : sum;
}

//===----------------------------------------------------------------------===//
// Reporting
//===----------------------------------------------------------------------===//

void Instructions::print(StringRef format, ValueList arguments) {
  auto *record = StructType::get(
      ir.getContext(), map_to_vector(arguments, std::mem_fn(&Value::getType)));
  BasicBlock &entry = ir.GetInsertBlock()->getParent()->getEntryBlock();
  Value *memory = IRBuilder<>(&entry, entry.begin()).CreateAlloca(record);
  for (auto [index, argument] : enumerate(arguments))
    ir.CreateStore(argument, ir.CreateStructGEP(record, memory, index));
  callByName(ir, "vprintf", ir.getInt32Ty(), {makeString(format), memory});
}

void Instructions::fail(StringRef message, StringRef file, unsigned line) {
  callByName(ir, "__assertfail", ir.getVoidTy(),
             {makeString(message), makeString(file), ir.getInt32(line),
              makeString(ir.GetInsertBlock()->getParent()->getName()),
              ir.getInt64(1)});
}

std::unique_ptr<InstructionSet>
nvidia::createInstructionSet(const Chip &chip, IRBuilderBase &ir) {
  return std::make_unique<Instructions>(chip, ir);
}
