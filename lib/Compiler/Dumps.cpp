#include "Dumps.h"

#include "mlir/Pass/PassInstrumentation.h"

using namespace mlir;

static void write(Operation *module, const Twine &path, const Twine &end = {}) {
  std::error_code error;
  llvm::raw_fd_ostream file(path.str(), error);
  if (error) {
    emitRemark(module->getLoc(), "the IR cannot be dumped: " + error.message());
    return;
  }
  module->print(file, OpPrintingFlags().enableDebugInfo());
  file << end;
}

namespace {
class Dumper : public PassInstrumentation {
public:
  Dumper(PassManager &passes, StringRef folder) : folder(folder) {
    for (Pass &pass : passes.getPasses())
      names.push_back(pass.getArgument());
  }

  void runBeforePass(Pass *, Operation *module) override {
    if (!done)
      dump(module, "input");
  }
  void runAfterPass(Pass *, Operation *module) override {
    dump(module, names[done++]);
  }

private:
  void dump(Operation *module, StringRef name) {
    write(module, llvm::formatv("{0}/{1,0+2}-{2}.mlir", folder, done, name),
          "\n{-# external_resources: { mlir_reproducer: { pipeline: "
          "\"builtin.module(" +
              llvm::join(ArrayRef(names).drop_front(done), ",") +
              ")\" } } #-}\n");
  }

  std::string folder;
  SmallVector<StringRef> names;
  size_t done = 0;
};
} // namespace

void tegula::dumpEachStage(PassManager &passes, StringRef folder) {
  passes.addInstrumentation(std::make_unique<Dumper>(passes, folder));
}

void tegula::dumpSource(Operation *module, StringRef folder) {
  write(module, folder + "/kernel.tile");
}
