// How a warp runs its steps.

#include "Machine.h"

using namespace llvm;
using namespace tegula::simulator;

Warp::Warp(Block &block, unsigned index)
    : block(block), cluster(block.cluster), launch(cluster.launch),
      index(index), width(launch.program.lanes),
      allLanes(maskTrailingOnes<LaneMask>(width)),
      alive(maskTrailingOnes<LaneMask>(
          std::min(width, launch.plan.threads - index * width))),
      local(size_t(launch.program.localBytes) * width),
      effects(launch.program.sites.size()), paths{{0, alive}},
      present{cluster.index, 0, cluster.addActor({this, true})} {
  tick();
  // The end of a launch is a fence of the system's scope.
  knowledge.acquired = launch.knownAtStart;
  releasedByLastFence = {knowledge.acquired, knowledge.acquired};
  if (!launch.spareRegisters.empty()) {
    registers = std::move(launch.spareRegisters.back());
    launch.spareRegisters.pop_back();
    return;
  }
  registers.resize(size_t(launch.program.registers) * width);
  for (auto [reg, value] : launch.program.constants)
    std::fill_n((*this)[reg], width, value);
}

Warp::~Warp() { launch.spareRegisters.push_back(std::move(registers)); }

bool Warp::takeTurn(unsigned jumps) {
  jumpsLeft = jumps;
  for (Path &path : paths)
    path.isParked = false;
  bool hasRun = false;
  while (true) {
    Path next{UINT32_MAX, 0};
    for (const Path &path : paths)
      if (!path.isParked)
        next.step = std::min(next.step, path.step);
    if (next.step == UINT32_MAX)
      return hasRun;
    erase_if(paths, [&](const Path &path) {
      next.lanes |= path.step == next.step ? path.lanes : 0;
      return path.step == next.step;
    });
    hasRun |= runPath(std::move(next));
  }
}

bool Warp::runPath(Path path) {
  current = std::move(path);
  uint32_t first = current.step;
  for (; current.lanes; ++current.step) {
    const Step &step = launch.program.steps[current.step];
    if (step.tracesNans && !launch.options.checkNans)
      continue;
    active = current.lanes;
    if (step.guard) {
      const uint64_t *predicate = (*this)[step.guard->predicate];
      LaneMask holds = 0;
      for (unsigned lane = 0; lane < width; ++lane)
        holds |= (predicate[lane] & 1) << lane;
      active &= step.guard->value ? holds : ~holds;
      if (!active)
        continue;
    }
    site = step.site;
    ++launch.stepsTaken;
    step.run(*this);
    if (current.isParked) {
      // Lanes that have just joined are progress too.
      bool hasRun = current.step != first;
      for (Path &other : paths)
        if (hasRun && other.step == current.step)
          other.isParked = false;
      paths.push_back(std::move(current));
      return hasRun;
    }
  }
  return true;
}

void Warp::jump(Label label, bool hasAdvanced) {
  Path path{launch.program.labels[size_t(label)], active};
  if (path.step <= current.step) {
    launch.world.advances += hasAdvanced;
    launch.polls += isPolling;
    path.isParked = isPolling || !jumpsLeft;
    jumpsLeft -= jumpsLeft != 0;
    isPolling = false;
  }
  effects[site] |= active;
  current.lanes &= ~active;
  paths.push_back(std::move(path));
}

void Warp::exit() {
  current.lanes &= ~active;
  alive &= ~active;
  ++launch.world.advances;
  if (alive)
    return;
  if (launch.options.node) {
    Scoped learnt = {knowledge.acquired,
                     launch.world.known[launch.record.rank]};
    addObservations(learnt);
    launch.world.known[launch.record.rank] =
        launch.history.join(learnt.device, learnt.system);
  }
  --block.liveWarps;
  --cluster.liveWarps;
  noteExit(*this);
  block.noteExit(*this);
  cluster.noteExit(*this);
}

void Warp::stall(std::function<std::string()> reason) {
  current.isParked = true;
  current.waitsFor = std::move(reason);
}

void Warp::converge(LaneMask members) {
  if (LaneMask missing = members & alive & ~current.lanes)
    stall([=] { return formatv("its lanes {0:x}", missing).str(); });
}

std::string Warp::describeWait() const {
  const Program &program = launch.program;
  SmallVector<std::string> notes;
  for (const Path &path : paths)
    notes.push_back(describeAt(
        program.sites[program.steps[path.step].site].instruction, "note",
        launch.record.describeActor(present, path.lanes) +
            (path.waitsFor ? " waits here for " + path.waitsFor()
                           : " spins here")));
  return join(notes, "\n");
}

std::string Warp::describeError(unsigned lane, std::string_view text) const {
  return launch.record.describeSite(
      site, "error",
      formatv("{0} (in {1})", text,
              launch.record.describeActor(present, LaneMask(1) << lane))
          .str());
}

void Warp::fail(unsigned lane, const std::string &text) const {
  throw Fault{describeError(lane, text)};
}

bool Warp::knowsFromItsCluster(Epoch epoch, LaneMask lanes) const {
  Knowledge::Clock clock = knowledge.get(epoch.actor);
  return epoch.cluster == present.cluster &&
         epoch.time <= (lanes & ~clock.part
                            ? clock.seen
                            : std::max(clock.seen, clock.seenInPart));
}

bool Warp::knows(Epoch epoch, LaneMask lanes) {
  auto hasAcquired = [&](Epoch wanted) {
    return knowledge.acquired &&
           search.reaches(launch.history, knowledge.acquired, wanted);
  };
  if (launch.record.contains(epoch.cluster))
    return knowsFromItsCluster(epoch, lanes) || hasAcquired(epoch);
  const LaunchRecord &other = launch.findLaunch(epoch.cluster);
  return other.rank == launch.record.rank || hasAcquired(other.getEnd()) ||
         hasAcquired(epoch);
}

void Warp::show(Knowledge &into) const {
  if (active == alive)
    return launch.history.join(into, knowledge);
  Knowledge shown = knowledge;
  Knowledge::Clock &own = shown.clocks[present.actor];
  own = {lanesSyncedAt, own.fenced, present.time, active};
  launch.history.join(into, shown);
}

Snapshot Warp::release() {
  // The lanes of one step share a snapshot.
  if (lastRelease.second != launch.stepsTaken) {
    lastRelease = {launch.history.record(cluster.index, knowledge),
                   launch.stepsTaken};
    tick();
  }
  return lastRelease.first;
}

void Warp::addObservations(Scoped &into) const {
  into = {launch.history.join(into.device, learntAtNextFence.acquired),
          launch.history.join(into.system, learntAtNextSystemFence)};
}

void Warp::learn(const Knowledge &from) {
  launch.history.join(knowledge, from);
}
