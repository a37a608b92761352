// A kernel arrives unrolled, vectorised and scheduled, as long runs of scalar
// code. All that is left for LLVM is to inline library functions and to tidy
// up, which a few passes do in a fraction of the time that -O3 takes.

#include "AMD/AMD.h"
#include "Stages.h"

#include "tegula/Simulator/Markers.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar/SROA.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

/// Run on each library function before it is copied to its many calls.
constexpr StringRef kLibraryPasses =
    "sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,simplifycfg";

/// These hoist nothing out of loops: an address kept in a register for a whole
/// loop may cause a spill, and only ptxas knows when. Lowering marks the
/// kernels that are far from that.
constexpr StringRef kSharingPasses =
    "always-inline,globaldce,function(sroa,early-cse)";
constexpr StringRef kTidyingPasses =
    "function(instcombine<no-verify-fixpoint>,simplifycfg,adce)";

/// Libraries are written in C, where an overflow is undefined. In a kernel it
/// wraps, and must not take a mask or a store with it.
static void defineOverflows(Function &function) {
  for (Instruction &instruction : instructions(function)) {
    if (instruction.getType()->isIntOrIntVectorTy())
      instruction.dropPoisonGeneratingAnnotations();
    if (auto *call = dyn_cast<IntrinsicInst>(&instruction);
        call && is_contained({Intrinsic::abs, Intrinsic::ctlz, Intrinsic::cttz},
                             call->getIntrinsicID()))
      call->setArgOperand(1, ConstantInt::getFalse(function.getContext()));
  }
}

/// At each branch, LLVM visits every use of its condition. So once many have
/// tested the same one, the others get a copy that it cannot see through.
static void hideCommonConditions(Function &function) {
  constexpr unsigned kMostBranches = 64;
  DenseMap<Value *, unsigned> branches;
  for (BasicBlock &block : function) {
    auto *branch = dyn_cast<BranchInst>(block.getTerminator());
    if (!branch || !branch->isConditional() ||
        ++branches[branch->getCondition()] <= kMostBranches)
      continue;
    IRBuilder<> ir(branch);
    auto *type = FunctionType::get(ir.getInt1Ty(), ir.getInt1Ty(), false);
    branch->setCondition(
        ir.CreateCall(InlineAsm::get(type, "mov.pred $0, $1;", "=b,b",
                                     /*hasSideEffects=*/true),
                      branch->getCondition()));
  }
}

void tegula::codegen::dropMarkers(Module &module) {
  SmallVector<WeakTrackingVH> operands;
  for (Function &marker : make_early_inc_range(module)) {
    if (!marker.getName().starts_with(kMarkerPrefix))
      continue;
    for (User *call : make_early_inc_range(marker.users())) {
      for (Value *operand : cast<CallInst>(call)->args())
        operands.emplace_back(operand);
      cast<Instruction>(call)->eraseFromParent();
    }
    marker.eraseFromParent();
  }
  RecursivelyDeleteTriviallyDeadInstructionsPermissive(operands);
}

/// Instructions are chosen a block at a time, and only one that sees both its
/// factors extended multiplies them as the 32-bit numbers that they are.
static void extendBesideProducts(Function &function) {
  for (Instruction &product : instructions(function)) {
    if (product.getOpcode() != Instruction::Mul ||
        !all_of(product.operands(), IsaPred<SExtInst>))
      continue;
    for (Use &factor : product.operands()) {
      auto *extension = cast<Instruction>(factor);
      if (extension->getParent() == product.getParent())
        continue;
      extension = extension->clone();
      extension->insertBefore(product.getIterator());
      factor = extension;
    }
  }
}

void tegula::codegen::optimize(Module &module, TargetMachine &machine) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);

  // The target's first passes answer libdevice's questions about the chip, and
  // tell it to flush denormals.
  if (module.getTargetTriple().isNVPTX())
    module.setModuleFlag(Module::Override, "nvvm-reflect-ftz", 1U);
  ModulePassManager targetPasses;
  builder.invokePipelineStartEPCallbacks(targetPasses, OptimizationLevel::O2);
  targetPasses.run(module, modules);

  FunctionPassManager libraryPasses;
  cantFail(builder.parsePassPipeline(libraryPasses, kLibraryPasses));
  for (Function &function : module) {
    if (!function.hasLocalLinkage())
      continue;
    defineOverflows(function);
    libraryPasses.run(function, functions);
    if (!function.hasFnAttribute(Attribute::NoInline))
      function.addFnAttr(Attribute::AlwaysInline);
  }

  for (Function &kernel : module) {
    if (kernel.getCallingConv() != CallingConv::AMDGPU_KERNEL)
      continue;
    SROAPass(SROAOptions::PreserveCFG).run(kernel, functions);
    amd::mergePhis(kernel);
    functions.invalidate(kernel, PreservedAnalyses::none());
  }

  auto run = [&](StringRef pipeline) {
    ModulePassManager passes;
    cantFail(builder.parsePassPipeline(passes, pipeline));
    passes.run(module, modules);
  };
  run(kSharingPasses);
  if (module.getTargetTriple().isNVPTX())
    for (Function &function : module)
      hideCommonConditions(function);
  run(kTidyingPasses);
  FunctionPassManager hoisting;
  cantFail(
      builder.parsePassPipeline(hoisting, "loop-mssa(licm<allowspeculation>)"));
  for (Function &kernel : module)
    if (kernel.hasFnAttribute("tegula-may-hoist") &&
        module.getTargetTriple().isNVPTX())
      hoisting.run(kernel, functions);
  for (Function &kernel : module)
    if (kernel.getCallingConv() == CallingConv::AMDGPU_KERNEL)
      amd::prepareLdsLoads(kernel);
  for_each(module, extendBesideProducts);
}
