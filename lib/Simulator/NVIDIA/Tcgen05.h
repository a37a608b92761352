// What the `tcgen05` instructions share.

#ifndef TEGULA_NVIDIA_TCGEN05_H
#define TEGULA_NVIDIA_TCGEN05_H

#include "Ptx.h"
#include "SharedMatrix.h"
#include "TensorMemory.h"

namespace tegula::simulator::nvidia {

/// Whether the instruction acts on a pair of blocks.
bool isForPair(Ptx &ptx);
/// The warp's block, or both blocks of its pair with the even one first.
llvm::SmallVector<Block *, 2> getBlocks(Warp &warp, bool isPair);

/// An operand in brackets, as 32 bits.
Register readTensorAddress(Ptx &ptx, unsigned index);
SharedMatrix decodeDescriptor(Warp &warp, const Block &block, uint64_t bits,
                              Epoch completion);

void translateTensorMultiply(Ptx &ptx);

} // namespace tegula::simulator::nvidia

#endif
