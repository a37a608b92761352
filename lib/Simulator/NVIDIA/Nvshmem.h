#ifndef TEGULA_NVIDIA_NVSHMEM_H
#define TEGULA_NVIDIA_NVSHMEM_H

#include "Translator.h"

namespace tegula::simulator::nvidia {

/// How the names of NVSHMEM's functions start.
constexpr llvm::StringLiteral kNvshmemPrefix = "nvshmem";

Registers translateNvshmem(Translator &translator, const llvm::CallInst &call);

} // namespace tegula::simulator::nvidia

#endif
