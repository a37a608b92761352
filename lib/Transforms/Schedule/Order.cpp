// Orders a block's ops so that its arithmetic runs beside its products.
//
// Ops keep their order, but a product is awaited only when something needs it,
// and before that wait later products are started if they can be. How many may
// be in flight at once is a trade of registers for time, which the model makes.

#include "Scheduler.h"

#include "tegula/Analysis/Products.h"
#include "tegula/Model/Registers.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::scheduler;

/// A product further on than this is not worth looking for.
constexpr unsigned kMaxHoistedOps = 256;

namespace {
/// What must come before each op of a block.
class Dependences {
public:
  explicit Dependences(Block &block);

  ArrayRef<Operation *> operator[](Operation *op) const { return edges.at(op); }
  /// Whether it may move up past other ops, and whether it may be put off.
  bool mayHoist(Operation *op) const { return !fixed.contains(op); }
  bool mayWait(Operation *op) const { return lazy.contains(op); }

private:
  void addOverwrites(Block &block);

  DenseMap<Operation *, SmallVector<Operation *, 4>> edges;
  Ops fixed, lazy;
};

class ListScheduler {
public:
  ListScheduler(Block &block, const Dependences &dependences,
                unsigned maxInFlight);

  SetVector<Operation *> order;

private:
  void require(Operation *op);
  void startMore();
  bool collectHoisted(Operation *op, SetVector<Operation *> &hoisted) const;
  void awaitEarlier(Operation *await);
  void catchUp();

  const Dependences &dependences;
  unsigned maxInFlight;
  SmallVector<Operation *> unstarted, waiting;
  /// In the order in which they were started, and so will end.
  SmallVector<Operation *> inFlight;
};
} // namespace

static bool contains(Operation *op, function_ref<bool(Operation *)> matches) {
  return op
      ->walk([&](Operation *inner) {
        return matches(inner) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Whether loads must stay behind it.
static bool ordersMemory(Operation *op) {
  return !isa<block::BlockDialect>(op->getDialect()) && !op->getNumRegions()
             ? hasEffect<MemoryEffects::Write>(op)
             : isa<block::TmaStoreOp, block::ExpectOp>(op);
}

Dependences::Dependences(Block &block) {
  Operation *lastWrite = nullptr;
  DenseMap<Value, Operation *> lastOfChannel;
  // The awaits and readers of buffers since the last release, and that release.
  SmallVector<Operation *> readers;
  // The awaits and releases since the last op that came after them all.
  SmallVector<Operation *> unsettled;
  for (Operation &op : block) {
    SmallVector<Operation *, 4> &before = edges[&op];
    bool readsBuffer = false;
    auto addUse = [&](OpOperand *use) {
      Value value = use->get();
      readsBuffer |= isa<block::BufferType>(value.getType());
      Operation *earlier = value.getDefiningOp();
      if (isa<block::ChannelType>(value.getType()))
        if (Operation *last = std::exchange(lastOfChannel[value], &op))
          earlier = last;
      if (earlier && earlier != &op && earlier->getBlock() == &block)
        before.push_back(earlier);
    };
    llvm::for_each(llvm::make_pointer_range(op.getOpOperands()), addUse);
    visitUsedValuesDefinedAbove(op.getRegions(), addUse);

    bool isFence = contains(&op, [&](Operation *inner) {
      return needsIdleTensorCores(inner) ||
             (inner != &op && isa<block::StartMultiplyOp>(inner));
    });
    // The planner counts on new buffers not living beside those done with.
    if (isFence || op.hasTrait<OpTrait::IsTerminator>() ||
        contains(&op, llvm::IsaPred<block::ShareOp, block::ChannelOp>)) {
      before.append(unsettled);
      unsettled = {&op};
    }
    if (lastWrite && !isMemoryEffectFree(&op))
      before.push_back(lastWrite);
    if (isFence || contains(&op, ordersMemory))
      fixed.insert(lastWrite = &op);

    if (isa<block::ReleaseOp>(op))
      before.append(std::exchange(readers, {}));
    if (readsBuffer || isa<block::AwaitOp, block::ReleaseOp>(op))
      readers.push_back(&op);
    bool refills =
        isa<block::FillOp>(op) && llvm::any_of(before, [](Operation *x) {
          return isa<block::ReleaseOp>(x);
        });
    if (refills || isa<block::AwaitOp, block::ReleaseOp>(op)) {
      lazy.insert(&op);
      unsettled.push_back(&op);
    }
  }
  addOverwrites(block);
}

/// A left operand that the loop carries is in registers that its product reads
/// until it is awaited. Only then may the next one take its place.
void Dependences::addOverwrites(Block &block) {
  auto loop = dyn_cast<scf::ForOp>(block.getParentOp());
  for (auto start : block.getOps<block::StartMultiplyOp>()) {
    auto carried = dyn_cast<BlockArgument>(start.getLhs());
    if (!loop || !carried || carried.getOwner() != &block ||
        !isa<RankedTensorType>(carried.getType()))
      continue;
    Operation *await = start;
    while (isa<block::StartMultiplyOp>(await))
      await = *await->user_begin();
    Operation *next =
        loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp();
    if (next && next->getBlock() == &block && next->hasOneUse() &&
        isMemoryEffectFree(next) && isa<block::AwaitOp>(await)) {
      edges[next].push_back(await);
      edges[block.getTerminator()].push_back(next);
      lazy.insert(next);
    }
  }
}

ListScheduler::ListScheduler(Block &block, const Dependences &dependences,
                             unsigned maxInFlight)
    : dependences(dependences), maxInFlight(maxInFlight) {
  for (Operation &op : block) {
    if (isa<block::StartMultiplyOp>(op))
      unstarted.push_back(&op);
    if (dependences.mayWait(&op))
      waiting.push_back(&op);
  }
  for (Operation &op : block)
    if (!dependences.mayWait(&op) || (!maxInFlight && isa<block::AwaitOp>(op)))
      require(&op);
  // A block of a role has no terminator to ask for them.
  for (Operation &op : block)
    require(&op);
}

void ListScheduler::require(Operation *op) {
  for (Operation *earlier : dependences[op])
    if (!order.contains(earlier))
      require(earlier);
  if (isa<block::AwaitOp>(op) && !order.contains(op)) {
    startMore();
    awaitEarlier(op);
  }
  if (!order.insert(op))
    return;
  if (isa<block::StartMultiplyOp>(op)) {
    llvm::erase(unstarted, op);
    llvm::erase(inFlight, op->getOperand(2).getDefiningOp());
    inFlight.push_back(op);
  } else if (isa<block::AwaitOp>(op) && op->getNumOperands()) {
    auto *own = llvm::find(inFlight, op->getOperand(0).getDefiningOp());
    if (own != inFlight.end())
      inFlight.erase(inFlight.begin(), own + 1);
  }
  if (!isMemoryEffectFree(op))
    catchUp();
}

/// The assembler wants products awaited in the order in which they end.
void ListScheduler::awaitEarlier(Operation *await) {
  Operation *own =
      await->getNumOperands() ? await->getOperand(0).getDefiningOp() : nullptr;
  if (!llvm::is_contained(inFlight, own))
    return;
  for (Operation *start : llvm::to_vector(inFlight)) {
    if (start == own)
      return;
    if (Operation *user = *start->user_begin(); isa<block::AwaitOp>(user))
      require(user);
  }
}

/// Adds the ops that were put off and would no longer wait.
void ListScheduler::catchUp() {
  for (Operation *op : waiting) {
    bool wouldWait =
        isa<block::AwaitOp>(op) &&
        (!op->getNumOperands() ||
         llvm::is_contained(inFlight, op->getOperand(0).getDefiningOp()));
    if (!order.contains(op) && !wouldWait &&
        llvm::all_of(dependences[op],
                     [&](Operation *x) { return order.contains(x); }))
      order.insert(op);
  }
  llvm::erase_if(waiting, [&](Operation *op) { return order.contains(op); });
}

/// Lists the op after what it still needs. False if that includes a wait.
bool ListScheduler::collectHoisted(Operation *op,
                                   SetVector<Operation *> &hoisted) const {
  if (order.contains(op) || hoisted.contains(op))
    return true;
  if (!dependences.mayHoist(op) || dependences.mayWait(op) ||
      hoisted.size() > kMaxHoistedOps ||
      !llvm::all_of(dependences[op],
                    [&](Operation *x) { return collectHoisted(x, hoisted); }))
    return false;
  return hoisted.insert(op);
}

void ListScheduler::startMore() {
  for (Operation *start :
       llvm::to_vector(ArrayRef(unstarted).take_front(2 * maxInFlight))) {
    SetVector<Operation *> hoisted;
    if (inFlight.size() < maxInFlight && collectHoisted(start, hoisted))
      for (Operation *op : hoisted)
        require(op);
  }
}

/// Follows one warp, whose products take turns on the tensor cores.
static double countCycles(ArrayRef<Operation *> order,
                          const Workload &workload) {
  double now = 0, tensorsFree = 0;
  DenseMap<Value, double> ends;
  for (Operation *op : order) {
    Demand demand = workload.getDemand(op);
    if (auto branch = dyn_cast<scf::IfOp>(op))
      branch.getThenRegion().walk(
          [&](Operation *x) { demand += workload.getDemand(x); });
    if (isa<block::StartMultiplyOp>(op)) {
      tensorsFree =
          std::max(now, tensorsFree) + workload.countTensorCycles(demand);
      ends[op->getResult(0)] = tensorsFree + demand.latency;
    } else if (isa<block::AwaitOp>(op) && op->getNumOperands()) {
      now = std::max(now, ends.lookup(op->getOperand(0)));
    } else {
      now += workload.countWarpCycles(demand);
    }
  }
  return now;
}

bool scheduler::mayOverlap(Block &block, const Settings &settings) {
  return settings.allows(Optimization::Overlap) &&
         fitsTensorMemory(block, settings.getChip());
}

Order scheduler::chooseOrder(Block &block, const Settings &settings) {
  Workload workload(&block.front(), settings);
  Dependences dependences(block);
  std::optional<Order> best;
  for (unsigned maxInFlight : {0, 1, 2, 3, 4}) {
    Order order = {
        ListScheduler(block, dependences, maxInFlight).order.takeVector()};
    order.cycles = countCycles(order.ops, workload);
    order.registers = countRegisters(order.ops, workload);
    if (!best ||
        (order.cycles < best->cycles &&
         order.registers <=
             std::max(best->registers, settings.getPlan().getRegisters())))
      best = order;
    if (!mayOverlap(block, settings))
      break;
  }
  return *best;
}

void Order::apply() const {
  SmallVector<Value> started;
  for (Operation *op : ops) {
    op->moveBefore(op->getBlock(), op->getBlock()->end());
    if (isa<block::StartMultiplyOp>(op))
      started.push_back(op->getResult(0));
    if (auto await = dyn_cast<block::AwaitOp>(op);
        await && await.getProduct()) {
      Value *own = llvm::find(started, await.getProduct());
      await.setPending(own == started.end() ? 0 : started.end() - own - 1);
    }
  }
}
