// Where the plan gives a block more than one program, numbers the programs and
// has the kernel take its ids from that number. Each role of a persistent block
// gets a `for_each_program`: the producer then loads for the next program while
// the consumers finish the last. In a gang, a warp leaves if it has no program.
//
// Programs that differ only along one axis may load the very same tiles, as the
// blocks of queries do in attention. That axis then counts fastest, so that
// they run together and find those tiles in the cache.

#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/Phi.h"
#include "tegula/Transforms/KernelPass.h"

#include "llvm/ADT/SmallSet.h"

namespace tegula {
#define GEN_PASS_DEF_SCHEDULEPROGRAMS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

static Value getGrid(ImplicitLocOpBuilder &builder, unsigned axis) {
  return block::LaunchValueOp::create(
      builder, Expression::leaf(Expression::Op::Grid, axis).str());
}

using AxisOrder = std::array<unsigned, 3>;
constexpr AxisOrder kLaunchOrder = {0, 1, 2};

static Value getId(ImplicitLocOpBuilder &builder, Value program, unsigned axis,
                   const AxisOrder &order) {
  for (const unsigned *faster = order.begin(); *faster != axis; ++faster)
    program =
        arith::DivSIOp::create(builder, program, getGrid(builder, *faster));
  return axis == order.back()
             ? program
             : arith::RemSIOp::create(builder, program, getGrid(builder, axis));
}

static void replaceIds(Block &work, Value program, const AxisOrder &order) {
  work.walk([&](Operation *op) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    if (auto count = dyn_cast<tile::NumProgramsOp>(op))
      IRRewriter(op).replaceOp(op, getGrid(builder, count.getAxis()));
    else if (auto id = dyn_cast<tile::ProgramIdOp>(op))
      IRRewriter(op).replaceOp(op,
                               getId(builder, program, id.getAxis(), order));
  });
}

/// The axes of the grid on which it depends what the loops of a role load,
/// though not for how long.
static llvm::SmallSet<unsigned, 3> findLoadingAxes(Block &role) {
  SetVector<Value> sources;
  role.walk([&](Operation *op) {
    if (isa<block::TmaLoadOp>(op) && isInLoop(op))
      sources.insert_range(op->getOperands());
    if (auto copy = dyn_cast<block::AsyncCopyOp>(op); copy && isInLoop(op))
      sources.insert(copy.getPointer());
  });
  llvm::SmallSet<unsigned, 3> axes;
  for (size_t next = 0; next < sources.size(); ++next) {
    Value value = sources[next];
    if (auto id = value.getDefiningOp<tile::ProgramIdOp>())
      axes.insert(id.getAxis());
    else if (scf::ForOp loop = getCountedLoop(value))
      sources.insert(loop.getLowerBound());
    else if (std::optional<Phi> phi = findPhi(value))
      for (OpOperand *source : phi->sources)
        sources.insert(source->get());
    else if (Operation *op = value.getDefiningOp())
      sources.insert_range(op->getOperands());
  }
  return axes;
}

static AxisOrder chooseOrder(block::RolesOp roles) {
  llvm::SmallSet<unsigned, 3> loading =
      findLoadingAxes(roles.getRoles().back().front());
  if (loading.empty())
    return kLaunchOrder;
  std::array<bool, 3> shares = {};
  roles.walk([&](tile::ProgramIdOp id) {
    shares[id.getAxis()] = !loading.contains(id.getAxis());
  });
  AxisOrder order = kLaunchOrder;
  llvm::sort(order, [&](unsigned a, unsigned b) {
    return std::pair(!shares[a], a) < std::pair(!shares[b], b);
  });
  return order;
}

static void persist(Block &role, Location loc, const AxisOrder &order) {
  ImplicitLocOpBuilder builder(loc, loc.getContext());
  auto loop = block::ForEachProgramOp::create(builder);
  Block &work = loop.getWork().emplaceBlock();
  work.getOperations().splice(work.end(), role.getOperations());
  role.push_back(loop);
  Value program = work.addArgument(builder.getI32Type(), loc);
  replaceIds(work, program, order);

  // The simulator's messages name programs by their place in the grid.
  builder.setInsertionPointToStart(&work);
  Value place = program;
  if (order != kLaunchOrder) {
    place = getId(builder, program, 2, order);
    for (unsigned axis : {1, 0}) {
      place = arith::MulIOp::create(builder, place, getGrid(builder, axis));
      place = arith::AddIOp::create(builder, place,
                                    getId(builder, program, axis, order));
    }
  }
  block::NameProgramOp::create(builder, place);
}

/// To the code outside the branch, each warp is a block of a grid with one
/// axis.
static void gang(func::FuncOp kernel, Settings &settings) {
  Block &body = kernel.front();
  Operation *first = &body.front();
  ImplicitLocOpBuilder builder(kernel.getLoc(), body.getTerminator());
  auto program = tile::ProgramIdOp::create(builder, 0);
  auto branch = scf::IfOp::create(
      builder,
      arith::CmpIOp::create(
          builder, arith::CmpIPredicate::ult, program,
          block::LaunchValueOp::create(builder, countPrograms().str())));
  Block &work = *branch.thenBlock();
  work.getOperations().splice(work.begin(), body.getOperations(),
                              first->getIterator(), program->getIterator());
  builder.setInsertionPointToStart(&work);
  block::NameProgramOp::create(builder, program);
  // Such programs are short enough for a division to count.
  Expression rows = Expression::leaf(Expression::Op::Grid, 1) *
                    Expression::leaf(Expression::Op::Grid, 2);
  bool hasRows = false;
  work.walk([&](tile::ProgramIdOp id) { hasRows |= id.getAxis(); });
  if (!hasRows && settings.relyIfHolds(isEqual(rows, 1)))
    work.walk(
        [&](tile::ProgramIdOp id) { IRRewriter(id).replaceOp(id, program); });
  replaceIds(work, program, kLaunchOrder);
}

namespace {
struct ScheduleProgramsPass
    : tegula::impl::ScheduleProgramsBase<ScheduleProgramsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    block::PlanAttr plan = settings.getPlan();
    if (plan.getGang() > 1 && !llvm::hasSingleElement(kernel.front()))
      gang(kernel, settings);
    if (!plan.isPersistent())
      return;
    for (block::RolesOp roles : kernel.getOps<block::RolesOp>()) {
      AxisOrder order = settings.allows(Optimization::Reorder)
                            ? chooseOrder(roles)
                            : kLaunchOrder;
      for (Region &role : roles.getRoles())
        persist(role.front(), kernel.getLoc(), order);
    }
  }
};
} // namespace
