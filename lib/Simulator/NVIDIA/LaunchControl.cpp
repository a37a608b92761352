// PTX ISA, "clusterlaunchcontrol". An answer is opaque, so it has the
// simulator's own form.

#include "Mbarrier.h"
#include "Ptx.h"

using namespace llvm;

namespace tegula::simulator::nvidia {
namespace {

struct Answer {
  uint32_t firstBlock[3];
  uint32_t verdict;
};
constexpr uint32_t kCanceled = 0x636c6301, kRefused = 0x636c6300;

struct Requests : Unit {
  bool hasSeenRefusal = false;
};

void request(Warp &warp, unsigned lane, uint64_t answerAddress,
             uint64_t barrierAddress, bool tellsAll) {
  if (warp.block.get<Requests>().hasSeenRefusal)
    warp.fail(lane, "a block asks for more work after it has seen a refusal");
  Answer answer = {.verdict = kRefused};
  if (std::optional<uint32_t> cluster = warp.launch.cancelCluster()) {
    copy(warp.launch.record.getBlockId(*cluster, 0), answer.firstBlock);
    answer.verdict = kCanceled;
  }
  for (const Block &block : warp.cluster.blocks) {
    if (!tellsAll && &block != &warp.block)
      continue;
    Mbarrier &barrier =
        Mbarrier::find(warp, lane, withRank(barrierAddress, block.rank));
    barrier.requireFence(warp, lane);
    storeAsync(warp, lane,
               locate(warp, lane, withRank(answerAddress, block.rank),
                      sizeof(answer), sizeof(answer), Intent::Write),
               &answer,
               {.completion = barrier.getCompletion(warp), .needsFence = true});
    barrier.completeBytes(warp, lane, sizeof(answer));
  }
}

void translateQuery(Ptx &ptx) {
  Builder &builder = ptx.builder;
  if (!ptx.has("b128"))
    ptx.refuse();
  Registers halves = ptx.readList(1, kB64);
  Registers words =
      builder.repack(halves, Widths(halves.size(), 64), Widths(4, 32));
  bool asksWhether = ptx.has("is_canceled");
  Register isCanceled = builder.computeWith([=](Warp &warp, unsigned lane) {
    uint64_t verdict = warp[words[3]][lane];
    if (verdict != kCanceled && (verdict != kRefused || !asksWhether))
      warp.fail(lane, "this is no answer that names a canceled cluster");
    warp.block.get<Requests>().hasSeenRefusal |= verdict == kRefused;
    return verdict == kCanceled;
  });
  if (asksWhether)
    ptx.write(0, isCanceled, kPredicate);
  else if (ptx.has("get_first_ctaid") && ptx.has("v4"))
    ptx.writeList(0, words);
  else
    ptx.refuse();
}

} // namespace

bool translateLaunchControl(Ptx &ptx) {
  if (ptx.is("clusterlaunchcontrol.query_cancel")) {
    translateQuery(ptx);
    return true;
  }
  if (!ptx.is("clusterlaunchcontrol.try_cancel.async"))
    return false;
  ptx.ignore({"shared::cta", "mbarrier::complete_tx::bytes", "b128"});
  ptx.builder.program.isOrderSensitive = true;
  ptx.builder.emit([answer = ptx.readAddress(0, Region::Shared),
                    barrier = ptx.readAddress(1, Region::Shared),
                    tellsAll = ptx.has("multicast::cluster::all")](Warp &warp) {
    for (unsigned lane : warp.lanes())
      request(warp, lane, warp[answer][lane], warp[barrier][lane], tellsAll);
  });
  return true;
}

} // namespace tegula::simulator::nvidia
