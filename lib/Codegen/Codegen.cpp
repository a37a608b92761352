#include "tegula/Codegen/Codegen.h"

#include "AMD/AMD.h"
#include "Stages.h"

#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>
#include <stdexcept>

using namespace llvm;
using namespace tegula;
using namespace tegula::codegen;

namespace {

class FatalError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// An LLVM context and module whose errors come back to the caller. Left to
/// itself, LLVM would print them and end the process.
class Workspace {
public:
  Workspace() {
    initializeLLVM();
    context->setDiagnosticHandlerCallBack(record, this);
  }

  Error run(function_ref<Error()> work) {
    try {
      Error error = work();
      if (problems.empty())
        return error;
      return joinErrors(std::move(error), createStringError(problems));
    } catch (const FatalError &error) {
      // LLVM's frames did not clean up, so the IR is not safe to destroy.
      std::ignore = module.release();
      std::ignore = context.release();
      return createStringError(Twine("LLVM failed: ") + error.what());
    }
  }

  std::unique_ptr<LLVMContext> context = std::make_unique<LLVMContext>();
  std::unique_ptr<Module> module;
  std::unique_ptr<TargetMachine> machine;

private:
  static void record(const DiagnosticInfo *info, void *workspace) {
    if (info->getSeverity() != DS_Error)
      return;
    std::string &problems = static_cast<Workspace *>(workspace)->problems;
    // An op on a tile fails alike for each element; the first says it all.
    if (!problems.empty())
      return;
    raw_string_ostream stream(problems);
    DiagnosticPrinterRawOStream printer(stream);
    info->print(printer);
  }

  std::string problems;
};

/// Leaves out the passes of the back end that take quadratic time.
/// Straight-line strength reduction finds nothing to reduce. The others are
/// only slow with a great many blocks, and ptxas repeats them.
struct PassGate : OptPassGate {
  explicit PassGate(const Module &module)
      : isHuge(module.getTargetTriple().isNVPTX() &&
               any_of(module, [](const Function &function) {
                 return function.size() > 1000;
               })) {}

  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef name, StringRef) const override {
    return name != "slsr" &&
           !(isHuge &&
             is_contained({"Loop Strength Reduction", "machine-cse"}, name));
  }

  bool isHuge;
};

} // namespace

void codegen::initializeLLVM() {
  static std::once_flag once;
  std::call_once(once, [] {
    amd::initializeLLVM();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    forwardCopiesInPtx();
    auto set = [](StringRef option, StringRef value) {
      cl::getRegisteredOptions().lookup(option)->addOccurrence(0, "", value);
    };
    // Pointers to shared memory take 32 bits. Accesses arrive vectorised, and
    // looking for more takes time quadratic in the kernel's length.
    set("nvptx-short-ptr", "true");
    set("disable-nvptx-load-store-vectorizer", "true");
    // Scalar evolution would sort a long product's factors at each step.
    set("scalar-evolution-huge-expr-threshold", "256");
    // The coalescer would visit a long chain of accumulators at each link.
    set("large-interval-freq-threshold", "8");
    // At each test against zero, a search would visit all uses of earlier ones.
    set("dom-conditions-max-uses", "0");
    install_bad_alloc_error_handler(
        [](void *, const char *, bool) { throw std::bad_alloc(); });
    install_fatal_error_handler(
        [](void *, const char *reason, bool) { throw FatalError(reason); });
  });
}

static std::unique_ptr<TargetMachine>
createMachine(const std::string &chip, unsigned ptxVersion, bool fuseFloatOps) {
  Triple triple(amd::isChip(chip) ? "amdgcn-amd-amdhsa"
                                  : "nvptx64-nvidia-cuda");
  std::string error;
  const Target *target = TargetRegistry::lookupTarget(triple, error);
  TargetOptions options;
  // The kernel's operations say for themselves that they may be fused. The
  // math libraries' accuracy depends on theirs not being so.
  options.AllowFPOpFusion =
      fuseFloatOps ? FPOpFusion::Standard : FPOpFusion::Strict;
  options.MCOptions.AsmVerbose = amd::isChip(chip);
  std::string features = ptxVersion ? "+ptx" + std::to_string(ptxVersion) : "";
  return std::unique_ptr<TargetMachine>(target->createTargetMachine(
      triple, chip, features, options, std::nullopt));
}

static std::string emitAssembly(Module &module, TargetMachine &machine) {
  dropMarkers(module);
  SmallString<0> buffer;
  raw_svector_ostream stream(buffer);
  PassGate gate(module);
  module.getContext().setOptPassGate(gate);
  legacy::PassManager passes;
  machine.addPassesToEmitFile(passes, stream, nullptr,
                              CodeGenFileType::AssemblyFile);
  passes.run(module);

  // Line tables make LLVM ask for a debug build, which ptxas would not
  // optimise.
  std::string ptx(buffer);
  constexpr std::string_view kDebug = ", debug";
  size_t lineEnd = ptx.find('\n', ptx.find("\n.target ") + 1);
  if (std::string_view(ptx).substr(0, lineEnd).ends_with(kDebug))
    ptx.erase(lineEnd - kDebug.size(), kDebug.size());

  // For ptxas, even an escaped quote ends a file's name.
  for (size_t at = 0; (at = ptx.find("\n\t.file", at)) != std::string::npos;)
    for (++at; at < ptx.size() && ptx[at] != '\n'; ++at)
      if (ptx[at] == '\\' && ptx[++at] == '"')
        ptx.replace(at, 1, "042");
  return ptx;
}

/// Runs a pass of the target's own.
static void runPass(StringRef name, Module &module, TargetMachine &machine) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.crossRegisterProxies(loops, functions, components, modules);
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, name));
  passes.run(module, modules);
}

/// Marks the hidden arguments that AMD's kernels never read. Otherwise HIP sets
/// up a hostcall buffer and a heap for each.
static void dropHiddenArguments(Module &module, TargetMachine &machine) {
  // The pass also sees that no accumulation register is named, and would forbid
  // them all.
  constexpr StringRef kAccumulators = "amdgpu-agpr-alloc";
  DenseMap<Function *, Attribute> chosen;
  for (Function &function : module)
    chosen[&function] = function.getFnAttribute(kAccumulators);
  runPass("amdgpu-attributor", module, machine);
  for (Function &function : module) {
    function.removeFnAttr(kAccumulators);
    if (Attribute attribute = chosen.lookup(&function); attribute.isValid())
      function.addFnAttr(attribute);
  }
}

static Error verify(const Module &module) {
  std::string problems;
  raw_string_ostream stream(problems);
  if (verifyModule(module, &stream))
    return createStringError("invalid LLVM IR: " + problems);
  return Error::success();
}

CompiledKernel codegen::compileKernel(std::string_view tileIR,
                                      const CompileOptions &options,
                                      const CodegenOptions &codegenOptions) {
  CompiledKernel result;
  Workspace workspace;
  auto blame = Diagnostic::Kind::InternalError;
  Error error = workspace.run([&]() -> Error {
    LoweredKernel lowered = lowerKernel(tileIR, options, *workspace.context);
    result.plannedIR = std::move(lowered.plannedIR);
    result.blockIR = std::move(lowered.blockIR);
    result.plan = std::move(lowered.plan);
    result.diagnostics = std::move(lowered.diagnostics);
    workspace.module = std::move(lowered.module);
    if (!workspace.module)
      return Error::success();
    Module &module = *workspace.module;
    if (options.verifyEachPass)
      if (Error error = verify(module))
        return error;

    // From here on, what can fail is a user's library or inline assembly.
    blame = Diagnostic::Kind::Error;
    workspace.machine = createMachine(
        result.plan.target, codegenOptions.ptxVersion, options.fuseFloatOps);
    module.setDataLayout(workspace.machine->createDataLayout());
    if (Error error = amd::isChip(result.plan.target)
                          ? amd::linkLibraries(module, result.plan.target,
                                               codegenOptions.libraries)
                          : linkLibraries(module, codegenOptions.libraries))
      return error;
    // This answers libdevice's questions before `optimize` tells it to flush.
    if (!codegenOptions.librariesFlush && module.getTargetTriple().isNVPTX())
      runPass("nvvm-reflect", module, *workspace.machine);
    optimize(module, *workspace.machine);
    if (amd::isChip(result.plan.target))
      dropHiddenArguments(module, *workspace.machine);
    raw_string_ostream(result.llvmIR) << module;
    if (codegenOptions.ptxVersion)
      result.ptx = emitAssembly(module, *workspace.machine);
    return Error::success();
  });

  if (error) {
    result.llvmIR.clear();
    error = handleErrors(std::move(error), [&](const KernelError &located) {
      result.diagnostics.push_back(located.diagnostic);
    });
    if (error)
      result.diagnostics.push_back({blame, toString(std::move(error))});
  }
  return result;
}

Expected<std::string> codegen::translateToAssembly(std::string_view llvmIR,
                                                   const std::string &target,
                                                   unsigned ptxVersion,
                                                   bool fuseFloatOps) {
  std::string ptx;
  Workspace workspace;
  Error error = workspace.run([&]() -> Error {
    // The parser needs a terminating null.
    std::string text(llvmIR);
    SMDiagnostic problem;
    workspace.module = parseAssemblyString(text, problem, *workspace.context);
    if (!workspace.module)
      return createStringError(problem.getMessage());
    workspace.machine = createMachine(target, ptxVersion, fuseFloatOps);
    ptx = emitAssembly(*workspace.module, *workspace.machine);
    return Error::success();
  });
  if (error)
    return error;
  return ptx;
}
