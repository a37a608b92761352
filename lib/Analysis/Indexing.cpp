#include "tegula/Analysis/Indexing.h"

#include "tegula/Analysis/Ranges.h"
#include "tegula/Dialect/Block/Block.h"

using namespace mlir;
using namespace tegula;

/// Strides that are this large are even, and the constants of hashes are not.
constexpr int64_t kLeastHashConstant = 1 << 20;

bool tegula::isNarrow(Value value) {
  return getElementTypeOrSelf(value).isInteger(32);
}

bool tegula::mayOverflow(Value value) {
  return isNarrow(value) &&
         isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                         arith::ShLIOp, math::AbsIOp, arith::FPToSIOp>(
             value.getDefiningOp());
}

bool tegula::readsHighBits(Operation *op) {
  return isa<arith::DivSIOp, arith::RemSIOp, arith::ShRSIOp, arith::MinSIOp,
             arith::MaxSIOp, math::AbsIOp, arith::CmpIOp, arith::SIToFPOp,
             arith::ExtSIOp>(op);
}

/// Whether the op takes its operand for 32 bits, whatever it may have meant.
/// The front end marks a cast from `uint32` by a bitcast.
static bool fixesWidth(OpOperand &use) {
  Operation *op = use.getOwner();
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return compare.getPredicate() >= arith::CmpIPredicate::ult;
  if (isa<tile::GatherOp>(op))
    return use.getOperandNumber() == 1;
  return isa<arith::DivUIOp, arith::RemUIOp, arith::ShRUIOp, arith::MinUIOp,
             arith::MaxUIOp, arith::ExtUIOp, arith::UIToFPOp,
             arith::MulUIExtendedOp, arith::MulSIExtendedOp, arith::BitcastOp,
             tile::HistogramOp, tile::DotOp>(op) ||
         (isa<arith::TruncIOp>(op) && isNarrow(use.get()));
}

/// Whether the op only keeps some low bits of its operand.
static bool masks(Operation *op) {
  return isa<arith::AndIOp>(op) &&
         llvm::none_of(op->getOperands(), [](Value operand) {
           while (auto splat = operand.getDefiningOp<tile::SplatOp>())
             operand = splat.getSource();
           return getConstantInteger(operand).value_or(0) < 0;
         });
}

//===----------------------------------------------------------------------===//
// The flow of values
//===----------------------------------------------------------------------===//

void Indexing::collectPhis(func::FuncOp kernel) {
  kernel.walk([&](Operation *op) {
    llvm::append_range(phis, getPhis(op));
    if (!isa<tile::ReduceOp, tile::ScanOp>(op))
      return;
    Block &body = op->getRegion(0).front();
    for (auto [index, result] : llvm::enumerate(op->getResults()))
      phis.push_back(
          {{result, body.getArgument(index),
            body.getArgument(op->getNumResults() + index)},
           {&op->getOpOperand(index), &body.back().getOpOperand(index)}});
  });
  for (const Phi &phi : phis) {
    for (Value value : phi.values)
      phiOfValue[value] = &phi;
    for (OpOperand *source : phi.sources)
      phiOfSource[source] = &phi;
  }
}

static bool computes(Operation *op) {
  return op && !op->getNumRegions() && isMemoryEffectFree(op);
}

SmallVector<OpOperand *> Indexing::getSources(Value value) const {
  if (const Phi *phi = getPhi(value))
    return llvm::to_vector(phi->sources);
  if (!computes(value.getDefiningOp()))
    return {};
  return llvm::to_vector(
      llvm::make_pointer_range(value.getDefiningOp()->getOpOperands()));
}

SmallVector<Value> Indexing::getResults(OpOperand &use) const {
  if (const Phi *phi = getPhi(use))
    return llvm::to_vector(phi->values);
  return computes(use.getOwner()) ? use.getOwner()->getResults()
                                  : SmallVector<Value>();
}

void Indexing::followBackward(Values &values, Filter passes) const {
  for (size_t next = 0; next < values.size(); ++next)
    for (OpOperand *source : getSources(values[next]))
      if (isNarrow(source->get()) && passes(*source))
        values.insert(source->get());
}

void Indexing::followForward(Values &values, Filter passes) const {
  for (size_t next = 0; next < values.size(); ++next)
    for (OpOperand &use : values[next].getUses())
      if (passes(use))
        values.insert_range(llvm::make_filter_range(getResults(use), isNarrow));
}

Indexing::Values Indexing::findDependents(ArrayRef<Value> seeds) const {
  Values values(seeds.begin(), seeds.end());
  followForward(values, [&](OpOperand &use) { return isExact(use); });
  return values;
}

//===----------------------------------------------------------------------===//
// Hashes
//===----------------------------------------------------------------------===//

/// The constant among an op's operands, even if it is not yet folded.
static std::optional<int64_t> findConstant(Operation *op, Ranges &ranges) {
  for (Value operand : op->getOperands())
    if (std::optional<Expression> known = ranges.getLaunchValue(operand))
      if (std::optional<int64_t> constant = known->getConstant())
        return constant;
  return std::nullopt;
}

/// A hash that is divided by so little would be too large for any table.
static bool dividesLittle(Operation *op, Ranges &ranges) {
  constexpr int64_t kMostBits = 7;
  if (!isa<arith::DivSIOp, arith::ShRSIOp>(op))
    return false;
  std::optional<int64_t> by = findConstant(op, ranges);
  return by && *by <= (isa<arith::DivSIOp>(op) ? 1 << kMostBits : kMostBits);
}

static bool multiplies(Value value) {
  return isNarrow(value) &&
         isa_and_nonnull<arith::MulIOp, arith::ShLIOp>(value.getDefiningOp());
}

static bool isRotation(Operation *op) {
  if (!isa<arith::OrIOp>(op))
    return false;
  auto defines = [&](auto is) {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      return operand.getDefiningOp() && is(operand.getDefiningOp());
    });
  };
  return defines(llvm::IsaPred<arith::ShLIOp>) &&
         defines(llvm::IsaPred<arith::ShRSIOp>);
}

void Indexing::findHashes(func::FuncOp kernel) {
  auto keepsWidth = [](OpOperand &use) { return !fixesWidth(use); };
  auto keepsSize = [](OpOperand &use) {
    return !fixesWidth(use) && !masks(use.getOwner()) &&
           !isa<arith::RemSIOp>(use.getOwner());
  };
  // What is added to a pointer as it stands is no hash, however it was made.
  Values offsets, scaled, data;
  kernel.walk([&](Operation *op) {
    if (auto offset = dyn_cast<tile::OffsetOp>(op))
      offsets.insert(offset.getOffset());
    for (Value result : llvm::make_filter_range(op->getResults(), isNarrow))
      if (multiplies(result) || isa<arith::ShRSIOp>(op))
        scaled.insert(result);
      else if (isa<tile::LoadOp, tile::AtomicOp, arith::TruncIOp,
                   arith::ExtSIOp, arith::ExtUIOp, arith::BitcastOp>(op))
        data.insert(result);
  });
  Ranges ranges;
  followBackward(offsets, [&](OpOperand &use) {
    Operation *op = use.getOwner();
    return keepsSize(use) && (!readsHighBits(op) || dividesLittle(op, ranges));
  });
  followForward(scaled, keepsSize);
  followForward(data, keepsWidth);

  kernel.walk([&](Operation *op) {
    if (op->getNumResults() != 1 || !isNarrow(op->getResult(0)) ||
        offsets.contains(op->getResult(0)))
      return;
    Value result = op->getResult(0);
    std::optional<int64_t> constant = findConstant(op, ranges);
    bool isLarge = std::abs(constant.value_or(0)) > kLeastHashConstant;
    if (isa<arith::XOrIOp>(op) ? (constant ? isLarge : scaled.contains(result))
        : isa<arith::MulIOp>(op) ? isLarge && *constant % 2
                                 : isRotation(op))
      hashes.insert(result);
    if (multiplies(result) && data.contains(result))
      keys.insert(result);
  });
  // So is a variable that a loop keeps multiplying.
  for (const Phi &phi : phis) {
    Operation *loop = phi.sources.back()->getOwner()->getParentOp();
    if (!isa<LoopLikeOpInterface>(loop) || !isNarrow(phi.values[0]) ||
        getCountedLoop(phi.values[0]))
      continue;
    auto staysInside = [&](OpOperand &use) {
      return keepsSize(use) && loop->isProperAncestor(use.getOwner());
    };
    Values later(phi.values.begin(), phi.values.end());
    Values earlier = later;
    followForward(later, staysInside);
    followBackward(earlier, staysInside);
    for (Value value : later)
      if (multiplies(value) && earlier.contains(value) &&
          !offsets.contains(value))
        hashes.insert(value);
  }
  followForward(hashes, keepsSize);
  followForward(keys, keepsSize);
}

bool Indexing::seesWrapped(OpOperand &use) const {
  Operation *op = use.getOwner();
  if (getPhi(use))
    return false;
  return fixesWidth(use) ||
         (hashes.contains(use.get()) && (readsHighBits(op) || masks(op))) ||
         (keys.contains(use.get()) && isa<arith::RemSIOp>(op));
}

//===----------------------------------------------------------------------===//
// Indices
//===----------------------------------------------------------------------===//

void Indexing::addRoot(OpOperand &root) {
  SmallVector<OpOperand *> pending = {&root};
  while (!pending.empty()) {
    OpOperand *use = pending.pop_back_val();
    if (seesWrapped(*use))
      continue;
    uses.insert(use);
    if (indices.insert(use->get()))
      pending.append(getSources(use->get()));
  }
}

/// An index that is compared, divided or converted is the index that was meant,
/// wherever the result goes. A product of one may be a hash of it.
void Indexing::addReaders() {
  Values sums = findDependents(llvm::filter_to_vector(indices, mayOverflow));
  auto adds = [&](OpOperand &use) {
    return !seesWrapped(use) &&
           !isa<arith::MulIOp, arith::ShLIOp, arith::ShRSIOp, arith::AndIOp,
                arith::OrIOp, arith::XOrIOp>(use.getOwner());
  };
  followForward(sums, adds);
  Values products = sums;
  followForward(products, [&](OpOperand &use) {
    return adds(use) || isa<arith::MulIOp>(use.getOwner());
  });
  for (Value value : products) {
    for (OpOperand &use : value.getUses()) {
      Operation *op = use.getOwner();
      bool reads = sums.contains(value)
                       ? readsHighBits(op) && !isa<arith::ShRSIOp>(op)
                       : isa<arith::CmpIOp, arith::ExtSIOp>(op);
      if (reads && !isExact(use) && !seesWrapped(use))
        for (OpOperand &operand : op->getOpOperands())
          addRoot(operand);
    }
  }
}

Indexing::Indexing(func::FuncOp kernel) {
  collectPhis(kernel);
  findHashes(kernel);
  kernel.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      unsigned position = use.getOperandNumber();
      bool isRoot = isa<tile::LaunchOp>(op) ||
                    use.get() == block::getMask(op) ||
                    (isa<tile::OffsetOp>(op) && position == 1) ||
                    (isa<scf::ForOp>(op) && position < 3) ||
                    (isa<scf::IfOp, scf::ConditionOp>(op) && position == 0);
      if (isRoot)
        addRoot(use);
    }
  });
  addReaders();
}
