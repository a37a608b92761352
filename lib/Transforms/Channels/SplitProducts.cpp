// Gives the starting of products in tensor memory to the multiplier, the role
// that `split-roles` has left empty. It waits for their channels itself, and
// releases a slot when its products end. The consumers hand it the operands
// that they compute, and await the results.
//
// A product that starts from zero needs only that its columns have been read.
// So the multiplier runs ahead: the next tile's products overlap the epilogue,
// and the next scores the softmax.

#include "tegula/Analysis/Phi.h"
#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Transforms/KernelPass.h"

#include "mlir/IR/Dominance.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tegula {
#define GEN_PASS_DEF_SPLITPRODUCTS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

namespace {
/// Columns of tensor memory.
struct Columns {
  int64_t first, end;

  bool operator==(const Columns &) const = default;
  bool overlaps(const Columns &other) const {
    return first < other.end && other.first < end;
  }
};

/// Replaces the tokens between the two roles' ops by signals. Each signal is
/// answered before it comes again, so no role falls two phases behind.
class HandOvers {
public:
  HandOvers(Block &work, const Chip &chip);

  /// Gives their number.
  unsigned insert();

private:
  Columns locate(block::StartMultiplyOp start, Matrix matrix) const;
  bool needsConsumers(block::StartMultiplyOp start, Operation *place);
  void handOver(Operation *op, Value lhs, Value addend);
  void waitUntilRead(Operation *op, int64_t column);
  void visit(block::ReadyOp ready);
  void visit(block::StartMultiplyOp start);
  void visit(block::AwaitOp await);

  Value createFlag(bool value) {
    return arith::ConstantIntOp::create(b, value, 1);
  }

  Block &work;
  const Chip &chip;
  ImplicitLocOpBuilder b;
  DominanceInfo dominance;
  SmallVector<Columns> accumulators;
  /// By first column, for accumulators that the multiplier may start by itself:
  /// the signal that they have been read.
  DenseMap<int64_t, unsigned> signalsOfReads;
  SmallVector<block::HandOverOp> handOvers;
  unsigned signals = 0;
};
} // namespace

static ArrayRef<int64_t> getColumns(Operation *op) {
  return op->getAttrOfType<DenseI64ArrayAttr>(block::kColumnsAttr);
}

static bool isZero(Value tile) { return matchPattern(tile, m_PosZeroFloat()); }

static bool isTile(Value value) {
  return isa<RankedTensorType>(value.getType());
}

/// The loop that adds to an accumulator without awaiting it, if any. The
/// scheduler has seen to it that such a loop runs.
static scf::ForOp findFreeLoop(block::ReadyOp ready) {
  auto loop = dyn_cast<scf::ForOp>(*ready->user_begin());
  return loop && loop.getOps<block::AwaitOp>().empty() ? loop : nullptr;
}

Columns HandOvers::locate(block::StartMultiplyOp start, Matrix matrix) const {
  int64_t first = getColumns(start)[unsigned(matrix)];
  return {first, first + Product::match(start, chip)->countColumns(matrix)};
}

HandOvers::HandOvers(Block &work, const Chip &chip)
    : work(work), chip(chip),
      b(work.getParentOp()->getLoc(), work.getParentOp()) {
  auto starts = collect<block::StartMultiplyOp>(work);
  for (block::StartMultiplyOp start : starts)
    accumulators.push_back(locate(start, Matrix::C));
  for (auto [start, own] : llvm::zip(starts, accumulators)) {
    std::optional<Phi> phi = findPhi(Value(start.getAddend()));
    auto ready =
        phi ? phi->sources[0]->get().getDefiningOp<block::ReadyOp>() : nullptr;
    if (isZero(ready && findFreeLoop(ready) ? ready.getTile()
                                            : start.getAddend()) &&
        llvm::all_of(accumulators, [&](const Columns &other) {
          return own == other || !own.overlaps(other);
        }))
      signals += signalsOfReads.try_emplace(own.first, signals).second;
  }
}

/// Whether a product reads a buffer that the consumers may not have written by
/// `place`, or puts its scales where they may still be reading.
bool HandOvers::needsConsumers(block::StartMultiplyOp start, Operation *place) {
  return llvm::any_of(Product::match(start, chip)->getInputs(), [&](Matrix x) {
    Value buffer = block::lookThroughViews(start->getOperand(unsigned(x)));
    bool isWritten = buffer.getDefiningOp<block::WaitOp>() ||
                     llvm::any_of(handOvers, [&](Operation *earlier) {
                       return dominance.properlyDominates(buffer, earlier) &&
                              dominance.properlyDominates(earlier, place);
                     });
    return !isWritten || (isScales(x) &&
                          llvm::any_of(accumulators, [&](const Columns &other) {
                            return locate(start, x).overlaps(other);
                          }));
  });
}

void HandOvers::handOver(Operation *op, Value lhs, Value addend) {
  SmallVector<int64_t> columns;
  if (lhs)
    columns.push_back(getColumns(op).front());
  if (addend)
    columns.push_back(
        getColumns(op)[isa<block::ReadyOp>(op) ? 0 : unsigned(Matrix::C)]);
  handOvers.push_back(block::HandOverOp::create(b, lhs, addend, signals));
  handOvers.back()->setAttr(block::kColumnsAttr,
                            b.getDenseI64ArrayAttr(columns));
  block::TakeOverOp::create(b, signals++);
}

void HandOvers::waitUntilRead(Operation *op, int64_t column) {
  b.setInsertionPoint(op);
  if (auto signal = signalsOfReads.find(column); signal != signalsOfReads.end())
    block::TakeOverOp::create(b, signal->second, /*ahead=*/true);
}

/// The loop then carries, for its token, whether the accumulator holds a sum.
void HandOvers::visit(block::ReadyOp ready) {
  int64_t column = getColumns(ready).front();
  waitUntilRead(ready, column);
  scf::ForOp loop = findFreeLoop(ready);
  bool isStored = !loop || !isZero(ready.getTile());
  if (isStored || !signalsOfReads.contains(column) ||
      llvm::any_of(collect<block::StartMultiplyOp>(*loop.getBody()),
                   [&](auto start) { return needsConsumers(start, ready); }))
    handOver(ready, nullptr, isStored ? ready.getTile() : nullptr);

  Phi phi = *findPhi(*ready->use_begin());
  phi.sources[0]->set(createFlag(isStored));
  phi.sources[1]->set(createFlag(true));
  for (Value token : phi.values) {
    b.setInsertionPointAfterValue(token);
    auto held = block::InColumnsOp::create(
        b, token.getType(), isa<BlockArgument>(token) ? token : Value());
    token.replaceAllUsesExcept(held, held);
    token.setType(b.getI1Type());
  }
  ready.erase();
}

void HandOvers::visit(block::StartMultiplyOp start) {
  Value lhs = start.getLhs(), addend = start.getAddend();
  int64_t column = locate(start, Matrix::C).first;
  b.setInsertionPoint(start);
  if (isTile(addend))
    waitUntilRead(start, column);
  // Each await in a loop needs an answer.
  bool isUnanswered = isTile(addend)
                          ? !signalsOfReads.contains(column)
                          : !addend.getDefiningOp<block::StartMultiplyOp>();
  bool isStored = isTile(addend) && !isZero(addend);
  if (!start->getBlock()->getOps<block::AwaitOp>().empty() &&
      (isTile(lhs) || isStored || isUnanswered || needsConsumers(start, start)))
    handOver(start, isTile(lhs) ? lhs : nullptr, isStored ? addend : nullptr);

  for (OpOperand &operand : start->getOpOperands())
    if (Value tile = operand.get(); isTile(tile))
      operand.set(block::InColumnsOp::create(
          b,
          b.getType<block::PendingType>(cast<RankedTensorType>(tile.getType())),
          tile == addend && !isStored ? createFlag(false) : Value()));
}

void HandOvers::visit(block::AwaitOp await) {
  b.setInsertionPoint(await);
  await.setPending(0);
  if (!isTile(await.getResult())) {
    block::AwaitOp::create(b, Type(), Value(), 0)
        ->setAttr(block::kColumnsAttr, b.getDenseI64ArrayAttr({}));
    return await.erase();
  }
  await.getProductMutable().assign(
      block::InColumnsOp::create(b, await.getProduct().getType(), Value()));
  b.setInsertionPointAfter(await);
  if (auto signal = signalsOfReads.find(getColumns(await).front());
      signal != signalsOfReads.end())
    block::HandOverOp::create(b, Value(), Value(), signal->second);
}

unsigned HandOvers::insert() {
  // Nothing that the multiplier waits for may hold up a commit.
  auto awaits = collect<block::AwaitOp>(work);
  for (auto commit : collect<block::CommitProductsOp>(work))
    commit->moveAfter(awaits[commit.getAwait()].getProduct().getDefiningOp());

  for (Operation *op : collect<Operation *>(work)) {
    b.setLoc(op->getLoc());
    if (auto start = dyn_cast<block::StartMultiplyOp>(op))
      visit(start);
    else if (auto ready = dyn_cast<block::ReadyOp>(op))
      visit(ready);
    else if (auto await = dyn_cast<block::AwaitOp>(op))
      visit(await);
  }
  return signals;
}

/// A slot is free when the products so far have ended, so its release directly
/// follows the last that may read it.
static void hoist(block::ReleaseOp release) {
  Operation *wait = release.getSlot().getDefiningOp();
  auto mayBeOfSlot = [&](Value operand) {
    Operation *maker = block::lookThroughViews(operand).getDefiningOp();
    return isa<block::BufferType>(operand.getType()) &&
           (maker == wait || !isa_and_nonnull<block::WaitOp>(maker));
  };
  for (Operation *op = release->getPrevNode();
       op && op != wait && !op->getNumRegions() &&
       llvm::none_of(op->getOperands(), mayBeOfSlot);
       op = release->getPrevNode())
    release->moveBefore(op);
}

/// Whether a product is sure to read a buffer of the slot.
static bool isMultiplied(block::WaitOp wait) {
  return llvm::any_of(wait->getBlock()->getOps<block::StartMultiplyOp>(),
                      [&](Operation *start) {
                        return llvm::any_of(start->getOperands(), [&](Value x) {
                          return block::lookThroughViews(x).getDefiningOp() ==
                                 wait;
                        });
                      });
}

static void split(Block &work, Block &own, block::PlanAttr plan) {
  Slice consumer(work.getParentOp()), multiplier(work.getParentOp());
  // Both roles know where the consumers put a tile.
  auto shares = collect<block::ShareOp>(work);
  for (block::ShareOp share : shares) {
    ImplicitLocOpBuilder b(share.getLoc(), share);
    share.replaceAllUsesWith(
        block::BufferAtOp::create(b, share.getType(), block::getOffset(share),
                                  arith::ConstantIntOp::create(b, 0, 32), 0)
            .getResult());
  }
  // Only now: through a loop, one's slice may reach the users of a later one.
  for (Operation *share : shares)
    consumer.add(share);
  work.walk([&](Operation *op) {
    if (isa<block::StartMultiplyOp, block::CommitProductsOp, block::TakeOverOp>(
            op))
      multiplier.add(op);
    else if (!isa<block::WaitOp, block::ReleaseOp>(op) &&
             !Slice::takesInPart(op) &&
             !op->hasTrait<OpTrait::IsTerminator>() &&
             !wouldOpBeTriviallyDead(op))
      consumer.add(op);
  });
  // A role takes all of a channel's slots or none. The consumers may reuse its
  // memory only if they know that it has been filled.
  auto releases = collect<block::ReleaseOp>(work);
  work.walk([&](block::WaitOp wait) {
    for (Slice *slice : {&consumer, &multiplier})
      if (slice->contains(wait.getOperation()) ||
          (slice == &consumer && !plan.isPersistent() && !isMultiplied(wait)))
        for (block::ReleaseOp release : releases)
          if (release.getChannel() == wait.getChannel())
            slice->add(release.getOperation());
  });

  auto b = ImplicitLocOpBuilder::atBlockEnd(work.getParentOp()->getLoc(), &own);
  auto old = llvm::to_vector(llvm::make_pointer_range(work));
  // The first block of a pair multiplies for both.
  if (plan.multicasts())
    b.setInsertionPoint(
        scf::IfOp::create(
            b, arith::CmpIOp::create(
                   b, arith::CmpIPredicate::eq,
                   arith::TruncIOp::create(b, b.getI1Type(),
                                           tile::ProgramIdOp::create(b, 0)),
                   arith::ConstantIntOp::create(b, 0, 1)))
            .thenYield());
  IRMapping mapping, same;
  mapping.map(work.getArguments(), own.getArguments());
  multiplier.clone(work, b, mapping);
  llvm::for_each(collect<block::ReleaseOp>(own), hoist);

  b.setInsertionPointToStart(&work);
  consumer.clone(work, b, same);
  for (Operation *op : llvm::reverse(old))
    op->erase();
}

/// Whether an op is as `place-accumulators` leaves it.
static bool isPlaced(Operation *op, size_t awaits) {
  auto columns = op->getAttrOfType<DenseI64ArrayAttr>(block::kColumnsAttr);
  bool hasColumns = columns && size_t(columns.size()) == op->getNumOperands();
  return TypeSwitch<Operation *, bool>(op)
      .Case([&](block::StartMultiplyOp) { return hasColumns; })
      .Case([&](block::ReadyOp ready) {
        return hasColumns && ready.getTile() &&
               isa<scf::ForOp>(*ready->user_begin());
      })
      .Case([&](block::AwaitOp await) {
        return hasColumns && await.getProduct() &&
               await.getProduct().getDefiningOp() &&
               (isTile(await.getResult()) ||
                isa<scf::YieldOp>(*await->user_begin()));
      })
      .Case([&](block::CommitProductsOp commit) {
        return commit.getAwait() < awaits;
      })
      .Default(true);
}

/// What a role does for one program.
static Block &getWork(Region &role) {
  auto programs = role.getOps<block::ForEachProgramOp>();
  return programs.empty() ? role.front() : *(*programs.begin()).getBody();
}

namespace {
struct SplitProductsPass : tegula::impl::SplitProductsBase<SplitProductsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    for (block::RolesOp roles : kernel.getOps<block::RolesOp>()) {
      auto allocations = collect<block::AllocateColumnsOp>(kernel.front());
      if (roles.getNumRegions() != 3 || allocations.empty() ||
          !collect<block::StartMultiplyOp>(getWork(roles.getRegion(1))).empty())
        continue;
      Block &work = getWork(roles.getRegion(0));
      size_t awaits = collect<block::AwaitOp>(work).size();
      for (Operation *op : collect<Operation *>(work))
        if (!isPlaced(op, awaits)) {
          op->emitOpError("is not as --place-accumulators leaves it");
          return signalPassFailure();
        }
      allocations[0]->moveBefore(roles);
      collect<block::FreeColumnsOp>(kernel.front())[0]->moveAfter(roles);
      allocations[0].setHandOvers(HandOvers(work, settings.getChip()).insert());
      split(work, getWork(roles.getRegion(1)), settings.getPlan());
    }
  }
};
} // namespace
