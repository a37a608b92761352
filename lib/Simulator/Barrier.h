#ifndef TEGULA_SIMULATOR_BARRIER_H
#define TEGULA_SIMULATOR_BARRIER_H

#include "Machine.h"

namespace tegula::simulator {

/// Where warps wait for each other. Arriving and waiting are separate steps.
class Barrier {
public:
  /// Without `count`, the barrier expects all of `liveWarps`, even as it falls.
  /// `waits` says whether the warp will go on to call `wait`. The caller starts
  /// a new epoch.
  void arrive(Warp &warp, const Knowledge &shown, const unsigned &liveWarps,
              std::optional<unsigned> count, bool waits) {
    if (arrivals && count != expected)
      warp.fail("warps disagree on how many threads this barrier awaits");
    if (waits && visits.contains(&warp))
      warp.fail("a warp arrives again at a barrier that it has not waited for");
    expected = count;
    live = &liveWarps;
    warp.launch.history.join(gathered, shown);
    warp.addObservations(warp.block.observed);
    ++arrivals;
    if (waits)
      visits[&warp] = nullptr;
    releaseIfComplete();
  }

  /// Stalls the warp until the others have arrived, and adds what they showed
  /// to `learnt`.
  void wait(Warp &warp, Knowledge &learnt) {
    releaseIfComplete();
    auto visit = visits.find(&warp);
    if (visit == visits.end())
      return warp.stall([] { return "a barrier at which it never arrived"; });
    if (!visit->second)
      return warp.stall([this] {
        return llvm::formatv("a barrier that {0} of {1} warps have reached",
                             arrivals, expected.value_or(*live))
            .str();
      });
    warp.launch.history.join(learnt, *visit->second);
    visits.erase(visit);
  }

private:
  void releaseIfComplete() {
    if (!arrivals || arrivals < expected.value_or(*live))
      return;
    auto outcome = std::make_shared<Knowledge>(std::exchange(gathered, {}));
    for (auto &[warp, learnt] : visits)
      if (!learnt)
        learnt = outcome;
    arrivals = 0;
  }

  unsigned arrivals = 0;
  std::optional<unsigned> expected;
  const unsigned *live = nullptr;
  Knowledge gathered;
  /// What each waiting warp learns; null until it is released.
  llvm::SmallDenseMap<Warp *, std::shared_ptr<Knowledge>, 16> visits;
};

} // namespace tegula::simulator

#endif
