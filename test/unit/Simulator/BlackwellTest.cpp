// The rules that witnesses cannot show, since compilers keep them or get away
// with breaking them. test/witnesses checks the values.

#include "Simulation.h"

using namespace tegula::testing;

namespace {

/// `r8` is the address of 64 columns, and `r9` that of the warp's lanes there.
/// `r10` is an mbarrier that awaits one arrival. `d0` describes zeros.
/// In `p1`, the first warp is true.
class TensorMemory : public Checked {
protected:
  TensorMemory() { plan.threads = 128; }

  static std::string surround(const std::string &text) {
    return R"(
      setp.lt.u32 p1, t, 32;
      add.u32 r10, $2, 8192;
      @p1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [r10 + 16], 64;
      @first mbarrier.init.shared.b64 [r10], 1;
      mad.lo.u32 r0, t, 32, $2;
      st.shared.v4.b32 [r0], {0, 0, 0, 0};
      st.shared.v4.b32 [r0 + 16], {0, 0, 0, 0};
      fence.proxy.async;
      bar.sync 0;
      ld.shared.b32 r8, [r10 + 16];
      and.b32 r9, t, 96;
      mad.lo.u32 r9, r9, 65536, r8;
      shr.u32 r0, $2, 4;
      cvt.u64.u32 d0, r0;
      or.b64 d0, d0, 0x401000080000;)" +
           text + R"(
      tcgen05.fence::before_thread_sync; bar.sync 2;
      @p1 tcgen05.dealloc.cta_group::1.sync.aligned.b32 r8, 64;)";
  }

  /// 128 x 8 x 16 in halves.
  static std::string multiply(const std::string &d, const std::string &a = "d0",
                              const std::string &description = "0x08020010") {
    return "@first tcgen05.mma.cta_group::1.kind::f16 [" + d + "], " + a +
           ", d0, " + description + ", 1;";
  }

  static constexpr const char *
      kStore = "tcgen05.st.sync.aligned.32x32b.x1.b32 [r9], {0x3f800000};",
     *kLoad = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {r0}, [r9];",
     *kCommit =
         "@first tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [r10];",
     *kAwait =
         "{ w: mbarrier.try_wait.parity.shared.b64 p0, [r10], 0; @!p0 bra w; }";
};

TEST_F(TensorMemory, EachWaitAndFenceIsNeeded) {
  std::string text =
      surround(std::string(kStore) + R"(
      tcgen05.wait::st.sync.aligned;
      tcgen05.fence::before_thread_sync /* stored */;
      bar.sync 1;
      tcgen05.fence::after_thread_sync /* stored */;)" +
               multiply("r8") + multiply("r8") + kCommit + kAwait + R"(
      tcgen05.fence::after_thread_sync /* multiplied */;)" +
               kLoad + R"(
      st.global.b32 [mine], r0;
      tcgen05.wait::ld.sync.aligned;)");
  const char *fence = "missing `tcgen05.fence::after_thread_sync`";
  expectNeeded(text,
               {{"fence.proxy.async;", "missing proxy fence"},
                {"tcgen05.wait::st.sync.aligned;", "may overtake a store"},
                {"tcgen05.fence::before_thread_sync /* stored */;", "race"},
                {"bar.sync 1;", "race"},
                {"tcgen05.fence::after_thread_sync /* stored */;", fence},
                {kCommit, "deadlock"},
                {kAwait, "race"},
                {"tcgen05.fence::after_thread_sync /* multiplied */;", fence},
                {"tcgen05.wait::ld.sync.aligned;", "freeing of column"},
                {"tcgen05.fence::before_thread_sync;", "freeing of column"},
                {"bar.sync 2;", "tensor memory"}});
  EXPECT_EQ(out[100], 0x3f800000u);
}

TEST_F(TensorMemory, SharedOperandsAreBusyUntilTheCommit) {
  expectNeeded(
      surround(multiply("r8") + kCommit + kAwait + "st.shared.b32 [ours], 1;"),
      {{kAwait, "asynchronous"}});
}

TEST_F(TensorMemory, OnlyTheSameAccumulatorIsPipelined) {
  std::string end = std::string(kCommit) + kAwait;
  // A read comes before a later write, but a write not before a later read.
  expectError(surround(multiply("r8", "[r8 + 8]") + multiply("r8 + 8") + end),
              "");
  expectError(surround(multiply("r8 + 8") + multiply("r8", "[r8 + 8]") + end),
              "product's read of column 456 of tensor memory may overtake");
  expectError(
      surround(multiply("r8") + multiply("r8", "d0", "0x08040010") + end),
      "race");
}

TEST_F(TensorMemory, ACommitCoversOnlyItsOwnThread) {
  expectError(
      surround(multiply("r8") + "setp.eq.u32 first, t, 1;" + kCommit + kAwait),
      "freeing of column");
}

TEST_F(TensorMemory, Bounds) {
  expectError(surround("sub.u32 r9, r9, 1;" + std::string(kLoad)),
              "out-of-bounds load");
  expectError(surround(multiply("r8 + 60")), "columns 508 to 515");
  expectError(surround("mov.u32 r9, r8;" + std::string(kStore)),
              "reaches only lanes");
}

TEST_F(TensorMemory, Allocation) {
  auto allocate = [](const char *columns) {
    return std::string("tcgen05.alloc.cta_group::1.sync.aligned.b32 [$2], ") +
           columns + ";";
  };
  plan.threads = 32;
  expectError(allocate("32"), "ends without having freed");
  expectError(allocate("96"), "a power of two");
  expectError(allocate("32") + allocate("64"), "larger than the one before");
  expectError(allocate("512") + allocate("32"), "that its block holds");
  expectError("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" +
                  allocate("32"),
              "given up its right");
  expectError(allocate("64") +
                  "tcgen05.dealloc.cta_group::1.sync.aligned.b32 448, 32;",
              "no allocation of 32 columns");
  const char *ofPair = "tcgen05.alloc.cta_group::2.sync.aligned.b32 [$2], 32;";
  plan.grid[0] = plan.clusterSize = 2;
  expectError("setp.eq.u32 p0, b, 0; @p0 " + std::string(ofPair), "deadlock");
}

TEST_F(TensorMemory, Descriptors) {
  expectError(surround(multiply("r8", "d0", "0x08020020")),
              "an accumulator that its kind does not take");
  expectError(surround(multiply("r8", "d0", "0x08020110")),
              "a type that its kind does not take");
  expectError(surround(multiply("r8", "d0", "0x08420010")),
              "an illegal number of columns");
  expectError(surround(multiply("r8", "d0", "0x06020010")), "number of rows");
  expectError(surround(multiply("r8", "d0", "0x48020010")), "reserved");
  // Hopper's descriptors lack the version.
  expectError(surround("xor.b64 d0, d0, 0x400000000000;" + multiply("r8")),
              "is no descriptor");
}

using LaunchControl = Checked;

TEST_F(LaunchControl, EachProgramRunsOnce) {
  plan.grid[0] = 20;
  plan.threads = 1;
  const char *wait = "{ w: mbarrier.try_wait.parity.shared.b64 p0, [$2 + 16], "
                     "r5; @!p0 bra w; }",
             *fence = "fence.proxy.async /* read */;", *stop = "@!p1 exit;";
  std::string text = std::string(R"(
      .reg .b128 answer;
      mbarrier.init.shared.b64 [$2 + 16], 1;
      fence.mbarrier_init.release.cluster;
      mov.u32 r5, 0;
    again:
      mad.wide.u32 d0, b, 4, $1;
      red.global.add.u32 [d0], 1;
      red.global.add.u32 [$1 + 128], r5;
      mbarrier.arrive.expect_tx.shared.b64 _, [$2 + 16], 16;
      clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128
          [$2], [$2 + 16];)") +
                     wait + R"(
      xor.b32 r5, r5, 1;
      ld.shared.b128 answer, [$2];)" +
                     fence + R"(
      clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p1, answer;)" +
                     stop + R"(
      @p1 clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128
          {b, _, _, _}, answer;
      bra again;)";
  expectError(without(text, stop), "after it has seen a refusal");
  expectNeeded(text, {{wait, "race"}, {fence, "missing proxy fence"}});
  EXPECT_EQ(std::count(out.begin(), out.begin() + 20, 1u), 20);
  EXPECT_GT(out[32], 0u) << "no request was granted";
}

} // namespace
