#include "TensorMap.h"

using namespace llvm;

namespace tegula::simulator::nvidia {
namespace {

constexpr uint32_t kMark = 0x70616d74;

/// The simulator's own form of the driver's opaque 128 bytes.
struct alignas(64) EncodedMap {
  uint64_t address;
  int64_t extents[TensorMap::kMaxRank];
  int64_t strides[TensorMap::kMaxRank];
  uint16_t box[TensorMap::kMaxRank];
  uint8_t rank;
  uint8_t swizzleBytes;
  uint32_t mark;
};
static_assert(sizeof(EncodedMap) == 128);

/// The limits are those of `cuTensorMapEncodeTiled`.
EncodedMap encode(const Launch &launch, const TensorMap &map) {
  auto require = [&](bool holds, StringRef rule) {
    if (!holds)
      throw Fault{formatv("{0}: error: invalid tensor map of `{1}`: {2}",
                          launch.plan.name,
                          launch.plan.parameters[map.argument].name, rule)};
  };
  size_t rank = map.box.size();
  require(rank >= 1 && rank <= TensorMap::kMaxRank &&
              map.extents.size() == rank && map.strides.size() == rank - 1,
          "it must have 1 to 5 axes");
  int64_t address = map.address.evaluate(launch.values);
  require(address % 16 == 0, "its address must be a multiple of 16");
  // A map that only starts near its argument is there to reach other arrays.
  bool isOfArgument = map.address.getSteps().size() == 1;
  EncodedMap encoded{.address = isOfArgument
                                    ? makeArgumentAddress(map.argument, address)
                                    : address,
                     .rank = uint8_t(rank),
                     .swizzleBytes = uint8_t(map.swizzleBytes),
                     .mark = kMark};
  for (size_t axis = 0; axis < rank; ++axis) {
    int64_t extent = map.extents[axis].evaluate(launch.values);
    int64_t stride =
        axis ? map.strides[axis - 1].evaluate(launch.values) : map.elementBytes;
    require(extent >= 1 && extent <= int64_t(1) << 32,
            "each extent must be from 1 to 2^32");
    require(!axis || (stride % 16 == 0 && isUInt<40>(stride)),
            "each stride must be a multiple of 16 bytes below 2^40");
    require(map.box[axis] >= 1 && map.box[axis] <= 256,
            "each side of its box must be from 1 to 256");
    encoded.extents[axis] = extent;
    encoded.strides[axis] = stride;
    encoded.box[axis] = map.box[axis];
  }
  unsigned rowBytes = map.box[0] * map.elementBytes;
  require(rowBytes % 16 == 0,
          "a row of its box must be a multiple of 16 bytes");
  require(!map.swizzleBytes || rowBytes <= map.swizzleBytes,
          "a row of its box must not be longer than its swizzle");
  return encoded;
}

} // namespace

void addTensorMaps(Launch &launch) {
  for (const TensorMap &map : launch.plan.tensorMaps)
    launch.addParameter(
        std::bit_cast<std::array<std::byte, 128>>(encode(launch, map)));
}

std::vector<Piece> cutBox(Warp &warp, unsigned lane, uint64_t mapAddress,
                          ArrayRef<int32_t> origin, uint64_t shared,
                          bool gathers) {
  EncodedMap map;
  load(warp, lane,
       locate(warp, lane, mapAddress, sizeof(map), alignof(EncodedMap),
              Intent::Read),
       &map);
  size_t rank = gathers ? 2 : origin.size();
  if (map.mark != kMark || map.rank != rank)
    warp.fail(lane, formatv("this copy's operand is no tensor map of rank {0}",
                            rank));
  if (gathers && std::exchange(map.box[1], 4) != 1)
    warp.fail(lane, "the box of a gather or a scatter must be one row");
  int64_t elementBytes = map.strides[0], rowStart = origin[0] * elementBytes;
  if (rowStart % 16)
    warp.fail(lane, formatv("misaligned box: it starts at byte {0} of a row, "
                            "which must be a multiple of 16",
                            rowStart));
  if (shared % 128)
    warp.fail(lane, formatv("misaligned box at {0}: the address must be a "
                            "multiple of 128",
                            describeAddress(warp.launch, shared)));

  int64_t rowBytes = map.box[0] * elementBytes, rows = 1;
  for (unsigned axis = 1; axis < map.rank; ++axis)
    rows *= map.box[axis];
  // A row shorter than the swizzle is padded to it.
  int64_t pitch = std::max<int64_t>(rowBytes, map.swizzleBytes);
  locate(warp, lane, shared, std::min<int64_t>(rows * pitch, INT32_MAX), 1,
         Intent::Write);
  std::vector<Piece> pieces;
  for (int64_t row = 0; row < rows; ++row) {
    uint64_t global = map.address;
    bool isInside = true;
    for (int64_t axis = 1, rest = row; axis < map.rank;
         rest /= map.box[axis++]) {
      int64_t index =
          gathers ? origin[1 + row] : origin[axis] + rest % map.box[axis];
      isInside &= index >= 0 && index < map.extents[axis];
      global += uint64_t(index) * map.strides[axis];
    }
    for (int64_t byte = 0; byte < rowBytes; byte += kPieceBytes) {
      int64_t start = rowStart + byte;
      int64_t left =
          isInside && start >= 0 ? map.extents[0] * elementBytes - start : 0;
      pieces.push_back({swizzle(shared + row * pitch + byte, map.swizzleBytes),
                        global + start,
                        unsigned(std::clamp<int64_t>(left, 0, kPieceBytes))});
    }
  }
  return pieces;
}

} // namespace tegula::simulator::nvidia
