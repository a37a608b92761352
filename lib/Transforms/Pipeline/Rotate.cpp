// Overlaps the arithmetic between a loop's products with the products. The
// *tail* of an iteration is what updates its sums, and the *head* is the rest:
// in attention, P times V is the tail, and the scores and their softmax are the
// head. Each tail is put off into the next iteration, which then runs as
//
//   start the head's first products, start the previous tail's,
//   await the head's, compute, await the tail's.
//
// Nothing but the order of independent work changes.

#include "Loops.h"

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Remarks.h"
#include "tegula/Analysis/Slice.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::pipeline;

/// What sums and factors may take of the registers of up to eight warps.
constexpr unsigned kRegisterBudget = 192;
constexpr unsigned kMaxWarps = 8;

namespace {
class Rotation {
public:
  Rotation(scf::ForOp loop, const Settings &settings)
      : loop(loop), settings(settings), opening(loop) {}

  bool plan();
  void apply();

private:
  bool findTail();
  void extendTail();
  bool isWorthwhile();
  bool isLate(Operation *op) const;
  void clone(OpBuilder &builder, IRMapping &mapping,
             function_ref<bool(Operation *)> takes);
  SmallVector<Value> getState(const IRMapping &head, const IRMapping &tail,
                              bool sumsAreUpdated);
  void bindState(ValueRange state, IRMapping &head, IRMapping &tail);
  void emitSteadyState(OpBuilder &builder, IRMapping &head, IRMapping &tail);

  scf::ForOp loop;
  const Settings &settings;
  DenseSet<Operation *> tail;
  /// The products that can start at once, and what they need.
  Slice opening;
  /// The carried values that belong to the tail.
  DenseSet<Value> sums;
  /// What a tail needs of its own iteration's head.
  SetVector<Value> handed;
};
} // namespace

bool Rotation::findTail() {
  for (BlockArgument sum : loop.getRegionIterArgs()) {
    if (!loop.getTiedLoopYieldedValue(sum)
             ->get()
             .getDefiningOp<block::AwaitOp>())
      continue;
    sums.insert(sum);
    SmallVector<Value> reached = {sum};
    while (!reached.empty()) {
      for (OpOperand &use : reached.pop_back_val().getUses()) {
        Operation *user = use.getOwner();
        if (&use == loop.getTiedLoopYieldedValue(sum))
          continue;
        bool accumulates = isa<block::MultiplyOp>(user)
                               ? use.getOperandNumber() == 2
                               : isa<block::AwaitOp>(user) ||
                                     user->hasTrait<OpTrait::Elementwise>();
        if (!accumulates || user->getParentOp() != loop)
          return false;
        if (tail.insert(user).second)
          llvm::append_range(reached, user->getResults());
      }
    }
    if (!tail.contains(
            loop.getTiedLoopYieldedValue(sum)->get().getDefiningOp()))
      return false;
  }
  return !sums.empty();
}

/// Adds what only the tail needs and costs nothing to put off.
void Rotation::extendTail() {
  auto isInTail = [&](Operation *op) { return tail.contains(op); };
  for (Operation &op : llvm::reverse(loop.getBody()->without_terminator()))
    if (isa<block::WaitOp, block::ViewOp, tile::BroadcastOp, tile::ReshapeOp,
            tile::SplatOp>(op) &&
        llvm::all_of(op.getUsers(), isInTail))
      tail.insert(&op);
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (!isInTail(&op))
      continue;
    for (Value operand : op.getOperands()) {
      if (!loop.isDefinedOutsideOfLoop(operand) && !sums.contains(operand) &&
          !isInTail(operand.getDefiningOp()))
        handed.insert(operand);
      if (auto wait = lookThroughViews(operand).getDefiningOp<block::WaitOp>())
        for (block::ReleaseOp release : loop.getOps<block::ReleaseOp>())
          if (release.getChannel() == wait.getChannel())
            tail.insert(release);
    }
  }
}

bool Rotation::isWorthwhile() {
  unsigned registers = 0;
  bool opens = false;
  for (block::MultiplyOp product : loop.getOps<block::MultiplyOp>()) {
    if (!product.isAsync())
      return false;
    registers += countSumRegisters(product);
    Type lhs = product.getLhs().getType();
    if (isa<RankedTensorType>(lhs))
      registers += getFactorLayout(product, Matrix::A, settings.getChip())
                       .getRegisterCount() *
                   tile::getElementBytes(lhs) / 4;
    Slice needs(loop);
    needs.add(product.getOperation());
    if (!tail.contains(product) && needs.getKept(loop).empty() &&
        llvm::none_of(needs.getOps(), llvm::IsaPred<block::AwaitOp>)) {
      opening.add(product.getOperation());
      opens = true;
    }
  }
  if (!opens)
    return false;
  auto refuse = [&](const Twine &cause, const Twine &help) {
    remarkOn(loop,
             "this loop's arithmetic does not overlap its products: " + cause,
             help);
    return false;
  };
  // A slot that is kept for the tail is one less to load into.
  for (Value value : handed) {
    auto wait = lookThroughViews(value).getDefiningOp<block::WaitOp>();
    if (wait && wait.getChannel().getType().getSlots() < 3)
      return refuse("that takes a third stage",
                    "use num_stages=3, with tiles that leave room for it");
  }
  if (settings.getWarps(loop) > kMaxWarps)
    return refuse("too many warps share the registers",
                  "use at most " + Twine(kMaxWarps) + " warps");
  return registers <= kRegisterBudget ||
         refuse("their sums and factors take " + Twine(registers) +
                    " registers",
                "use smaller tiles, so that they take at most " +
                    Twine(kRegisterBudget));
}

bool Rotation::plan() {
  for (Operation &op : loop.getBody()->without_terminator()) {
    bool isKnown =
        isa<block::WaitOp, block::ReleaseOp, block::MultiplyOp, block::AwaitOp,
            block::ReadOp, block::FillOp, block::ExpectOp, tile::LoadOp>(op);
    if (!isKnown && !isMemoryEffectFree(&op))
      return false;
    for (Value result : op.getResults())
      if (isa<block::BufferType>(result.getType()) && !isStable(result, loop))
        return false;
  }
  if (!findTail())
    return false;
  extendTail();
  return isWorthwhile();
}

/// The registers of a tail's left factor are busy until that tail is awaited.
bool Rotation::isLate(Operation *op) const {
  return !tail.contains(op) && isa<arith::TruncFOp>(op) &&
         llvm::all_of(op->getUsers(),
                      [&](Operation *user) { return tail.contains(user); });
}

void Rotation::clone(OpBuilder &builder, IRMapping &mapping,
                     function_ref<bool(Operation *)> takes) {
  for (Operation &op : loop.getBody()->without_terminator())
    if (takes(&op))
      builder.clone(op, mapping);
}

SmallVector<Value> Rotation::getState(const IRMapping &head,
                                      const IRMapping &tail,
                                      bool sumsAreUpdated) {
  SmallVector<Value> state;
  for (auto [carried, yielded] :
       llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues()))
    state.push_back(!sums.contains(carried) ? head.lookupOrDefault(yielded)
                    : sumsAreUpdated        ? tail.lookup(yielded)
                                            : head.lookup(carried));
  for (Value value : handed)
    state.push_back(head.lookup(value));
  return state;
}

void Rotation::bindState(ValueRange state, IRMapping &head, IRMapping &tail) {
  head.map(loop.getRegionIterArgs(), state);
  tail.map(loop.getRegionIterArgs(), state);
  tail.map(handed, state.take_back(handed.size()));
}

/// Makes each await leave alone the products that were started after its own.
static void countPending(Block &block) {
  SmallVector<Value> started;
  for (Operation &op : block) {
    if (isa<block::MultiplyOp>(op))
      started.push_back(op.getResult(0));
    if (auto await = dyn_cast<block::AwaitOp>(op))
      await.setPending(started.end() - llvm::find(started, await.getSum()) - 1);
  }
}

void Rotation::emitSteadyState(OpBuilder &builder, IRMapping &head,
                               IRMapping &previous) {
  // The tail ends with the awaits of its sums, and the releases.
  auto isClosing = [&](Operation *op) {
    return isa<block::ReleaseOp>(op) ||
           (isa<block::AwaitOp>(op) &&
            llvm::all_of(op->getUsers(), llvm::IsaPred<scf::YieldOp>));
  };
  clone(builder, head, [&](Operation *op) { return opening.contains(op); });
  clone(builder, previous,
        [&](Operation *op) { return tail.contains(op) && !isClosing(op); });

  clone(builder, head, [&](Operation *op) {
    return !opening.contains(op) && !tail.contains(op) && !isLate(op);
  });
  clone(builder, previous,
        [&](Operation *op) { return tail.contains(op) && isClosing(op); });
  clone(builder, head, [&](Operation *op) { return isLate(op); });
  countPending(*builder.getBlock());
}

void Rotation::apply() {
  scf::YieldOp exit = guardAgainstNoTrips(loop);
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  IRMapping first;
  first.map(loop.getInductionVar(), loop.getLowerBound());
  first.map(loop.getRegionIterArgs(), loop.getInitArgs());
  clone(builder, first, [&](Operation *op) { return !tail.contains(op); });

  // The smaller of the step and the whole distance cannot overflow.
  Value distance = arith::SubIOp::create(builder, loop.getUpperBound(),
                                         loop.getLowerBound());
  Value step = arith::MinUIOp::create(builder, distance, loop.getStep());
  auto steady = scf::ForOp::create(
      builder, arith::AddIOp::create(builder, loop.getLowerBound(), step),
      loop.getUpperBound(), loop.getStep(), getState(first, first, false),
      [&](OpBuilder &inner, Location loc, Value counter, ValueRange state) {
        IRMapping head, previous;
        head.map(loop.getInductionVar(), counter);
        bindState(state, head, previous);
        emitSteadyState(inner, head, previous);
        scf::YieldOp::create(inner, loc, getState(head, previous, true));
      });

  IRMapping head, last;
  bindState(steady.getResults(), head, last);
  clone(builder, last, [&](Operation *op) { return tail.contains(op); });
  for (auto [index, carried] : llvm::enumerate(loop.getRegionIterArgs()))
    exit.setOperand(index, sums.contains(carried)
                               ? last.lookup(loop.getYieldedValues()[index])
                               : steady.getResult(index));
  loop.erase();
}

void pipeline::rotate(scf::ForOp loop, const Settings &settings) {
  Rotation rotation(loop, settings);
  if (settings.allows(Optimization::Rotate) && rotation.plan())
    rotation.apply();
}
