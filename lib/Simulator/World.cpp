#include "World.h"

#include "Machine.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::simulator;

static std::array<int64_t, 3> unflatten(int64_t index,
                                        const std::array<int64_t, 3> &extents) {
  return {index % extents[0], index / extents[0] % extents[1],
          index / extents[0] / extents[1]};
}

std::array<int64_t, 3> LaunchRecord::getBlockId(uint32_t cluster,
                                                unsigned block) const {
  return unflatten(int64_t(cluster - firstCluster) * clusterSize + block,
                   blocks);
}

void LaunchRecord::noteProgram(Epoch epoch, uint32_t program) {
  std::scoped_lock lock(mutex);
  programsTaken[{epoch.cluster, epoch.actor, epoch.time}] = program;
}

std::optional<std::array<int64_t, 3>>
LaunchRecord::findProgram(Epoch epoch, unsigned block) const {
  std::scoped_lock lock(mutex);
  auto next =
      programsTaken.upper_bound({epoch.cluster, epoch.actor, epoch.time});
  if (next != programsTaken.begin()) {
    auto [key, program] = *std::prev(next);
    if (get<0>(key) == epoch.cluster && get<1>(key) == epoch.actor)
      return unflatten(program, programs);
  }
  if (blocks == programs)
    return getBlockId(epoch.cluster, block);
  // A program may be spread over a cluster.
  if (blocks == std::array{programs[0] * clusterSize, programs[1], programs[2]})
    return unflatten(epoch.cluster - firstCluster, programs);
  return std::nullopt;
}

std::string LaunchRecord::describeActor(Epoch epoch, LaneMask lanes) const {
  std::string where = namesRank ? " of rank " + std::to_string(rank) : "";
  if (!program)
    return "a torch operator" + where;
  // A cluster's first actors are its warps, in order.
  unsigned block = lanes ? epoch.actor / warpsPerBlock : 0;
  std::optional id = findProgram(epoch, block);
  auto [x, y, z] = id.value_or(getBlockId(epoch.cluster, block));
  std::string text = formatv("{0} ({1}, {2}, {3}){4}", id ? "program" : "block",
                             x, y, z, where);
  if (!lanes)
    return clusterSize > 1 ? "the cluster of " + text : text;
  return formatv(
      "thread {0} of {1}",
      epoch.actor % warpsPerBlock * program->lanes + countr_zero(lanes), text);
}

std::string LaunchRecord::describeSite(SiteId site, std::string_view severity,
                                       std::string_view text) const {
  if (!program)
    return formatv("{0}: {1}: {2}", name, severity, text);
  return describeAt(program->sites[site].instruction, severity, text);
}

std::unique_ptr<Node> Node::create(unsigned ranks) {
  auto world = std::make_unique<World>(ranks);
  Symmetric counters = {.name = "NVSHMEM's barrier",
                        .bytes = sizeof(world->barriers[0])};
  for (auto &words : world->barriers)
    counters.addresses.push_back(reinterpret_cast<uint64_t>(words.data()));
  world->addSymmetric(std::move(counters));
  return world;
}

void World::addSymmetric(Symmetric memory) {
  const Symmetric &kept = allocations.emplace_back(std::move(memory));
  for (auto [rank, begin] : enumerate(kept.addresses))
    if (begin)
      ranges.emplace(begin, SymmetricRange{kept, begin, rank});
  if (kept.multicast)
    ranges.emplace(kept.multicast, SymmetricRange{kept, kept.multicast});
}

const SymmetricRange *World::findSymmetric(uint64_t address) const {
  auto found = ranges.lower_bound(address);
  if (found == ranges.end())
    return nullptr;
  const Symmetric &memory = found->second.memory;
  return address - found->first < memory.bytes + memory.gap ? &found->second
                                                            : nullptr;
}

void World::meet(const std::vector<unsigned> &ranks) {
  Snapshot all = 0;
  for (unsigned rank : ranks)
    all = history.join(all, known.at(rank));
  for (unsigned rank : ranks)
    known[rank] = all;
  ++advances;
}

LaunchRecord &World::addLaunch() {
  uint64_t first = 0;
  if (!launches.empty())
    first = launches.back().firstCluster + launches.back().clusters;
  if (first > INT32_MAX)
    throw Fault{"error: the simulator cannot follow so many programs"};
  launches.emplace_back().firstCluster = first;
  return launches.back();
}

const LaunchRecord &World::findLaunch(uint32_t cluster) const {
  return *std::prev(partition_point(launches, [&](const LaunchRecord &launch) {
    return launch.firstCluster <= cluster;
  }));
}

void World::noteEnd(const LaunchRecord &launch) {
  Epoch end = launch.getEnd();
  Knowledge knowledge = {.acquired = known[launch.rank]};
  knowledge.learn(end.actor, end.time);
  known[launch.rank] = history.record(end.cluster, knowledge);
}

/// The access is made as by a kernel of one thread.
Error World::touch(unsigned rank, const std::vector<Storage> &ranges,
                   bool writes, const std::string &position) {
  auto access = [&](Warp &warp) {
    for (auto [begin, end] : ranges) {
      for (int64_t size = 0; begin < end; begin += size) {
        size = std::min<int64_t>(end - begin, INT32_MAX);
        Place place = locate(warp, 0, begin, size, 1, Intent::Read);
        writes ? checkWrite(warp, 0, place, nullptr)
               : checkRead(warp, 0, place);
      }
    }
    memoryChanges += writes;
    warp.exit();
  };
  Program program = {.lanes = 1, .steps = {{access, 0}}, .sites = {{nullptr}}};
  LaunchPlan plan = {.name = position, .grid = {1, 1, 1}, .threads = 1};
  LaunchValues values;
  RunOptions options = {.node = this, .rank = rank};
  try {
    Launch launch(program, plan, values, options);
    launch.record.program = nullptr;
    launch.run();
    return Error::success();
  } catch (const Fault &fault) {
    return createStringError(fault.message);
  }
}
