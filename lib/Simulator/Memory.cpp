#include "Memory.h"

#include "Markers.h"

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

static unsigned getElementBytes(const Launch &launch, unsigned argument) {
  const std::vector<unsigned> &sizes = launch.options.elementBytes;
  return argument < sizes.size() ? sizes[argument] : 0;
}

/// Counts from where the argument points, in elements if their size is known.
static int64_t getElement(const Launch &launch, unsigned argument,
                          int64_t host) {
  int64_t size = std::max(getElementBytes(launch, argument), 1u);
  return divideFloorSigned(host - launch.values.arguments[argument], size);
}

std::string describeAddress(const Launch &launch, uint64_t address) {
  int64_t offset = getOffset(address);
  if (std::optional<unsigned> argument = getArgument(launch, address)) {
    const Parameter &parameter = launch.plan.parameters[*argument];
    return formatv("{0} {1} of `{2}`",
                   getElementBytes(launch, *argument) ? "element" : "byte",
                   getElement(launch, *argument, offset), parameter.name);
  }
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

  Place locateGlobal() const {
    Launch &launch = warp.launch;
    std::optional<unsigned> argument = getArgument(launch, address);
    bool isReadable = argument && checkStorage(*argument);
    if (argument && intent == Intent::Write &&
        is_contained(launch.options.readOnly, *argument))
      fail("invalid", address, "the array is read-only");
    uint64_t host = argument ? getOffset(address) : address;
    if (!isReadable || intent == Intent::Write)
      for (uint64_t byte : {host, host + size - 1})
        if (!launch.pages.allows(byte, intent))
          fail("invalid", address,
               launch.pages.allows(byte, Intent::Read)
                   ? "the memory is read-only"
                   : "no memory is mapped there");
    return {address, reinterpret_cast<std::byte *>(host), size,
            launch.options.checkRaces ? &launch.shadow : nullptr, host};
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
  Launch &launch = warp.launch;
  Snapshot &into = ordering.acquires ? warp.knowledge.acquired
                                     : warp.learntAtNextFence.acquired;
  into = launch.history.join(into, launch.released.lookup(place.host));
}

/// `earlier` is what the location goes on passing to its readers.
static void release(Warp &warp, const Place &place, Ordering ordering,
                    Snapshot earlier) {
  Launch &launch = warp.launch;
  launch.released[place.host] = launch.history.join(
      earlier, ordering.releases ? warp.release() : warp.releasedByLastFence);
}

static void overwrite(Warp &warp, const Place &place, const void *value) {
  if (!place.block && std::memcmp(place.host, value, place.size) != 0)
    ++warp.launch.memoryChanges;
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
}

void store(Warp &warp, unsigned lane, const Place &place, const void *value,
           Ordering ordering) {
  checkWrite(warp, lane, place, value, {ordering.atomicity});
  overwrite(warp, place, value);
  if (!synchronizes(place, ordering))
    return;
  checkAtomicOrder(warp, lane, place);
  release(warp, place, ordering, /*earlier=*/0);
}

void storeAsync(Warp &warp, unsigned lane, const Place &place,
                const void *value, const Manner &manner) {
  checkWrite(warp, lane, place, nullptr, manner);
  overwrite(warp, place, value);
}

uint64_t update(Warp &warp, unsigned lane, const Place &place,
                Ordering ordering, function_ref<uint64_t(uint64_t)> next) {
  uint64_t old = 0;
  checkAtomicOrder(warp, lane, place);
  checkRead(warp, lane, place, {ordering.atomicity});
  std::memcpy(&old, place.host, place.size);
  uint64_t value = next(old);
  checkWrite(warp, lane, place, &value, {ordering.atomicity});
  acquire(warp, place, ordering);
  overwrite(warp, place, &value);
  if (synchronizes(place, ordering))
    release(warp, place, ordering, warp.launch.released.lookup(place.host));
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
  if (ordering.acquires) {
    warp.learn(warp.learntAtNextFence);
    warp.learn({.acquired = warp.block.observed});
  }
  if (ordering.releases) {
    warp.shownByLastFence = warp.knowledge;
    warp.releasedByLastFence = warp.release();
  }
  fenceLanes(warp, ordering);
}

} // namespace tegula::simulator
