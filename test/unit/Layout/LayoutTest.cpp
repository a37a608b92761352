#include "tegula/Layout/SharedMemory.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

using namespace tegula;

TEST(RegisterLayout, RegistersCoverTheBitsThatThreadsLeave) {
  RegisterLayout layout = {4, {2, 4}, {}};
  EXPECT_EQ(layout.getRegisterCount(), 4U);
  EXPECT_EQ(layout.getElement(3), 9U);
  EXPECT_EQ(layout.getRegister(14), 2U);
}

TEST(RegisterLayout, DroppingAnAxisLeavesCopies) {
  Axes axes({4, 4});
  RegisterLayout rows = RegisterLayout{4, {2, 4}, {8}}.map(
      LinearMap::dropping(4, axes.getMask(1)), 2);
  EXPECT_EQ(rows, (RegisterLayout{2, {0, 1}, {2}}));
}

TEST(LinearMap, UndoesATranspositionOfThreeAxes) {
  // Element (1, 5, 0) of the 4 x 8 x 2 result is (0, 1, 5) of the source.
  LinearMap back = LinearMap::untransposing(Axes({2, 4, 8}), {1, 2, 0});
  EXPECT_EQ(back(16 + 10), 8U + 5);
}

TEST(SwizzledBoxes, FollowsTheHardwaresFormula) {
  Axes axes({16, 128});
  LinearMap memory = SwizzledBoxes::widest(axes, 1, 2).getLayout(axes, 2);
  for (Index row = 0; row < 16; ++row) {
    for (Index column = 0; column < 128; ++column) {
      Index plain = column / 64 * 2048 + row * 128 + column % 64 * 2;
      EXPECT_EQ(2 * memory(row * 128 + column), plain ^ (plain >> 7 & 7) << 4);
    }
  }
}

TEST(SwizzledBoxes, AvoidsConflictsInSixtyFourBanks) {
  for (unsigned columns : {32, 64, 128}) {
    Axes axes({64, columns});
    LinearMap memory = SwizzledBoxes::widest(axes, 1, 2).getLayout(axes, 2, 64);
    // Whether the lanes of one phase, which these steps span, fill all banks.
    auto fills = [&](std::initializer_list<Index> steps, unsigned bytes) {
      std::set<Index> places;
      for (Index lane = 0; lane < 256 / bytes; ++lane)
        places.insert(2 * memory(LinearMap{steps}(lane)) % 256 / bytes);
      return places.size() == 256 / bytes;
    };
    Index row = columns;
    // Lanes 0-3, 12-15 and 20-27 read 16 bytes, for 32 x 32 and for 16 x 16.
    EXPECT_TRUE(fills({row, 2 * row, 12 * row, 20 * row}, 16));
    EXPECT_TRUE(fills({row, 2 * row, 12 * row, 4 * row + 8}, 16));
    // Lanes 0-31 transpose, for 32 x 32 and for 16 x 16 in either order of K.
    for (Index last : {Index(16), 8 * row, 4 * row})
      EXPECT_TRUE(fills({4, 8, row, 2 * row, last}, 8));
  }
}

TEST(Conversion, TakesTheCheapestMeans) {
  using enum Conversion::Kind;
  auto classify = [](const RegisterLayout &from, const RegisterLayout &to) {
    return Conversion::classify(from, to, 4);
  };
  RegisterLayout from = {12, {1, 2, 4, 8, 16}, {32}};
  EXPECT_EQ(classify({12, {1, 2, 4, 8, 0}, {0}}, from), Select);
  EXPECT_EQ(classify(from, {12, {2, 1, 4, 8, 16}, {32}}), Shuffle);
  EXPECT_EQ(classify(from, {12, {64, 128, 256, 8, 16}, {32}}), WarpExchange);
  EXPECT_EQ(classify(from, {12, {1, 2, 4, 8, 16}, {64}}), BlockExchange);
}

static RegisterLayout shuffle(unsigned bits, std::mt19937 &random) {
  Bases order = splitBits((Index(1) << bits) - 1);
  std::ranges::shuffle(order, random);
  return RegisterLayout::deal(bits, order, 5, 2);
}

TEST(Conversion, NoExchangeHasBankConflicts) {
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed)
  for (unsigned trial = 0; trial < 4000; ++trial) {
    unsigned bits = 8 + trial % 6, bytes = 1U << (trial / 6 % 4);
    bool matrices = trial / 24 % 2;
    RegisterLayout from = shuffle(bits, random), to = shuffle(bits, random);
    Conversion plan = Conversion::plan(from, to, bytes, matrices, matrices);
    if (!plan.scratchBytes)
      continue;
    for (const RegisterLayout &side : {from, to})
      ASSERT_EQ(SharedAccess::choose(side, plan.scratch, bytes, matrices)
                    .countPasses(plan.scratch, bytes),
                1U)
          << "in trial " << trial;
  }
}

TEST(Conversion, EachElementOfARoundHasAPlaceOfItsOwn) {
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed)
  for (unsigned trial = 0; trial < 1000; ++trial) {
    unsigned bits = 9 + trial % 4, bytes = 1U << (trial / 4 % 3);
    unsigned room = bytes << bits >> (1 + trial / 12 % 3);
    bool matrices = trial / 36 % 2;
    Conversion plan =
        Conversion::plan(shuffle(bits, random), shuffle(bits, random), bytes,
                         matrices, matrices, {}, room);
    if (!plan.scratchBytes)
      continue;
    std::vector<unsigned> elements(plan.scratchBytes / bytes);
    for (Index element = 0; element < Index(1) << bits; ++element) {
      Index place = plan.scratch(element);
      ASSERT_EQ(place, plan.scratch(element & ~plan.rounds)) << trial;
      ASSERT_LE(elements.at(place) += !(element & plan.rounds), 1U) << trial;
    }
  }
}
