// What is proved about integers: Ranges, Contiguity, Polynomial and Indexing.

#include "ParsedKernel.h"

#include "tegula/Analysis/Contiguity.h"
#include "tegula/Analysis/Indexing.h"
#include "tegula/Analysis/Polynomial.h"

using namespace mlir;
using namespace tegula;
using Start = Contiguity::Start;

TEST(Ranges, BoundsFollowTheGridAndMustFit) {
  ParsedKernel kernel("%p: !tile.ptr<i32>", R"(
    %id = tile.program_id 0
    %size = arith.constant 128 : i32
    %first = arith.muli %id, %size : i32
    %loaded = tile.load %p : !tile.ptr<i32>
    %low = arith.andi %loaded, %size : i32)");
  Ranges ranges;
  Interval first = ranges.get(kernel["first"]);
  EXPECT_EQ(first.low.str(), "0");
  EXPECT_EQ(first.high.str(), "(grid0 - 1) * 128");
  EXPECT_EQ(spell(first.given), "(grid0 - 1) * 128 <= 2147483647");
  EXPECT_EQ(spell(ranges.getIdeal(kernel["first"]).given), "always");
  EXPECT_EQ(spell(ranges.isNotNegative(kernel["loaded"])), "never");
  EXPECT_EQ(spell(ranges.isNotNegative(kernel["low"])), "always");
}

TEST(Ranges, TheLaunchWrapsAsTheKernelDoes) {
  ParsedKernel kernel("%n: i32", "%square = arith.muli %n, %n : i32");
  EXPECT_EQ(Ranges().getLaunchValue(kernel["square"]).value_or(0).str(),
            "wrap32(arg0 * arg0)");
  EXPECT_FALSE(Ranges(/*isExact=*/true).getLaunchValue(kernel["square"]));
}

TEST(Contiguity, RunsCountUpAndMasksAreConstantOnConditions) {
  ParsedKernel kernel("%first: i32, %n: i32", R"(
    %iota = tile.iota : tensor<64xi32>
    %firsts = tile.splat %first : tensor<64xi32>
    %end = tile.splat %n : tensor<64xi32>
    %i = arith.addi %firsts, %iota : tensor<64xi32>
    %twice = arith.addi %iota, %iota : tensor<64xi32>
    %below = arith.cmpi slt, %iota, %end : tensor<64xi32>
    %up_to = arith.cmpi sle, %iota, %end : tensor<64xi32>)");
  Contiguity facts(kernel.settings);
  EXPECT_EQ(spell(facts.countsUp(kernel["i"], 3, Start::Anywhere)), "always");
  EXPECT_EQ(spell(facts.countsUp(kernel["i"], 3, Start::Aligned)),
            "arg0 % 4 == 0");
  EXPECT_EQ(spell(facts.countsUp(kernel["twice"], 3, Start::Anywhere)),
            "never");
  EXPECT_EQ(facts.getStep(kernel["twice"], 4), 8);
  EXPECT_EQ(spell(facts.isConstant(kernel["below"], 7)), "arg1 % 8 == 0");
  EXPECT_EQ(spell(facts.isConstant(kernel["up_to"], 7)), "never");
}

TEST(Contiguity, AFailedInductionLeavesNothingBehind) {
  ParsedKernel kernel("%n: i32", R"(
    %zero = arith.constant 0 : i32
    %four = arith.constant 4 : i32
    %last = scf.for %i = %zero to %n step %four iter_args(%at = %zero) -> i32 : i32 {
      %ahead = arith.addi %at, %at : i32
      %next = arith.addi %ahead, %four : i32
      scf.yield %next : i32
    }
    %other = scf.for %j = %zero to %n step %four iter_args(%sum = %zero) -> i32 : i32 {
      %kept = arith.addi %sum, %four : i32
      %more = arith.addi %kept, %n : i32
      scf.yield %more : i32
    })");
  Contiguity facts(kernel.settings);
  EXPECT_EQ(spell(facts.isMultiple(kernel["last"], 4)), "always");
  EXPECT_EQ(spell(facts.isMultiple(kernel["last"], 8)), "never");
  EXPECT_EQ(spell(facts.isMultiple(kernel["ahead"], 8)), "never");
  EXPECT_EQ(spell(facts.isMultiple(kernel["other"], 4)), "arg0 % 4 == 0");
  EXPECT_EQ(spell(facts.isMultiple(kernel["kept"], 4)), "arg0 % 4 == 0");
}

constexpr StringRef kRows = R"(
  %iota = tile.iota : tensor<64xi32>
  %strides = tile.splat %stride : tensor<64xi32>
  %end = tile.splat %n : tensor<64xi32>
  %wrapped = arith.remsi %iota, %end : tensor<64xi32>
  %at = arith.muli %wrapped, %strides : tensor<64xi32>
  %square = arith.muli %iota, %iota : tensor<64xi32>
  %xs = tile.splat %x : tensor<64x!tile.ptr<f32>>
  %p = tile.offset %xs, %at : tensor<64x!tile.ptr<f32>>, tensor<64xi32>
  %q = tile.offset %xs, %square : tensor<64x!tile.ptr<f32>>, tensor<64xi32>
  %live = arith.cmpi sle, %iota, %end : tensor<64xi32>
  %odd = arith.cmpi ne, %iota, %end : tensor<64xi32>
  %both = arith.andi %live, %odd : tensor<64xi1>)";

TEST(Polynomial, PointersAreABaseAndAStrideUntilTheyWrap) {
  ParsedKernel kernel("%x: !tile.ptr<f32>, %stride: i32, %n: i32", kRows);
  AffinePointers pointers =
      expandPointers(kernel["p"]).value_or(AffinePointers());
  EXPECT_EQ(pointers.base, kernel["x"]);
  EXPECT_TRUE((pointers.offset == Term{1, {kernel["stride"]}, 0}));
  ASSERT_EQ(pointers.wraps.size(), 1U);
  EXPECT_TRUE((pointers.wraps[0] ==
               Polynomial(Term{1, {}, 0}) - Term{1, {kernel["n"]}}));
  EXPECT_FALSE(expandPointers(kernel["q"]));
}

TEST(Polynomial, AMaskIsItsBoundsAndPerhapsMore) {
  ParsedKernel kernel("%x: !tile.ptr<f32>, %stride: i32, %n: i32", kRows);
  Conjunction mask = expandMask(kernel["both"]);
  ASSERT_EQ(mask.negatives.size(), 1U);
  EXPECT_EQ(mask.negatives[0].getSoleAxis(), 0U);
  EXPECT_TRUE((mask.negatives[0].getCoefficient(Term::kNoAxis) ==
               Polynomial(Term{-1}) - Term{1, {kernel["n"]}}));
  EXPECT_FALSE(mask.isComplete);
  EXPECT_TRUE(expandMask(kernel["live"]).isComplete);
}

TEST(Indexing, AddressesAreExactButNotDataOrHashes) {
  ParsedKernel kernel("%x: !tile.ptr<i32>, %n: i32", R"(
    %prime = arith.constant 1103515245 : i32
    %row = arith.muli %n, %n : i32
    %hash = arith.muli %n, %prime : i32
    %bucket = arith.remsi %hash, %n : i32
    %at = arith.addi %row, %bucket : i32
    %data = arith.addi %n, %n : i32
    %p = tile.offset %x, %at : !tile.ptr<i32>, i32
    tile.store %p, %data : !tile.ptr<i32>)");
  Indexing indexing(kernel.function);
  EXPECT_TRUE(indexing.getIndices().contains(kernel["row"]));
  EXPECT_FALSE(indexing.getIndices().contains(kernel["data"]));
  EXPECT_FALSE(indexing.isExact(kernel.getOp("bucket")->getOpOperand(0)));
  EXPECT_TRUE(indexing.findDependents(kernel["row"]).contains(kernel["at"]));
}
