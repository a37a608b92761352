// What layouts cost in conversions, in reductions and in traffic to global
// memory.

#include "LayoutGraph.h"

#include "tegula/Layout/SharedMemory.h"

#include <bit>

using namespace mlir;
using namespace tegula;

constexpr unsigned kVectorBytes = 16;
constexpr unsigned kSectorBytes = 32;
constexpr unsigned kLineBytes = 128;
constexpr double kWarpSyncCost = 8;
constexpr double kBlockSyncCost = 24;
constexpr double kSwapLoopCost = 1000;

double layouts::getConversionCost(const RegisterLayout &from,
                                  const RegisterLayout &to,
                                  unsigned elementBytes) {
  if (from == to)
    return 0;
  unsigned choices = 1U << std::popcount(from.getRegisterMask() &
                                         joinBits(to.getThreadBases()));
  double words =
      (from.getRegisterCount() + to.getRegisterCount()) * elementBytes / 4.0;
  // Lanes that hold copies read them in one pass.
  double passes =
      (from.getRegisterCount() +
       to.getRegisterCount() / std::min(1.0 + llvm::count(to.lanes, 0), 4.0)) *
      elementBytes / 4;
  switch (Conversion::classify(from, to, elementBytes)) {
  case Conversion::Kind::Select:
    return 0.25 * (choices - 1) * to.getRegisterCount();
  case Conversion::Kind::Shuffle:
    return choices * words;
  case Conversion::Kind::WarpExchange:
    return passes + kWarpSyncCost;
  case Conversion::Kind::BlockExchange:
    return passes + kBlockSyncCost;
  }
  llvm_unreachable("every kind is handled");
}

static unsigned getPointeeBytes(Operation *access) {
  return tile::getElementBytes(
      tile::getPointeeTile(access->getOperand(0).getType()));
}

/// Alone, a 16-bit float is added by a loop of compare-and-swap, which is very
/// slow where programs meet. A pair takes one instruction.
static bool needsPairs(Operation *access) {
  auto atomic = dyn_cast<tile::AtomicOp>(access);
  return atomic && getElementTypeOrSelf(atomic).isFloat(16) &&
         block::getAccess(access).getBestWidth() > 1;
}

/// The bits above each vector, from the nearest in memory to the furthest.
static Bases orderByDistance(const Axes &axes, unsigned axis, unsigned width) {
  Index along = axes.getMask(axis);
  Bases order = splitBits(along & ~axes.at(axis, width - 1));
  llvm::append_range(order,
                     splitBits(((Index(1) << axes.getBits()) - 1) & ~along));
  return order;
}

static RegisterLayout deal(const Axes &axes, ArrayRef<Index> order,
                           unsigned warps, const Chip &chip) {
  return RegisterLayout::deal(axes.getBits(), order,
                              llvm::Log2_32(chip.warpSize),
                              llvm::Log2_32(warps));
}

RegisterLayout layouts::getPlainLayout(Type tile, unsigned warps,
                                       const Chip &chip) {
  Axes axes = block::getAxes(tile);
  return deal(axes, orderByDistance(axes, axes.getRank() - 1, 1), warps, chip);
}

/// The bits above each vector, in the order in which a buffer holds them.
static Bases orderByOffset(block::BufferType buffer, unsigned width) {
  LinearMap memory = buffer.getLayout();
  Bases order = splitBits((Index(1) << memory.images.size()) - 1);
  llvm::sort(order, [&](Index a, Index b) { return memory(a) < memory(b); });
  return Bases(ArrayRef(order).drop_front(llvm::Log2_32(width)));
}

RegisterLayout layouts::getSharingLayout(block::ShareOp share, unsigned warps,
                                         const Chip &chip) {
  Type tile = share.getSource().getType();
  Axes axes = block::getAxes(tile);
  unsigned width = std::clamp((1U << axes.getBits()) / (warps * chip.warpSize),
                              1U, kVectorBytes / tile::getElementBytes(tile));
  return deal(axes, orderByOffset(share.getType(), width), warps, chip);
}

RegisterLayout layouts::getCoalescedLayout(Operation *access, unsigned warps,
                                           const Chip &chip) {
  Axes axes = block::getAxes(access->getOperand(0).getType());
  block::AccessAttr facts = block::getAccess(access);
  if (auto copy = dyn_cast<block::AsyncCopyOp>(access))
    return deal(
        axes,
        chip.copiesWholeWarps
            ? orderByOffset(copy.getBuffer().getType(), facts.getWidth())
            : orderByDistance(axes, facts.getAxis(), facts.getWidth()),
        warps, chip);

  // Narrower vectors are better than threads that repeat each other's work.
  unsigned share = std::max((1U << axes.getBits()) / (warps * chip.warpSize),
                            needsPairs(access) ? 2U : 1U);
  unsigned width = std::min(facts.getBestWidth(), share);
  Bases order = orderByDistance(axes, facts.getAxis(), width);
  auto isAlongRow = [&](Index bit) {
    return bit & axes.getMask(facts.getAxis());
  };
  // With no instruction to transpose narrow elements, a thread does it in its
  // own registers. It takes neighbouring rows, as many as fill two words.
  unsigned bytes = getPointeeBytes(access);
  if (!chip.loadsMatrices && bytes < 4 && isa<tile::LoadOp>(access) &&
      axes.getExtent(facts.getAxis()) * bytes >= kLineBytes) {
    Index *rows = llvm::find_if_not(order, isAlongRow);
    size_t kept = llvm::Log2_32(std::min(share / width, 8 / bytes));
    order.erase(rows, rows + std::min<size_t>(kept, order.end() - rows));
  }
  // Warps prefer rows of their own: a thread's addresses then differ by
  // constants, and a row is reduced with no barrier.
  Index *rest = order.begin() +
                std::min<size_t>(llvm::Log2_32(chip.warpSize), order.size());
  std::rotate(rest, std::find_if_not(rest, order.end(), isAlongRow),
              order.end());
  return deal(axes, order, warps, chip);
}

static Index getCombinedBits(Operation *op) {
  auto reduce = dyn_cast<tile::ReduceOp>(op);
  return block::getAxes(op->getOperand(0).getType())
      .getMask(reduce ? reduce.getAxis() : cast<tile::ScanOp>(op).getAxis());
}

SmallVector<RegisterLayout>
layouts::listCombiningLayouts(Operation *op, unsigned warps, const Chip &chip) {
  constexpr size_t kVectorBits = 2;
  unsigned bits = block::getAxes(op->getOperand(0).getType()).getBits();
  unsigned laneBits = llvm::Log2_32(chip.warpSize),
           threadBits = laneBits + llvm::Log2_32(warps);
  Bases along = splitBits(getCombinedBits(op));
  Bases across = splitBits(((Index(1) << bits) - 1) & ~getCombinedBits(op));
  SmallVector<RegisterLayout> all;
  // By how many bits of the axis are the threads'.
  for (size_t dealt = std::max<int>(threadBits - across.size(), 0);
       dealt <= along.size() && (all.empty() || dealt < laneBits); ++dealt) {
    // A scan's threads hold whole runs. A reduction's need only hold vectors.
    size_t held = along.size() - dealt;
    Bases order(ArrayRef(along).slice(
        isa<tile::ScanOp>(op) ? held : std::min(held, kVectorBits), dealt));
    llvm::append_range(
        order, ArrayRef(across).drop_front(
                   std::min(across.size() + dealt - threadBits, kVectorBits)));
    all.push_back(
        RegisterLayout::deal(bits, order, laneBits, threadBits - laneBits));
    // The lanes' order is nothing to a shuffle, but much to a load or a store.
    RegisterLayout byRows = all.back();
    llvm::sort(byRows.lanes);
    if (byRows != all.back())
      all.push_back(byRows);
  }
  return all;
}

double layouts::getCombiningCost(Operation *op, const RegisterLayout &layout) {
  constexpr double kStepCost = 1.25;
  Index along = getCombinedBits(op), own = along & layout.getRegisterMask();
  bool isScan = isa<tile::ScanOp>(op);
  double cost = 0;
  for (Index bit : splitBits(along & ~own)) {
    // A scan must take the bits in their order, and come back down.
    unsigned left = layout.getRegisterCount() >>
                    std::popcount(isScan ? own & (bit - 1) : own);
    cost += kStepCost * (1 + isScan) * left * op->getNumOperands();
  }
  // Other blocks work while this one waits at the barrier.
  return cost + (along & joinBits(layout.warps) ? kWarpSyncCost : 0);
}

static double getTrafficCost(Operation *access, const RegisterLayout &layout) {
  Axes axes = block::getAxes(access->getOperand(0).getType());
  unsigned axis = block::getAccess(access).getAxis();
  size_t vectorBits =
      block::getVector(access, layout, block::getAccess(access).getBestWidth())
          .size();
  if (!vectorBits && needsPairs(access))
    return layout.getRegisterCount() * kSwapLoopCost;
  unsigned sectors = 1, lines = 1;
  for (auto [bit, base] : llvm::enumerate(layout.lanes)) {
    // The cache serves a line's worth of lanes at a time, and joins only those.
    bool isTogether =
        (getPointeeBytes(access) << vectorBits << bit) < kLineBytes;
    uint64_t distance =
        isTogether && base & axes.getMask(axis)
            ? axes.getCoordinate(base, axis) * getPointeeBytes(access)
            : uint64_t(base) * kLineBytes;
    sectors <<= distance >= kSectorBytes;
    lines <<= distance >= kLineBytes;
  }
  // Sectors that are used in part go to the cache and back more than once.
  unsigned lanes = 1U << (layout.lanes.size() - llvm::count(layout.lanes, 0));
  bool isWasteful =
      (lanes * getPointeeBytes(access) << vectorBits) < sectors * kSectorBytes;
  // Single elements each take an address, a mask and a register on their way.
  bool isNeedlesslyNarrow = !vectorBits && layout.getRegisterCount() >= 16 &&
                            block::getAccess(access).getBestWidth() > 2;
  return (layout.getRegisterCount() >> vectorBits) *
         ((isNeedlesslyNarrow ? 4.0 : 1.0) +
          std::max(lines, isWasteful ? sectors : sectors / 4));
}

std::pair<RegisterLayout, double>
layouts::planAccess(Operation *access, const RegisterLayout &given,
                    const Chip &chip) {
  RegisterLayout coalesced =
      getCoalescedLayout(access, 1U << given.warps.size(), chip);
  if (isa<block::AsyncCopyOp>(access))
    return {coalesced, given == coalesced ? 0 : kBlockSyncCost};

  // Warps that keep their elements need no barrier to exchange them.
  block::AccessAttr facts = block::getAccess(access);
  Bases order = orderByDistance(block::getAxes(access->getOperand(0).getType()),
                                facts.getAxis(), facts.getBestWidth());
  llvm::erase_if(order, [&](Index bit) { return bit & joinBits(given.warps); });
  RegisterLayout withinWarps =
      RegisterLayout::deal(given.bits, order, given.lanes.size(), 0);
  withinWarps.warps = given.warps;

  std::pair best(given, getTrafficCost(access, given));
  for (const RegisterLayout &layout : {withinWarps, coalesced}) {
    bool reads = isa<tile::LoadOp>(access);
    double cost =
        getTrafficCost(access, layout) +
        getConversionCost(reads ? layout : given, reads ? given : layout,
                          getPointeeBytes(access));
    if (cost < best.second)
      best = {layout, cost};
  }
  return best;
}
