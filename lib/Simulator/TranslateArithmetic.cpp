// LLVM's arithmetic, casts and target-independent intrinsics. Where LLVM leaves
// a result undefined, it is what GPUs give, and never a signal.

#include "Translator.h"

#include "llvm/Transforms/Utils/LoopUtils.h"

#include <cmath>

using namespace llvm;

namespace tegula::simulator {

FloatFormat getFormat(Type *type) {
  type = type->getScalarType();
  return type->isHalfTy()     ? kF16
         : type->isBFloatTy() ? kBF16
         : type->isDoubleTy() ? kF64
                              : kF32;
}

namespace {

/// One element of an operand.
struct Scalar {
  Registers words;
  Type *type;
  unsigned width;
  operator Register() const { return words.front(); }
};

using IntegerFunction = std::function<APInt(ArrayRef<APInt>)>;

/// Slow, but right at any width.
Registers computeExactly(Builder &builder, ArrayRef<Scalar> operands,
                         unsigned width, IntegerFunction function) {
  Registers results = builder.newRegisters(divideCeil(width, 64));
  builder.emit([=, operands = operands.vec()](Warp &warp) {
    SmallVector<APInt, 3> values;
    for (unsigned lane : warp.lanes()) {
      values.clear();
      for (const Scalar &operand : operands)
        values.emplace_back(operand.width,
                            map_to_vector<2>(operand.words, [&](Register word) {
                              return warp[word][lane];
                            }));
      APInt result = function(values).zextOrTrunc(width);
      for (auto [i, word] : enumerate(results))
        warp[word][lane] = result.getRawData()[i];
    }
  });
  return results;
}

APInt applyBinary(unsigned opcode, const APInt &a, const APInt &b) {
  if (Instruction::isIntDivRem(opcode) && b.isZero())
    return APInt::getAllOnes(a.getBitWidth());
  switch (opcode) {
  case Instruction::Add:
    return a + b;
  case Instruction::Sub:
    return a - b;
  case Instruction::Mul:
    return a * b;
  case Instruction::And:
    return a & b;
  case Instruction::Or:
    return a | b;
  case Instruction::Xor:
    return a ^ b;
  case Instruction::Shl:
    return a.shl(b);
  case Instruction::LShr:
    return a.lshr(b);
  case Instruction::AShr:
    return a.ashr(b);
  case Instruction::UDiv:
    return a.udiv(b);
  case Instruction::SDiv:
    return a.sdiv(b);
  case Instruction::URem:
    return a.urem(b);
  default:
    return a.srem(b);
  }
}

Registers translateIntegerBinary(Builder &builder, unsigned opcode,
                                 ArrayRef<Scalar> in) {
  unsigned width = in[0].width;
  auto quickly = [&](auto function) -> Registers {
    return {builder.compute(
        [=, mask = lowBits(width)](uint64_t a, uint64_t b) {
          return function(a, b) & mask;
        },
        Register(in[0]), Register(in[1]))};
  };
  switch (width <= 64 ? opcode : 0) {
  case Instruction::Add:
    return quickly(std::plus());
  case Instruction::Sub:
    return quickly(std::minus());
  case Instruction::Mul:
    return quickly(std::multiplies());
  case Instruction::And:
    return quickly(std::bit_and());
  case Instruction::Or:
    return quickly(std::bit_or());
  case Instruction::Xor:
    return quickly(std::bit_xor());
  case Instruction::Shl:
    return quickly([](uint64_t a, uint64_t b) { return b < 64 ? a << b : 0; });
  case Instruction::LShr:
    return quickly([](uint64_t a, uint64_t b) { return b < 64 ? a >> b : 0; });
  case Instruction::AShr:
    return quickly([=](uint64_t a, uint64_t b) {
      return SignExtend64(a, width) >> std::min<uint64_t>(b, 63);
    });
  default:
    return computeExactly(builder, in, width, [=](ArrayRef<APInt> x) {
      return applyBinary(opcode, x[0], x[1]);
    });
  }
}

Register compareIntegers(Builder &builder, CmpInst::Predicate predicate,
                         ArrayRef<Scalar> in) {
  if (in[0].width > 64)
    return computeExactly(builder, in, 1, [=](ArrayRef<APInt> x) {
      return APInt(1, ICmpInst::compare(x[0], x[1], predicate));
    })[0];
  auto holds = [&](uint64_t a, uint64_t b) {
    return ICmpInst::compare(APInt(8, a), APInt(8, b), predicate);
  };
  uint64_t flip =
      CmpInst::isSigned(predicate) ? uint64_t(1) << (in[0].width - 1) : 0;
  return builder.compute(
      [=, less = holds(0, 1), equal = holds(0, 0),
       greater = holds(1, 0)](uint64_t a, uint64_t b) {
        return a == b ? equal : (a ^ flip) < (b ^ flip) ? less : greater;
      },
      Register(in[0]), Register(in[1]));
}

/// `function` takes three numbers, of which it may ignore some.
Register computeOnFloats(Builder &builder, ArrayRef<Scalar> in,
                         FloatFunction function) {
  return builder.computeFloat({function, getFormat(in[0].type)},
                              Registers(in.begin(), in.end()));
}

/// The same, with a short cut for f32, whose native result is the same.
template <typename Function>
Register computeBinaryFloat(Builder &builder, ArrayRef<Scalar> in, Function) {
  if (!in[0].type->isFloatTy())
    return computeOnFloats(builder, in, [](double a, double b, double) {
      return Function()(a, b);
    });
  Register result = builder.compute(
      [](uint32_t a, uint32_t b) {
        float result = Function()(bit_cast<float>(a), bit_cast<float>(b));
        return std::isnan(result) ? 0x7fffffff : bit_cast<uint32_t>(result);
      },
      Register(in[0]), Register(in[1]));
  return builder.traceNans(result, kF32, {in[0], in[1]}, kF32);
}

Register computeFused(Builder &builder, ArrayRef<Scalar> in) {
  return computeOnFloats(
      builder, in,
      getFusedMultiplyAdd(getFormat(in[0].type), Rounding::NearestTiesToEven));
}

Register convertFloatToInteger(Builder &builder, const Scalar &in,
                               unsigned limit, unsigned width, bool isSigned) {
  if (width > 64)
    builder.refuse("a conversion to more than 64 bits");
  return builder.compute(
      [=, format = getFormat(in.type)](uint64_t a) {
        return convertToInteger(format.decode(a), limit, isSigned) &
               lowBits(width);
      },
      Register(in));
}

Registers translateCast(Builder &builder, unsigned opcode, const Scalar &in,
                        Type *type) {
  unsigned from = in.width, to = type->getScalarSizeInBits();
  FloatFormat source = getFormat(in.type), target = getFormat(type);
  switch (opcode) {
  case Instruction::ZExt:
  case Instruction::Trunc: {
    Registers words = in.words;
    words.resize(divideCeil(to, 64), builder.constant(0));
    if (to < from && to % 64)
      words.back() = builder.truncate(words.back(), to % 64);
    return words;
  }
  case Instruction::SExt:
    if (to <= 64)
      return {builder.signExtend(in, from, to)};
    return computeExactly(builder, in, to,
                          [=](ArrayRef<APInt> x) { return x[0].sext(to); });
  case Instruction::FPExt:
  case Instruction::FPTrunc:
    return {builder.traceNans(
        builder.compute(
            [=](uint64_t a) { return target.encode(source.decode(a)); },
            Register(in)),
        target, {in}, source)};
  case Instruction::FPToSI:
  case Instruction::FPToUI:
    // The narrowest register has 16 bits.
    return {convertFloatToInteger(builder, in, std::max(to, 16u), to,
                                  opcode == Instruction::FPToSI)};
  default:
    if (from > 64)
      builder.refuse("a conversion from more than 64 bits");
    return {builder.compute(
        [=, isSigned = opcode == Instruction::SIToFP](uint64_t a) {
          return target.encodeInteger(isSigned ? SignExtend64(a, from) : a,
                                      isSigned);
        },
        Register(in))};
  }
}

Registers translateScalar(Builder &builder, unsigned opcode,
                          ArrayRef<Scalar> in) {
  switch (opcode) {
  case Instruction::FAdd:
    return {computeBinaryFloat(builder, in, std::plus())};
  case Instruction::FSub:
    return {computeBinaryFloat(builder, in, std::minus())};
  case Instruction::FMul:
    return {computeBinaryFloat(builder, in, std::multiplies())};
  case Instruction::FDiv:
    return {computeBinaryFloat(builder, in, std::divides())};
  case Instruction::FRem:
    return {computeOnFloats(builder, in, [](double a, double b, double) {
      return std::fmod(a, b);
    })};
  case Instruction::FNeg:
    return {
        builder.compute(std::bit_xor(), Register(in[0]),
                        builder.constant(getFormat(in[0].type).getSignBit()))};
  default:
    if (!Instruction::isBinaryOp(opcode))
      builder.refuse(Twine("`") + Instruction::getOpcodeName(opcode) + "`");
    return translateIntegerBinary(builder, opcode, in);
  }
}

// A row of a table of intrinsics.
#define ON_FLOATS(id, expression)                                              \
  {Intrinsic::id,                                                              \
   [](double a, double b, double) -> double { return expression; }}
#define ON_INTEGERS(id, expression)                                            \
  {Intrinsic::id, [](ArrayRef<APInt> x) -> APInt { return expression; }}

const std::pair<Intrinsic::ID, FloatFunction> kFloatIntrinsics[] = {
    ON_FLOATS(sqrt, std::sqrt(a)),
    ON_FLOATS(exp, std::exp(a)),
    ON_FLOATS(exp2, std::exp2(a)),
    ON_FLOATS(log, std::log(a)),
    ON_FLOATS(log2, std::log2(a)),
    ON_FLOATS(log10, std::log10(a)),
    ON_FLOATS(sin, std::sin(a)),
    ON_FLOATS(cos, std::cos(a)),
    ON_FLOATS(tanh, std::tanh(a)),
    ON_FLOATS(pow, std::pow(a, b)),
    ON_FLOATS(floor, std::floor(a)),
    ON_FLOATS(ceil, std::ceil(a)),
    ON_FLOATS(trunc, std::trunc(a)),
    ON_FLOATS(round, std::round(a)),
    ON_FLOATS(rint, std::rint(a)),
    ON_FLOATS(nearbyint, std::rint(a)),
    ON_FLOATS(roundeven, std::rint(a)),
    ON_FLOATS(canonicalize, a),
    ON_FLOATS(minnum, minimum(a, b, false)),
    ON_FLOATS(maxnum, maximum(a, b, false)),
    ON_FLOATS(minimumnum, minimum(a, b, false)),
    ON_FLOATS(maximumnum, maximum(a, b, false)),
    ON_FLOATS(minimum, minimum(a, b, true)),
    ON_FLOATS(maximum, maximum(a, b, true)),
};

APInt funnelLeft(const APInt &high, const APInt &low, unsigned amount) {
  return high.concat(low).shl(amount).lshr(low.getBitWidth());
}

const std::pair<Intrinsic::ID, APInt (*)(ArrayRef<APInt>)>
    kIntegerIntrinsics[] = {
        ON_INTEGERS(smin, APIntOps::smin(x[0], x[1])),
        ON_INTEGERS(smax, APIntOps::smax(x[0], x[1])),
        ON_INTEGERS(umin, APIntOps::umin(x[0], x[1])),
        ON_INTEGERS(umax, APIntOps::umax(x[0], x[1])),
        ON_INTEGERS(abs, x[0].abs()),
        ON_INTEGERS(ctpop, APInt(32, x[0].popcount())),
        ON_INTEGERS(ctlz, APInt(32, x[0].countl_zero())),
        ON_INTEGERS(cttz, APInt(32, x[0].countr_zero())),
        ON_INTEGERS(bitreverse, x[0].reverseBits()),
        ON_INTEGERS(bswap, x[0].byteSwap()),
        ON_INTEGERS(fshl,
                    funnelLeft(x[0], x[1], x[2].urem(x[2].getBitWidth()))),
        ON_INTEGERS(fshr,
                    x[0].concat(x[1]).lshr(x[2].urem(x[2].getBitWidth()))),
        ON_INTEGERS(sadd_sat, x[0].sadd_sat(x[1])),
        ON_INTEGERS(uadd_sat, x[0].uadd_sat(x[1])),
        ON_INTEGERS(ssub_sat, x[0].ssub_sat(x[1])),
        ON_INTEGERS(usub_sat, x[0].usub_sat(x[1])),
        ON_INTEGERS(scmp, APInt(64, x[0].sgt(x[1]) - x[0].slt(x[1]), true)),
        ON_INTEGERS(ucmp, APInt(64, x[0].ugt(x[1]) - x[0].ult(x[1]), true)),
};

#undef ON_FLOATS
#undef ON_INTEGERS

/// Gives nothing for an intrinsic that is not element-wise arithmetic.
Registers translateScalarIntrinsic(Builder &builder, Intrinsic::ID id,
                                   ArrayRef<Scalar> in, unsigned width) {
  for (auto [known, function] : kFloatIntrinsics)
    if (id == known)
      return {computeOnFloats(builder, in, function)};
  for (auto [known, function] : kIntegerIntrinsics)
    if (id == known)
      return computeExactly(builder, in, width, function);
  FloatFormat format = getFormat(in[0].type);
  uint64_t sign = format.getSignBit();
  Register first = in.front(), last = in.back();
  switch (id) {
  case Intrinsic::fma:
  case Intrinsic::fmuladd:
    return {computeFused(builder, in)};
  case Intrinsic::fabs:
    return {builder.truncate(first, width - 1)};
  case Intrinsic::copysign:
    return {builder.compute(
        [=](uint64_t a, uint64_t b) { return (a & ~sign) | (b & sign); }, first,
        last)};
  case Intrinsic::ldexp:
    return {builder.traceNans(builder.compute(
                                  [=](uint64_t a, int32_t b) {
                                    return format.encode(
                                        std::ldexp(format.decode(a), b));
                                  },
                                  first, builder.signExtend(last, in[1].width)),
                              format, {first}, format)};
  case Intrinsic::is_fpclass:
    return {builder.compute(
        [=](uint64_t a, unsigned test) {
          return (unsigned(format.classify(a)) & test) != 0;
        },
        first, last)};
  case Intrinsic::fptosi_sat:
  case Intrinsic::fptoui_sat:
    return {convertFloatToInteger(builder, in[0], width, width,
                                  id == Intrinsic::fptosi_sat)};
  case Intrinsic::convert_from_fp16:
    return {builder.compute(
        [target = width == 64 ? kF64 : kF32](uint64_t a) {
          return target.encode(kF16.decode(a));
        },
        first)};
  case Intrinsic::convert_to_fp16:
    return {builder.compute(
        [=](uint64_t a) { return kF16.encode(format.decode(a)); }, first)};
  case Intrinsic::ptrmask:
    return {builder.compute(std::bit_and(), first, last)};
  default:
    return {};
  }
}

/// The elements of each of `operands`; a scalar among vectors is repeated.
SmallVector<SmallVector<Scalar, 3>, 2>
splitOperands(Translator &translator, ArrayRef<const Value *> operands) {
  auto *vector = dyn_cast<FixedVectorType>(operands.front()->getType());
  SmallVector<SmallVector<Scalar, 3>, 2> elements(
      vector ? vector->getNumElements() : 1);
  for (const Value *operand : operands) {
    Registers all = translator.get(operand);
    unsigned width = translator.getWidth(operand->getType());
    size_t words = divideCeil(width, 64);
    for (auto [i, element] : enumerate(elements))
      element.push_back(
          {Registers(ArrayRef(all).slice(i * words % all.size(), words)),
           operand->getType()->getScalarType(), width});
  }
  return elements;
}

Registers translateReduction(Translator &translator, const CallInst &call) {
  Intrinsic::ID id = call.getIntrinsicID();
  auto elements =
      splitOperands(translator, {call.getArgOperand(call.arg_size() - 1)});
  if (call.arg_size() == 2)
    elements.insert(elements.begin(),
                    splitOperands(translator, {call.getArgOperand(0)})[0]);
  Scalar total = elements[0][0];
  unsigned opcode = getArithmeticReductionInstruction(id);
  for (auto &element : drop_begin(elements)) {
    Scalar pair[] = {total, element[0]};
    total.words = Instruction::isBinaryOp(opcode)
                      ? translateScalar(translator, opcode, pair)
                      : translateScalarIntrinsic(
                            translator, getMinMaxReductionIntrinsicOp(id), pair,
                            total.width);
  }
  return total.words;
}

Registers translateFrexp(Translator &translator, const CallInst &call) {
  Registers mantissas, exponents;
  uint64_t mask =
      lowBits(translator.getWidth(call.getType()->getStructElementType(1)));
  for (auto &in : splitOperands(translator, {call.getArgOperand(0)})) {
    mantissas.push_back(
        computeOnFloats(translator, in, [](double a, double, double) {
          return std::ldexp(a, -getBinaryExponent(a));
        }));
    exponents.push_back(translator.compute(
        [=, format = getFormat(in[0].type)](uint64_t a) {
          return getBinaryExponent(format.decode(a)) & mask;
        },
        Register(in[0])));
  }
  mantissas.append(exponents);
  return mantissas;
}

Registers translateWithOverflow(Translator &translator,
                                const WithOverflowInst &call) {
  Registers results, flags;
  for (auto &in : splitOperands(translator, {call.getLHS(), call.getRHS()})) {
    unsigned opcode = call.getBinaryOp();
    results.append(translateIntegerBinary(translator, opcode, in));
    flags.append(computeExactly(
        translator, in, 1, [=, isSigned = call.isSigned()](ArrayRef<APInt> x) {
          auto widen = [&](const APInt &a) {
            unsigned wide = 2 * a.getBitWidth();
            return isSigned ? a.sext(wide) : a.zext(wide);
          };
          return APInt(1, widen(applyBinary(opcode, x[0], x[1])) !=
                              applyBinary(opcode, widen(x[0]), widen(x[1])));
        }));
  }
  results.append(flags);
  return results;
}

} // namespace

Registers Translator::translateArithmetic(const Operator &op) {
  unsigned opcode = op.getOpcode();
  Registers results;
  for (auto &in : splitOperands(*this, to_vector(op.operand_values()))) {
    if (opcode == Instruction::ICmp) {
      if (in[0].type->isPointerTy())
        for (Scalar &pointer : in)
          pointer.words = {forgetArgument(pointer)};
      results.push_back(
          compareIntegers(*this, cast<CmpInst>(op).getPredicate(), in));
    } else if (opcode == Instruction::FCmp) {
      results.push_back(compute(
          [predicate = cast<CmpInst>(op).getPredicate(),
           format = getFormat(in[0].type)](uint64_t a, uint64_t b) {
            return compareFloats(predicate, format.decode(a), format.decode(b));
          },
          Register(in[0]), Register(in[1])));
    } else if (Instruction::isCast(opcode)) {
      results.append(translateCast(*this, opcode, in[0], op.getType()));
    } else {
      results.append(translateScalar(*this, opcode, in));
    }
  }
  return results;
}

std::optional<Registers> Translator::translateIntrinsic(const CallInst &call) {
  auto *intrinsic = dyn_cast<IntrinsicInst>(&call);
  if (!intrinsic || call.getCalledFunction()->isTargetIntrinsic())
    return std::nullopt;
  Intrinsic::ID id = call.getIntrinsicID();
  if (intrinsic->isAssumeLikeIntrinsic() && call.getType()->isVoidTy())
    return Registers();
  if (isa<MemIntrinsic>(call)) {
    translateMemoryIntrinsic(call);
    return Registers();
  }
  if (id == Intrinsic::trap || id == Intrinsic::debugtrap) {
    emit([](Warp &warp) { warp.fail("the kernel trapped"); });
    return Registers();
  }
  if (id == Intrinsic::expect)
    return get(call.getArgOperand(0));
  if (auto *checked = dyn_cast<WithOverflowInst>(&call))
    return translateWithOverflow(*this, *checked);
  if (id == Intrinsic::frexp)
    return translateFrexp(*this, call);
  if (call.getCalledFunction()->getName().starts_with("llvm.vector.reduce."))
    return translateReduction(*this, call);
  if (call.arg_empty() || !call.getType()->isSingleValueType())
    return std::nullopt;

  Registers results;
  SmallVector<const Value *> arguments(call.args());
  for (auto &in : splitOperands(*this, arguments))
    results.append(
        translateScalarIntrinsic(*this, id, in, getWidth(call.getType())));
  if (results.empty())
    return std::nullopt;
  return results;
}

} // namespace tegula::simulator
