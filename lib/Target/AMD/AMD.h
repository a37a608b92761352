// AMD's chips and instructions.

#ifndef TEGULA_TARGET_AMD_AMD_H
#define TEGULA_TARGET_AMD_AMD_H

#include "tegula/Target/InstructionSet.h"

namespace tegula::amd {

/// A generation is one of its chips' names as a number, with `gfx90a` as 910.
constexpr unsigned kCdna2 = 910, kCdna3 = 942, kCdna4 = 950, kRdna3 = 1100,
                   kRdna4 = 1201;

inline bool isRdna(const Chip &chip) { return chip.generation >= kRdna3; }

std::vector<Chip> listChips();
std::unique_ptr<InstructionSet> createInstructionSet(const Chip &chip,
                                                     llvm::IRBuilderBase &ir);

/// `InstructionSet::multiply`, for the rows of `listChips`.
Values multiply(llvm::IRBuilderBase &ir, const MatrixInstruction &instruction,
                const ProductTypes &types, ValueList a, ValueList b,
                ValueList c, ValueList aScales, ValueList bScales);

std::string getMathSymbol(llvm::StringRef name);

} // namespace tegula::amd

#endif
