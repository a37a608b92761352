// Barriers, fences and the hand-over of registers between warps.

#include "Barrier.h"
#include "Mbarrier.h"
#include "Ptx.h"

using namespace llvm;

namespace tegula::simulator::nvidia {
namespace {

struct NamedBarriers : Unit {
  std::array<Barrier, 16> barriers;
};

struct ClusterBarrier : Unit {
  Barrier barrier;
};

struct RegisterPool : Unit {
  /// Counted per thread, and summed over warps.
  int spare = 0;
  DenseMap<unsigned, int> held;
};

Barrier &getBarrier(Warp &warp, Register id) {
  auto &barriers = warp.block.get<NamedBarriers>().barriers;
  if (warp.uniform(id) >= barriers.size())
    warp.fail(formatv("there is no barrier {0}", warp.uniform(id)));
  return barriers[warp.uniform(id)];
}

void translateBlockBarrier(Ptx &ptx) {
  ptx.ignore({"cta"});
  std::optional<unsigned> waits = ptx.choose({"arrive", "sync"});
  if (!waits)
    ptx.refuse();
  Register id = ptx.read(0);
  std::optional<Register> threads;
  if (ptx.size() > 1 || !*waits)
    threads = ptx.read(1);
  ptx.builder.converge();
  ptx.builder.emit([=](Warp &warp) {
    std::optional<unsigned> warps;
    if (threads) {
      uint64_t count = warp.uniform(*threads);
      if (!count || count % kLanes)
        warp.fail(formatv("a barrier cannot await {0} threads", count));
      warps = count / kLanes;
    }
    getBarrier(warp, id).arrive(warp, warp.knowledge, warp.block.liveWarps,
                                warps, *waits);
    warp.syncLanes();
  });
  if (*waits)
    ptx.builder.emit(
        [=](Warp &warp) { getBarrier(warp, id).wait(warp, warp.knowledge); });
}

void translateClusterBarrier(Ptx &ptx) {
  ptx.ignore({"release", "acquire"});
  ptx.builder.converge();
  if (ptx.has("wait"))
    return ptx.builder.emit([](Warp &warp) {
      warp.cluster.get<ClusterBarrier>().barrier.wait(warp, warp.knowledge);
    });
  if (!ptx.has("arrive"))
    ptx.refuse();
  ptx.builder.emit([isRelaxed = ptx.has("relaxed")](Warp &warp) {
    warp.cluster.get<ClusterBarrier>().barrier.arrive(
        warp, isRelaxed ? warp.shownByLastFence : warp.knowledge,
        warp.cluster.liveWarps, std::nullopt, /*waits=*/true);
    // What a lane fenced reaches its own warp too. Lanes have no finer record.
    warp.syncLanes();
  });
}

void translateFence(Ptx &ptx) {
  ptx.ignore({"shared", "global", "cta", "cluster", "gpu", "gl", "sc",
              "acq_rel", "acquire", "release"});
  bool isSystem = ptx.has("sys");
  if (ptx.has("proxy")) {
    // A multicast address is taken to be the same memory as the copies.
    if (ptx.has("alias"))
      return;
    if (!ptx.has("async"))
      ptx.refuse();
    return ptx.builder.emit([](Warp &warp) {
      for (Knowledge::Clock &clock : warp.knowledge.clocks)
        clock.fenced = clock.seen;
      warp.tick();
    });
  }
  if (ptx.has("mbarrier_init"))
    return ptx.builder.emit([](Warp &warp) {
      warp.shownByLastFence = warp.knowledge;
      warp.tick();
      Mbarrier::showInitializations(warp);
    });
  ptx.builder.emit(
      [ordering = Ordering{.atomicity = isSystem ? Access::Atomicity::System
                                                 : Access::Atomicity::Device,
                           .acquires = !ptx.has("release"),
                           .releases = !ptx.has("acquire")}](Warp &warp) {
        fence(warp, ordering);
      });
}

void translateSetMaxRegisters(Ptx &ptx) {
  std::optional<unsigned> grows = ptx.choose({"dec", "inc"});
  int wanted = ptx.readConstant(0);
  if (!grows || wanted % 8 || wanted < 24 || wanted > 256)
    ptx.refuse();
  const Function *kernel =
      ptx.builder.program.sites.back().instruction->getFunction();
  int initial = kernel->getFnAttributeAsParsedInteger("nvvm.maxnreg");
  // The assembler drops the instruction if it cannot tell the initial count.
  if (!initial)
    return;
  ptx.builder.converge();
  ptx.builder.emit([=](Warp &warp) {
    RegisterPool &pool = warp.block.get<RegisterPool>();
    int &held = pool.held.try_emplace(warp.index, initial).first->second;
    if (*grows ? wanted < held : wanted > held)
      warp.fail(formatv("`setmaxnreg.{0}` cannot go from {1} registers to {2}",
                        *grows ? "inc" : "dec", held, wanted));
    if (wanted - held > pool.spare)
      return warp.stall([] { return "registers that no warp gives up"; });
    pool.spare -= wanted - std::exchange(held, wanted);
  });
}

} // namespace

bool translateSynchronization(Ptx &ptx) {
  if (ptx.is("bar.warp.sync")) {
    ptx.builder.converge(ptx.read(0));
    ptx.builder.emit([](Warp &warp) { warp.syncLanes(); });
  } else if (ptx.is("barrier.cluster")) {
    translateClusterBarrier(ptx);
  } else if (ptx.is("bar") || ptx.is("barrier")) {
    translateBlockBarrier(ptx);
  } else if (ptx.is("fence") || ptx.is("membar")) {
    translateFence(ptx);
  } else if (ptx.is("setmaxnreg")) {
    translateSetMaxRegisters(ptx);
  } else {
    return false;
  }
  return true;
}

} // namespace tegula::simulator::nvidia
