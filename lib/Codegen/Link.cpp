#include "Stages.h"

#include "tegula/Simulator/Markers.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace llvm;

/// Whether neither LLVM nor the vendor's runtime will provide `function`.
static bool needsDefinition(const Function &function) {
  static constexpr StringRef kProvided[] = {"vprintf",
                                            "__assertfail",
                                            "malloc",
                                            "free",
                                            "__nvvm_reflect",
                                            "__cudaCDP2GetParameterBufferV2",
                                            "__cudaCDP2LaunchDeviceV2"};
  return function.isDeclaration() && !function.isIntrinsic() &&
         !function.getName().starts_with(tegula::kMarkerPrefix) &&
         !function.use_empty() && !is_contained(kProvided, function.getName());
}

Error tegula::codegen::linkLibrary(Module &module,
                                   std::unique_ptr<Module> library) {
  std::string path = library->getModuleIdentifier();
  library->setTargetTriple(module.getTargetTriple());
  // These name the versions of formats, which are the kernel's to choose.
  if (NamedMDNode *flags = library->getModuleFlagsMetadata())
    flags->eraseFromParent();
  auto internalize = [](Module &linked, const StringSet<> &names) {
    internalizeModule(linked, [&](const GlobalValue &value) {
      // The host sets some variables of a library after it has been loaded.
      const auto *variable = dyn_cast<GlobalVariable>(&value);
      return !names.contains(value.getName()) ||
             (variable && variable->isExternallyInitialized());
    });
  };
  if (Linker::linkModules(module, std::move(library), Linker::LinkOnlyNeeded,
                          internalize))
    return createStringError("the library " + path + " cannot be linked");
  return Error::success();
}

static Error blame(const User &user, std::string message, std::string help) {
  tegula::Diagnostic diagnostic = {tegula::Diagnostic::Kind::Error,
                                   std::move(message), std::move(help)};
  const auto *call = dyn_cast<Instruction>(&user);
  for (const DILocation *at = call ? call->getDebugLoc().get() : nullptr; at;
       at = at->getInlinedAt()) {
    SmallString<128> file = at->getDirectory();
    sys::path::append(file, at->getFilename());
    diagnostic.stack.push_back(
        {std::string(file), at->getLine(), at->getColumn()});
  }
  return make_error<tegula::codegen::KernelError>(std::move(diagnostic));
}

/// `user` is a call that wants a definition, and gets the blame.
static Error linkFile(Module &module, const std::string &path,
                      const User &user) {
  // Bitcode is read lazily: only the functions that are linked get parsed.
  SMDiagnostic problem;
  std::unique_ptr<Module> library =
      getLazyIRFileModule(path, problem, module.getContext());
  if (!library)
    return blame(user,
                 formatv("the library {0} cannot be read: {1}", path,
                         problem.getMessage()),
                 "pass LLVM bitcode or text");
  // Whatever processor it was built for, it is now compiled for this chip.
  for (Function &function : *library)
    if (function.hasFnAttribute("target-cpu"))
      for (StringRef name : {"target-cpu", "target-features", "tune-cpu"})
        function.removeFnAttr(name);
  if (Error error = tegula::codegen::linkLibrary(module, std::move(library)))
    return error;
  for (const Function &function : module)
    if (function.hasLocalLinkage() && verifyFunction(function))
      return blame(
          user,
          formatv("the function '{0}' of {1} is not valid for this GPU",
                  function.getName(), path),
          "build the library with --target=" + module.getTargetTriple().str());
  return Error::success();
}

/// torch calls NVSHMEM with integers for pointers, and takes every result to be
/// an int32. It gets a function of that type, which the simulator stands in
/// for.
static void adaptNvshmem(Function &function) {
  Module &module = *function.getParent();
  Function *adapter = nullptr;
  for (User *user : to_vector(function.users())) {
    auto *call = dyn_cast<CallInst>(user);
    if (!call || call->getFunction()->hasLocalLinkage() ||
        call->arg_size() != function.arg_size() ||
        !call->getType()->isIntegerTy() ||
        !all_of(zip(call->args(), function.args()), [&](const auto &pair) {
          return CastInst::isBitOrNoopPointerCastable(get<0>(pair)->getType(),
                                                      get<1>(pair).getType(),
                                                      module.getDataLayout());
        }))
      continue;
    if (!adapter) {
      adapter = Function::Create(call->getFunctionType(),
                                 Function::InternalLinkage, "", module);
      adapter->takeName(&function);
      function.setName("library." + adapter->getName());
      adapter->addFnAttr(Attribute::NoInline);
      adapter->setConvergent();
      IRBuilder<> builder(BasicBlock::Create(module.getContext(), "", adapter));
      SmallVector<Value *> arguments;
      for (auto [given, wanted] : zip(adapter->args(), function.args()))
        arguments.push_back(
            builder.CreateBitOrPointerCast(&given, wanted.getType()));
      Value *result = builder.CreateCall(&function, arguments);
      builder.CreateRet(result->getType()->isIntegerTy()
                            ? builder.CreateZExtOrTrunc(result, call->getType())
                            : Constant::getNullValue(call->getType()));
    }
    call->setCalledOperand(adapter);
  }
}

static Error checkCalls(const Function &function) {
  for (const User *user : function.users()) {
    if (needsDefinition(function))
      return blame(
          *user,
          formatv("no library defines the function '{0}'", function.getName()),
          "check its name, and pass its library in extern_libs");
    const auto *call = dyn_cast<CallBase>(user);
    if (call && call->getCalledOperand() == &function &&
        call->getFunctionType() != function.getFunctionType())
      return blame(
          *user,
          formatv("the function '{0}' has the type {1}, but is called as {2}",
                  function.getName(), *function.getFunctionType(),
                  *call->getFunctionType()),
          "correct the types that the kernel gives for it");
  }
  return Error::success();
}

Error tegula::codegen::linkLibraries(Module &module,
                                     ArrayRef<std::string> paths) {
  for (const std::string &path : paths)
    if (auto wanted = find_if(module, needsDefinition); wanted != module.end())
      if (Error error = linkFile(module, path, *wanted->user_back()))
        return error;
  for (Function *function : to_vector(make_pointer_range(module)))
    if (function->getName().starts_with("nvshmem") &&
        !function->isDeclaration())
      adaptNvshmem(*function);
  for (const Function &function : module)
    if (Error error = checkCalls(function))
      return error;
  return Error::success();
}
