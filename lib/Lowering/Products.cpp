// Matrix products: by multiply-adds, by a warp's matrix instruction, or by an
// asynchronous one that reads shared memory.

#include "Ops.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Products.h"

#include "mlir/IR/Matchers.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

/// What an asynchronous instruction needs beside its sums.
constexpr unsigned kSpareRegisters = 32;
/// For every type, it can cover any multiple of this many columns.
constexpr unsigned kColumnGrain = 16;

namespace {
/// A or B.
struct Factor {
  Factor(Emitter &e, block::MultiplyOp op, Matrix matrix)
      : value(matrix == Matrix::A ? op.getLhs() : op.getRhs()), matrix(matrix),
        axes(block::getAxes(value.getType())),
        relation(getFactorRelation(op, matrix)), tile(e.get(value)),
        layout(e.getLayout(value)) {}

  /// The first element needed for an element of the sum, at a depth.
  Index locate(Index sum, unsigned k) const {
    return relation(sum) ^ follow({MatrixStep::K, k}, matrix, axes);
  }
  Values getFragment(ArrayRef<MatrixStep> steps, Index sum, unsigned k) const {
    return take(tile, layout,
                span(follow(steps, matrix, axes), locate(sum, k)));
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

class Product {
public:
  Product(Emitter &e, block::MultiplyOp op)
      : e(e), op(op), a(e, op, Matrix::A), b(e, op, Matrix::B),
        axes(block::getAxes(op.getType())), layout(e.getLayout(op)),
        types{a.getElementType(), b.getElementType(),
              op.getType().getElementType()},
        extents(getExtents(op)), depth(extents.back()),
        sum(e.get(op.getAddend())) {
    if (op.isAsync()) {
      extents[0] =
          alignTo(extents[0], e.chip.findInstruction(op.getInstruction())->m);
      extents[1] = alignTo(extents[1], kColumnGrain);
    }
    // What is left out must not keep registers from one product to the next.
    for (auto [reg, element] : enumerate(sum))
      if (!isWithin(layout.getElement(reg), axes, extents))
        element = Constant::getNullValue(element->getType());
  }

  Values byScalars();
  Values byWarps(const MatrixInstruction &instruction);
  Values asynchronously(const MatrixInstruction &instruction);

private:
  /// The first elements of the parts that instructions cover one by one.
  SmallVector<Index> getParts(ArrayRef<Index> covered) const {
    return filter_to_vector(
        span(splitBits(layout.getRegisterMask() & ~joinBits(covered))),
        [&](Index part) { return isWithin(part, axes, extents); });
  }
  Values feed(const Factor &factor, const Fragment &fragment, Index part,
              unsigned k);
  SharedFactor locateInMemory(const Factor &factor, Index part, unsigned k);

  Emitter &e;
  block::MultiplyOp op;
  Factor a, b;
  Axes axes;
  RegisterLayout layout;
  ProductTypes types;
  SmallVector<int64_t> extents;
  unsigned depth;
  Values sum;
};
} // namespace

/// Asynchronous instructions keep `f32` sums as they are, and others in words.
static Values packSum(IRBuilderBase &ir, ValueList elements) {
  return elements[0]->getType()->isFloatTy() ? Values(elements)
                                             : packWords(ir, elements);
}

static Values unpackSum(IRBuilderBase &ir, ValueList words, Type *element) {
  return element->isFloatTy() ? Values(words) : unpackWords(ir, words, element);
}

Values Product::byScalars() {
  Type *type = e.getType(types.sum);
  for (Factor *factor : {&a, &b}) {
    for (Value *&element : factor->tile)
      element = type->isIntegerTy()
                    ? e.ir.CreateSExt(element, type)
                    : castFloats(e, {element, element},
                                 factor->getElementType(), types.sum, false)[0];
  }
  for (unsigned k = 0; k < depth; ++k) {
    for (Index element : getParts({})) {
      Value *&total = sum[layout.getRegister(element)];
      Value *x = a.getFragment({}, element, k)[0];
      Value *y = b.getFragment({}, element, k)[0];
      total = type->isIntegerTy() ? e.ir.CreateAdd(total, e.ir.CreateMul(x, y))
                                  : e.ir.CreateFMA(x, y, total);
    }
  }
  return sum;
}

/// Where an instruction is deeper than the factor, it gets zeros.
Values Product::feed(const Factor &factor, const Fragment &fragment, Index part,
                     unsigned k) {
  auto findOverhang = [&](ArrayRef<MatrixStep> steps) {
    unsigned bits = 0;
    for (auto [bit, step] : enumerate(steps))
      if (step.dimension == MatrixStep::K &&
          !follow(step, factor.matrix, factor.axes) && step.length)
        bits |= 1U << bit;
    return bits;
  };
  Values values = factor.getFragment(fragment.elements, part, k);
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

Values Product::byWarps(const MatrixInstruction &instruction) {
  Bases covered = follow(instruction.c.elements, Matrix::C, axes);
  for (unsigned k = 0; k < depth; k += instruction.k) {
    for (Index part : getParts(covered)) {
      SmallVector<Index> elements = span(covered, part);
      put(sum, layout, elements,
          e.isa->multiply(instruction, types, feed(a, instruction.a, part, k),
                          feed(b, instruction.b, part, k),
                          take(sum, layout, elements)));
    }
  }
  return sum;
}

SharedFactor Product::locateInMemory(const Factor &factor, Index part,
                                     unsigned k) {
  auto buffer = dyn_cast<block::BufferType>(factor.value.getType());
  if (!buffer)
    return {};
  unsigned bytes = tile::getElementBytes(buffer.getTile());
  SwizzledBoxes boxes =
      *SwizzledBoxes::match(buffer.getLayout(), factor.axes, bytes);
  LinearMap offsets = boxes.getUnswizzled(factor.axes, bytes);

  // The warps that run one instruction together name the same place.
  size_t together = e.chip.findInstruction(op.getInstruction())->c.warps.size();
  Bases byWarp(layout.warps.size());
  for (size_t bit = together; bit < byWarp.size(); ++bit)
    byWarp[bit] = offsets(factor.relation(layout.warps[bit])) * bytes;
  return {e.ir.CreatePtrAdd(factor.tile[0], e.apply(byWarp, e.role.warp)),
          offsets(factor.locate(part, k)) * bytes, boxes.rowBytes,
          offsets(factor.axes.at(boxes.innerAxis, boxes.rowBytes / bytes)) *
              bytes,
          boxes.innerAxis != (factor.matrix == Matrix::A ? 1U : 0U)};
}

Values Product::asynchronously(const MatrixInstruction &instruction) {
  Extensions &unit = e.getExtensions();
  Type *type = e.getType(types.sum);
  Bases covered = follow(instruction.c.elements, Matrix::C, axes);
  unsigned n = instruction.n;
  for (; n < instruction.asyncMaxN && n + kSpareRegisters <= e.role.registers &&
         axes.at(1, n) & layout.getRegisterMask();
       n *= 2)
    covered.push_back(axes.at(1, n));

  // A sum that is still in flight must not be touched, and needs no pinning.
  mlir::Value addend = op.getAddend();
  bool startsAtZero = matchPattern(addend, mlir::m_PosZeroFloat()) ||
                      matchPattern(addend, mlir::m_Zero());
  bool isComputed = !startsAtZero && !isa<mlir::BlockArgument>(addend) &&
                    !addend.getDefiningOp<block::MultiplyOp>();
  bool isInRegisters = !isa<block::BufferType>(a.value.getType());
  Values pinned = isComputed ? packSum(e.ir, sum) : Values();
  size_t sumWords = pinned.size();
  if (isInRegisters)
    pinned.append(packWords(e.ir, a.tile));
  pinned = unit.beginProducts(pinned);
  if (isComputed)
    sum = unpackSum(e.ir, ValueList(pinned).take_front(sumWords), type);
  if (isInRegisters) {
    a.tile = unpackWords(e.ir, ValueList(pinned).drop_front(sumWords),
                         a.tile[0]->getType());
    e.heldWords[a.value] = Values(ValueList(pinned).drop_front(sumWords));
  }

  for (unsigned k = 0; k < depth; k += instruction.k) {
    for (Index part : getParts(covered)) {
      unsigned columns =
          std::min<unsigned>(n, extents[1] - axes.getCoordinate(part, 1));
      SmallVector<Index> elements = span(covered, part);
      elements.truncate(elements.size() * columns / n);
      Values words = unit.startProduct(
          instruction, types, columns,
          isInRegisters
              ? packWords(e.ir, a.getFragment(instruction.a.elements, part, k))
              : Values(),
          locateInMemory(a, part, k), locateInMemory(b, part, k),
          startsAtZero && !k ? Values()
                             : packSum(e.ir, take(sum, layout, elements)));
      put(sum, layout, elements, unpackSum(e.ir, words, type));
    }
  }
  unit.commitProducts();
  return sum;
}

void lowering::lower(Emitter &e, block::MultiplyOp op) {
  const MatrixInstruction *instruction =
      e.chip.findInstruction(op.getInstruction());
  Product product(e, op);
  e.set(op, !instruction   ? product.byScalars()
            : op.isAsync() ? product.asynchronously(*instruction)
                           : product.byWarps(*instruction));
}

void lowering::lower(Emitter &e, block::AwaitOp op) {
  Values words = e.getExtensions().awaitProducts(
      op.getPending(), packSum(e.ir, e.get(op.getSum())),
      e.heldWords.lookup(op.getHeld()));
  e.set(op, unpackSum(e.ir, words, e.getType(op.getType())));
}
