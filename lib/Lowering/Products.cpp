// Matrix products: by multiply-adds, by a warp's matrix instruction, or by an
// asynchronous one that reads shared memory.

#include "Ops.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Products.h"

#include "mlir/IR/Matchers.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

/// For every type, it can cover any multiple of this many columns.
constexpr unsigned kColumnGrain = 16;

namespace {
/// A, B or their scales.
struct Operand {
  Operand(Emitter &e, const Product &product, Matrix matrix)
      : value(product.getOperand(matrix)), matrix(matrix),
        axes(block::getAxes(value.getType())),
        relation(product.getRelation(matrix)), tile(e.get(value)),
        layout(e.getLayout(value)) {}

  /// The first element needed for an element of the accumulator, at a depth.
  Index locate(Index accumulator, unsigned k) const {
    return relation(accumulator) ^ follow({MatrixStep::K, k}, matrix, axes);
  }
  Values getFragment(ArrayRef<MatrixStep> steps, Index accumulator,
                     unsigned k) const {
    return take(tile, layout,
                span(follow(steps, matrix, axes), locate(accumulator, k)));
  }
  mlir::Type getElementType() const {
    return getElementTypeOrSelf(block::getTile(value.getType()));
  }

  mlir::Value value;
  Matrix matrix;
  Axes axes;
  LinearMap relation;
  Values tile;
  RegisterLayout layout;
};

class Multiplier {
public:
  Multiplier(Emitter &e, const Product &product)
      : e(e), product(product), a(e, product, Matrix::A),
        b(e, product, Matrix::B), axes(block::getAxes(product.tile)),
        layout(product.layout), types{a.getElementType(), b.getElementType(),
                                      getElementTypeOrSelf(product.tile)},
        extents(getExtents(product.op)), depth(extents.back()),
        accumulator(e.get(product.getOperand(Matrix::C))) {
    for (Matrix matrix : product.getInputs())
      if (isScales(matrix))
        scales.emplace_back(e, product, matrix);
    if (product.isAsync()) {
      extents[0] = alignTo(extents[0], product.instruction->m);
      extents[1] = alignTo(extents[1], kColumnGrain);
    }
    // What is left out must not keep registers from one product to the next.
    for (auto [reg, element] : enumerate(accumulator))
      if (!isWithin(layout.getElement(reg), axes, extents))
        element = Constant::getNullValue(element->getType());
  }

  Values byScalars();
  Values byWarps(const MatrixInstruction &instruction);
  Values asynchronously(const MatrixInstruction &instruction);
  void inTensorMemory(const MatrixInstruction &instruction);

private:
  /// The first elements of the parts that instructions cover one by one.
  SmallVector<Index> getParts(ArrayRef<Index> covered) const {
    return filter_to_vector(
        span(splitBits(layout.getRegisterMask() & ~joinBits(covered))),
        [&](Index part) { return isWithin(part, axes, extents); });
  }
  Values feed(const Operand &operand, const Fragment &fragment, Index part,
              unsigned k);
  unsigned countChains(const MatrixInstruction &instruction,
                       size_t parts) const;
  Values feedScales(unsigned side, Index part, unsigned k);
  BufferOperand locateInMemory(const Operand &operand, Index part, unsigned k);
  void copyScales(const Operand &operand);

  Emitter &e;
  const Product &product;
  Operand a, b;
  std::vector<Operand> scales;
  Axes axes;
  RegisterLayout layout;
  ProductTypes types;
  SmallVector<int64_t> extents;
  unsigned depth;
  Values accumulator;
};
} // namespace

/// Asynchronous instructions keep `f32` accumulators as they are, and others in
/// words.
static Values packAccumulator(IRBuilderBase &ir, ValueList elements) {
  return elements[0]->getType()->isFloatTy() ? Values(elements)
                                             : packWords(ir, elements);
}

static Values unpackAccumulator(IRBuilderBase &ir, ValueList words,
                                Type *element) {
  return element->isFloatTy() ? Values(words) : unpackWords(ir, words, element);
}

Values Multiplier::byScalars() {
  Type *type = e.getType(types.accumulator);
  for (Operand *operand : {&a, &b}) {
    for (Value *&element : operand->tile)
      element = type->isIntegerTy() ? e.ir.CreateSExt(element, type)
                                    : castFloats(e, {element, element},
                                                 operand->getElementType(),
                                                 types.accumulator, false)[0];
  }
  for (unsigned k = 0; k < depth; ++k) {
    for (Index element : getParts({})) {
      Value *&total = accumulator[layout.getRegister(element)];
      Value *x = a.getFragment({}, element, k)[0];
      Value *y = b.getFragment({}, element, k)[0];
      total = type->isIntegerTy() ? e.ir.CreateAdd(total, e.ir.CreateMul(x, y))
                                  : e.ir.CreateFMA(x, y, total);
    }
  }
  return accumulator;
}

/// Where an instruction is deeper than the operand, it gets zeros.
Values Multiplier::feed(const Operand &operand, const Fragment &fragment,
                        Index part, unsigned k) {
  auto findOverhang = [&](ArrayRef<MatrixStep> steps) {
    unsigned bits = 0;
    for (auto [bit, step] : enumerate(steps))
      if (step.dimension == MatrixStep::K &&
          !follow(step, operand.matrix, operand.axes) && step.length)
        bits |= 1U << bit;
    return bits;
  };
  Values values = operand.getFragment(fragment.elements, part, k);
  Value *zero = Constant::getNullValue(values[0]->getType());
  unsigned lanes = findOverhang(fragment.lanes);
  for (auto [index, value] : enumerate(values)) {
    if (index & findOverhang(fragment.elements))
      value = zero;
    else if (lanes)
      value = e.ir.CreateSelect(e.hasBit(e.role.thread, lanes), zero, value);
  }
  return values;
}

Values Multiplier::feedScales(unsigned side, Index part, unsigned k) {
  const BlockScales &form = product.instruction->scales;
  return scales.empty()
             ? Values()
             : scales[side].getFragment((side ? form.b : form.a).elements, part,
                                        k / form.group);
}

/// An instruction waits for the one before it with the same accumulator. A warp
/// that has few therefore sums stretches of a long depth side by side.
unsigned Multiplier::countChains(const MatrixInstruction &instruction,
                                 size_t parts) const {
  constexpr size_t kInFlight = 4, kMinSteps = 4;
  // An MFMA hands its sums straight to the next.
  if (StringRef(instruction.name).starts_with("mfma") ||
      !types.accumulator.isF32() || e.settings.getOptions().isUnfused ||
      !e.settings.allows(Optimization::Regroup))
    return 1;
  return std::max<size_t>(
      std::min(kInFlight / parts, depth / instruction.k / kMinSteps), 1);
}

Values Multiplier::byWarps(const MatrixInstruction &instruction) {
  Bases covered = follow(instruction.c.elements, Matrix::C, axes);
  SmallVector<Index> parts = getParts(covered);
  SmallVector<Values> chains(
      countChains(instruction, parts.size()),
      Values(accumulator.size(),
             Constant::getNullValue(accumulator[0]->getType())));
  chains[0] = accumulator;
  for (unsigned k = 0; k < depth; k += instruction.k) {
    Values &chain = chains[k / instruction.k % chains.size()];
    for (Index part : parts) {
      SmallVector<Index> elements = span(covered, part);
      put(chain, layout, elements,
          e.isa->multiply(instruction, types, feed(a, instruction.a, part, k),
                          feed(b, instruction.b, part, k),
                          take(chain, layout, elements), feedScales(0, part, k),
                          feedScales(1, part, k)));
    }
  }
  for (const Values &chain : drop_begin(chains))
    for (auto [total, more] : zip(chains[0], chain))
      total = e.ir.CreateFAdd(total, more);
  return chains[0];
}

BufferOperand Multiplier::locateInMemory(const Operand &operand, Index part,
                                         unsigned k) {
  auto buffer = dyn_cast<block::BufferType>(operand.value.getType());
  if (!buffer)
    return {};
  unsigned bytes = tile::getElementBytes(buffer.getTile());
  SwizzledBoxes boxes =
      *SwizzledBoxes::match(buffer.getLayout(), operand.axes, bytes);
  LinearMap offsets = boxes.getUnswizzled(operand.axes, bytes);

  // The warps that run one instruction together name the same place.
  size_t together = product.usesTensorMemory()
                        ? layout.warps.size()
                        : product.instruction->c.warps.size();
  Bases byWarp(layout.warps.size());
  for (size_t bit = together; bit < byWarp.size(); ++bit)
    byWarp[bit] = offsets(operand.relation(layout.warps[bit])) * bytes;
  return {e.ir.CreatePtrAdd(operand.tile[0], e.apply(byWarp, e.role.warp)),
          offsets(operand.locate(part, k)) * bytes, boxes.rowBytes,
          offsets(operand.axes.at(boxes.innerAxis, boxes.rowBytes / bytes)) *
              bytes,
          boxes.innerAxis != (operand.matrix == Matrix::A ? 1U : 0U)};
}

static bool isZero(mlir::Value addend) {
  return matchPattern(addend, mlir::m_PosZeroFloat()) ||
         matchPattern(addend, mlir::m_Zero());
}

Values Multiplier::asynchronously(const MatrixInstruction &instruction) {
  Type *type = e.getType(types.accumulator);
  Bases covered = follow(instruction.c.elements, Matrix::C, axes);
  unsigned n = instruction.n;
  for (; n < instruction.asyncMaxN && n + kSpareRegisters <= e.role.registers &&
         axes.at(1, n) & layout.getRegisterMask();
       n *= 2)
    covered.push_back(axes.at(1, n));

  // An accumulator that is still in flight must not be touched, and needs no
  // pinning.
  mlir::Value addend = product.getOperand(Matrix::C);
  bool startsAtZero = isZero(addend);
  bool isComputed = !startsAtZero && !isa<mlir::BlockArgument>(addend) &&
                    !isa<block::PendingType>(addend.getType());
  bool isInRegisters = !isa<block::BufferType>(a.value.getType());
  Values pinned = isComputed ? packAccumulator(e.ir, accumulator) : Values();
  size_t accumulatorWords = pinned.size();
  if (isInRegisters)
    pinned.append(packWords(e.ir, a.tile));
  pinned = e.isa->asyncProducts->beginProducts(pinned);
  if (isComputed)
    accumulator = unpackAccumulator(
        e.ir, ValueList(pinned).take_front(accumulatorWords), type);
  ValueList words = ValueList(pinned).drop_front(accumulatorWords);
  if (isInRegisters)
    a.tile = unpackWords(e.ir, words, a.tile[0]->getType());
  Values held = e.heldWords.lookup(addend);
  append_range(held, words);
  e.heldWords[product.op->getResult(0)] = held;

  for (unsigned k = 0; k < depth; k += instruction.k) {
    for (Index part : getParts(covered)) {
      unsigned columns =
          std::min<unsigned>(n, extents[1] - axes.getCoordinate(part, 1));
      SmallVector<Index> elements = span(covered, part);
      elements.truncate(elements.size() * columns / n);
      Values result = e.isa->asyncProducts->startProduct(
          instruction, types, columns,
          isInRegisters
              ? packWords(e.ir, a.getFragment(instruction.a.elements, part, k))
              : Values(),
          locateInMemory(a, part, k), locateInMemory(b, part, k),
          startsAtZero && !k
              ? Values()
              : packAccumulator(e.ir, take(accumulator, layout, elements)));
      put(accumulator, layout, elements, unpackAccumulator(e.ir, result, type));
    }
  }
  e.isa->asyncProducts->commitProducts();
  return accumulator;
}

void Multiplier::copyScales(const Operand &operand) {
  LinearMap memory =
      cast<block::BufferType>(operand.value.getType()).getLayout();
  Index all = (Index(1) << operand.axes.getBits()) - 1;
  for (Index first :
       span(splitBits(all & ~operand.axes.at(0, kScaleTileRows - 1) &
                      ~operand.axes.at(1, kScaleTileGroups - 1))))
    e.isa->tensorMemory->copyScales(
        locateInTensorMemory(e, product.op, unsigned(operand.matrix),
                             kScaleTileRows, first),
        operand.tile[0], memory(first));
}

void Multiplier::inTensorMemory(const MatrixInstruction &instruction) {
  auto locate = [&](Matrix matrix, Index element) {
    return locateInTensorMemory(e, product.op, unsigned(matrix), instruction.m,
                                element);
  };
  mlir::Value addend = product.getOperand(Matrix::C);
  auto held = addend.getDefiningOp<block::InColumnsOp>();
  Value *holdsSum = held && held.getHolds() ? e.getScalar(held.getHolds())
                                            : e.ir.getInt1(!isZero(addend));
  for (const Operand &operand : scales)
    copyScales(operand);
  Index within =
      axes.at(0, instruction.m - 1) | axes.at(1, instruction.asyncMaxN - 1);
  for (Index part :
       span(splitBits(((Index(1) << axes.getBits()) - 1) & ~within))) {
    for (unsigned k = 0; k < depth && isWithin(part, axes, extents);
         k += instruction.k) {
      TensorProduct step = {
          .instruction = instruction,
          .types = types,
          .n = std::min<unsigned>(instruction.asyncMaxN,
                                  extents[1] - axes.getCoordinate(part, 1)),
          .accumulator = locate(Matrix::C, part),
          .accumulates = k ? e.ir.getTrue() : holdsSum,
          .a = product.sharesLhs ? nullptr
                                 : locate(Matrix::A, a.locate(part, k)),
          .sharedA = locateInMemory(a, part, k),
          .b = locateInMemory(b, part, k)};
      for (const Operand &operand : scales) {
        unsigned group = k / instruction.scales.group;
        step.scales.push_back(
            locate(operand.matrix, operand.locate(part, group)));
        step.scaleByte = group % kScaleTileGroups;
      }
      e.isa->tensorMemory->startProduct(step);
    }
  }
}

void lowering::lower(Emitter &e, block::MultiplyOp op) {
  Product product = *Product::match(op, e.chip);
  Multiplier multiplier(e, product);
  e.set(op, product.instruction ? multiplier.byWarps(*product.instruction)
                                : multiplier.byScalars());
}

void lowering::lower(Emitter &e, block::StartMultiplyOp op) {
  Product product = *Product::match(op, e.chip);
  Multiplier multiplier(e, product);
  if (!product.usesTensorMemory())
    return e.set(op, multiplier.asynchronously(*product.instruction));
  startInTensorMemory(e, op, isZero(op.getAddend()),
                      [&] { multiplier.inTensorMemory(*product.instruction); });
}

void lowering::lower(Emitter &e, block::AwaitOp op) {
  if (e.columns.address)
    return awaitInTensorMemory(e, op);
  mlir::Value product = op.getProduct();
  Values words = e.isa->asyncProducts->awaitProducts(
      op.getPending(),
      product ? packAccumulator(e.ir, e.get(product)) : Values(),
      e.heldWords.lookup(product));
  if (product)
    e.set(op.getResult(),
          unpackAccumulator(e.ir, words, e.getType(product.getType())));
}
