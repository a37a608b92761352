// What follows from loops and branches: Loops, Phi, Slice and Allocation.

#include "ParsedKernel.h"

#include "tegula/Analysis/Allocation.h"
#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/Phi.h"
#include "tegula/Analysis/Slice.h"

using namespace mlir;
using namespace tegula;

namespace {
struct ControlFlow : testing::Test {
  ParsedKernel kernel{"%n: i32, %if: i1", R"(
    %zero = arith.constant 0 : i32
    %three = arith.constant 3 : i32
    %ten = arith.constant 10 : i32
    %outer = scf.for %i = %zero to %n step %three iter_args(%at = %zero) -> i32 : i32 {
      %sum, %product = scf.for %j = %zero to %ten step %three
          iter_args(%a = %at, %b = %n) -> (i32, i32) : i32 {
        %added = arith.addi %a, %j : i32
        %scaled = arith.muli %b, %added : i32
        scf.yield %added, %scaled : i32, i32
      } {tile.num_stages = 2, tile.unroll = 1000}
      scf.yield %product : i32
    }
    %chosen = scf.if %if -> i32 {
      %then = arith.addi %n, %n : i32
      scf.yield %then : i32
    } else {
      %else = arith.muli %n, %n : i32
      scf.yield %else : i32
    })"};
  scf::ForOp outer = kernel.getOp<scf::ForOp>("outer");
  scf::ForOp inner = kernel.getOp<scf::ForOp>("sum");
};
} // namespace

TEST_F(ControlFlow, Loops) {
  EXPECT_TRUE(isInnermost(inner) && isInLoop(inner));
  EXPECT_FALSE(isInnermost(outer) || isInLoop(outer));
  EXPECT_EQ(countIterations(inner), 4);
  EXPECT_FALSE(countIterations(outer));
  EXPECT_EQ(getOwnStages(inner), 2);
  EXPECT_FALSE(getOwnStages(outer));
  EXPECT_EQ(countCopies(inner), 64U);
  EXPECT_EQ(countCopies(outer), 1U);
}

TEST_F(ControlFlow, APhiJoinsAVariablesValuesAndSources) {
  auto getSources = [&](StringRef name) {
    DenseSet<Value> sources;
    for (OpOperand *source : findPhi(kernel[name]).value_or(Phi()).sources)
      sources.insert(source->get());
    return sources;
  };
  EXPECT_TRUE(getSources("b") ==
              (DenseSet<Value>{kernel["n"], kernel["scaled"]}));
  EXPECT_TRUE(getSources("product") == getSources("b"));
  EXPECT_TRUE(getSources("chosen") ==
              (DenseSet<Value>{kernel["then"], kernel["else"]}));
  EXPECT_FALSE(findPhi(kernel["added"]));
  EXPECT_EQ(getCountedLoop(kernel["j"]), inner);
  EXPECT_FALSE(getCountedLoop(kernel["a"]));
}

TEST_F(ControlFlow, ASliceTakesOnlyTheCarriedValuesThatItNeeds) {
  Slice ofOneRun(inner), ofKernel(kernel.function);
  ofOneRun.add(kernel["added"]);
  EXPECT_EQ(ofOneRun.getKept(inner), SmallVector<unsigned>{0});
  EXPECT_FALSE(ofOneRun.contains(kernel.getOp("scaled")));
  // The product starts the next run's sum.
  ofKernel.add(kernel["added"]);
  EXPECT_TRUE(ofKernel.contains(kernel.getOp("scaled")));
  EXPECT_FALSE(ofKernel.contains(kernel.getOp("chosen")));
}

TEST_F(ControlFlow, ALifetimeLastsThroughALoopButNotIntoAnotherArm) {
  Timeline timeline(kernel.function);
  auto at = [&](StringRef name) {
    return timeline.span(kernel.getOp(name), {});
  };
  Lifetime used = timeline.span(kernel.getOp("ten"), kernel.getOp("added"));
  EXPECT_TRUE(used.overlaps(at("scaled")));
  EXPECT_FALSE(used.overlaps(at("then")));
  Lifetime onward = timeline.spanOnward(kernel.getOp("then"));
  EXPECT_FALSE(onward.overlaps(at("else")));
  EXPECT_TRUE(
      timeline.spanOnward(kernel.getOp("scaled")).overlaps(at("added")));
}

TEST(Packing, OnlyAllocationsThatNeverMeetShareBytes) {
  Allocation early = {2048, 1024, {0, 3}}, late = {1024, 1024, {4, 9}},
             small = {8, 8, {3, 4}}, otherRole = {8, 8, {20, 20, 1}};
  SmallVector<Allocation *> all = {&small, &late, &early};
  Packing packing;
  packing.place(all);
  packing.place(otherRole);
  EXPECT_EQ(early.offset, 0U);
  EXPECT_EQ(late.offset, 0U);
  EXPECT_EQ(small.offset, 2048U);
  EXPECT_EQ(otherRole.offset, 2056U);
  EXPECT_EQ(packing.getBytes(), 2064U);
}
