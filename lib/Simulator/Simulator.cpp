#include "tegula/Simulator/Simulator.h"

#include "AMD/Amd.h"
#include "NVIDIA/Nvidia.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/Support/SourceMgr.h"

#include <cfenv>
#include <map>

using namespace llvm;
using namespace tegula;
using namespace tegula::simulator;

namespace {

class TranslatedKernel : public Kernel {
public:
  TranslatedKernel(std::string_view llvmIR, const LaunchPlan &plan)
      : plan(plan) {
    SMDiagnostic diagnostic;
    // The parser reads up to a terminating zero.
    module = parseAssemblyString(std::string(llvmIR), diagnostic, context);
    if (!module)
      fail(formatv("line {0} of the LLVM IR: {1}", diagnostic.getLineNo(),
                   diagnostic.getMessage()));
    Function *function = module->getFunction(plan.name);
    if (!function || function->isDeclaration())
      fail("the LLVM IR does not define this kernel");
    if (function->arg_size() !=
        plan.parameters.size() + plan.derived.size() + plan.tensorMaps.size())
      fail("the LLVM IR and the launch plan differ in their parameters");
    if (!plan.threads || plan.threads > 1024 || !plan.clusterSize ||
        plan.clusterSize > 16)
      fail(formatv("no GPU runs clusters of {0} blocks of {1} threads",
                   plan.clusterSize, plan.threads));
    if (module->getTargetTriple().isNVPTX())
      vendor = nvidia::createVendor();
    else if (module->getTargetTriple().isAMDGCN())
      vendor = amd::createVendor(plan.target);
    else
      fail("the simulator does not know the target triple `" +
           module->getTargetTriple().str() + "`");
    Translator(program, *function, *vendor).translate();
    for (const ChildKernel &child : plan.children) {
      Function *code = module->getFunction(child.name);
      if (!code || code->isDeclaration())
        fail("the LLVM IR does not define `" + child.name + "`");
      Translator(children[code], *code, *vendor).translate();
    }
  }

  Error run(const LaunchValues &values,
            const RunOptions &options) const override {
    // The host may have been told to flush subnormal numbers.
    std::fenv_t environment;
    std::fegetenv(&environment);
    std::fesetenv(FE_DFL_ENV);
    scope_exit restore([&] { std::fesetenv(&environment); });
    try {
      if (values.arguments.size() != plan.parameters.size() ||
          values.storages.size() != plan.parameters.size())
        fail("the launch needs a value and a storage for each parameter");
      Launch launch(program, plan, values, options);
      vendor->prepareLaunch(launch);
      launch.run();
      runChildren(launch.children, values, options);
      return Error::success();
    } catch (const Fault &fault) {
      return createStringError(fault.message);
    } catch (const std::bad_alloc &) {
      return createStringError(plan.name +
                               ": error: the simulator ran out of memory");
    }
  }

private:
  /// In order, and each with all its own children before the next. Their
  /// pointers stay those of the first kernel's arguments.
  void runChildren(ArrayRef<ChildGrid> queued, LaunchValues values,
                   const RunOptions &options) const {
    LaunchPlan own = {.parameters = plan.parameters};
    for (std::vector waiting(queued.rbegin(), queued.rend());
         !waiting.empty();) {
      ChildGrid child = std::move(waiting.back());
      waiting.pop_back();
      own.name = child.kernel->getName();
      if (!children.contains(child.kernel))
        fail("the launch plan does not list `" + own.name + "`");
      if (options.isInterrupted && options.isInterrupted())
        fail("the simulation was interrupted");
      llvm::copy(values.grid = child.extents, own.grid.begin());
      own.threads = child.threads;
      own.sharedBytes = child.sharedBytes;
      Launch launch(children.at(child.kernel), own, values, options);
      launch.parameters = std::move(child.parameters);
      launch.waiting = waiting.size();
      launch.run();
      append_range(waiting, reverse(launch.children));
    }
  }

  [[noreturn]] void fail(const std::string &text) const {
    throw Fault{plan.name + ": error: " + text};
  }

  LaunchPlan plan;
  LLVMContext context;
  /// The program's sites point into it.
  std::unique_ptr<Module> module;
  std::unique_ptr<Vendor> vendor;
  Program program;
  std::map<const Function *, Program> children;
};

} // namespace

Expected<std::unique_ptr<Kernel>> Kernel::load(std::string_view llvmIR,
                                               const LaunchPlan &plan) {
  try {
    return std::make_unique<TranslatedKernel>(llvmIR, plan);
  } catch (const Fault &fault) {
    return createStringError(fault.message);
  }
}
