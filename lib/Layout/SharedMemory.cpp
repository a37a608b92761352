#include "tegula/Layout/SharedMemory.h"

#include "tegula/Layout/Strided.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <bit>
#include <numeric>

using namespace llvm;
using namespace tegula;

constexpr unsigned kVectorBytes = 16, kPieceBytes = 8;
/// Larger exchanges go in rounds where they can, to leave room for other
/// blocks and for pipelines.
constexpr unsigned kScratchBytes = 16 << 10;

//===----------------------------------------------------------------------===//
// SwizzledBoxes
//===----------------------------------------------------------------------===//

SwizzledBoxes SwizzledBoxes::widest(const Axes &axes, unsigned innerAxis,
                                    unsigned elementBytes, unsigned covered) {
  return {innerAxis,
          std::min(kPassBytes, std::gcd(axes.getExtent(innerAxis), covered) *
                                   elementBytes)};
}

LinearMap SwizzledBoxes::getUnswizzled(const Axes &axes,
                                       unsigned elementBytes) const {
  Index inner = axes.getMask(innerAxis);
  Index row = axes.at(innerAxis, rowBytes / elementBytes - 1);
  LinearMap elements;
  for (Index part :
       {row, ((Index(1) << axes.getBits()) - 1) & ~inner, inner & ~row})
    append_range(elements.images, splitBits(part));
  return elements.reverse(axes.getBits());
}

/// How bits 7 and up of an address permute a row's pieces. With 64 banks, reads
/// of 16 bytes are served to lanes 0-3, 12-15 and 20-27 at once, and
/// transposing reads to 32 lanes. The flips for them suit both shapes of MFMA.
static Bases getFlips(unsigned rowBytes, unsigned banks) {
  if (banks == 32 || rowBytes <= kVectorBytes)
    return splitBits(std::max(rowBytes / kVectorBytes, 1u) - 1);
  return rowBytes == 128  ? Bases{1, 4, 2, 3}
         : rowBytes == 64 ? Bases{1, 2, 3}
                          : Bases{1, 1};
}

LinearMap SwizzledBoxes::getLayout(const Axes &axes, unsigned elementBytes,
                                   unsigned banks) const {
  LinearMap memory = getUnswizzled(axes, elementBytes);
  // A single row is read in order, and has no conflicts to avoid.
  if (axes.getMask(innerAxis) + 1 == Index(1) << axes.getBits())
    return memory;
  for (auto [bit, flip] : enumerate(getFlips(rowBytes, banks)))
    for (Index &offset : memory.images)
      if (offset * elementBytes & kPassBytes << bit)
        offset ^= flip * kVectorBytes / elementBytes;
  return memory;
}

std::optional<SwizzledBoxes> SwizzledBoxes::match(const LinearMap &memory,
                                                  const Axes &axes,
                                                  unsigned elementBytes) {
  for (unsigned axis = axes.getRank(); axis--;)
    for (SwizzledBoxes boxes = widest(axes, axis, elementBytes);
         boxes.rowBytes >= kVectorBytes; boxes.rowBytes /= 2)
      if (boxes.getLayout(axes, elementBytes) == memory)
        return boxes;
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// SharedAccess
//===----------------------------------------------------------------------===//

/// The elements at offsets 1, 2, 4 and so on, as far as no other element
/// disturbs their order, within one vector.
static Bases findContiguousElements(const LinearMap &memory,
                                    unsigned elementBytes) {
  Bases row;
  for (Index offset = 1; offset * elementBytes < kVectorBytes; offset *= 2) {
    const auto *found = find(memory.images, offset);
    if (found == memory.images.end() ||
        count_if(memory.images, [&](Index i) { return i & offset; }) != 1)
      break;
    row.push_back(Index(1) << (found - memory.images.begin()));
  }
  return row;
}

/// The register bits that `memory` holds at once.
static Index getStoredRegisters(const RegisterLayout &layout,
                                const LinearMap &memory) {
  Index mask = layout.getRegisterMask();
  for (Index bit : splitBits(mask))
    if (!memory(bit))
      mask ^= bit;
  return mask;
}

/// Widens a one-matrix access to up to four matrices, in the order in which
/// matrix instructions want their fragments.
static void addMatrices(SharedAccess &access, const RegisterLayout &layout,
                        Index registers) {
  auto [low, high] = std::minmax({layout.lanes[1] * 2, layout.lanes[4] * 2});
  Bases candidates = {high, low};
  append_range(candidates, splitBits(registers));
  for (Index bit : candidates) {
    if (access.addressed.size() == 5 || !(bit & registers) ||
        is_contained(access.moved, bit))
      continue;
    access.moved.push_back(bit);
    access.addressed.push_back(bit);
  }
  access.addressed.resize(5);
}

/// In a wave of 64 lanes, each 16 address the rows of a matrix in pieces of 8
/// bytes, and then get a column each.
static std::optional<SharedAccess> matchColumns(ArrayRef<Index> lanes,
                                                ArrayRef<Index> row,
                                                Index registers,
                                                unsigned elementBytes) {
  size_t bits = Log2_32(kPieceBytes / elementBytes);
  if (elementBytes > 2 || row.take_front(bits) != lanes.take_front(bits))
    return std::nullopt;
  // An operand's run along K ends where its lanes go on.
  Index end = lanes[4] == 2 * lanes[3] ? lanes[5] : lanes[4], first = end;
  while (first / 2 & registers && end / first * elementBytes < kVectorBytes)
    first /= 2;
  Bases moved = splitBits(registers & -first);
  if (moved.size() < bits)
    return std::nullopt;
  moved.truncate(bits);
  Bases addressed(lanes.slice(bits, 4 - bits));
  addressed.append(moved);
  append_range(addressed, lanes.drop_front(4));
  return SharedAccess{SharedAccess::Kind::TransposedMatrix, moved, addressed};
}

static std::optional<SharedAccess> matchMatrices(const RegisterLayout &layout,
                                                 ArrayRef<Index> row,
                                                 Index registers,
                                                 unsigned elementBytes) {
  ArrayRef<Index> lanes = layout.lanes;
  if (lanes.size() != 5)
    return matchColumns(lanes, row, registers, elementBytes);
  if (elementBytes > kBankBytes || elementBytes << row.size() != kVectorBytes)
    return std::nullopt;
  SharedAccess access;
  if (row.take_back(2) == lanes.take_front(2) &&
      !(joinBits(row.drop_back(2)) & ~registers)) {
    access = {SharedAccess::Kind::Matrix, Bases(row.drop_back(2)),
              Bases(lanes.take_back(3))};
  } else if (elementBytes <= 2 && row.take_back(3) == lanes.take_back(3)) {
    // Bytes are transposed in twos.
    Bases moved(row.drop_back(3));
    Index others = registers & ~joinBits(moved);
    if (!others || joinBits(moved) & ~registers)
      return std::nullopt;
    Index pair = lanes[0] / 2 & others ? lanes[0] / 2 : others & -others;
    moved.push_back(pair);
    access = {SharedAccess::Kind::TransposedMatrix,
              moved,
              {pair, lanes[0], lanes[1]}};
  } else {
    return std::nullopt;
  }
  addMatrices(access, layout, registers);
  return access;
}

SharedAccess SharedAccess::choose(const RegisterLayout &layout,
                                  const LinearMap &memory,
                                  unsigned elementBytes, bool matrices) {
  Bases row = findContiguousElements(memory, elementBytes);
  Index registers = getStoredRegisters(layout, memory);
  SharedAccess vector = {Kind::Vector,
                         Bases(ArrayRef(row).take_while(
                             [&](Index bit) { return bit & registers; })),
                         layout.lanes};
  std::optional<SharedAccess> matrix =
      matrices ? matchMatrices(layout, row, registers, elementBytes)
               : std::nullopt;
  return matrix && matrix->moved.size() > vector.moved.size() ? *matrix
                                                              : vector;
}

ArrayRef<Index> SharedAccess::getPhase(unsigned elementBytes) const {
  unsigned bytes = kind == Kind::Vector || addressed.size() > 5
                       ? elementBytes << moved.size()
                       : kVectorBytes;
  return ArrayRef(addressed).take_front(Log2_32(countLanesInPhase(bytes)));
}

unsigned SharedAccess::countPasses(const LinearMap &memory,
                                   unsigned elementBytes) const {
  LinearMap lanes;
  append_range(lanes.images, getPhase(elementBytes));
  SmallVector<int64_t, 32> addresses;
  for (Index lane = 0; lane < Index(1) << lanes.images.size(); ++lane)
    addresses.push_back(int64_t(memory(lanes(lane))) * elementBytes);
  return 1 + countBankConflicts(addresses, kPassBytes / addresses.size());
}

//===----------------------------------------------------------------------===//
// Conversion
//===----------------------------------------------------------------------===//

static Bases takeFitting(Index mask, unsigned elementBytes, unsigned bytes) {
  Bases bits = splitBits(mask);
  bits.truncate(std::min<size_t>(bits.size(),
                                 Log2_32(std::max(bytes / elementBytes, 1u))));
  return bits;
}

Conversion::Kind Conversion::classify(const RegisterLayout &from,
                                      const RegisterLayout &to,
                                      unsigned elementBytes) {
  auto keeps = [](ArrayRef<Index> before, ArrayRef<Index> after) {
    return all_of_zip(before, after,
                      [](Index a, Index b) { return !a || a == b; });
  };
  if (!keeps(from.warps, to.warps))
    return Kind::BlockExchange;
  // A thread picks among this many registers for each one that it needs.
  unsigned choices = 1u << std::popcount(from.getRegisterMask() &
                                         joinBits(to.getThreadBases()));
  if (keeps(from.lanes, to.lanes))
    return Kind::Select;
  Bases packed = takeFitting(from.getRegisterMask() & to.getRegisterMask(),
                             elementBytes, kBankBytes);
  unsigned shuffles = choices * to.getRegisterCount() >> packed.size();
  unsigned words = (from.getRegisterCount() + to.getRegisterCount()) *
                   elementBytes / kBankBytes;
  if (shuffles <= std::max(words, 8u))
    return Kind::Shuffle;
  return from.hasCopiesAcrossWarps() ? Kind::BlockExchange : Kind::WarpExchange;
}

/// Puts `row` first, and after it the other bits but `skipped`.
static LinearMap arrange(unsigned bits, ArrayRef<Index> row, Index skipped) {
  LinearMap elements;
  append_range(elements.images, row);
  append_range(elements.images,
               splitBits(((Index(1) << bits) - 1) & ~joinBits(row) & ~skipped));
  return elements.reverse(bits);
}

/// Lays out memory behind `row` so that neither phase has bank conflicts. The
/// writer's phase gets the bank bits outright; a bit that only the reader's
/// phase has is XORed onto a bank bit that the reader does not yet use.
static LinearMap avoidConflicts(unsigned bits, Bases row, Index skipped,
                                ArrayRef<Index> writing,
                                ArrayRef<Index> reading,
                                unsigned elementBytes) {
  auto extend = [&](ArrayRef<Index> candidates, unsigned bytes) {
    for (Index bit : candidates)
      if (bit && !(bit & skipped) && !is_contained(row, bit) &&
          elementBytes << row.size() < bytes)
        row.push_back(bit);
  };
  Bases all = splitBits((Index(1) << bits) - 1);
  extend(writing, kBankBytes);
  extend(all, kBankBytes);
  size_t firstBank = row.size();
  for (ArrayRef<Index> candidates : {writing, reading, ArrayRef(all)})
    extend(candidates, kPassBytes);

  LinearMap memory = arrange(bits, row, skipped);
  Bases freeBanks;
  for (Index bit : reverse(drop_begin(row, firstBank)))
    if (!is_contained(reading, bit))
      freeBanks.push_back(memory(bit));
  // From the top bank down: a narrow reader has the low ones within its row.
  for (const Index *bank = freeBanks.begin(); Index bit : reading)
    if (bit & ~skipped && !is_contained(row, bit) && bank != freeBanks.end())
      memory.images[std::countr_zero(bit)] ^= *bank++;
  return memory;
}

/// The runs of elements that are worth keeping contiguous for `layout`.
static void addMatrixRows(SmallVectorImpl<Bases> &rows,
                          const RegisterLayout &layout, Index common,
                          unsigned elementBytes) {
  if (layout.lanes.size() == 6 && elementBytes <= 2) {
    Bases row(ArrayRef(layout.lanes)
                  .take_front(Log2_32(kVectorBytes / elementBytes)));
    if (!is_contained(row, 0))
      rows.push_back(row);
  }
  if (layout.lanes.size() != 5 || elementBytes > kBankBytes)
    return;
  Index registers = common ? common : layout.getRegisterMask();
  Bases plain = takeFitting(registers, elementBytes, kBankBytes);
  plain.append({layout.lanes[0], layout.lanes[1]});
  for (const Bases &row : {plain, Bases(ArrayRef(layout.lanes).take_back(3))})
    if (!is_contained(row, 0) && elementBytes << row.size() == kVectorBytes)
      rows.push_back(row);
}

Conversion Conversion::plan(const RegisterLayout &from,
                            const RegisterLayout &to, unsigned elementBytes,
                            bool storesMatrices, bool loadsMatrices,
                            ArrayRef<Index> run, unsigned room) {
  Conversion best = {classify(from, to, elementBytes)};
  Index common = from.getRegisterMask() & to.getRegisterMask();
  if (best.kind == Kind::Shuffle)
    best.packed = takeFitting(common, elementBytes, kBankBytes);
  if (best.kind == Kind::Select || best.kind == Kind::Shuffle)
    return best;

  SmallVector<Bases> rows = {takeFitting(common, elementBytes, kVectorBytes)};
  ArrayRef<Index> vector = run.take_front(Log2_32(kVectorBytes / elementBytes));
  if (!run.empty())
    rows[0] = Bases(vector.take_while([&](Index bit) { return bit & common; }));
  // One side may hold more of the run than the other.
  for (const RegisterLayout *side : {&to, &from}) {
    Index longer = joinBits(run);
    while (longer << 1 & ~longer & side->getRegisterMask())
      longer |= longer << 1;
    if (longer != joinBits(run))
      rows.push_back(takeFitting(longer, elementBytes, kVectorBytes));
  }
  if (storesMatrices)
    addMatrixRows(rows, from, common, elementBytes);
  if (loadsMatrices)
    addMatrixRows(rows, to, common, elementBytes);

  // Narrow accesses leave the most bits for rounds, if nothing else will fit.
  rows.emplace_back();

  std::tuple fewest(~0U, ~0U, ~0U);
  for (const Bases &row : rows) {
    bool isLastResort = &row == &rows.back();
    if (isLastResort && best.scratchBytes <= 4 * kScratchBytes)
      break;
    Index rounds = 0;
    unsigned bytes = elementBytes << from.bits;
    Bases spare = splitBits(common & ~joinBits(row) &
                            ~(isLastResort ? 0 : joinBits(vector)));
    for (; bytes > std::min(kScratchBytes, room) && !spare.empty(); bytes /= 2)
      rounds |= spare.pop_back_val();
    // Warps that exchange on their own never wait for each other's turn.
    Index kept = common | joinBits(row) |
                 (best.kind == Kind::WarpExchange ? joinBits(from.warps) : 0);
    spare = splitBits(((Index(1) << from.bits) - 1) & ~kept);
    for (; bytes > room && !spare.empty(); bytes /= 2)
      rounds |= spare.pop_back_val();

    auto choose = [&](const LinearMap &memory) {
      return std::pair(
          SharedAccess::choose(from, memory, elementBytes, storesMatrices),
          SharedAccess::choose(to, memory, elementBytes, loadsMatrices));
    };
    // A gap behind the row, since nothing further is sure to stay contiguous.
    LinearMap spaced = arrange(from.bits, row, rounds);
    for (Index &offset : spaced.images)
      offset <<= offset >> row.size() != 0;
    auto [write, read] = choose(spaced);
    LinearMap memory =
        avoidConflicts(from.bits, row, rounds, write.getPhase(elementBytes),
                       read.getPhase(elementBytes), elementBytes);
    std::tie(write, read) = choose(memory);
    // Fewer instructions do not make up for bank conflicts.
    std::tuple cost(write.countPasses(memory, elementBytes) +
                        read.countPasses(memory, elementBytes),
                    (from.getRegisterCount() >> write.moved.size()) +
                        (to.getRegisterCount() >> read.moved.size()),
                    bytes);
    if (isLastResort ? bytes < best.scratchBytes : cost < fewest) {
      fewest = cost;
      best = {best.kind, {}, memory, rounds, bytes};
    }
  }
  return best;
}
