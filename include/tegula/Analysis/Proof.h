// What must hold at launch for a fact about a kernel to be true.

#ifndef TEGULA_ANALYSIS_PROOF_H
#define TEGULA_ANALYSIS_PROOF_H

#include "tegula/Runtime/Expression.h"

#include "llvm/ADT/STLExtras.h"

namespace tegula {

class Proof {
public:
  /// True or false, whatever the launch.
  Proof(bool possible = false) : possible(possible) {}
  static Proof when(const Expression &condition) {
    if (std::optional<int64_t> constant = condition.getConstant())
      return *constant != 0;
    Proof proof = true;
    proof.conditions.push_back(condition);
    return proof;
  }

  bool isPossible() const { return possible; }
  bool isCertain() const { return possible && conditions.empty(); }
  const std::vector<Expression> &getConditions() const { return conditions; }
  /// All of the conditions as one.
  Expression getConjunction() const {
    Expression all = possible;
    for (auto [index, condition] : llvm::enumerate(conditions))
      all = index ? Expression::binary(Expression::Op::And, all, condition)
                  : condition;
    return all;
  }

  Proof &operator&=(const Proof &other) {
    if (!possible || !other.possible)
      return *this = false;
    for (const Expression &condition : other.conditions)
      if (!llvm::is_contained(conditions, condition))
        conditions.push_back(condition);
    return *this;
  }
  friend Proof operator&(Proof lhs, const Proof &rhs) { return lhs &= rhs; }

private:
  bool possible;
  std::vector<Expression> conditions;
};

inline Expression operator+(const Expression &a, const Expression &b) {
  return Expression::binary(Expression::Op::Add, a, b);
}
inline Expression operator-(const Expression &a, const Expression &b) {
  return Expression::binary(Expression::Op::Subtract, a, b);
}
inline Expression operator*(const Expression &a, const Expression &b) {
  return Expression::binary(Expression::Op::Multiply, a, b);
}
inline Expression operator/(const Expression &a, const Expression &b) {
  return Expression::binary(Expression::Op::Divide, a, b);
}
inline Expression operator%(const Expression &a, const Expression &b) {
  return Expression::binary(Expression::Op::Remainder, a, b);
}
inline Expression minimum(const Expression &a, const Expression &b) {
  return Expression::binary(Expression::Op::Min, a, b);
}
inline Expression maximum(const Expression &a, const Expression &b) {
  return Expression::binary(Expression::Op::Max, a, b);
}

inline Proof isAtMost(const Expression &a, const Expression &b) {
  return Proof::when(Expression::binary(Expression::Op::LessEqual, a, b));
}
inline Proof isEqual(const Expression &a, const Expression &b) {
  return Proof::when(Expression::binary(Expression::Op::Equal, a, b));
}

} // namespace tegula

#endif
