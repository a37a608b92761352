#include "tegula/Analysis/Products.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Layout/SharedMemory.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace tegula;

static std::optional<MatrixType> classify(Type tile, bool allowsTf32) {
  Type type = getElementTypeOrSelf(tile);
  if (type.isF16())
    return MatrixType::F16;
  if (type.isBF16())
    return MatrixType::BF16;
  if (type.isF32())
    return allowsTf32 ? MatrixType::TF32 : MatrixType::F32;
  if (isa<Float8E4M3FNType, Float8E5M2Type>(type))
    return MatrixType::F8;
  if (isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(type))
    return MatrixType::F8Fnuz;
  if (type.isF64())
    return MatrixType::F64;
  if (type.isInteger(8))
    return MatrixType::I8;
  if (type.isInteger(32))
    return MatrixType::I32;
  return std::nullopt;
}

/// An instruction with scales cannot overhang its tiles.
static bool takesScales(const MatrixInstruction &row, Operation *op) {
  if (op->getNumOperands() <= unsigned(Matrix::AScales) || !row.scales.group)
    return op->getNumOperands() <= unsigned(Matrix::AScales) &&
           !row.scales.group;
  auto getTile = [&](Matrix matrix) {
    return block::getTile(op->getOperand(unsigned(matrix)).getType());
  };
  ArrayRef<int64_t> shape = tile::getShape(getTile(Matrix::C));
  int64_t depth = tile::getShape(getTile(Matrix::A)).back();
  auto areRight = [&](Type scales, int64_t rows) {
    Type element = getElementTypeOrSelf(scales);
    return tile::getShape(scales) ==
               ArrayRef<int64_t>{rows, depth / row.scales.group} &&
           (row.scales.arePowers ? element.isInteger(8)
                                 : isa<Float8E4M3FNType>(element));
  };
  return shape.size() == 2 && shape[0] >= row.m && shape[1] >= row.n &&
         depth >= row.k && areRight(getTile(Matrix::AScales), shape[0]) &&
         areRight(getTile(Matrix::BScales), shape[1]) &&
         (!row.usesTensorMemory ||
          (shape[1] >= kScaleTileRows &&
           depth >= int64_t(kScaleTileGroups) * row.scales.group));
}

static bool takesOperands(const MatrixInstruction &row, Operation *op,
                          bool allowsTf32) {
  auto takes = [&](Value operand) {
    return classify(block::getTile(operand.getType()), allowsTf32) ==
           (row.operands == MatrixType::F4 ? MatrixType::I8 : row.operands);
  };
  Type result = block::getTile(op->getResult(0).getType());
  return takes(op->getOperand(0)) && takes(op->getOperand(1)) &&
         classify(result, false) == row.accumulator && takesScales(row, op) &&
         Product{op, &row, result, {}, true}.countColumns() <=
             kTensorMemoryColumns;
}

SmallVector<const MatrixInstruction *>
tegula::listInstructions(tile::DotOp dot, const Chip &chip,
                         tile::Precision precision) {
  bool allowsTf32 = precision == tile::Precision::Tf32;
  SmallVector<const MatrixInstruction *> rows;
  for (const MatrixInstruction &row : chip.matrixInstructions)
    if (takesOperands(row, dot, allowsTf32))
      rows.push_back(&row);
  return rows;
}

Index tegula::follow(MatrixStep step, Matrix matrix, const Axes &axes) {
  using enum MatrixStep::Dimension;
  constexpr std::pair<MatrixStep::Dimension, MatrixStep::Dimension> kAxes[] = {
      {M, K}, {K, N}, {M, N}, {M, K}, {N, K}};
  auto [rows, columns] = kAxes[unsigned(matrix)];
  if (step.dimension != rows && step.dimension != columns)
    return 0;
  return axes.at(axes.getRank() - (step.dimension == rows ? 2 : 1),
                 step.length);
}

Bases tegula::follow(ArrayRef<MatrixStep> steps, Matrix matrix,
                     const Axes &axes) {
  return llvm::map_to_vector<8>(
      steps, [&](MatrixStep step) { return follow(step, matrix, axes); });
}

std::optional<Product> Product::match(Operation *op, const Chip &chip) {
  auto describe = [&](StringRef name, block::RegistersAttr layout,
                      bool sharesLhs) {
    Type tile = block::getTile(op->getResult(0).getType());
    return Product{op, chip.findInstruction(name), tile,
                   block::toLayout(layout, tile), sharesLhs};
  };
  auto hasBuffer = [&] {
    return isa<block::BufferType>(op->getOperand(0).getType());
  };
  if (auto multiply = dyn_cast<block::MultiplyOp>(op))
    return describe(multiply.getInstruction(), multiply.getLayout(),
                    hasBuffer());
  if (auto start = dyn_cast<block::StartMultiplyOp>(op))
    return describe(
        start.getInstruction(),
        cast<block::RegistersAttr>(start.getType().getTile().getEncoding()),
        hasBuffer());
  if (!isa<tile::DotOp>(op))
    return std::nullopt;
  auto planned = op->getAttrOfType<block::ProductAttr>(block::kProductAttr);
  if (!planned)
    return std::nullopt;
  return describe(planned.getInstruction(), planned.getLayout(),
                  planned.getSharedLhs());
}

bool Product::readsInParts() const {
  constexpr unsigned kMaxHeldRegisters = 48;
  return !instruction && countRegisters(Matrix::A) + countRegisters(Matrix::B) >
                             kMaxHeldRegisters;
}

SmallVector<Matrix, 4> Product::getInputs() const {
  if (op->getNumOperands() <= unsigned(Matrix::AScales))
    return {Matrix::A, Matrix::B};
  return {Matrix::A, Matrix::B, Matrix::AScales, Matrix::BScales};
}

LinearMap Product::getRelation(Matrix matrix) const {
  Axes result = block::getAxes(tile);
  Axes operand = block::getAxes(getOperand(matrix).getType());
  bool isLeft = matrix == Matrix::A || matrix == Matrix::AScales;
  unsigned other = result.getRank() - (isLeft ? 1 : 2);
  unsigned depth = result.getRank() - (matrix == Matrix::B ? 2 : 1);
  return LinearMap::dropping(result.getBits(), result.getMask(other))
      .then(LinearMap::dropping(operand.getBits(), operand.getMask(depth))
                .reverse(result.getBits()));
}

RegisterLayout Product::getOperandLayout(Matrix matrix) const {
  Axes axes = block::getAxes(getOperand(matrix).getType());
  RegisterLayout operand = layout.map(getRelation(matrix), axes.getBits());
  if (!instruction)
    return operand;
  const Fragment *fragments[] = {&instruction->a, &instruction->b,
                                 &instruction->c, &instruction->scales.a,
                                 &instruction->scales.b};
  operand.lanes = follow(fragments[unsigned(matrix)]->lanes, matrix, axes);
  return operand;
}

bool Product::suitsInstruction() const {
  Type a = block::getTile(getOperand(Matrix::A).getType());
  Type b = block::getTile(getOperand(Matrix::B).getType());
  if (!instruction)
    return getInputs().size() == 2 &&
           getElementTypeOrSelf(a).isInteger() ==
               getElementTypeOrSelf(tile).isInteger() &&
           classify(a, false) == classify(b, false) && classify(a, false) &&
           classify(tile, false) &&
           tile::getElementBits(a) <= tile::getElementBits(tile);
  const MatrixInstruction &row = *instruction;
  bool isTf32 = row.operands == MatrixType::TF32;
  Axes axes = block::getAxes(tile);
  Bases together = follow(row.c.warps, Matrix::C, axes);
  return takesOperands(row, op, isTf32) &&
         countColumns() <= kTensorMemoryColumns &&
         layout.lanes == follow(row.c.lanes, Matrix::C, axes) &&
         ArrayRef(layout.warps).take_front(together.size()) ==
             ArrayRef(together) &&
         !(joinBits(follow(row.c.elements, Matrix::C, axes)) &
           ~layout.getRegisterMask()) &&
         (!isAsync() ||
          (axes.getRank() == 2 && axes.getExtent(0) >= row.m &&
           axes.getExtent(1) >= row.n && tile::getShape(a).back() >= row.k));
}

unsigned Product::countRegisters(Matrix matrix) const {
  if (matrix != Matrix::C)
    return readsShared(matrix)
               ? 0
               : getOperandLayout(matrix).getRegisterCount() *
                     tile::getElementBits(getOperand(matrix).getType()) / 32;
  Axes axes = block::getAxes(tile);
  SmallVector<int64_t> extents = getExtents(op);
  size_t live =
      llvm::count_if(llvm::seq(layout.getRegisterCount()), [&](unsigned reg) {
        return isWithin(layout.getElement(reg), axes, extents);
      });
  return live * tile::getElementBits(tile) / 32;
}

unsigned Product::countColumns(Matrix matrix) const {
  // Operands start at multiples of this, as they do in other compilers' code.
  constexpr unsigned kGrain = 16, kWordBytes = 4, kQuarterLanes = 32;
  if (!usesTensorMemory() || matrix == Matrix::B ||
      (matrix == Matrix::A && sharesLhs))
    return 0;
  Type type = block::getTile(getOperand(matrix).getType());
  uint64_t words = llvm::product_of(tile::getShape(type)) *
                   tile::getElementBytes(type) / kWordBytes;
  // Each quarter of the lanes has a copy of the scales.
  return llvm::alignTo(
      words / (isScales(matrix) ? kQuarterLanes : instruction->m), kGrain);
}

unsigned Product::countColumns() const {
  unsigned columns = countColumns(Matrix::C);
  for (Matrix matrix : getInputs())
    columns += countColumns(matrix);
  return columns;
}

bool tegula::usesTensorMemory(Operation *scope, const Chip &chip) {
  return scope
      ->walk([&](Operation *op) {
        std::optional<Product> product = Product::match(op, chip);
        return product && product->usesTensorMemory() ? WalkResult::interrupt()
                                                      : WalkResult::advance();
      })
      .wasInterrupted();
}

bool tegula::hasMultiplier(Operation *op) {
  auto roles = op->getParentOfType<block::RolesOp>();
  return roles && roles.getNumRegions() == 3;
}

bool tegula::fitsTensorMemory(Block &block, const Chip &chip) {
  unsigned columns = 0;
  for (Operation &op : block)
    if (std::optional<Product> product = Product::match(&op, chip))
      columns += product->countColumns();
  return columns <= kTensorMemoryColumns;
}

/// The bits of a tile of scales in the order of their offsets, within one of
/// the tiles that are copied to tensor memory.
static Bases listScaleBits(const Axes &axes) {
  Bases bits = {axes.at(1, 1), axes.at(1, 2)};
  for (unsigned row : {32, 64, 1, 2, 4, 8, 16})
    bits.push_back(axes.at(0, row));
  return bits;
}

SharedOperand::SharedOperand(Value operand, Matrix matrix,
                             const MatrixInstruction &instruction)
    : operand(operand), source(operand),
      relation(
          LinearMap::identity(block::getAxes(operand.getType()).getBits())),
      depthAxis(matrix == Matrix::A), mayTranspose(instruction.transposes),
      isScales(tegula::isScales(matrix)) {
  while (isa_and_nonnull<tile::TransposeOp, tile::ReshapeOp, tile::HintOp>(
      source.getDefiningOp())) {
    if (auto step = block::getOperandRelation(source.getDefiningOp()))
      relation = relation.then(*step);
    source = source.getDefiningOp()->getOperand(0);
  }
}

bool SharedOperand::isReadableFrom(const LinearMap &memory) const {
  constexpr unsigned kMinRowBytes = 32;
  Type tile = block::getTile(operand.getType());
  if (isScales) {
    Bases within = listScaleBits(block::getAxes(tile));
    return llvm::all_of(
        llvm::enumerate(relation.then(memory).images), [&](auto each) {
          size_t place =
              llvm::find(within, Index(1) << each.index()) - within.begin();
          return place < within.size()
                     ? each.value() == Index(1) << place
                     : each.value() % (Index(1) << within.size()) == 0;
        });
  }
  std::optional<SwizzledBoxes> boxes = SwizzledBoxes::match(
      relation.then(memory), block::getAxes(tile), tile::getElementBytes(tile));
  return boxes && boxes->rowBytes >= kMinRowBytes &&
         (boxes->innerAxis == depthAxis || mayTranspose);
}

LinearMap SharedOperand::chooseLayout() const {
  Axes axes = block::getAxes(operand.getType());
  unsigned bytes = tile::getElementBytes(operand.getType());
  if (isScales) {
    LinearMap elements;
    llvm::append_range(elements.images,
                       llvm::map_range(listScaleBits(axes), relation));
    Index all = (Index(1) << axes.getBits()) - 1;
    llvm::append_range(elements.images,
                       splitBits(all & ~joinBits(elements.images)));
    return elements.reverse(axes.getBits());
  }
  auto arrange = [&](unsigned inner) {
    return relation.reverse(axes.getBits())
        .then(SwizzledBoxes::widest(axes, inner, bytes).getLayout(axes, bytes));
  };
  // Keep contiguous what is contiguous in the source.
  Index contiguous = std::max<Index>(findNeighbour(source), 1);
  LinearMap memory = arrange(relation(axes.at(0, 1)) != contiguous);
  return isReadableFrom(memory) ? memory : arrange(depthAxis);
}

Index tegula::findNeighbour(Value operand) {
  SetVector<Value> sources;
  sources.insert(operand);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (!op || !isa<RankedTensorType>(sources[next].getType()))
      continue;
    if (isa<tile::LoadOp>(op))
      return block::getAxes(operand.getType())
          .at(block::getAccess(op).getAxis(), 1);
    if (auto read = dyn_cast<block::ReadOp>(op)) {
      LinearMap memory = read.getSource().getType().getLayout();
      return Index(1) << (llvm::min_element(memory.images) -
                          memory.images.begin());
    }
    if (op->hasTrait<OpTrait::Elementwise>())
      sources.insert_range(op->getOperands());
  }
  return 0;
}
