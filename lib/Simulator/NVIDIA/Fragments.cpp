// Fragments, and the instructions of one warp on them: `mma`, `ldmatrix` and
// `stmatrix`.

#include "Fragments.h"

using namespace llvm;

namespace tegula::simulator::nvidia {

MatrixShape getShape(Ptx &ptx) {
  StringRef text = ptx.find("m64").value_or(
      ptx.find("m16").value_or(ptx.find("m8").value_or("")));
  MatrixShape shape{};
  if (!text.consume_front("m") || text.consumeInteger(10, shape.m) ||
      !text.consume_front("n") || text.consumeInteger(10, shape.n) ||
      !text.consume_front("k") || !to_integer(text, shape.k) || shape.m > 64 ||
      !shape.n || shape.n % 8 || shape.n > 256 || shape.k > 64)
    ptx.refuse();
  return shape;
}

ElementType getElementType(PtxType type) {
  return {type.width,
          type.isFloat() ? std::optional(type.format) : std::nullopt,
          type.isSigned()};
}

Fragment readFragment(Ptx &ptx, Role role, MatrixShape shape, unsigned operand,
                      unsigned type) {
  ElementType element = getElementType(ptx.getType(type));
  element.saturates = ptx.has("satfinite");
  PtxType word = element.width == 64 ? kB64 : kB32;
  Registers registers = ptx.readList(operand, word);
  Position extents{role == Role::B ? shape.k : shape.m,
                   role == Role::A ? shape.k : shape.n};
  unsigned packing = word.width / element.width, bands = shape.m / 8;
  if (registers.size() * kLanes * packing !=
          size_t(extents.row) * extents.column ||
      (role != Role::Sum && shape.k % (4 * packing)))
    ptx.refuse();
  auto place = [&](unsigned lane, unsigned i) -> Position {
    unsigned group = lane / 4, member = lane % 4;
    unsigned reg = i / packing, k = packing * member + i % packing;
    if (role == Role::A)
      return {group + 8 * (reg % bands), k + 4 * packing * (reg / bands)};
    if (role == Role::B)
      return {k + 4 * packing * reg, group};
    return {group + 8 * (i / 2 % bands),
            8 * (i / 2 / bands) + 2 * member + i % 2};
  };
  return Fragment(registers, word.width, element, kLanes, extents, place);
}

/// PTX ISA, "Block Scaling for mma.sync". Gives what scales both operands. No
/// witness selects other bytes or threads than the first.
static std::function<void(Warp &, Matrix &, Matrix &)>
readScales(Ptx &ptx, MatrixShape shape) {
  std::optional<unsigned> kind =
      ptx.choose({"kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  std::optional<unsigned> log2Count =
      ptx.choose({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X"});
  std::optional<unsigned> isPower = ptx.choose({"ue4m3", "ue8m0"});
  if (!kind || !log2Count || !isPower || shape.m != 16)
    ptx.refuse();
  Registers selectors = ptx.readList(5);
  selectors.append(ptx.readList(7));
  return [=, ofA = ptx.readList(4).front(),
          ofB = ptx.readList(6).front()](Warp &warp, Matrix &a, Matrix &b) {
    for (Register selector : selectors)
      if (warp.uniform(selector))
        warp.fail("the simulator knows only the scales that selectors of zero "
                  "choose");
    for (unsigned k = 0; k < shape.k; ++k) {
      unsigned shift = 8 * (k / (shape.k >> *log2Count));
      for (unsigned m = 0; m < shape.m; ++m)
        a(m, k) *= decodeScale(warp[ofA][m % 8 * 4 + m / 8] >> shift, *isPower);
      for (unsigned n = 0, lane = 0; n < shape.n; ++n, lane += 4)
        b(k, n) *= decodeScale(warp[ofB][lane] >> shift, *isPower);
    }
  };
}

static void translateMma(Ptx &ptx) {
  MatrixShape shape = getShape(ptx);
  if (!ptx.has("row") || !ptx.has("col") || shape.m > 16 || shape.n != 8)
    ptx.refuse();
  Fragment d = readFragment(ptx, Role::Sum, shape, 0, 0);
  Fragment a = readFragment(ptx, Role::A, shape, 1, 1);
  Fragment b = readFragment(ptx, Role::B, shape, 2, 2);
  Fragment c = readFragment(ptx, Role::Sum, shape, 3, 3);
  auto scale = ptx.has("block_scale") ? readScales(ptx, shape) : nullptr;
  Registers results = ptx.builder.newRegisters(d.registers.size());
  ptx.builder.convergeWholeWarp();
  ptx.builder.emit([=](Warp &warp) {
    Matrix sum = c.gather(warp), rows = a.gather(warp),
           columns = b.gather(warp);
    if (scale)
      scale(warp, rows, columns);
    sum.addProduct(rows, columns);
    d.scatter(warp, sum, results);
  });
  ptx.writeList(0, results, d.registerWidth == 64 ? kB64 : kB32);
}

/// Lane 8m + r gives the address of row r of matrix m, which register m holds.
static void translateMatrixMove(Ptx &ptx, Intent intent) {
  bool loads = intent == Intent::Read, transposes = ptx.has("trans");
  std::optional<unsigned> log2Count = ptx.choose({"x1", "x2", "x4"});
  if (!log2Count || !ptx.has("m8n8") || ptx.getType().width != 16)
    ptx.refuse();
  Registers registers =
      loads ? ptx.builder.newRegisters(1 << *log2Count) : ptx.readList(1);
  if (registers.size() != 1u << *log2Count)
    ptx.refuse();
  ptx.builder.convergeWholeWarp();
  ptx.builder.emit([=, address =
                           ptx.readAddress(loads, getRegion(ptx))](Warp &warp) {
    for (auto [index, reg] : enumerate(registers)) {
      uint16_t matrix[8][8];
      auto at = [&](unsigned lane, unsigned half) -> uint16_t & {
        unsigned row = lane / 4, column = 2 * (lane % 4) + half;
        return transposes ? matrix[column][row] : matrix[row][column];
      };
      for (unsigned lane = 0; !loads && lane < kLanes; ++lane) {
        at(lane, 0) = warp[reg][lane];
        at(lane, 1) = warp[reg][lane] >> 16;
      }
      for (unsigned row = 0; row < 8; ++row) {
        unsigned lane = 8 * index + row;
        Place place = locate(warp, lane, warp[address][lane], 16, 16, intent);
        if (loads)
          load(warp, lane, place, matrix[row]);
        else
          store(warp, lane, place, matrix[row]);
      }
      for (unsigned lane = 0; loads && lane < kLanes; ++lane)
        warp[reg][lane] = at(lane, 0) | uint32_t(at(lane, 1)) << 16;
    }
  });
  if (loads)
    ptx.writeList(0, registers);
}

bool translateMatrix(Ptx &ptx) {
  if (ptx.is("mma"))
    translateMma(ptx);
  else if (ptx.is("ldmatrix"))
    translateMatrixMove(ptx, Intent::Read);
  else if (ptx.is("stmatrix"))
    translateMatrixMove(ptx, Intent::Write);
  else
    return false;
  return true;
}

} // namespace tegula::simulator::nvidia
