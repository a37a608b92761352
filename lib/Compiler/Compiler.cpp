#include "tegula/Compiler/Compiler.h"

#include "Dumps.h"
#include "Limits.h"

#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Verifier.h"
#include "tegula/Lowering/Lowering.h"
#include "tegula/Transforms/Passes.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"

using namespace mlir;
using namespace tegula;
using Kind = tegula::Diagnostic::Kind;

static void applyOptions(ModuleOp module, const CompileOptions &options) {
  Builder builder(module);
  // A dumped file holds the launch that it was made for.
  for (StringRef name :
       {block::kSampleAttr, block::kOpaqueAttr, block::kUnalignedAttr})
    module->removeAttr(name);
  module->setAttr(block::kTargetAttr, builder.getStringAttr(options.target));
  for (auto [name, number] :
       {std::pair(block::kWarpsAttr, options.numWarps),
        {block::kStagesAttr, options.numStages},
        {block::kMaxRegistersAttr, options.maxRegisters},
        {block::kUnfusedAttr, !options.fuseFloatOps},
        {block::kMaxSharedBytesAttr, options.maxSharedBytes},
        {block::kLargeArraysAttr, options.largeArrays},
        {block::kSimulatedAttr, options.checksPromises}})
    module->setAttr(name, builder.getI64IntegerAttr(number));
  if (!options.disabled.empty())
    module->setAttr(block::kDisabledAttr,
                    builder.getStrArrayAttr(
                        llvm::to_vector_of<StringRef>(options.disabled)));
  NamedAttrList insisted;
  for (const auto &[name, number] : options.insisted)
    insisted.set(name, builder.getI64IntegerAttr(number));
  if (!insisted.empty())
    module->setAttr(block::kInsistedAttr,
                    insisted.getDictionary(module.getContext()));
  if (!options.sample)
    return;
  for (auto [name, list] : {std::pair(block::kOpaqueAttr, &options.opaque),
                            {block::kUnalignedAttr, &options.unaligned}})
    if (!list->empty())
      module->setAttr(name, builder.getDenseI64ArrayAttr(*list));
  std::vector<int64_t> numbers = options.sample->arguments;
  llvm::append_range(numbers, options.sample->grid);
  for (Storage storage : options.sample->storages)
    numbers.insert(numbers.end(), {storage.begin, storage.end});
  module->setAttr(block::kSampleAttr, builder.getDenseI64ArrayAttr(numbers));
}

static func::FuncOp findKernel(ModuleOp module) {
  auto version = module->getAttrOfType<IntegerAttr>(tile::kVersionAttr);
  if (version && version.getInt() > tile::kFormatVersion) {
    module.emitError() << "this file has version " << version.getInt()
                       << " of the tile format; upgrade Tegula to read it";
    return nullptr;
  }
  auto kernels = module.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(kernels) || (*kernels.begin()).isExternal() ||
      (*kernels.begin()).getNumResults()) {
    module.emitError(
        "a kernel's file must define exactly one function, with no results");
    return nullptr;
  }
  return *kernels.begin();
}

/// The op that takes most shared memory.
static Operation *findLargestUser(func::FuncOp kernel, const Chip &chip) {
  std::pair<uint64_t, Operation *> most(0, kernel);
  kernel.walk([&](Operation *op) {
    uint64_t bytes = block::getOwnedBytes(op) + getScratch(op, chip).bytes;
    if (bytes > most.first)
      most = {bytes, op};
  });
  return most.second;
}

static LogicalResult checkSharedBytes(func::FuncOp kernel,
                                      const Settings &settings,
                                      LoweredKernel &result) {
  unsigned needed =
      block::getNumber(settings.getModule(), block::kSharedBytesAttr);
  unsigned limit = settings.getSharedLimit();
  if (needed <= limit)
    return success();
  emitError(findLargestUser(kernel, settings.getChip())->getLoc())
      << "the kernel needs " << needed << " bytes of shared memory, and "
      << settings.getChip().name << " has " << limit;
  tegula::Diagnostic &error = result.diagnostics.back();
  error.kind = Kind::OutOfResources;
  error.help = "use smaller tiles";
  error.resource = "shared memory";
  error.required = needed;
  error.limit = limit;
  return failure();
}

static std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, OpPrintingFlags().assumeVerified().enableDebugInfo());
  return text;
}

namespace {
/// Keeps the first kernel's IR as the planner leaves it, which the model reads.
struct PlanKeeper : PassInstrumentation {
  explicit PlanKeeper(std::string &text) : text(text) {}

  void runAfterPass(Pass *pass, Operation *module) override {
    if (text.empty() && pass->getArgument() == "plan")
      text = print(cast<ModuleOp>(module));
  }

  std::string &text;
};
} // namespace

static LogicalResult runPasses(ModuleOp module, const CompileOptions &options,
                               LoweredKernel &result) {
  PassManager passes(module.getContext());
  passes.enableVerifier(options.verifyEachPass);
  buildPipeline(passes);
  passes.addInstrumentation(std::make_unique<PlanKeeper>(result.plannedIR));
  if (!options.dumpFolder.empty())
    dumpEachStage(passes, options.dumpFolder);
  return passes.run(module);
}

/// Turns one kernel's `module` into block IR, and that into LLVM IR. Null after
/// an error.
static std::unique_ptr<llvm::Module>
lowerModule(OwningOpRef<ModuleOp> &module, const CompileOptions &options,
            Kind &blame, llvm::LLVMContext &llvmContext, LaunchPlan &plan,
            LoweredKernel &result) {
  func::FuncOp kernel = findKernel(*module);
  if (!kernel)
    return nullptr;
  applyOptions(*module, options);
  FailureOr<Settings> settings = Settings::read(kernel);
  if (failed(settings) || failed(verifyKernel(kernel, *settings, Form::Tile)))
    return nullptr;
  if (failed(checkCodeSize(kernel, *settings))) {
    result.diagnostics.back().help =
        "use smaller tiles, more warps, or a loop that is not unrolled";
    return nullptr;
  }

  blame = Kind::InternalError;
  if (failed(runPasses(*module, options, result)) ||
      failed(checkSharedBytes(kernel, *settings, result)))
    return nullptr;
  blame = Kind::Error;
  return lowerToLLVM(kernel, *settings, llvmContext, plan);
}

/// A launch from the device cannot check guards, encode tensor maps or reshape
/// the grid. Linked with its runtime, no warp can take over others' registers.
static CompileOptions adaptToChildren(CompileOptions options) {
  using enum Optimization;
  for (Optimization each :
       {Windows, WindowStores, Roles, Persist, Multicast, Spread, Gang})
    options.disabled.push_back(getOptimizationNames()[unsigned(each)].str());
  return options;
}

static CompileOptions prepareChild(ModuleOp child, CompileOptions options) {
  auto warps = child->getAttrOfType<IntegerAttr>(block::kWarpsAttr);
  child->setAttr(block::kChildAttr, Builder(child).getI64IntegerAttr(1));
  options.numWarps = warps ? warps.getInt() : CompileOptions().numWarps;
  options.maxRegisters = 0;
  options.sample.reset();
  options.dumpFolder.clear();
  return options;
}

LoweredKernel tegula::lowerKernel(std::string_view tileIR,
                                  const CompileOptions &options,
                                  llvm::LLVMContext &llvmContext) {
  LoweredKernel result;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<block::BlockDialect>();
  context.printOpOnDiagnostic(false);
  Kind blame = Kind::Error;
  ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic &diagnostic) {
    bool isError = diagnostic.getSeverity() == DiagnosticSeverity::Error;
    tegula::Diagnostic &entry = result.diagnostics.emplace_back(
        isError ? blame : Kind::Remark, diagnostic.str());
    for (mlir::Diagnostic &note : diagnostic.getNotes()) {
      std::string text = note.str();
      // What has a way out is no fault of the compiler's.
      if (StringRef help = text; help.consume_front(kHelp)) {
        entry.help = help;
        entry.kind = isError ? Kind::Error : Kind::Remark;
      }
    }
    for (FileLineColRange at : getCallStack(diagnostic.getLocation()))
      entry.stack.push_back(
          {at.getFilename().str(), at.getStartLine(), at.getStartColumn()});
  });

  if (failed(checkNesting(tileIR, context)))
    return result;
  OwningOpRef<ModuleOp> source = parseSourceString<ModuleOp>(tileIR, &context);
  if (!source)
    return result;
  CompileOptions own =
      source->getOps<ModuleOp>().empty() ? options : adaptToChildren(options);
  if (!options.dumpFolder.empty()) {
    applyOptions(*source, own);
    dumpSource(*source, options.dumpFolder);
  }
  SmallVector<OwningOpRef<ModuleOp>> children;
  for (ModuleOp child :
       llvm::make_early_inc_range(source->getOps<ModuleOp>())) {
    child->remove();
    children.emplace_back(child);
  }
  std::unique_ptr<llvm::Module> module =
      lowerModule(source, own, blame, llvmContext, result.plan, result);
  if (!module)
    return result;
  own.largeArrays = block::getNumber(*source, block::kLargeArraysAttr);
  for (OwningOpRef<ModuleOp> &child : children) {
    LaunchPlan plan;
    std::unique_ptr<llvm::Module> lowered = lowerModule(
        child, prepareChild(*child, own), blame, llvmContext, plan, result);
    if (lowered && module->getNamedValue(plan.name)) {
      child->emitError() << "two kernels are named " << plan.name;
      return result;
    }
    if (!lowered || llvm::Linker::linkModules(*module, std::move(lowered)))
      return result;
    result.plan.children.push_back({plan.name, plan.sharedBytes});
    source->push_back(child.release());
  }
  // What is not a kernel is a child's launcher, which is to be inlined.
  for (llvm::Function &function : *module)
    if (!function.isDeclaration() &&
        function.getCallingConv() == llvm::CallingConv::C)
      function.setLinkage(llvm::Function::InternalLinkage);
  result.module = std::move(module);
  (*source)->removeAttr(block::kSampleAttr);
  result.blockIR = print(*source);
  return result;
}
