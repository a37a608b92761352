// Reductions, scans and histograms. The first two work through the
// bits of their axis one at a time; a bit is either a register's or a lane's.

#include "Ops.h"

#include "tegula/Analysis/Scratch.h"

#include <map>

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

namespace {
/// One element of each of the op's sources.
using Tuple = Values;
/// By the index that thread 0 has there.
using Tuples = std::map<Index, Tuple>;

class Combiner {
public:
  Combiner(Emitter &e, mlir::Operation *op, bool reverse = false)
      : e(e), op(op), reverse(reverse) {}

  Tuples getSources() const;
  void setResults(const Tuples &tuples) const;

  /// Combines the two halves along a bit. Optionally keeps the earlier ones.
  Tuples fold(const Tuples &tuples, const RegisterLayout &layout, Index bit,
              Tuples *earlier = nullptr);
  /// Combines along a few register bits, one element after the other.
  Tuples chain(const Tuples &tuples, Index bits);
  /// After folds along `bits`, only the first lane is sure to have combined in
  /// order. Gives the others its result.
  Tuples agree(Tuples tuples, const RegisterLayout &layout, Index bits);
  Tuples exchange(const Tuples &tuples, const Partials &partials, bool back);
  /// Hands what precedes each pair down to its two halves. `above` has the bits
  /// of the axis that tell whether anything precedes the pair.
  Tuples unfold(const Tuples &preceding, const Tuples &earlier,
                const RegisterLayout &layout, Index bit, Index above);
  /// `tuple` after whatever precedes the element.
  Tuple extend(const Tuples &preceding, Index key, const Tuple &tuple,
               const RegisterLayout &layout, Index above);

private:
  Tuple combine(const Tuple &first, const Tuple &second);
  Tuple select(Value *condition, const Tuple &yes, const Tuple &no);
  Value *isLater(const RegisterLayout &layout, Index bit);
  bool commutes() const;

  Emitter &e;
  mlir::Operation *op;
  bool reverse;
};
} // namespace

static Tuples zipTiles(ArrayRef<Values> tiles, const RegisterLayout &layout) {
  Tuples tuples;
  for (const Values &tile : tiles)
    for (auto [reg, value] : enumerate(tile))
      tuples[layout.getElement(reg)].push_back(value);
  return tuples;
}

/// The map's order is that of the registers.
static Values unzipTile(const Tuples &tuples, unsigned index) {
  return map_to_vector<4>(tuples,
                          [&](auto &entry) { return entry.second[index]; });
}

Tuples Combiner::getSources() const {
  return zipTiles(
      map_to_vector(op->getOperands(), [&](mlir::Value v) { return e.get(v); }),
      e.getLayout(op->getOperand(0)));
}

void Combiner::setResults(const Tuples &tuples) const {
  for (mlir::OpResult result : op->getResults())
    e.set(result, unzipTile(tuples, result.getResultNumber()));
}

Tuple Combiner::combine(const Tuple &first, const Tuple &second) {
  mlir::Block &body = op->getRegion(0).front();
  for (auto [argument, value] :
       zip(body.getArguments(), concat<Value *const>(first, second)))
    e.set(argument, value);
  mlir::Operation *yield = e.emitBlock(body);
  e.setLocation(op->getLoc());
  if (e.hasFailed)
    return first;
  return map_to_vector<4>(yield->getOperands(), [&](mlir::Value value) {
    return e.getScalar(value);
  });
}

Tuple Combiner::select(Value *condition, const Tuple &yes, const Tuple &no) {
  Tuple chosen;
  for (auto [a, b] : zip(yes, no))
    chosen.push_back(e.ir.CreateSelect(condition, a, b));
  return chosen;
}

Value *Combiner::isLater(const RegisterLayout &layout, Index bit) {
  Value *isSet = e.hasBit(e.getFirstElement(layout), bit);
  return reverse ? e.ir.CreateNot(isSet) : isSet;
}

bool Combiner::commutes() const {
  mlir::Block &body = op->getRegion(0).front();
  auto *yield = body.getTerminator();
  return all_of(yield->getOpOperands(), [&](mlir::OpOperand &result) {
    mlir::Operation *only = result.get().getDefiningOp();
    unsigned index = result.getOperandNumber();
    std::array<mlir::Value, 2> pair = {
        body.getArgument(index),
        body.getArgument(yield->getNumOperands() + index)};
    return only && only->hasTrait<mlir::OpTrait::IsCommutative>() &&
           std::ranges::is_permutation(to_vector(only->getOperands()), pair);
  });
}

Tuples Combiner::fold(const Tuples &tuples, const RegisterLayout &layout,
                      Index bit, Tuples *earlier) {
  const Index *lane = find(layout.lanes, bit);
  Tuples folded;
  for (const auto &[key, own] : tuples) {
    if (key & bit)
      continue;
    Tuple first = own, second;
    if (lane == layout.lanes.end()) {
      second = tuples.at(key | bit);
      if (reverse)
        std::swap(first, second);
    } else {
      for (Value *value : own)
        second.push_back(e.mapWords(value, [&](Value *word) {
          return e.isa->shuffleXor(word, 1U << (lane - layout.lanes.begin()));
        })[0]);
      if (earlier)
        (*earlier)[key] = select(isLater(layout, bit), second, own);
      // In a scan, both lanes go on with the result.
      if (earlier && !commutes()) {
        first = select(isLater(layout, bit), second, own);
        second = select(isLater(layout, bit), own, second);
      }
    }
    if (earlier)
      earlier->try_emplace(key, first);
    folded[key] = combine(first, second);
  }
  return folded;
}

Tuples Combiner::chain(const Tuples &tuples, Index bits) {
  Tuples chained;
  for (const auto &[key, tuple] : tuples)
    if (auto [total, isNew] = chained.try_emplace(key & ~bits, tuple); !isNew)
      total->second = combine(total->second, tuple);
  return chained;
}

Tuples Combiner::agree(Tuples tuples, const RegisterLayout &layout,
                       Index bits) {
  unsigned kept = 0;
  for (auto [bit, base] : enumerate(layout.lanes))
    kept |= unsigned(!(base & bits)) << bit;
  if (kept == e.chip.warpSize - 1 || commutes())
    return tuples;
  for (auto &[key, tuple] : tuples)
    for (Value *&value : tuple)
      value = e.mapWords(value, [&](Value *word) {
        return e.isa->shuffle(word, e.ir.CreateAnd(e.role.thread, kept));
      })[0];
  return tuples;
}

Tuples Combiner::exchange(const Tuples &tuples, const Partials &partials,
                          bool back) {
  const RegisterLayout &from = back ? partials.gathered : partials.spread;
  const RegisterLayout &to = back ? partials.spread : partials.gathered;
  SmallVector<Values> tiles;
  // Tiles that can be in shared memory together wait at one barrier.
  SmallVector<std::tuple<size_t, Value *, LinearMap>> written;
  unsigned offset = block::getOffset(op);
  for (auto [index, type] : enumerate(op->getOperandTypes())) {
    // On the way back, every warp already has all that it needs.
    Conversion plan = planConversion(op, from, to, type, e.chip);
    if (back && plan.scratchBytes)
      plan = {Conversion::Kind::Shuffle};
    tiles.push_back(unzipTile(tuples, index));
    if (plan.kind == Conversion::Kind::BlockExchange && !plan.rounds &&
        e.spread == 1) {
      written.push_back({index, e.getShared(offset), plan.scratch});
      writeShared(e, tiles.back(), from, e.getShared(offset), plan.scratch);
    } else {
      tiles.back() = convert(e, tiles.back(), from, to, plan, offset);
    }
    offset += alignTo(plan.scratchBytes, kScratchAlignment);
  }
  if (!written.empty())
    e.syncRole();
  for (auto &[index, scratch, memory] : written)
    readShared(e, tiles[index], tiles[index][0]->getType(), to, scratch,
               memory);
  return zipTiles(tiles, to);
}

Tuple Combiner::extend(const Tuples &preceding, Index key, const Tuple &tuple,
                       const RegisterLayout &layout, Index above) {
  Index known = above & layout.getRegisterMask();
  if ((reverse ? ~key : key) & known)
    return combine(preceding.at(key), tuple);
  if (known == above)
    return tuple;
  Index varying = above & ~known;
  Value *hasAny =
      e.ir.CreateICmpNE(e.ir.CreateAnd(e.getFirstElement(layout), varying),
                        e.ir.getInt32(reverse ? varying : 0));
  return select(hasAny, combine(preceding.at(key), tuple), tuple);
}

Tuples Combiner::unfold(const Tuples &preceding, const Tuples &earlier,
                        const RegisterLayout &layout, Index bit, Index above) {
  Tuples halves;
  for (const auto &[key, first] : earlier) {
    Tuple later = extend(preceding, key, first, layout, above);
    // Where nothing precedes, any value will do.
    const Tuple &before = above ? preceding.at(key) : later;
    if (bit & layout.getRegisterMask()) {
      halves[key] = reverse ? later : before;
      halves[key | bit] = reverse ? before : later;
    } else {
      halves[key] = select(isLater(layout, bit), later, before);
    }
  }
  return halves;
}

void lowering::lower(Emitter &e, tile::ReduceOp op) {
  Combiner combiner(e, op);
  auto reduce = [&](Tuples tuples, const RegisterLayout &layout, Index bits) {
    for (Index part : {layout.getRegisterMask(), joinBits(layout.lanes)})
      for (Index bit : splitBits(bits & part))
        tuples = combiner.fold(tuples, layout, bit);
    return tuples;
  };
  mlir::Value source = op.getSources()[0];
  Partials partials = Partials::plan(op, op.getAxis());
  RegisterLayout layout = e.getLayout(source);
  Index along = block::getAxes(source.getType()).getMask(op.getAxis());
  // In a chain, each product fuses with its addition.
  constexpr size_t kChainBits = 3;
  Bases own = splitBits(partials.local & layout.getRegisterMask());
  bool addsProducts = any_of(op.getSources(), [](mlir::Value each) {
    return each.getDefiningOp<mlir::arith::MulFOp>();
  });
  Index chained = joinBits(ArrayRef(own).take_front(addsProducts * kChainBits));
  Tuples tuples = reduce(combiner.chain(combiner.getSources(), chained), layout,
                         partials.local & ~chained);
  if (partials.crossesWarps()) {
    layout = partials.gathered;
    along = partials.relation(along);
    tuples = reduce(combiner.exchange(tuples, partials, false), layout, along);
  }
  combiner.setResults(combiner.agree(tuples, layout, along));
}

void lowering::lower(Emitter &e, tile::ScanOp op) {
  Combiner combiner(e, op, op.getReverse());
  // Gives what precedes each element: totals go up the bits, and what precedes
  // comes back down. `atTop` continues above `bits`.
  auto sweep = [&](Tuples totals, const RegisterLayout &layout, Index bits,
                   Index along, function_ref<Tuples(const Tuples &)> atTop) {
    Bases levels = splitBits(bits);
    SmallVector<Tuples> earlier(levels.size());
    for (auto [bit, kept] : zip(levels, earlier))
      totals = combiner.fold(totals, layout, bit, &kept);
    Tuples preceding = atTop(totals);
    for (auto [bit, kept] : reverse(zip(levels, earlier)))
      preceding =
          combiner.unfold(preceding, kept, layout, bit, along & -(2 * bit));
    return preceding;
  };

  mlir::Value source = op.getSources()[0];
  RegisterLayout layout = e.getLayout(source);
  Index along = block::getAxes(source.getType()).getMask(op.getAxis());
  Partials partials = Partials::plan(op, op.getAxis());
  auto acrossWarps = [&](const Tuples &totals) {
    if (!partials.crossesWarps())
      return totals;
    Index rest = partials.relation(along);
    Tuples preceding = combiner.exchange(
        sweep(combiner.exchange(totals, partials, false), partials.gathered,
              rest, rest, [](const Tuples &top) { return top; }),
        partials, true);
    Tuples renumbered;
    for (auto [total, before] : zip_equal(totals, preceding))
      renumbered[total.first] = before.second;
    return renumbered;
  };
  Tuples tuples = combiner.getSources();
  Tuples preceding = sweep(tuples, layout, partials.local, along, acrossWarps);
  for (auto &[key, tuple] : tuples)
    tuple = combiner.extend(preceding, key, tuple, layout, along);
  combiner.setResults(tuples);
}

void lowering::lower(Emitter &e, tile::HistogramOp op) {
  Value *bins = e.getShared(block::getOffset(op));
  RegisterLayout layout = e.getLayout(op);
  LinearMap memory = LinearMap::identity(layout.bits);
  Values counts(layout.getRegisterCount(), e.ir.getInt32(0));
  writeShared(e, counts, layout, bins, memory);
  e.syncRole();
  Value *isCounter = e.isFirstHolder(e.getLayout(op.getSource()));
  for (Value *bin : e.get(op.getSource())) {
    Value *exists = e.ir.CreateICmpULT(bin, e.ir.getInt32(1U << layout.bits));
    e.when(e.both(exists, isCounter), [&] {
      e.ir.CreateAtomicRMW(
          AtomicRMWInst::Add, e.ir.CreateGEP(bin->getType(), bins, bin),
          e.ir.getInt32(1), Align(4), AtomicOrdering::Monotonic);
    });
  }
  e.syncRole();
  readShared(e, counts, e.ir.getInt32Ty(), layout, bins, memory);
  e.set(op, counts);
}
