#include "WgmmaRegisters.h"

#include "llvm/IR/CFG.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace tegula::simulator::nvidia {

static const InlineAsm *getAssembly(const Value *value) {
  auto *call = dyn_cast<CallInst>(value);
  return call ? dyn_cast<InlineAsm>(call->getCalledOperand()) : nullptr;
}

static bool runs(const Value *value, StringRef opcode) {
  if (const InlineAsm *assembly = getAssembly(value))
    return assembly->getAsmString().contains(opcode);
  auto *call = dyn_cast<CallInst>(value);
  return call && call->getCalledOperand()->getName().contains(opcode);
}

static bool isMultiply(const Value *value) {
  return runs(value, "wgmma.mma_async");
}

/// Whether it is assembly that hands on its tied operands without touching them
/// as ordinary code does: a `wgmma`, its fence or wait, or no code at all.
static bool pinsOperands(const Value *value) {
  const InlineAsm *assembly = getAssembly(value);
  return assembly &&
         (runs(value, "wgmma.") || !assembly->getAsmString().contains(';'));
}

/// Which of the arguments of inline assembly are tied to a result.
static SmallVector<bool> findTiedArguments(const Value *call) {
  SmallVector<bool> tied;
  for (auto &constraint : getAssembly(call)->ParseConstraints())
    if (constraint.Type == InlineAsm::isInput)
      tied.push_back(isDigit(constraint.Codes[0][0]));
  return tied;
}

static bool onlyRenames(const Value *value) {
  if (auto *cast = dyn_cast<BitCastInst>(value))
    return !cast->getSrcTy()->isVectorTy() && !cast->getDestTy()->isVectorTy();
  return isa<PHINode, ExtractValueInst, InsertValueInst, FreezeInst>(value);
}

static void insertAssembly(Instruction *before, const Twine &text,
                           Use *operand = nullptr) {
  IRBuilder<> builder(before);
  SmallVector<Value *, 1> arguments;
  SmallVector<Type *, 1> types;
  if (operand) {
    arguments.push_back(operand->get());
    types.push_back(operand->get()->getType());
  }
  auto *type =
      FunctionType::get(operand ? types[0] : builder.getVoidTy(), types,
                        /*isVarArg=*/false);
  Value *result = builder.CreateCall(
      InlineAsm::get(type, text.str(), operand ? "=r,r" : "", true), arguments);
  if (operand)
    operand->set(result);
}

static void guardAccumulatorUses(ArrayRef<CallInst *> multiplies) {
  SetVector<Value *> carriers(multiplies.begin(), multiplies.end());
  DenseMap<Value *, SmallVector<bool>> tied;
  SmallVector<Use *> ordinaryUses;
  for (size_t i = 0; i < carriers.size(); ++i) {
    for (Use &use : carriers[i]->uses()) {
      User *user = use.getUser();
      if (pinsOperands(user) && !tied.contains(user))
        tied[user] = findTiedArguments(user);
      if (onlyRenames(user) ||
          (tied.contains(user) && tied[user][use.getOperandNo()]))
        carriers.insert(user);
      // A wait may pin other values too, of which only narrow ones are marked.
      else if (use->getType()->getPrimitiveSizeInBits() == 32)
        ordinaryUses.push_back(&use);
    }
  }
  for (Use *use : ordinaryUses)
    insertAssembly(cast<Instruction>(use->getUser()),
                   kUseAccumulator + " $0, $1;", use);
}

namespace {

/// Walks back from a `wgmma` along every path, up to a fence.
class FenceSearch {
public:
  /// Whether it meets the kernel's start, or code that computes an operand.
  bool isUnfenced(const CallInst *multiply) {
    Values operands;
    // Descriptors and predicates are not among the registers in question.
    for (const Value *argument : multiply->args())
      if (argument->getType()->getPrimitiveSizeInBits() == 32 &&
          !isPredicate(multiply, argument))
        operands.insert(argument);
    overwrites = !is_contained(findTiedArguments(multiply), true);
    worklist.emplace_back(multiply, operands);
    while (!worklist.empty()) {
      auto [from, values] = worklist.pop_back_val();
      if (meetsWriter(from, values))
        return true;
    }
    return false;
  }

private:
  using Values = SmallPtrSet<const Value *, 16>;

  /// Whether the text compares the argument, to make `scale-d` of it.
  static bool isPredicate(const CallInst *multiply, const Value *argument) {
    StringRef text = getAssembly(multiply)->getAsmString();
    StringRef operand =
        text.split("setp").second.split(';').first.split('$').second;
    Type *type = multiply->getType();
    unsigned number = 0,
             results = type->isStructTy() ? type->getStructNumElements() : 1;
    return !operand.consumeInteger(10, number) &&
           number - results < multiply->arg_size() &&
           multiply->getArgOperand(number - results) == argument;
  }

  bool meetsWriter(const Instruction *from, Values &values) {
    const BasicBlock *block = from->getParent();
    for (const Instruction *at = from->getPrevNode(); at && !isa<PHINode>(at);
         at = at->getPrevNode()) {
      if (runs(at, "wgmma.fence"))
        return false;
      if (overwrites && runs(at, "wgmma.wait_group"))
        return true;
      if (!values.erase(at) || isMultiply(at))
        continue;
      if (!onlyRenames(at) && !pinsOperands(at) &&
          !isa<BitCastInst, InsertElementInst, ExtractElementInst,
               ShuffleVectorInst>(at))
        return true;
      values.insert_range(at->operand_values());
    }
    for (const BasicBlock *source : predecessors(block)) {
      if (!edges.insert({source, block}).second)
        continue;
      Values earlier;
      for (const Value *value : values)
        earlier.insert(value->DoPHITranslation(block, source));
      worklist.emplace_back(source->getTerminator(), earlier);
    }
    return block->isEntryBlock();
  }

  /// If so, its results may take registers that a wait has let threads read.
  bool overwrites = false;
  SmallVector<std::pair<const Instruction *, Values>, 2> worklist;
  DenseSet<std::pair<const BasicBlock *, const BasicBlock *>> edges;
};

} // namespace

void checkWgmmaRegisters(Function &kernel) {
  SmallVector<CallInst *> multiplies;
  for (Instruction &instruction : instructions(kernel))
    if (getAssembly(&instruction) && isMultiply(&instruction))
      multiplies.push_back(cast<CallInst>(&instruction));
  for (CallInst *multiply : multiplies)
    if (!runs(multiply, "wgmma.fence") && FenceSearch().isUnfenced(multiply))
      insertAssembly(multiply, kReportMissingFence + ";");
  guardAccumulatorUses(multiplies);
}

} // namespace tegula::simulator::nvidia
