// Pairs persistent blocks into clusters that load a window once when both need
// it, which neighbouring programs usually do for one of their factors. Whether
// they do is not guessed: each producer also computes its partner's
// coordinates.
//
// Keeping step costs a percent or two, so this is done only where rows straddle
// cache lines and the cache cannot keep up otherwise.

#include "Loops.h"

#include "tegula/Analysis/Extents.h"
#include "tegula/Analysis/Junction.h"
#include "tegula/Transforms/Passes.h"

using namespace mlir;
using namespace tegula;

constexpr int64_t kLineBytes = 128;

namespace {
/// Computes what a scalar is in the other block of the pair.
class Partner {
public:
  explicit Partner(scf::ForOp programs) : programs(programs) {
    OpBuilder builder = OpBuilder::atBlockBegin(programs.getBody());
    Location loc = programs.getLoc();
    Value one = arith::ConstantIntOp::create(builder, loc, 1, 32);
    known[programs.getInductionVar()] =
        arith::XOrIOp::create(builder, loc, programs.getInductionVar(), one);
  }

  /// Null if that would take more than arithmetic.
  Value get(Value value);

private:
  scf::ForOp programs;
  DenseMap<Value, Value> known;
};
} // namespace

Value Partner::get(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  // In a persistent kernel, no loop's bounds depend on the program.
  if (programs.isDefinedOutsideOfLoop(value) || getCountedLoop(value))
    return value;
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() || !isMemoryEffectFree(op))
    return nullptr;
  IRMapping mapping;
  bool differs = false;
  for (Value operand : op->getOperands()) {
    Value other = get(operand);
    if (!other)
      return known[value] = nullptr;
    mapping.map(operand, other);
    differs |= other != operand;
  }
  if (differs)
    OpBuilder(op).clone(*op, mapping);
  return known[value] = mapping.lookupOrDefault(value);
}

/// Each block loads half, and a half must keep the swizzle's alignment.
static bool isWorthHalving(block::CopyWindowOp copy, scf::ForOp programs) {
  ArrayRef<int64_t> axes = copy.getWindow().getAxes();
  return copy->getParentOfType<scf::ForOp>() != programs && axes.size() == 2 &&
         !copy->hasAttr(kExtentsAttr) &&
         copy.getBuffer().getType().getTile().getDimSize(axes[1]) >= 16;
}

static Value compareWithPartner(block::CopyWindowOp copy, Partner &partner) {
  ImplicitLocOpBuilder builder(copy.getLoc(), copy->getParentOp());
  Value isCommon = arith::ConstantIntOp::create(builder, 1, 1);
  for (Value own : copy.getOrigin()) {
    Value other = partner.get(own);
    if (!other)
      return nullptr;
    isCommon = builder.createOrFold<arith::AndIOp>(
        builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, own,
                                            other),
        isCommon);
  }
  return isCommon;
}

void tegula::pairBlocks(func::FuncOp kernel, Settings &settings) {
  if (!settings.allows(Optimization::Multicast) ||
      !settings.getNumber(Settings::kPersistent) ||
      settings.getNumber(Settings::kResident) != 1)
    return;
  SmallVector<block::CopyWindowOp> copies;
  scf::ForOp programs;
  for (block::RolesOp roles : kernel.getOps<block::RolesOp>())
    for (scf::ForOp loop : roles.getRoles().back().getOps<scf::ForOp>())
      (programs = loop).walk([&](block::CopyWindowOp copy) {
        if (isWorthHalving(copy, loop))
          copies.push_back(copy);
      });
  Expression misalignment = 0;
  for (block::CopyWindowOp copy : copies) {
    auto stride = cast<StringAttr>(copy.getWindow().getStrides()[0]);
    misalignment =
        misalignment +
        Expression::parse(stride.getValue()).value_or(0) % kLineBytes;
  }
  // Both blocks must take the same number of programs.
  if (!settings.rely(isAtMost(1, misalignment) &
                     isEqual(pipeline::countPrograms() % 2, 0)))
    return;

  Partner partner(programs);
  for (block::CopyWindowOp copy : copies) {
    if (Value isCommon = compareWithPartner(copy, partner)) {
      copy.getIsCommonMutable().assign(isCommon);
      settings.setNumber(Settings::kPaired, 1);
    }
  }
}
