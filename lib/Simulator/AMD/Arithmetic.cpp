// Arithmetic within a lane. An approximate instruction gives the correctly
// rounded result, which is within its documented error.

#include "Intrinsics.h"

#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using namespace llvm;

namespace tegula::simulator::amd {
namespace {

double getMantissa(double value) {
  int exponent = 0;
  return std::frexp(value, &exponent);
}

double getMedian(double a, double b, double c) {
  double least = minimum(minimum(a, b, false), c, false);
  if (std::isnan(a) || std::isnan(b) || std::isnan(c))
    return least;
  return maximum(minimum(a, b, false), minimum(maximum(a, b, false), c, false),
                 false);
}

struct Row {
  const char *name;
  FloatFunction function;
  /// Only in 32 bits.
  bool flushesSubnormals = false;
};

#define FUNCTION(expression)                                                   \
  [](double a, double b, double c) -> double { return expression; }

constexpr Row kRows[] = {
    {"rcp", FUNCTION(1 / a), true},
    {"rsq", FUNCTION(1 / std::sqrt(a)), true},
    {"sqrt", FUNCTION(std::sqrt(a)), true},
    {"exp2", FUNCTION(std::exp2(a)), true},
    {"log", FUNCTION(std::log2(a)), true},
    {"frexp.mant", FUNCTION(getMantissa(a))},
    {"fmed3", FUNCTION(getMedian(a, b, c))},
};

#undef FUNCTION

constexpr unsigned kTwoOverPiBits = 1201;

/// The bits of 2/pi after the point, by Machin's formula.
APInt computeTwoOverPi() {
  constexpr unsigned kScale = kTwoOverPiBits + 64, kWidth = 2 * kScale;
  auto arctangentOfInverse = [](unsigned x) {
    APInt sum(kWidth, 0), power = APInt::getOneBitSet(kWidth, kScale).udiv(x);
    for (unsigned n = 1; !power.isZero(); n += 2, power = power.udiv(x * x))
      sum += n % 4 == 1 ? power.udiv(n) : -power.udiv(n);
    return sum;
  };
  APInt pi = 16 * arctangentOfInverse(5) - 4 * arctangentOfInverse(239);
  return APInt::getOneBitSet(kWidth, kScale + kTwoOverPiBits + 1)
      .udiv(pi)
      .trunc(kTwoOverPiBits);
}

/// `V_TRIG_PREOP_F64`: the 53 bits of 2/pi that reduce an angle in some round.
uint64_t getReductionFactor(uint64_t angle, uint64_t round) {
  static const APInt twoOverPi = computeTwoOverPi();
  int exponent = angle >> 52 & 0x7ff;
  unsigned shift = round % 32 * 53 + std::max(exponent - 1077, 0);
  uint64_t bits = twoOverPi.shl(std::min(shift, kTwoOverPiBits))
                      .getHiBits(53)
                      .getZExtValue();
  return kF64.encode(
      std::ldexp(double(bits), (exponent >= 1968 ? 128 : 0) - 53 - int(shift)));
}

/// `V_PERM_B32`.
uint64_t permuteBytes(uint64_t high, uint64_t low, uint64_t selectors) {
  uint64_t bytes = high << 32 | low, result = 0;
  for (unsigned bit = 0; bit < 32; bit += 8) {
    uint8_t selector = selectors >> bit;
    uint8_t byte = selector < 8    ? bytes >> 8 * selector
                   : selector < 12 ? -(bytes >> (16 * (selector - 8) + 15) & 1)
                                   : -(selector > 12);
    result |= uint64_t(byte) << bit;
  }
  return result;
}

std::optional<Registers> translateByteFloats(const Call &call) {
  Translator &translator = call.translator;
  FloatFormat format =
      call.name.contains("bf8") ? call.chip.bf8 : call.chip.fp8;
  auto widen = [&](unsigned byte) {
    Register source =
        translator.compute([=](uint64_t a) { return a >> 8 * byte; }, call[0]);
    Register result = translator.compute(
        [=](uint64_t a) { return kF32.encode(format.decode(a)); }, source);
    return translator.traceNans(result, kF32, {source}, format);
  };
  if (call.name == "cvt.f32.fp8" || call.name == "cvt.f32.bf8")
    return Registers{widen(call.getConstant(1) % 4)};
  if (call.name == "cvt.pk.f32.fp8" || call.name == "cvt.pk.f32.bf8")
    return Registers{widen(2 * call.getConstant(1)),
                     widen(2 * call.getConstant(1) + 1)};
  if (call.name != "cvt.pk.fp8.f32" && call.name != "cvt.pk.bf8.f32")
    return std::nullopt;
  return Registers{translator.compute(
      [=, shift = 16 * call.getConstant(3)](uint64_t a, uint64_t b,
                                            uint64_t old) {
        uint64_t pair =
            format.encode(kF32.decode(b)) << 8 | format.encode(kF32.decode(a));
        return (old & ~(uint64_t(0xffff) << shift)) | pair << shift;
      },
      call[0], call[1], call[2])};
}

/// `cvt.scalef32.pk.TO.FROM`. Of the scale, only the exponent counts.
Registers translateScaledConversion(const Call &call, StringRef types) {
  auto getFormat = [&](StringRef name) {
    auto format = StringSwitch<std::optional<FloatFormat>>(name)
                      .Case("f32", kF32)
                      .Case("f16", kF16)
                      .Case("bf16", kBF16)
                      .Case("fp8", kE4M3)
                      .Case("bf8", kE5M2)
                      .Case("fp4", kE2M1)
                      .Default(std::nullopt);
    if (!format || !call.chip.isCdna4)
      call.refuse();
    return *format;
  };
  Translator &translator = call.translator;
  FloatFormat to = getFormat(types.split('.').first);
  FloatFormat from = getFormat(types.split('.').second);
  auto convert = [&](Register value, unsigned shift, Register scale, int sign) {
    return translator.compute(
        [=](uint64_t a, uint64_t b) {
          double factor = std::pow(decodeScale(b >> 23, true), sign);
          return to.encode(from.decode(a >> shift) * factor);
        },
        value, scale);
  };
  if (unsigned width = from.getWidth(); width <= 8) {
    unsigned shift = 2 * width * call.getConstant(2);
    return {convert(call[0], shift, call[1], 1),
            convert(call[0], shift + width, call[1], 1)};
  }
  if (from != kF32 || to.getWidth() != 8)
    call.refuse();
  Registers halves = call.get(0);
  halves[call.getConstant(4)] = translator.repack(
      {convert(call[1], 0, call[3], -1), convert(call[2], 0, call[3], -1)},
      {8, 8}, {16})[0];
  return halves;
}

} // namespace

std::optional<Registers> translateArithmetic(const Call &call) {
  if (call.instruction.arg_empty())
    return std::nullopt;
  Translator &translator = call.translator;
  FloatFormat format = getFormat(call.getType(0));
  auto compute = [&](auto function, auto... indices) {
    return Registers{translator.compute(function, call[indices]...)};
  };
  for (const Row &row : kRows) {
    if (call.name != row.name)
      continue;
    Registers operands;
    for (unsigned i = 0; i < call.instruction.arg_size(); ++i)
      operands.push_back(call[i]);
    return Registers{translator.computeFloat(
        {row.function, format, Rounding::NearestTiesToEven,
         row.flushesSubnormals && format == kF32},
        operands)};
  }
  if (call.name == "fract")
    return compute(
        [=](uint64_t a) {
          double value = format.decode(a), rest = value - std::floor(value);
          return format.encode(
              minimum(rest, format.decode(format.encode(1) - 1), true));
        },
        0);
  if (call.name == "frexp.exp")
    return compute(
        [=, mask = lowBits(translator.getWidth(call.instruction.getType()))](
            uint64_t a) { return getBinaryExponent(format.decode(a)) & mask; },
        0);
  if (call.name == "class")
    return compute(
        [=](uint64_t a, unsigned test) {
          return (unsigned(format.classify(a)) & test) != 0;
        },
        0, 1);
  if (call.name == "trig.preop")
    return compute(getReductionFactor, 0, 1);
  if (call.name == "perm")
    return compute(permuteBytes, 0, 1, 2);
  if (StringRef types = call.name; types.consume_front("cvt.scalef32.pk."))
    return translateScaledConversion(call, types);
  return translateByteFloats(call);
}

} // namespace tegula::simulator::amd
