// Prepares loads straight to LDS for LLVM's back end.

#include "AMD.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/Support/AMDGPUAddrSpace.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

static bool loadsToLds(const Instruction &instruction) {
  const auto *call = dyn_cast<IntrinsicInst>(&instruction);
  return call && is_contained({Intrinsic::amdgcn_raw_ptr_buffer_load_lds,
                               Intrinsic::amdgcn_global_load_lds},
                              call->getIntrinsicID());
}

static bool isInLds(const Value *value) {
  return value->getType()->isPointerTy() &&
         value->getType()->getPointerAddressSpace() == AMDGPUAS::LOCAL_ADDRESS;
}

/// LLVM has every access to LDS wait for all the loads to LDS that may alias
/// it, which would include those for the next iteration. A kernel has waits of
/// its own, so the two kinds get alias scopes that keep them apart.
static void separateScopes(Function &kernel) {
  MDBuilder builder(kernel.getContext());
  MDNode *domain = builder.createAnonymousAliasScopeDomain();
  auto createScope = [&] {
    return MDNode::get(kernel.getContext(),
                       builder.createAnonymousAliasScope(domain));
  };
  MDNode *copies = createScope(), *others = createScope();
  for (Instruction &access : instructions(kernel)) {
    if (loadsToLds(access)) {
      access.setMetadata(LLVMContext::MD_alias_scope, copies);
    } else if (access.mayReadOrWriteMemory() &&
               any_of(access.operand_values(), isInLds)) {
      access.setMetadata(LLVMContext::MD_alias_scope, others);
      access.setMetadata(LLVMContext::MD_noalias, copies);
    }
  }
}

/// Sums an offset's invariant terms ahead of the loop, and hides them. Strength
/// reduction would split them, and so add twice for each load.
static void gatherInvariants(Use &offset, const Loop &loop) {
  auto *root = dyn_cast<Instruction>(offset.get());
  if (!root || !loop.contains(root) || !loop.getLoopPredecessor())
    return;
  if (isa<SelectInst>(root))
    return gatherInvariants(root->getOperandUse(1), loop);
  IRBuilder<> ahead(loop.getLoopPredecessor()->getTerminator()),
      within(cast<Instruction>(offset.getUser()));
  Value *fixed = nullptr, *moving = nullptr;
  for (SmallVector<Value *> terms = {root}; !terms.empty();) {
    Value *term = terms.pop_back_val();
    auto *sum = dyn_cast<BinaryOperator>(term);
    if (bool changed = false;
        loop.makeLoopInvariant(term, changed, &*ahead.GetInsertPoint()))
      fixed = fixed ? ahead.CreateAdd(fixed, term) : term;
    else if (sum && sum->getOpcode() == Instruction::Add && sum->hasOneUse())
      terms.append(sum->value_op_begin(), sum->value_op_end());
    else
      moving = moving ? within.CreateAdd(moving, term) : term;
  }
  if (fixed && moving) {
    offset.set(within.CreateAdd(ahead.CreateFreeze(fixed), moving));
    RecursivelyDeleteTriviallyDeadInstructions(root);
  }
}

void tegula::codegen::amd::prepareLdsLoads(Function &kernel) {
  constexpr unsigned kOffset = 3;
  if (none_of(instructions(kernel), loadsToLds))
    return;
  separateScopes(kernel);
  LoopInfo loops{DominatorTree(kernel)};
  for (Instruction &load : instructions(kernel))
    if (Loop *loop = loops.getLoopFor(load.getParent());
        loop && loadsToLds(load))
      gatherInvariants(load.getOperandUse(kOffset), *loop);
}
