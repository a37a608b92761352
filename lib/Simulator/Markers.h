// The checks that need to know what the source meant.

#ifndef TEGULA_LIB_SIMULATOR_MARKERS_H
#define TEGULA_LIB_SIMULATOR_MARKERS_H

#include "Translator.h"

namespace tegula::simulator {

/// False unless `call` is of a marker.
bool translateMarker(Translator &translator, const llvm::CallInst &call);

/// Fails if another thread of the block has made an earlier atomic op's access
/// to `place`, which this one may overtake.
void checkAtomicOrder(Warp &warp, unsigned lane, const Place &place);

} // namespace tegula::simulator

#endif
