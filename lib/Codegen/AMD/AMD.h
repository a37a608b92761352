// What differs on the way to one of AMD's code objects.

#ifndef TEGULA_CODEGEN_AMD_AMD_H
#define TEGULA_CODEGEN_AMD_AMD_H

#include "../Stages.h"

#include "llvm/IR/Function.h"

namespace tegula::codegen::amd {

inline bool isChip(llvm::StringRef name) { return name.starts_with("gfx"); }

void initializeLLVM();

/// `linkLibraries`, with the settings that ocml and ockl leave to their user,
/// and with the functions that ocml lacks.
llvm::Error linkLibraries(llvm::Module &module, llvm::StringRef chip,
                          llvm::ArrayRef<std::string> paths);

/// Turns a relocatable object into a code object.
llvm::Expected<std::string> link(llvm::StringRef object);

/// Makes one phi of those that carry the elements of a vector.
void mergePhis(llvm::Function &kernel);

/// Keeps LLVM from adding waits and sums around the loads that go to LDS.
void prepareLdsLoads(llvm::Function &kernel);

} // namespace tegula::codegen::amd

#endif
