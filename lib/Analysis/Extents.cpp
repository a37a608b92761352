#include "tegula/Analysis/Extents.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace tegula;

SmallVector<int64_t> tegula::getExtents(Operation *op) {
  auto getShape = [](Value value) {
    return tile::getShape(block::getTile(value.getType()));
  };
  SmallVector<int64_t> extents;
  if (auto copy = dyn_cast<block::TmaLoadOp>(op)) {
    extents.assign(getShape(copy.getBuffer()));
  } else if (auto store = dyn_cast<block::TmaStoreOp>(op)) {
    extents.assign(getShape(store.getValue()));
  } else {
    extents.assign(getShape(op->getResult(0)));
    extents.push_back(getShape(op->getOperand(0)).back());
  }
  if (auto given = op->getAttrOfType<DenseI64ArrayAttr>(block::kExtentsAttr))
    for (auto [extent, limit] : llvm::zip(extents, given.asArrayRef()))
      extent = std::clamp<int64_t>(limit, 1, extent);
  return extents;
}

void tegula::setExtents(Operation *op, ArrayRef<int64_t> extents) {
  if (extents != ArrayRef<int64_t>(getExtents(op)))
    op->setAttr(block::kExtentsAttr, Builder(op).getDenseI64ArrayAttr(extents));
}

bool tegula::isWithin(Index element, const Axes &axes,
                      ArrayRef<int64_t> extents) {
  return llvm::all_of(llvm::seq(axes.getRank()), [&](unsigned axis) {
    return axes.getCoordinate(element, axis) < extents[axis];
  });
}

std::optional<std::pair<unsigned, int64_t>>
tegula::getConstantBound(const Polynomial &negative) {
  std::optional<unsigned> axis = negative.getSoleAxis();
  std::optional<int64_t> rest =
      negative.getCoefficient(Term::kNoAxis).getConstant();
  if (!axis || rest.value_or(0) >= 0)
    return std::nullopt;
  return std::pair(*axis, -*rest);
}

/// The least constant bound on an axis of `tile`, or else its extent.
static int64_t findLimit(ArrayRef<Polynomial> negatives, Value tile,
                         unsigned axis) {
  int64_t limit = tile::getShape(tile.getType())[axis];
  for (const Polynomial &negative : negatives)
    if (auto bound = getConstantBound(negative); bound && bound->first == axis)
      limit = std::min(limit, bound->second);
  return limit;
}

/// The axis of a result that `axis` of an operand becomes, if elements at
/// different places along it stay apart.
static std::optional<unsigned> followAxis(OpOperand &use, unsigned axis) {
  Operation *op = use.getOwner();
  Axes source = block::getAxes(use.get().getType());
  if (isa<tile::DotOp>(op)) {
    // Scales have a row for each row of A, or for each column of B.
    if (use.getOperandNumber() > 2)
      return axis ? std::nullopt : std::optional(use.getOperandNumber() - 3);
    unsigned summed = source.getRank() - 1 - use.getOperandNumber();
    if (use.getOperandNumber() == 2 || axis != summed)
      return axis;
  } else if (auto reduce = dyn_cast<tile::ReduceOp>(op)) {
    if (axis != reduce.getAxis() && isPure(op))
      return axis - (axis > reduce.getAxis());
  } else if (std::optional<LinearMap> relation =
                 block::getOperandRelation(op)) {
    Axes result = block::getAxes(op->getResult(0).getType());
    for (unsigned other = 0; other < result.getRank(); ++other)
      if (result.getExtent(other) == source.getExtent(axis) &&
          (*relation)(result.getMask(other)) == source.getMask(axis) &&
          (*relation)(result.at(other, 1)) == source.at(axis, 1))
        return other;
  } else if (op->hasTrait<OpTrait::Elementwise>() && isMemoryEffectFree(op) &&
             !isa<tile::AssemblyOp>(op)) {
    return axis;
  }
  return std::nullopt;
}

/// Elements have no effect through `use` unless all of these are negative.
static SmallVector<Polynomial> getBounds(OpOperand &use, unsigned axis) {
  Operation *op = use.getOwner();
  if (isa<tile::StoreOp, tile::AtomicOp>(op))
    return expandMask(block::getMask(op)).negatives;
  if (isa<arith::SelectOp>(op) && use.getOperandNumber() == 1)
    return expandMask(op->getOperand(0)).negatives;
  if (isa<tile::DotOp>(op) && use.getOperandNumber() < 2 &&
      !followAxis(use, axis))
    return {Polynomial(Term{1, {}, int(axis)}) - Term{getExtents(op).back()}};
  return {};
}

static bool variesIn(scf::ForOp loop, const Polynomial &polynomial) {
  return llvm::any_of(polynomial.getTerms(), [&](const Term &term) {
    return llvm::any_of(term.factors, [&](Value factor) {
      return !loop.isDefinedOutsideOfLoop(factor);
    });
  });
}

/// Whether every way from `tile` to an effect passes bounds that `stops` takes.
/// Those are compared with `rest`, so they must not be of another iteration.
static bool
isStopped(Value tile, unsigned axis, const Polynomial &rest,
          function_ref<bool(ArrayRef<Polynomial>, Value, unsigned)> stops) {
  SetVector<std::pair<Value, unsigned>> reached;
  reached.insert({tile, axis});
  for (size_t next = 0; next < reached.size(); ++next) {
    auto [value, along] = reached[next];
    for (OpOperand &use : value.getUses()) {
      Operation *op = use.getOwner();
      unsigned index = use.getOperandNumber();
      auto carrier =
          dyn_cast<scf::ForOp>(isa<scf::YieldOp>(op) ? op->getParentOp() : op);
      if (carrier) {
        if (variesIn(carrier, rest))
          return false;
        index -= op == carrier ? carrier.getNumControlOperands() : 0;
        reached.insert({carrier.getRegionIterArg(index), along});
        reached.insert({carrier.getResult(index), along});
      } else if (isa<scf::YieldOp>(op) && isa<scf::IfOp>(op->getParentOp())) {
        reached.insert({op->getParentOp()->getResult(index), along});
      } else if (!stops(getBounds(use, along), value, along)) {
        std::optional<unsigned> result = followAxis(use, along);
        if (!result)
          return false;
        for (Value produced : op->getResults())
          reached.insert({produced, *result});
      }
    }
  }
  return true;
}

bool tegula::areWrapsUnseen(Operation *access, const AffinePointers &pointers) {
  Conjunction mask = expandMask(block::getMask(access));
  return llvm::all_of(pointers.wraps, [&](const Polynomial &wrap) {
    if (llvm::is_contained(mask.negatives, wrap))
      return true;
    std::optional<unsigned> axis = wrap.getSoleAxis();
    Polynomial rest = wrap.getCoefficient(Term::kNoAxis);
    auto stops = [&](ArrayRef<Polynomial> negatives, Value, unsigned along) {
      return llvm::is_contained(negatives, rest + Term{1, {}, int(along)});
    };
    return axis && isa<tile::LoadOp>(access) &&
           isStopped(access->getResult(0), *axis, rest, stops);
  });
}

int64_t tegula::countUsed(Value tile, unsigned axis) {
  int64_t extent = tile::getShape(tile.getType())[axis], used = 1;
  auto stops = [&](ArrayRef<Polynomial> negatives, Value at, unsigned along) {
    int64_t limit = findLimit(negatives, at, along);
    if (limit < extent)
      used = std::max(used, limit);
    return limit < extent;
  };
  return isStopped(tile, axis, {}, stops) ? used : extent;
}

static bool isZero(Value value) {
  return matchPattern(value, m_Zero()) || matchPattern(value, m_AnyZeroFloat());
}

/// Whether zero in the first operand gives zero.
static bool keepsZero(Operation *op) {
  APFloat factor(0.0);
  if (isa<arith::MulFOp>(op))
    return matchPattern(op->getOperand(1), m_ConstantFloat(&factor)) &&
           factor.isFinite();
  return isa<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp, arith::UIToFPOp,
             arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp, tile::TransposeOp,
             tile::ReshapeOp>(op);
}

int64_t tegula::countNonZero(Value tile, unsigned axis) {
  Operation *op = tile.getDefiningOp();
  if (auto load = dyn_cast_or_null<tile::LoadOp>(op);
      load && (!load.getFill() || isZero(load.getFill())))
    return findLimit(expandMask(load.getMask()).negatives, tile, axis);
  if (auto select = dyn_cast_or_null<arith::SelectOp>(op);
      select && isZero(select.getFalseValue()))
    return std::min(
        findLimit(expandMask(select.getCondition()).negatives, tile, axis),
        countNonZero(select.getTrueValue(), axis));
  if (op && keepsZero(op)) {
    Value source = op->getOperand(0);
    for (unsigned other : llvm::seq(tile::getShape(source.getType()).size()))
      if (followAxis(op->getOpOperand(0), other) == axis)
        return countNonZero(source, other);
  }
  return tile::getShape(tile.getType())[axis];
}
