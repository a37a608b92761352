#include "tegula/Runtime/Expression.h"

#include <gtest/gtest.h>

#include <random>

using namespace tegula;
using Op = Expression::Op;

static const LaunchValues kValues = {
    .arguments = {7, -3, INT64_MIN, 0},
    .storages = {{100, 200}, {}, {}, {}},
    .grid = {4, 5, 6},
    .multiprocessors = 132,
};

static int64_t evaluate(std::string_view text) {
  return Expression::parse(text).value().evaluate(kValues);
}

static std::string simplify(std::string_view text) {
  return Expression::parse(text).value().str();
}

TEST(Expression, ReadsTheLaunch) {
  EXPECT_EQ(evaluate("end0 - begin0"), 100);
  EXPECT_EQ(evaluate("min(grid0 * grid1, multiprocessors)"), 20);
  EXPECT_EQ(evaluate("max(grid2, arg1)"), 6);
}

TEST(Expression, HasThePrecedenceOfC) {
  EXPECT_EQ(evaluate("arg0 - 2 - 3"), 2);
  EXPECT_EQ(evaluate("1 + arg0 * 2"), 15);
  EXPECT_EQ(evaluate("arg0 % 4 == 3 & arg1 < 0"), 1);
  EXPECT_EQ(evaluate("arg0 - -1 <= 8"), 1);
}

TEST(Expression, NeverTraps) {
  EXPECT_EQ(evaluate("arg0 / arg1"), -2);
  EXPECT_EQ(evaluate("arg0 / arg3"), 0);
  EXPECT_EQ(evaluate("arg0 % arg3"), 0);
  EXPECT_EQ(evaluate("arg2 / -1"), INT64_MIN);
  EXPECT_EQ(evaluate("arg2 % -1"), 0);
  EXPECT_EQ(evaluate("arg2 - 1"), INT64_MAX);
  EXPECT_EQ(evaluate("wrap32(arg0 + 4294967288)"), -1);
}

TEST(Expression, FoldsIdentities) {
  EXPECT_EQ(simplify("(arg0 + 0) * 1 / (3 - 2)"), "arg0");
  EXPECT_EQ(simplify("arg0 * 0 + arg1 % 1"), "0");
  EXPECT_EQ(simplify("arg0 <= arg0"), "1");
  EXPECT_EQ(simplify("wrap32(wrap32(arg0))"), "wrap32(arg0)");
}

TEST(Expression, RefusesDamagedText) {
  for (const char *text : {"", "arg", "arg-1", "grid3", "1 +", "(1", "min(1)",
                           "1 2", "99999999999999999999"})
    EXPECT_FALSE(Expression::parse(text)) << text;
  EXPECT_FALSE(Expression::parse(std::string(1000000, '(')));
}

static Expression makeRandom(std::mt19937 &random, int depth) {
  auto op = static_cast<Op>(random() % (static_cast<int>(Op::LessEqual) + 1));
  if (depth == 0)
    return static_cast<int>(random() % 5) - 2;
  if (op < Op::Wrap32)
    return Expression::leaf(op, op >= Op::Multiprocessors ? 0 : random() % 3);
  Expression lhs = makeRandom(random, depth - 1);
  if (op == Op::Wrap32)
    return Expression::wrap32(lhs);
  return Expression::binary(op, lhs, makeRandom(random, depth - 1));
}

TEST(Expression, TextRoundTrips) {
  std::mt19937 random;
  for (int i = 0; i < 2000; ++i) {
    Expression expression = makeRandom(random, 6);
    EXPECT_EQ(Expression::parse(expression.str()), expression)
        << expression.str();
  }
}
