#include "tegula/Target/Chip.h"

#include "AMD/AMD.h"
#include "NVIDIA/NVIDIA.h"

#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace tegula;

template <typename Row>
static const Row *findByName(ArrayRef<Row> rows, StringRef name) {
  const Row *row = find_if(rows, [&](const Row &r) { return r.name == name; });
  return row == rows.end() ? nullptr : row;
}

unsigned Chip::getRegisterLimit(unsigned warps) const {
  unsigned threads = alignTo(warps, schedulers) * warpSize;
  return std::min<unsigned>(
      alignDown(registersPerMultiprocessor / threads, kRegisterGrain),
      registersPerThread);
}

unsigned Chip::getSharedLimit(unsigned resident) const {
  constexpr unsigned kGrainBytes = 128;
  return alignDown(sharedBytesPerMultiprocessor / resident, kGrainBytes) -
         reservedSharedBytes;
}

unsigned Chip::countResident(unsigned warps, unsigned registers,
                             unsigned sharedBytes) const {
  unsigned blocks =
      std::min(blocksPerMultiprocessor, warpsPerMultiprocessor / warps);
  while (blocks && (registers > getRegisterLimit(blocks * warps) ||
                    sharedBytes > getSharedLimit(blocks)))
    --blocks;
  return blocks;
}

const MatrixInstruction *Chip::findInstruction(StringRef name) const {
  return findByName(ArrayRef(matrixInstructions), name);
}

ArrayRef<Chip> tegula::getChips() {
  static const std::vector<Chip> chips = [] {
    std::vector<Chip> all = nvidia::listChips();
    append_range(all, amd::listChips());
    return all;
  }();
  return chips;
}

const Chip *tegula::findChip(StringRef name) {
  return findByName(getChips(), name);
}

const Chip &tegula::getDefaultChip() { return *findChip(nvidia::kDefaultChip); }
