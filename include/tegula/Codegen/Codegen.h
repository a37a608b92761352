// The way from a kernel's tile IR to a binary: the compiler proper, then
// linking, LLVM's optimiser and back end, and the vendor's assembler.
// Everything here is safe from several threads, and nothing ends the process.

#ifndef TEGULA_CODEGEN_CODEGEN_H
#define TEGULA_CODEGEN_CODEGEN_H

#include "tegula/Compiler/Compiler.h"

#include "llvm/Support/Error.h"

namespace tegula::codegen {

struct CodegenOptions {
  /// Paths of LLVM bitcode or text. The first to define a function wins.
  std::vector<std::string> libraries;
  /// Ten times the PTX version to write. Zero stops at LLVM IR.
  unsigned ptxVersion = 0;
  /// Whether libdevice may flush subnormal numbers to zero.
  bool librariesFlush = true;
};

struct CompiledKernel {
  std::string plannedIR, blockIR;
  /// Linked and optimised. Empty if `diagnostics` holds an error.
  std::string llvmIR;
  std::string ptx;
  LaunchPlan plan;
  std::vector<Diagnostic> diagnostics;
};

CompiledKernel compileKernel(std::string_view tileIR,
                             const CompileOptions &options,
                             const CodegenOptions &codegenOptions);

/// Resumes a compilation that stopped at LLVM IR.
llvm::Expected<std::string> translateToAssembly(std::string_view llvmIR,
                                                const std::string &target,
                                                unsigned ptxVersion,
                                                bool fuseFloatOps);

struct Binary {
  std::string bytes;
  std::string log;
  /// Per thread. Local memory holds spills, and arrays indexed at run time.
  unsigned registers = 0;
  unsigned localBytes = 0;
  unsigned spilledBytes = 0;
  /// The lines of the log that report a loss of speed.
  std::vector<std::string> advisories;
};

/// Runs the program at `ptxas`. For a kernel with children, `linking` is the
/// command that links the device runtime.
llvm::Expected<Binary> assemblePtx(std::string_view ptx,
                                   const std::string &ptxas,
                                   const std::string &chip, bool fuseFloatOps,
                                   llvm::ArrayRef<std::string> linking);

llvm::Expected<Binary> assembleAmdgcn(std::string_view text,
                                      const std::string &chip);

} // namespace tegula::codegen

#endif
