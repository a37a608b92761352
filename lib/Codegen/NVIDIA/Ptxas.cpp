// Runs NVIDIA's assembler and reads its log.

#include "../Stages.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace tegula::codegen;

Expected<Binary> tegula::codegen::assemblePtx(std::string_view ptx,
                                              const std::string &ptxas,
                                              const std::string &chip,
                                              bool fuseFloatOps,
                                              ArrayRef<std::string> linking) {
  SmallVector<StringRef> command = {
      ptxas,        "-lineinfo",
      "-v",         fuseFloatOps ? "--fmad=true" : "--fmad=false",
      "--gpu-name", chip};
  if (!linking.empty())
    command.push_back("--compile-only");
  Expected<Binary> cubin = runTool(command, "kernel.ptx", ptx);
  if (!cubin)
    return cubin;
  if (!linking.empty()) {
    command.assign(linking.begin(), linking.end());
    command.append({"--arch", chip});
    Expected<Binary> linked = runTool(command, "kernel.cubin", cubin->bytes);
    if (!linked)
      return linked;
    cubin->bytes = std::move(linked->bytes);
  }
  // A kernel's functions are listed one by one.
  cubin->registers = findLargest(cubin->log, "Used ([0-9]+) registers");
  cubin->localBytes = findLargest(cubin->log, "([0-9]+) bytes stack frame");
  cubin->spilledBytes = findLargest(cubin->log, "([0-9]+) bytes spill stores");
  for (StringRef line : split(cubin->log, '\n'))
    if (size_t start = std::min(line.find("warning"), line.find("(C75"));
        start != StringRef::npos)
      cubin->advisories.push_back(line.substr(start).str());
  return cubin;
}
