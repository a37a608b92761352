// Each check stays quiet on a correct kernel, and fires when one line is gone.

#include "Simulation.h"

using namespace tegula;
using namespace tegula::testing;
using ::testing::HasSubstr;

namespace {

class Checks : public Checked {
protected:
  /// Makes `$3` a map of an argument as 20 rows of 32 words.
  void mapRows(unsigned argument, unsigned swizzleBytes) {
    plan.tensorMaps = {
        {.argument = argument,
         .address = Expression::leaf(Expression::Op::Argument, argument),
         .elementBytes = 4,
         .extents = {30, 20},
         .strides = {128},
         .box = {32, 8},
         .swizzleBytes = swizzleBytes}};
  }
};

TEST_F(Checks, BoundsAndAlignment) {
  expectError("ld.global.b32 r0, [$0 + 4096];",
              "out-of-bounds read of element 1024 of `x`");
  expectError("st.global.b32 [mine - 4], t;",
              "out-of-bounds write of element -1 of `out`");
  expectError("ld.global.v2.b32 {r0, r1}, [$0 + 4];", "misaligned read");
  expectError("st.shared.b32 [ours + 16380], t;", "out-of-bounds write");
  expectError("ld.global.b32 r0, [64];", "no memory is mapped there");
}

TEST_F(Checks, SharedMemoryBetweenWarps) {
  plan.threads = 64;
  expectNeeded(R"(
      st.shared.b32 [ours], t;
      bar.sync 0;
      xor.b32 r1, ours, 128;
      ld.shared.b32 r0, [r1];
      bar.sync 1, 64;
      st.shared.b32 [ours], 99;
      st.global.b32 [mine], r0;)",
               {{"bar.sync 0;", "race"}, {"bar.sync 1, 64;", "race"}});
  EXPECT_EQ(out[3], 35u);
}

TEST_F(Checks, SharedMemoryBetweenLanes) {
  expectNeeded(R"(
      st.shared.b32 [ours], t;
      bar.warp.sync -1;
      ld.shared.b32 r0, [$2];
      st.global.b32 [mine], r0;)",
               {{"bar.warp.sync -1;", "race"}});
}

TEST_F(Checks, ProgramsMayOnlyWriteEqualValues) {
  plan.grid[0] = 3;
  expectError("st.global.b32 [$1], 7;", "");
  expectError("st.global.b32 [$1], b;", "program (0, 0, 0)");
  options.checkRaces = false;
  expectError("st.global.b32 [$1], b;", "");
}

TEST_F(Checks, LockOrdersPrograms) {
  plan.grid[0] = 5;
  plan.threads = 1;
  expectNeeded(R"(
    spin:
      atom.acquire.gpu.cas.b32 r0, [$1], 0, 1;
      setp.ne.u32 p0, r0, 0;
      @p0 bra spin;
      ld.b32 r1, [$1 + 4];
      add.u32 r1, r1, 1;
      st.b32 [$1 + 4], r1;
      atom.release.gpu.exch.b32 r0, [$1], 0;)",
               {{".acquire", "race"}, {".release", "race"}});
  EXPECT_EQ(out[1], 5u);
}

TEST_F(Checks, ProgramsMayWaitForLaterOnes) {
  plan.grid[0] = 9;
  expectNeeded(R"(
      @first red.add.u32 [$1], 1;
    spin:
      ld.volatile.b32 r0, [$1];
      setp.lt.u32 p0, r0, 9;
      @p0 bra spin;)",
               {{"@first red.add.u32 [$1], 1;", "deadlock"}});
}

TEST_F(Checks, NamedBarrierNeedsItsArrivals) {
  plan.threads = 64;
  expectNeeded(R"(
      setp.lt.u32 p0, t, 32;
      @p0 bar.arrive 3, 64;
      @!p0 bar.sync 3, 64;)",
               {{"@p0 bar.arrive 3, 64;", "1 of 2 warps have reached"}});
}

TEST_F(Checks, RegistersMustBeGivenUpFirst) {
  plan.threads = 256;
  expectNeeded(R"(
      setp.lt.u32 p0, t, 128;
      @p0 setmaxnreg.dec.sync.aligned.u32 40;
      @!p0 setmaxnreg.inc.sync.aligned.u32 216;)",
               {{"@p0 setmaxnreg.dec.sync.aligned.u32 40;", "deadlock"}});
}

TEST_F(Checks, CopyLandsAtItsWait) {
  expectNeeded(R"(
      mad.wide.u32 d0, t, 4, $0;
      cp.async.ca.shared.global [ours], [d0 + 2048], 4, 1;
      cp.async.commit_group;
      cp.async.ca.shared.global [ours + 128], [d0], 4;
      cp.async.commit_group;
      cp.async.wait_group 1;
      ld.shared.b32 r0, [ours];
      st.global.b32 [mine], r0;)",
               {{"cp.async.commit_group;", "does not wait for"},
                {"cp.async.wait_group 1;", "does not wait for"}});
  EXPECT_EQ(out[9], 9u);
}

TEST_F(Checks, OneLaneArrivesOnlyForItself) {
  plan.threads = 64;
  expectNeeded(R"(
      @first mbarrier.init.shared.b64 [$2 + 2048], 1;
      bar.sync 0;
      setp.lt.u32 p0, t, 32;
      @p0 st.shared.b32 [ours], t;
      bar.warp.sync -1;
      @first mbarrier.arrive.shared.b64 _, [$2 + 2048];
      { w: mbarrier.try_wait.parity.shared.b64 p1, [$2 + 2048], 0; @!p1 bra w; }
      @!p0 ld.shared.b32 r0, [ours - 128];
      @!p0 st.global.b32 [mine], r0;)",
               {{"bar.warp.sync -1;", "race"}});
  EXPECT_EQ(out[40], 8u);
}

TEST_F(Checks, BoxLoadsAreSwizzledAndFilled) {
  plan.threads = 256;
  mapRows(0, 128);
  const char *wait = "{ w: mbarrier.try_wait.parity.shared.b64 p0, [$2 + "
                     "2048], 0; @!p0 bra w; }";
  expectNeeded(R"(
      @first mbarrier.init.shared.b64 [$2 + 2048], 1;
      fence.proxy.async;
      bar.sync 0;
      @first mbarrier.arrive.expect_tx.shared.b64 _, [$2 + 2048], 1024;
      @first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
          [$2], [$3, {0, 14}], [$2 + 2048];
      { w: mbarrier.try_wait.parity.shared.b64 p0, [$2 + 2048], 0; @!p0 bra w; }
      ld.shared.b32 r0, [ours];
      st.global.b32 [mine], r0;)",
               {{"fence.proxy.async;", "missing proxy fence"},
                {"bar.sync 0;", "error"},
                {wait, "race"},
                {"10", "deadlock"}});
  for (unsigned row = 0; row < 8; ++row)
    for (unsigned column = 0; column < 32; ++column)
      EXPECT_EQ(out[32 * row + (column ^ 4 * row)],
                row < 6 && column < 30 ? 32 * (14 + row) + column : 0);
}

TEST_F(Checks, BoxLoadsMayOvertakeReads) {
  plan.threads = 256;
  mapRows(0, 128);
  expectNeeded(
      R"(
      @first mbarrier.init.shared.b64 [$2 + 2048], 1;
      st.shared.b32 [ours], t;
      fence.proxy.async;
      ld.shared.b32 r0, [ours];
      st.global.b32 [mine], r0;
      fence.proxy.async.shared::cta;
      bar.sync 0;
      @first mbarrier.arrive.expect_tx.shared.b64 _, [$2 + 2048], 1024;
      @first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
          [$2], [$3, {0, 0}], [$2 + 2048];
      { w: mbarrier.try_wait.parity.shared.b64 p0, [$2 + 2048], 0; @!p0 bra w; })",
      {{"fence.proxy.async.shared::cta;", "may overtake an earlier read"}});
}

TEST_F(Checks, BoxStoresAreClipped) {
  plan.threads = 256;
  mapRows(1, 0);
  expectError("@first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group "
              "[$3, {0, 0}], [$2];",
              "past the end of a row");
  plan.tensorMaps[0].extents[0] = 28;
  expectNeeded(R"(
      st.shared.b32 [ours], t;
      fence.proxy.async.shared::cta;
      bar.sync 0;
      @first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group
          [$3, {4, 14}], [$2];
      cp.async.bulk.commit_group;
      cp.async.bulk.wait_group.read 0;)",
               {{"fence.proxy.async.shared::cta;", "missing proxy fence"},
                {"cp.async.bulk.wait_group.read 0;", "without having waited"}});
  for (unsigned row = 0; row < 32; ++row)
    for (unsigned column = 0; column < 32; ++column)
      EXPECT_EQ(out[32 * row + column],
                row >= 14 && row < 20 && column >= 4 && column < 28
                    ? 32 * (row - 14) + column - 4
                    : 0);
}

TEST_F(Checks, MulticastReachesEachBlock) {
  plan.grid[0] = plan.clusterSize = 2;
  mapRows(0, 0);
  expectNeeded(R"(
      @first mbarrier.init.shared.b64 [$2 + 2048], 1;
      fence.mbarrier_init.release.cluster;
      barrier.cluster.arrive.relaxed;
      barrier.cluster.wait;
      @first mbarrier.arrive.expect_tx.shared.b64 _, [$2 + 2048], 1024;
      setp.eq.and.u32 p0, b, 0, first;
      @p0 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
          [$2], [$3, {0, 1}], [$2 + 2048], 3;
      { w: mbarrier.try_wait.parity.shared.b64 p0, [$2 + 2048], 0; @!p0 bra w; }
      ld.shared.b32 r0, [ours];
      st.global.b32 [mine], r0;)",
               {{"fence.mbarrier_init.release.cluster;", "mbarrier"}});
  EXPECT_EQ(out[5], 37u);
  EXPECT_EQ(out[32 + 5], 37u);
}

TEST_F(Checks, BlocksOfAClusterExchangeValues) {
  plan.grid[0] = 4;
  plan.clusterSize = 2;
  expectNeeded(
      R"(
      st.shared.b32 [ours], b;
      barrier.cluster.arrive; barrier.cluster.wait;
      xor.b32 r1, %cluster_ctarank, 1;
      mapa.shared::cluster.u32 r1, ours, r1;
      ld.shared::cluster.b32 r0, [r1];
      st.global.b32 [mine], r0;
      barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;)",
      {{"barrier.cluster.arrive; barrier.cluster.wait;", "race"},
       {"barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;",
        "has ended"}});
  EXPECT_EQ(out[64], 3u);
}

TEST_F(Checks, RemoteStoreLandsAtItsBarrier) {
  plan.grid[0] = plan.clusterSize = 2;
  expectNeeded(
      R"(
      @first mbarrier.init.shared.b64 [$2 + 2048], 1;
      barrier.cluster.arrive; barrier.cluster.wait;
      @first mbarrier.arrive.expect_tx.shared.b64 _, [$2 + 2048], 128;
      xor.b32 r3, b, 1;
      mapa.shared::cluster.u32 r1, ours, r3;
      mapa.shared::cluster.u32 r2, $2, r3;
      st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [r1], b, [r2 + 2048];
      { w: mbarrier.try_wait.parity.shared.b64 p0, [$2 + 2048], 0; @!p0 bra w; }
      ld.shared.b32 r0, [ours];
      st.global.b32 [mine], r0;)",
      {{"{ w: mbarrier.try_wait.parity.shared.b64 p0, [$2 + 2048], 0; @!p0 bra "
        "w; }",
        "error"}});
  EXPECT_EQ(out[7], 1u);
}

TEST_F(Checks, WgmmaNeedsItsFencesAndItsWait) {
  plan.threads = 128;
  // Both operands are all ones. With strides of zero they take 128 bytes.
  std::string body = R"(
      %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
      %ours = getelementptr i32, ptr addrspace(3) @shared, i32 %t
      store i32 u0x3c003c00, ptr addrspace(3) %ours
      call void asm "fence.proxy.async;", ""()
      call void asm "bar.sync 0;", ""()
      %start = uitofp i32 %t to float
      call void asm "wgmma.fence.sync.aligned;", ""()
      %d = call {float, float, float, float} asm
          "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16
           {$0, $1, $2, $3}, 64, 64, 1, 1, -1, 0, 0;",
          "=f,=f,=f,=f,0,1,2,3"(float %start, float 0.0, float 0.0, float 0.0)
      call void asm "wgmma.commit_group.sync.aligned;", ""()
      %d0 = extractvalue {float, float, float, float} %d, 0
      %r = call float asm "wgmma.wait_group.sync.aligned 0;", "=f,0"(float %d0)
      %mine = getelementptr i32, ptr addrspace(1) %out, i32 %t
      store float %r, ptr addrspace(1) %mine)";
  for (auto [part, error] :
       {std::pair{"fence.proxy.async;", "missing proxy fence"},
        {"bar.sync 0;", "race"},
        {"wgmma.fence.sync.aligned;", "missing `wgmma.fence`"},
        {"wgmma.commit_group.sync.aligned;", "use of an accumulator"},
        {"wgmma.wait_group.sync.aligned 0;", "use of an accumulator"}}) {
    EXPECT_THAT(runIR(without(body, part)), HasSubstr(error)) << part;
  }
  ASSERT_EQ(runIR(body), "");
  EXPECT_EQ(std::bit_cast<float>(out[100]), 100 - 16);
}

TEST_F(Checks, EndlessKernelCanBeInterrupted) {
  options.isInterrupted = [] { return true; };
  EXPECT_THAT(runPtx("again: add.u32 r0, r0, 1; bra again;"),
              HasSubstr("interrupted"));
}

} // namespace
