// MFMA on CDNA and WMMA on RDNA.

#include "Intrinsics.h"
#include "Matrix.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

namespace tegula::simulator::amd {

static ElementType getElementType(const Call &call, StringRef name) {
  auto type = StringSwitch<std::optional<ElementType>>(name)
                  .Case("f64", ElementType{64, kF64})
                  .Case("f32", ElementType{32, kF32})
                  .Case("xf32", ElementType{32, kTF32})
                  .Case("f16", ElementType{16, kF16})
                  .Case("bf16", ElementType{16, kBF16})
                  .Case("fp8", ElementType{8, call.chip.fp8})
                  .Case("bf8", ElementType{8, call.chip.bf8})
                  .Case("i32", ElementType{32})
                  .Cases({"i8", "iu8"}, ElementType{8})
                  .Default(std::nullopt);
  if (!type)
    call.refuse();
  return *type;
}

namespace {

/// The instruction multiplies `side` x `depth` by `depth` x `side`. A lane's
/// number modulo `side` is its row of A, and its column of B and of the sum.
struct Shape {
  unsigned side, depth;
  const ChipTraits &chip;

  unsigned getOperandCount() const {
    return chip.generation == 11 ? depth : side * depth / chip.lanes;
  }

  unsigned getDepthIndex(unsigned lane, unsigned j, ElementType type) const {
    if (chip.generation == 11)
      return j;
    if (chip.generation == 12 && type.width == 16)
      return 8 * (j / 4) + 4 * (lane / side) + j % 4;
    // No run along K is longer than 16 bytes.
    unsigned run = std::min(getOperandCount(), 128 / type.width);
    return j / run * run * (chip.lanes / side) + run * (lane / side) + j % run;
  }

  unsigned getSumRow(unsigned lane, unsigned i, ElementType type) const {
    unsigned group = lane / side, groups = chip.lanes / side;
    if (chip.generation == 11 || type.width == 64)
      return groups * i + group;
    if (chip.generation == 12)
      return 8 * group + i;
    return 4 * groups * (i / 4) + 4 * group + i % 4;
  }
};

struct Operand {
  unsigned argument;
  ElementType type;
  /// A lane's scale covers 32 elements of its row, which it need not hold.
  std::optional<Register> scales = std::nullopt;
  unsigned scaleByte = 0;

  double getScale(Warp &warp, unsigned side, unsigned row, unsigned k) const {
    return decodeScale(warp[*scales][k / 32 * side + row] >> 8 * scaleByte,
                       /*isPower=*/true);
  }
};

} // namespace

static Registers multiply(const Call &call, Shape shape, Operand left,
                          Operand right, Operand addend) {
  Translator &translator = call.translator;
  auto describe = [&](Operand operand, unsigned count, Position extents,
                      Fragment::Placement placement) {
    Registers registers = call.get(operand.argument);
    unsigned width = translator.getWidth(call.getType(operand.argument));
    if (registers.size() * width != count * operand.type.width)
      call.refuse();
    return Fragment(registers, width, operand.type, call.chip.lanes, extents,
                    placement);
  };
  unsigned side = shape.side, depth = shape.depth;
  unsigned count = shape.getOperandCount();
  Fragment a =
      describe(left, count, {side, depth}, [&](unsigned lane, unsigned j) {
        return Position{lane % side, shape.getDepthIndex(lane, j, left.type)};
      });
  Fragment b =
      describe(right, count, {depth, side}, [&](unsigned lane, unsigned j) {
        return Position{shape.getDepthIndex(lane, j, right.type), lane % side};
      });
  Fragment c = describe(addend, side * side / call.chip.lanes, {side, side},
                        [&](unsigned lane, unsigned i) {
                          return Position{shape.getSumRow(lane, i, addend.type),
                                          lane % side};
                        });
  Registers results = translator.newRegisters(c.registers.size());
  translator.convergeWholeWarp();
  translator.emit([=, isRepeated = call.chip.generation == 11](Warp &warp) {
    for (Register reg : concat<const Register>(a.registers, b.registers))
      if (isRepeated && !std::equal(warp[reg], warp[reg] + 16, warp[reg] + 16))
        warp.fail("the halves of a wave give WMMA different operands");
    Matrix rows = a.gather(warp), columns = b.gather(warp);
    for (unsigned i = 0; left.scales && i < side; ++i) {
      for (unsigned k = 0; k < depth; ++k) {
        rows(i, k) *= left.getScale(warp, side, i, k);
        columns(k, i) *= right.getScale(warp, side, i, k);
      }
    }
    Matrix sum = c.gather(warp);
    sum.addProduct(rows, columns);
    c.scatter(warp, sum, results);
  });
  return results;
}

static Registers translateScaled(const Call &call, unsigned side) {
  // Only a constant zero on both sides selects the instruction without scales.
  bool isScaled = call.translator.getConstant(call[6]) != 0 ||
                  call.translator.getConstant(call[8]) != 0;
  auto getOperand = [&](unsigned i) {
    uint64_t format = call.getConstant(3 + i);
    // No witness has 6-bit operands.
    if (!call.chip.isCdna4 || !is_contained({0u, 1u, 4u}, format))
      call.refuse();
    return Operand{i,
                   format == 4 ? ElementType{4, kE2M1}
                               : ElementType{8, format ? kE5M2 : kE4M3},
                   isScaled ? std::optional(call[6 + 2 * i]) : std::nullopt,
                   unsigned(call.getConstant(5 + 2 * i) & 3)};
  };
  return multiply(call, {side, 2048 / side, call.chip}, getOperand(0),
                  getOperand(1), {2, {32, kF32}});
}

std::optional<Registers> translateMatrix(const Call &call) {
  if (call.name == "mfma.scale.f32.32x32x64.f8f6f4")
    return translateScaled(call, 32);
  if (call.name == "mfma.scale.f32.16x16x128.f8f6f4")
    return translateScaled(call, 16);
  static const Regex pattern("^(mfma|wmma)\\.([fi](32|64))\\.(16|32)x(16|32)x"
                             "([0-9]+)\\.?([a-z0-9]+)(\\.(fp8|bf8)|\\.1k)?$");
  SmallVector<StringRef> groups;
  if (!pattern.match(call.name, &groups))
    return std::nullopt;
  Shape shape{0, 0, call.chip};
  to_integer(groups[4], shape.side);
  to_integer(groups[6], shape.depth);
  Operand a = {0, getElementType(call, groups[7])};
  Operand b = {1, groups[9].empty() ? a.type : getElementType(call, groups[9])};
  Operand c = {2, getElementType(call, groups[2])};
  if ((groups[1] == "mfma") != (call.chip.generation == 9))
    call.refuse();
  if (groups[7] == "iu8") {
    std::tie(a.argument, b.argument, c.argument) = std::tuple(1, 3, 4);
    a.type.isSigned = call.getConstant(0);
    b.type.isSigned = call.getConstant(2);
    c.type.saturates = call.getConstant(5);
  } else {
    // The rest broadcast between blocks and lanes.
    for (unsigned i = 3; i < call.instruction.arg_size(); ++i)
      if (call.getConstant(i))
        call.refuse();
  }
  return multiply(call, shape, a, b, c);
}

} // namespace tegula::simulator::amd
