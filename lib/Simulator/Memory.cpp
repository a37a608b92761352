#include "Memory.h"

#include "Markers.h"
#include "Nans.h"

#include <fcntl.h>
#include <unistd.h>

using namespace llvm;

namespace tegula::simulator {

PageProbe::~PageProbe() {
  for (int end : pipeEnds)
    if (end >= 0)
      close(end);
}

bool PageProbe::allows(uint64_t address, Intent intent) {
  constexpr unsigned kSmallestPage = 4096;
  DenseSet<uint64_t> &pages = allowed[intent == Intent::Write];
  if (pages.contains(address / kSmallestPage))
    return true;
  if (pipeEnds[0] < 0 && pipe2(pipeEnds, O_CLOEXEC | O_NONBLOCK) != 0)
    throw Fault{"error: the simulator cannot open a pipe; close some files"};
  // A system call answers EFAULT where an access of ours would be killed.
  void *byte = reinterpret_cast<void *>(address);
  char scratch;
  if (write(pipeEnds[1], byte, 1) != 1 ||
      read(pipeEnds[0], intent == Intent::Write ? byte : &scratch, 1) != 1)
    return false;
  pages.insert(address / kSmallestPage);
  return true;
}

static std::optional<unsigned> getArgument(const Launch &launch,
                                           uint64_t address) {
  unsigned index =
      unsigned(getRegion(address)) - unsigned(Region::FirstArgument);
  if (index < launch.plan.parameters.size() &&
      launch.plan.parameters[index].kind == Parameter::Kind::Pointer)
    return index;
  return std::nullopt;
}

static const Array &getArray(const Launch &launch, unsigned argument) {
  static const Array unknown;
  const std::vector<Array> &arrays = launch.options.arrays;
  return argument < arrays.size() ? arrays[argument] : unknown;
}

const Array *findArray(const Launch &launch, uint64_t address) {
  std::optional<unsigned> argument = getArgument(launch, address);
  return argument ? &getArray(launch, *argument) : nullptr;
}

/// Whether some element of the view starts at this offset.
static bool isInView(ArrayRef<std::pair<int64_t, int64_t>> axes,
                     int64_t offset) {
  if (axes.empty())
    return offset == 0;
  auto [extent, stride] = axes.front();
  int64_t reach = 0;
  for (auto [innerExtent, innerStride] : axes.drop_front())
    reach += (innerExtent - 1) * innerStride;
  // Unless axes overlap, at most one index is left to try.
  int64_t last = std::min(divideFloorSigned(offset, stride), extent - 1);
  for (int64_t i = last; i >= 0 && offset - i * stride <= reach; --i)
    if (isInView(axes.drop_front(), offset - i * stride))
      return true;
  return false;
}

uint64_t findPeerCopy(Warp &warp, unsigned lane, uint64_t address,
                      unsigned rank) {
  const SymmetricRange *range = warp.launch.world.findSymmetric(address);
  if (!range && rank == warp.launch.record.rank)
    return address;
  if (!range)
    warp.fail(lane,
              formatv("address {0:x} is not in symmetric memory", address));
  const std::vector<uint64_t> &copies = range->memory.addresses;
  if (rank >= copies.size() || !copies[rank])
    warp.fail(lane, formatv("there is no rank {0} with a copy of {1}",
                            int(rank), range->memory.name));
  return copies[rank] + (address - range->begin);
}

uint64_t findMulticastCopy(Warp &warp, unsigned lane, uint64_t address,
                           unsigned number) {
  const SymmetricRange *range = warp.launch.world.findSymmetric(address);
  if (!range || range->rank)
    warp.fail(lane, "`multimem` needs a multicast address, and not " +
                        describeAddress(warp.launch, address));
  for (uint64_t copy : range->memory.addresses)
    if (copy && !number--)
      return copy + (address - range->begin);
  return 0;
}

/// Counts from where the argument points, in elements if their size is known.
static int64_t getElement(const Launch &launch, unsigned argument,
                          int64_t host) {
  int64_t size = std::max(getArray(launch, argument).elementBytes, 1u);
  return divideFloorSigned(host - launch.values.arguments[argument], size);
}

std::string describeAddress(const Launch &launch, uint64_t address) {
  int64_t offset = getOffset(address);
  if (std::optional<unsigned> argument = getArgument(launch, address)) {
    const Parameter &parameter = launch.plan.parameters[*argument];
    return formatv("{0} {1} of `{2}`",
                   getArray(launch, *argument).elementBytes ? "element"
                                                            : "byte",
                   getElement(launch, *argument, offset), parameter.name);
  }
  if (const SymmetricRange *range = launch.world.findSymmetric(address))
    return formatv("byte {0} of {1} {2}", address - range->begin,
                   range->memory.name,
                   range->rank ? "on rank " + std::to_string(*range->rank)
                               : "at its multicast address");
  switch (getRegion(address)) {
  case Region::Shared:
    return formatv("byte {0} of shared memory",
                   offset % (1 << kRankShift) - kSharedOrigin);
  case Region::Local:
    return formatv("byte {0} of local memory", offset);
  case Region::Data:
    return formatv("byte {0} of constant memory", offset);
  default:
    return formatv("address {0:x}", address);
  }
}

namespace {

struct Request {
  Warp &warp;
  unsigned lane;
  uint64_t address;
  unsigned size;
  Intent intent;

  [[noreturn]] void fail(StringRef problem, uint64_t at,
                         const Twine &reason) const {
    warp.fail(lane, formatv("{0} {1} of {2}: {3}", problem,
                            intent == Intent::Read ? "read" : "write",
                            describeAddress(warp.launch, at), reason.str()));
  }

  Place locateIn(MutableArrayRef<std::byte> memory, uint64_t offset) const {
    if (offset > memory.size() || size > memory.size() - offset)
      fail("out-of-bounds", address,
           "there are only " + Twine(memory.size()) + " bytes");
    return {address, memory.data() + offset, size};
  }

  Place locateShared() const {
    uint64_t rank = getOffset(address) >> kRankShift;
    if (rank >= warp.cluster.blocks.size())
      fail("out-of-bounds", address, "the cluster has no block " + Twine(rank));
    Block &block = warp.cluster.blocks[rank];
    if (!block.liveWarps)
      fail("late", address,
           "block " + Twine(rank) + " of the cluster has ended");
    uint64_t offset = address % (1 << kRankShift) - kSharedOrigin;
    Place place = locateIn(block.shared, offset);
    place.shadow = warp.launch.options.checkRaces ? &block.shadow : nullptr;
    place.shadowKey = offset;
    place.block = &block;
    return place;
  }

  /// Returns whether the caller has vouched for the memory.
  bool checkStorage(unsigned argument) const {
    const Launch &launch = warp.launch;
    auto [begin, end] = launch.values.storages[argument];
    int64_t host = getOffset(address);
    if (host >= begin && host + size <= end)
      return end != Storage().end;
    // Of a vector that straddles the end, blame the first element outside.
    uint64_t culprit = address + (host < begin || host > end ? 0 : end - host);
    if (begin == end)
      fail("out-of-bounds", culprit, "its storage is empty");
    fail("out-of-bounds", culprit,
         "its storage spans " + Twine(getElement(launch, argument, begin)) +
             " to " + Twine(getElement(launch, argument, end - 1)));
  }

  void checkView(unsigned argument) const {
    const Array &array = getArray(warp.launch, argument);
    if (!array.view)
      return;
    int64_t first = getOffset(address) - warp.launch.values.arguments[argument];
    // Strides become positive and fall, and those that lead nowhere go.
    int64_t shift = 0;
    SmallVector<std::pair<int64_t, int64_t>> axes;
    for (auto [extent, stride] : *array.view) {
      shift -= std::min<int64_t>((extent - 1) * stride, 0);
      if (extent != 1 && (stride || !extent))
        axes.emplace_back(extent, std::max<int64_t>(std::abs(stride), 1));
    }
    sort(axes, [](auto a, auto b) { return a.second > b.second; });
    int64_t bytes = std::max(array.elementBytes, 1u);
    for (int64_t at = divideFloorSigned(first, bytes) * bytes;
         at < first + size; at += bytes)
      if (!isInView(axes, at + shift))
        fail("out-of-bounds", address + (at - first),
             "it is in the storage, but not in the view that was passed");
  }

  /// Returns whether the memory is symmetric.
  bool checkSymmetric(uint64_t host) const {
    const SymmetricRange *range = warp.launch.world.findSymmetric(host);
    if (range && !range->rank)
      fail("invalid", address, "only `multimem` instructions may go there");
    if (range && host + size > range->begin + range->memory.bytes)
      fail("out-of-bounds", address,
           "there are only " + Twine(range->memory.bytes) + " bytes");
    return range;
  }

  Place locateGlobal() const {
    Launch &launch = warp.launch;
    std::optional<unsigned> argument = getArgument(launch, address);
    bool isReadable = argument && checkStorage(*argument);
    if (argument)
      checkView(*argument);
    if (argument && intent == Intent::Write &&
        getArray(launch, *argument).isReadOnly)
      fail("invalid", address, "the array is read-only");
    uint64_t host = argument ? getOffset(address) : address;
    Shadow &shadow = checkSymmetric(host) ? launch.world.shadow : launch.shadow;
    if (!isReadable || intent == Intent::Write)
      for (uint64_t byte : {host, host + size - 1})
        if (!launch.pages.allows(byte, intent))
          fail("invalid", address,
               launch.pages.allows(byte, Intent::Read)
                   ? "the memory is read-only"
                   : "no memory is mapped there");
    return {address, reinterpret_cast<std::byte *>(host), size,
            launch.options.checkRaces ? &shadow : nullptr, host};
  }

  Place locate() const {
    Launch &launch = warp.launch;
    switch (getRegion(address)) {
    case Region::Shared:
      return locateShared();
    case Region::Local: {
      unsigned bytes = launch.program.localBytes;
      return locateIn(MutableArrayRef(warp.local).slice(lane * bytes, bytes),
                      getOffset(address));
    }
    case Region::Data:
      return locateIn(launch.data, getOffset(address));
    default:
      return locateGlobal();
    }
  }
};

} // namespace

Place locate(Warp &warp, unsigned lane, uint64_t address, unsigned size,
             unsigned alignment, Intent intent) {
  Request request{warp, lane, address, size, intent};
  Place place = request.locate();
  if (address & (alignment - 1))
    request.fail("misaligned", address,
                 "the address must be a multiple of " + Twine(alignment));
  return place;
}

static bool synchronizes(const Place &place, Ordering ordering) {
  return place.shadow && ordering.atomicity != Access::Atomicity::None;
}

static void acquire(Warp &warp, const Place &place, Ordering ordering) {
  warp.isPolling |= ordering.atomicity != Access::Atomicity::None;
  if (!synchronizes(place, ordering))
    return;
  World &world = warp.launch.world;
  auto learn = [&](Snapshot &into, unsigned rank) {
    into = world.history.join(into, world.released.lookup({place.host, rank}));
  };
  learn(ordering.acquires ? warp.knowledge.acquired
                          : warp.learntAtNextFence.acquired,
        warp.launch.record.rank);
  if (ordering.atomicity == Access::Atomicity::System &&
      warp.launch.record.namesRank)
    learn(ordering.acquires ? warp.knowledge.acquired
                            : warp.learntAtNextSystemFence,
          World::kAnyRank);
}

/// Unless it `continues`, the location forgets what it passed to its readers.
static void release(Warp &warp, const Place &place, Ordering ordering,
                    bool continues) {
  World &world = warp.launch.world;
  auto pass = [&](unsigned rank, Snapshot fenced) {
    Snapshot &passed = world.released[{place.host, rank}];
    passed = world.history.join(continues ? passed : 0,
                                ordering.releases ? warp.release() : fenced);
  };
  pass(warp.launch.record.rank, warp.releasedByLastFence.device);
  if (ordering.atomicity == Access::Atomicity::System &&
      warp.launch.record.namesRank)
    pass(World::kAnyRank, warp.releasedByLastFence.system);
}

/// Checks the write and makes it.
static void overwrite(Warp &warp, unsigned lane, const Place &place,
                      const void *value, const Manner &manner) {
  if (!place.block && std::memcmp(place.host, value, place.size) != 0)
    ++warp.launch.world.memoryChanges;
  checkWrite(warp, lane, place, manner.completion ? nullptr : value, manner);
  std::memcpy(place.host, value, place.size);
}

void load(Warp &warp, unsigned lane, const Place &place, void *value,
          Ordering ordering) {
  // What an access acquires does not order itself: it might have come first.
  checkRead(warp, lane, place, {ordering.atomicity});
  if (synchronizes(place, ordering))
    checkAtomicOrder(warp, lane, place);
  acquire(warp, place, ordering);
  std::memcpy(value, place.host, place.size);
  if (warp.launch.options.checkNans &&
      ordering.atomicity == Access::Atomicity::None)
    markLoadedNans(warp, lane, place, value);
}

void store(Warp &warp, unsigned lane, const Place &place, const void *value,
           Ordering ordering) {
  if (warp.launch.options.checkNans)
    refuseStoredNans(warp, lane, place, value);
  overwrite(warp, lane, place, value, {ordering.atomicity});
  if (!synchronizes(place, ordering))
    return;
  checkAtomicOrder(warp, lane, place);
  release(warp, place, ordering, /*continues=*/false);
}

void storeAsync(Warp &warp, unsigned lane, const Place &place,
                const void *value, const Manner &manner) {
  if (warp.launch.options.checkNans)
    refuseStoredNans(warp, lane, place, value);
  overwrite(warp, lane, place, value, manner);
}

uint64_t update(Warp &warp, unsigned lane, const Place &place,
                Ordering ordering, function_ref<uint64_t(uint64_t)> next) {
  uint64_t old = 0;
  checkAtomicOrder(warp, lane, place);
  checkRead(warp, lane, place, {ordering.atomicity});
  std::memcpy(&old, place.host, place.size);
  uint64_t value = next(old);
  overwrite(warp, lane, place, &value, {ordering.atomicity});
  acquire(warp, place, ordering);
  if (synchronizes(place, ordering))
    release(warp, place, ordering, /*continues=*/true);
  return old;
}

void fenceLanes(Warp &warp, Ordering ordering) {
  if (ordering.releases)
    warp.lanesReleasedAt = warp.now().time;
  if (ordering.acquires)
    warp.lanesSyncedAt = std::max(warp.lanesSyncedAt, warp.lanesReleasedAt);
  warp.tick();
}

void fence(Warp &warp, Ordering ordering) {
  if (!warp.launch.options.checkRaces)
    return;
  bool isSystem = ordering.atomicity == Access::Atomicity::System;
  if (ordering.acquires) {
    warp.learn(warp.learntAtNextFence);
    warp.learn({.acquired = warp.block.observed.device});
    if (isSystem) {
      warp.learn({.acquired = warp.learntAtNextSystemFence});
      warp.learn({.acquired = warp.block.observed.system});
    }
  }
  if (ordering.releases) {
    warp.shownByLastFence = warp.knowledge;
    Scoped &released = warp.releasedByLastFence;
    released.device = warp.release();
    released.system = isSystem ? released.device : released.system;
  }
  fenceLanes(warp, ordering);
}

} // namespace tegula::simulator
