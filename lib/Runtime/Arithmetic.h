// What each step of an expression means.

#ifndef TEGULA_LIB_RUNTIME_ARITHMETIC_H
#define TEGULA_LIB_RUNTIME_ARITHMETIC_H

#include "tegula/Runtime/Expression.h"

#include <algorithm>
#include <cassert>

namespace tegula::runtime {

inline int64_t readLeaf(Expression::Op op, int64_t value,
                        const LaunchValues &values) {
  using Op = Expression::Op;
  switch (op) {
  case Op::Argument:
    return values.arguments[value];
  case Op::StorageBegin:
    return values.storages[value].begin;
  case Op::StorageEnd:
    return values.storages[value].end;
  case Op::Grid:
    return values.grid[value];
  case Op::Multiprocessors:
    return values.multiprocessors;
  case Op::Queue:
    return values.queue;
  default:
    return value;
  }
}

/// `Wrap32` ignores `rhs`.
inline int64_t apply(Expression::Op op, int64_t lhs, int64_t rhs) {
  using Op = Expression::Op;
  auto left = static_cast<uint64_t>(lhs);
  auto right = static_cast<uint64_t>(rhs);
  switch (op) {
  case Op::Wrap32:
    return static_cast<int32_t>(lhs);
  case Op::Add:
    return static_cast<int64_t>(left + right);
  case Op::Subtract:
    return static_cast<int64_t>(left - right);
  case Op::Multiply:
    return static_cast<int64_t>(left * right);
  case Op::Divide:
    // The least integer divided by -1 would trap.
    if (rhs == -1)
      return static_cast<int64_t>(0 - left);
    return rhs == 0 ? 0 : lhs / rhs;
  case Op::Remainder:
    // Most are checks of alignment, for which a division is too slow.
    if (lhs >= 0 && rhs > 0 && (right & (right - 1)) == 0)
      return lhs & (rhs - 1);
    return rhs == 0 || rhs == -1 ? 0 : lhs % rhs;
  case Op::Min:
    return std::min(lhs, rhs);
  case Op::Max:
    return std::max(lhs, rhs);
  case Op::And:
    return lhs & rhs;
  case Op::Or:
    return lhs | rhs;
  case Op::Equal:
    return lhs == rhs;
  case Op::NotEqual:
    return lhs != rhs;
  case Op::Less:
    return lhs < rhs;
  case Op::LessEqual:
    return lhs <= rhs;
  default:
    assert(false && "a leaf");
    return 0;
  }
}

} // namespace tegula::runtime

#endif
