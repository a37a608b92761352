#include "TensorMemory.h"

using namespace llvm;

namespace tegula::simulator::nvidia {

using Kind = TensorUse::Kind;

unsigned TensorMemory::allocate(Warp &warp, uint64_t columns) {
  if (!has_single_bit(columns) || columns < 32 || columns > kColumns)
    warp.fail(formatv("tensor memory cannot be allocated in {0} columns; that "
                      "must be a power of two from 32 to 512",
                      columns));
  if (!mayAllocate)
    warp.fail("this block has given up its right to allocate tensor memory");
  if (columns > std::exchange(lastSize, columns))
    warp.fail("an allocation of tensor memory is larger than the one before");
  // From the top, so that code which takes its address for zero fails.
  unsigned end = kColumns;
  for (const Allocation &allocation : allocations)
    end = std::min(end, allocation.first);
  if (columns > end)
    warp.fail("this allocation waits for tensor memory that its block holds");
  unsigned first = end - columns;
  allocations.push_back({first, unsigned(columns), warp.site});
  for (unsigned lane = 0; lane < kLanes; ++lane)
    std::fill_n(&at(lane, first), columns, UINT32_MAX);
  return first;
}

void TensorMemory::free(Warp &warp, uint32_t address, uint64_t columns) {
  if (!std::erase_if(allocations, [&](const Allocation &allocation) {
        return allocation.first == address && allocation.columns == columns;
      }))
    warp.fail(formatv("no allocation of {0} columns of tensor memory starts at "
                      "{1:x}",
                      columns, address));
  for (unsigned band = 0; band < kLanes / kBand; ++band)
    std::fill_n(&cells[band * kColumns + address], columns, Cell());
}

void TensorMemory::noteExit(Warp &warp) {
  if (!warp.block.liveWarps && !allocations.empty())
    warp.failAt(allocations.back().site,
                "the block ends without having freed this tensor memory");
}

/// One thread's products and copies run in order, but an accumulator is ready
/// only for the next product of its own shape.
static bool isPipelined(const TensorUse &earlier, const TensorUse &later) {
  if (earlier.end.actor != later.end.actor || later.kind == Kind::Store)
    return false;
  return earlier.kind != Kind::Accumulator ||
         (later.kind == Kind::Accumulator && earlier.key == later.key);
}

static const char *getName(Kind kind) {
  constexpr const char *kNames[] = {"load", "product's read",  "store",
                                    "copy", "product's write", "freeing"};
  return kNames[unsigned(kind)];
}

void TensorMemory::use(Warp &warp, const TensorUse &use, TensorAddress first,
                       unsigned lanes, unsigned columns) {
  unsigned end = first.column + columns;
  if (first.lane % kBand || first.lane + lanes > kLanes ||
      none_of(allocations, [&](const Allocation &allocation) {
        return first.column >= allocation.first &&
               end <= allocation.first + allocation.columns;
      }))
    warp.fail(formatv("out-of-bounds {0} of tensor memory: lanes {1} to {2} of "
                      "columns {3} to {4} are not allocated",
                      getName(use.kind), first.lane, first.lane + lanes - 1,
                      first.column, end - 1));
  if (!warp.launch.options.checkRaces)
    return;

  const TensorQueues &queues = warp.get<TensorQueues>();
  auto check = [&](const Record &earlier, unsigned column) {
    if ((!earlier.writes() && !use.writes()) || queues.follows(earlier.end))
      return;
    // Freeing is not asynchronous, so it needs no fence.
    bool isKnown = warp.knowsFromItsCluster(earlier.end, 0);
    if (use.kind == Kind::Free ? isKnown : isPipelined(earlier, use))
      return;
    std::string text = formatv(
        "{0}: this {1} of column {2} of tensor memory may overtake a {3}",
        isKnown ? "missing `tcgen05.fence::after_thread_sync`" : "race",
        getName(use.kind), column, getName(earlier.kind));
    throw Fault{
        warp.describeError(warp.firstLane(), text) + "\n" +
        describeAt(warp.launch.program.sites[earlier.site].instruction, "note",
                   std::string("that ") + getName(earlier.kind) + " is here")};
  };
  for (unsigned lane = first.lane; lane < first.lane + lanes; lane += kBand) {
    for (unsigned column = first.column; column < end; ++column) {
      Cell &cell = cells[lane / kBand * kColumns + column];
      for (const Record &earlier : cell)
        check(earlier, column);
      erase_if(cell, [&](const Record &earlier) {
        return use.writes() ||
               (!earlier.writes() && earlier.end.actor == use.end.actor);
      });
      cell.push_back({use, warp.site});
    }
  }
}

} // namespace tegula::simulator::nvidia
