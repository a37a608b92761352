// PTX ISA, "Asynchronous Warpgroup Level Matrix Multiply-Accumulate".
//
// A warp computes its 16 rows when it issues the instruction. The operation is
// still in flight as far as the checks go: its reads of shared memory end only
// at a wait, and its results carry its number above their 32 bits.

#include "Fragments.h"
#include "SharedMatrix.h"
#include "WgmmaRegisters.h"

using namespace llvm;

namespace tegula::simulator::nvidia {
namespace {

constexpr unsigned kWarpsPerGroup = 4, kRowsPerWarp = 16;

/// An operation belongs to the four warps together.
struct Warpgroup {
  std::optional<Actor> actor;
  /// Where each operation was issued. The first has number 1.
  std::vector<SiteId> sites;
  std::array<uint32_t, kWarpsPerGroup> issued = {};
};

struct Warpgroups : Unit {
  std::array<Warpgroup, 1024 / kLanes / kWarpsPerGroup> groups;
};

Warpgroup &getWarpgroup(Warp &warp) {
  return warp.block.get<Warpgroups>().groups[warp.index / kWarpsPerGroup];
}

struct WgmmaQueue : Unit {
  /// The number of the last operation of each committed group.
  std::vector<uint32_t> commits;
  uint32_t retired = 0;
  /// For each site, its last operation and a hash of that one's A registers.
  DenseMap<SiteId, std::pair<uint32_t, hash_code>> registerOperands;
};

Epoch issue(Warp &warp) {
  if (warp.index / kWarpsPerGroup >= warp.block.warps.size() / kWarpsPerGroup)
    warp.fail("a `wgmma` needs a whole group of four warps");
  Warpgroup &group = getWarpgroup(warp);
  if (!group.actor)
    group.actor = warp.cluster.addActor({&warp, /*needsFence=*/false});
  uint32_t number = ++group.issued[warp.index % kWarpsPerGroup];
  if (number > group.sites.size())
    group.sites.push_back(warp.site);
  if (group.sites[number - 1] != warp.site)
    warp.fail("the warps of a group run different `wgmma` instructions");
  return {warp.cluster.index, number, *group.actor};
}

SharedMatrix decodeDescriptor(Warp &warp, Register descriptor, Epoch end) {
  if (!all_equal(ArrayRef(warp[descriptor], kLanes)))
    warp.fail("the threads of a warp give `wgmma` different descriptors");
  return SharedMatrix(warp, warp.block.rank, warp.uniform(descriptor), end);
}

/// In a loop, new values of A take the registers that the last ones had.
void checkRegistersAreFree(Warp &warp, const Fragment &a, uint32_t number) {
  hash_code hash{0};
  for (Register reg : a.registers)
    hash = hash_combine(hash, ArrayRef<uint64_t>(warp[reg], kLanes));
  WgmmaQueue &queue = warp.get<WgmmaQueue>();
  auto [last, lastHash] =
      std::exchange(queue.registerOperands[warp.site], {number, hash});
  if (last > queue.retired && hash != lastHash)
    warp.fail("race: the registers of this `wgmma`'s first operand were "
              "overwritten while its previous run was in flight");
}

void translateMultiply(Ptx &ptx) {
  MatrixShape shape = getShape(ptx);
  ElementType aType = getElementType(ptx.getType(1));
  ElementType bType = getElementType(ptx.getType(2));
  bool isAInRegisters = ptx[1].kind == PtxOperand::Kind::List;
  bool scales = aType.format.has_value(), transposes = aType.width == 16;
  if (shape.m != kRowsPerWarp * kWarpsPerGroup || aType.width != bType.width ||
      aType.width > 32 || shape.k * aType.width != 8 * kDepthBytes ||
      ptx.getType(0).width > 32 ||
      ptx.size() != 4 + 2 * scales + transposes * (2u - isAInRegisters))
    ptx.refuse();
  shape.m = kRowsPerWarp;

  Fragment d = readFragment(ptx, Role::Sum, shape, 0, 0);
  std::optional<Fragment> aFragment;
  if (isAInRegisters)
    aFragment = readFragment(ptx, Role::A, shape, 1, 1);
  Register bDescriptor = ptx.read(2, kB64);
  Register aDescriptor = isAInRegisters ? bDescriptor : ptx.read(1, kB64);
  SharedMatrix::Format aFormat{aType, isAInRegisters || !transposes ||
                                          !ptx.readConstant(6)};
  SharedMatrix::Format bFormat{bType, !transposes ||
                                          !ptx.readConstant(ptx.size() - 1)};
  Register accumulates = ptx.read(3, kPredicate);
  double scale = scales ? ptx.readConstant(4) * ptx.readConstant(5) : 1;
  Registers results = ptx.builder.newRegisters(d.registers.size());

  ptx.builder.convergeWholeWarp();
  ptx.builder.emit([=](Warp &warp) {
    Epoch completion = issue(warp);
    Matrix a(shape.m, shape.k), b(shape.k, shape.n);
    if (aFragment) {
      checkRegistersAreFree(warp, *aFragment, completion.time);
      a = aFragment->gather(warp);
    } else {
      decodeDescriptor(warp, aDescriptor, completion)
          .read(aFormat, warp.index % kWarpsPerGroup * shape.m, shape.m,
                [&](unsigned m, unsigned k, double x) { a(m, k) = x; });
    }
    decodeDescriptor(warp, bDescriptor, completion)
        .read(bFormat, 0, shape.n,
              [&](unsigned n, unsigned k, double x) { b(k, n) = x; });
    Matrix sum =
        warp.uniform(accumulates) ? d.gather(warp) : Matrix(shape.m, shape.n);
    sum.addProduct(a, b, scale);
    d.scatter(warp, sum, results, uint64_t(completion.time) << 32);
  });
  ptx.writeList(0, results);
}

void commit(Warp &warp) {
  warp.get<WgmmaQueue>().commits.push_back(
      getWarpgroup(warp).issued[warp.index % kWarpsPerGroup]);
}

void wait(Warp &warp, uint64_t pending) {
  WgmmaQueue &queue = warp.get<WgmmaQueue>();
  if (queue.commits.size() <= pending)
    return;
  uint32_t last = queue.commits[queue.commits.size() - 1 - pending];
  Warpgroup &group = getWarpgroup(warp);
  if (*min_element(group.issued) < last)
    return warp.stall(
        [] { return "a `wgmma` that some warp of its group has not issued"; });
  queue.retired = std::max(queue.retired, last);
  if (last)
    warp.knowledge.learn(*group.actor, last);
}

void translateAccumulatorUse(Ptx &ptx) {
  Register value = ptx.read(1), result = ptx.builder.newRegister();
  ptx.builder.emit([=](Warp &warp) {
    uint32_t number = warp.uniform(value) >> 32;
    if (number > warp.get<WgmmaQueue>().retired)
      throw Fault{
          warp.describeError(warp.firstLane(),
                             "race: this use of an accumulator does not wait "
                             "for the `wgmma` that writes it") +
          "\n" +
          describeAt(
              warp.launch.program.sites[getWarpgroup(warp).sites[number - 1]]
                  .instruction,
              "note", "that `wgmma` is here")};
    for (unsigned lane : warp.lanes())
      warp[result][lane] = uint32_t(warp[value][lane]);
  });
  ptx.write(0, result);
}

} // namespace

bool translateWgmma(Ptx &ptx) {
  if (ptx.is("wgmma.mma_async")) {
    translateMultiply(ptx);
  } else if (ptx.is("wgmma.fence")) {
    ptx.builder.convergeWholeWarp();
  } else if (ptx.is("wgmma.commit_group")) {
    ptx.builder.convergeWholeWarp();
    ptx.builder.emit(commit);
  } else if (ptx.is("wgmma.wait_group")) {
    ptx.builder.convergeWholeWarp();
    ptx.builder.emit(
        [pending = ptx.readConstant(0)](Warp &warp) { wait(warp, pending); });
  } else if (ptx.is(kUseAccumulator)) {
    translateAccumulatorUse(ptx);
  } else if (ptx.is(kReportMissingFence)) {
    ptx.builder.emit([](Warp &warp) {
      warp.fail("missing `wgmma.fence` before this `wgmma`, which is the first "
                "or follows an ordinary access to its registers");
    });
  } else {
    return false;
  }
  return true;
}

} // namespace tegula::simulator::nvidia
