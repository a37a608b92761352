// Integer expressions over what is known at launch: the arguments, the grid and
// the device. Guards, tensor maps and the physical grid are all made of them.

#ifndef TEGULA_RUNTIME_EXPRESSION_H
#define TEGULA_RUNTIME_EXPRESSION_H

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tegula {

/// The addresses of the allocation that a pointer argument points into. Where
/// the caller cannot tell, it is the whole address space.
struct Storage {
  int64_t begin = 0;
  int64_t end = INT64_MAX;
};

constexpr int64_t kQueues = 1024;

/// The values of one launch.
struct LaunchValues {
  /// One per kernel argument: an address, a sign-extended integer (a boolean is
  /// 0 or 1), or the bits of a float.
  std::vector<int64_t> arguments;
  /// One per kernel argument. Need only be set where an expression reads it.
  std::vector<Storage> storages;
  std::array<int64_t, 3> grid = {1, 1, 1};
  int64_t multiprocessors = 1;
  /// Which of the binary's `kQueues` counters no other running launch has, for
  /// blocks that draw programs from one. Negative if there is none.
  int64_t queue = 0;
};

/// Arithmetic is on 64 bits and wraps. Division truncates, and by zero gives
/// zero. Comparisons are signed and give 0 or 1.
class Expression {
public:
  enum class Op : uint8_t {
    // Leaves. `Step::value` is the constant, the argument or the axis.
    Constant,
    Argument,
    StorageBegin,
    StorageEnd,
    Grid,
    Multiprocessors,
    Queue,
    // The low 32 bits of one operand, sign-extended.
    Wrap32,
    // Two operands.
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    And,
    Or,
    Equal,
    NotEqual,
    Less,
    LessEqual,
  };
  struct Step {
    Op op;
    int64_t value = 0;
    bool operator==(const Step &) const = default;
  };

  Expression(int64_t constant = 0) : steps{{Op::Constant, constant}} {}
  static Expression leaf(Op op, int64_t index = 0);
  static Expression wrap32(Expression operand);
  /// Folds constants and identities such as `x * 1`.
  static Expression binary(Op op, Expression lhs, const Expression &rhs);

  std::optional<int64_t> getConstant() const;
  int64_t evaluate(const LaunchValues &values) const;
  /// In postfix order.
  const std::vector<Step> &getSteps() const { return steps; }

  /// Infix text with C's precedence, such as `arg3 % 8 == 0` or
  /// `min(grid0 * grid1, multiprocessors)`. The other names are `begin2`,
  /// `end2`, `queue`, `max` and `wrap32`.
  std::string str() const;
  static std::optional<Expression> parse(std::string_view text);

  bool operator==(const Expression &) const = default;

private:
  std::vector<Step> steps;
};

} // namespace tegula

#endif
