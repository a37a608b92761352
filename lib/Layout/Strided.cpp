#include "tegula/Layout/Strided.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallSet.h"
#include "llvm/Support/MathExtras.h"

#include <array>

using namespace llvm;
using namespace tegula;

int64_t StridedLayout::operator()(int64_t index) const {
  int64_t offset = 0;
  for (auto [mode, extent, stride] : enumerate(shape, strides)) {
    offset += stride * (mode + 1 == shape.size() ? index : index % extent);
    index /= extent;
  }
  return offset;
}

int64_t Swizzle::operator()(int64_t offset) const {
  int64_t moved = offset >> (base + std::max(shift, 0));
  return offset ^ (moved & ((int64_t(1) << bits) - 1))
                      << (base + std::max(-shift, 0));
}

unsigned tegula::countLanesInPhase(unsigned laneBytes) {
  return kPassBytes / std::max(laneBytes, kBankBytes);
}

unsigned tegula::countBankConflicts(ArrayRef<int64_t> addresses,
                                    unsigned laneBytes) {
  unsigned conflicts = 0;
  while (!addresses.empty()) {
    ArrayRef<int64_t> phase =
        addresses.take_front(countLanesInPhase(laneBytes));
    addresses = addresses.drop_front(phase.size());
    // Wide accesses are aligned, so their first words meet where any do.
    SmallSet<int64_t, 32> words;
    std::array<unsigned, kPassBytes / kBankBytes> depths = {};
    for (int64_t address : phase)
      if (int64_t word = divideFloorSigned(address, int64_t(kBankBytes));
          words.insert(word).second)
        ++depths[uint64_t(word) % depths.size()];
    conflicts += *max_element(depths) - 1;
  }
  return conflicts;
}
