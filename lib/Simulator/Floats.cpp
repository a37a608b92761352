#include "Floats.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringSwitch.h"

#include <cfenv>
#include <cmath>

using namespace llvm;

namespace tegula::simulator {

static uint64_t ones(unsigned count) {
  return maskTrailingOnes<uint64_t>(count);
}

static bool lacksNegativeZero(FloatFormat format) {
  return format.specials == FloatFormat::Specials::NanForNegativeZero;
}

static int getBias(FloatFormat format) {
  return int(ones(format.exponentBits - 1)) + lacksNegativeZero(format);
}

double FloatFormat::decode(uint64_t bits) const {
  if (exponentBits == kF32.exponentBits)
    return bit_cast<float>(uint32_t(bits << (32 - getWidth())));
  if (*this == kF64)
    return bit_cast<double>(bits);
  uint64_t fraction = bits & ones(fractionBits);
  uint64_t exponent = bits >> fractionBits & ones(exponentBits);
  if (lacksNegativeZero(*this) && (bits & ones(getWidth())) == getSignBit())
    return NAN;
  double magnitude;
  if (specials <= Specials::NanOnly && exponent == ones(exponentBits) &&
      (specials == Specials::Ieee || fraction == ones(fractionBits))) {
    // The NaN of an 8-bit float is all ones, like the usual one.
    uint64_t payload = fraction << (52 - fractionBits);
    if (fraction && getWidth() == 8)
      payload = ones(52);
    magnitude = bit_cast<double>(ones(11) << 52 | payload);
  } else {
    int power = std::max<int>(exponent, 1) - getBias(*this) - fractionBits;
    magnitude = double(fraction | uint64_t(exponent != 0) << fractionBits) *
                bit_cast<double>(uint64_t(power + 1023) << 52);
  }
  return bits & getSignBit() ? -magnitude : magnitude;
}

uint64_t FloatFormat::encode(double value, Rounding rounding,
                             bool finite) const {
  if (*this == kF64)
    return bit_cast<uint64_t>(value);
  uint64_t nan = getSignBit() - !lacksNegativeZero(*this);
  if (std::isnan(value))
    return nan;
  if (*this == kF32 && rounding == Rounding::NearestTiesToEven && !finite)
    return bit_cast<uint32_t>(float(value));

  uint64_t bits = bit_cast<uint64_t>(std::fabs(value));
  int exponent = int(bits >> 52) - 1023, lowest = 1 - getBias(*this);
  uint64_t significand = (bits & ones(52)) | uint64_t(bits >> 52 != 0) << 52;
  int shift = std::min(52 - fractionBits + std::max(lowest - exponent, 0), 63);
  uint64_t kept = significand >> shift, rest = significand & ones(shift);
  uint64_t half = uint64_t(1) << (shift - 1);
  bool isNegative = std::signbit(value);
  bool isNearest = rounding == Rounding::NearestTiesToEven ||
                   rounding == Rounding::NearestTiesToAway;
  bool isOutward = rounding == (isNegative ? Rounding::TowardNegative
                                           : Rounding::TowardPositive);
  bool tieGoesUp = rounding == Rounding::NearestTiesToAway || (kept & 1);
  kept += isNearest ? rest > half || (rest == half && tieGoesUp)
                    : rest && isOutward;

  // The leading one of a normal number carries into the exponent.
  uint64_t result =
      (uint64_t(std::max(exponent - lowest, 0)) << fractionBits) + kept;
  uint64_t overflow =
      specials == Specials::Ieee ? ones(exponentBits) << fractionBits : nan;
  if (specials == Specials::None) {
    result = std::min(result, ones(getWidth() - 1));
  } else if (result >= overflow) {
    bool overflows = isNearest || isOutward || std::isinf(value);
    result = overflows && !finite ? overflow : overflow - 1;
  }
  if (!result && lacksNegativeZero(*this))
    return 0;
  return result | (isNegative ? getSignBit() : 0);
}

uint64_t FloatFormat::encodeInteger(uint64_t value, bool isSigned,
                                    Rounding rounding) const {
  bool isNegative = isSigned && int64_t(value) < 0;
  uint64_t magnitude = isNegative ? -value : value;
  if (magnitude >> 53) {
    if (*this == kF64) {
      APFloat result(0.0);
      result.convertFromAPInt(APInt(64, value), isSigned, rounding);
      return encode(result.convertToDouble());
    }
    // One sticky bit stands for those that a double cannot hold.
    magnitude = (magnitude & ~ones(11)) | (magnitude & ones(11) ? 1 << 11 : 0);
  }
  return encode(isNegative ? -double(magnitude) : double(magnitude), rounding);
}

uint64_t FloatFormat::flush(uint64_t bits) const {
  return bits >> fractionBits & ones(exponentBits) ? bits : bits & getSignBit();
}

FPClassTest FloatFormat::classify(uint64_t bits) const {
  double value = decode(bits);
  if (std::isnan(value))
    return bits >> (fractionBits - 1) & 1 ? fcQNan : fcSNan;
  FPClassTest kind = std::isinf(value)     ? fcInf
                     : value == 0          ? fcZero
                     : flush(bits) != bits ? fcSubnormal
                                           : fcNormal;
  return kind & (std::signbit(value) ? fcNegative : fcPositive);
}

double decodeScale(uint8_t bits, bool isPower) {
  if (!isPower)
    return kE4M3.decode(bits & 0x7f);
  return bits == 0xff ? NAN
                      : bit_cast<double>(uint64_t(bits - 127 + 1023) << 52);
}

std::optional<FloatFormat> findFloatFormat(StringRef name) {
  return StringSwitch<std::optional<FloatFormat>>(name)
      .Case("fp64", kF64)
      .Case("fp32", kF32)
      .Case("fp16", kF16)
      .Case("bf16", kBF16)
      .Case("fp8e5", kE5M2)
      .Case("fp8e4nv", kE4M3)
      .Case("fp8e5b16", kE5M2Fnuz)
      .Case("fp8e4b8", kE4M3Fnuz)
      .Default(std::nullopt);
}

int getBinaryExponent(double value) {
  int exponent = 0;
  if (std::isfinite(value))
    std::frexp(value, &exponent);
  return exponent;
}

double roundToIntegral(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::TowardZero:
    return std::trunc(value);
  case Rounding::TowardNegative:
    return std::floor(value);
  case Rounding::TowardPositive:
    return std::ceil(value);
  case Rounding::NearestTiesToAway:
    return std::round(value);
  default:
    return std::rint(value);
  }
}

uint64_t convertToInteger(double value, unsigned width, bool isSigned) {
  double limit = 2 * double(uint64_t(1) << (width - 1)) / (isSigned ? 2 : 1);
  if (std::isnan(value))
    return 0;
  if (value >= limit)
    return ones(width - isSigned);
  if (!isSigned)
    return value < 0 ? 0 : uint64_t(value);
  return int64_t(std::max(value, -limit)) & ones(width);
}

double minimum(double a, double b, bool propagate) {
  if (std::isnan(a) || std::isnan(b))
    return std::isnan(a) == propagate ? a : b;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

double maximum(double a, double b, bool propagate) {
  return -minimum(-a, -b, propagate);
}

FloatFunction getFusedMultiplyAdd(FloatFormat format, Rounding rounding) {
  // Rounding twice in one direction is harmless; twice to nearest is not.
  if (format == kF64 || rounding != Rounding::NearestTiesToEven)
    return [](double a, double b, double c) { return std::fma(a, b, c); };
  // So round to odd first. The product of narrow numbers is exact.
  return [](double a, double b, double c) {
    double product = a * b, sum = product + c, part = sum - product;
    double error = (product - (sum - part)) + (c - part);
    if (error == 0 || !std::isfinite(sum) || bit_cast<uint64_t>(sum) & 1)
      return sum;
    return std::nextafter(sum, error > 0 ? INFINITY : -INFINITY);
  };
}

uint64_t FloatOperation::operator()(uint64_t a, uint64_t b, uint64_t c) const {
  auto flush = [&](uint64_t bits) {
    return flushesSubnormals ? format.flush(bits) : bits;
  };
  double x = format.decode(flush(a)), y = format.decode(flush(b));
  double z = format.decode(flush(c));
  bool isDirected = rounding != Rounding::NearestTiesToEven;
  if (isDirected)
    std::fesetround(rounding == Rounding::TowardZero       ? FE_TOWARDZERO
                    : rounding == Rounding::TowardNegative ? FE_DOWNWARD
                                                           : FE_UPWARD);
  double result = function(x, y, z);
  if (isDirected)
    std::fesetround(FE_TONEAREST);
  return flush(format.encode(result, rounding));
}

} // namespace tegula::simulator
