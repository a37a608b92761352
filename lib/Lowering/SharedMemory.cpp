// Moves tiles to and from shared memory, and from one layout to another.

#include "Ops.h"

#include "tegula/Analysis/Products.h"
#include "tegula/Analysis/Scratch.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

SharedAddresses::SharedAddresses(Emitter &e, Value *base,
                                 const LinearMap &memory,
                                 ArrayRef<Index> threads, unsigned elementBytes)
    : e(e), base(base), bytes(memory) {
  for (Index &offset : bytes.images)
    offset *= elementBytes;
  Bases images = map_to_vector<8>(threads, bytes);
  varying = e.apply(images, e.role.thread);
  varyingBits = joinBits(images);
}

Value *SharedAddresses::operator[](Index element) const {
  // Bits that no thread sets can be added, as part of the instruction.
  Index offset = bytes(element);
  Value *mixed = offset & varyingBits
                     ? e.ir.CreateXor(varying, offset & varyingBits)
                     : varying;
  return e.offsetBy(e.ir.CreatePtrAdd(base, mixed), offset & ~varyingBits);
}

static unsigned getBytes(Type *element) {
  return element->isPointerTy() ? 8
                                : divideCeil(element->getScalarSizeInBits(), 8);
}

using VisitAccess =
    function_ref<void(SharedAccess::Kind, Value *, ArrayRef<Index>)>;

/// Has matrices arrive in the order of a product's fragment, since words that
/// are not in neighbouring registers must be copied there.
static void followFragment(SharedAccess &access, ArrayRef<Index> fragment,
                           Index registers) {
  if (access.kind == SharedAccess::Kind::Vector)
    return;
  for (size_t place : seq(std::min(fragment.size(), access.moved.size()))) {
    Index had = access.moved[place], wanted = fragment[place];
    if (had == wanted)
      continue;
    // The rows can be any; what lies within a row is fixed.
    if (!(wanted & registers) || !is_contained(access.addressed, had) ||
        (is_contained(access.moved, wanted) &&
         !is_contained(access.addressed, wanted)))
      return;
    for (Index &bit : concat<Index>(access.moved, access.addressed))
      bit = bit == had ? wanted : bit == wanted ? had : bit;
  }
}

static void forEachAccess(Emitter &e, const RegisterLayout &layout, Value *base,
                          const LinearMap &memory, unsigned bytes, Index round,
                          bool matrices, ArrayRef<Index> fragment,
                          VisitAccess visit) {
  SharedAccess access = SharedAccess::choose(layout, memory, bytes, matrices);
  followFragment(access, fragment, layout.getRegisterMask());
  Bases threads = access.addressed;
  threads.append(layout.warps);
  SharedAddresses addresses(e, base, memory, threads, bytes);
  Bases others = splitBits(layout.getRegisterMask() & ~joinBits(access.moved));
  erase_if(others, [&](Index bit) { return !memory(bit); });
  for (Index first : span(others, round))
    visit(access.kind, addresses[first], span(access.moved, first));
}

static void write(Emitter &e, ValueList tile, const RegisterLayout &layout,
                  Value *base, const LinearMap &memory, Index round,
                  bool forOtherWarps, Value *hasTurn = nullptr,
                  Value *barrier = nullptr) {
  Value *isWriter = e.both(e.isFirstHolder(layout), hasTurn);
  bool matrices = e.chip.storesMatrices && !is_contained(layout.lanes, 0) &&
                  e.spread == 1 && !hasTurn;
  forEachAccess(
      e, layout, base, memory, getBytes(tile[0]->getType()), round, matrices,
      {},
      [&](SharedAccess::Kind kind, Value *pointer, ArrayRef<Index> elements) {
        Values words = packWords(e.ir, take(tile, layout, elements));
        // The blocks of a spread program each keep a copy of all shared memory.
        if (e.spread > 1 && forOtherWarps) {
          for (unsigned rank : seq(e.spread))
            e.isa->clusters->storeInBlock(e.ir.getInt32(rank), pointer, words,
                                          isWriter, barrier);
          return;
        }
        if (kind == SharedAccess::Kind::Vector)
          return e.isa->storeShared(pointer, words, isWriter);
        e.when(isWriter, [&] {
          e.isa->matrixMoves->storeMatrices(
              pointer, words, kind == SharedAccess::Kind::TransposedMatrix);
        });
      });
}

void lowering::writeShared(Emitter &e, ValueList tile,
                           const RegisterLayout &layout, Value *base,
                           const LinearMap &memory, Index round) {
  write(e, tile, layout, base, memory, round, true);
}

static Values loadWords(Emitter &e, Value *pointer, unsigned elementBytes,
                        unsigned count) {
  unsigned total = elementBytes * count;
  unsigned wordBytes = std::clamp(4U, elementBytes, total);
  Type *word = e.ir.getIntNTy(8 * wordBytes);
  if (total == wordBytes)
    return {e.ir.CreateAlignedLoad(word, pointer, Align(total))};
  return unpackVector(e.ir, e.ir.CreateAlignedLoad(
                                FixedVectorType::get(word, total / wordBytes),
                                pointer, Align(total)));
}

static void read(Emitter &e, Values &tile, Type *element,
                 const RegisterLayout &layout, Value *base,
                 const LinearMap &memory, Index round,
                 ArrayRef<Index> fragment) {
  unsigned bytes = getBytes(element);
  forEachAccess(
      e, layout, base, memory, bytes, round, e.chip.loadsMatrices, fragment,
      [&](SharedAccess::Kind kind, Value *pointer, ArrayRef<Index> elements) {
        Values words = kind == SharedAccess::Kind::Vector
                           ? loadWords(e, pointer, bytes, elements.size())
                           : e.isa->matrixMoves->loadMatrices(
                                 pointer, bytes * elements.size() / 4, bytes,
                                 kind == SharedAccess::Kind::TransposedMatrix);
        put(tile, layout, elements, unpackWords(e.ir, words, element));
      });
}

void lowering::readShared(Emitter &e, Values &tile, Type *element,
                          const RegisterLayout &layout, Value *base,
                          const LinearMap &memory, Index round) {
  read(e, tile, element, layout, base, memory, round, {});
}

/// Where the register to take depends on the thread, each candidate is fetched
/// and the right one kept.
static Values convertInWarp(Emitter &e, ValueList tile,
                            const RegisterLayout &from,
                            const RegisterLayout &to, const Conversion &plan) {
  Value *first = e.getFirstElement(to);
  Bases choices =
      splitBits(from.getRegisterMask() & joinBits(to.getThreadBases()));
  LinearMap holder =
      LinearMap{{from.lanes.begin(), from.lanes.end()}}.reverse(from.bits);
  Value *firstLane = e.apply(holder.images, first);

  Values converted;
  for (Index start :
       span(splitBits(to.getRegisterMask() & ~joinBits(plan.packed)))) {
    SmallVector<Values> candidates;
    for (Index choice : span(choices, start)) {
      candidates.push_back(take(tile, from, span(plan.packed, choice)));
      if (plan.kind == Conversion::Kind::Shuffle)
        candidates.back() = e.mapWords(candidates.back(), [&](Value *word) {
          return e.isa->shuffle(word, e.ir.CreateXor(firstLane, holder(start)));
        });
    }
    for (Index bit : reverse(choices)) {
      size_t half = candidates.size() / 2;
      for (size_t index : seq(half)) {
        Values low = packWords(e.ir, candidates[index]);
        for (auto [word, high] :
             zip(low, packWords(e.ir, candidates[index + half])))
          word = e.ir.CreateSelect(e.hasBit(first, bit), high, word);
        candidates[index] = unpackWords(e.ir, low, tile[0]->getType());
      }
      candidates.truncate(half);
    }
    put(converted, to, span(plan.packed, start), candidates[0]);
  }
  return converted;
}

/// Writes to all blocks of a spread program, and waits for the others' writes.
/// Counting bytes costs less than a barrier that orders all memory.
static void exchangeInCluster(Emitter &e, ValueList tile,
                              const RegisterLayout &layout, Value *scratch,
                              const Conversion &plan) {
  IRBuilderBase &ir = e.ir;
  e.plan.sharedBytes = alignTo(e.plan.sharedBytes, 8) + 8;
  Value *barrier = e.getShared(e.plan.sharedBytes - 8);
  Value *isFirst = nullptr, *phase = nullptr;
  {
    IRBuilderBase::InsertPointGuard guard(ir);
    ir.SetInsertPoint(e.beforeMeeting);
    isFirst = ir.CreateIsNull(e.isa->getThreadId());
    e.isa->mbarriers->initBarrier(barrier, 1, isFirst);
    phase = e.createVariable(ir.getInt32(0));
  }
  e.when(isFirst, [&] {
    e.isa->mbarriers->arriveExpecting(barrier, plan.scratchBytes);
  });
  write(e, tile, layout, scratch, plan.scratch, 0, true, nullptr, barrier);
  Value *parity = ir.CreateLoad(ir.getInt32Ty(), phase);
  e.isa->mbarriers->waitForPhase(barrier, parity);
  ir.CreateStore(ir.CreateXor(parity, 1), phase);
}

/// Whether this thread has elements of a round; null if all threads have.
static Value *hasTurn(Emitter &e, const RegisterLayout &layout, Index rounds,
                      Index round) {
  Index bits = rounds & ~layout.getRegisterMask();
  return bits ? e.ir.CreateICmpEQ(
                    e.ir.CreateAnd(e.getFirstElement(layout), bits),
                    e.ir.getInt32(round & bits))
              : nullptr;
}

Values lowering::convert(Emitter &e, ValueList tile, const RegisterLayout &from,
                         const RegisterLayout &to, const Conversion &plan,
                         unsigned scratchOffset) {
  if (!plan.scratchBytes)
    return convertInWarp(e, tile, from, to, plan);
  bool crossesWarps = plan.kind == Conversion::Kind::BlockExchange;
  auto sync = [&] { crossesWarps ? e.syncRole() : e.isa->syncWarp(); };
  Value *scratch = e.getShared(scratchOffset);
  Values converted;
  for (Index round : span(splitBits(plan.rounds))) {
    // Only a barrier for the block is somebody else's to place.
    if (round || !crossesWarps)
      sync();
    if (e.spread > 1 && crossesWarps && !plan.rounds &&
        getBytes(tile[0]->getType()) >= 4) {
      exchangeInCluster(e, tile, from, scratch, plan);
    } else {
      write(e, tile, from, scratch, plan.scratch, round, crossesWarps,
            hasTurn(e, from, plan.rounds, round));
      sync();
    }
    Values earlier = converted;
    readShared(e, converted, tile[0]->getType(), to, scratch, plan.scratch,
               round);
    if (Value *isMine = hasTurn(e, to, plan.rounds, round))
      for (auto [now, before] : zip(converted, earlier))
        now = before && now != before ? e.ir.CreateSelect(isMine, now, before)
                                      : now;
  }
  return converted;
}

void lowering::lower(Emitter &e, block::ConvertOp op) {
  RegisterLayout from = e.getLayout(op.getSource()), to = e.getLayout(op);
  e.set(op, convert(e, e.get(op.getSource()), from, to,
                    planConversion(op, from, to, op.getType(), e.chip),
                    block::getOffset(op)));
}

void lowering::lower(Emitter &e, block::ShareOp op) {
  Value *buffer = e.getShared(block::getOffset(op));
  writeShared(e, e.get(op.getSource()), e.getLayout(op.getSource()), buffer,
              op.getType().getLayout());
  if (any_of(e.chip.matrixInstructions,
             std::mem_fn(&MatrixInstruction::isAsync)))
    e.isa->tma->fenceForAsyncReads();
  e.set(op, buffer);
}

/// If a tile is an operand of a product, the elements of its fragment.
static Bases findFragment(mlir::Value tile, const Chip &chip) {
  if (!tile.hasOneUse())
    return {};
  mlir::OpOperand &use = *tile.use_begin();
  if (auto turn = dyn_cast<tile::TransposeOp>(use.getOwner()))
    return map_to_vector<8>(findFragment(turn, chip),
                            *block::getOperandRelation(turn));
  std::optional<Product> product = Product::match(use.getOwner(), chip);
  auto matrix = Matrix(use.getOperandNumber());
  if (!product || !product->instruction || matrix > Matrix::B)
    return {};
  const MatrixInstruction &row = *product->instruction;
  return follow((matrix == Matrix::A ? row.a : row.b).elements, matrix,
                block::getAxes(tile.getType()));
}

void lowering::lower(Emitter &e, block::ReadOp op) {
  Values tile;
  read(e, tile, e.getType(op.getType()), e.getLayout(op),
       e.getScalar(op.getSource()), op.getSource().getType().getLayout(), 0,
       findFragment(op, e.chip));
  e.set(op, tile);
}

void lowering::lower(Emitter &e, block::GatherOp op) {
  Axes source = block::getAxes(op.getSource().getType());
  Axes result = block::getAxes(op.getType());
  LinearMap memory = op.getSource().getType().getLayout();
  Index along = source.getMask(op.getAxis());
  LinearMap across =
      LinearMap::dropping(result.getBits(), result.getMask(op.getAxis()))
          .then(LinearMap::dropping(source.getBits(), along)
                    .reverse(result.getBits()))
          .then(memory);
  Bases steps = map_to_vector<8>(splitBits(along), memory);
  RegisterLayout layout = e.getLayout(op);
  Value *first = e.apply(across.images, e.getFirstElement(layout));
  Index varying = joinBits(steps) |
                  joinBits(map_to_vector<8>(layout.getThreadBases(), across));
  unsigned bytes = tile::getElementBytes(op.getType());
  Values indices = e.get(op.getIndices());
  // Neighbours that have one index load together.
  unsigned width = 1;
  auto joinsNext = [&] {
    return all_of(seq(layout.getRegisterCount()), [&](unsigned reg) {
      return indices[reg] == indices[reg ^ width] &&
             (across(layout.getElement(reg)) & width) == (reg & width);
    });
  };
  while (width < layout.getRegisterCount() && 2 * width * bytes <= 16 &&
         across(layout.getElement(width)) == width && !(varying & width) &&
         joinsNext())
    width *= 2;
  Type *element = e.ir.getIntNTy(8 * bytes);
  Values tile;
  for (unsigned reg = 0; reg < indices.size(); reg += width) {
    Index offset = across(layout.getElement(reg));
    Value *place = e.ir.CreateXor(
        e.ir.CreateXor(first, e.apply(steps, indices[reg])), offset & varying);
    Value *start = e.ir.CreateGEP(element, e.getScalar(op.getSource()), place);
    tile.append(
        unpackWords(e.ir,
                    loadWords(e, e.offsetBy(start, (offset & ~varying) * bytes),
                              bytes, width),
                    e.getType(op.getType())));
  }
  e.set(op, tile);
}
