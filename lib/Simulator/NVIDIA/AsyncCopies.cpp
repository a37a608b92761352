// `cp.async`, bulk copies and `st.async`. Data moves when a copy is issued; the
// race check then holds both of its ends busy until a wait covers it.

#include "Mbarrier.h"
#include "Nans.h"
#include "Ptx.h"
#include "TensorMap.h"

using namespace llvm;

namespace tegula::simulator::nvidia {
namespace {

/// The groups that the threads of one warp have committed.
class Groups {
public:
  void noteIssue(const Warp &warp) { issuers |= warp.active; }
  void commit(const Warp &warp, uint32_t issued) {
    groups.push_back({warp.active, issued});
  }
  /// How many operations are complete once each active lane has at most
  /// `pending` groups left. A lane that has issued nothing waits for nothing.
  uint32_t countComplete(const Warp &warp, uint64_t pending) const {
    uint32_t complete = 0;
    for (unsigned lane : LaneRange(warp.active & issuers)) {
      uint64_t newer = 0;
      for (const Group &group : reverse(groups)) {
        if ((group.lanes >> lane & 1) && newer++ == pending) {
          complete = std::max(complete, group.issued);
          break;
        }
      }
    }
    return complete;
  }

private:
  struct Group {
    LaneMask lanes;
    uint32_t issued;
  };
  std::vector<Group> groups;
  LaneMask issuers = 0;
};

struct CopyQueue : Unit {
  QueueClock clock;
  Groups groups;
};

/// A bulk store has read its source some time before its data is written.
struct BulkStoreQueue : Unit {
  QueueClock reads, writes;
  Groups groups;
  uint32_t finishedReads = 0;
  SiteId lastSite = 0;

  void noteExit(Warp &warp) override {
    if (finishedReads < reads.getIssued())
      warp.failAt(lastSite, "the thread ends without having waited for this "
                            "copy to read its shared memory");
  }
};

/// Reads `validBytes` and writes `bytes`, of which the rest are zero.
void copy(Warp &warp, unsigned lane, uint64_t to, const Manner &writing,
          uint64_t from, const Manner &reading, unsigned validBytes,
          unsigned bytes, unsigned alignment) {
  std::byte buffer[kPieceBytes] = {};
  if (validBytes) {
    Place source =
        locate(warp, lane, from, validBytes, alignment, Intent::Read);
    checkRead(warp, lane, source, reading);
    std::memcpy(buffer, source.host, validBytes);
    if (warp.launch.options.checkNans)
      markLoadedNans(warp, lane, source, buffer);
  }
  if (bytes)
    storeAsync(warp, lane,
               locate(warp, lane, to, bytes, alignment, Intent::Write), buffer,
               writing);
}

void translateCopy(Ptx &ptx) {
  ptx.ignore({"shared", "global", "L2::"});
  int64_t bytes = ptx.readConstant(2);
  if (!is_contained({4, 8, 16}, bytes) || (ptx.has("cg") && bytes != 16))
    ptx.refuse();
  Register valid = ptx.builder.constant(bytes);
  if (ptx.size() > (ptx.has("L2::cache_hint") ? 4 : 3)) {
    bool isPredicate = ptx[3].kind == PtxOperand::Kind::Variable &&
                       ptx.frame.variables[ptx[3].value].width == 1;
    valid = isPredicate ? ptx.builder.select(ptx.read(3, kPredicate),
                                             ptx.builder.constant(0), valid)
                        : ptx.read(3);
  }
  ptx.builder.emit([=, to = ptx.readAddress(0, Region::Shared),
                    from = ptx.readAddress(1, Region::Host)](Warp &warp) {
    CopyQueue &queue = warp.get<CopyQueue>();
    queue.groups.noteIssue(warp);
    Manner manner{.completion = queue.clock.issue(warp, /*needsFence=*/true)};
    for (unsigned lane : warp.lanes()) {
      if (warp[valid][lane] > uint64_t(bytes))
        warp.fail(lane, formatv("a copy of {0} bytes cannot read {1}", bytes,
                                warp[valid][lane]));
      copy(warp, lane, warp[to][lane], manner, warp[from][lane], manner,
           warp[valid][lane], bytes, bytes);
    }
  });
}

void emitCommit(Builder &builder) {
  builder.emit([](Warp &warp) {
    CopyQueue &queue = warp.get<CopyQueue>();
    queue.groups.commit(warp, queue.clock.getIssued());
  });
}

void emitWait(Builder &builder, uint64_t pending) {
  builder.emit([=](Warp &warp) {
    CopyQueue &queue = warp.get<CopyQueue>();
    queue.clock.complete(warp.knowledge,
                         queue.groups.countComplete(warp, pending));
  });
}

void translateArrivalAfterCopies(Ptx &ptx) {
  ptx.builder.emit([address = ptx.readAddress(0, getRegion(ptx)),
                    count = ptx.has("noinc")](Warp &warp) {
    const QueueClock &clock = warp.get<CopyQueue>().clock;
    Knowledge copies;
    clock.complete(copies, clock.getIssued());
    for (unsigned lane : warp.lanes()) {
      Mbarrier &barrier = Mbarrier::find(warp, lane, warp[address][lane]);
      barrier.show(warp, copies);
      barrier.arrive(warp, lane, count);
    }
  });
}

using Cutter = std::function<std::vector<Piece>(Warp &, unsigned lane)>;

/// Reads the operands that say what a bulk copy moves.
Cutter readExtent(Ptx &ptx, unsigned sharedIndex, unsigned globalIndex) {
  Register shared = ptx.readAddress(sharedIndex, Region::Shared);
  Register global = ptx.readAddress(globalIndex, Region::Host);
  if (!ptx.has("tensor"))
    return [=, size = ptx.read(2)](Warp &warp, unsigned lane) {
      uint32_t bytes = warp[size][lane];
      if (bytes % kPieceBytes)
        warp.fail(lane, formatv("a bulk copy cannot move {0} bytes", bytes));
      locate(warp, lane, warp[shared][lane], bytes, 1, Intent::Write);
      std::vector<Piece> pieces;
      for (uint32_t byte = 0; byte < bytes; byte += kPieceBytes)
        pieces.push_back({warp[shared][lane] + byte, warp[global][lane] + byte,
                          kPieceBytes});
      return pieces;
    };

  bool stores = globalIndex == 0;
  bool gathers = ptx.has(stores ? "tile::scatter4" : "tile::gather4");
  ptx.has("tile");
  std::optional<unsigned> rank = ptx.choose({"1d", "2d", "3d", "4d", "5d"});
  if (!rank || ptx[globalIndex].items.size() != 2)
    ptx.refuse();
  Registers coordinates = ptx.readList(ptx[globalIndex].items[1], kB32);
  if (coordinates.size() != (gathers ? 5 : *rank + 1))
    ptx.refuse();
  return [=](Warp &warp, unsigned lane) {
    auto origin = map_to_vector<5>(coordinates, [&](Register index) {
      return int32_t(warp[index][lane]);
    });
    if (stores && *min_element(origin) < 0)
      warp.fail(lane, "a box that is stored cannot start at a negative index");
    return cutBox(warp, lane, warp[global][lane], origin, warp[shared][lane],
                  gathers);
  };
}

void translateBulkLoad(Ptx &ptx) {
  unsigned next = ptx.has("tensor") ? 2 : 3;
  Register barrierAddress = ptx.readAddress(next, Region::Shared);
  Register to = ptx.readAddress(0, Region::Shared);
  std::optional<Register> receivers;
  if (ptx.has("multicast::cluster"))
    receivers = ptx.read(next + 1);
  // A copy may then report to either block of its receiver's pair.
  unsigned pairBit = ptx.choose({"cta_group::1", "cta_group::2"}).value_or(0);
  ptx.builder.emit([=, cut = readExtent(ptx, 0, 1)](Warp &warp) {
    for (unsigned lane : warp.lanes()) {
      std::vector<Piece> pieces = cut(warp, lane);
      uint64_t address = warp[barrierAddress][lane];
      for (unsigned rank :
           LaneRange(receivers ? uint16_t(warp[*receivers][lane])
                               : 1u << getRank(warp[to][lane]) % 32)) {
        unsigned owner = (rank & ~pairBit) | (getRank(address) & pairBit);
        if (!receivers && owner != getRank(address))
          warp.fail(lane, "a copy and its mbarrier lie in different blocks");
        Mbarrier &barrier =
            Mbarrier::find(warp, lane, withRank(address, owner));
        barrier.requireFence(warp, lane);
        Manner manner{.completion = barrier.getCompletion(warp),
                      .needsFence = true};
        for (const Piece &piece : pieces)
          copy(warp, lane, withRank(piece.shared, rank), manner, piece.global,
               manner, piece.validBytes, kPieceBytes, kPieceBytes);
        barrier.completeBytes(warp, lane, pieces.size() * kPieceBytes);
      }
    }
  });
}

void translateBulkStore(Ptx &ptx) {
  ptx.builder.emit([cut = readExtent(ptx, 1, 0)](Warp &warp) {
    BulkStoreQueue &queue = warp.get<BulkStoreQueue>();
    queue.groups.noteIssue(warp);
    queue.lastSite = warp.site;
    Manner reading{.completion = queue.reads.issue(warp), .needsFence = true};
    Manner writing{.completion = queue.writes.issue(warp)};
    for (unsigned lane : warp.lanes()) {
      for (const Piece &piece : cut(warp, lane)) {
        // The H100 writes the whole piece.
        if (piece.validBytes % kPieceBytes)
          warp.fail(lane, "this store would write past the end of a row, whose "
                          "length is no multiple of 16 bytes");
        copy(warp, lane, piece.global, writing, piece.shared, reading,
             piece.validBytes, piece.validBytes, kPieceBytes);
      }
    }
  });
}

bool translateBulkCopy(Ptx &ptx) {
  ptx.ignore({"shared::", "L2::"});
  if (ptx.has("commit_group")) {
    ptx.builder.emit([](Warp &warp) {
      BulkStoreQueue &queue = warp.get<BulkStoreQueue>();
      queue.groups.commit(warp, queue.reads.getIssued());
    });
  } else if (ptx.has("wait_group")) {
    ptx.builder.emit([pending = ptx.readConstant(0),
                      onlyReads = ptx.has("read")](Warp &warp) {
      BulkStoreQueue &queue = warp.get<BulkStoreQueue>();
      uint32_t count = queue.groups.countComplete(warp, pending);
      queue.finishedReads = std::max(queue.finishedReads, count);
      queue.reads.complete(warp.knowledge, count);
      if (!onlyReads)
        queue.writes.complete(warp.knowledge, count);
    });
  } else if (ptx.has("global") && ptx.has("bulk_group")) {
    translateBulkStore(ptx);
  } else if (ptx.has("global") && ptx.has("mbarrier::complete_tx::bytes")) {
    translateBulkLoad(ptx);
  } else {
    return false;
  }
  return true;
}

void translateRemoteStore(Ptx &ptx) {
  ptx.ignore({"weak", "shared::cluster", "mbarrier::", "v2", "v4"});
  unsigned size = ptx.getType().width / 8;
  ptx.builder.emit([=, address = ptx.readAddress(0, Region::Shared),
                    values = ptx.readList(1, ptx.getType()),
                    barrierAddress =
                        ptx.readAddress(2, Region::Shared)](Warp &warp) {
    SmallVector<std::byte, 32> bytes(size * values.size());
    for (unsigned lane : warp.lanes()) {
      for (auto [i, value] : enumerate(values))
        std::memcpy(&bytes[i * size], &warp[value][lane], size);
      if (getRank(warp[address][lane]) != getRank(warp[barrierAddress][lane]))
        warp.fail(lane, "a store and its mbarrier lie in different blocks");
      Mbarrier &barrier =
          Mbarrier::find(warp, lane, warp[barrierAddress][lane]);
      storeAsync(warp, lane,
                 locate(warp, lane, warp[address][lane], bytes.size(),
                        bytes.size(), Intent::Write),
                 bytes.data(), {.completion = barrier.getCompletion(warp)});
      // Its report to the barrier is a release.
      barrier.release(warp);
      barrier.completeBytes(warp, lane, bytes.size());
    }
    warp.tick();
  });
}

} // namespace

bool translateAsyncCopy(Ptx &ptx) {
  if (ptx.is("cp.async.bulk"))
    return translateBulkCopy(ptx);
  if (ptx.is("cp.async.ca") || ptx.is("cp.async.cg")) {
    translateCopy(ptx);
  } else if (ptx.is("cp.async.commit_group")) {
    emitCommit(ptx.builder);
  } else if (ptx.is("cp.async.wait_group")) {
    emitWait(ptx.builder, ptx.readConstant(0));
  } else if (ptx.is("cp.async.wait_all")) {
    emitCommit(ptx.builder);
    emitWait(ptx.builder, 0);
  } else if (ptx.is("cp.async.mbarrier.arrive")) {
    translateArrivalAfterCopies(ptx);
  } else if (ptx.is("st.async")) {
    translateRemoteStore(ptx);
  } else {
    return false;
  }
  return true;
}

} // namespace tegula::simulator::nvidia
