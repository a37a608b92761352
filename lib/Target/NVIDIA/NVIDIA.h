// NVIDIA's chips and instructions.

#ifndef TEGULA_TARGET_NVIDIA_NVIDIA_H
#define TEGULA_TARGET_NVIDIA_NVIDIA_H

#include "tegula/Target/InstructionSet.h"

namespace tegula::nvidia {

constexpr llvm::StringLiteral kDefaultChip = "sm_90a";

std::vector<Chip> listChips();
std::unique_ptr<InstructionSet> createInstructionSet(const Chip &chip,
                                                     llvm::IRBuilderBase &ir);

// Each gives an instruction set the capabilities of one file.
void addBarriers(InstructionSet &set, llvm::IRBuilderBase &ir);
void addCopies(InstructionSet &set, llvm::IRBuilderBase &ir, const Chip &chip);
void addLaunches(InstructionSet &set, llvm::IRBuilderBase &ir);
void addMatrices(InstructionSet &set, llvm::IRBuilderBase &ir);
void addTensorMemory(InstructionSet &set, llvm::IRBuilderBase &ir);

/// The descriptor of an operand in shared memory, with the bits of `more`.
llvm::Value *describe(llvm::IRBuilderBase &ir, const BufferOperand &operand,
                      uint64_t more = 0);
/// The suffixes that say how an instruction takes its scales.
std::string spellScales(const MatrixInstruction &instruction);

} // namespace tegula::nvidia

#endif
