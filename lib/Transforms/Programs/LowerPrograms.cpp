// Spells each `for_each_program` out as a loop. A block starts with the program
// of its own number. In the `strided` order it then steps by the number of
// blocks. In the `queued` order the last role draws the next program from a
// counter, and posts it for all warps; if the launch has no counter, it has a
// block for each program instead. A chip with launch control needs no counter:
// the next program is that of a block which is kept from starting.

#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_LOWERPROGRAMS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;
using arith::CmpIPredicate;

namespace {
class ProgramLoop {
public:
  ProgramLoop(block::ForEachProgramOp op, const Chip &chip)
      : op(op), chip(chip), b(op.getLoc(), op),
        first(tile::ProgramIdOp::create(b, 0)),
        blocks(tile::NumProgramsOp::create(b, 0)),
        end(block::LaunchValueOp::create(b, countPrograms().str())) {}

  void lowerStrided();
  void lowerQueued(block::RolesOp roles);

private:
  void moveWork(Value program);
  void initMailbox(block::RolesOp roles);
  Value drawNext();
  void postNext(Value phase);
  Value fetchNext(Value phase);

  Value constant(int64_t value) {
    return arith::ConstantIntOp::create(b, value, 32);
  }
  Value isZero(Value number) {
    return arith::CmpIOp::create(b, CmpIPredicate::eq, number, constant(0));
  }
  void enterIf(Value condition) {
    b.setInsertionPoint(scf::IfOp::create(b, condition).thenYield());
  }
  Value getBarrier(bool isFull) {
    return block::MbarrierAtOp::create(b, mailbox, constant(isFull));
  }
  unsigned getWordOffset() const { return mailbox + 2 * block::kMbarrierBytes; }
  Value getAnswerBarrier() {
    return block::MbarrierAtOp::create(b, mailbox + block::kMailboxBytes,
                                       constant(0));
  }

  block::ForEachProgramOp op;
  const Chip &chip;
  ImplicitLocOpBuilder b;
  Value first, blocks, end;
  unsigned mailbox = 0;
};
} // namespace

void ProgramLoop::moveWork(Value program) {
  IRRewriter(b).inlineBlockBefore(op.getBody(), b.getBlock(),
                                  b.getInsertionPoint(), program);
}

void ProgramLoop::lowerStrided() {
  auto loop = scf::ForOp::create(b, first, end, blocks);
  b.setInsertionPointToStart(loop.getBody());
  moveWork(loop.getInductionVar());
}

void ProgramLoop::initMailbox(block::RolesOp roles) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(roles);
  enterIf(isZero(block::ThreadIdOp::create(b)));
  block::InitBarrierOp::create(b, getBarrier(/*isFull=*/true), 1);
  block::InitBarrierOp::create(b, getBarrier(/*isFull=*/false),
                               llvm::sum_of(roles.getWarps()));
  if (!chip.cancelsBlocks)
    return;
  block::InitBarrierOp::create(b, getAnswerBarrier(), 1);
  block::FenceOp::create(b, block::Space::Shared);
}

/// Each program draws once, so the counter ends at their number.
Value ProgramLoop::drawNext() {
  Value queue = block::LaunchValueOp::create(
      b, Expression::leaf(Expression::Op::Queue).str());
  return scf::IfOp::create(
             b,
             arith::CmpIOp::create(b, CmpIPredicate::sge, queue, constant(0)),
             [&](OpBuilder &, Location) {
               Value last = arith::SubIOp::create(b, end, constant(1));
               Value turn = block::DrawOp::create(b, queue, last);
               scf::YieldOp::create(
                   b, arith::AddIOp::create(b, turn, blocks).getResult());
             },
             [&](OpBuilder &, Location) { scf::YieldOp::create(b, end); })
      .getResult(0);
}

void ProgramLoop::postNext(Value phase) {
  OpBuilder::InsertionGuard guard(b);
  enterIf(isZero(block::ThreadIdOp::create(b)));
  Value next =
      chip.cancelsBlocks
          ? block::CancelBlockOp::create(
                b, mailbox + block::kMailboxBytes + block::kMbarrierBytes,
                getAnswerBarrier(), phase, end)
          : drawNext();
  block::WaitPhaseOp::create(b, getBarrier(/*isFull=*/false),
                             arith::XOrIOp::create(b, phase, constant(1)));
  block::PostOp::create(b, next, getWordOffset());
  block::ArriveOp::create(b, getBarrier(/*isFull=*/true),
                          arith::ConstantIntOp::create(b, 1, 1), Value());
}

Value ProgramLoop::fetchNext(Value phase) {
  block::WaitPhaseOp::create(b, getBarrier(/*isFull=*/true), phase);
  Value next = block::FetchOp::create(b, getWordOffset());
  block::SyncOp::create(b, block::Peers::Warp);
  block::ArriveOp::create(b, getBarrier(/*isFull=*/false),
                          block::ElectOp::create(b), Value());
  return next;
}

void ProgramLoop::lowerQueued(block::RolesOp roles) {
  mailbox = block::getNumber(roles, block::kBarriersAttr);
  bool posts = op->getParentRegion() == &roles.getRoles().back();
  if (posts)
    initMailbox(roles);
  SmallVector<Value> state = {first, constant(0)};
  scf::WhileOp::create(
      b, ValueRange(state).getTypes(), state,
      [&](OpBuilder &, Location, ValueRange carried) {
        Value program = carried[0], phase = carried[1];
        moveWork(program);
        if (posts) {
          postNext(phase);
          block::SyncOp::create(b, block::Peers::Warp);
        }
        Value next = fetchNext(phase);
        scf::ConditionOp::create(
            b, arith::CmpIOp::create(b, CmpIPredicate::slt, next, end),
            {next, arith::XOrIOp::create(b, phase, constant(1))});
      },
      [&](OpBuilder &, Location, ValueRange carried) {
        scf::YieldOp::create(b, carried);
      });
}

namespace {
struct LowerProgramsPass : tegula::impl::LowerProgramsBase<LowerProgramsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    kernel.walk([&](block::ForEachProgramOp op) {
      auto roles = dyn_cast<block::RolesOp>(op->getParentOp());
      if (roles && settings.getPlan().getOrder() == block::ProgramOrder::Queued)
        ProgramLoop(op, settings.getChip()).lowerQueued(roles);
      else
        ProgramLoop(op, settings.getChip()).lowerStrided();
      op.erase();
    });
  }
};
} // namespace
