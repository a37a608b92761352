// `cp.async` and TMA.

#include "Assembly.h"
#include "NVIDIA.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::nvidia;
using enum Assembly::Kind;

namespace {
class PtxAsyncCopies final : public AsyncCopies {
public:
  explicit PtxAsyncCopies(IRBuilderBase &ir) : ir(ir) {}

  void copy(const GlobalAccess &from, Value *to, unsigned bytes,
            Value *active) override {
    Assembly ptx(ir);
    std::string read =
        from.mask ? ", " + ptx.in(ir.CreateSelect(from.mask, ir.getInt32(bytes),
                                                  ir.getInt32(0)))
                  : "";
    ptx.emit(Ordered, "{}cp.async.{}.shared.global [{}], [{}], {}{};",
             ptx.when(active), bytes == 16 ? "cg" : "ca", ptx.in(to),
             ptx.in(from.pointer), bytes, read);
  }
  void commitCopies() override {
    Assembly(ir).emit(Ordered, "cp.async.commit_group;");
  }
  void waitForCopies(unsigned pendingGroups) override {
    Assembly(ir).emit(Ordered, "cp.async.wait_group {};", pendingGroups);
  }

private:
  IRBuilderBase &ir;
};

class PtxTma final : public Tma {
public:
  PtxTma(IRBuilderBase &ir, const Chip &chip) : ir(ir), chip(chip) {}

  void fenceForAsyncReads(bool isGlobal) override {
    Assembly(ir).emit(Ordered, "fence.proxy.async.{};",
                      isGlobal ? "global" : "shared::cta");
  }
  void prefetchMap(Value *map) override {
    Assembly ptx(ir);
    ptx.emit(Ordered, "prefetch.tensormap [{}];", ptx.in(map));
  }
  void loadBox(Value *map, ValueList origin, Value *to, Value *barrier,
               Reach reach) override {
    // That bit of an address is the lowest of the block's rank.
    constexpr uint32_t kRankBit = 1 << 24;
    bool forBothBlocks = reach == Reach::Both;
    if (reach == Reach::Pair)
      barrier =
          ir.CreateAnd(ir.CreatePtrToInt(barrier, ir.getInt32Ty()), ~kRankBit);
    // Without clusters, the assembler would make a call of the general form.
    Assembly ptx(ir);
    ptx.emit(Ordered,
             "cp.async.bulk.tensor.{}d{}.shared::{}.global.mbarrier::"
             "complete_tx::bytes{} [{}], [{}, {}], [{}]{};",
             origin.size(), reach == Reach::Pair ? ".cta_group::2" : "",
             chip.hasClusters ? "cluster" : "cta",
             forBothBlocks ? ".multicast::cluster" : "", ptx.in(to),
             ptx.in(map), ptx.in(origin), ptx.in(barrier),
             forBothBlocks ? ", " + ptx.in(ir.getInt16(3)) : "");
  }
  void gatherRows(Value *map, ValueList origin, Value *to,
                  Value *barrier) override {
    Assembly ptx(ir);
    ptx.emit(Ordered,
             "cp.async.bulk.tensor.2d.tile::gather4.shared::cta.global.mbarrier"
             "::complete_tx::bytes [{}], [{}, {}], [{}];",
             ptx.in(to), ptx.in(map), ptx.in(origin), ptx.in(barrier));
  }
  void storeBox(Value *map, ValueList origin, Value *from) override {
    Assembly ptx(ir);
    ptx.emit(Ordered,
             "cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group [{}, {}], "
             "[{}];",
             origin.size(), ptx.in(map), ptx.in(origin), ptx.in(from));
  }
  void commitBoxStores() override {
    Assembly(ir).emit(Ordered, "cp.async.bulk.commit_group;");
  }
  void waitForBoxStores(unsigned pendingGroups, bool untilWritten) override {
    Assembly(ir).emit(Ordered, "cp.async.bulk.wait_group{} {};",
                      untilWritten ? "" : ".read", pendingGroups);
  }

private:
  IRBuilderBase &ir;
  const Chip &chip;
};
} // namespace

void nvidia::addCopies(InstructionSet &set, IRBuilderBase &ir,
                       const Chip &chip) {
  set.asyncCopies = std::make_unique<PtxAsyncCopies>(ir);
  set.tma = std::make_unique<PtxTma>(ir, chip);
}
