// The instructions of AMD's chips, but for those on matrices.

#include "AMD.h"

#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::amd;

constexpr unsigned kWidestAccess = 16;
constexpr unsigned kConstantAddressSpace = 4;

/// CDNA's largest counts, which stand for no wait.
constexpr unsigned kAnyLoads = 63, kAnyLds = 15, kAnyExports = 7;

/// Until so few accesses to global memory and to LDS are on their way.
static void waitForCounts(IRBuilderBase &ir, unsigned loads, unsigned lds) {
  ir.CreateIntrinsic(
      Intrinsic::amdgcn_s_waitcnt,
      ir.getInt32(loads % 16 | kAnyExports << 4 | lds << 8 | loads / 16 << 14));
}

namespace {
class Instructions final : public InstructionSet {
public:
  Instructions(const Chip &chip, IRBuilderBase &ir);

  void prepareModule(Module &module) override {
    module.setTargetTriple(Triple("amdgcn-amd-amdhsa"));
    module.setDataLayout(module.getTargetTriple().computeDataLayout());
    module.addModuleFlag(Module::Error, "amdhsa_code_object_version", 500);
  }
  void prepareKernel(Function &kernel, const LaunchPlan &plan,
                     unsigned maxRegisters) override {
    kernel.setCallingConv(CallingConv::AMDGPU_KERNEL);
    kernel.addFnAttr("amdgpu-flat-work-group-size",
                     formatv("{0},{0}", plan.threads).str());
    kernel.addFnAttr("uniform-work-group-size", "true");
    // With two waves to a SIMD, the ordinary registers are all that there are.
    if (plan.threads >= 8 * chip.warpSize)
      kernel.addFnAttr("amdgpu-agpr-alloc", "0");
    if (maxRegisters)
      kernel.addFnAttr("amdgpu-num-vgpr", std::to_string(maxRegisters));
  }

  Value *getThreadId() override {
    return ir.CreateIntrinsic(Intrinsic::amdgcn_workitem_id_x, {});
  }
  Value *getBlockId(unsigned axis) override {
    constexpr Intrinsic::ID kIds[] = {Intrinsic::amdgcn_workgroup_id_x,
                                      Intrinsic::amdgcn_workgroup_id_y,
                                      Intrinsic::amdgcn_workgroup_id_z};
    return ir.CreateIntrinsic(kIds[axis], {});
  }
  Value *getGridSize(unsigned axis) override {
    // The hidden arguments start with the counts of blocks.
    Value *hidden = ir.CreateIntrinsic(Intrinsic::amdgcn_implicitarg_ptr, {});
    return ir.CreateLoad(ir.getInt32Ty(),
                         ir.CreateConstGEP1_32(ir.getInt32Ty(), hidden, axis));
  }
  Value *readClock(bool isSteady) override {
    return ir.CreateIntrinsic(isSteady ? Intrinsic::readsteadycounter
                                       : Intrinsic::readcyclecounter,
                              {});
  }
  Value *makeUniform(Value *word) override {
    return ir.CreateIntrinsic(word->getType(), Intrinsic::amdgcn_readfirstlane,
                              word);
  }

  void syncBlock() override;
  void syncWarp() override {
    sync(Intrinsic::amdgcn_wave_barrier, "wavefront");
  }
  void prioritize(unsigned priority) override {
    ir.CreateIntrinsic(Intrinsic::amdgcn_sched_barrier, ir.getInt32(0));
    ir.CreateIntrinsic(Intrinsic::amdgcn_s_setprio, ir.getInt16(priority));
    ir.CreateIntrinsic(Intrinsic::amdgcn_sched_barrier, ir.getInt32(0));
  }
  Value *shuffle(Value *word, Value *lane) override {
    return ir.CreateIntrinsic(Intrinsic::amdgcn_ds_bpermute,
                              {ir.CreateShl(lane, 2), word});
  }
  Value *shuffleXor(Value *word, unsigned laneMask) override;

  Values load(const GlobalAccess &access, ValueList fill) override;
  void store(const GlobalAccess &access, ValueList words) override;
  void storeShared(Value *pointer, ValueList words, Value *mask) override {
    store({pointer, mask}, words);
  }
  unsigned getAtomicWidth(tile::AtomicOp op) override {
    bool isPacked = op.getKind() == tile::AtomicKind::Add &&
                    getElementTypeOrSelf(op.getType()).isFloat(16);
    return isPacked ? 2 : 1;
  }
  Values update(tile::AtomicOp op, tile::Ordering ordering,
                const GlobalAccess &access, ValueList elements,
                Value *expected) override;
  void fence(tile::Scope scope) override {
    ir.CreateFence(AtomicOrdering::AcquireRelease, getScope(scope));
  }

  Values convertPair(ValueList pair, mlir::Type from, mlir::Type to,
                     bool towardZero) override;
  Value *maskAndFlip(Value *word, uint32_t mask, uint32_t pattern) override {
    return ir.CreateXor(ir.CreateAnd(word, mask), pattern);
  }
  Value *approximate(StringRef name, ValueList operands) override;
  Value *callInstruction(StringRef name, ValueList operands) override;
  std::string getMathSymbol(StringRef name) override {
    return amd::getMathSymbol(name);
  }
  Values multiply(const MatrixInstruction &instruction,
                  const ProductTypes &types, ValueList a, ValueList b,
                  ValueList c, ValueList aScales, ValueList bScales) override {
    return amd::multiply(ir, instruction, types, a, b, c, aScales, bScales);
  }

  void print(StringRef format, ValueList arguments) override {
    send(callLibrary("__ockl_printf_begin", ir.getInt64(0)), format, arguments);
  }
  void fail(StringRef message, StringRef file, unsigned line) override;

  void loadToLds(const GlobalAccess &from, Value *to, unsigned bytes,
                 Value *active);

private:
  Module &getModule() { return *ir.GetInsertBlock()->getModule(); }
  SyncScope::ID getScope(tile::Scope scope) {
    return ir.getContext().getOrInsertSyncScopeID(
        scope == tile::Scope::Program  ? "workgroup"
        : scope == tile::Scope::Device ? "agent"
                                       : "");
  }
  /// A barrier orders no memory without fences.
  void sync(Intrinsic::ID barrier, StringRef scopeName) {
    SyncScope::ID scope = ir.getContext().getOrInsertSyncScopeID(scopeName);
    ir.CreateFence(AtomicOrdering::Release, scope);
    ir.CreateIntrinsic(barrier, {});
    ir.CreateFence(AtomicOrdering::Acquire, scope);
  }
  /// Gives what `emit` gives, if anything, and zero where `mask` is false.
  Value *when(Value *mask, function_ref<Value *()> emit);
  /// The arguments that a buffer's load and store have in common.
  Values locateInBuffer(const GlobalAccess &access);
  Value *getPointerOrZeros(const GlobalAccess &access);
  Value *callLibrary(StringRef name, ValueList arguments);
  void send(Value *message, StringRef format, ValueList arguments);

  const Chip &chip;
  IRBuilderBase &ir;
  bool hasLoadedToLds = false;
};

/// The chip counts instructions, not groups. A loop's groups are all alike, and
/// some precede its first wait.
class LdsLoads final : public AsyncCopies {
public:
  LdsLoads(Instructions &set, IRBuilderBase &ir) : set(set), ir(ir) {}

  void copy(const GlobalAccess &from, Value *to, unsigned bytes,
            Value *active) override {
    set.loadToLds(from, to, bytes, active);
    inOpenGroup += !active;
  }
  void commitCopies() override { inGroup = std::exchange(inOpenGroup, 0); }
  void waitForCopies(unsigned pendingGroups) override {
    waitForCounts(ir, std::min(pendingGroups * inGroup, kAnyLoads - 1),
                  kAnyLds);
  }

private:
  Instructions &set;
  IRBuilderBase &ir;
  /// The loads that every wave starts. One that starts more only waits longer.
  unsigned inOpenGroup = 0, inGroup = 0;
};

class TransposingReads final : public MatrixMoves {
public:
  explicit TransposingReads(IRBuilderBase &ir) : ir(ir) {}

  Values loadMatrices(Value *pointer, unsigned count, unsigned elementBytes,
                      bool) override {
    Type *words = FixedVectorType::get(ir.getInt32Ty(), count);
    Value *read = elementBytes == 1
                      ? ir.CreateIntrinsic(
                            words, Intrinsic::amdgcn_ds_read_tr8_b64, pointer)
                      : ir.CreateIntrinsic(
                            FixedVectorType::get(ir.getInt16Ty(), 2 * count),
                            Intrinsic::amdgcn_ds_read_tr16_b64, pointer);
    return unpackVector(ir, ir.CreateBitCast(read, words));
  }
  void storeMatrices(Value *, ValueList, bool) override {
    llvm_unreachable("none of these chips stores matrices");
  }

private:
  IRBuilderBase &ir;
};
} // namespace

Instructions::Instructions(const Chip &chip, IRBuilderBase &ir)
    : chip(chip), ir(ir) {
  asyncCopies = std::make_unique<LdsLoads>(*this, ir);
  matrixMoves = std::make_unique<TransposingReads>(ir);
}

void Instructions::syncBlock() {
  if (!hasLoadedToLds)
    return sync(Intrinsic::amdgcn_s_barrier, "workgroup");
  // A block's fence would wait for all loads to LDS. The rest of its work is
  // this wait, since a block's waves share their cache. A wave's fences cost
  // nothing, and keep LLVM from moving accesses.
  SyncScope::ID wave = ir.getContext().getOrInsertSyncScopeID("wavefront");
  ir.CreateFence(AtomicOrdering::Release, wave);
  waitForCounts(ir, kAnyLoads, 0);
  ir.CreateIntrinsic(Intrinsic::amdgcn_s_barrier, {});
  ir.CreateFence(AtomicOrdering::Acquire, wave);
}

Value *Instructions::shuffleXor(Value *word, unsigned laneMask) {
  if (laneMask >= 32)
    return shuffle(word,
                   ir.CreateAnd(ir.CreateXor(getThreadId(), laneMask), 63));
  if (laneMask >= 16 && !isRdna(chip))
    return ir.CreateIntrinsic(Intrinsic::amdgcn_ds_swizzle,
                              {word, ir.getInt32(laneMask << 10 | 31)});
  Value *unused = PoisonValue::get(word->getType());
  if (laneMask >= 16)
    word = ir.CreateIntrinsic(word->getType(), Intrinsic::amdgcn_permlanex16,
                              {unused, word, ir.getInt32(0x76543210),
                               ir.getInt32(0xFEDCBA98), ir.getTrue(),
                               ir.getFalse()});

  // Within 16 lanes, DPP moves a value as part of the instruction that uses it.
  laneMask %= 16;
  auto move = [&](unsigned control, unsigned done) {
    laneMask ^= done;
    word = ir.CreateIntrinsic(word->getType(), Intrinsic::amdgcn_update_dpp,
                              {unused, word, ir.getInt32(control),
                               ir.getInt32(15), ir.getInt32(15), ir.getTrue()});
  };
  constexpr unsigned kRowXor = 0x160, kRotateByEight = 0x128,
                     kMirrorEight = 0x141;
  if (laneMask && isRdna(chip))
    move(kRowXor + laneMask, laneMask);
  if (laneMask & 8)
    move(kRotateByEight, 8);
  if (laneMask & 4)
    move(kMirrorEight, 7);
  // Two bits name the source of each lane of four.
  if (laneMask)
    move(0b11'10'01'00 ^ 0b01'01'01'01 * laneMask, laneMask);
  return word;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Value *Instructions::when(Value *mask, function_ref<Value *()> emit) {
  if (!mask)
    return emit();
  BasicBlock *before = ir.GetInsertBlock();
  auto *after = BasicBlock::Create(ir.getContext(), "", before->getParent(),
                                   before->getNextNode());
  auto *taken =
      BasicBlock::Create(ir.getContext(), "", before->getParent(), after);
  ir.CreateCondBr(mask, taken, after);
  ir.SetInsertPoint(taken);
  Value *result = emit();
  ir.CreateBr(after);
  ir.SetInsertPoint(after);
  if (!result)
    return nullptr;
  PHINode *merged = ir.CreatePHI(result->getType(), 2);
  merged->addIncoming(result, taken);
  merged->addIncoming(Constant::getNullValue(result->getType()), before);
  return merged;
}

static Value *join(IRBuilderBase &ir, ValueList parts) {
  return parts.size() == 1 ? parts[0] : packVector(ir, parts);
}

static Values split(IRBuilderBase &ir, Value *whole) {
  return whole->getType()->isVectorTy() ? unpackVector(ir, whole)
                                        : Values{whole};
}

static Align getSize(Type *type) {
  return Align(type->getPrimitiveSizeInBits() / 8);
}

static bool bypassesCaches(const GlobalAccess &access) {
  using enum tile::CachePolicy;
  return access.isVolatile || is_contained({Never, WriteThrough}, access.cache);
}

static bool streams(const GlobalAccess &access) {
  using enum tile::CachePolicy;
  return is_contained({Global, Streaming}, access.cache);
}

/// The bits that say such things to a buffer differ from chip to chip.
static bool goesThroughBuffer(const GlobalAccess &access) {
  return access.base && !bypassesCaches(access) && !streams(access);
}

template <typename Access>
static Access *applyHints(Access *to, const GlobalAccess &hints) {
  LLVMContext &context = to->getContext();
  to->setVolatile(bypassesCaches(hints));
  if (streams(hints))
    to->setMetadata(
        LLVMContext::MD_nontemporal,
        MDNode::get(context, ConstantAsMetadata::get(ConstantInt::get(
                                 Type::getInt32Ty(context), 1))));
  return to;
}

/// The low half of `pointer - base + start`. It is summed in the order of the
/// pointer's own steps, so that what a loop does not change can leave it.
static Value *measure(IRBuilderBase &ir, Value *pointer, Value *base,
                      Value *start) {
  if (pointer == base)
    return start;
  auto *step = dyn_cast<GetElementPtrInst>(pointer);
  if (!step || step->getNumIndices() != 1)
    return ir.CreateAdd(
        ir.CreateSub(ir.CreatePtrToInt(pointer, start->getType()),
                     ir.CreatePtrToInt(base, start->getType())),
        start);
  Value *before = measure(ir, step->getPointerOperand(), base, start);
  unsigned size =
      step->getDataLayout().getTypeAllocSize(step->getSourceElementType());
  Value *index = ir.CreateSExtOrTrunc(step->getOperand(1), start->getType());
  return ir.CreateAdd(before, ir.CreateMul(index, ir.getInt32(size)));
}

/// A buffer takes offsets of 32 bits. Past its end a load gives zero and a
/// store does nothing, which is how lanes are masked off.
Values Instructions::locateInBuffer(const GlobalAccess &access) {
  constexpr unsigned kBufferAddressSpace = 8;
  constexpr uint32_t kCdnaFlags = 0x27000, kRdnaFlags = 0x31027000;
  uint32_t size = 2 * chip.nearBytes;
  Value *buffer = ir.CreateIntrinsic(
      ir.getPtrTy(kBufferAddressSpace), Intrinsic::amdgcn_make_buffer_rsrc,
      {ir.CreatePtrAdd(access.base, ir.getInt64(-int64_t(chip.nearBytes))),
       ir.getInt16(0), ir.getInt64(size),
       ir.getInt32(isRdna(chip) ? kRdnaFlags : kCdnaFlags)});
  Value *offset =
      measure(ir, access.pointer, access.base, ir.getInt32(chip.nearBytes));
  if (access.mask)
    offset = ir.CreateSelect(access.mask, offset, ir.getInt32(size));
  return {buffer, offset, ir.getInt32(0), ir.getInt32(0)};
}

/// A branch per load would make each wait for the last. Lanes that are masked
/// off read zeros instead.
Value *Instructions::getPointerOrZeros(const GlobalAccess &access) {
  Value *pointer = access.pointer;
  if (access.mask) {
    constexpr StringRef kName = "tegula.zeros";
    auto *bytes = ArrayType::get(ir.getInt8Ty(), kWidestAccess);
    GlobalVariable *zeros = getModule().getOrInsertGlobal(kName, bytes, [&] {
      return new GlobalVariable(
          getModule(), bytes, true, GlobalValue::PrivateLinkage,
          Constant::getNullValue(bytes), kName, nullptr,
          GlobalValue::NotThreadLocal, kGlobalAddressSpace);
    });
    zeros->setAlignment(Align(kWidestAccess));
    pointer = ir.CreateSelect(access.mask, pointer, zeros);
  }
  return pointer;
}

void Instructions::loadToLds(const GlobalAccess &from, Value *to,
                             unsigned bytes, Value *active) {
  hasLoadedToLds = true;
  Value *size = ir.getInt32(bytes), *zero = ir.getInt32(0);
  when(active, [&] {
    if (goesThroughBuffer(from)) {
      Values place = locateInBuffer(from);
      ir.CreateIntrinsic(Intrinsic::amdgcn_raw_ptr_buffer_load_lds,
                         {place[0], to, size, place[1], zero, zero, zero});
    } else {
      ir.CreateIntrinsic(Intrinsic::amdgcn_global_load_lds,
                         {getPointerOrZeros(from), to, size, zero, zero});
    }
    return nullptr;
  });
}

Values Instructions::load(const GlobalAccess &access, ValueList fill) {
  Value *otherwise = join(ir, fill);
  Type *type = otherwise->getType();
  Value *loaded = nullptr;
  if (goesThroughBuffer(access))
    loaded = ir.CreateIntrinsic(type, Intrinsic::amdgcn_raw_ptr_buffer_load,
                                locateInBuffer(access));
  else
    loaded = applyHints(
        ir.CreateAlignedLoad(type, getPointerOrZeros(access), getSize(type)),
        access);
  auto *constant = dyn_cast<Constant>(otherwise);
  if (!access.mask || (constant && constant->isNullValue()))
    return split(ir, loaded);
  return split(ir, ir.CreateSelect(access.mask, loaded, otherwise));
}

void Instructions::store(const GlobalAccess &access, ValueList words) {
  Value *value = join(ir, words);
  if (goesThroughBuffer(access)) {
    Values arguments = {value};
    arguments.append(locateInBuffer(access));
    ir.CreateIntrinsic(ir.getVoidTy(), Intrinsic::amdgcn_raw_ptr_buffer_store,
                       arguments);
    return;
  }
  when(access.mask, [&] {
    applyHints(
        ir.CreateAlignedStore(value, access.pointer, getSize(value->getType())),
        access);
    return nullptr;
  });
}

static AtomicRMWInst::BinOp getOperation(tile::AtomicKind kind, Type *type) {
  using enum tile::AtomicKind;
  switch (kind) {
  case Add:
    return type->isFPOrFPVectorTy() ? AtomicRMWInst::FAdd : AtomicRMWInst::Add;
  case Max:
    return AtomicRMWInst::Max;
  case Min:
    return AtomicRMWInst::Min;
  case UMax:
    return AtomicRMWInst::UMax;
  case UMin:
    return AtomicRMWInst::UMin;
  case And:
    return AtomicRMWInst::And;
  case Or:
    return AtomicRMWInst::Or;
  case Xor:
    return AtomicRMWInst::Xor;
  default:
    return AtomicRMWInst::Xchg;
  }
}

Values Instructions::update(tile::AtomicOp op, tile::Ordering ordering,
                            const GlobalAccess &access, ValueList elements,
                            Value *expected) {
  constexpr AtomicOrdering kOrderings[] = {
      AtomicOrdering::Monotonic, AtomicOrdering::Acquire,
      AtomicOrdering::Release, AtomicOrdering::AcquireRelease};
  AtomicOrdering order = kOrderings[static_cast<unsigned>(ordering)];
  SyncScope::ID scope = getScope(op.getScope());
  Align size(tile::getElementBytes(op.getType()));
  auto exchangeIfEqual = [&]() -> Value * {
    Value *outcome = ir.CreateAtomicCmpXchg(
        access.pointer, packWords(ir, expected)[0], packWords(ir, elements)[0],
        {}, order, AtomicCmpXchgInst::getStrongestFailureOrdering(order),
        scope);
    return unpackWords(ir, ir.CreateExtractValue(outcome, 0),
                       expected->getType())[0];
  };
  auto modify = [&]() -> Value * {
    Value *operand = join(ir, elements);
    Type *type = operand->getType();
    if (op.getKind() == tile::AtomicKind::Load) {
      LoadInst *load = ir.CreateAlignedLoad(type, access.pointer, size);
      load->setAtomic(order, scope);
      return load;
    }
    if (op.getKind() == tile::AtomicKind::Store) {
      ir.CreateAlignedStore(operand, access.pointer, size)
          ->setAtomic(order, scope);
      return Constant::getNullValue(type);
    }
    AtomicRMWInst *atomic =
        ir.CreateAtomicRMW(getOperation(op.getKind(), type), access.pointer,
                           operand, {}, order, scope);
    // Or else LLVM prepares for the host's memory, with a loop of exchanges.
    // gfx90a's float atomics need that loop: they drop updates of such memory.
    if (op.getScope() != tile::Scope::System &&
        (chip.generation != kCdna2 || !type->isFPOrFPVectorTy()))
      for (StringRef promise :
           {"amdgpu.no.fine.grained.memory", "amdgpu.ignore.denormal.mode"})
        atomic->setMetadata(promise, MDNode::get(ir.getContext(), {}));
    return atomic;
  };
  return split(ir, expected ? when(access.mask, exchangeIfEqual)
                            : when(access.mask, modify));
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

Values Instructions::convertPair(ValueList pair, mlir::Type from, mlir::Type to,
                                 bool towardZero) {
  auto narrow = cast<mlir::FloatType>(from.isFloat(8) ? from : to);
  bool isNative =
      chip.generation == kCdna3
          ? isa<mlir::Float8E4M3FNUZType, mlir::Float8E5M2FNUZType>(narrow)
          : is_contained({kCdna4, kRdna4}, chip.generation) &&
                isa<mlir::Float8E4M3FNType, mlir::Float8E5M2Type>(narrow);
  if (!isNative || towardZero)
    return {};
  bool isE5M2 = narrow.getFPMantissaWidth() == 3;
  auto *singles = FixedVectorType::get(ir.getFloatTy(), 2);
  if (narrow == from) {
    Value *wide = ir.CreateIntrinsic(
        isE5M2 ? Intrinsic::amdgcn_cvt_pk_f32_bf8
               : Intrinsic::amdgcn_cvt_pk_f32_fp8,
        {ir.CreateZExt(packWords(ir, pair)[0], ir.getInt32Ty()),
         ir.getFalse()});
    Type *type = Type::getFloatingPointTy(
        ir.getContext(), cast<mlir::FloatType>(to).getFloatSemantics());
    return unpackVector(ir,
                        ir.CreateFPCast(wide, singles->getWithNewType(type)));
  }

  // The instruction overflows where the language saturates.
  double largest =
      APFloat::getLargest(narrow.getFloatSemantics()).convertToDouble();
  Values arguments;
  for (Value *value : pair) {
    value = ir.CreateFPCast(value, ir.getFloatTy());
    Value *clamped =
        ir.CreateIntrinsic(ir.getFloatTy(), Intrinsic::amdgcn_fmed3,
                           {value, ConstantFP::get(ir.getFloatTy(), -largest),
                            ConstantFP::get(ir.getFloatTy(), largest)});
    arguments.push_back(
        ir.CreateSelect(ir.CreateFCmpUNO(value, value), value, clamped));
  }
  arguments.append({ir.getInt32(0), ir.getFalse()});
  Value *word = ir.CreateIntrinsic(isE5M2 ? Intrinsic::amdgcn_cvt_pk_bf8_f32
                                          : Intrinsic::amdgcn_cvt_pk_fp8_f32,
                                   arguments);
  return unpackWords(ir, ir.CreateTrunc(word, ir.getInt16Ty()), ir.getInt8Ty());
}

Value *Instructions::callInstruction(StringRef name, ValueList operands) {
  if (!chip.decodesPairs || !name.consume_front("decode_pair_") ||
      operands.size() != 2 || !operands[0]->getType()->isIntegerTy(8) ||
      !operands[1]->getType()->isFloatTy())
    return nullptr;
  // The instruction takes any byte of a word, such as the one that it came in.
  Value *word = operands[0];
  uint64_t byte = 0;
  Value *whole = nullptr;
  using namespace PatternMatch;
  if (match(word,
            m_ExtractElt(m_BitCast(m_Value(whole)), m_ConstantInt(byte))) &&
      whole->getType()->isIntegerTy(32))
    word = whole;
  else
    byte = 0;
  return ir.CreateBitCast(
      ir.CreateIntrinsic(name == "f16"
                             ? Intrinsic::amdgcn_cvt_scalef32_pk_f16_fp4
                             : Intrinsic::amdgcn_cvt_scalef32_pk_bf16_fp4,
                         {ir.CreateZExt(word, ir.getInt32Ty()), operands[1],
                          ir.getInt32(byte)}),
      ir.getInt32Ty());
}

Value *Instructions::approximate(StringRef name, ValueList operands) {
  constexpr float kUnitsInLastPlace = 2.5;
  if (name == "div")
    return ir.CreateFDiv(
        operands[0], operands[1], "",
        MDBuilder(ir.getContext()).createFPMath(kUnitsInLastPlace));
  Intrinsic::ID id = StringSwitch<Intrinsic::ID>(name)
                         .Case("exp2", Intrinsic::amdgcn_exp2)
                         .Case("subnormal_exp2", Intrinsic::exp2)
                         .Case("sqrt", Intrinsic::amdgcn_sqrt)
                         .Case("rsqrt", Intrinsic::amdgcn_rsq)
                         .Case("rcp", Intrinsic::amdgcn_rcp)
                         .Default(Intrinsic::not_intrinsic);
  return id ? ir.CreateIntrinsic(ir.getFloatTy(), id, operands) : nullptr;
}

//===----------------------------------------------------------------------===//
// Reporting
//===----------------------------------------------------------------------===//

Value *Instructions::callLibrary(StringRef name, ValueList arguments) {
  auto *type = FunctionType::get(
      ir.getInt64Ty(), map_to_vector(arguments, std::mem_fn(&Value::getType)),
      false);
  return ir.CreateCall(getModule().getOrInsertFunction(name, type), arguments);
}

/// ockl passes a message to the host in parts, and marks the last.
void Instructions::send(Value *message, StringRef format, ValueList arguments) {
  constexpr size_t kArgumentsPerPart = 7;
  Value *text = ir.CreateAddrSpaceCast(
      ir.CreateGlobalString(format, "text", kConstantAddressSpace),
      ir.getPtrTy());
  message = callLibrary("__ockl_printf_append_string_n",
                        {message, text, ir.getInt64(format.size() + 1),
                         ir.getInt32(arguments.empty())});
  while (!arguments.empty()) {
    size_t count = std::min(arguments.size(), kArgumentsPerPart);
    Values part = {message, ir.getInt32(count)};
    for (Value *argument : arguments.take_front(count))
      part.push_back(
          ir.CreateZExt(packWords(ir, argument)[0], ir.getInt64Ty()));
    part.append(kArgumentsPerPart - count, ir.getInt64(0));
    arguments = arguments.drop_front(count);
    part.push_back(ir.getInt32(arguments.empty()));
    message = callLibrary("__ockl_printf_append_args", part);
  }
}

void Instructions::fail(StringRef message, StringRef file, unsigned line) {
  std::string format;
  for (char character :
       formatv("{0}:{1}: assertion failed: {2}\n", file, line, message).str())
    format.append(character == '%' ? 2 : 1, character);
  send(callLibrary("__ockl_fprintf_stderr_begin", {}), format, {});
  ir.CreateIntrinsic(Intrinsic::trap, {});
}

std::unique_ptr<InstructionSet> amd::createInstructionSet(const Chip &chip,
                                                          IRBuilderBase &ir) {
  return std::make_unique<Instructions>(chip, ir);
}
