#include "tegula/Compiler/Compiler.h"

#include "tegula/Analysis/Remarks.h"
#include "tegula/Lowering/Lowering.h"
#include "tegula/Transforms/Passes.h"

#include "mlir/Parser/Parser.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace tegula;
using Kind = tegula::Diagnostic::Kind;

static void applyOptions(ModuleOp module, const CompileOptions &options) {
  Builder builder(module);
  module->setAttr(Settings::kTarget, builder.getStringAttr(options.target));
  for (auto [name, number] : {std::pair(Settings::kWarps, options.numWarps),
                              {Settings::kStages, options.numStages},
                              {Settings::kMaxRegisters, options.maxRegisters},
                              {Settings::kUnfused, !options.fuseFloatOps}})
    module->setAttr(name, builder.getI64IntegerAttr(number));
  if (!options.disabled.empty())
    module->setAttr(Settings::kDisabled,
                    builder.getStrArrayAttr(
                        llvm::to_vector_of<StringRef>(options.disabled)));
  if (!options.sample)
    return;
  std::vector<int64_t> numbers = options.sample->arguments;
  llvm::append_range(numbers, options.sample->grid);
  for (Storage storage : options.sample->storages)
    numbers.insert(numbers.end(), {storage.begin, storage.end});
  module->setAttr(Settings::kSample, builder.getDenseI64ArrayAttr(numbers));
}

static func::FuncOp findKernel(ModuleOp module) {
  auto version = module->getAttrOfType<IntegerAttr>("tile.version");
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

/// The most stages of any channel, and where that is.
static std::pair<unsigned, Operation *> countStages(func::FuncOp kernel) {
  std::pair<unsigned, Operation *> most(1, kernel);
  kernel.walk([&](block::ChannelOp channel) {
    if (channel.getType().getSlots() > most.first)
      most = {channel.getType().getSlots(), channel};
  });
  return most;
}

/// Runs the pipeline, with fewer stages each time that they do not fit.
static OwningOpRef<ModuleOp> fitToChip(ModuleOp source,
                                       const CompileOptions &options,
                                       LoweredKernel &result) {
  PassManager passes(source.getContext());
  passes.enableVerifier(options.verifyEachPass);
  if (!options.dumpFolder.empty())
    passes.enableIRPrintingToFileTree(
        nullptr, [](Pass *, Operation *) { return true; }, true, false, false,
        options.dumpFolder);
  buildPipeline(passes);

  for (unsigned wanted = 0;;) {
    result.diagnostics.clear();
    OwningOpRef<ModuleOp> module = source.clone();
    if (failed(passes.run(*module)))
      return nullptr;
    func::FuncOp kernel = findKernel(*module);
    Settings settings = *Settings::read(kernel);
    unsigned needed = settings.getNumber(Settings::kSharedBytes);
    unsigned limit = settings.getChip().sharedBytesPerBlock;
    auto [stages, deepest] = countStages(kernel);
    wanted = std::max(wanted, stages);
    if (needed <= limit) {
      if (stages < wanted)
        remarkOn(deepest,
                 Twine(wanted) + " stages do not fit in shared memory; using " +
                     Twine(stages),
                 "use shorter tiles along K, or ask for fewer stages");
      return module;
    }
    if (stages == 1) {
      kernel.emitError() << "the kernel needs " << needed
                         << " bytes of shared memory, and " << options.target
                         << " has " << limit;
      tegula::Diagnostic &error = result.diagnostics.back();
      error.kind = Kind::OutOfResources;
      error.help = "use smaller tiles";
      error.resource = "shared memory";
      error.required = needed;
      error.limit = limit;
      return nullptr;
    }
    source->setAttr(Settings::kMaxStages,
                    Builder(source).getI64IntegerAttr(stages - 1));
  }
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
    if (!isError)
      for (mlir::Diagnostic &note : diagnostic.getNotes())
        entry.help = note.str();
    for (FileLineColRange at : getCallStack(diagnostic.getLocation()))
      entry.stack.push_back(
          {at.getFilename().str(), at.getStartLine(), at.getStartColumn()});
  });

  OwningOpRef<ModuleOp> source = parseSourceString<ModuleOp>(tileIR, &context);
  func::FuncOp kernel = source ? findKernel(*source) : nullptr;
  if (!kernel)
    return result;
  applyOptions(*source, options);
  if (failed(Settings::read(kernel)) || failed(checkLayouts(kernel, false)))
    return result;

  blame = Kind::InternalError;
  OwningOpRef<ModuleOp> module = fitToChip(*source, options, result);
  if (!module)
    return result;
  blame = Kind::Error;
  kernel = findKernel(*module);
  result.module =
      lowerToLLVM(kernel, *Settings::read(kernel), llvmContext, result.plan);
  (*module)->removeAttr(Settings::kSample);
  llvm::raw_string_ostream text(result.blockIR);
  module->print(text, OpPrintingFlags().assumeVerified().enableDebugInfo());
  return result;
}
