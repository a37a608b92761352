#include "tegula/Model/Exchanges.h"

using namespace mlir;
using namespace tegula;

namespace {
class Finder {
public:
  Finder(Operation *op, const Settings &settings)
      : op(op), settings(settings), chip(settings.getChip()) {}

  Exchange find();

private:
  void add(bool writes, const RegisterLayout &layout, const LinearMap &memory,
           Type tile, std::optional<SharedAccess> given = std::nullopt);
  void addConversion(const RegisterLayout &from, const RegisterLayout &to,
                     Type tile);

  Operation *op;
  const Settings &settings;
  const Chip &chip;
  Exchange exchange;
};
} // namespace

void Finder::add(bool writes, const RegisterLayout &layout,
                 const LinearMap &memory, Type tile,
                 std::optional<SharedAccess> given) {
  unsigned bytes = tile::getElementBytes(tile);
  bool matrices = writes ? chip.storesMatrices &&
                               !llvm::is_contained(layout.lanes, 0) &&
                               !settings.getPlan().getSpread()
                         : chip.loadsMatrices;
  SharedAccess access =
      given ? *given : SharedAccess::choose(layout, memory, bytes, matrices);
  bool isMatrix = access.kind != SharedAccess::Kind::Vector;
  // Lanes that hold copies write nothing, and name no further matrix.
  unsigned phases =
      1U << llvm::count_if(
          llvm::drop_begin(access.addressed, access.getPhase(bytes).size()),
          [&](Index bit) { return bit || !(writes || isMatrix); });
  unsigned count = layout.getRegisterCount() >> access.moved.size();
  exchange.traffic.push_back({writes, access, memory, bytes, count,
                              count * phases,
                              access.countPasses(memory, bytes)});
}

void Finder::addConversion(const RegisterLayout &from, const RegisterLayout &to,
                           Type tile) {
  Conversion plan = planConversion(op, from, to, tile, chip);
  exchange.conversion = plan;
  if (plan.kind == Conversion::Kind::Shuffle) {
    int choices =
        llvm::popcount(from.getRegisterMask() & joinBits(to.getThreadBases()));
    exchange.shuffles +=
        (to.getRegisterCount() << choices >> plan.packed.size()) *
        llvm::divideCeil(tile::getElementBytes(tile), 4);
  }
  if (plan.kind == Conversion::Kind::BlockExchange)
    exchange.barriers = (2U << llvm::popcount(plan.rounds)) - 1;
  if (!plan.scratchBytes)
    return;
  add(true, from, plan.scratch, tile);
  add(false, to, plan.scratch, tile);
}

Exchange Finder::find() {
  TypeSwitch<Operation *>(op)
      .Case([&](block::AsyncCopyOp copy) {
        RegisterLayout layout = block::getLayout(copy.getPointer().getType());
        block::BufferType buffer = copy.getBuffer().getType();
        add(true, layout, buffer.getLayout(), buffer.getTile(),
            SharedAccess{.moved = block::getVector(op, layout,
                                                   copy.getAccess().getWidth()),
                         .addressed = layout.lanes});
      })
      .Case([&](block::TmaStoreOp store) {
        Type tile = store.getValue().getType();
        Axes axes = block::getAxes(tile);
        unsigned bytes = tile::getElementBytes(tile);
        add(true, block::getLayout(tile),
            SwizzledBoxes::widest(axes, store.getWindow().getAxes()[0], bytes)
                .getLayout(axes, bytes),
            tile);
      })
      .Case([&](block::ConvertOp convert) {
        addConversion(block::getLayout(convert.getSource().getType()),
                      block::getLayout(convert.getType()), convert.getType());
      })
      .Case([&](block::ShareOp share) {
        Type tile = share.getSource().getType();
        add(true, block::getLayout(tile), share.getType().getLayout(), tile);
      })
      .Case([&](block::ReadOp read) {
        add(false, block::getLayout(read.getType()),
            read.getSource().getType().getLayout(), read.getType());
      })
      .Case<tile::ReduceOp, tile::ScanOp>([&](auto combine) {
        Partials partials = Partials::plan(op, combine.getAxis());
        if (partials.crossesWarps())
          for (Type operand : op->getOperandTypes())
            addConversion(partials.spread, partials.gathered, operand);
      })
      .Case([&](tile::BarrierOp) { exchange.barriers = 1; });
  return std::move(exchange);
}

Exchange Exchange::find(Operation *op, const Settings &settings) {
  return Finder(op, settings).find();
}
