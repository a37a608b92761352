#include "Mbarrier.h"

#include "Ptx.h"

#include <map>

using namespace llvm;

namespace tegula::simulator::nvidia {
namespace {

constexpr int64_t kMaxCount = (1 << 20) - 1;
/// What a barrier's own bytes hold, so that a store over them is noticed.
constexpr uint64_t kMark = 0x7262'6d20'616c'7567;

struct Mbarriers : Unit {
  std::map<const std::byte *, Mbarrier> barriers;

  void noteExit(Warp &warp) override {
    if (warp.block.liveWarps)
      return;
    for (auto &[host, barrier] : barriers)
      if (std::optional<SiteId> site = barrier.getUnobservedCopy())
        warp.failAt(*site, "the block ends without having waited for this "
                           "copy into its shared memory");
  }
};

Place locateBarrier(Warp &warp, unsigned lane, uint64_t address) {
  Place place = locate(warp, lane, address, 8, 8, Intent::Write);
  if (!place.block)
    warp.fail(lane, "an mbarrier must lie in shared memory");
  return place;
}

} // namespace

void Mbarrier::initialize(Warp &warp, unsigned lane, uint64_t address,
                          uint64_t count) {
  if (count < 1 || count > kMaxCount)
    warp.fail(lane, formatv("an mbarrier cannot await {0} arrivals", count));
  Place place = locateBarrier(warp, lane, address);
  checkWrite(warp, lane, place, nullptr);
  std::memcpy(place.host, &kMark, sizeof(kMark));
  auto [entry, isNew] =
      place.block->get<Mbarriers>().barriers.try_emplace(place.host);
  Mbarrier &barrier = entry->second = Mbarrier();
  barrier.actor = warp.cluster.addActor({&warp, /*needsFence=*/false});
  barrier.initialized = warp.now();
  barrier.expected = barrier.pending = count;
}

Mbarrier &Mbarrier::find(Warp &warp, unsigned lane, uint64_t address) {
  Place place = locateBarrier(warp, lane, address);
  checkRead(warp, lane, place, {Access::Atomicity::Block});
  auto &barriers = place.block->get<Mbarriers>().barriers;
  auto entry = barriers.find(place.host);
  if (entry == barriers.end() ||
      std::memcmp(place.host, &kMark, sizeof(kMark)) != 0)
    warp.fail(lane, formatv("the mbarrier at {0} {1}",
                            describeAddress(warp.launch, address),
                            entry == barriers.end() ? "is not initialised yet"
                                                    : "has been overwritten"));
  return entry->second;
}

void Mbarrier::show(Warp &warp, const Knowledge &knowledge) {
  warp.launch.history.join(gathered, knowledge);
}

void Mbarrier::showInitializations(Warp &warp) {
  for (auto &[host, barrier] : warp.block.get<Mbarriers>().barriers)
    barrier.isFenced |= warp.knows(barrier.initialized, 0);
}

void Mbarrier::requireFence(Warp &warp, unsigned lane) const {
  if (!isFenced && warp.launch.options.checkRaces &&
      warp.knowledge.get(initialized.actor).fenced < initialized.time)
    warp.fail(lane, "missing proxy fence: this copy may not see that its "
                    "mbarrier has been initialised");
}

void Mbarrier::arrive(Warp &warp, unsigned lane, uint64_t count) {
  pending -= count;
  if (pending < 0)
    warp.fail(lane, formatv("more threads arrive at this mbarrier than the {0} "
                            "that one phase awaits",
                            expected));
  advanceIfComplete();
}

void Mbarrier::expectBytes(Warp &warp, unsigned lane, int64_t bytes) {
  pendingBytes += bytes;
  if (std::abs(pendingBytes) > kMaxCount)
    warp.fail(lane,
              formatv("an mbarrier cannot await {0} bytes", pendingBytes));
  advanceIfComplete();
}

Epoch Mbarrier::getCompletion(Warp &warp) {
  lastCopy = {phase, warp.site};
  return {warp.cluster.index, phase + 1, actor};
}

void Mbarrier::advanceIfComplete() {
  if (pending || pendingBytes)
    return;
  pending = expected;
  gathered.learn(actor, ++phase);
  outcome = gathered;
}

void Mbarrier::observe(Warp &warp) {
  observedPhases = phase;
  warp.learn(outcome);
}

std::string Mbarrier::describe() const {
  return formatv("phase {0} of an mbarrier, which lacks {1} of {2} arrivals "
                 "and {3} bytes",
                 phase, pending, expected, pendingBytes);
}

std::optional<SiteId> Mbarrier::getUnobservedCopy() const {
  if (lastCopy && lastCopy->first >= observedPhases)
    return lastCopy->second;
  return std::nullopt;
}

static void translateArrival(Ptx &ptx, Region region) {
  Builder &builder = ptx.builder;
  bool expects = ptx.has("expect_tx");
  Register one = builder.constant(1),
           operand = ptx.size() > 2 ? ptx.read(2) : one;
  Register state = builder.newRegister();
  builder.emit([=, address = ptx.readAddress(1, region),
                count = expects ? one : operand,
                releases = !ptx.has("relaxed")](Warp &warp) {
    const Mbarrier *shownTo = nullptr;
    for (unsigned lane : warp.lanes()) {
      Mbarrier &barrier = Mbarrier::find(warp, lane, warp[address][lane]);
      warp[state][lane] = barrier.getPhase();
      if (releases && std::exchange(shownTo, &barrier) != &barrier)
        barrier.release(warp);
      if (expects)
        barrier.expectBytes(warp, lane, warp[operand][lane]);
      barrier.arrive(warp, lane, warp[count][lane]);
    }
    // If all lanes arrive, each learns of the others when it waits.
    if (releases)
      warp.active == warp.alive ? warp.syncLanes() : warp.tick();
  });
  ptx.write(0, state, kB64);
}

namespace {
/// The instruction, by its result, and the phase for which a warp last gave up.
struct LastTimeout : Unit {
  std::tuple<Register, const Mbarrier *, uint32_t> wait;
};
} // namespace

/// `try_wait` may suspend the thread or time out. Here the first try times out,
/// so that a kernel may peek, and the second waits until the phase ends.
static void translateWait(Ptx &ptx, Region region, bool suspends) {
  // Without `.parity`, the operand is the phase in which the thread arrived.
  ptx.ignore({"parity"});
  Register hasEnded = ptx.builder.newRegister();
  ptx.builder.emit([=, address = ptx.readAddress(1, region),
                    parity = ptx.read(2),
                    acquires = !ptx.has("relaxed")](Warp &warp) {
    Mbarrier *barrier = nullptr;
    uint64_t lastAddress = 0;
    for (unsigned lane : warp.lanes()) {
      bool isNew = !barrier || lastAddress != warp[address][lane];
      lastAddress = warp[address][lane];
      if (isNew) {
        barrier = &Mbarrier::find(warp, lane, lastAddress);
        if (getRank(lastAddress) != warp.block.rank)
          warp.fail(lane, "a thread cannot wait on another block's mbarrier");
      }
      warp[hasEnded][lane] = (barrier->getPhase() ^ warp[parity][lane]) & 1;
      if (isNew && suspends && !warp[hasEnded][lane]) {
        std::tuple wait(hasEnded, barrier, barrier->getPhase());
        if (std::exchange(warp.get<LastTimeout>().wait, wait) == wait)
          return warp.stall([barrier] { return barrier->describe(); });
      }
      warp.isPolling |= !suspends && !warp[hasEnded][lane];
      if (isNew && acquires && warp[hasEnded][lane])
        barrier->observe(warp);
    }
  });
  ptx.write(0, hasEnded, kPredicate);
}

bool translateMbarrier(Ptx &ptx) {
  if (!ptx.is("mbarrier"))
    return false;
  ptx.ignore({"cta", "cluster", "release", "acquire"});
  Region region = getRegion(ptx);
  auto forEachLane = [&](auto action) {
    ptx.builder.emit([=, address = ptx.readAddress(0, region),
                      operand = ptx.read(1)](Warp &warp) {
      for (unsigned lane : warp.lanes())
        action(warp, lane, warp[address][lane], warp[operand][lane]);
    });
  };
  if (ptx.has("init")) {
    forEachLane(&Mbarrier::initialize);
  } else if (ptx.has("inval")) {
    ptx.builder.store({ptx.readAddress(0, region), 8, 8},
                      {ptx.builder.constant(UINT64_MAX)});
  } else if (ptx.has("arrive")) {
    translateArrival(ptx, region);
  } else if (ptx.has("expect_tx")) {
    ptx.ignore({"relaxed"});
    forEachLane([](Warp &warp, unsigned lane, uint64_t address, int64_t bytes) {
      Mbarrier::find(warp, lane, address).expectBytes(warp, lane, bytes);
    });
  } else if (auto suspends = ptx.choose({"test_wait", "try_wait"})) {
    translateWait(ptx, region, *suspends);
  } else {
    return false;
  }
  return true;
}

} // namespace tegula::simulator::nvidia
