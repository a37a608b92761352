// Floating-point formats and arithmetic with every rounding that GPUs have.
// A double holds each value of each format exactly, so all work is done there.

#ifndef TEGULA_SIMULATOR_FLOATS_H
#define TEGULA_SIMULATOR_FLOATS_H

#include "llvm/ADT/FloatingPointMode.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace tegula::simulator {

using Rounding = llvm::RoundingMode;

struct FloatFormat {
  enum class Specials : uint8_t {
    Ieee,
    /// No infinities; all ones is the only NaN.
    NanOnly,
    /// No infinities; what would be -0 is the only NaN. The bias is one more.
    NanForNegativeZero,
    /// Every pattern is a number.
    None,
  };
  uint8_t exponentBits;
  uint8_t fractionBits;
  Specials specials = Specials::Ieee;

  bool operator==(const FloatFormat &) const = default;
  unsigned getWidth() const { return 1 + exponentBits + fractionBits; }
  uint64_t getSignBit() const { return uint64_t(1) << (getWidth() - 1); }

  /// Ignores bits above the format's width. A NaN keeps its fraction.
  double decode(uint64_t bits) const;
  /// A NaN becomes all ones but the sign, if the format has that one. With
  /// `finite`, what is too large or infinite becomes the largest finite number.
  uint64_t encode(double value, Rounding rounding = Rounding::NearestTiesToEven,
                  bool finite = false) const;
  uint64_t encodeInteger(uint64_t value, bool isSigned,
                         Rounding rounding = Rounding::NearestTiesToEven) const;
  /// Makes a subnormal number a zero of its sign.
  uint64_t flush(uint64_t bits) const;
  llvm::FPClassTest classify(uint64_t bits) const;
};

constexpr FloatFormat kF64{11, 52}, kF32{8, 23}, kTF32{8, 10}, kF16{5, 10},
    kBF16{8, 7}, kE5M2{5, 2}, kE4M3{4, 3, FloatFormat::Specials::NanOnly},
    kE5M2Fnuz{5, 2, FloatFormat::Specials::NanForNegativeZero},
    kE4M3Fnuz{4, 3, FloatFormat::Specials::NanForNegativeZero},
    kE2M1{2, 1, FloatFormat::Specials::None};

/// The scale of a block of elements: a bare exponent, or e4m3 with no sign.
double decodeScale(uint8_t bits, bool isPower);

/// By the language's name for it, such as "bf16".
std::optional<FloatFormat> findFloatFormat(llvm::StringRef name);

/// As `frexp` gives it, and zero for what is not finite.
int getBinaryExponent(double value);
double roundToIntegral(double value, Rounding rounding);
/// Truncates and saturates to an integer of `width` bits. A NaN gives zero.
uint64_t convertToInteger(double value, unsigned width, bool isSigned);

/// These order -0 below +0. Unless `propagate`, a NaN loses to a number.
double minimum(double a, double b, bool propagate);
double maximum(double a, double b, bool propagate);

/// `predicate` is as in LLVM's `fcmp`.
inline bool compareFloats(unsigned predicate, double a, double b) {
  unsigned outcome = a == b ? 1 : a > b ? 2 : a < b ? 4 : 8;
  return predicate & outcome;
}

/// Takes up to three operands.
using FloatFunction = double (*)(double, double, double);

/// The product is not rounded, and the sum only once.
FloatFunction getFusedMultiplyAdd(FloatFormat format, Rounding rounding);

struct FloatOperation {
  FloatFunction function;
  FloatFormat format;
  Rounding rounding = Rounding::NearestTiesToEven;
  bool flushesSubnormals = false;

  uint64_t operator()(uint64_t a, uint64_t b = 0, uint64_t c = 0) const;
};

} // namespace tegula::simulator

#endif
