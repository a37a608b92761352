// The `tcgen05` instructions that allocate, move and order tensor memory.

#include "Tcgen05.h"

#include "Barrier.h"
#include "Mbarrier.h"

using namespace llvm;

namespace tegula::simulator::nvidia {

using Kind = TensorUse::Kind;

bool isForPair(Ptx &ptx) {
  std::optional<unsigned> group = ptx.choose({"cta_group::1", "cta_group::2"});
  if (!group)
    ptx.refuse();
  return *group;
}

SmallVector<Block *, 2> getBlocks(Warp &warp, bool isPair) {
  if (!isPair)
    return {&warp.block};
  std::deque<Block> &blocks = warp.cluster.blocks;
  unsigned even = warp.block.rank & ~1u;
  if (even + 1 >= blocks.size() || !blocks[warp.block.rank ^ 1].liveWarps)
    warp.fail("the other block of this pair does not exist, or has ended");
  return {&blocks[even], &blocks[even + 1]};
}

Register readTensorAddress(Ptx &ptx, unsigned index) {
  return ptx.builder.truncate(ptx.readAddress(index, Region::Host), 32);
}

SharedMatrix decodeDescriptor(Warp &warp, const Block &block, uint64_t bits,
                              Epoch completion) {
  // Bits 46 to 48 hold the version. Of the rest, these are reserved, or select
  // modes that no witness uses.
  constexpr uint64_t kUnused = 0x3ff0'0000'c000'c000;
  if ((bits >> 46 & 7) != 1 || (bits & kUnused))
    warp.fail(formatv("{0:x} is no descriptor of a matrix for `tcgen05` that "
                      "the simulator knows",
                      bits));
  return SharedMatrix(warp, block.rank, bits, completion);
}

namespace {

/// Where one warp of each block of a pair allocates or frees.
struct PairMeeting : Unit {
  Barrier barrier;
};

void meetOtherBlock(Builder &builder) {
  auto getBarrier = [](Warp &warp) -> Barrier & {
    Block &even = warp.cluster.blocks[warp.block.rank & ~1u];
    return even.get<PairMeeting>().barrier;
  };
  builder.emit([=](Warp &warp) {
    getBarrier(warp).arrive(warp, {}, warp.cluster.liveWarps, 2, true);
  });
  builder.emit([=](Warp &warp) {
    Knowledge nothing;
    getBarrier(warp).wait(warp, nothing);
  });
}

void translateAllocation(Ptx &ptx) {
  Builder &builder = ptx.builder;
  ptx.ignore({"shared::cta"});
  builder.convergeWholeWarp();
  Register address = builder.newRegister();
  builder.emit([=, columns = ptx.read(1)](Warp &warp) {
    *warp[address] =
        warp.block.get<TensorMemory>().allocate(warp, warp.uniform(columns));
  });
  if (isForPair(ptx))
    meetOtherBlock(builder);
  builder.emit([=, slot = ptx.readAddress(0, Region::Shared)](Warp &warp) {
    store(warp, 0, locate(warp, 0, warp.uniform(slot), 4, 4, Intent::Write),
          warp[address]);
  });
}

void translateFreeing(Ptx &ptx) {
  Builder &builder = ptx.builder;
  Register address = ptx.read(0), columns = ptx.read(1);
  bool isPair = isForPair(ptx);
  builder.convergeWholeWarp();
  builder.emit([=](Warp &warp) {
    TensorMemory &memory = warp.block.get<TensorMemory>();
    memory.use(warp, {Kind::Free}, TensorAddress::decode(warp.uniform(address)),
               TensorMemory::kLanes, warp.uniform(columns));
    memory.free(warp, warp.uniform(address), warp.uniform(columns));
  });
  // It may wait for the other block, but orders nothing.
  if (isPair)
    meetOtherBlock(builder);
}

/// PTX ISA, "Matrix fragments for shape 32x32b" and its siblings.
struct MoveShape {
  const char *name;
  unsigned lanes;
  /// For each repetition.
  unsigned registers, columns;
  /// Where thread `t` has register `r`.
  TensorAddress (*place)(unsigned t, unsigned r);
};

#define PLACE(lane, column)                                                    \
  [](unsigned t, unsigned r) -> TensorAddress { return {lane, column}; }

constexpr MoveShape kMoveShapes[] = {
    {"32x32b", 32, 1, 1, PLACE(t, r)},
    {"16x64b", 16, 1, 2, PLACE(t / 4 + 8 * (t % 2), t / 2 % 2 + 2 * r)},
    {"16x128b", 16, 2, 4, PLACE(t / 4 + 8 * (r % 2), t % 4 + 4 * (r / 2))},
    {"16x256b", 16, 4, 8,
     PLACE(t / 4 + 8 * (r / 2 % 2), 2 * (t % 4) + r % 2 + 8 * (r / 4))},
    // The upper half of the warp adds an immediate to the column.
    {"16x32bx2", 16, 1, 1, PLACE(t % 16, r)},
};

#undef PLACE

void translateMove(Ptx &ptx, bool loads) {
  const MoveShape *shape = find_if(
      kMoveShapes, [&](const MoveShape &row) { return ptx.has(row.name); });
  std::optional<unsigned> log2Count =
      ptx.choose({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
  if (shape == std::end(kMoveShapes) || !log2Count)
    ptx.refuse();
  bool isSplit = ptx.has("16x32bx2");
  unsigned split = isSplit ? ptx.readConstant(1 + loads) : 0;
  // A register then stands for the lower halves of two columns.
  unsigned spread = ptx.has(loads ? "pack::16b" : "unpack::16b") ? 2 : 1;
  unsigned count = shape->registers << *log2Count;
  unsigned columns = spread * shape->columns << *log2Count;
  Registers registers =
      loads ? ptx.builder.newRegisters(count) : ptx.readList(1 + isSplit);
  if (registers.size() != count || count > 128)
    ptx.refuse();

  ptx.builder.convergeWholeWarp();
  ptx.builder.emit([=, address = readTensorAddress(ptx, loads)](Warp &warp) {
    if (!all_equal(ArrayRef(warp[address], kLanes)))
      warp.fail("the threads of a warp give different addresses in tensor "
                "memory");
    auto [lane, column] = TensorAddress::decode(warp.uniform(address));
    unsigned own = warp.index % 4 * kLanes;
    if (lane < own || lane + shape->lanes > own + kLanes)
      warp.fail(formatv("warp {0} reaches only lanes {1} to {2} of tensor "
                        "memory, not {3} to {4}",
                        warp.index, own, own + kLanes - 1, lane,
                        lane + shape->lanes - 1));
    TensorQueues &queues = warp.get<TensorQueues>();
    TensorUse use = {loads ? Kind::Load : Kind::Store,
                     (loads ? queues.loads : queues.stores).issue(warp)};
    TensorMemory &memory = warp.block.get<TensorMemory>();
    memory.use(warp, use, {lane, column}, shape->lanes, columns);
    if (split)
      memory.use(warp, use, {lane, column + split}, shape->lanes, columns);
    if (!loads)
      warp.effects[warp.site] |= warp.active;

    for (auto [r, reg] : enumerate(registers)) {
      for (unsigned t = 0; t < kLanes; ++t) {
        TensorAddress step = shape->place(t, r);
        uint32_t *word = &memory.at(
            lane + step.lane, column + spread * step.column + t / 16 * split);
        uint64_t &value = warp[reg][t];
        if (loads)
          value = spread == 1 ? *word : uint16_t(*word) | word[1] << 16;
        else if (spread == 1)
          *word = value;
        else
          std::tie(word[0], word[1]) = std::pair(value & 0xffff, value >> 16);
      }
    }
  });
  if (loads)
    ptx.writeList(0, registers);
}

/// Only the form for scales: 32 rows of 16 bytes, to each quarter of the lanes.
void translateCopy(Ptx &ptx) {
  if (!ptx.has("32x128b") || !ptx.has("warpx4"))
    ptx.refuse();
  ptx.builder.emit([address = readTensorAddress(ptx, 0),
                    descriptor = ptx.read(1, kB64),
                    isPair = isForPair(ptx)](Warp &warp) {
    for (unsigned thread : warp.lanes()) {
      Epoch end = warp.get<TensorQueues>().getProducts(thread).issue(warp);
      TensorAddress first = TensorAddress::decode(warp[address][thread]);
      for (Block *block : getBlocks(warp, isPair)) {
        TensorMemory &memory = block->get<TensorMemory>();
        memory.use(warp, {Kind::Copy, end}, first, TensorMemory::kLanes, 4);
        SharedMatrix source =
            decodeDescriptor(warp, *block, warp[descriptor][thread], end);
        for (unsigned row = 0; row < 32; ++row) {
          SharedMatrix::Words words = source.readPiece(row, 0);
          for (unsigned lane = row; lane < TensorMemory::kLanes; lane += 32)
            std::memcpy(&memory.at(lane, first.column), &words, sizeof(words));
        }
      }
    }
  });
}

void translateCommit(Ptx &ptx) {
  isForPair(ptx);
  ptx.ignore({"mbarrier::arrive::one", "shared::cluster"});
  std::optional<Register> receivers;
  if (ptx.has("multicast::cluster"))
    receivers = ptx.read(1);
  ptx.builder.emit([=, barrierAddress =
                           ptx.readAddress(0, Region::Shared)](Warp &warp) {
    TensorQueues &queues = warp.get<TensorQueues>();
    queues.fenceBeforeSync(warp);
    for (unsigned lane : warp.lanes()) {
      Knowledge ended;
      const QueueClock &products = queues.getProducts(lane);
      products.complete(ended, products.getIssued());
      uint64_t address = warp[barrierAddress][lane];
      for (unsigned rank :
           LaneRange(receivers ? uint16_t(warp[*receivers][lane])
                               : 1u << getRank(address) % 32)) {
        Mbarrier &barrier = Mbarrier::find(warp, lane, withRank(address, rank));
        barrier.release(warp);
        barrier.show(warp, ended);
        barrier.arrive(warp, lane, 1);
      }
    }
    warp.tick();
  });
}

} // namespace

bool translateTcgen05(Ptx &ptx) {
  Builder &builder = ptx.builder;
  auto onQueues = [&](auto action) {
    builder.emit([=](Warp &warp) { action(warp, warp.get<TensorQueues>()); });
  };
  if (!ptx.is("tcgen05"))
    return false;
  if (ptx.has("alloc")) {
    translateAllocation(ptx);
  } else if (ptx.has("dealloc")) {
    translateFreeing(ptx);
  } else if (ptx.has("relinquish_alloc_permit")) {
    isForPair(ptx);
    builder.convergeWholeWarp();
    builder.emit(
        [](Warp &warp) { warp.block.get<TensorMemory>().relinquish(); });
  } else if (std::optional<unsigned> loads = ptx.choose({"st", "ld"})) {
    translateMove(ptx, *loads);
  } else if (ptx.has("cp")) {
    translateCopy(ptx);
  } else if (ptx.has("mma")) {
    translateTensorMultiply(ptx);
  } else if (ptx.has("commit")) {
    translateCommit(ptx);
  } else if (auto loads = ptx.choose({"wait::st", "wait::ld"})) {
    builder.convergeWholeWarp();
    onQueues([=](Warp &, TensorQueues &queues) {
      queues.await(*loads ? queues.loads : queues.stores);
    });
  } else if (ptx.has("fence::before_thread_sync")) {
    onQueues(
        [](Warp &warp, TensorQueues &queues) { queues.fenceBeforeSync(warp); });
  } else if (ptx.has("fence::after_thread_sync")) {
    onQueues(
        [](Warp &warp, TensorQueues &queues) { queues.fenceAfterSync(warp); });
  } else {
    return false;
  }
  return true;
}

} // namespace tegula::simulator::nvidia
