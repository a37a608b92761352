#include "SharedMatrix.h"

#include "TensorMap.h"

namespace tegula::simulator::nvidia {

SharedMatrix::SharedMatrix(Warp &warp, unsigned rank, uint64_t descriptor,
                           Epoch completion)
    : warp(warp), rank(rank),
      manner{.completion = completion, .needsFence = true} {
  auto field = [&](unsigned bit) { return (descriptor >> bit & 0x3fff) << 4; };
  start = field(0);
  leadingBytes = field(16);
  strideBytes = field(32);
  swizzleBytes = descriptor >> 62 ? 256 >> (descriptor >> 62) : 0;
  if (swizzleBytes && (descriptor >> 49 & 7))
    warp.fail("the simulator cannot follow a descriptor with a base offset");
}

SharedMatrix::Words SharedMatrix::readPiece(unsigned line, unsigned piece,
                                            bool isKMajor) const {
  uint64_t betweenLines = strideBytes, alongLine = leadingBytes;
  if (!isKMajor && !swizzleBytes)
    std::swap(betweenLines, alongLine);
  unsigned rowBytes = std::max(swizzleBytes, kPieceBytes);
  unsigned byte = piece * kPieceBytes;
  uint64_t offset = start + line / 8 * betweenLines + line % 8 * rowBytes +
                    byte / rowBytes * alongLine + byte % rowBytes;
  uint64_t address = makeAddress(Region::Shared, swizzle(offset, swizzleBytes));
  unsigned lane = warp.firstLane();
  Place place =
      locate(warp, lane, withRank(address, rank), kPieceBytes, 1, Intent::Read);
  checkRead(warp, lane, place, manner);
  Words words;
  std::memcpy(words.data(), place.host, kPieceBytes);
  return words;
}

} // namespace tegula::simulator::nvidia
