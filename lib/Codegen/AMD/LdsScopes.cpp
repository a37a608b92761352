// LLVM has every access to LDS wait for all the loads to LDS that may alias it,
// which would include those for the next iteration. A kernel has waits of its
// own, so the two kinds get alias scopes that keep them apart.

#include "AMD.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/Support/AMDGPUAddrSpace.h"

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

void tegula::codegen::amd::separateLdsLoads(Function &kernel) {
  if (none_of(instructions(kernel), loadsToLds))
    return;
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
