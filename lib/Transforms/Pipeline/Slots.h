// How a load's tile lies in shared memory, and the ops that take it there.

#ifndef TEGULA_TRANSFORMS_PIPELINE_SLOTS_H
#define TEGULA_TRANSFORMS_PIPELINE_SLOTS_H

#include "tegula/Analysis/Windows.h"

namespace tegula::pipeline {

constexpr unsigned kMinCopyBytes = 4;

struct StagedLoad {
  tile::LoadOp load;
  Window window;

  bool isWindow() const { return window.given.isPossible(); }
};
/// The loads that share a slot.
using Group = std::vector<StagedLoad>;

/// How the copy engine would lay out a load's tile.
LinearMap getBoxLayout(tile::LoadOp load, const Window &window);
/// The layout that the kernel asks for, if it is one of the load's tile.
std::optional<LinearMap> getPinnedLayout(tile::LoadOp load);
/// The pinned layout, or else that of boxes.
LinearMap getSharedLayout(tile::LoadOp load, const Window &window = {});
/// Whether each vector of the load stays whole in shared memory.
bool keepsVectors(tile::LoadOp load);
bool canCopyThroughPointers(tile::LoadOp load);

block::ChannelType getChannelType(const Group &group, unsigned slots);
/// Fills where the last load was, and waits before `firstUser`.
void stage(const Group &group, mlir::Value channel, mlir::Operation *firstUser);
void passThroughShared(tile::LoadOp load, const LinearMap &memory);

} // namespace tegula::pipeline

#endif
