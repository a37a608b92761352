// Floating-point instructions and conversions. An approximate instruction gives
// the correctly rounded result, which is within its documented error.

#include "Ptx.h"

#include <cmath>

using namespace llvm;

namespace tegula::simulator::nvidia {
namespace {

struct Row {
  const char *opcode;
  unsigned operands;
  FloatFunction function;
};

#define ROW(opcode, operands, expression)                                      \
  {opcode, operands,                                                           \
   [](double a, double b, double c) -> double { return expression; }}

constexpr Row kRows[] = {
    ROW("add", 2, a + b),
    ROW("sub", 2, a - b),
    ROW("mul", 2, (a * b)),
    // It multiplies by a reciprocal, which is flushed where it is subnormal.
    ROW("div.approx", 2,
        std::fabs(b) > 0x1p126 ? a * std::copysign(0.0, b) : a / b),
    ROW("div", 2, a / b),
    ROW("rcp", 1, 1 / a),
    ROW("sqrt", 1, std::sqrt(a)),
    ROW("rsqrt", 1, 1 / std::sqrt(a)),
    ROW("sin", 1, std::sin(a)),
    ROW("cos", 1, std::cos(a)),
    ROW("tanh", 1, std::tanh(a)),
    ROW("lg2", 1, std::log2(a)),
    ROW("ex2", 1, std::exp2(a)),
    ROW("abs", 1, std::fabs(a)),
    ROW("neg", 1, -a),
    ROW("copysign", 2, std::copysign(b, a)),
    ROW("min", 2, minimum(a, b, false)),
    ROW("max", 2, maximum(a, b, false)),
    ROW("min", 3, minimum(minimum(a, b, false), c, false)),
    ROW("max", 3, maximum(maximum(a, b, false), c, false)),
};
constexpr Row kRowsThatKeepNaN[] = {
    ROW("min", 2, minimum(a, b, true)),
    ROW("max", 2, maximum(a, b, true)),
    ROW("min", 3, minimum(minimum(a, b, true), c, true)),
    ROW("max", 3, maximum(maximum(a, b, true), c, true)),
};

#undef ROW

constexpr Rounding kRoundings[] = {
    Rounding::NearestTiesToEven, Rounding::TowardZero, Rounding::TowardNegative,
    Rounding::TowardPositive, Rounding::NearestTiesToAway};

Rounding getRounding(Ptx &ptx) {
  return kRoundings[ptx.choose({"rn", "rz", "rm", "rp", "rna"}).value_or(0)];
}

/// What `.sat` and `.relu` do to a result.
struct Clamp {
  explicit Clamp(Ptx &ptx) : toUnit(ptx.has("sat")), toZero(ptx.has("relu")) {}
  double operator()(double value) const {
    if (toUnit)
      return value > 0 ? std::min(value, 1.0) : 0;
    return toZero && value <= 0 ? 0 : value;
  }
  bool toUnit, toZero;
};

Registers readElements(Ptx &ptx, unsigned index, PtxType type) {
  return ptx.builder.repack(ptx.read(index, type), {type.width},
                            type.getElements());
}

void writeElements(Ptx &ptx, ArrayRef<Register> elements, PtxType type) {
  if (elements.size() != type.getElements().size())
    ptx.refuse();
  ptx.write(0,
            ptx.builder.repack(elements, type.getElements(), {type.width})[0],
            type);
}

void translateOperation(Ptx &ptx, FloatFunction function, unsigned operands) {
  if (ptx.size() != operands + 1)
    ptx.refuse();
  Builder &builder = ptx.builder;
  PtxType type = ptx.getType();
  // These approximate a double from its upper word, and give only that.
  bool isCoarse = ptx.has("approx") && ptx.has("ftz") && type.width == 64;
  auto upperWord = [&](Register x) {
    return builder.compute([](uint64_t a) { return a >> 32 << 32; }, x);
  };
  ptx.ignore({"approx", "full"});
  FloatOperation operation{function, type.format, getRounding(ptx),
                           ptx.has("ftz")};
  Clamp clamp(ptx);
  SmallVector<Registers, 2> inputs(type.getElements().size());
  for (unsigned i = 1; i <= operands; ++i)
    for (auto [input, element] : zip(inputs, readElements(ptx, i, type)))
      input.push_back(element);
  Registers results;
  for (const Registers &input : inputs) {
    Register result =
        isCoarse
            ? upperWord(builder.computeFloat(operation, upperWord(input[0])))
            : builder.computeFloat(operation, input);
    if (clamp.toUnit || clamp.toZero)
      result =
          builder.traceNans(builder.compute(
                                [=, format = type.format](uint64_t a) {
                                  return format.encode(clamp(format.decode(a)));
                                },
                                result),
                            type.format, {result}, type.format);
    results.push_back(result);
  }
  writeElements(ptx, results, type);
}

Register convertElement(Ptx &ptx, Register source, PtxType from, PtxType to) {
  Rounding rounding = getRounding(ptx);
  std::optional<unsigned> integral = ptx.choose({"rni", "rzi", "rmi", "rpi"});
  bool flushes = ptx.has("ftz"), isFinite = ptx.has("satfinite");
  Register result = ptx.builder.compute(
      [=, clamp = Clamp(ptx)](uint64_t bits) -> uint64_t {
        if (!from.isFloat()) {
          bits = to.format.encodeInteger(
              from.isSigned() ? SignExtend64(bits, from.width) : bits,
              from.isSigned(), rounding);
          return to.format.encode(clamp(to.format.decode(bits)));
        }
        double value = from.format.decode(
            flushes && from.format == kF32 ? kF32.flush(bits) : bits);
        if (integral)
          value = roundToIntegral(value, kRoundings[*integral]);
        if (!to.isFloat())
          return std::isnan(value) && (from.width == 64 || to.width == 64)
                     ? uint64_t(1) << (to.width - 1)
                     : convertToInteger(value, to.width, to.isSigned());
        bits = to.format.encode(clamp(value), rounding, isFinite);
        if (flushes && to.format == kF32)
          return kF32.flush(bits);
        return bits << (to.elementWidth - to.format.getWidth());
      },
      source);
  if (!from.isFloat() || !to.isFloat())
    return result;
  return ptx.builder.traceNans(result, to.format == kTF32 ? kF32 : to.format,
                               {source}, from.format);
}

void translateConversion(Ptx &ptx) {
  PtxType to = ptx.getType(0), from = ptx.getType(1);
  // Of two sources, the first gives the upper half.
  Registers elements;
  for (unsigned i = ptx.size(); i-- > 1;)
    for (Register source : readElements(ptx, i, from))
      elements.push_back(convertElement(ptx, source, from, to));
  writeElements(ptx, elements, to);
}

} // namespace

bool translateFloatArithmetic(Ptx &ptx) {
  if (ptx.is("cvt") && (ptx.getType(0).isFloat() || ptx.getType(1).isFloat())) {
    translateConversion(ptx);
    return true;
  }
  if (!ptx.hasFloatType())
    return false;
  if (ptx.is("fma") || ptx.is("mad")) {
    translateOperation(
        ptx, getFusedMultiplyAdd(ptx.getType().format, getRounding(ptx)), 3);
    return true;
  }
  for (const Row &row :
       ptx.has("NaN") ? ArrayRef(kRowsThatKeepNaN) : ArrayRef(kRows)) {
    if (ptx.size() == row.operands + 1 && ptx.is(row.opcode)) {
      translateOperation(ptx, row.function, row.operands);
      return true;
    }
  }
  return false;
}

} // namespace tegula::simulator::nvidia
