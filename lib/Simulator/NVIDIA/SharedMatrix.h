// The operands that `wgmma` and `tcgen05` read from shared memory: PTX ISA,
// "Matrix Descriptor Format" and "Shared Memory Matrix Layout".

#ifndef TEGULA_NVIDIA_SHAREDMATRIX_H
#define TEGULA_NVIDIA_SHAREDMATRIX_H

#include "Matrix.h"

namespace tegula::simulator::nvidia {

/// What one instruction takes along K.
constexpr unsigned kDepthBytes = 32;

class SharedMatrix {
public:
  /// `warp` reads it, from the block `rank`, until `completion`.
  SharedMatrix(Warp &warp, unsigned rank, uint64_t descriptor,
               Epoch completion);

  /// 16 bytes. A line runs along the axis that is contiguous in memory.
  using Words = std::array<uint64_t, 2>;
  Words readPiece(unsigned line, unsigned piece, bool isKMajor = true) const;

  struct Format {
    ElementType element;
    bool isKMajor;
    /// Narrow elements may leave the end of each piece unused.
    unsigned elementsInPiece = 128 / element.width;

    unsigned getDepth() const { return 2 * elementsInPiece; }
  };

  /// Calls `visit(index - first, k, value)` for `count` rows of A or columns of
  /// B.
  template <typename Visit>
  void read(Format format, unsigned first, unsigned count, Visit visit) const {
    auto [element, isKMajor, inPiece] = format;
    unsigned firstLine = isKMajor ? first : 0, firstItem = first - firstLine;
    unsigned lines = count, items = format.getDepth();
    if (!isKMajor)
      std::swap(lines, items);
    for (unsigned line = 0; line < lines; ++line) {
      for (unsigned item = 0; item < items;) {
        Words words =
            readPiece(firstLine + line, (firstItem + item) / inPiece, isKMajor);
        for (unsigned bit = 0; bit < inPiece * element.width;
             bit += element.width, ++item)
          visit(isKMajor ? line : item, isKMajor ? item : line,
                element.decode(words[bit / 64] >> bit % 64));
      }
    }
  }

private:
  Warp &warp;
  unsigned rank;
  Manner manner;
  uint64_t start, leadingBytes, strideBytes;
  unsigned swizzleBytes;
};

} // namespace tegula::simulator::nvidia

#endif
