#include "Markers.h"

#include "tegula/Simulator/Markers.h"

#include <map>
#include <numeric>

using namespace llvm;
using namespace tegula;
using namespace tegula::simulator;

//===----------------------------------------------------------------------===//
// The order of a program's atomics
//===----------------------------------------------------------------------===//

namespace {
/// The atomic op that a warp is in. All warps count the same ops.
struct CurrentAtomic : Unit {
  uint64_t number = 0;
  unsigned kind = 0;
};

struct AtomicHistory : Unit {
  struct Entry {
    uint64_t number;
    unsigned kind;
    Epoch epoch;
    LaneMask lanes;
    SiteId site;
  };
  /// By location: the accesses that no later one is known to follow.
  DenseMap<const std::byte *, SmallVector<Entry, 1>> entries;
};
} // namespace

static void translateAtomic(Translator &translator, const CallInst &call) {
  translator.converge();
  translator.emit(
      [kind = translator.getScalar(call.getArgOperand(0))](Warp &warp) {
        CurrentAtomic &op = warp.get<CurrentAtomic>();
        op.kind = warp.uniform(kind);
        op.number += op.kind != 0;
      });
}

void simulator::checkAtomicOrder(Warp &warp, unsigned lane,
                                 const Place &place) {
  const CurrentAtomic &op = warp.get<CurrentAtomic>();
  if (!op.kind || !place.shadow)
    return;
  LaneMask own = LaneMask(1) << lane;
  auto &entries = warp.block.get<AtomicHistory>().entries[place.host];
  erase_if(entries, [&](const AtomicHistory::Entry &other) {
    bool isOrdered = warp.isUnsynced(other.epoch)
                         ? other.lanes == own
                         : warp.knowsFromItsCluster(other.epoch, other.lanes);
    bool mayMix = other.number == op.number ||
                  (other.kind == op.kind && op.kind >= kFirstCommutingClass);
    if (isOrdered || mayMix)
      return isOrdered && other.number != op.number;
    throw Fault{
        warp.describeError(
            lane, "race: this atomic on " +
                      describeAddress(warp.launch, place.address) +
                      " is not ordered with another of the same program") +
        "\n" +
        describeAt(warp.launch.program.sites[other.site].instruction, "note",
                   "that one is here, by " + warp.launch.record.describeActor(
                                                 other.epoch, other.lanes))};
  });
  for (AtomicHistory::Entry &entry : entries) {
    if (entry.epoch.actor != warp.now().actor || entry.kind != op.kind ||
        (entry.number != op.number && op.kind < kFirstCommutingClass))
      continue;
    entry = {op.number, op.kind, warp.now(), entry.lanes | own, warp.site};
    return;
  }
  entries.push_back({op.number, op.kind, warp.now(), own, warp.site});
}

//===----------------------------------------------------------------------===//
// Promises
//===----------------------------------------------------------------------===//

namespace {
class PromiseCheck {
public:
  /// Takes the leading constants from `arguments`.
  explicit PromiseCheck(ArrayRef<const Value *> &arguments);

  /// What is wrong with the tile's `values`, or nothing.
  std::string findFault(ArrayRef<int64_t> values, unsigned bits) const;

  unsigned warps = 0;
  uint64_t size = 1;

private:
  struct Axis {
    uint64_t extent, live, promised, stride;
    uint64_t locate(uint64_t index) const { return index / stride % extent; }
  };
  std::string findFaultAt(ArrayRef<int64_t> values, unsigned bits,
                          uint64_t index) const;

  Promise kind;
  uint64_t step = 1;
  SmallVector<Axis> axes;
};

/// The tiles that the warps of a cluster are putting together, by the marker's
/// site and the block.
struct Gatherings : Unit {
  struct Gathering {
    std::vector<int64_t> values;
    unsigned arrivals = 0;
    uint64_t round = 0;
  };
  std::map<std::pair<SiteId, unsigned>, Gathering> tiles;
};

/// The round of a gathering that a warp waits to see complete.
struct AwaitedRound : Unit {
  uint64_t round = 0;
};
} // namespace

PromiseCheck::PromiseCheck(ArrayRef<const Value *> &arguments) {
  auto take = [&] {
    return cast<ConstantInt>(arguments.consume_front())->getZExtValue();
  };
  kind = Promise(take());
  warps = take();
  step = take();
  axes.resize(take());
  for (Axis &axis : axes)
    axis = {take(), take(), take()};
  for (Axis &axis : reverse(axes))
    axis.stride = std::exchange(size, size * axis.extent);
}

std::string PromiseCheck::findFaultAt(ArrayRef<int64_t> values, unsigned bits,
                                      uint64_t index) const {
  int64_t value = values[index];
  if (kind == Promise::True)
    return value ? "" : "tl.assume: {0} is false";
  auto follows = [&](uint64_t at, const Axis &axis, uint64_t distance) {
    return values[at] ==
           SignExtend64(values[at - axis.stride] + distance, bits);
  };
  auto unlessMultipleOf = [&](int64_t factor) -> std::string {
    if (value % factor == 0)
      return "";
    return formatv("tl.multiple_of: {{0} is {0}, which is no multiple of {1}",
                   value, factor);
  };
  bool isAlone = true;
  uint64_t common = 0;
  for (const Axis &axis : axes) {
    uint64_t at = axis.locate(index);
    common = std::gcd(common, axis.promised);
    if (kind == Promise::MultipleOf) {
      bool continues = at && follows(index, axis, step);
      bool goesOn =
          at + 1 < axis.live && follows(index + axis.stride, axis, step);
      isAlone &= !continues && !goesOn;
      if (goesOn && !continues && value % int64_t(axis.promised))
        return unlessMultipleOf(axis.promised);
    } else if (kind != Promise::EachMultipleOf && at % axis.promised &&
               !follows(index, axis, kind == Promise::Contiguous ? step : 0)) {
      return formatv("tl.max_{0}: {{0} is {1} after {2}, within a run of {3}",
                     kind == Promise::Contiguous ? "contiguous" : "constancy",
                     value, values[index - axis.stride], axis.promised);
    }
  }
  bool speaksOfIt = kind == Promise::EachMultipleOf ||
                    (kind == Promise::MultipleOf && isAlone);
  return speaksOfIt ? unlessMultipleOf(common) : "";
}

std::string PromiseCheck::findFault(ArrayRef<int64_t> values,
                                    unsigned bits) const {
  for (uint64_t index : seq(size)) {
    if (any_of(axes, [&](const Axis &a) { return a.locate(index) >= a.live; }))
      continue;
    std::string fault = findFaultAt(values, bits, index);
    if (fault.empty())
      continue;
    SmallVector<uint64_t> place =
        map_to_vector(axes, [&](const Axis &a) { return a.locate(index); });
    std::string element =
        size == 1 ? "the value"
                  : formatv("element [{0}]", iterator_range(place)).str();
    return "false promise in " + formatv(fault.c_str(), element).str();
  }
  return "";
}

/// Warps wait for each other here, so that nothing relies on the promise before
/// it has been checked. That orders no memory.
static void translatePromise(Translator &translator, const CallInst &call) {
  SmallVector<const Value *> all(call.args());
  ArrayRef<const Value *> arguments = all;
  PromiseCheck check(arguments);
  unsigned bits = translator.getWidth(arguments.back()->getType());
  Registers elements = map_to_vector<4>(
      arguments, [&](const Value *each) { return translator.getScalar(each); });
  auto judge = [=](Warp &warp, unsigned lane, ArrayRef<int64_t> values) {
    if (std::string fault = check.findFault(values, bits); !fault.empty())
      throw Fault{warp.describeError(lane, fault) +
                  "\nhelp: promise less, or nothing; a GPU may compute wrong "
                  "values from a false promise"};
  };
  if (check.size == 1)
    return translator.emit([=](Warp &warp) {
      for (unsigned lane : warp.lanes())
        judge(warp, lane, SignExtend64(warp[elements[1]][lane], bits));
    });

  auto find = [=, site = translator.program.sites.size()](
                  Warp &warp) -> Gatherings::Gathering & {
    bool isSpread = check.warps > warp.launch.warpsPerBlock;
    return warp.cluster.get<Gatherings>()
        .tiles[{site, isSpread ? 0 : warp.block.rank}];
  };
  translator.converge();
  translator.emit([=](Warp &warp) {
    Gatherings::Gathering &tile = find(warp);
    tile.values.resize(check.size);
    for (size_t at = 0; at < elements.size(); at += 2)
      for (unsigned lane : warp.lanes())
        tile.values[warp[elements[at]][lane]] =
            SignExtend64(warp[elements[at + 1]][lane], bits);
    warp.get<AwaitedRound>().round = tile.round;
    if (++tile.arrivals < check.warps)
      return;
    judge(warp, warp.firstLane(), tile.values);
    tile.arrivals = 0;
    ++tile.round;
  });
  translator.emit([=](Warp &warp) {
    if (find(warp).round == warp.get<AwaitedRound>().round)
      warp.stall([] { return "the rest of a tile that has a promise"; });
  });
}

static void translateProgram(Translator &translator, const CallInst &call) {
  translator.emit(
      [program = translator.getScalar(call.getArgOperand(0))](Warp &warp) {
        warp.tick();
        warp.launch.record.noteProgram(warp.now(), warp.uniform(program));
      });
}

bool simulator::translateMarker(Translator &translator, const CallInst &call) {
  StringRef name = call.getCalledOperand()->getName();
  if (name == kPromiseMarker)
    translatePromise(translator, call);
  else if (name == kAtomicMarker)
    translateAtomic(translator, call);
  else if (name == kProgramMarker)
    translateProgram(translator, call);
  return name.starts_with(kMarkerPrefix);
}
