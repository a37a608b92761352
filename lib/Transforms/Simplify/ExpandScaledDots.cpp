// Removes each `tile.decode`. A dot of two decoded tiles takes their sources
// and scales instead, if the chip has an instruction for that. Any other is
// spelt as arithmetic on bits.

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_EXPANDSCALEDDOTS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

constexpr int64_t kExponentOfOne = 127, kExponentOfNan = 255;

namespace {
/// Builds elementwise ops, whose second operands may be numbers.
class TileBuilder : public ImplicitLocOpBuilder {
public:
  explicit TileBuilder(Operation *before)
      : ImplicitLocOpBuilder(before->getLoc(), before) {}

  Value splat(Type tile, double number) {
    Type element = getElementTypeOrSelf(tile);
    TypedAttr value = element.isInteger()
                          ? TypedAttr(getIntegerAttr(element, int64_t(number)))
                          : getFloatAttr(element, number);
    return arith::ConstantOp::create(
        *this, SplatElementsAttr::get(cast<ShapedType>(tile), value));
  }
  template <typename Op>
  Value apply(Value tile, double number) {
    return Op::create(*this, tile, splat(tile.getType(), number));
  }
  template <typename Op>
  Value convert(Value tile, Type element) {
    if (getElementTypeOrSelf(tile) == element)
      return tile;
    return Op::create(*this, tile::withElement(tile.getType(), element), tile);
  }
  Value convertFloats(Value tile, Type element) {
    unsigned from = tile::getElementBits(tile.getType()),
             to = element.getIntOrFloatBitWidth();
    if (from == to && getElementTypeOrSelf(tile) != element)
      return convertFloats(convertFloats(tile, getF32Type()), element);
    return from < to ? convert<arith::ExtFOp>(tile, element)
                     : convert<arith::TruncFOp>(tile, element);
  }
  template <typename Op>
  Value shape(Value tile, ArrayRef<int64_t> extents) {
    return createOrFold<Op>(
        cast<RankedTensorType>(tile.getType()).clone(extents), tile);
  }
  /// Repeats each element along a new last axis, to make so many in all.
  Value spread(Value tile, int64_t elements) {
    SmallVector<int64_t> groups(tile::getShape(tile.getType())),
        column = groups;
    groups.push_back(elements / llvm::product_of(column));
    column.push_back(1);
    return shape<tile::BroadcastOp>(shape<tile::ReshapeOp>(tile, column),
                                    groups);
  }
  /// Swaps the last two axes.
  Value transpose(Value tile) {
    SmallVector<int64_t> extents(tile::getShape(tile.getType()));
    auto order = llvm::to_vector(llvm::seq<int64_t>(extents.size()));
    std::swap(extents.end()[-2], extents.back());
    std::swap(order.end()[-2], order.back());
    return createOrFold<tile::TransposeOp>(
        cast<RankedTensorType>(tile.getType()).clone(extents), tile, order);
  }
};
} // namespace

//===----------------------------------------------------------------------===//
// Decoding
//===----------------------------------------------------------------------===//

static Value splitWords(TileBuilder &b, Value words, RankedTensorType type) {
  Value low = b.convert<arith::TruncIOp>(words, b.getI16Type());
  Value high = b.convert<arith::TruncIOp>(b.apply<arith::ShRUIOp>(words, 16),
                                          b.getI16Type());
  SmallVector<int64_t> pairs(tile::getShape(words.getType()));
  pairs.push_back(2);
  Value halves = b.shape<tile::ReshapeOp>(
      tile::JoinOp::create(b, RankedTensorType::get(pairs, b.getI16Type()), low,
                           high),
      type.getShape());
  return b.convert<arith::BitcastOp>(halves, type.getElementType());
}

/// Both numbers of a byte are put in place at once, in the halves of a word. In
/// a float's lowest exponent bits, they are their values times a power of two.
static Value decodePairs(TileBuilder &b, Value packed, RankedTensorType type) {
  auto element = cast<FloatType>(type.getElementType());
  Value both = b.apply<arith::MulIOp>(
      b.convert<arith::ExtUIOp>(packed, b.getI32Type()), 0x1001);
  Value magnitudes = b.apply<arith::ShLIOp>(
      b.apply<arith::AndIOp>(both, 0x70007), element.getFPMantissaWidth() - 2);
  Value signs =
      b.apply<arith::ShLIOp>(b.apply<arith::AndIOp>(both, 0x80008), 12);
  return b.apply<arith::MulFOp>(
      splitWords(b, arith::OrIOp::create(b, magnitudes, signs), type),
      std::ldexp(1,
                 -APFloat::semanticsMinExponent(element.getFloatSemantics())));
}

/// The same by an instruction, which also applies `exponents` unless null.
static Value convertPairs(TileBuilder &b, Value packed, Value exponents,
                          RankedTensorType type) {
  auto bytes = cast<RankedTensorType>(packed.getType());
  Value powers = b.splat(bytes.clone(b.getF32Type()), 1);
  if (exponents) {
    Value bits = b.apply<arith::ShLIOp>(
        b.convert<arith::ExtUIOp>(exponents, b.getI32Type()), 23);
    powers = b.shape<tile::ReshapeOp>(
        b.spread(b.convert<arith::BitcastOp>(bits, b.getF32Type()),
                 bytes.getNumElements()),
        bytes.getShape());
  }
  StringRef name =
      type.getElementType().isF16() ? "decode_pair_f16" : "decode_pair_bf16";
  return splitWords(b,
                    tile::CallOp::create(b, bytes.clone(b.getI32Type()), name,
                                         ValueRange{packed, powers}, nullptr,
                                         /*pure=*/true),
                    type);
}

/// Whether the values are NVFP4's. Both 16-bit floats hold them exactly.
static bool isNvfp4(tile::DecodeOp op) {
  return op && getElementTypeOrSelf(op.getSource()).isInteger() &&
         op.getScales() &&
         isa<Float8E4M3FNType>(getElementTypeOrSelf(op.getScales()));
}

static Value decodeScales(TileBuilder &b, tile::DecodeOp op, FloatType wide) {
  if (!getElementTypeOrSelf(op.getScales()).isInteger())
    return b.convertFloats(op.getScales(), wide);
  Value exponents = b.convert<arith::ExtUIOp>(op.getScales(), b.getI32Type());
  double one = 1 << (wide.getFPMantissaWidth() - 1);
  // The smallest is a subnormal number.
  Value bits =
      b.apply<arith::MaxSIOp>(b.apply<arith::MulIOp>(exponents, one), one / 2);
  if (!op.getFast()) {
    Value isNan =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, exponents,
                              b.splat(exponents.getType(), kExponentOfNan));
    bits = arith::SelectOp::create(
        b, isNan, b.splat(bits.getType(), (kExponentOfNan + 0.5) * one), bits);
  }
  return b.convert<arith::BitcastOp>(
      b.convert<arith::TruncIOp>(bits, b.getIntegerType(wide.getWidth())),
      wide);
}

static Value expand(tile::DecodeOp op, const Chip &chip) {
  TileBuilder b(op);
  Type element = op.getType().getElementType();
  Value values = op.getSource();
  if (getElementTypeOrSelf(values).isInteger()) {
    if (chip.decodesPairs && op.getScales() &&
        getElementTypeOrSelf(op.getScales()).isInteger() &&
        op.getScales().getType().getNumElements() <
            op.getType().getNumElements())
      return convertPairs(b, values, op.getScales(), op.getType());
    values = chip.decodesPairs ? convertPairs(b, values, nullptr, op.getType())
                               : decodePairs(b, values, op.getType());
  }
  if (!op.getScales())
    return b.convertFloats(values, element);

  // Where the result's type holds both exactly, its own product rounds alike,
  // and comes two at a time.
  RankedTensorType scales = op.getScales().getType();
  FloatType wide =
      (element.isBF16() && scales.getElementTypeBitWidth() == 8) || isNvfp4(op)
          ? cast<FloatType>(element)
          : b.getF32Type();
  values = b.convertFloats(values, wide);
  Value factors =
      b.spread(decodeScales(b, op, wide), op.getType().getNumElements());
  values = b.shape<tile::ReshapeOp>(values, tile::getShape(factors.getType()));
  return b.convertFloats(
      b.shape<tile::ReshapeOp>(arith::MulFOp::create(b, values, factors),
                               op.getType().getShape()),
      element);
}

//===----------------------------------------------------------------------===//
// Dots
//===----------------------------------------------------------------------===//

/// What makes the transpose of the right operand, if that is decoded.
static tile::DecodeOp findRightDecode(tile::DotOp dot) {
  auto turn = dot.getRhs().getDefiningOp<tile::TransposeOp>();
  int64_t rank = dot.getType().getRank();
  return turn && turn.getOrder().take_back(2) ==
                     ArrayRef<int64_t>{rank - 1, rank - 2}
             ? turn.getSource().getDefiningOp<tile::DecodeOp>()
             : nullptr;
}

/// Gives the dot that takes both operands undecoded, if the chip has one.
static Value tryScaledDot(tile::DotOp dot, tile::DecodeOp left,
                          tile::DecodeOp right, const Settings &settings) {
  constexpr int64_t kUsualGroup = 32;
  Type lhs = left.getSource().getType().getElementType(),
       rhs = right.getSource().getType().getElementType();
  if (dot.getType().getRank() != 2 || lhs.isInteger() != rhs.isInteger())
    return nullptr;

  // The ops are built aside, and kept only if they have an instruction.
  Block aside;
  TileBuilder b(dot);
  b.setInsertionPointToEnd(&aside);
  Value given = left.getScales() ? left.getScales() : right.getScales();
  Type element = given ? getElementTypeOrSelf(given) : b.getI8Type();
  int64_t groups =
      given ? tile::getShape(given.getType()).back()
            : llvm::divideCeil(left.getType().getDimSize(1), kUsualGroup);
  auto getScales = [&](tile::DecodeOp op) -> Value {
    if (op.getScales())
      return op.getScales();
    return b.splat(
        RankedTensorType::get({op.getType().getDimSize(0), groups}, element),
        element.isInteger() ? kExponentOfOne : 1);
  };
  SmallVector<Value> scales = {getScales(left), getScales(right)};
  auto scaled = tile::DotOp::create(b, dot.getType(), left.getSource(),
                                    b.transpose(right.getSource()),
                                    dot.getAddend(), scales);
  if (llvm::none_of(listInstructions(scaled, settings.getChip()),
                    [&](const MatrixInstruction *row) {
                      return 1U << row->c.warps.size() <=
                             settings.getWarps(dot);
                    }))
    return nullptr;
  dot->getBlock()->getOperations().splice(dot->getIterator(),
                                          aside.getOperations());
  return scaled;
}

/// Says so if the chip could have scaled such operands in its product.
static void remarkOnDecoding(tile::DotOp dot, tile::DecodeOp left,
                             tile::DecodeOp right, const Chip &chip) {
  auto isNarrow = [](tile::DecodeOp op) {
    return tile::getElementBits(op.getSource().getType()) == 8;
  };
  auto hasScales = [](const MatrixInstruction &row) {
    return row.scales.group != 0;
  };
  if (isNarrow(left) && isNarrow(right) &&
      llvm::any_of(chip.matrixInstructions, hasScales))
    remarkOn(dot,
             "this dot does not use a block-scaled instruction: none takes "
             "these formats, scales and tiles",
             "give both operands 4 bits, or both 8, with a scale for every 32 "
             "along K, in tiles such as 128 x 128 x 128 on 4 warps or more");
}

static int64_t countSteps(Value decoded) {
  auto op = decoded.getDefiningOp<tile::DecodeOp>();
  if (!op)
    return 0;
  return op.getType().getNumElements() *
         (bool(op.getScales()) + (op.getSource().getType() != op.getType()));
}

static void rewrite(tile::DotOp dot, const Settings &settings) {
  auto left = dot.getLhs().getDefiningOp<tile::DecodeOp>();
  tile::DecodeOp right = findRightDecode(dot);
  if (!right || !dot.getScales().empty())
    return;
  Value result = left ? tryScaledDot(dot, left, right, settings) : nullptr;
  if (left && !result)
    remarkOnDecoding(dot, left, right, settings.getChip());
  // These chips multiply only `f16` in pairs.
  if (!result && settings.getChip().decodesPairs && isNvfp4(left) &&
      isNvfp4(right) && left->hasOneUse() && right->hasOneUse() &&
      dot.getRhs().hasOneUse())
    for (Value tile : std::array<Value, 3>{left, right, dot.getRhs()})
      tile.setType(tile::withElement(tile.getType(),
                                     Float16Type::get(dot.getContext())));
  // Matrix units take only their left operand from registers, so that is the
  // side for the one which takes more decoding.
  if (!result && countSteps(right) > countSteps(dot.getLhs())) {
    TileBuilder b(dot);
    Value lhs = b.transpose(dot.getRhs()), rhs = b.transpose(dot.getLhs());
    Value addend = b.transpose(dot.getAddend());
    result = b.transpose(tile::DotOp::create(b, addend.getType(), lhs, rhs,
                                             addend, ValueRange()));
  }
  if (result)
    IRRewriter(dot).replaceOp(dot, result);
}

namespace {
struct ExpandScaledDotsPass
    : tegula::impl::ExpandScaledDotsBase<ExpandScaledDotsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    kernel.walk([&](tile::DotOp dot) { rewrite(dot, settings); });
    kernel.walk([&](tile::DecodeOp op) {
      IRRewriter(op).replaceOp(op, expand(op, settings.getChip()));
    });
  }
};
} // namespace
