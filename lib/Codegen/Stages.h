// What happens to a kernel's LLVM module, in order.

#ifndef TEGULA_LIB_CODEGEN_STAGES_H
#define TEGULA_LIB_CODEGEN_STAGES_H

#include "tegula/Codegen/Codegen.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace tegula::codegen {

/// A mistake at a line of the user's.
struct KernelError : llvm::ErrorInfo<KernelError> {
  explicit KernelError(Diagnostic diagnostic)
      : diagnostic(std::move(diagnostic)) {}
  void log(llvm::raw_ostream &stream) const override {
    stream << diagnostic.message;
  }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }

  static inline char ID = 0;
  Diagnostic diagnostic;
};

/// Safe to call again.
void initializeLLVM();
/// Adds a pass to NVPTX's back end.
void forwardCopiesInPtx();

llvm::Error linkLibrary(llvm::Module &module,
                        std::unique_ptr<llvm::Module> library);
/// Copies in the functions that `module` calls, as internal ones. Fails if one
/// is missing, or has another type than its call.
llvm::Error linkLibraries(llvm::Module &module,
                          llvm::ArrayRef<std::string> paths);

void optimize(llvm::Module &module, llvm::TargetMachine &machine);
/// Removes what is only for the simulator.
void dropMarkers(llvm::Module &module);

/// Adds to `command` a file with `contents`, then `-o` and the file to read
/// back.
llvm::Expected<Binary> runTool(llvm::ArrayRef<llvm::StringRef> command,
                               llvm::StringRef inputName,
                               llvm::StringRef contents);
/// The largest number that the pattern's group matches in a line of `text`.
unsigned findLargest(llvm::StringRef text, llvm::StringRef pattern);

} // namespace tegula::codegen

#endif
