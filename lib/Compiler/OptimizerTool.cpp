// tegula-opt: runs any stage, or all of them, on a file.

#include "tegula/Compiler/Compiler.h"
#include "tegula/Lowering/Lowering.h"
#include "tegula/Transforms/Passes.h"

#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;
using namespace tegula;

namespace {
template <typename Pass>
struct ToolPass : PassWrapper<Pass, OperationPass<ModuleOp>> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<block::BlockDialect>();
  }
};

struct PrintLLVM : ToolPass<PrintLLVM> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PrintLLVM)

  StringRef getArgument() const override { return "print-llvm"; }
  StringRef getDescription() const override {
    return "Print the launch plan and the LLVM IR of block IR";
  }

  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<func::FuncOp>()) {
      FailureOr<Settings> settings = Settings::read(kernel);
      if (failed(settings))
        return signalPassFailure();
      llvm::LLVMContext context;
      LaunchPlan plan;
      std::unique_ptr<llvm::Module> module =
          lowerToLLVM(kernel, *settings, context, plan);
      if (!module)
        return signalPassFailure();
      llvm::outs() << plan.str() << '\n' << *module;
    }
  }
};

/// Stands first in a pipeline, so that a reproducer has the flags too.
struct SetOptions : ToolPass<SetOptions> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SetOptions)

  SetOptions() = default;
  SetOptions(const SetOptions &other) : ToolPass(other) {}

  StringRef getArgument() const override { return "set-options"; }
  StringRef getDescription() const override {
    return "Write a launch's options into the module's attributes";
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Builder builder(module);
    if (!target.empty())
      module->setAttr(block::kTargetAttr, builder.getStringAttr(target));
    if (warps)
      block::setNumber(module, block::kWarpsAttr, warps);
    if (stages)
      block::setNumber(module, block::kStagesAttr, stages);
    if (!disabled.empty())
      module->setAttr(
          block::kDisabledAttr,
          builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(*disabled)));
  }

  Option<std::string> target{*this, "target", llvm::cl::desc("The chip")};
  Option<unsigned> warps{*this, "num-warps",
                         llvm::cl::desc("A program's warps")};
  Option<unsigned> stages{*this, "num-stages",
                          llvm::cl::desc("A loop's stages")};
  ListOption<std::string> disabled{
      *this, "disable", llvm::cl::desc("Optimisations to leave out")};
};

/// The options of `SetOptions`, as flags of the tool.
struct Flags {
  llvm::cl::opt<std::string> target{
      "target", llvm::cl::value_desc("chip"),
      llvm::cl::desc("Compile for this chip, such as sm_80 or gfx942")};
  llvm::cl::opt<unsigned> warps{
      "num-warps", llvm::cl::desc("Give a program this many warps")};
  llvm::cl::opt<unsigned> stages{"num-stages",
                                 llvm::cl::desc("Give loops this many stages")};
  llvm::cl::list<std::string> disabled{
      "disable", llvm::cl::CommaSeparated, llvm::cl::value_desc("names"),
      llvm::cl::desc("Leave these optimisations out")};

  void prependTo(PassManager &manager) {
    if (target.empty() && !warps && !stages && disabled.empty())
      return;
    auto pass = std::make_unique<SetOptions>();
    pass->target = target.getValue();
    pass->warps = warps.getValue();
    pass->stages = stages.getValue();
    pass->disabled = llvm::to_vector_of<std::string>(disabled);
    SmallVector<std::string> others;
    for (Pass &other : manager.getPasses()) {
      llvm::raw_string_ostream text(others.emplace_back());
      other.printAsTextualPipeline(text);
    }
    manager.clear();
    manager.addPass(std::move(pass));
    (void)parsePassPipeline(llvm::join(others, ","), manager);
  }
};
} // namespace

static LogicalResult
addAllPasses(OpPassManager &manager, StringRef options,
             function_ref<LogicalResult(const Twine &)> refuse) {
  if (!options.empty()) {
    auto pass = std::make_unique<SetOptions>();
    if (failed(pass->initializeOptions(options, refuse)))
      return failure();
    manager.addPass(std::move(pass));
  }
  buildPipeline(manager);
  return success();
}

static std::string writeOverview() {
  std::string overview = "Tegula's optimiser\n\nexample:\n"
                         "  tegula-opt kernel.tile --simplify\n"
                         "  tegula-opt kernel.tile --target=sm_80 "
                         "--num-warps=8 --tile-to-block --print-llvm\n"
                         "  tegula-opt 15-plan.mlir --run-reproducer\n\n"
                         "--tile-to-block runs these passes, in this order:\n";
  OpPassManager pipeline;
  buildPipeline(pipeline);
  for (Pass &pass : pipeline.getPasses())
    overview += llvm::formatv("  --{0,-20}{1}\n", pass.getArgument(),
                              pass.getDescription());
  return overview;
}

int tegula::runOptimizerTool(int argc, char **argv) {
  // LLVM's back ends bring hundreds that do nothing here.
  for (auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (name != "help" && name != "help-hidden")
      option->setHiddenFlag(llvm::cl::Hidden);
  DialectRegistry registry;
  registry.insert<tile::TileDialect, block::BlockDialect, func::FuncDialect,
                  arith::ArithDialect, math::MathDialect, scf::SCFDialect>();
  registerAllPasses();
  registerPassPipeline(
      "tile-to-block",
      "Run every pass, in order; takes the options of set-options",
      addAllPasses, [](auto) {});
  registerCanonicalizerPass();
  registerCSEPass();
  PassRegistration<PrintLLVM>();
  PassRegistration<SetOptions>();
  Flags flags;
  auto [input, output] =
      registerAndParseCLIOptions(argc, argv, writeOverview(), registry);

  const MlirOptMainConfig given = MlirOptMainConfig::createFromCLOptions();
  MlirOptMainConfig config = given;
  config.setPassPipelineSetupFn([&](PassManager &manager) {
    if (failed(given.setupPassPipeline(manager)))
      return failure();
    flags.prependTo(manager);
    return success();
  });
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> source = openInputFile(input, &error);
  std::unique_ptr<llvm::ToolOutputFile> result =
      source ? openOutputFile(output, &error) : nullptr;
  if (!result) {
    llvm::errs() << error << '\n';
    return EXIT_FAILURE;
  }
  if (failed(MlirOptMain(result->os(), std::move(source), registry, config)))
    return EXIT_FAILURE;
  result->keep();
  return EXIT_SUCCESS;
}
