// Points a finished binary's line table at other files and lines, so that code
// from the cache shows in a profiler where its source lies now.

#ifndef TEGULA_CODEGEN_LINETABLE_H
#define TEGULA_CODEGEN_LINETABLE_H

#include "llvm/Support/Error.h"

#include <map>

namespace tegula::codegen {

struct SourceFile {
  std::string path;
  /// By these a profiler tells whether the file has changed. Zero if unknown.
  uint64_t modified = 0;
  uint64_t bytes = 0;
  /// The new number of each line.
  std::map<int64_t, int64_t> lines;
};

/// `files` go by the names that the cubin or the code object has now.
llvm::Expected<std::string>
rewriteLineTable(std::string binary,
                 const std::map<std::string, SourceFile> &files);

} // namespace tegula::codegen

#endif
