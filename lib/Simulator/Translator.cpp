#include "Translator.h"

#include "Markers.h"

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;
using namespace tegula::simulator;

/// Inlines every call, callees first. `path` leads here from the kernel.
static void inlineCalls(Function &function, const Vendor &vendor,
                        SmallVector<CallBase *> path = {}) {
  SmallVector<CallBase *> calls;
  for (Instruction &instruction : instructions(function))
    if (auto *call = dyn_cast<CallBase>(&instruction))
      if (Function *callee = call->getCalledFunction();
          callee && !callee->isDeclaration() && !vendor.emulates(*callee))
        calls.push_back(call);
  for (CallBase *call : calls) {
    Function *callee = call->getCalledFunction();
    path.push_back(call);
    auto refuse = [&](StringRef reason) {
      throw Fault{describeAt(path.front(), "error",
                             "the simulator cannot run '" +
                                 callee->getName().str() +
                                 "': " + reason.str())};
    };
    if (any_of(path, [&](CallBase *at) { return at->getFunction() == callee; }))
      refuse("it is recursive\nhelp: write it as a loop, or run it on a GPU");
    inlineCalls(*callee, vendor, path);
    InlineFunctionInfo info;
    if (InlineResult result = InlineFunction(*call, info); !result.isSuccess())
      refuse(result.getFailureReason());
    path.pop_back();
  }
}

/// Back ends fuse a product into the sum that alone uses it, where both allow.
/// That changes results, so it is done here too.
static void fuseProducts(Function &kernel) {
  for (Instruction &sum : make_early_inc_range(instructions(kernel))) {
    bool subtracts = sum.getOpcode() == Instruction::FSub;
    if ((!subtracts && sum.getOpcode() != Instruction::FAdd) ||
        !sum.hasAllowContract())
      continue;
    for (unsigned side : {0, 1}) {
      auto *product = dyn_cast<Instruction>(sum.getOperand(side));
      if (!product || product->getOpcode() != Instruction::FMul ||
          !product->hasAllowContract() || !product->hasOneUse() ||
          product->getParent() != sum.getParent())
        continue;
      IRBuilder<> builder(&sum);
      Value *factor = product->getOperand(0),
            *addend = sum.getOperand(1 - side);
      if (subtracts) {
        Value *&negated = side ? factor : addend;
        negated = builder.CreateFNeg(negated);
      }
      sum.replaceAllUsesWith(
          builder.CreateFMA(factor, product->getOperand(1), addend));
      sum.eraseFromParent();
      product->eraseFromParent();
      break;
    }
  }
}

/// For each instruction, the values that are dead after it. Registers are
/// reused, which keeps a warp's state small enough for the host's cache.
static DenseMap<const Instruction *, SmallVector<const Value *, 2>>
findLastUses(ArrayRef<BasicBlock *> blocks) {
  std::vector<const Instruction *> order;
  DenseMap<const Instruction *, unsigned> position;
  for (const BasicBlock *block : blocks)
    for (const Instruction &instruction : *block) {
      position[&instruction] = order.size();
      order.push_back(&instruction);
    }
  auto endOf = [&](const BasicBlock *block) {
    return position.lookup(block->getTerminator());
  };
  std::vector<std::pair<unsigned, unsigned>> loops;
  for (const BasicBlock *block : blocks)
    for (const BasicBlock *target : successors(block))
      if (unsigned start = position[&target->front()]; start <= endOf(block))
        loops.emplace_back(start, endOf(block));
  llvm::sort(loops);

  DenseMap<const Instruction *, SmallVector<const Value *, 2>> lastUses;
  for (auto [definition, value] : enumerate(order)) {
    unsigned last = definition;
    for (const Use &use : value->uses()) {
      auto *phi = dyn_cast<PHINode>(use.getUser());
      last = std::max(last,
                      phi ? endOf(phi->getIncomingBlock(use))
                          : position.lookup(cast<Instruction>(use.getUser())));
    }
    if (auto *phi = dyn_cast<PHINode>(value))
      for (const BasicBlock *source : phi->blocks())
        last = std::max(last, endOf(source));
    // What a loop uses from before it must survive all of it.
    for (auto [start, end] : loops)
      if (definition < start && start <= last)
        last = std::max(last, end);
    lastUses[order[last]].push_back(value);
  }
  return lastUses;
}

Translator::Translator(Program &program, Function &kernel, Vendor &vendor)
    : Builder(program), kernel(kernel), vendor(vendor),
      layout(kernel.getDataLayout()) {
  program.lanes = vendor.getLanes();
}

void Translator::translate() {
  inlineCalls(kernel, vendor);
  fuseProducts(kernel);
  vendor.prepare(kernel);
  auto blocks = to_vector(ReversePostOrderTraversal<Function *>(&kernel));
  auto lastUses = findLastUses(blocks);
  loops.emplace(kernel);
  for (const BasicBlock *block : blocks)
    labels[block] = newLabel();

  startSite(kernel.front().front());
  layOutVariables();
  bindParameters();
  for (const BasicBlock *block : blocks) {
    place(labels[block]);
    for (const Instruction &instruction : *block) {
      startSite(instruction);
      if (instruction.isTerminator())
        translateTerminator(instruction);
      else if (!isa<PHINode>(instruction))
        bind(&instruction, translateOperator(cast<Operator>(instruction)));
      for (const Value *dead : lastUses.lookup(&instruction))
        release(std::exchange(values[dead], {}));
    }
  }
}

void Translator::layOutVariables() {
  SmallVector<const GlobalVariable *> dynamic, initialized;
  for (const GlobalVariable &variable : kernel.getParent()->globals()) {
    uint64_t size = layout.getTypeAllocSize(variable.getValueType());
    Align alignment = layout.getPreferredAlign(&variable);
    if (getRegionOfSpace(variable.getAddressSpace()) != Region::Shared) {
      if (!variable.hasInitializer() || variable.getName().starts_with("llvm."))
        continue;
      variables[&variable] = alignTo(program.data.size(), alignment);
      program.data.resize(variables[&variable] + size);
      initialized.push_back(&variable);
    } else if (variable.isDeclaration()) {
      dynamic.push_back(&variable);
    } else {
      variables[&variable] = alignTo(program.staticSharedBytes, alignment);
      program.staticSharedBytes = variables[&variable] + size;
    }
  }
  for (const GlobalVariable *variable : dynamic)
    program.staticSharedBytes =
        alignTo(program.staticSharedBytes, layout.getPreferredAlign(variable));
  for (const GlobalVariable *variable : dynamic)
    variables[variable] = program.staticSharedBytes;
  for (const GlobalVariable *variable : initialized)
    initialize(variable->getInitializer(), variables[variable]);
}

void Translator::initialize(const Constant *constant, size_t offset) {
  Type *type = constant->getType();
  if (constant->isNullValue() || isa<UndefValue>(constant))
    return;
  if (auto *structure = dyn_cast<StructType>(type)) {
    for (auto [index, member] :
         enumerate(layout.getStructLayout(structure)->getMemberOffsets()))
      initialize(constant->getAggregateElement(index), offset + member);
  } else if (type->isArrayTy() || type->isVectorTy()) {
    for (unsigned i = 0; Constant *element = constant->getAggregateElement(i);
         ++i)
      initialize(element,
                 offset + i * layout.getTypeAllocSize(element->getType()));
  } else {
    std::optional<uint64_t> bits = getConstant(getScalar(constant));
    if (!bits || getWidth(type) > 64)
      refuse("a module whose variables have such initial values");
    std::memcpy(&program.data[offset], &*bits, layout.getTypeStoreSize(type));
  }
}

void Translator::bindParameters() {
  for (const Argument &argument : kernel.args()) {
    uint64_t mask = lowBits(getWidth(argument.getType()));
    bind(&argument, {computeWith([mask, index = argument.getArgNo()](Warp &warp,
                                                                     unsigned) {
      return warp.launch.parameters[index] & mask;
    })});
  }
}

unsigned Translator::getWidth(Type *type) const {
  return layout.getTypeSizeInBits(type->getScalarType());
}

Widths Translator::getWidths(Type *type) const {
  Widths widths;
  if (auto *vector = dyn_cast<FixedVectorType>(type)) {
    Widths element = getWidths(vector->getElementType());
    for (unsigned i = 0; i < vector->getNumElements(); ++i)
      widths.append(element);
  } else if (type->isAggregateType()) {
    for (uint64_t i = 0;
         Type *member = ExtractValueInst::getIndexedType(type, i); ++i)
      widths.append(getWidths(member));
  } else if (type->isSized()) {
    for (int left = getWidth(type); left > 0; left -= 64)
      widths.push_back(std::min(left, 64));
  }
  return widths;
}

void Translator::bind(const Value *value, const Registers &registers) {
  retain(registers);
  values[value] = registers;
}

Registers Translator::get(const Value *value) {
  if (auto *constant = dyn_cast<Constant>(value))
    return getConstantValue(constant);
  return values.lookup(value);
}

Registers Translator::getConstantValue(const Constant *value) {
  Type *type = value->getType();
  Registers registers;
  if (isa<ConstantExpr>(value))
    return translateOperator(*cast<Operator>(value));
  if (isa<UndefValue>(value) || value->isNullValue()) {
    // All ones makes an undefined float a NaN.
    for (unsigned width : getWidths(type))
      registers.push_back(
          constant(isa<UndefValue>(value) ? lowBits(width) : 0));
  } else if (type->isAggregateType() || type->isVectorTy()) {
    size_t count = getWidths(type).size();
    for (unsigned i = 0; registers.size() < count; ++i)
      registers.append(get(value->getAggregateElement(i)));
  } else if (isa<ConstantInt, ConstantFP>(value)) {
    APInt bits = isa<ConstantInt>(value)
                     ? cast<ConstantInt>(value)->getValue()
                     : cast<ConstantFP>(value)->getValue().bitcastToAPInt();
    for (uint64_t word : ArrayRef(bits.getRawData(), bits.getNumWords()))
      registers.push_back(constant(word));
  } else if (auto variable = variables.find(dyn_cast<GlobalVariable>(value));
             variable != variables.end()) {
    uint64_t offset = variable->second;
    if (getRegionOfSpace(type->getPointerAddressSpace()) == Region::Shared)
      return {computeWith([=](Warp &warp, unsigned) {
        return warp.block.getSharedBase() + offset;
      })};
    return {
        constant(makeAddress(Region::Data, offset) & lowBits(getWidth(type)))};
  } else {
    refuse("code that takes the address of `" + value->getName() + "`");
  }
  return registers;
}

void Translator::takeEdge(const BasicBlock *from, const BasicBlock *to,
                          std::optional<Guard> condition) {
  Registers sources, targets, steering;
  SmallVector<uint64_t> steers;
  for (const PHINode &phi : to->phis()) {
    if (!values.contains(&phi))
      bind(&phi, newRegisters(getWidths(phi.getType()).size()));
    sources.append(get(phi.getIncomingValueForBlock(from)));
    targets.append(values[&phi]);
    steers.resize(targets.size(), loops->steers(phi) ? UINT64_MAX : 0);
    if (loops->steers(phi))
      steering.append(values[&phi]);
  }
  // All phis change at once.
  SmallDenseSet<Register, 16> overwritten(targets.begin(), targets.end());
  for (auto [source, target] : zip(sources, targets))
    if (source != target && overwritten.contains(source))
      source = compute([](uint64_t value) { return value; }, source);

  guard = condition;
  emit([sources, targets, steers, steering, label = labels[to],
        repeated = loops->findRepeated(from, to),
        left = loops->findLeft(from, to)](Warp &warp) {
    uint64_t changes = 0;
    for (auto [source, target, mask] : zip(sources, targets, steers)) {
      const uint64_t *in = warp[source];
      uint64_t *out = warp[target];
      for (unsigned lane : warp.lanes()) {
        changes |= (out[lane] ^ in[lane]) & mask;
        out[lane] = in[lane];
      }
    }
    bool hasAdvanced = changes != 0;
    if (warp.launch.program.isOrderSensitive) {
      Cycles &cycles = warp.get<Cycles>();
      cycles.noteLeaving(left);
      if (repeated)
        cycles.noteIteration(warp, repeated, steering);
      hasAdvanced &= !cycles.isCaught(warp);
    }
    warp.jump(label, hasAdvanced);
  });
  guard.reset();
}

void Translator::translateTerminator(const Instruction &terminator) {
  const BasicBlock *block = terminator.getParent();
  if (auto *branch = dyn_cast<BranchInst>(&terminator)) {
    if (branch->isConditional())
      takeEdge(block, branch->getSuccessor(0),
               Guard{getScalar(branch->getCondition())});
    takeEdge(block, branch->getSuccessor(branch->isConditional()));
  } else if (auto *choice = dyn_cast<SwitchInst>(&terminator)) {
    for (auto option : choice->cases())
      takeEdge(block, option.getCaseSuccessor(),
               Guard{compute(std::equal_to(), getScalar(choice->getCondition()),
                             getScalar(option.getCaseValue()))});
    takeEdge(block, choice->getDefaultDest());
  } else if (isa<ReturnInst>(terminator)) {
    emit([](Warp &warp) { warp.exit(); });
  } else if (isa<UnreachableInst>(terminator)) {
    emit([](Warp &warp) {
      warp.fail("reached code that the compiler took to be unreachable; "
                "is an assumption false?");
    });
  } else {
    refuse(Twine("`") + terminator.getOpcodeName() + "`");
  }
}

/// Moving elements between vectors and structures only renames registers.
Registers Translator::translateRearrangement(const Operator &op) {
  const Value *whole = op.getOperand(0);
  auto offsetOf = [&](ArrayRef<unsigned> path) {
    size_t offset = 0;
    Type *type = whole->getType();
    for (unsigned index : path) {
      for (unsigned i = 0; i < index; ++i)
        offset += getWidths(ExtractValueInst::getIndexedType(type, i)).size();
      type = ExtractValueInst::getIndexedType(type, index);
    }
    return offset;
  };
  Registers all = get(whole);
  if (auto *extract = dyn_cast<ExtractValueInst>(&op))
    return Registers(ArrayRef(all).slice(offsetOf(extract->getIndices()),
                                         getWidths(op.getType()).size()));
  if (auto *insert = dyn_cast<InsertValueInst>(&op)) {
    copy(get(op.getOperand(1)), all.begin() + offsetOf(insert->getIndices()));
    return all;
  }

  size_t words = divideCeil(getWidth(whole->getType()), 64);
  size_t count = all.size() / words;
  auto element = [&](size_t i) {
    return MutableArrayRef(all).slice(
        std::min(i, all.size() / words - 1) * words, words);
  };
  if (auto *shuffle = dyn_cast<ShuffleVectorInst>(&op)) {
    all.append(get(op.getOperand(1)));
    Registers result;
    for (int index : shuffle->getShuffleMask())
      append_range(result, element(std::max(index, 0)));
    return result;
  }
  bool extracts = op.getOpcode() == Instruction::ExtractElement;
  Register index = getScalar(op.getOperand(extracts ? 1 : 2));
  std::optional<uint64_t> known = getConstant(index);
  Registers part =
      extracts ? Registers(element(known.value_or(0))) : get(op.getOperand(1));
  if (known && !extracts)
    copy(part, element(*known).begin());
  for (size_t i = 0; !known && i < count; ++i) {
    Register isHere = compute(std::equal_to(), index, constant(i));
    for (auto [inVector, inPart] : zip(element(i), part))
      (extracts ? inPart : inVector) = extracts
                                           ? select(isHere, inVector, inPart)
                                           : select(isHere, inPart, inVector);
  }
  return extracts ? part : all;
}

Registers Translator::translateOperator(const Operator &op) {
  switch (op.getOpcode()) {
  case Instruction::ExtractValue:
  case Instruction::InsertValue:
  case Instruction::ExtractElement:
  case Instruction::InsertElement:
  case Instruction::ShuffleVector:
    return translateRearrangement(op);
  case Instruction::Freeze:
    return get(op.getOperand(0));
  case Instruction::BitCast:
    return repack(get(op.getOperand(0)), getWidths(op.getOperand(0)->getType()),
                  getWidths(op.getType()));
  case Instruction::Select: {
    Registers conditions = get(op.getOperand(0)),
              results = get(op.getOperand(1));
    Registers others = get(op.getOperand(2));
    for (auto [i, result] : enumerate(results))
      result = select(conditions[i * conditions.size() / results.size()],
                      result, others[i]);
    // This is where a constant NaN comes in.
    if (op.getType()->isFPOrFPVectorTy())
      for (Register result : results)
        traceNans(result, getFormat(op.getType()), {result},
                  getFormat(op.getType()));
    return results;
  }
  case Instruction::GetElementPtr:
    return translateGetElementPtr(cast<GEPOperator>(op));
  case Instruction::AddrSpaceCast:
  case Instruction::PtrToInt:
  case Instruction::PtrToAddr:
  case Instruction::IntToPtr:
    return map_to_vector<4>(get(op.getOperand(0)), [&](Register pointer) {
      return translateAddressCast(pointer, op.getOperand(0)->getType(),
                                  op.getType());
    });
  case Instruction::Alloca:
    return translateAlloca(cast<AllocaInst>(op));
  case Instruction::Load:
  case Instruction::Store:
  case Instruction::AtomicRMW:
  case Instruction::AtomicCmpXchg:
  case Instruction::Fence:
    return translateMemoryAccess(cast<Instruction>(op));
  case Instruction::Call:
    if (translateMarker(*this, cast<CallInst>(op)))
      return {};
    if (std::optional<Registers> results =
            translateIntrinsic(cast<CallInst>(op)))
      return *results;
    return vendor.translateCall(*this, cast<CallInst>(op));
  default:
    return translateArithmetic(op);
  }
}
