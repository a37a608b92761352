#include "tegula/Analysis/Contiguity.h"

#include "llvm/ADT/TypeSwitch.h"

#include <bit>

using namespace mlir;
using namespace tegula;

/// Every launch evaluates its guards, so they must stay few.
constexpr size_t kMaxConditions = 48;

static int64_t getLength(Index bits) {
  return int64_t(1) << std::popcount(bits);
}

/// The bytes that a pointer steps by; one for an integer.
static int64_t getUnit(Value value) {
  auto pointer = dyn_cast<tile::PointerType>(getElementTypeOrSelf(value));
  return pointer ? tile::getElementBytes(pointer.getPointee()) : 1;
}

/// Whether a hint's promise covers the runs along `bits`.
static bool promises(Operation *op, tile::HintKind kind, Index bits,
                     int64_t unit = 1) {
  auto hint = dyn_cast_or_null<tile::HintOp>(op);
  if (!hint || hint.getKind() != kind)
    return false;
  Axes axes = block::getAxes(hint.getType());
  int64_t length = getLength(bits);
  for (unsigned axis = 0; axis < axes.getRank(); ++axis)
    if (bits == axes.at(axis, length - 1) && length <= axes.getExtent(axis))
      return hint.getValues()[axis] % (length * unit) == 0;
  return false;
}

/// Memoises, and follows values through control flow. A loop's value has a
/// property if it starts with it and, having it, keeps it.
Proof Contiguity::answer(Value value, int kind, int64_t detail, Question ask,
                         function_ref<Proof(Operation *)> inspect) {
  Key key = {value.getAsOpaquePointer(), kind, detail};
  if (auto known = answers.find(key); known != answers.end())
    return known->second;

  auto induce = [&](Value first, Value next) {
    Proof proof = ask(first);
    size_t unassumed = history.size();
    answers[key] = true;
    if (proof.isPossible())
      proof &= ask(next);
    // What followed from the assumption stands if that was right. What could
    // not be shown even with it stands in any case.
    for (; !proof.isCertain() && history.size() > unassumed; history.pop_back())
      if (answers[history.back()].isPossible())
        answers.erase(history.back());
    return proof;
  };

  Proof proof;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    unsigned index = argument.getArgNumber();
    Operation *owner = argument.getOwner()->getParentOp();
    if (auto loop = dyn_cast<scf::ForOp>(owner))
      proof = argument == loop.getInductionVar()
                  ? ask(loop.getLowerBound()) & ask(loop.getStep())
                  : induce(loop.getTiedLoopInit(argument)->get(),
                           loop.getTiedLoopYieldedValue(argument)->get());
    else if (auto open = dyn_cast<scf::WhileOp>(owner))
      proof = argument.getOwner() == open.getBeforeBody()
                  ? induce(open.getInits()[index],
                           open.getYieldOp().getOperand(index))
                  : ask(open.getConditionOp().getArgs()[index]);
  } else {
    auto result = cast<OpResult>(value);
    unsigned index = result.getResultNumber();
    if (auto loop = dyn_cast<scf::ForOp>(result.getOwner()))
      proof = ask(loop.getRegionIterArg(index));
    else if (auto open = dyn_cast<scf::WhileOp>(result.getOwner()))
      proof = ask(open.getConditionOp().getArgs()[index]);
    else if (auto branch = dyn_cast<scf::IfOp>(result.getOwner()))
      proof = ask(branch.thenYield().getOperand(index)) &
              ask(branch.elseYield().getOperand(index));
    else
      proof = inspect(result.getOwner());
  }
  if (proof.getConditions().size() > kMaxConditions)
    proof = false;
  history.push_back(key);
  return answers[key] = proof;
}

Proof Contiguity::staysBetweenMultiples(Value counter, Value step, Index bits) {
  Proof proof = countsUp(counter, bits, Start::Aligned);
  if (!proof.isPossible())
    return false;
  return proof & isConstant(step, bits) & isMultiple(step, getLength(bits));
}

//===----------------------------------------------------------------------===//
// Constancy
//===----------------------------------------------------------------------===//

Proof Contiguity::isConstant(Value value, Index bits) {
  if (!bits || !isa<RankedTensorType>(value.getType()))
    return true;
  return answer(
      value, -1, bits, [&](Value other) { return isConstant(other, bits); },
      [&](Operation *op) { return proveConstant(op, bits); });
}

Proof Contiguity::proveConstant(Operation *op, Index bits) {
  if (isa<tile::SplatOp>(op) || promises(op, tile::HintKind::Constant, bits))
    return true;
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<SplatElementsAttr>(constant.getValue());
  std::optional<LinearMap> relation = block::getOperandRelation(op);
  if (isa<tile::JoinOp>(op) && bits & 1)
    return false;
  bool elementwise = op->hasTrait<OpTrait::Elementwise>() &&
                     isMemoryEffectFree(op) && !isa<tile::AssemblyOp>(op);
  if (!relation && !elementwise && !isa<tile::HintOp>(op))
    return false;

  Proof proof = true;
  for (Value operand : op->getOperands())
    proof &= isConstant(operand, relation ? (*relation)(bits) : bits);
  if (proof.isPossible() || op->getNumOperands() != 2)
    return proof;

  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  return TypeSwitch<Operation *, Proof>(op)
      .Case([&](arith::CmpIOp compare) -> Proof {
        using enum arith::CmpIPredicate;
        if (llvm::is_contained({slt, sge, ult, uge}, compare.getPredicate()))
          return staysBetweenMultiples(lhs, rhs, bits);
        if (llvm::is_contained({sgt, sle, ugt, ule}, compare.getPredicate()))
          return staysBetweenMultiples(rhs, lhs, bits);
        return false;
      })
      .Case(
          [&](arith::DivUIOp) { return staysBetweenMultiples(lhs, rhs, bits); })
      .Case([&](arith::DivSIOp) {
        return staysBetweenMultiples(lhs, rhs, bits) &
               ranges.get(lhs).isAtLeast(0);
      })
      .Case<arith::ShRSIOp, arith::ShRUIOp>([&](auto) {
        return countsUp(lhs, bits, Start::Aligned) &
               (getConstantInteger(rhs) >= std::popcount(bits));
      })
      .Default(Proof());
}

//===----------------------------------------------------------------------===//
// Contiguity
//===----------------------------------------------------------------------===//

Proof Contiguity::countsUp(Value value, Index bits, Start start) {
  if (!isa<RankedTensorType>(value.getType()))
    return false;
  // Narrow integers wrap in earnest: at half their range if signed. Only a run
  // that is aligned and no longer than that has no wrap inside it.
  auto integer = dyn_cast<IntegerType>(getElementTypeOrSelf(value));
  if (integer && integer.getWidth() < 32 && start != Start::Mostly) {
    if (unsigned(std::popcount(bits)) >= integer.getWidth())
      return false;
    start = Start::Aligned;
  }
  return answer(
      value, int(start), bits,
      [&](Value other) { return countsUp(other, bits, start); },
      [&](Operation *op) { return proveCounting(op, bits, start); });
}

Proof Contiguity::proveCounting(Operation *op, Index bits, Start start) {
  int64_t length = getLength(bits);
  if (std::optional<LinearMap> relation = block::getOperandRelation(op)) {
    Bases images = llvm::map_to_vector<8>(splitBits(bits), *relation);
    Proof proof = images.front() && llvm::is_sorted(images);
    for (Value operand : op->getOperands())
      if (proof.isPossible())
        proof &= countsUp(operand, joinBits(images), start);
    return proof;
  }

  auto counts = [&](unsigned index) {
    return countsUp(op->getOperand(index), bits, start);
  };
  auto shifted = [&](unsigned counter) -> Proof {
    Value shift = op->getOperand(1 - counter);
    Proof proof = counts(counter);
    if (proof.isPossible())
      proof &= isConstant(shift, bits);
    if (proof.isPossible() && start == Start::Aligned)
      proof &= isMultiple(shift, length * getUnit(shift));
    return proof;
  };
  auto scaled = [&](unsigned counter) -> Proof {
    std::optional<Expression> scale =
        ranges.getLaunchValue(op->getOperand(1 - counter));
    return scale ? counts(counter) & isEqual(*scale, 1) : false;
  };
  return TypeSwitch<Operation *, Proof>(op)
      .Case([&](tile::IotaOp) { return bits == length - 1; })
      .Case<arith::AddIOp, tile::OffsetOp>(
          [&](auto) { return settings.choose(shifted(0), shifted(1)); })
      .Case([&](arith::SubIOp) { return shifted(0); })
      .Case(
          [&](arith::MulIOp) { return settings.choose(scaled(0), scaled(1)); })
      .Case<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>([&](auto cast) {
        return counts(0) & (tile::getElementBits(cast.getType()) >= 8);
      })
      .Case([&](tile::CastPointerOp cast) {
        return counts(0) &
               (getUnit(cast.getSource()) == getUnit(cast.getResult()));
      })
      .Case<arith::RemSIOp, arith::RemUIOp>([&](auto remainder) -> Proof {
        if (start == Start::Mostly)
          return counts(0);
        Value lhs = remainder.getLhs();
        return staysBetweenMultiples(lhs, remainder.getRhs(), bits) &
               (isa<arith::RemUIOp>(op) ? true : ranges.get(lhs).isAtLeast(0));
      })
      .Case([&](arith::AndIOp mask) -> Proof {
        std::optional<int64_t> kept = getConstantInteger(mask.getRhs());
        if (!kept || ~*kept & (length - 1))
          return false;
        return countsUp(mask.getLhs(), bits,
                        start == Start::Mostly ? start : Start::Aligned);
      })
      .Case<arith::MinSIOp, arith::MaxSIOp>([&](auto) -> Proof {
        return start == Start::Mostly ? settings.choose(counts(0), counts(1))
                                      : false;
      })
      .Case([&](arith::SelectOp select) -> Proof {
        if (start == Start::Mostly)
          return settings.choose(counts(1), counts(2));
        return isConstant(select.getCondition(), bits) & counts(1) & counts(2);
      })
      .Case([&](tile::HintOp hint) -> Proof {
        // The two promises may come in either order.
        bool contiguous = false, aligned = start != Start::Aligned;
        Value source = hint;
        for (; auto inner = source.getDefiningOp<tile::HintOp>();
             source = inner.getSource()) {
          contiguous |= promises(inner, tile::HintKind::Contiguous, bits);
          aligned |= promises(inner, tile::HintKind::MultipleOf, bits,
                              getUnit(source));
        }
        if (aligned && contiguous)
          return true;
        Proof promised = aligned && start == Start::Aligned
                             ? countsUp(source, bits, Start::Anywhere)
                             : false;
        return settings.choose(promised, countsUp(source, bits, start));
      })
      .Default(Proof());
}

//===----------------------------------------------------------------------===//
// Divisibility
//===----------------------------------------------------------------------===//

Proof Contiguity::isMultiple(Value value, int64_t factor) {
  if (factor <= 1)
    return true;
  if (std::optional<int64_t> constant = getConstantInteger(value))
    return *constant % factor == 0;
  auto argument = dyn_cast<BlockArgument>(value);
  if (argument && isa<func::FuncOp>(argument.getOwner()->getParentOp())) {
    Expression number =
        Expression::leaf(Expression::Op::Argument, argument.getArgNumber());
    return isEqual(number % factor, 0);
  }
  Proof proof = answer(
      value, -2, factor, [&](Value other) { return isMultiple(other, factor); },
      [&](Operation *op) { return proveMultiple(op, factor); });
  std::optional<Expression> exact = ranges.getLaunchValue(value);
  return exact ? settings.choose(proof, isEqual(*exact % factor, 0)) : proof;
}

Proof Contiguity::proveMultiple(Operation *op, int64_t factor) {
  auto operand = [&](unsigned index, int64_t needed) {
    return isMultiple(op->getOperand(index), needed);
  };
  auto getShift = [&]() -> int64_t {
    std::optional<int64_t> shift = getConstantInteger(op->getOperand(1));
    return shift && uint64_t(*shift) < 24 ? *shift : -1;
  };
  return TypeSwitch<Operation *, Proof>(op)
      .Case<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::SplitOp,
            tile::TransposeOp, tile::CastPointerOp, arith::ExtSIOp,
            arith::ExtUIOp, arith::TruncIOp>(
          [&](auto) { return operand(0, factor); })
      .Case<arith::AddIOp, arith::SubIOp, arith::OrIOp, arith::XOrIOp,
            arith::MinSIOp, arith::MaxSIOp, arith::MinUIOp, arith::MaxUIOp,
            arith::RemSIOp, arith::RemUIOp, tile::JoinOp>(
          [&](auto) { return operand(0, factor) & operand(1, factor); })
      .Case([&](arith::SelectOp) {
        return operand(1, factor) & operand(2, factor);
      })
      .Case([&](arith::AndIOp) {
        return settings.choose(operand(0, factor), operand(1, factor));
      })
      .Case([&](tile::OffsetOp offset) {
        return operand(0, factor) & operand(1, factor / getUnit(offset));
      })
      .Case([&](arith::MulIOp) {
        Proof best;
        for (int64_t share = factor; share && !best.isCertain(); share /= 2)
          best = settings.choose(best, operand(0, share) &
                                           operand(1, factor / share));
        return best;
      })
      .Case([&](arith::ShLIOp) {
        return operand(0, factor >> std::max<int64_t>(getShift(), 0));
      })
      .Case<arith::ShRSIOp, arith::ShRUIOp>([&](auto) -> Proof {
        return getShift() < 0 || factor > 1 << 20
                   ? false
                   : operand(0, factor << getShift());
      })
      .Case<arith::DivSIOp, arith::DivUIOp>([&](auto division) -> Proof {
        int64_t divisor = getConstantInteger(division.getRhs()).value_or(0);
        if (!llvm::isPowerOf2_64(divisor) ||
            !llvm::isUInt<20>(divisor | factor))
          return false;
        return operand(0, factor * divisor);
      })
      .Case([&](tile::HintOp hint) -> Proof {
        if (hint.getKind() == tile::HintKind::EachMultipleOf &&
            llvm::all_of(hint.getValues(),
                         [&](int64_t value) { return value % factor == 0; }))
          return true;
        return operand(0, factor);
      })
      .Default(Proof());
}

//===----------------------------------------------------------------------===//
// Constant steps
//===----------------------------------------------------------------------===//

std::optional<int64_t> Contiguity::getStep(Value value, Index bit) {
  if (isConstant(value, bit).isCertain())
    return 0;
  Operation *op = value.getDefiningOp();
  if (!op || tile::getElementBits(value.getType()) < 32)
    return std::nullopt;
  if (auto known = steps.find({value, bit}); known != steps.end())
    return known->second;

  std::optional<int64_t> step;
  if (isa<tile::IotaOp>(op)) {
    step = bit;
  } else if (isa<tile::HintOp, arith::ExtSIOp>(op)) {
    step = getStep(op->getOperand(0), bit);
  } else if (isa<tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp>(op)) {
    step = getStep(op->getOperand(0), (*block::getOperandRelation(op))(bit));
  } else if (isa<arith::AddIOp, tile::OffsetOp, arith::MulIOp>(op)) {
    bool scales = isa<arith::MulIOp>(op);
    std::optional<int64_t> lhs = getStep(op->getOperand(0), bit);
    std::optional<int64_t> rhs = scales ? getConstantInteger(op->getOperand(1))
                                        : getStep(op->getOperand(1), bit);
    if (lhs && rhs && llvm::isInt<24>(*lhs) && llvm::isInt<24>(*rhs))
      step = scales ? *lhs * *rhs : *lhs + *rhs;
  }
  return steps[{value, bit}] = step;
}
