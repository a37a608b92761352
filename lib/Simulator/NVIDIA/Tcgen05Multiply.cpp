// `tcgen05.mma`. Forms that no witness uses are refused: sparse and 6-bit
// operands, `.ws`, transposed tf32, and a pair with 128 rows.

#include "Nans.h"
#include "Tcgen05.h"

using namespace llvm;

namespace tegula::simulator::nvidia {
namespace {

using Use = TensorUse::Kind;

enum class Kind : uint8_t { F16, Tf32, I8, F8, MxF8, MxF4, NvF4 };

/// What the instruction's name says.
struct Form {
  Kind kind;
  bool isPair;
  /// How many elements share a scale.
  unsigned group = 0;

  bool isScaled() const { return kind >= Kind::MxF8; }
  bool isPacked() const { return kind >= Kind::MxF4; }
};

std::optional<ElementType> getOperandType(Form form, unsigned code) {
  if (form.kind == Kind::F16 && code < 2)
    return ElementType{16, code ? kBF16 : kF16};
  if (form.kind == Kind::Tf32 && code == 2)
    return ElementType{32, kTF32};
  if (form.kind == Kind::I8 && code < 2)
    return ElementType{.width = 8, .isSigned = code == 1};
  if (form.kind >= Kind::F8 && code == (form.isPacked() ? 1 : 5))
    return ElementType{4, kE2M1};
  if (form.kind >= Kind::F8 && !form.isPacked() && code < 2)
    return ElementType{8, code ? kE5M2 : kE4M3};
  return std::nullopt;
}

/// PTX ISA, "Instruction descriptor".
struct Description {
  Description(Warp &warp, Form form, uint32_t bits);

  unsigned m, n, k;
  ElementType accumulator{32, kF32};
  /// Of A, then of B.
  std::array<SharedMatrix::Format, 2> formats{
      {{ElementType{8}, true}, {ElementType{8}, true}}};
  std::array<unsigned, 2> scaleBytes = {};
  bool areScalesPowers = false;
  double sign;
};

Description::Description(Warp &warp, Form form, uint32_t bits) {
  uint32_t known = 0;
  auto field = [&](unsigned first, unsigned width) {
    known |= lowBits(width) << first;
    return unsigned(bits >> first & lowBits(width));
  };
  auto require = [&](bool holds, StringRef what) {
    if (!holds)
      warp.fail(formatv("the instruction descriptor {0:x} of this "
                        "`tcgen05.mma` has {1}",
                        bits, what));
  };
  n = 8 * field(17, 6);
  m = 16 * field(24, 5);
  sign = field(13, 1) == field(14, 1) ? 1 : -1;
  for (auto [i, format] : enumerate(formats)) {
    std::optional<ElementType> type = getOperandType(form, field(7 + 3 * i, 3));
    require(type.has_value(), "a type that its kind does not take");
    format = {*type, !field(15 + i, 1)};
    if (!form.isPacked())
      format.elementsInPiece = std::min(format.elementsInPiece, 16u);
    require(format.isKMajor || type->width == 8 || type->width == 16,
            "an operand that cannot be transposed");
  }
  k = formats[0].getDepth();
  require(form.kind != Kind::F16 ||
              formats[0].element.format == formats[1].element.format,
          "operands of different types");

  if (form.isScaled()) {
    scaleBytes = {field(29, 2), field(4, 2)};
    areScalesPowers = field(23, 1);
    require(areScalesPowers || (form.kind == Kind::NvF4 && form.group == 16),
            "a type of scale that its kind does not take");
    for (unsigned byte : scaleBytes)
      require(byte % (k / form.group) == 0, "scales that straddle a column");
  } else {
    unsigned code = field(4, 2);
    bool takesHalves =
        form.kind == Kind::F8 || formats[0].element.format == kF16;
    require(form.kind == Kind::I8 ? code == 2
                                  : code == 1 || (code == 0 && takesHalves),
            "an accumulator that its kind does not take");
    if (code != 1)
      accumulator =
          code ? ElementType{.width = 32, .saturates = field(3, 1) != 0}
               : ElementType{16, kF16};
  }

  unsigned step = form.isPair ? 16 : 8;
  if ((form.kind == Kind::I8 && n > 32) ||
      (!formats[1].isKMajor && formats[1].element.width == 8))
    step *= 2;
  require(form.isPair ? m == 256 : m == 128 || (m == 64 && !form.isScaled()),
          "a number of rows that the simulator does not know");
  require(n && n <= 256 && n % step == 0, "an illegal number of columns");
  require(!(bits & ~known), "bits that are reserved, or not simulated");
}

/// One thread's operands.
struct Operands {
  TensorAddress accumulator;
  uint64_t a, b;
  bool isAInTensorMemory, accumulates;
  std::array<TensorAddress, 2> scales;
};

/// The part of a product that one block computes.
class Product {
public:
  Product(Warp &warp, Block &block, Form form, const Description &description,
          const Operands &operands, Epoch end)
      : warp(warp), block(block), memory(block.get<TensorMemory>()), form(form),
        description(description), operands(operands), end(end),
        rows(description.m >> form.isPair) {}

  void run(Matrix b, uint64_t key) {
    Matrix a = readA();
    if (form.isScaled()) {
      scale(0, rows, [&](unsigned m, unsigned k) { return &a(m, k); });
      scale(1, description.n, [&](unsigned n, unsigned k) { return &b(k, n); });
    }
    TensorAddress first = operands.accumulator;
    useRows({Use::Accumulator, end, key}, first, description.n);
    ElementType type = description.accumulator;
    auto forEachElement = [&](auto visit) {
      for (unsigned m = 0; m < rows; ++m)
        for (unsigned n = 0; n < description.n; ++n)
          visit(m, n, memory.at(getLane(first, m), first.column + n));
    };
    Matrix sum(rows, description.n);
    if (operands.accumulates)
      forEachElement([&](unsigned m, unsigned n, uint32_t word) {
        sum(m, n) = type.decode(word);
      });
    sum.addProduct(a, b, description.sign);
    bool tracesNans = warp.launch.options.checkNans && type.format;
    forEachElement([&](unsigned m, unsigned n, uint32_t &word) {
      word = type.encode(sum(m, n));
      if (tracesNans)
        word = traceNanOfProduct(warp, warp.firstLane(), word, *type.format,
                                 sum(m, n));
    });
  }

private:
  /// With 64 rows, each quarter of the lanes holds 16.
  unsigned getLane(TensorAddress first, unsigned row) const {
    return first.lane + (rows == 64 ? row / 16 * 32 + row % 16 : row);
  }

  void useRows(const TensorUse &use, TensorAddress first, unsigned columns) {
    for (unsigned row = 0; row < rows; row += TensorMemory::kBand)
      memory.use(warp, use, {getLane(first, row), first.column},
                 TensorMemory::kBand, columns);
  }

  Matrix readA() {
    Matrix a(rows, description.k);
    SharedMatrix::Format format = description.formats[0];
    if (!operands.isAInTensorMemory) {
      decodeDescriptor(warp, block, operands.a, end)
          .read(format, 0, rows,
                [&](unsigned m, unsigned k, double x) { a(m, k) = x; });
      return a;
    }
    TensorAddress first = TensorAddress::decode(operands.a);
    unsigned width = format.element.width;
    if (!format.isKMajor || width < 8 ||
        first.lane != operands.accumulator.lane)
      warp.fail("an operand in tensor memory must run along K, have whole "
                "bytes, and lie in the lanes of the accumulator");
    useRows({Use::Operand, end}, first, kDepthBytes / 4);
    for (unsigned m = 0; m < rows; ++m)
      for (unsigned k = 0, bit = 0; k < description.k; ++k, bit += width)
        a(m, k) = format.element.decode(
            memory.at(getLane(first, m), first.column + bit / 32) >> bit % 32);
    return a;
  }

  /// Scales `count` rows of A or columns of B.
  void scale(unsigned operand, unsigned count,
             function_ref<double *(unsigned, unsigned)> find) {
    TensorAddress first = operands.scales[operand];
    memory.use(warp, {Use::Operand, end}, first, TensorMemory::kLanes,
               divideCeil(count, 32));
    for (unsigned i = 0; i < count; ++i) {
      unsigned column = first.column + i / 32;
      uint32_t word = memory.at(i % 32, column);
      for (unsigned lane = i % 32; lane < TensorMemory::kLanes; lane += 32)
        if (memory.at(lane, column) != word)
          warp.fail("the quarters of tensor memory hold different scales");
      for (unsigned k = 0; k < description.k; ++k) {
        unsigned byte = description.scaleBytes[operand] + k / form.group;
        *find(i, k) *=
            decodeScale(word >> 8 * byte, description.areScalesPowers);
      }
    }
  }

  Warp &warp;
  Block &block;
  TensorMemory &memory;
  Form form;
  const Description &description;
  const Operands &operands;
  Epoch end;
  unsigned rows;
};

void multiply(Warp &warp, unsigned lane, Form form, uint32_t bits,
              const Operands &operands) {
  Description description(warp, form, bits);
  SmallVector<Block *, 2> blocks = getBlocks(warp, form.isPair);
  if (blocks[0] != &warp.block)
    warp.fail("the odd block of a pair issues a product");
  Epoch end = warp.get<TensorQueues>().getProducts(lane).issue(warp);
  // Each block holds its share of the columns.
  Matrix b(description.k, description.n);
  unsigned share = description.n / blocks.size();
  for (auto [index, block] : enumerate(blocks))
    decodeDescriptor(warp, *block, operands.b, end)
        .read(description.formats[1], 0, share,
              [&, first = index * share](unsigned n, unsigned k, double x) {
                b(k, first + n) = x;
              });
  uint64_t key =
      hash_combine(operands.accumulator.lane, operands.accumulator.column,
                   description.m, description.n, form.kind);
  for (Block *block : blocks)
    Product(warp, *block, form, description, operands, end).run(b, key);
}

Form readForm(Ptx &ptx) {
  std::optional<unsigned> kind =
      ptx.choose({"kind::f16", "kind::tf32", "kind::i8", "kind::f8f6f4",
                  "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  if (!kind)
    ptx.refuse();
  Form form = {Kind(*kind), isForPair(ptx)};
  if (!form.isScaled())
    return form;
  if (!ptx.has("block_scale"))
    ptx.refuse();
  form.group =
      form.kind == Kind::NvF4 && ptx.choose({"block16", "scale_vec::4X"}) ? 16
                                                                          : 32;
  if (form.group == 32)
    ptx.choose(
        {"block32", form.isPacked() ? "scale_vec::2X" : "scale_vec::1X"});
  return form;
}

} // namespace

void translateTensorMultiply(Ptx &ptx) {
  Builder &builder = ptx.builder;
  Form form = readForm(ptx);
  // A list may name lanes that are not to be written.
  unsigned last = ptx.size() - 1;
  bool hasList = !form.isScaled() && last == 5;
  for (Register mask : hasList ? ptx.readList(4) : Registers())
    builder.emit([=](Warp &warp) {
      if (warp.uniform(mask))
        warp.fail("the simulator cannot leave lanes out of a product");
    });
  if (last != (form.isScaled() ? 6u : 4u + hasList))
    ptx.refuse();

  bool isAInTensorMemory = ptx[1].kind == PtxOperand::Kind::Address;
  Register a =
      isAInTensorMemory ? readTensorAddress(ptx, 1) : ptx.read(1, kB64);
  Register d = readTensorAddress(ptx, 0);
  Registers scales = {d, d};
  if (form.isScaled())
    scales = {readTensorAddress(ptx, 4), readTensorAddress(ptx, 5)};
  builder.emit([=, b = ptx.read(2, kB64), description = ptx.read(3),
                accumulates = ptx.read(last, kPredicate)](Warp &warp) {
    for (unsigned lane : warp.lanes()) {
      auto at = [&](Register reg) {
        return TensorAddress::decode(warp[reg][lane]);
      };
      multiply(warp, lane, form, warp[description][lane],
               {.accumulator = at(d),
                .a = warp[a][lane],
                .b = warp[b][lane],
                .isAInTensorMemory = isAInTensorMemory,
                .accumulates = warp[accumulates][lane] != 0,
                .scales = {at(scales[0]), at(scales[1])}});
    }
  });
}

} // namespace tegula::simulator::nvidia
