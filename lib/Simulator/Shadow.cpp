// A packed page has, for each cell, its number of accesses. For each of those
// it has a byte that says which fields do not go on as they went from the last
// but one to the last, and then their new steps.

#include "Shadow.h"

#include "llvm/ADT/bit.h"
#include "llvm/Support/LEB128.h"

using namespace llvm;
using namespace tegula::simulator;

/// Masks are split into a position and a shape, which rarely both change.
using Fields = std::array<uint64_t, 8>;

static Fields split(const Access &access) {
  unsigned lane = countr_zero(access.lanes) % kMaxLanes;
  unsigned byte = countr_zero(access.bytes);
  return {lane,
          access.lanes >> lane,
          unsigned(access.bytes >> byte) << 4 | byte,
          access.cluster,
          access.time,
          access.actor,
          access.site,
          unsigned(access.kind) << 2 | unsigned(access.atomicity)};
}

static Access join(const Fields &fields) {
  auto [lane, lanes, bytes, cluster, time, actor, site, manner] = fields;
  return {lanes << lane,
          uint32_t(cluster),
          uint32_t(time),
          SiteId(site),
          Access::Kind(manner >> 2),
          Access::Atomicity(manner & 3),
          Actor(actor),
          uint16_t(bytes >> 4 << (bytes & 15))};
}

static std::string pack(ArrayRef<Shadow::Cell> cells) {
  SmallString<2048> bytes;
  auto append = [&](int64_t number) {
    uint8_t buffer[10];
    bytes.append(buffer, buffer + encodeSLEB128(number, buffer));
  };
  Fields last = {}, steps = {};
  for (const Shadow::Cell &cell : cells) {
    append(std::ssize(cell));
    for (const Access &access : cell) {
      size_t flags = bytes.size();
      bytes.push_back(0);
      Fields fields = split(access);
      for (unsigned i = 0; i < fields.size(); ++i) {
        if (uint64_t step = fields[i] - last[i]; step != steps[i]) {
          bytes[flags] = char(bytes[flags] | 1 << i);
          append(int64_t(steps[i] = step));
        }
      }
      last = fields;
    }
  }
  return std::string(bytes);
}

static void unpack(StringRef packed, MutableArrayRef<Shadow::Cell> cells) {
  const uint8_t *next = packed.bytes_begin();
  auto take = [&] { return decodeSLEB128AndInc(next, packed.bytes_end()); };
  Fields fields = {}, steps = {};
  for (Shadow::Cell &cell : cells) {
    for (int64_t count = take(); count; --count) {
      for (unsigned flags = *next++; flags; flags &= flags - 1)
        steps[countr_zero(flags)] = take();
      for (auto [field, step] : zip(fields, steps))
        field += step;
      cell.push_back(join(fields));
    }
  }
}

void Shadow::Shard::closeOldest() {
  Entry &entry = entries.find(opened.front())->second;
  opened.pop_front();
  size_t accesses = 0;
  for (const Cell &cell : *entry.page)
    accesses += cell.size();
  // Pages are much like each other, so this one says how many to keep.
  capacity = std::clamp<size_t>(kOpenAccesses / (accesses + 1), kFewestOpen,
                                kMostOpen);
  entry.packed = pack(*entry.page);
  entry.page.reset();
}

void Shadow::Shard::open(uint64_t number) {
  Entry &entry = entries[number];
  if (!entry.page) {
    while (opened.size() >= capacity)
      closeOldest();
    opened.push_back(number);
    entry.page = std::make_unique<Page>();
    if (!entry.packed.empty())
      unpack(std::exchange(entry.packed, {}), *entry.page);
  }
  lastNumber = number;
  lastPage = entry.page.get();
}
