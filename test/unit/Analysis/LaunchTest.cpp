// What the sample launch and the chip decide: Settings, Remarks, Products and
// Scratch.

#include "ParsedKernel.h"

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Scratch.h"

using namespace mlir;
using namespace tegula;

static Proof isMultiple(int64_t factor) {
  return isEqual(Expression::leaf(Expression::Op::Argument, 0) % factor, 0);
}

static std::string list(const Settings &settings, StringRef name) {
  return llvm::join(llvm::map_range(settings.getExpressions(name),
                                    std::mem_fn(&Expression::str)),
                    ", ");
}

TEST(Settings, AProofBecomesAGuardOrAMiss) {
  ParsedKernel kernel("%n: i32", "", "block.sample = array<i64: 24>");
  Settings &settings = kernel.settings;
  EXPECT_TRUE(settings.rely(isMultiple(8)) && settings.rely(isMultiple(8)));
  EXPECT_FALSE(settings.rely(isMultiple(16)));
  EXPECT_FALSE(settings.relyIfHolds(isMultiple(32)));
  EXPECT_EQ(list(settings, block::kGuardsAttr), "arg0 % 8 == 0");
  EXPECT_EQ(list(settings, block::kMissedAttr), "arg0 % 16 == 0");
  EXPECT_TRUE(settings.isGuarded(isMultiple(8)));
  EXPECT_FALSE(settings.isGuarded(isMultiple(4)));
}

TEST(Settings, NothingIsReliedOnWithoutASampleOrAboutAnOpaqueArgument) {
  for (StringRef attributes :
       {"", "block.sample = array<i64: 24>, block.opaque = array<i64: 0>"}) {
    ParsedKernel kernel("%n: i32", "", attributes);
    EXPECT_FALSE(kernel.settings.rely(isMultiple(8)));
    EXPECT_EQ(list(kernel.settings, block::kMissedAttr), "");
  }
}

TEST(Remarks, NameTheConditionThatFails) {
  ParsedKernel kernel(R"(%n: i32 loc("length"))", "%id = tile.program_id 0",
                      "block.sample = array<i64: 24>");
  std::vector<std::string> remarks;
  ScopedDiagnosticHandler handler(&kernel.context, [&](Diagnostic &remark) {
    remarks.push_back(remark.str());
  });
  for (const Proof &proof : {isMultiple(8) & isMultiple(16), Proof()})
    remarkOnMiss(kernel.getOp("id"), kernel.settings, proof, "slow",
                 "it cannot be known", "say so");
  EXPECT_EQ(remarks, (std::vector<std::string>{
                         "slow: this launch does not have length % 16 == 0",
                         "slow: it cannot be known"}));
}

TEST(Products, InstructionsGoByTheChipAndThePrecision) {
  ParsedKernel kernel("%h: tensor<64x64xf16>, %f: tensor<64x64xf32>", R"(
    %half = tile.dot %h, %h, %f : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    %exact = tile.dot %f, %f, %f : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>)");
  auto half = kernel.getOp<tile::DotOp>("half"),
       exact = kernel.getOp<tile::DotOp>("exact");
  const Chip &hopper = *findChip("sm_90a");
  EXPECT_TRUE(listInstructions(half, hopper).front()->isAsync());
  EXPECT_FALSE(listInstructions(half, *findChip("sm_80")).front()->isAsync());
  EXPECT_TRUE(listInstructions(exact, hopper).empty());
  EXPECT_FALSE(listInstructions(exact, hopper, tile::Precision::Tf32).empty());
}

TEST(Products, OperandLayoutsFollowFromTheResults) {
  ParsedKernel kernel(
      "%a: tensor<64x16xf16>, %b: tensor<16x16xf16>, %c: tensor<64x16xf32>", R"(
    %d = block.multiply "mma.f32.f16" in #block.registers<lanes [2, 4, 16, 32, 64], warps [256, 512]>
        %a, %b, %c : tensor<64x16xf16>, tensor<16x16xf16> -> tensor<64x16xf32>)");
  Product product = Product::match(kernel.getOp("d"), kernel.settings.getChip())
                        .value_or(Product());
  ASSERT_TRUE(product.instruction && product.suitsInstruction());
  // Warps have rows of their own, so each needs all of B.
  EXPECT_EQ(product.getOperandLayout(Matrix::A).warps, (Bases{256, 512}));
  EXPECT_EQ(product.getOperandLayout(Matrix::B).warps, (Bases{0, 0}));
  EXPECT_EQ(product.countRegisters(Matrix::A), 4U);
  EXPECT_EQ(product.countRegisters(Matrix::C), 8U);
}

TEST(Scratch, OnlyWhatCrossesWarpsNeedsSharedMemory) {
  ParsedKernel kernel("%x: !rows", R"(
    %along = tile.reduce %x axis 1 : !rows -> tensor<4xf32, #block.registers<lanes [0, 0, 0, 0, 0], warps [1, 2]>> {
    ^bb0(%a: f32, %b: f32):
      tile.yield %a : f32
    }
    %across = tile.reduce %x axis 0 : !rows -> tensor<32xf32, #block.registers<lanes [1, 2, 4, 8, 16], warps [0, 0]>> {
    ^bb0(%a: f32, %b: f32):
      tile.yield %a : f32
    }
    %moved = block.convert %x : !rows -> tensor<4x32xf32, #block.registers<lanes [4, 8, 16, 32, 64], warps [1, 2]>>)",
                      "",
                      "!rows = tensor<4x32xf32, #block.registers<lanes [1, 2, "
                      "4, 8, 16], warps [32, 64]>>");
  const Chip &chip = kernel.settings.getChip();
  EXPECT_EQ(getScratch(kernel.getOp("along"), chip).bytes, 0U);
  for (StringRef name : {"across", "moved"}) {
    Scratch scratch = getScratch(kernel.getOp(name), chip);
    EXPECT_EQ(scratch.bytes, 512U);
    EXPECT_TRUE(scratch.crossesWarps);
  }
}
