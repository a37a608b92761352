// PTX ISA, "Special Registers". Blocks and clusters have one axis here.

#include "Ptx.h"

using namespace llvm;

namespace tegula::simulator::nvidia {

using Reader = uint64_t (*)(Warp &, unsigned lane, unsigned axis);

#define SPECIAL(name, expression)                                              \
  {name, [](Warp &warp, unsigned lane, unsigned axis) -> uint64_t {            \
     return expression;                                                        \
   }}

static unsigned getClusterExtent(const Warp &warp, unsigned axis) {
  return axis ? 1 : warp.launch.plan.clusterSize;
}

constexpr std::pair<const char *, Reader> kSpecialRegisters[] = {
    SPECIAL("%tid", axis ? 0 : warp.threadOf(lane)),
    SPECIAL("%ntid", axis ? 1 : warp.launch.plan.threads),
    SPECIAL("%laneid", lane),
    SPECIAL("%warpid", warp.index),
    SPECIAL("%warpsize", kLanes),
    SPECIAL("WARP_SZ", kLanes),
    SPECIAL("%ctaid", warp.block.id[axis]),
    SPECIAL("%nctaid", warp.launch.grid[axis]),
    SPECIAL("%clusterid", warp.block.id[axis] / getClusterExtent(warp, axis)),
    SPECIAL("%nclusterid",
            warp.launch.grid[axis] / getClusterExtent(warp, axis)),
    SPECIAL("%cluster_ctaid", axis ? 0 : warp.block.rank),
    SPECIAL("%cluster_nctaid", getClusterExtent(warp, axis)),
    SPECIAL("%cluster_ctarank", warp.block.rank),
    SPECIAL("%cluster_nctarank", getClusterExtent(warp, 0)),
    SPECIAL("%lanemask_eq", 1u << lane),
    SPECIAL("%lanemask_lt", (1u << lane) - 1),
    SPECIAL("%lanemask_le", (2u << lane) - 1),
    SPECIAL("%lanemask_ge", -(1u << lane)),
    SPECIAL("%lanemask_gt", -(2u << lane)),
    SPECIAL("%smid", (warp.cluster.index - warp.launch.record.firstCluster) %
                         kMultiprocessors),
    SPECIAL("%nsmid", kMultiprocessors),
    SPECIAL("%dynamic_smem_size", warp.launch.plan.sharedBytes),
    SPECIAL("%clock", uint32_t(++warp.launch.ticks)),
    SPECIAL("%clock64", ++warp.launch.ticks),
    SPECIAL("%globaltimer", ++warp.launch.ticks),
    // The simulator's own, for Nvshmem.cpp.
    SPECIAL("%nvshmem_pe", warp.launch.record.rank),
    SPECIAL("%nvshmem_pes", warp.launch.world.barriers.size()),
    SPECIAL("%nvshmem_barrier",
            reinterpret_cast<uint64_t>(
                &warp.launch.world.barriers[warp.launch.record.rank])),
};

#undef SPECIAL

std::optional<Register> readSpecialRegister(Builder &builder, StringRef name) {
  auto [base, suffix] = name.split('.');
  size_t axis = StringRef("xyz").find(suffix);
  for (auto [known, reader] : kSpecialRegisters)
    if (base == known && axis != StringRef::npos)
      return builder.computeWith([reader, axis](Warp &warp, unsigned lane) {
        return reader(warp, lane, axis);
      });
  return std::nullopt;
}

} // namespace tegula::simulator::nvidia
