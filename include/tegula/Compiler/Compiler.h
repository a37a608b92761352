// The way from a kernel's tile IR to LLVM IR and its launch plan.

#ifndef TEGULA_COMPILER_COMPILER_H
#define TEGULA_COMPILER_COMPILER_H

#include "tegula/Runtime/LaunchPlan.h"

#include <map>
#include <memory>
#include <set>

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace tegula {

struct CompileOptions {
  std::string target = "sm_90a";
  unsigned numWarps = 4;
  unsigned numStages = 3;
  /// Registers per thread; zero leaves the choice to the compiler.
  unsigned maxRegisters = 0;
  /// Less shared memory than the chip has; zero for all of it.
  unsigned maxSharedBytes = 0;
  bool fuseFloatOps = true;
  /// A launch to specialise for. What the code then relies on becomes the
  /// plan's guards. Without one, the code assumes only the signature.
  std::optional<LaunchValues> sample;
  /// Run-time arguments on whose value, and on whose divisors, no variant is to
  /// depend.
  std::vector<int64_t> opaque, unaligned;
  /// Without a sample: whether the code is for launches that have a large
  /// array. Where that changes what integers mean, it is the plan's one guard.
  bool largeArrays = false;
  /// Whether the code tells the simulator what the kernel promises.
  bool checksPromises = false;
  /// Names of optimisations to leave out.
  std::vector<std::string> disabled;
  /// What the plan is to have where it can, such as `stages` or `producer`.
  std::map<std::string, unsigned> insisted;
  /// If not empty, the folder that receives the IR after every pass.
  std::string dumpFolder;
  bool verifyEachPass = false;
};

struct SourcePosition {
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
};

struct Diagnostic {
  enum class Kind : uint8_t { Remark, Error, OutOfResources, InternalError };
  Kind kind;
  std::string message;
  std::string help;
  /// The user's line, then the calls that led to it.
  std::vector<SourcePosition> stack;
  /// For `OutOfResources`: what ran out, with the need and the limit.
  std::string resource;
  int64_t required = 0;
  int64_t limit = 0;
};

struct LoweredKernel {
  /// As the planner left it, for predictions, and after the last pass.
  std::string plannedIR, blockIR;
  /// Not yet linked or optimised. Null if `diagnostics` holds an error.
  std::unique_ptr<llvm::Module> module;
  LaunchPlan plan;
  std::vector<Diagnostic> diagnostics;
};

/// Safe to call from several threads, each with a context of its own.
LoweredKernel lowerKernel(std::string_view tileIR,
                          const CompileOptions &options,
                          llvm::LLVMContext &context);

/// The parameters through which a kernel may write. Nothing if it may be any.
std::optional<std::set<unsigned>>
findWrittenParameters(std::string_view tileIR);

/// The `main` of tegula-opt.
int runOptimizerTool(int argc, char **argv);

} // namespace tegula

#endif
