#include "Dumps.h"

#include "mlir/Pass/PassInstrumentation.h"

using namespace mlir;

namespace {
class Dumper : public PassInstrumentation {
public:
  Dumper(PassManager &passes, StringRef folder) : folder(folder) {
    for (Pass &pass : passes.getPasses())
      names.push_back(pass.getArgument());
  }

  void runBeforePass(Pass *, Operation *module) override {
    if (!done)
      write(module, "input");
  }
  void runAfterPass(Pass *, Operation *module) override { write(module, names[done++]); }

private:
  void write(Operation *module, StringRef name) {
    std::error_code error;
    llvm::raw_fd_ostream file(llvm::formatv("{0}/{1,0+2}-{2}.mlir", folder, done, name).str(), error);
    if (error) {
      emitRemark(module->getLoc(), "the IR cannot be dumped: " + error.message());
      return;
    }
    module->print(file, OpPrintingFlags().enableDebugInfo());
    file << "\n{-# external_resources: { mlir_reproducer: { pipeline: \"builtin.module("
         << llvm::join(ArrayRef(names).drop_front(done), ",") << ")\" } } #-}\n";
  }

  std::string folder;
  SmallVector<StringRef> names;
  size_t done = 0;
};
} // namespace

void tegula::dumpEachStage(PassManager &passes, StringRef folder) {
  passes.addInstrumentation(std::make_unique<Dumper>(passes, folder));
}
