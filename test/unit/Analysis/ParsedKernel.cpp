#include "ParsedKernel.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/AsmParser/AsmParserState.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace tegula;

ParsedKernel::ParsedKernel(StringRef arguments, StringRef body,
                           StringRef attributes, StringRef aliases) {
  context.loadDialect<block::BlockDialect>();
  llvm::SourceMgr source;
  source.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(
          (aliases + "\nmodule attributes {" + attributes +
           "} { func.func @kernel(" + arguments + ") {" + body + "\nreturn } }")
              .str()),
      SMLoc());
  AsmParserState state;
  if (failed(parseAsmSourceFile(source, &file, ParserConfig(&context), &state)))
    std::abort();
  function = *cast<ModuleOp>(file.front()).getOps<func::FuncOp>().begin();
  settings = Settings::read(function).value_or(Settings());

  auto add = [&](SMRange name, Value value) {
    const char *percent = name.Start.getPointer();
    values[StringRef(percent + 1, name.End.getPointer() - percent - 1)] = value;
  };
  for (const auto &definition : state.getOpDefs())
    for (const auto &group : definition.resultGroups)
      add(group.definition.loc, definition.op->getResult(group.startIndex));
  for (const auto &definition : state.getBlockDefs())
    for (auto [name, argument] :
         llvm::zip(definition.arguments, definition.block->getArguments()))
      add(name.loc, argument);
}

std::string tegula::spell(const Proof &proof) {
  return !proof.isPossible() ? "never"
         : proof.isCertain() ? "always"
                             : proof.getConjunction().str();
}
