// Says what kept a plan from being better. What the model turned down, though
// it was legal and would have fitted, needs no remark.

#include "Planner.h"

#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Staging.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::planner;

bool planner::isWorthStaging(tile::LoadOp load) {
  constexpr uint64_t kLeastBytes = 1024;
  return getTileBytes(load.getType()) >= kLeastBytes;
}

void planner::remarkOnStages(ArrayRef<Staging> stagings, uint64_t sharedBytes,
                             const Settings &settings) {
  llvm::MapVector<scf::ForOp, SetVector<tile::LoadOp>> loops;
  for (const Staging &staging : stagings)
    for (const StagedLoad &each : staging.loads)
      if (each.loop && !staging.losesToRegisters)
        loops[each.loop].insert(each.load);
  for (auto &[loop, loads] : loops) {
    int64_t asked = getStages(loop, settings), slots = 1;
    asked = std::min(asked, countIterations(loop).value_or(asked));
    uint64_t stageBytes = 0;
    for (tile::LoadOp load : loads) {
      stageBytes += getTileBytes(load.getType());
      if (block::TransferAttr transfer = getTransfer(load))
        slots = std::max<int64_t>(slots, transfer.getSlots());
    }
    if (slots < asked &&
        sharedBytes + (asked - slots) * stageBytes + kLeastScratchBytes >
            settings.getSharedLimit())
      remarkOn(loop,
               Twine(asked) + " stages do not fit in shared memory; using " +
                   Twine(slots),
               "use shorter tiles along K, or ask for fewer stages");
  }
}

void planner::remarkOnProducer(const Staging &chosen,
                               const std::optional<Proof> &given,
                               const Settings &settings) {
  constexpr StringLiteral kMissed = "this loop's loads get no producer warps";
  auto multipliesAsync = [&](const StagedLoad &each) {
    scf::ForOp loop = each.loop;
    return loop && llvm::any_of(loop.getOps(), [&](Operation &op) {
             return isAsyncProduct(&op, settings.getChip());
           });
  };
  auto first = llvm::find_if(chosen.loads, multipliesAsync);
  if (first == chosen.loads.end() || chosen.countProducerWarps() ||
      !settings.allows(Optimization::Roles))
    return;
  if (settings.getOptions().maxRegisters)
    remarkOn(first->loop, kMissed + ": the kernel's registers are capped",
             "launch with no maxnreg");
  else if (settings.getWarps(first->loop) > kMaxConsumerWarps)
    remarkOn(first->loop, kMissed + ": the block has no room for them",
             "launch with num_warps=" + Twine(kMaxConsumerWarps) + " or fewer");
  else if (given && !settings.holds(*given))
    remarkOnMiss(first->loop, settings, *given, kMissed,
                 "their addresses, or what they read, may depend on what the "
                 "program does before",
                 "keep stores to these arrays, barriers and atomics out of "
                 "the way of the loads");
}
