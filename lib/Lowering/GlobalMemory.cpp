// Loads, stores, atomics and copies through tiles of pointers.

#include "Ops.h"

#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Simulator/Markers.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

using VisitVector = function_ref<void(GlobalAccess, ArrayRef<Index>)>;

/// Visits each run of elements that one instruction moves. Along an axis with a
/// constant stride, addresses are one register plus constants.
static void forEachVector(Emitter &e, mlir::Operation *op, unsigned maxWidth,
                          VisitVector visit) {
  mlir::Value pointers = op->getOperand(0), mask = block::getMask(op);
  RegisterLayout layout = e.getLayout(pointers);
  Axes axes = block::getAxes(pointers.getType());
  Bases vector = block::getVector(
      op, layout, std::min(maxWidth, block::getAccess(op).getWidth()));
  int64_t bytes =
      tile::getElementBytes(tile::getPointeeTile(pointers.getType()));
  ArrayRef<int64_t> strides = block::getAccess(op).getStrides();
  auto near = op->getAttrOfType<mlir::IntegerAttr>(block::kBaseAttr);
  Value *base = near && near.getValue().ult(e.function->arg_size())
                    ? e.function->getArg(near.getInt())
                    : nullptr;
  Values addresses = e.get(pointers), masks = mask ? e.get(mask) : Values();

  for (Index first :
       span(splitBits(layout.getRegisterMask() & ~joinBits(vector)))) {
    Index anchor = first;
    int64_t distance = 0;
    for (auto [axis, stride] : enumerate(strides)) {
      distance += stride * axes.getCoordinate(first, axis);
      anchor &= stride ? ~axes.getMask(axis) : ~Index(0);
    }
    visit({.pointer = e.offsetBy(addresses[layout.getRegister(anchor)],
                                 distance * bytes),
           .mask = mask ? masks[layout.getRegister(first)] : nullptr,
           .base = base},
          span(vector, first));
  }
}

constexpr unsigned kAnyWidth = 16;

void lowering::lower(Emitter &e, tile::LoadOp op) {
  RegisterLayout layout = e.getLayout(op);
  Type *type = e.getType(op.getType());
  Values fill = op.getFill() ? e.get(op.getFill())
                             : Values(layout.getRegisterCount(),
                                      Constant::getNullValue(type));
  Values tile;
  forEachVector(
      e, op, kAnyWidth, [&](GlobalAccess access, ArrayRef<Index> run) {
        access.cache = op.getCache();
        access.eviction = op.getEviction();
        access.isVolatile = op.getIsVolatile();
        Values words =
            e.isa->load(access, packWords(e.ir, take(fill, layout, run)));
        put(tile, layout, run, unpackWords(e.ir, words, type));
      });
  e.set(op, tile);
}

void lowering::lower(Emitter &e, tile::StoreOp op) {
  RegisterLayout layout = e.getLayout(op.getValue());
  Values tile = e.get(op.getValue());
  Value *isWriter = e.isFirstHolder(layout);
  forEachVector(
      e, op, kAnyWidth, [&](GlobalAccess access, ArrayRef<Index> run) {
        access.mask = e.both(access.mask, isWriter);
        access.cache = op.getCache();
        access.eviction = op.getEviction();
        e.isa->store(access, packWords(e.ir, take(tile, layout, run)));
      });
}

/// Atomics that have the same number may change places. Zero is no atomic's.
static unsigned getCommutingClass(tile::AtomicOp op) {
  return commutes(op) ? kFirstCommutingClass + unsigned(op.getKind())
                      : kOrderedAtomic;
}

void lowering::lower(Emitter &e, tile::AtomicOp op) {
  RegisterLayout layout = e.getLayout(op);
  Values old(layout.getRegisterCount(),
             Constant::getNullValue(e.getType(op.getType())));
  Values tile = op.getValue() ? e.get(op.getValue()) : old;
  Value *isWriter = e.isFirstHolder(layout);

  // One fence on each side orders a whole tile.
  bool isFenced = tile.size() > 1;
  if (isFenced && op.releases())
    e.isa->fence(op.getScope());
  e.tellSimulator(kAtomicMarker, e.ir.getInt32(getCommutingClass(op)));
  forEachVector(e, op, e.isa->getAtomicWidth(op),
                [&](GlobalAccess access, ArrayRef<Index> run) {
                  access.mask = e.both(access.mask, isWriter);
                  Value *expected =
                      op.getExpected()
                          ? take(e.get(op.getExpected()), layout, run)[0]
                          : nullptr;
                  Values values = e.isa->update(
                      op, isFenced ? tile::Ordering::Relaxed : op.getOrdering(),
                      access, take(tile, layout, run), expected);
                  if (!values.empty())
                    put(old, layout, run, values);
                });
  e.tellSimulator(kAtomicMarker, e.ir.getInt32(0));
  if (isFenced && op.acquires())
    e.isa->fence(op.getScope());
  e.set(op, old);
}

void lowering::tellOtherHolders(Emitter &e, mlir::Value result) {
  RegisterLayout layout = e.getLayout(result);
  Value *scratch = e.getShared(block::getOffset(result.getDefiningOp()));
  LinearMap memory = LinearMap::identity(layout.bits);
  Values tile = e.get(result);
  writeShared(e, tile, layout, scratch, memory);
  e.syncRole();
  readShared(e, tile, e.getType(result.getType()), layout, scratch, memory);
  e.set(result, tile);
}

/// Whether a tile is plainly the same in elements that differ only in `bits`.
static bool isConstantAlong(mlir::Value tile, Index bits) {
  mlir::Operation *op = tile.getDefiningOp();
  if (!bits || isa_and_nonnull<tile::SplatOp>(op))
    return true;
  if (isa_and_nonnull<tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp>(
          op))
    return isConstantAlong(
        op->getOperand(0),
        joinBits(
            map_to_vector(splitBits(bits), *block::getOperandRelation(op))));
  if (isa_and_nonnull<mlir::arith::AndIOp, mlir::arith::CmpIOp,
                      mlir::arith::AddIOp>(op))
    return all_of(op->getOperands(),
                  [&](mlir::Value x) { return isConstantAlong(x, bits); });
  return isa_and_nonnull<mlir::arith::ConstantOp>(op);
}

/// Lanes land one after another, so each fetches the vector that the swizzle
/// sends to its place. That is another lane's, of the same row.
static void copyByWarps(Emitter &e, block::AsyncCopyOp op) {
  IRBuilderBase &ir = e.ir;
  RegisterLayout layout = e.getLayout(op.getPointer());
  block::BufferType buffer = op.getBuffer().getType();
  unsigned bytes = tile::getElementBytes(buffer.getTile()),
           axis = op.getAccess().getAxis();
  // The layout without its swizzle, and the lane bits that this would flip.
  LinearMap places, flips;
  for (Index offset : buffer.getLayout().images) {
    places.images.push_back(bit_floor(offset) * bytes);
    flips.images.push_back((offset ^ bit_floor(offset)) /
                           op.getAccess().getWidth());
  }
  Index flipped = joinBits(flips.images);
  Index varying =
      LinearMap{{layout.lanes.begin(), layout.lanes.end()}}(flipped);
  int64_t step =
      op.getAccess().getStrides()[axis] * op.getAccess().getWidth() * bytes;
  Value *lane = ir.CreateAnd(e.role.thread, e.chip.warpSize - 1);
  Value *partner =
      ir.CreateXor(lane, e.apply(map_to_vector(layout.getThreadBases(), flips),
                                 e.role.thread));
  Value *first = ir.CreatePtrAdd(
      e.getScalar(op.getBuffer()),
      e.apply(map_to_vector(layout.warps, places), e.role.warp));
  Value *isWriter = e.isFirstHolder(layout);
  forEachVector(
      e, op, kAnyWidth, [&](GlobalAccess access, ArrayRef<Index> run) {
        Value *source = ir.CreateXor(partner, flips(run[0]));
        auto fetch = [&](Value *own) {
          return e.mapWords(own, [&](Value *word) {
            return e.isa->shuffle(word, source);
          })[0];
        };
        if (flipped)
          access.pointer =
              step ? ir.CreatePtrAdd(
                         access.pointer,
                         ir.CreateMul(ir.CreateSExt(ir.CreateSub(source, lane),
                                                    ir.getInt64Ty()),
                                      ir.getInt64(step)))
                   : fetch(access.pointer);
        if (access.mask && !isConstantAlong(op.getMask(), varying))
          access.mask = fetch(access.mask);
        e.isa->asyncCopies->copy(access, e.offsetBy(first, places(run[0])),
                                 bytes * run.size(), isWriter);
      });
}

void lowering::lower(Emitter &e, block::AsyncCopyOp op) {
  if (e.chip.copiesWholeWarps)
    return copyByWarps(e, op);
  RegisterLayout layout = e.getLayout(op.getPointer());
  block::BufferType buffer = op.getBuffer().getType();
  unsigned bytes = tile::getElementBytes(buffer.getTile());
  SharedAddresses addresses(e, e.getScalar(op.getBuffer()), buffer.getLayout(),
                            layout.getThreadBases(), bytes);
  Value *isWriter = e.isFirstHolder(layout);
  forEachVector(e, op, kAnyWidth,
                [&](GlobalAccess access, ArrayRef<Index> run) {
                  e.isa->asyncCopies->copy(access, addresses[run[0]],
                                           bytes * run.size(), isWriter);
                });
}
