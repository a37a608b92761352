// Casts to floats. Where a chip has no instruction for an 8-bit format or
// for rounding towards zero, the bits are worked out by hand.

#include "Ops.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/KnownBits.h"

#include <cmath>

using namespace llvm;
using namespace llvm::PatternMatch;
using namespace tegula;
using namespace tegula::lowering;

constexpr int kSingleMantissaBits = 23;
constexpr int kSingleBias = 127;

namespace {
/// An 8-bit float.
struct Format {
  explicit Format(mlir::Type type)
      : semantics(cast<mlir::FloatType>(type).getFloatSemantics()),
        mantissaBits(APFloat::semanticsPrecision(semantics) - 1),
        bias(1 - APFloat::semanticsMinExponent(semantics)),
        largest(encode(APFloat::getLargest(semantics))),
        nan(encode(APFloat::getNaN(semantics))) {}

  static uint32_t encode(const APFloat &value) {
    return value.bitcastToAPInt().getZExtValue();
  }
  /// Some formats spend the pattern of negative zero on NaN.
  bool lacksNegativeZero() const { return nan == 0x80; }

  const fltSemantics &semantics;
  int mantissaBits, bias;
  uint32_t largest, nan;
};
} // namespace

static Value *makeSingle(IRBuilderBase &ir, double value) {
  return ConstantFP::get(ir.getFloatTy(), value);
}

static Value *decode(IRBuilderBase &ir, Value *byte, const Format &format) {
  Value *bits = ir.CreateZExt(byte, ir.getInt32Ty());
  Value *size = ir.CreateAnd(bits, 0x7F);
  // The same fields in a single differ by the bias alone, subnormals included.
  Value *value = ir.CreateFMul(
      ir.CreateBitCast(
          ir.CreateShl(size, kSingleMantissaBits - format.mantissaBits),
          ir.getFloatTy()),
      makeSingle(ir, std::ldexp(1, kSingleBias - format.bias)));
  uint32_t lastNumber = format.largest;
  if (APFloat::semanticsHasInf(format.semantics))
    value = ir.CreateSelect(ir.CreateICmpEQ(size, ir.getInt32(++lastNumber)),
                            ConstantFP::getInfinity(ir.getFloatTy()), value);
  value =
      ir.CreateSelect(ir.CreateICmpEQ(size, bits), value, ir.CreateFNeg(value));
  Value *isNan = format.lacksNegativeZero()
                     ? ir.CreateICmpEQ(bits, ir.getInt32(format.nan))
                     : ir.CreateICmpUGT(size, ir.getInt32(lastNumber));
  return ir.CreateSelect(isNan, ConstantFP::getNaN(ir.getFloatTy()), value);
}

static Value *encode(IRBuilderBase &ir, Value *single, const Format &format,
                     bool towardZero) {
  Value *bits = ir.CreateBitCast(single, ir.getInt32Ty());
  Value *size = ir.CreateAnd(bits, INT32_MAX);
  int dropped = kSingleMantissaBits - format.mantissaBits;
  Value *normal = ir.CreateSub(
      size, ir.getInt32((kSingleBias - format.bias) << kSingleMantissaBits));
  if (!towardZero)
    normal = ir.CreateAdd(
        ir.CreateAdd(normal, ir.getInt32((1 << (dropped - 1)) - 1)),
        ir.CreateAnd(ir.CreateLShr(normal, dropped), 1));
  normal =
      ir.CreateBinaryIntrinsic(Intrinsic::umin, ir.CreateLShr(normal, dropped),
                               ir.getInt32(format.largest));

  // A subnormal is a count of the smallest step.
  Value *magnitude = ir.CreateBitCast(size, ir.getFloatTy());
  Value *steps = ir.CreateFMul(
      magnitude,
      makeSingle(ir, std::ldexp(1, format.bias - 1 + format.mantissaBits)));
  if (!towardZero)
    steps = ir.CreateUnaryIntrinsic(Intrinsic::roundeven, steps);
  Value *code = ir.CreateSelect(
      ir.CreateFCmpOLT(magnitude,
                       makeSingle(ir, std::ldexp(1, 1 - format.bias))),
      ir.CreateFPToUI(steps, ir.getInt32Ty()), normal);

  Value *withSign =
      ir.CreateOr(code, ir.CreateAnd(ir.CreateLShr(bits, 24), 0x80));
  if (format.lacksNegativeZero())
    withSign = ir.CreateSelect(ir.CreateIsNull(code), code, withSign);
  return ir.CreateTrunc(ir.CreateSelect(ir.CreateFCmpUNO(single, single),
                                        ir.getInt32(format.nan), withSign),
                        ir.getInt8Ty());
}

/// Rounds to nearest, and steps back if that went outwards.
static Value *truncate(IRBuilderBase &ir, Value *value, Type *type) {
  auto getSize = [&](Value *x) {
    return ir.CreateUnaryIntrinsic(Intrinsic::fabs, x);
  };
  Value *nearest = ir.CreateFPTrunc(value, type);
  Value *grew = ir.CreateFCmpOGT(
      getSize(ir.CreateFPExt(nearest, value->getType())), getSize(value));
  Type *word = ir.getIntNTy(type->getScalarSizeInBits());
  return ir.CreateBitCast(
      ir.CreateSub(ir.CreateBitCast(nearest, word), ir.CreateZExt(grew, word)),
      type);
}

Values lowering::castFloats(Emitter &e, ValueList pair, mlir::Type from,
                            mlir::Type to, bool towardZero) {
  IRBuilderBase &ir = e.ir;
  Type *type = e.getType(to);
  if (!towardZero && from.isF32() && to.isFloat(16))
    return unpackVector(ir, ir.CreateFPTrunc(packVector(ir, pair),
                                             FixedVectorType::get(type, 2)));
  // Either half of a word becomes a float32 by one instruction.
  Value *both = nullptr;
  if (from.isBF16() && to.isF32() &&
      match(pair[0], m_ExtractElt(m_Value(both), m_Zero())) &&
      match(pair[1], m_ExtractElt(m_Specific(both), m_One())) &&
      both->getType()->getPrimitiveSizeInBits() == 32) {
    Value *word = ir.CreateBitCast(both, ir.getInt32Ty());
    return {ir.CreateBitCast(ir.CreateShl(word, 16), type),
            ir.CreateBitCast(ir.CreateAnd(word, 0xffff0000), type)};
  }
  if (Values native = e.isa->convertPair(pair, from, to, towardZero);
      !native.empty())
    return native;

  return map_to_vector<4>(pair, [&](Value *value) {
    if (from.isFloat(8))
      return ir.CreateFPCast(decode(ir, value, Format(from)), type);
    if (!to.isFloat(8))
      return towardZero ? truncate(ir, value, type)
                        : ir.CreateFPCast(value, type);
    value = towardZero && from.isF64()
                ? truncate(ir, value, ir.getFloatTy())
                : ir.CreateFPCast(value, ir.getFloatTy());
    return encode(ir, value, Format(to), towardZero);
  });
}

/// What `value` is cut from: its low `bits` are the same, but not the others.
static Value *findField(Value *value, unsigned bits) {
  Value *source = nullptr;
  const APInt *mask = nullptr;
  if (match(value, m_And(m_Value(source), m_APInt(mask)))
          ? mask->countr_one() >= bits
          : match(value, m_CombineOr(m_ZExtOrSExt(m_Value(source)),
                                     m_Trunc(m_Value(source)))) &&
                source->getType()->getIntegerBitWidth() >= bits)
    return findField(source, bits);
  return value;
}

/// A word whose halves start with the low `bits` of two fields.
static Value *joinFields(IRBuilderBase &ir, ValueList fields, unsigned bits) {
  // Of a byte, one product makes two copies that cannot overlap.
  if (fields[0]->getType()->isIntegerTy(8) && bits == 4 &&
      match(fields[1], m_Shr(m_Specific(fields[0]), m_SpecificInt(bits))))
    return ir.CreateMul(ir.CreateZExt(fields[0], ir.getInt32Ty()),
                        ir.getInt32(1 | 1 << (16 - bits)));
  return packWords(ir, map_to_vector<4>(fields, [&](Value *field) {
                     return ir.CreateZExtOrTrunc(field, ir.getInt16Ty());
                   }))[0];
}

// The conversion unit is slow. But with `m` mantissa bits, the float 2^m plus a
// small integer has that integer as its mantissa: an OR and a subtraction. The
// OR takes along the mask that cuts the integer from its word.
Values lowering::castSmallIntegers(Emitter &e, ValueList pair, Type *type,
                                   bool isSigned) {
  IRBuilderBase &ir = e.ir;
  const DataLayout &data = e.module.getDataLayout();
  unsigned unsignedBits = 0, signedBits = 0;
  for (Value *value : pair) {
    unsignedBits = std::max(unsignedBits,
                            computeKnownBits(value, data).countMaxActiveBits());
    signedBits = std::max(signedBits, ComputeMaxSignificantBits(value, data));
  }
  unsigned width = pair[0]->getType()->getIntegerBitWidth();
  isSigned &= unsignedBits == width;
  unsigned bits = isSigned ? signedBits : unsignedBits;
  Type *carrier = bits < APFloat::semanticsPrecision(type->getFltSemantics())
                      ? type
                      : ir.getFloatTy();
  if (type->isDoubleTy() || bits < 2 || bits > 16 || isa<Constant>(pair[0]))
    return {};
  Values fields = {findField(pair[0], bits), findField(pair[1], bits)};
  if (width == 32 && carrier->isFloatTy() && fields[0] == pair[0])
    return {};

  int mantissaBits =
      int(APFloat::semanticsPrecision(carrier->getFltSemantics())) - 1;
  uint32_t bias = isSigned ? 1U << (bits - 1) : 0;
  auto *base =
      cast<ConstantFP>(ConstantFP::get(carrier, std::ldexp(1, mantissaBits)));
  // Adding the bias flips a field's highest bit.
  uint32_t pattern = base->getValue().bitcastToAPInt().getZExtValue() | bias;
  uint32_t mask = maskTrailingOnes<uint32_t>(bits);
  auto *two = FixedVectorType::get(carrier, 2);
  Value *offset = ConstantFP::get(two, std::ldexp(1, mantissaBits) + bias);
  auto widen = [&](Value *field) {
    return e.isa->maskAndFlip(ir.CreateZExtOrTrunc(field, ir.getInt32Ty()),
                              mask, pattern);
  };
  Value *words =
      carrier->isFloatTy()
          ? packVector(ir, map_to_vector<4>(fields, widen))
          : e.isa->maskAndFlip(joinFields(ir, fields, bits), mask << 16 | mask,
                               pattern << 16 | pattern);
  return unpackVector(
      ir, ir.CreateFPTrunc(ir.CreateFSub(ir.CreateBitCast(words, two), offset),
                           FixedVectorType::get(type, 2)));
}
