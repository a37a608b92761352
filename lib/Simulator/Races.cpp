#include "Races.h"

#include "Machine.h"

using namespace llvm;
using namespace tegula::simulator;
using Kind = Access::Kind;

namespace {

/// How many accesses by other clusters one byte remembers. Without a limit, a
/// table that every program reads would make each read slower than the last.
constexpr unsigned kMaxForeignAccesses = 3;

constexpr const char *kHelp =
    "\nhelp: order programs by atomics, and inline assembly by "
    "tl.debug_barrier(); if any order will do, set TEGULA_CHECK_RACES=0";
constexpr const char *kHelpForRanks =
    "\nhelp: order ranks by atomics that release and acquire with "
    "scope=\"sys\", or by a barrier of the handle or of the process group";

/// Checks one access against one granule's earlier ones, then adds it.
class Check {
public:
  Check(Warp &warp, unsigned lane, const Place &place, const Manner &manner,
        Kind kind)
      : warp(warp), lane(lane), place(place), manner(manner) {
    Epoch epoch = manner.completion.value_or(warp.now());
    access = {manner.completion ? 0 : LaneMask(1) << lane,
              epoch.cluster,
              epoch.time,
              warp.site,
              kind,
              manner.atomicity,
              epoch.actor,
              0};
  }

  void read(Shadow::Cell &cell, uint16_t bytes) {
    access.bytes = bytes;
    const Access *racing = nullptr;
    uint16_t racingBytes = 0, settledBytes = 0;
    for (const Access &earlier : cell) {
      if (!(earlier.bytes & bytes) || earlier.kind == Kind::Read ||
          areBothAtomic(earlier))
        continue;
      bool isOwn =
          warp.isUnsynced(earlier.getEpoch()) && (earlier.lanes >> lane & 1);
      if (isOwn || isOrdered(earlier)) {
        // Unordered writes that survive together wrote equal values, so it is
        // enough to come after one of them.
        settledBytes |= earlier.bytes;
        if (manner.needsFence && lacksFence(earlier))
          throw Fault{describe(earlier, "missing proxy fence")};
      } else if (earlier.kind == Kind::Write) {
        if (earlier.isAtomic())
          report(earlier);
        racing = &earlier;
        racingBytes |= earlier.bytes & bytes;
      }
    }
    if (racingBytes & ~settledBytes)
      report(*racing);
    add(cell);
  }

  void write(Shadow::Cell &cell, uint16_t bytes, uint16_t changedBytes) {
    access.bytes = bytes;
    access.kind = changedBytes ? Kind::Write : Kind::Rewrite;
    for (const Access &earlier : cell) {
      if ((earlier.bytes & changedBytes) && !areBothAtomic(earlier) &&
          !isOrdered(earlier) && !isSameCopy(earlier))
        report(earlier);
      // A barrier lets an ordinary read stay on its way, and a copy overtake
      // it.
      if (manner.needsFence && (earlier.bytes & bytes) &&
          earlier.kind == Kind::Read && earlier.lanes && isOrdered(earlier) &&
          lacksFence(earlier))
        throw Fault{describe(earlier, "missing proxy fence")};
    }
    add(cell);
  }

private:
  bool isOrdered(const Access &earlier) const {
    if (warp.isUnsynced(earlier.getEpoch()))
      return earlier.lanes == LaneMask(1) << lane;
    return warp.knows(earlier.getEpoch(), earlier.lanes);
  }

  const LaunchRecord &findLaunch(const Access &earlier) const {
    return warp.launch.findLaunch(earlier.cluster);
  }
  bool isOfThisRank(const Access &earlier) const {
    return findLaunch(earlier).rank == warp.launch.record.rank;
  }

  bool areBothAtomic(const Access &earlier) const {
    if (!earlier.isAtomic() || !access.isAtomic())
      return false;
    using enum Access::Atomicity;
    return std::min(earlier.atomicity, access.atomicity) >=
           (earlier.cluster == access.cluster ? Block
            : isOfThisRank(earlier)           ? Device
                                              : System);
  }

  /// Threads that hold the same element may all copy it.
  bool isSameCopy(const Access &earlier) const {
    return !earlier.lanes && !access.lanes && earlier.site == access.site &&
           earlier.cluster == access.cluster;
  }

  bool lacksFence(const Access &earlier) const {
    return earlier.cluster == access.cluster &&
           warp.cluster.actors[earlier.actor].needsFence &&
           earlier.time > warp.knowledge.get(earlier.actor).fenced;
  }

  /// Whether all that would race with `earlier` also races with this access.
  bool supersedes(const Access &earlier) const {
    if (access.kind != Kind::Write && access.kind != earlier.kind)
      return false;
    if (access.atomicity > earlier.atomicity)
      return false;
    bool sameQueue = !access.lanes && earlier.actor == access.actor &&
                     earlier.cluster == access.cluster;
    if (sameQueue)
      return earlier.time <= access.time;
    // Searching for an order that is not there would go through all history.
    if (earlier.cluster == access.cluster &&
        !warp.isUnsynced(earlier.getEpoch()))
      return warp.knowsFromItsCluster(earlier.getEpoch(), earlier.lanes);
    return isOrdered(earlier);
  }

  void add(Shadow::Cell &cell) {
    bool merged = false;
    unsigned foreign = 0, kept = 0;
    for (Access earlier : cell) {
      if (earlier.bytes & access.bytes) {
        if (earlier.getEpoch() == access.getEpoch() &&
            earlier.site == access.site && earlier.kind == access.kind &&
            earlier.bytes == access.bytes) {
          earlier.lanes |= access.lanes;
          merged = true;
        } else if (earlier.cluster != access.cluster &&
                   warp.launch.record.contains(earlier.cluster) &&
                   (earlier.kind != Kind::Write || earlier.isAtomic()) &&
                   (access.kind != Kind::Write || access.isAtomic())) {
          if (++foreign > kMaxForeignAccesses)
            earlier.bytes &= ~access.bytes;
        } else if (supersedes(earlier)) {
          earlier.bytes &= ~access.bytes;
        }
      }
      if (earlier.bytes)
        cell[kept++] = earlier;
    }
    cell.truncate(kept);
    if (!merged)
      cell.push_back(access);
  }

  std::string describe(const Access &earlier, StringRef problem) const {
    auto verb = [](const Access &access) {
      return formatv("{0}{1}",
                     access.isAtomic() ? "atomic "
                     : access.lanes    ? ""
                                       : "asynchronous ",
                     access.kind == Kind::Read ? "read" : "write")
          .str();
    };
    LaneMask others = earlier.lanes;
    if (warp.isUnsynced(earlier.getEpoch()) && others != access.lanes)
      others &= ~access.lanes;
    const Launch &launch = warp.launch;
    std::string text = formatv("{0}: this {1} of {2}", problem, verb(access),
                               describeAddress(launch, place.address));
    const char *hazard = earlier.kind == Kind::Read
                             ? " may overtake an earlier "
                             : " may not see an earlier ";
    text += isOrdered(earlier) ? hazard
            : earlier.lanes    ? " is not ordered with another thread's "
                               : " does not wait for an ";
    text += verb(earlier);
    if (earlier.isAtomic() && access.isAtomic())
      text += ", and the scope of one is too narrow to reach the other";
    const LaunchRecord &other = findLaunch(earlier);
    return warp.describeError(lane, text) + "\n" +
           other.describeSite(
               earlier.site, "note",
               formatv("that {0} is here, by {1}", verb(earlier),
                       other.describeActor(earlier.getEpoch(), others))
                   .str()) +
           (place.block             ? ""
            : isOfThisRank(earlier) ? kHelp
                                    : kHelpForRanks);
  }

  void report(const Access &earlier) const {
    const Access &reader = earlier.kind == Kind::Read ? earlier : access;
    bool mayBeUnused = reader.kind == Kind::Read && !reader.isAtomic() &&
                       earlier.lanes && access.lanes &&
                       earlier.cluster == access.cluster;
    if (!mayBeUnused)
      throw Fault{describe(earlier, "race")};
    LaneMask lanes = reader.lanes;
    if (&reader == &earlier && earlier.actor == access.actor)
      lanes &= ~access.lanes;
    for (SuspectRead &suspect : warp.cluster.suspects) {
      if (suspect.warp == reader.actor && suspect.site == reader.site) {
        suspect.lanes |= lanes;
        return;
      }
    }
    warp.cluster.suspects.push_back(
        {reader.actor, reader.site, lanes, describe(earlier, "race")});
  }

  Warp &warp;
  unsigned lane;
  const Place &place;
  const Manner &manner;
  Access access;
};

/// Calls `visit(cell, offset into the place, offset into the granule, size)`.
template <typename Visit>
void forEachGranule(const Place &place, Visit visit) {
  for (unsigned offset = 0; offset < place.size;) {
    uint64_t key = place.shadowKey + offset;
    unsigned first = key % Shadow::kGranule;
    unsigned size = std::min(place.size - offset, Shadow::kGranule - first);
    place.shadow->visit(
        key, [&](Shadow::Cell &cell) { visit(cell, offset, first, size); });
    offset += size;
  }
}

/// Whether what `lanes` computed from `load` reached memory or a branch.
bool hadEffect(const Warp &warp, const Instruction *load, LaneMask lanes) {
  const std::vector<Site> &sites = warp.launch.program.sites;
  DenseMap<const Value *, SiteId> siteOf;
  for (auto [id, site] : enumerate(sites))
    siteOf[site.instruction] = id;
  DenseMap<const Value *, LaneMask> reached{{load, lanes}};
  SmallVector<const Value *> worklist{load};
  while (!worklist.empty()) {
    const Value *value = worklist.pop_back_val();
    for (const User *user : value->users()) {
      LaneMask carriers = reached[value];
      if (auto site = siteOf.find(user); site != siteOf.end()) {
        if (warp.effects[site->second] & carriers)
          return true;
        if (sites[site->second].crossesLanes)
          carriers = ~LaneMask(0);
      }
      if (LaneMask &known = reached[user]; carriers & ~known) {
        known |= carriers;
        worklist.push_back(user);
      }
    }
  }
  return false;
}

} // namespace

void tegula::simulator::checkRead(Warp &warp, unsigned lane, const Place &place,
                                  const Manner &manner) {
  if (!place.shadow)
    return;
  Check check(warp, lane, place, manner, Kind::Read);
  forEachGranule(
      place, [&](Shadow::Cell &cell, unsigned, unsigned first, unsigned size) {
        check.read(cell, ((1u << size) - 1) << first);
      });
}

void tegula::simulator::checkWrite(Warp &warp, unsigned lane,
                                   const Place &place, const void *value,
                                   const Manner &manner) {
  warp.effects[warp.site] |= LaneMask(1) << lane;
  if (!place.shadow)
    return;
  Check check(warp, lane, place, manner, Kind::Write);
  const auto *bytes = static_cast<const std::byte *>(value);
  forEachGranule(place, [&](Shadow::Cell &cell, unsigned offset, unsigned first,
                            unsigned size) {
    unsigned all = (1u << size) - 1, changed = all;
    for (unsigned i = 0; bytes && i < size; ++i)
      changed ^= unsigned(bytes[offset + i] == place.host[offset + i]) << i;
    check.write(cell, all << first, changed << first);
    if (bytes)
      std::memcpy(place.host + offset, bytes + offset, size);
  });
}

void tegula::simulator::reportUsedReads(const Cluster &cluster) {
  for (const SuspectRead &suspect : cluster.suspects) {
    const Warp &warp = *cluster.actors[suspect.warp].warp;
    if ((warp.effects[suspect.site] & suspect.lanes) ||
        hadEffect(warp, warp.launch.program.sites[suspect.site].instruction,
                  suspect.lanes))
      throw Fault{suspect.message};
  }
}
