// Products whose accumulators are in tensor memory. One thread starts and
// commits them all: the multiplier, or else one of the role's first warp. Each
// warp moves its own rows.

#include "Ops.h"

#include "tegula/Analysis/Products.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

constexpr unsigned kQuarterLanes = 32, kLaneShift = 16;
constexpr unsigned kWordBytes = 4;
/// A move takes 16 rows, and at most so many registers.
constexpr unsigned kMovedRows = 16, kMaxMovedWords = 32;

static Value *isFirstWarp(Emitter &e) { return e.ir.CreateIsNull(e.role.warp); }

static void inOneThread(Emitter &e, function_ref<void()> emit) {
  if (e.role.isOneThread)
    return emit();
  e.when(isFirstWarp(e), [&] { e.when(e.isa->mbarriers->electLane(), emit); });
}

static void syncWarps(Emitter &e) {
  e.isa->tensorMemory->fence(/*isBeforeBarrier=*/true);
  e.syncRole();
  e.isa->tensorMemory->fence(/*isBeforeBarrier=*/false);
}

static bool hasHandOvers(Emitter &e) {
  return e.columns.barriers.size() > e.columns.awaits;
}

/// With `isAhead`, for the phase before.
static void waitForSignal(Emitter &e, unsigned number, Value *condition,
                          bool isAhead = false) {
  Value *phase = e.columns.phases[number];
  Value *parity = e.ir.CreateLoad(e.ir.getInt32Ty(), phase);
  Value *next = e.ir.CreateXor(parity, 1);
  e.ir.CreateStore(next, phase);
  e.when(condition, [&] {
    e.isa->mbarriers->waitForPhase(e.columns.barriers[number],
                                   isAhead ? next : parity);
  });
}

/// Each of eight warps keeps to 16 lanes if that is its share of every product.
static bool sharesLanes(mlir::Block &block, const Chip &chip) {
  bool shares = false;
  block.walk([&](block::StartMultiplyOp start) {
    Product product = *Product::match(start, chip);
    ArrayRef<Index> further = ArrayRef(product.layout.warps).drop_front(2);
    shares |=
        !further.empty() &&
        (product.instruction->m == kGroupWarps * kMovedRows ||
         further != ArrayRef(block::getAxes(product.tile).at(0, kMovedRows)));
  });
  return shares;
}

void lowering::lower(Emitter &e, block::AllocateColumnsOp op) {
  unsigned offset = block::getNumber(op, block::kBarriersAttr);
  unsigned signals = op.getAwaits() + op.getHandOvers();
  Value *slot = e.getShared(offset + signals * block::kMbarrierBytes);
  block::PlanAttr plan = e.settings.getPlan();
  e.columns = {.count = op.getColumns(),
               .awaits = op.getAwaits(),
               .sharesLanes = sharesLanes(*op->getBlock(), e.chip),
               .isPaired = plan.multicasts()};
  for (unsigned signal : seq(signals)) {
    e.columns.barriers.push_back(
        e.getShared(offset + signal * block::kMbarrierBytes));
    e.columns.phases.push_back(e.createVariable(e.ir.getInt32(0)));
  }
  if (e.columns.isPaired)
    e.isa->clusters->syncCluster(false);
  e.when(isFirstWarp(e), [&] {
    e.isa->tensorMemory->allocate(slot, op.getColumns(), e.columns.isPaired);
    for (auto [signal, barrier] : enumerate(e.columns.barriers))
      e.isa->mbarriers->initBarrier(
          barrier,
          signal < op.getAwaits() ? 1 : plan.getWarps() * plan.getCluster(),
          e.ir.CreateIsNull(e.role.thread));
  });
  e.syncRole();
  e.columns.address =
      e.isa->makeUniform(e.ir.CreateLoad(e.ir.getInt32Ty(), slot));
}

void lowering::lower(Emitter &e, block::FreeColumnsOp) {
  e.isa->tensorMemory->fence(/*isBeforeBarrier=*/true);
  e.columns.isPaired ? e.isa->clusters->syncCluster(true) : e.syncRole();
  e.when(isFirstWarp(e), [&] {
    e.isa->tensorMemory->free(e.columns.address, e.columns.count);
  });
}

//===----------------------------------------------------------------------===//
// Moves
//===----------------------------------------------------------------------===//

/// From the elements of A or of an accumulator to their addresses. Each quarter
/// of the lanes holds a quarter of `rows`, and further rows follow in columns.
static LinearMap getAddresses(mlir::Type tile, unsigned rows) {
  Axes axes = block::getAxes(tile);
  unsigned bytes = tile::getElementBytes(block::getTile(tile));
  LinearMap addresses;
  for (Index bit : splitBits((Index(1) << axes.getBits()) - 1)) {
    unsigned row = axes.getCoordinate(bit, 0), share = rows / kGroupWarps;
    unsigned lane = row % rows / share * kQuarterLanes + row % share;
    unsigned before =
        row / rows * axes.getExtent(1) + axes.getCoordinate(bit, 1);
    addresses.images.push_back(lane << kLaneShift |
                               before * bytes / kWordBytes);
  }
  return addresses;
}

static Value *locateOperand(Emitter &e, mlir::Operation *op, unsigned operand,
                            unsigned offset) {
  auto columns =
      op->getAttrOfType<mlir::DenseI64ArrayAttr>(block::kColumnsAttr);
  return e.ir.CreateAdd(e.columns.address,
                        e.ir.getInt32(columns[operand] + offset));
}

Value *lowering::locateInTensorMemory(Emitter &e, mlir::Operation *op,
                                      unsigned operand, unsigned rows,
                                      Index element) {
  mlir::Type type = op->getOperand(operand).getType();
  if (!isScales(Matrix(operand)))
    return locateOperand(e, op, operand, getAddresses(type, rows)(element));
  // A column has a word of scales for 32 rows.
  Axes axes = block::getAxes(type);
  unsigned word = axes.getCoordinate(element, 1) / kScaleTileGroups;
  return locateOperand(
      e, op, operand,
      (word * axes.getExtent(0) + axes.getCoordinate(element, 0)) /
          kQuarterLanes);
}

/// Visits the address and the elements of each of a warp's moves of a tile.
static void forEachMove(Emitter &e, mlir::Operation *op, unsigned operand,
                        mlir::Type tile,
                        function_ref<void(Value *, ArrayRef<Index>)> visit) {
  RegisterLayout layout = block::getLayout(tile);
  Axes axes = block::getAxes(tile);
  unsigned rows = kGroupWarps * axes.getCoordinate(layout.warps[0], 0);
  LinearMap addresses = getAddresses(tile, rows);

  // A lane's own run along a row, the row 8 further down, and the next runs.
  Bases moved = splitBits(layout.lanes[0] - 1);
  moved.push_back(axes.at(0, kMovedRows / 2));
  for (Index next = 2 * layout.lanes[1];
       next & axes.getMask(1) & layout.getRegisterMask() &&
       tile::getElementBytes(tile) << moved.size() <
           kMaxMovedWords * kWordBytes;
       next *= 2)
    moved.push_back(next);
  Value *own = e.apply(map_to_vector(layout.warps, addresses), e.role.warp);
  for (Index first :
       span(splitBits(layout.getRegisterMask() & ~joinBits(moved))))
    visit(e.ir.CreateAdd(locateOperand(e, op, operand, addresses(first)), own),
          span(moved, first));
}

/// Stores those operands of `op`. With `hasLhs`, its first operand is A.
static void store(Emitter &e, mlir::Operation *op, ArrayRef<unsigned> operands,
                  bool hasLhs) {
  // Another warp with the same lanes may still be reading these columns.
  if (!operands.empty() && e.columns.sharesLanes)
    syncWarps(e);
  for (unsigned operand : operands) {
    mlir::Value value = op->getOperand(operand);
    RegisterLayout layout = e.getLayout(value);
    Values tile = e.get(value);
    bool isOperand = hasLhs && !operand;
    e.when(e.isFirstHolder(layout), [&] {
      forEachMove(e, op, operand, value.getType(),
                  [&](Value *address, ArrayRef<Index> elements) {
                    e.isa->tensorMemory->storeFragments(
                        address, packWords(e.ir, take(tile, layout, elements)),
                        isOperand);
                  });
    });
  }
  if (!operands.empty())
    e.isa->tensorMemory->waitForMoves(/*areLoads=*/false);
}

void lowering::lower(Emitter &e, block::HandOverOp op) {
  store(e, op, to_vector(seq(op->getNumOperands())), bool(op.getLhs()));
  e.isa->tensorMemory->fence(/*isBeforeBarrier=*/true);
  e.isa->syncWarp();
  Value *barrier = e.columns.barriers[e.columns.awaits + op.getNumber()];
  Value *isFirst =
      e.ir.CreateIsNull(e.ir.CreateAnd(e.role.thread, e.chip.warpSize - 1));
  e.columns.isPaired
      ? e.isa->clusters->arriveInBlock(e.ir.getInt32(0), barrier, isFirst)
      : e.isa->mbarriers->arrive(barrier, isFirst);
}

void lowering::lower(Emitter &e, block::TakeOverOp op) {
  waitForSignal(e, e.columns.awaits + op.getNumber(), nullptr, op.getAhead());
  e.isa->tensorMemory->fence(/*isBeforeBarrier=*/false);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// No register holds any of it.
static void setToken(Emitter &e, mlir::Value token) {
  e.set(token, Values(e.getLayout(token).getRegisterCount(),
                      PoisonValue::get(e.getType(token.getType()))));
}

void lowering::lower(Emitter &e, block::ReadyOp op) {
  if (!e.columns.address)
    return e.set(op, e.get(op.getTile()));
  store(e, op, 0, /*hasLhs=*/false);
  syncWarps(e);
  setToken(e, op);
}

void lowering::lower(Emitter &e, block::InColumnsOp op) { setToken(e, op); }

void lowering::startInTensorMemory(Emitter &e, block::StartMultiplyOp op,
                                   bool addsZero, function_ref<void()> issue) {
  SmallVector<unsigned> stored;
  for (mlir::OpOperand &operand : op->getOpOperands())
    if (isa<mlir::RankedTensorType>(operand.get().getType()) &&
        (!addsZero || &operand != &op.getAddendMutable()))
      stored.push_back(operand.getOperandNumber());
  // The first warp may run ahead of the others only while they neither read
  // tensor memory nor watch the products' mbarriers.
  if (!stored.empty() || addsZero ||
      any_of(op->getBlock()->getOps<block::AwaitOp>(),
             [](block::AwaitOp await) { return bool(await.getProduct()); })) {
    store(e, op, stored, /*hasLhs=*/true);
    syncWarps(e);
  }
  inOneThread(e, issue);
  setToken(e, op);
}

void lowering::lower(Emitter &e, block::CommitProductsOp op) {
  inOneThread(e, [&] {
    e.isa->tensorMemory->commit(e.columns.barriers[op.getAwait()]);
  });
}

void lowering::awaitInTensorMemory(Emitter &e, block::AwaitOp op) {
  // Where only buffers are to be freed, it is enough that one warp holds back.
  mlir::Value result = op.getResult();
  bool isForAll = result || hasHandOvers(e);
  waitForSignal(e, e.columns.nextAwait++, isForAll ? nullptr : isFirstWarp(e));
  if (isForAll)
    e.isa->tensorMemory->fence(/*isBeforeBarrier=*/false);
  if (!result)
    return;
  if (isa<block::PendingType>(result.getType()))
    return setToken(e, result);
  Values tile;
  forEachMove(
      e, op, 0, result.getType(),
      [&](Value *address, ArrayRef<Index> elements) {
        put(tile, e.getLayout(result), elements,
            e.isa->tensorMemory->loadFragments(address, elements.size()));
      });
  e.isa->tensorMemory->waitForMoves(/*areLoads=*/true);
  e.set(result, tile);
}
