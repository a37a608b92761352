// Expected values are worked out from AMD's instruction set manuals.

#include "Simulation.h"

#include "llvm/Support/FormatVariadic.h"

using namespace tegula::testing;

/// Runs `text`, which makes `%r` of the lane's number `%t`, in one wave.
static std::vector<uint32_t> runWave(const std::string &text,
                                     const char *chip = "gfx950") {
  Simulation simulation;
  simulation.plan.target = chip;
  simulation.plan.threads = 64;
  EXPECT_EQ(simulation.runIR("%t = call i32 @llvm.amdgcn.workitem.id.x()\n" +
                             text + R"(
      %mine = getelementptr i32, ptr addrspace(1) %out, i32 %t
      store i32 %r, ptr addrspace(1) %mine)"),
            "");
  return simulation.out;
}

TEST(Amd, DppKeepsTheOldValueWhereItHasNoSourceOrIsMasked) {
  // A shift right by one, in rows 0 and 1 only.
  auto lanes = runWave("%r = call i32 @llvm.amdgcn.update.dpp.i32(i32 99, "
                       "i32 %t, i32 273, i32 3, i32 15, i1 false)");
  EXPECT_EQ(lanes[5], 4u);
  EXPECT_EQ(lanes[16], 99u);
  EXPECT_EQ(lanes[17], 16u);
  EXPECT_EQ(lanes[40], 99u);
}

TEST(Amd, SwapTradesHalves) {
  auto lanes = runWave(R"(
      %u = add i32 %t, 100
      %both = call {i32, i32} @llvm.amdgcn.permlane32.swap(i32 %t, i32 %u, i1 0, i1 0)
      %r = extractvalue {i32, i32} %both, 0)");
  EXPECT_EQ(lanes[3], 3u);
  EXPECT_EQ(lanes[35], 103u);
}

TEST(Amd, BallotAndCountOfLowerLanes) {
  auto lanes = runWave(R"(
      %odd = trunc i32 %t to i1
      %votes = call i64 @llvm.amdgcn.ballot.i64(i1 %odd)
      %halves = bitcast i64 %votes to <2 x i32>
      %high = extractelement <2 x i32> %halves, i32 1
      %r = call i32 @llvm.amdgcn.mbcnt.hi(i32 %high, i32 7))");
  EXPECT_EQ(lanes[20], 7u);
  EXPECT_EQ(lanes[42], 7u + 5);
}

TEST(Amd, BytePermutation) {
  EXPECT_EQ(runWave("%r = call i32 @llvm.amdgcn.perm(i32 u0x07060504, "
                    "i32 u0x03028100, i32 u0x0c080601)")[0],
            0x00ff0681u);
}

TEST(Amd, EachChipHasItsOwnByteFloats) {
  const char *text = "%r = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float 1.0, "
                     "float -0.0, i32 0, i1 false)";
  EXPECT_EQ(runWave(text, "gfx942")[0], 0x0040u);
  EXPECT_EQ(runWave(text, "gfx950")[0], 0x8038u);
}

using Lds = Checked;

/// Each of two waves loads two pieces, and reads the other's first.
TEST_F(Lds, LoadsAreAwaitedByCountAndThenByABarrier) {
  plan.target = "gfx950";
  plan.threads = 128;
  const char *loads = "call void @llvm.amdgcn.s.waitcnt(i32 u0x0f71)",
             *others = "call void @llvm.amdgcn.s.waitcnt(i32 u0xc07f)",
             *barrier = "call void @llvm.amdgcn.s.barrier()",
             *second = R"(call void @llvm.amdgcn.global.load.lds(
          ptr addrspace(1) %from, ptr addrspace(3) %far, i32 4, i32 0, i32 0))";
  std::string text = llvm::formatv(R"(
      %t = call i32 @llvm.amdgcn.workitem.id.x()
      %first = and i32 %t, 64
      %from = getelementptr i32, ptr addrspace(1) %x, i32 %t
      %to = getelementptr i32, ptr addrspace(3) @shared, i32 %first
      %far = getelementptr i32, ptr addrspace(3) %to, i32 128
      call void @llvm.amdgcn.global.load.lds(
          ptr addrspace(1) %from, ptr addrspace(3) %to, i32 4, i32 0, i32 0)
      {3}
      {0}
      {2}
      %u = xor i32 %t, 64
      %other = getelementptr i32, ptr addrspace(3) @shared, i32 %u
      %r = load i32, ptr addrspace(3) %other
      %mine = getelementptr i32, ptr addrspace(1) %out, i32 %t
      store i32 %r, ptr addrspace(1) %mine
      {1}
      {2}
      call void @llvm.amdgcn.global.load.lds(
          ptr addrspace(1) %from, ptr addrspace(3) %to, i32 4, i32 0, i32 0))",
                                   loads, others, barrier, second);
  expectNeeded(
      text,
      {{loads, "race"}, {others, "race"}, {barrier, "race"}, {second, "race"}});
  EXPECT_EQ(out[3], 67u);
}
