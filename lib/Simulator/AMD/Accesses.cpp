// Buffers, loads straight to LDS, and transposing reads of LDS.

#include "Intrinsics.h"
#include "Nans.h"

using namespace llvm;

namespace tegula::simulator::amd {
namespace {

/// Outside a buffer, a load gives zero and a store does nothing. Compilers use
/// this offset for that; any other is a kernel's mistake.
constexpr uint64_t kMaskedOff = 0x80000000;
/// LLVM may narrow an access to its upper part, which moves the offset.
constexpr uint64_t kWidestAccess = 16;

struct GlobalOperand {
  Register address, isInside;
};

/// A resource is kept as its base and its size. A lane's offset is the argument
/// `offsets`, and the wave's is the next.
GlobalOperand locateInBuffer(const Call &call, unsigned resourceIndex,
                             unsigned offsets, unsigned bytes, Intent intent) {
  Translator &translator = call.translator;
  Registers resource = call.get(resourceIndex);
  Register offset = call[offsets];
  Register isInside = translator.computeWith([=](Warp &warp, unsigned lane) {
    if (warp[resource[0]][lane] != warp.uniform(resource[0]))
      warp.fail(lane, "the lanes of a wave use different buffers");
    uint64_t first = warp[offset][lane], size = warp[resource[1]][lane];
    if (first - kMaskedOff >= kWidestAccess && first + bytes > size)
      warp.fail(
          lane,
          formatv("out-of-bounds {0} far from the storage of its argument",
                  intent == Intent::Write ? "write" : "read"));
    return first < size;
  });
  return {translator.compute([](uint64_t base, uint64_t a,
                                uint64_t b) { return base + a + b; },
                             resource[0], offset, call[offsets + 1]),
          isInside};
}

Registers translateBufferAccess(const Call &call, bool stores) {
  Translator &translator = call.translator;
  Type *type = stores ? call.getType(0) : call.instruction.getType();
  Widths widths = translator.getWidths(type);
  unsigned bytes = widths.size() * widths[0] / 8;
  auto [address, isInside] = locateInBuffer(
      call, stores, stores + 1, bytes, stores ? Intent::Write : Intent::Read);
  MemoryOperand memory{address, widths[0] / 8, std::min(bit_floor(bytes), 4u)};
  Registers results, values = stores ? call.get(0) : Registers();
  translator.guard = Guard{isInside};
  if (stores)
    translator.store(memory, values);
  else
    results = translator.load(memory, widths.size());
  translator.guard.reset();
  for (Register &result : results)
    result = translator.select(isInside, result, translator.constant(0));
  return results;
}

/// The lanes' pieces land one after another, from an address of the wave's.
void translateLoadToLds(const Call &call, bool isBuffer) {
  Translator &translator = call.translator;
  unsigned bytes = call.getConstant(2);
  if (call.chip.generation != 9 || call.getConstant(isBuffer ? 5 : 3) ||
      (bytes != 4 && (bytes != 16 || !call.chip.isCdna4)))
    call.refuse();
  GlobalOperand from = isBuffer
                           ? locateInBuffer(call, 0, 3, bytes, Intent::Read)
                           : GlobalOperand{call[0], translator.constant(1)};
  translator.emit([=, to = translator.toAddress(Region::Shared, call[1])](
                      Warp &warp) {
    Manner manner{.completion = warp.get<LdsLoads>().clock.issue(warp)};
    for (unsigned lane : warp.lanes()) {
      if (warp[to][lane] != warp.uniform(to))
        warp.fail(lane, "the lanes of a wave load to different places in LDS");
      std::byte piece[kWidestAccess] = {};
      if (warp[from.isInside][lane]) {
        Place source = locate(warp, lane, warp[from.address][lane], bytes, 4,
                              Intent::Read);
        checkRead(warp, lane, source, manner);
        std::memcpy(piece, source.host, bytes);
        if (warp.launch.options.checkNans)
          markLoadedNans(warp, lane, source, piece);
      }
      storeAsync(warp, lane,
                 locate(warp, lane, warp[to][lane] + uint64_t(lane) * bytes,
                        bytes, bytes, Intent::Write),
                 piece, manner);
    }
  });
}

/// The 8 bytes of each of 16 lanes make up a matrix of 16 columns, row by row.
/// A lane receives its column.
Registers translateTransposingRead(const Call &call, unsigned width) {
  Translator &translator = call.translator;
  if (!call.chip.isCdna4)
    call.refuse();
  translator.convergeWholeWarp();
  Register piece = translator.load(
      {translator.toAddress(Region::Shared, call[0]), 8, 8}, 1)[0];
  Register column = translator.computeWith([=](Warp &warp, unsigned lane) {
    unsigned count = 64 / width;
    uint64_t bits = 0;
    for (unsigned row = 0; row < count; ++row) {
      unsigned index = 16 * row + lane % 16;
      uint64_t source = warp[piece][lane / 16 * 16 + index / count];
      bits |= (source >> index % count * width & lowBits(width)) << row * width;
    }
    // Another lane's read has had an effect, whatever this one does with it.
    warp.effects[warp.site] = warp.allLanes;
    return bits;
  });
  return translator.repack(column, {64},
                           translator.getWidths(call.instruction.getType()));
}

} // namespace

std::optional<Registers> translateAccess(const Call &call) {
  StringRef name = call.name;
  if (name == "make.buffer.rsrc") {
    if (call.getConstant(1) != 0)
      call.refuse();
    return Registers{call[0], call[2]};
  }
  if (name == "raw.ptr.buffer.load" || name == "raw.ptr.buffer.store")
    return translateBufferAccess(call, name.ends_with("store"));
  if (name == "ds.read.tr16.b64" || name == "ds.read.tr8.b64")
    return translateTransposingRead(call, name.contains("tr16") ? 16 : 8);
  if (name != "raw.ptr.buffer.load.lds" && name != "global.load.lds")
    return std::nullopt;
  translateLoadToLds(call, name.starts_with("raw"));
  return Registers();
}

} // namespace tegula::simulator::amd
