// Finds accesses that conflict and that nothing orders.

#ifndef TEGULA_SIMULATOR_RACES_H
#define TEGULA_SIMULATOR_RACES_H

#include "Shadow.h"

namespace tegula::simulator {

class Cluster;
struct Place;

/// How an access is made.
struct Manner {
  Access::Atomicity atomicity = Access::Atomicity::None;
  /// For an asynchronous access: those who know of this epoch come after it.
  std::optional<Epoch> completion;
  /// Whether it sees ordinary writes only once they have been fenced.
  bool needsFence = false;
};

void checkRead(Warp &warp, unsigned lane, const Place &place,
               const Manner &manner = {});
/// Call it before `value` is stored. Null stands for a value not yet known. It
/// may store the value itself, so that no other thread comes in between.
void checkWrite(Warp &warp, unsigned lane, const Place &place,
                const void *value, const Manner &manner = {});

/// A racing read, which is harmless unless its lanes go on to use the value.
struct SuspectRead {
  Actor warp;
  SiteId site;
  LaneMask lanes;
  std::string message;
};

/// Throws for the first suspect read whose value has had an effect.
void reportUsedReads(const Cluster &cluster);

} // namespace tegula::simulator

#endif
