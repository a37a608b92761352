// Barriers and waits.

#include "Barrier.h"
#include "Intrinsics.h"

using namespace llvm;

namespace tegula::simulator::amd {
namespace {

struct WorkgroupBarrier : Unit {
  Barrier barrier;
};

/// A barrier by itself orders no memory. It links the fences around it, or on
/// CDNA, where a block's waves share their cache, it follows `s.waitcnt`.
struct Counters : Unit {
  bool areAwaitedByHand = false;
};

void translateBarrier(Translator &translator) {
  translator.converge();
  translator.emit([](Warp &warp) {
    warp.block.get<WorkgroupBarrier>().barrier.arrive(
        warp, warp.shownByLastFence, warp.block.liveWarps, std::nullopt,
        /*waits=*/true);
  });
  translator.emit([](Warp &warp) {
    warp.block.get<WorkgroupBarrier>().barrier.wait(
        warp, warp.get<Counters>().areAwaitedByHand ? warp.knowledge
                                                    : warp.learntAtNextFence);
  });
}

void translateWait(const Call &call) {
  if (call.chip.generation != 9)
    call.refuse();
  uint64_t bits = call.getConstant(0);
  uint32_t vmcnt = (bits & 15) | (bits >> 14 & 3) << 4,
           lgkmcnt = bits >> 8 & 15;
  call.translator.converge();
  call.translator.emit([=](Warp &warp) {
    warp.get<Counters>().areAwaitedByHand = true;
    const QueueClock &loads = warp.get<LdsLoads>().clock;
    // The largest count stands for no wait.
    if (vmcnt < 63 && loads.getIssued() > vmcnt)
      for (Knowledge *knowledge : {&warp.knowledge, &warp.shownByLastFence})
        loads.complete(*knowledge, loads.getIssued() - vmcnt);
    if (lgkmcnt == 0) {
      warp.shownByLastFence = warp.knowledge;
      warp.syncLanes();
    }
  });
}

} // namespace

std::optional<Registers> translateSynchronization(const Call &call) {
  if (call.name == "s.barrier")
    translateBarrier(call.translator);
  else if (call.name == "wave.barrier")
    call.translator.converge();
  else if (call.name == "s.waitcnt")
    translateWait(call);
  else if (!is_contained({"s.setprio", "s.sleep", "iglp.opt", "sched.barrier",
                          "sched.group.barrier"},
                         call.name))
    return std::nullopt;
  return Registers();
}

} // namespace tegula::simulator::amd
