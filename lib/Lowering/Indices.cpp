// Cheaper forms of the arithmetic that tiles of indices go through. Each costs
// an instruction or two that a thread's elements share, and saves one in each.

#include "Ops.h"

#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace llvm::PatternMatch;
using namespace tegula;
namespace arith = mlir::arith;

/// The elements of `start + arange` then differ by constants, and need no
/// register each.
static Value *addConstantLast(IRBuilderBase &ir, Value *index, Value *other) {
  Value *base = nullptr;
  ConstantInt *constant = nullptr;
  if (!match(index, m_Add(m_Value(base), m_ConstantInt(constant))))
    return nullptr;
  return ir.CreateAdd(ir.CreateAdd(base, other), constant);
}

/// `x >= 0 & x < n` takes one comparison without a sign.
static Value *mergeRangeCheck(IRBuilderBase &ir, Value *lower, Value *upper) {
  Value *x = nullptr, *limit = nullptr, *others = nullptr, *last = nullptr;
  if (match(lower, m_And(m_Value(others), m_Value(last)))) {
    Value *merged =
        isa<ICmpInst>(last) ? mergeRangeCheck(ir, last, upper) : nullptr;
    return merged ? ir.CreateAnd(others, merged) : nullptr;
  }
  if (!match(lower, m_SpecificICmp(CmpInst::ICMP_SGE, m_Value(x), m_Zero())) ||
      !match(upper,
             m_SpecificICmp(CmpInst::ICMP_SLT, m_Specific(x), m_Value(limit))))
    return nullptr;
  Value *zero = Constant::getNullValue(x->getType());
  return ir.CreateICmpULT(
      x, ir.CreateBinaryIntrinsic(Intrinsic::smax, limit, zero));
}

/// An index equals a wider number, such as a label, only if that fits its type.
static Value *equalInFewerBits(IRBuilderBase &ir, Value *extended,
                               Value *wide) {
  Value *index = nullptr;
  if (!match(extended, m_SExt(m_Value(index))) ||
      !wide->getType()->isIntegerTy(64))
    return nullptr;
  Value *narrow = ir.CreateTrunc(wide, index->getType());
  Value *fits = ir.CreateICmpEQ(ir.CreateSExt(narrow, wide->getType()), wide);
  return ir.CreateAnd(ir.CreateICmpEQ(index, narrow), fits);
}

Value *lowering::computeIndex(IRBuilderBase &ir, mlir::Operation *op,
                              ValueList operands) {
  auto compare = dyn_cast<arith::CmpIOp>(op);
  if (!compare && !isa<arith::AddIOp, arith::AndIOp>(op))
    return nullptr;
  for (unsigned side : {0, 1}) {
    Value *first = operands[side], *second = operands[1 - side];
    if (!compare) {
      if (Value *cheaper =
              (isa<arith::AddIOp>(op) ? addConstantLast
                                      : mergeRangeCheck)(ir, first, second))
        return cheaper;
    } else if (compare.getPredicate() <= arith::CmpIPredicate::ne &&
               isa_and_nonnull<tile::SplatOp, tile::BroadcastOp>(
                   op->getOperand(1 - side).getDefiningOp())) {
      if (Value *equal = equalInFewerBits(ir, first, second))
        return compare.getPredicate() == arith::CmpIPredicate::eq
                   ? equal
                   : ir.CreateNot(equal);
    }
  }
  return nullptr;
}
