// What is proved about loads and stores: Aliasing, MemoryOrder, Extents,
// Windows and Staging.

#include "ParsedKernel.h"

#include "tegula/Analysis/Aliasing.h"
#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Staging.h"

using namespace mlir;
using namespace tegula;

constexpr StringRef kTwoArrays =
    "%x: !tile.ptr<i32>, %y: !tile.ptr<i32>, %n: i32, %if: i1";
constexpr StringRef kApart = "end0 <= begin1 | end1 <= begin0";

TEST(Aliasing, RootsFollowSelectionButNotIntegers) {
  ParsedKernel kernel(kTwoArrays, R"(
    %either = arith.select %if, %x, %y : !tile.ptr<i32>
    %moved = tile.offset %y, %n : !tile.ptr<i32>, i32
    %address = tile.cast_pointer %x : !tile.ptr<i32> -> i64
    %made = tile.cast_pointer %address : i64 -> !tile.ptr<i32>)");
  auto compareWithX = [&](StringRef name) {
    return spell(areDisjoint(findRoots(kernel["x"]), findRoots(kernel[name])));
  };
  EXPECT_EQ(findRoots(kernel["either"]), Roots({0, 1}));
  EXPECT_EQ(compareWithX("moved"), kApart);
  EXPECT_EQ(compareWithX("either"), "never");
  EXPECT_FALSE(findRoots(kernel["made"]));
}

TEST(Aliasing, IterationsAreSeparateIfTheyStepByAWholeTile) {
  for (auto [step, expected] : {std::pair("64", "always"), {"63", "never"}}) {
    ParsedKernel kernel(kTwoArrays, std::string("%step = arith.constant ") +
                                        step + R"( : i32
      %zero = arith.constant 0 : i32
      %iota = tile.iota : tensor<64xi32>
      scf.for %k = %zero to %n step %step : i32 {
        %start = tile.offset %x, %k : !tile.ptr<i32>, i32
        %starts = tile.splat %start : tensor<64x!tile.ptr<i32>>
        %p = tile.offset %starts, %iota : tensor<64x!tile.ptr<i32>>, tensor<64xi32>
        tile.store %p, %iota : tensor<64x!tile.ptr<i32>>
      })");
    Operation *store = kernel.getAll<tile::StoreOp>()[0];
    EXPECT_EQ(spell(Separation(kernel.settings)
                        .prove(store, store, store->getParentOp(), false)),
              expected);
  }
}

TEST(MemoryOrder, ALoadPassesOtherArraysWritesButNoAcquire) {
  ParsedKernel kernel(kTwoArrays, R"(
    tile.store %y, %n : !tile.ptr<i32>
    %own = tile.atomic add %x, %n relaxed gpu : !tile.ptr<i32>
    %acquire = tile.atomic add %y, %n acquire gpu : !tile.ptr<i32>
    %release = tile.atomic xchg %y, %n release gpu : !tile.ptr<i32>
    %poll = tile.load %y volatile : !tile.ptr<i32>
    %load = tile.load %x : !tile.ptr<i32>)");
  auto load = kernel.getOp<tile::LoadOp>("load");
  EXPECT_EQ(spell(mayRunBefore(load, kernel.getAll<tile::StoreOp>()[0])),
            kApart);
  for (StringRef name : {"own", "acquire", "poll"})
    EXPECT_EQ(spell(mayRunBefore(load, kernel.getOp(name))), "never")
        << name.str();
  EXPECT_EQ(spell(mayRunBefore(load, kernel.getOp("release"))), kApart);
  EXPECT_EQ(spell(mayEndAfter(load, kernel.getOp("release"))), "never");
  EXPECT_TRUE(commutes(kernel.getOp<tile::AtomicOp>("own")));
  EXPECT_FALSE(commutes(kernel.getOp<tile::AtomicOp>("release")));
}

TEST(Extents, MasksBoundWhatIsUsedAndWhatIsNotZero) {
  ParsedKernel kernel("%p: tensor<64x!tile.ptr<f32>>", R"(
    %iota = tile.iota : tensor<64xi32>
    %forty = arith.constant dense<40> : tensor<64xi32>
    %ones = arith.constant dense<1.0> : tensor<64xf32>
    %live = arith.cmpi slt, %iota, %forty : tensor<64xi32>
    %padded = tile.load %p if %live : tensor<64x!tile.ptr<f32>>
    %filled = tile.load %p if %live else %ones : tensor<64x!tile.ptr<f32>>
    %negated = arith.negf %padded : tensor<64xf32>
    tile.store %p, %negated if %live : tensor<64x!tile.ptr<f32>>
    tile.store %p, %filled : tensor<64x!tile.ptr<f32>>)");
  EXPECT_EQ(countNonZero(kernel["padded"], 0), 40);
  EXPECT_EQ(countNonZero(kernel["filled"], 0), 64);
  EXPECT_EQ(countUsed(kernel["padded"], 0), 40);
  EXPECT_EQ(countUsed(kernel["filled"], 0), 64);
}

namespace {
/// Loads 16 rows of 64 halves, `pitch` apart, of which `rows` are live.
struct RowsKernel : ParsedKernel {
  RowsKernel(StringRef pitch, StringRef rows, StringRef sample)
      : ParsedKernel(
            "%x: !tile.ptr<f16>, %pitch: i32, %rows: i32, %table: "
            "!tile.ptr<i32>",
            ("%loaded = tile.load %table : !tile.ptr<i32>\n"
             "%pitches = tile.splat " +
             pitch +
             " : !index\n"
             "%end = tile.splat " +
             rows + R"( : !index
    %i = tile.iota : tensor<16xi32>
    %j = tile.iota : tensor<64xi32>
    %column = tile.reshape %i : tensor<16xi32> -> tensor<16x1xi32>
    %row = tile.reshape %j : tensor<64xi32> -> tensor<1x64xi32>
    %down = tile.broadcast %column : tensor<16x1xi32> -> !index
    %across = tile.broadcast %row : tensor<1x64xi32> -> !index
    %starts = arith.muli %down, %pitches : !index
    %at = arith.addi %starts, %across : !index
    %xs = tile.splat %x : !pointers
    %p = tile.offset %xs, %at : !pointers, !index
    %live = arith.cmpi slt, %down, %end : !index
    %tile = tile.load %p if %live {block.access = #block.access<axis 1, width 8, strides [0, 1]>} : !pointers)")
                .str(),
            ("block.sample = array<i64: 4096, " + sample + ", 8192>").str(),
            "!index = tensor<16x64xi32>\n!pointers = "
            "tensor<16x64x!tile.ptr<f16>>") {}

  Window find() {
    Contiguity contiguity(settings);
    return findWindow(getOp("tile"), contiguity, settings);
  }
};
} // namespace

TEST(Windows, AMaskBecomesAnExtent) {
  RowsKernel kernel("%pitch", "%rows", "72, 100");
  Window window = kernel.find();
  ASSERT_TRUE(kernel.settings.holds(window.given));
  Builder builder(&kernel.context);
  EXPECT_EQ(window.array.getExtents(), builder.getStrArrayAttr({"64", "arg2"}));
  EXPECT_EQ(window.array.getStrides(), builder.getStrArrayAttr({"arg1 * 2"}));
}

TEST(Windows, ATileSlidesOffALoadedLength) {
  RowsKernel kernel("%pitch", "%loaded", "72, 100");
  Window window = kernel.find();
  ASSERT_TRUE(kernel.settings.holds(window.given));
  EXPECT_EQ(window.origin[0].extent, 0);
  EXPECT_EQ(window.origin[1].extent, 16);
}

TEST(Windows, TheLaunchMustKnowAnAlignedStride) {
  EXPECT_EQ(spell(RowsKernel("%loaded", "%rows", "72, 100").find().given),
            "never");
  RowsKernel odd("%pitch", "%rows", "68, 100");
  EXPECT_TRUE(odd.find().given.isPossible());
  EXPECT_FALSE(odd.settings.holds(odd.find().given));
}

TEST(Staging, APinnedLayoutMayBreakVectors) {
  RowsKernel kernel("%pitch", "%rows", "72, 100");
  auto load = kernel.getOp<tile::LoadOp>("tile");
  // Rows of 128 bytes, whose vectors are swizzled by the row.
  EXPECT_EQ(getSharedLayout(load)(64), 64U ^ 8U);
  EXPECT_TRUE(canCopyThroughPointers(load, kernel.settings.getChip()));
  EXPECT_TRUE(fillsWithZeros(load));
  load->setAttr(tile::kSharedOffsetsAttr,
                Builder(load).getDenseI32ArrayAttr(
                    {1, 2, 4, 8, 16, 32, 65, 128, 256, 512}));
  EXPECT_EQ(getSharedLayout(load)(64), 65U);
  EXPECT_FALSE(canCopyThroughPointers(load, kernel.settings.getChip()));
}
