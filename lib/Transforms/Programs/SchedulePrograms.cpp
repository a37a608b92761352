// Where the plan gives a block more than one program, numbers the programs and
// has the kernel take its ids from that number. Each role of a persistent block
// gets a `for_each_program`: the producer then loads for the next program while
// the consumers finish the last. In a gang, a warp leaves if it has no program.

#include "tegula/Transforms/KernelPass.h"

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

static void replaceIds(Block &work, Value program) {
  work.walk([&](Operation *op) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    Value value = program;
    if (auto count = dyn_cast<tile::NumProgramsOp>(op)) {
      value = getGrid(builder, count.getAxis());
    } else if (auto id = dyn_cast<tile::ProgramIdOp>(op)) {
      for (unsigned axis = 0; axis < id.getAxis(); ++axis)
        value = arith::DivUIOp::create(builder, value, getGrid(builder, axis));
      value = arith::RemUIOp::create(builder, value,
                                     getGrid(builder, id.getAxis()));
    } else {
      return;
    }
    op->getResult(0).replaceAllUsesWith(value);
    op->erase();
  });
}

static void persist(Block &role, Location loc) {
  OpBuilder builder(loc.getContext());
  auto loop = block::ForEachProgramOp::create(builder, loc);
  Block &work = loop.getWork().emplaceBlock();
  work.getOperations().splice(work.end(), role.getOperations());
  role.push_back(loop);
  replaceIds(work, work.addArgument(builder.getI32Type(), loc));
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
  replaceIds(work, program);
}

namespace {
struct ScheduleProgramsPass
    : tegula::impl::ScheduleProgramsBase<ScheduleProgramsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    block::PlanAttr plan = settings.getPlan();
    if (plan.getGang() > 1 && !llvm::hasSingleElement(kernel.front()))
      gang(kernel, settings);
    for (block::RolesOp roles : kernel.getOps<block::RolesOp>())
      for (Region &role : roles.getRoles())
        if (plan.isPersistent())
          persist(role.front(), kernel.getLoc());
  }
};
} // namespace
