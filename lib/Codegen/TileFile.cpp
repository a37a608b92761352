#include "tegula/Codegen/TileFile.h"

#include "tegula/Dialect/Block/Block.h"

#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace tegula;

static llvm::Expected<std::string> rewrite(StringRef source,
                                           function_ref<void(ModuleOp)> edit) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<block::BlockDialect>();
  std::string problem;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (problem.empty())
      problem = diagnostic.str();
  });
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(source, &context);
  if (!module)
    return llvm::createStringError(problem);
  edit(*module);
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream,
                OpPrintingFlags().enableDebugInfo().printNameLocAsPrefix());
  return text;
}

llvm::Expected<std::string> codegen::printBytecode(StringRef bytecode) {
  return rewrite(bytecode, [](ModuleOp) {});
}

llvm::Expected<std::string>
codegen::promiseMultiples(StringRef tileIR, ArrayRef<int64_t> multiples) {
  return rewrite(tileIR, [&](ModuleOp module) {
    for (auto kernel : module.getOps<func::FuncOp>()) {
      OpBuilder builder(kernel.getBody());
      for (auto [argument, multiple] : zip(kernel.getArguments(), multiples)) {
        if (multiple == 1)
          continue;
        auto hint = tile::HintOp::create(builder, kernel.getLoc(),
                                         tile::HintKind::MultipleOf, argument,
                                         ArrayRef(multiple), nullptr);
        argument.replaceAllUsesExcept(hint, hint);
      }
    }
  });
}
