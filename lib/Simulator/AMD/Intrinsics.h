// Translates `llvm.amdgcn.*`, following the CDNA and RDNA instruction set
// manuals and LLVM's guide to its AMDGPU back end.

#ifndef TEGULA_AMD_INTRINSICS_H
#define TEGULA_AMD_INTRINSICS_H

#include "Translator.h"

namespace tegula::simulator::amd {

struct ChipTraits {
  /// 9 for CDNA; 11 and 12 for RDNA 3 and 4.
  unsigned generation;
  bool isCdna4;
  unsigned lanes;
  /// What instructions mean by `fp8` and `bf8`.
  FloatFormat fp8, bf8;
};

/// A wave's loads straight to LDS. LLVM waits for loads to registers, and may
/// move or drop them, so `vmcnt` can be trusted to count only these.
struct LdsLoads : Unit {
  QueueClock clock;
};

/// One call of an intrinsic.
struct Call {
  Translator &translator;
  const llvm::CallInst &instruction;
  const ChipTraits &chip;
  /// Without `llvm.amdgcn.` and the overloaded types.
  llvm::StringRef name;

  /// The first register of an argument.
  Register operator[](unsigned index) const {
    return translator.getScalar(instruction.getArgOperand(index));
  }
  Registers get(unsigned index) const {
    return translator.get(instruction.getArgOperand(index));
  }
  llvm::Type *getType(unsigned index) const {
    return instruction.getArgOperand(index)->getType();
  }
  uint64_t getConstant(unsigned index) const {
    std::optional<uint64_t> value = translator.getConstant((*this)[index]);
    if (!value)
      refuse();
    return *value;
  }
  [[noreturn]] void refuse() const {
    translator.refuse("this call to `llvm.amdgcn." + name + "`");
  }
};

// The families of intrinsics. Each gives nothing for a call that is not its
// own.

std::optional<Registers> translateAccess(const Call &call);
std::optional<Registers> translateArithmetic(const Call &call);
std::optional<Registers> translateCrossLane(const Call &call);
std::optional<Registers> translateMatrix(const Call &call);
std::optional<Registers> translateSynchronization(const Call &call);

} // namespace tegula::simulator::amd

#endif
