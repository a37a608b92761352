#include "tegula/Compiler/Compiler.h"

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/MemoryOrder.h"

#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace tegula;

/// Whether `op` may write through a pointer operand, or let something else.
static bool mayWriteThrough(Operation *op) {
  if (isa<tile::CastPointerOp>(op))
    return !isa<tile::PointerType>(getElementTypeOrSelf(op->getResult(0)));
  return writesThroughPointers(op) ||
         isa<tile::AssemblyOp, tile::CallOp, tile::LaunchOp>(op);
}

std::optional<std::set<unsigned>>
tegula::findWrittenParameters(std::string_view tileIR) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<block::BlockDialect>();
  ScopedDiagnosticHandler silence(&context, [](mlir::Diagnostic &) {});
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(tileIR, &context);
  if (!module)
    return std::nullopt;

  std::set<unsigned> written;
  WalkResult walk = module->walk<WalkOrder::PreOrder>([&](Operation *op) {
    // The parameters of a child are not the kernel's.
    if (isa<ModuleOp>(op) && op != *module)
      return WalkResult::skip();
    for (Value operand : op->getOperands()) {
      if (!isa<tile::PointerType>(getElementTypeOrSelf(operand)) ||
          !mayWriteThrough(op))
        continue;
      Roots roots = findRoots(operand);
      if (!roots)
        return WalkResult::interrupt();
      written.merge(*roots);
    }
    return WalkResult::advance();
  });
  return walk.wasInterrupted() ? std::nullopt : std::optional(written);
}
