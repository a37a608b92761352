// Prepares a file of tile IR for compiling ahead of time.

#ifndef TEGULA_CODEGEN_TILEFILE_H
#define TEGULA_CODEGEN_TILEFILE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace tegula::codegen {

/// The text of a module in MLIR's bytecode. Values are named after their
/// locations, as the front end names parameters.
llvm::Expected<std::string> printBytecode(llvm::StringRef bytecode);

/// The kernel, with a promise that each argument is a multiple of its entry.
llvm::Expected<std::string> promiseMultiples(llvm::StringRef tileIR,
                                             llvm::ArrayRef<int64_t> multiples);

} // namespace tegula::codegen

#endif
