#include "tegula/Runtime/Expression.h"

#include "Arithmetic.h"

#include <charconv>

using namespace tegula;
using namespace tegula::runtime;
using Op = Expression::Op;

//===----------------------------------------------------------------------===//
// Meaning
//===----------------------------------------------------------------------===//

Expression Expression::leaf(Op op, int64_t index) {
  assert(op < Op::Wrap32 && "not a leaf");
  Expression result;
  result.steps.front() = {op, index};
  return result;
}

Expression Expression::wrap32(Expression operand) {
  if (std::optional<int64_t> constant = operand.getConstant())
    return static_cast<int32_t>(*constant);
  if (operand.steps.back().op != Op::Wrap32)
    operand.steps.push_back({Op::Wrap32});
  return operand;
}

Expression Expression::binary(Op op, Expression lhs, const Expression &rhs) {
  std::optional<int64_t> left = lhs.getConstant();
  std::optional<int64_t> right = rhs.getConstant();
  if (left && right)
    return apply(op, *left, *right);

  if ((op == Op::Multiply || op == Op::And) && (left == 0 || right == 0))
    return 0;
  if (op == Op::Remainder && right == 1)
    return 0;
  if (((op == Op::Add || op == Op::Or) && left == 0) ||
      (op == Op::Multiply && left == 1))
    return rhs;
  if (((op == Op::Add || op == Op::Or || op == Op::Subtract) && right == 0) ||
      ((op == Op::Multiply || op == Op::Divide) && right == 1))
    return lhs;
  if (lhs == rhs) {
    if (op == Op::Min || op == Op::Max || op == Op::And || op == Op::Or)
      return lhs;
    if (op == Op::Subtract || op >= Op::Equal)
      return apply(op, 0, 0);
  }

  lhs.steps.insert(lhs.steps.end(), rhs.steps.begin(), rhs.steps.end());
  lhs.steps.push_back({op});
  return lhs;
}

std::optional<int64_t> Expression::getConstant() const {
  if (steps.size() == 1 && steps.front().op == Op::Constant)
    return steps.front().value;
  return std::nullopt;
}

int64_t Expression::evaluate(const LaunchValues &values) const {
  // Every launch comes here, so only a very long expression allocates.
  std::array<int64_t, 64> small;
  std::vector<int64_t> large;
  if (steps.size() > small.size())
    large.resize(steps.size());
  int64_t *stack = large.empty() ? small.data() : large.data();

  size_t size = 0;
  for (auto [op, value] : steps) {
    if (op < Op::Wrap32) {
      stack[size++] = readLeaf(op, value, values);
      continue;
    }
    int64_t rhs = op == Op::Wrap32 ? 0 : stack[--size];
    stack[size - 1] = apply(op, stack[size - 1], rhs);
  }
  return stack[0];
}

//===----------------------------------------------------------------------===//
// Text
//===----------------------------------------------------------------------===//

namespace {
struct Spelling {
  Op op;
  std::string_view text;
  /// Of an infix operator; a higher one binds tighter.
  int precedence;
};
} // namespace

/// The precedence of leaves and calls.
constexpr int kAtom = 7;

// `<=` comes before `<`, since the parser takes the first match.
constexpr Spelling kSpellings[] = {
    {Op::Or, "|", 1},
    {Op::And, "&", 2},
    {Op::Equal, "==", 3},
    {Op::NotEqual, "!=", 3},
    {Op::LessEqual, "<=", 4},
    {Op::Less, "<", 4},
    {Op::Add, "+", 5},
    {Op::Subtract, "-", 5},
    {Op::Multiply, "*", 6},
    {Op::Divide, "/", 6},
    {Op::Remainder, "%", 6},
    {Op::Min, "min", kAtom},
    {Op::Max, "max", kAtom},
    {Op::Wrap32, "wrap32", kAtom},
    {Op::Argument, "arg", kAtom},
    {Op::StorageBegin, "begin", kAtom},
    {Op::StorageEnd, "end", kAtom},
    {Op::Grid, "grid", kAtom},
    {Op::Multiprocessors, "multiprocessors", kAtom},
    {Op::Queue, "queue", kAtom},
    {Op::Constant, "", kAtom},
};

std::string Expression::str() const {
  struct Text {
    std::string text;
    int precedence;
  };
  std::vector<Text> stack;
  auto pop = [&](int precedence = 0) {
    Text top = std::move(stack.back());
    stack.pop_back();
    return top.precedence < precedence ? "(" + top.text + ")" : top.text;
  };

  for (auto [op, value] : steps) {
    const Spelling &spelling =
        *std::ranges::find(kSpellings, op, &Spelling::op);
    std::string text(spelling.text);
    if (op < Op::Multiprocessors) {
      text += std::to_string(value);
    } else if (op == Op::Wrap32) {
      text += "(" + pop() + ")";
    } else if (op == Op::Min || op == Op::Max) {
      std::string rhs = pop();
      text += "(" + pop() + ", " + rhs + ")";
    } else if (op > Op::Wrap32) {
      std::string rhs = pop(spelling.precedence + 1);
      text = pop(spelling.precedence) + " " + text + " " + rhs;
    }
    stack.push_back({std::move(text), spelling.precedence});
  }
  return pop();
}

namespace {
/// Precedence climbing.
class Parser {
public:
  explicit Parser(std::string_view text) : rest(text) {}

  std::optional<Expression> parseAll() {
    std::optional<Expression> result = parseInfix(0, 0);
    skipSpaces();
    return rest.empty() ? result : std::nullopt;
  }

private:
  /// Keeps damaged text from overflowing the call stack.
  static constexpr int kMaxDepth = 512;

  void skipSpaces() {
    while (!rest.empty() && rest.front() == ' ')
      rest.remove_prefix(1);
  }

  bool consume(std::string_view token) {
    skipSpaces();
    if (!rest.starts_with(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  std::optional<int64_t> parseInteger() {
    int64_t value = 0;
    auto [end, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), value);
    if (error != std::errc())
      return std::nullopt;
    rest.remove_prefix(end - rest.data());
    return value;
  }

  std::optional<Expression> parseBetween(std::string_view open,
                                         std::string_view close, int depth) {
    if (!consume(open))
      return std::nullopt;
    std::optional<Expression> result = parseInfix(0, depth + 1);
    return consume(close) ? result : std::nullopt;
  }

  /// What follows the name of `op`.
  std::optional<Expression> parseOperands(Op op, int depth) {
    if (op == Op::Multiprocessors || op == Op::Queue)
      return Expression::leaf(op);
    if (op == Op::Wrap32) {
      std::optional<Expression> operand = parseBetween("(", ")", depth);
      return operand ? Expression::wrap32(*operand) : operand;
    }
    if (op == Op::Min || op == Op::Max) {
      std::optional<Expression> lhs = parseBetween("(", ",", depth);
      std::optional<Expression> rhs = lhs ? parseBetween("", ")", depth) : lhs;
      return lhs && rhs ? Expression::binary(op, *lhs, *rhs) : rhs;
    }
    std::optional<int64_t> value = parseInteger();
    if (!value || (op != Op::Constant && *value < 0) ||
        (op == Op::Grid && *value > 2))
      return std::nullopt;
    return Expression::leaf(op, *value);
  }

  std::optional<Expression> parseAtom(int depth) {
    skipSpaces();
    if (rest.starts_with('('))
      return parseBetween("(", ")", depth);
    for (const Spelling &spelling : kSpellings)
      if (spelling.precedence == kAtom && consume(spelling.text))
        return parseOperands(spelling.op, depth);
    return std::nullopt;
  }

  /// Takes the operators that bind tighter than `floor`.
  std::optional<Expression> parseInfix(int floor, int depth) {
    if (depth > kMaxDepth)
      return std::nullopt;
    std::optional<Expression> lhs = parseAtom(depth);
    while (lhs) {
      const Spelling *infix =
          std::ranges::find_if(kSpellings, [&](const Spelling &spelling) {
            return spelling.precedence > floor && spelling.precedence < kAtom &&
                   consume(spelling.text);
          });
      if (infix == std::end(kSpellings))
        break;
      std::optional<Expression> rhs = parseInfix(infix->precedence, depth + 1);
      if (!rhs)
        return std::nullopt;
      lhs = Expression::binary(infix->op, std::move(*lhs), *rhs);
    }
    return lhs;
  }

  std::string_view rest;
};
} // namespace

std::optional<Expression> Expression::parse(std::string_view text) {
  return Parser(text).parseAll();
}
