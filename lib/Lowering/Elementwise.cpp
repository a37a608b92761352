// Ops that work on each element alone.

#include "Ops.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/IR/PatternMatch.h"

#include <map>

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;
namespace arith = mlir::arith;

/// By an op's name without its dialect.
static const StringMap<unsigned> &getOpcodes() {
  static const StringMap<unsigned> opcodes = {
      {"addi", Instruction::Add},      {"subi", Instruction::Sub},
      {"muli", Instruction::Mul},      {"divsi", Instruction::SDiv},
      {"divui", Instruction::UDiv},    {"remsi", Instruction::SRem},
      {"remui", Instruction::URem},    {"andi", Instruction::And},
      {"ori", Instruction::Or},        {"xori", Instruction::Xor},
      {"shli", Instruction::Shl},      {"shrsi", Instruction::AShr},
      {"shrui", Instruction::LShr},    {"addf", Instruction::FAdd},
      {"subf", Instruction::FSub},     {"mulf", Instruction::FMul},
      {"divf", Instruction::FDiv},     {"negf", Instruction::FNeg},
      {"extsi", Instruction::SExt},    {"extui", Instruction::ZExt},
      {"trunci", Instruction::Trunc},  {"sitofp", Instruction::SIToFP},
      {"uitofp", Instruction::UIToFP}, {"bitcast", Instruction::BitCast}};
  return opcodes;
}

static Intrinsic::ID getIntrinsic(StringRef name) {
  return StringSwitch<Intrinsic::ID>(name)
      .Case("minsi", Intrinsic::smin)
      .Case("maxsi", Intrinsic::smax)
      .Case("minui", Intrinsic::umin)
      .Case("maxui", Intrinsic::umax)
      .Case("minnumf", Intrinsic::minnum)
      .Case("maxnumf", Intrinsic::maxnum)
      .Case("minimumf", Intrinsic::minimum)
      .Case("maximumf", Intrinsic::maximum)
      .Case("absf", Intrinsic::fabs)
      .Case("floor", Intrinsic::floor)
      .Case("ceil", Intrinsic::ceil)
      .Case("fma", Intrinsic::fma)
      .Case("sqrt", Intrinsic::sqrt)
      .Default(Intrinsic::not_intrinsic);
}

static CmpInst::Predicate getPredicate(arith::CmpIOp op) {
  constexpr CmpInst::Predicate kPredicates[] = {
      CmpInst::ICMP_EQ,  CmpInst::ICMP_NE,  CmpInst::ICMP_SLT,
      CmpInst::ICMP_SLE, CmpInst::ICMP_SGT, CmpInst::ICMP_SGE,
      CmpInst::ICMP_ULT, CmpInst::ICMP_ULE, CmpInst::ICMP_UGT,
      CmpInst::ICMP_UGE};
  return kPredicates[unsigned(op.getPredicate())];
}

static CmpInst::Predicate getPredicate(arith::CmpFOp op) {
  constexpr CmpInst::Predicate kPredicates[] = {
      CmpInst::FCMP_FALSE, CmpInst::FCMP_OEQ, CmpInst::FCMP_OGT,
      CmpInst::FCMP_OGE,   CmpInst::FCMP_OLT, CmpInst::FCMP_OLE,
      CmpInst::FCMP_ONE,   CmpInst::FCMP_ORD, CmpInst::FCMP_UEQ,
      CmpInst::FCMP_UGT,   CmpInst::FCMP_UGE, CmpInst::FCMP_ULT,
      CmpInst::FCMP_ULE,   CmpInst::FCMP_UNE, CmpInst::FCMP_UNO,
      CmpInst::FCMP_TRUE};
  return kPredicates[unsigned(op.getPredicate())];
}

namespace {
class ElementwiseOp {
public:
  ElementwiseOp(Emitter &e, mlir::Operation *op)
      : e(e), ir(e.ir), op(op), name(op->getName().stripDialect()),
        type(e.getType(op->getResult(0).getType())) {
    for (mlir::Value operand : op->getOperands())
      tiles.push_back(e.get(operand));
  }

  void lower();

private:
  /// A value per result; empty if the op is unknown.
  Values compute(ValueList operands);
  bool isApproximate() const;
  Value *approximate(ValueList operands);
  Value *getScale(Value *divisor);
  void scaleDividends();
  Value *callLibrary(ValueList operands);
  Value *shift(unsigned opcode, Value *value, Value *count);
  Value *divide(unsigned opcode, Value *dividend, Value *divisor);
  Value *convertToInteger(Value *value, bool isSigned);
  Value *mergeZeroPoint(Value *lhs, Value *rhs);
  Values computePair(ValueList first, ValueList second);

  Emitter &e;
  IRBuilder<> &ir;
  mlir::Operation *op;
  StringRef name;
  Type *type;
  SmallVector<Values> tiles;
  bool isScaled = false;
};
} // namespace

bool ElementwiseOp::isApproximate() const {
  auto flags = dyn_cast<arith::ArithFastMathInterface>(op);
  return flags && type->isFloatTy() && flags.getFastMathFlagsAttr() &&
         bitEnumContainsAll(flags.getFastMathFlagsAttr().getValue(),
                            arith::FastMathFlags::afn);
}

Value *ElementwiseOp::approximate(ValueList operands) {
  if (!isApproximate())
    return nullptr;
  auto constant = [&](double value) { return ConstantFP::get(type, value); };
  if (name == "exp")
    return e.isa->approximate(
        "subnormal_exp2", ir.CreateFMul(operands[0], constant(numbers::log2e)));
  if (name != "divf")
    return e.isa->approximate(name, operands);
  if (count(tiles[1], operands[1]) == 1)
    return e.isa->approximate("div", operands);

  // Elements that share a divisor share its reciprocal.
  Value *scale = getScale(operands[1]);
  Value *reciprocal =
      e.isa->approximate("rcp", ir.CreateFMul(operands[1], scale));
  return ir.CreateFMul(
      isScaled ? operands[0] : ir.CreateFMul(operands[0], scale), reciprocal);
}

/// What keeps a divisor's reciprocal a normal number. It is nearly always one.
Value *ElementwiseOp::getScale(Value *divisor) {
  auto constant = [&](double value) { return ConstantFP::get(type, value); };
  Value *size = ir.CreateUnaryIntrinsic(Intrinsic::fabs, divisor);
  return ir.CreateSelect(
      ir.CreateFCmpOGT(size, constant(0x1p126)), constant(0.25),
      ir.CreateSelect(ir.CreateFCmpOLT(size, constant(0x1p-126)),
                      constant(0x1p24), constant(1)));
}

/// A thread with many elements and one divisor branches round the scaling.
void ElementwiseOp::scaleDividends() {
  constexpr size_t kMinElements = 32;
  isScaled = isa<arith::DivFOp>(op) && isApproximate() &&
             tiles[0].size() >= kMinElements && tiles[1].size() > 1 &&
             all_equal(tiles[1]);
  if (!isScaled)
    return;
  Value *scale = getScale(tiles[1][0]);
  tiles[0] =
      changeIf(e, ir.CreateFCmpONE(scale, ConstantFP::get(type, 1)), tiles[0],
               [&](size_t i) { return ir.CreateFMul(tiles[0][i], scale); });
}

Value *ElementwiseOp::callLibrary(ValueList operands) {
  Type *wide = type->isDoubleTy() ? type : ir.getFloatTy();
  std::string function = name == "remf"   ? "fmod"
                         : name == "powf" ? "pow"
                                          : name.str();
  Values widened = map_to_vector<4>(
      operands, [&](Value *operand) { return ir.CreateFPExt(operand, wide); });
  return ir.CreateFPTrunc(
      e.call(e.isa->getMathSymbol(function + (wide->isFloatTy() ? "f" : "")),
             wide, widened, true),
      type);
}

/// LLVM leaves a shift by the whole width undefined; GPUs shift everything out.
Value *ElementwiseOp::shift(unsigned opcode, Value *value, Value *count) {
  Value *last = ConstantInt::get(type, type->getIntegerBitWidth() - 1);
  Value *fits = ir.CreateICmpULE(count, last);
  if (opcode == Instruction::AShr)
    return ir.CreateAShr(value, ir.CreateSelect(fits, count, last));
  // LLVM 22 takes the select for PTX's own clamping, but cuts the count to 32
  // bits. Two shifts by half of it need no select.
  if (type->isIntegerTy(64) && !isa<Constant>(count)) {
    count = ir.CreateBinaryIntrinsic(Intrinsic::umin, count, ir.getInt64(64));
    Value *half = ir.CreateLShr(count, 1);
    return ir.CreateNAryOp(opcode, {ir.CreateNAryOp(opcode, {value, half}),
                                    ir.CreateSub(count, half)});
  }
  Value *shifted = ir.CreateNAryOp(opcode, {value, count});
  return fits == ir.getTrue()
             ? shifted
             : ir.CreateSelect(fits, shifted, ConstantInt::get(type, 0));
}

/// LLVM takes for granted that no division is by zero, or overflows. Here zero
/// divides as one does, and the least integer over -1 wraps.
Value *ElementwiseOp::divide(unsigned opcode, Value *dividend, Value *divisor) {
  Constant *one = ConstantInt::get(type, 1);
  if (type->isIntegerTy(1))
    return opcode == Instruction::UDiv || opcode == Instruction::SDiv
               ? dividend
               : ir.getFalse();
  if (opcode == Instruction::UDiv || opcode == Instruction::URem)
    return ir.CreateNAryOp(
        opcode,
        {dividend, ir.CreateBinaryIntrinsic(Intrinsic::umax, divisor, one)});
  Value *isUnit = ir.CreateICmpULE(ir.CreateAdd(divisor, one), one);
  Value *result = ir.CreateNAryOp(
      opcode, {dividend, ir.CreateSelect(isUnit, one, divisor)});
  Value *negates = ir.CreateICmpEQ(divisor, Constant::getAllOnesValue(type));
  return opcode == Instruction::SRem || negates == ir.getFalse()
             ? result
             : ir.CreateSelect(negates, ir.CreateNeg(result), result);
}

/// As NVIDIA's chips do it, whose narrowest conversion has 16 bits.
Value *ElementwiseOp::convertToInteger(Value *value, bool isSigned) {
  Type *wide = ir.getIntNTy(std::max(type->getIntegerBitWidth(), 16U));
  Value *integer = isa<Constant>(value)
                       ? nullptr
                       : e.isa->convertToInteger(value, wide, isSigned);
  if (!integer)
    integer = ir.CreateIntrinsic(
        wide, isSigned ? Intrinsic::fptosi_sat : Intrinsic::fptoui_sat, value);
  return ir.CreateTrunc(integer, type);
}

Values ElementwiseOp::compute(ValueList x) {
  if (Value *fast = approximate(x))
    return {fast};
  if (Value *cheaper = computeIndex(ir, op, x))
    return {cheaper};
  if (auto known = getOpcodes().find(name); known != getOpcodes().end()) {
    unsigned opcode = known->second;
    if (Instruction::isCast(opcode))
      return {ir.CreateCast(Instruction::CastOps(opcode), x[0], type)};
    if (Instruction::isIntDivRem(opcode))
      return {divide(opcode, x[0], x[1])};
    return {Instruction::isShift(opcode) ? shift(opcode, x[0], x[1])
                                         : ir.CreateNAryOp(opcode, x)};
  }
  if (Intrinsic::ID intrinsic = getIntrinsic(name))
    return {ir.CreateIntrinsic(type, intrinsic, x)};

  return TypeSwitch<mlir::Operation *, Values>(op)
      .Case<arith::CmpIOp, arith::CmpFOp>([&](auto compare) -> Values {
        return {ir.CreateCmp(getPredicate(compare), x[0], x[1])};
      })
      .Case([&](arith::SelectOp) -> Values {
        return {ir.CreateSelect(x[0], x[1], x[2])};
      })
      .Case<arith::FPToSIOp, arith::FPToUIOp>([&](auto) -> Values {
        return {convertToInteger(x[0], isa<arith::FPToSIOp>(op))};
      })
      .Case([&](mlir::math::AbsIOp) -> Values {
        return {ir.CreateBinaryIntrinsic(Intrinsic::abs, x[0], ir.getFalse())};
      })
      .Case<arith::MulUIExtendedOp, arith::MulSIExtendedOp>(
          [&](auto) -> Values {
            unsigned bits = type->getIntegerBitWidth();
            auto widen = [&](Value *value) {
              return ir.CreateIntCast(value, ir.getIntNTy(2 * bits),
                                      isa<arith::MulSIExtendedOp>(op));
            };
            Value *product = ir.CreateMul(widen(x[0]), widen(x[1]));
            return {ir.CreateTrunc(product, type),
                    ir.CreateTrunc(ir.CreateLShr(product, bits), type)};
          })
      .Case([&](tile::OffsetOp offset) -> Values {
        return {ir.CreateGEP(e.getType(tile::getPointeeTile(offset.getType())),
                             x[0], ir.CreateSExt(x[1], ir.getInt64Ty()))};
      })
      .Case([&](tile::CastPointerOp) -> Values {
        return {ir.CreateBitOrPointerCast(x[0], type)};
      })
      .Case([&](tile::CallOp call) -> Values {
        if (Value *result = e.isa->callInstruction(call.getSymbol(), x))
          return {result};
        return {e.call(call.getLibrary()
                           ? call.getSymbol().str()
                           : e.isa->getMathSymbol(call.getSymbol()),
                       type, x, call.getPure())};
      })
      .Default([&](mlir::Operation *) -> Values {
        bool isMath = isa<arith::RemFOp>(op) ||
                      isa<mlir::math::MathDialect>(op->getDialect());
        if (isMath && type->isFloatingPointTy() &&
            all_of(x,
                   [&](Value *operand) { return operand->getType() == type; }))
          return {callLibrary(x)};
        return {};
      });
}

/// Casting a small integer ends in an exact subtraction, which can take a zero
/// point along.
Value *ElementwiseOp::mergeZeroPoint(Value *lhs, Value *rhs) {
  using namespace PatternMatch;
  Value *biased = nullptr;
  const APFloat *bias = nullptr, *point = nullptr;
  if (!isa<arith::SubFOp>(op) ||
      !isa_and_nonnull<arith::SIToFPOp, arith::UIToFPOp>(
          op->getOperand(0).getDefiningOp()) ||
      !match(lhs, m_FSub(m_Value(biased), m_APFloat(bias))) ||
      !match(rhs, m_APFloat(point)))
    return nullptr;
  APFloat total = *bias;
  if (total.add(*point, RoundingMode::NearestTiesToEven) != APFloat::opOK)
    return nullptr;
  return ir.CreateFSub(biased, ConstantFP::get(lhs->getType(), total));
}

/// Two neighbours at once, where one instruction serves both.
Values ElementwiseOp::computePair(ValueList first, ValueList second) {
  auto narrowing = dyn_cast<arith::TruncFOp>(op);
  if (narrowing || isa<arith::ExtFOp>(op))
    return castFloats(e, {first[0], second[0]},
                      getElementTypeOrSelf(op->getOperand(0)),
                      getElementTypeOrSelf(op->getResult(0)),
                      narrowing && narrowing.getRoundingmode() ==
                                       arith::RoundingMode::toward_zero);
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    return castSmallIntegers(e, {first[0], second[0]}, type,
                             isa<arith::SIToFPOp>(op));
  // Chips with tensor memory also take two floats at a time.
  bool takesPairs = type->is16bitFPTy() ||
                    (type->isFloatTy() && e.columns.address && first != second);
  if (!takesPairs || !isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
    return {};
  Values operands = {packVector(ir, {first[0], second[0]}),
                     packVector(ir, {first[1], second[1]})};
  Value *merged = mergeZeroPoint(operands[0], operands[1]);
  return unpackVector(ir, merged ? merged : compute(operands)[0]);
}

void ElementwiseOp::lower() {
  IRBuilderBase::FastMathFlagGuard guard(ir);
  FastMathFlags flags;
  // Or else unrolling a loop would change how its results are rounded.
  bool isCarried = isa<arith::MulFOp>(op) && op->hasAttr(block::kRoundedAttr);
  flags.setAllowContract(!e.settings.getOptions().isUnfused && !isCarried);
  if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op) || isApproximate())
    ir.setFastMathFlags(flags);

  if (Values tile = avoidRareWork(e, op); !tile.empty())
    return e.set(op->getResult(0), tile);
  scaleDividends();
  auto getOperands = [&](unsigned reg) {
    return map_to_vector<4>(
        tiles, [&](const Values &tile) { return tile[reg % tile.size()]; });
  };
  unsigned registers = e.getLayout(op->getResult(0)).getRegisterCount();
  bool isRepeatable = mlir::isMemoryEffectFree(op);
  SmallVector<Values> results(op->getNumResults());
  // A broadcast tile has few distinct elements.
  std::map<Values, Values> known;
  for (unsigned reg = 0; reg < registers; ++reg) {
    Values operands = getOperands(reg);
    if (!known.contains(operands) || !isRepeatable) {
      Values neighbour = getOperands(reg ^ 1);
      if (Values pair = computePair(operands, neighbour); !pair.empty()) {
        known[neighbour] = {pair[1]};
        known[operands] = {pair[0]};
      } else {
        known[operands] = compute(operands);
      }
    }
    if (known[operands].empty()) {
      op->emitOpError("cannot be used in a kernel");
      e.hasFailed = true;
      return;
    }
    for (auto [result, value] : zip(results, known[operands]))
      result.push_back(value);
  }
  for (auto [result, tile] : zip(op->getResults(), results))
    e.set(result, tile);
}

void lowering::lowerElementwise(Emitter &e, mlir::Operation *op) {
  if (!op->hasTrait<mlir::OpTrait::Elementwise>() || !op->getNumResults()) {
    op->emitOpError("cannot be used in a kernel");
    e.hasFailed = true;
    return;
  }
  ElementwiseOp(e, op).lower();
}
