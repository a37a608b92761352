// Sends each warp to its role's code, with the registers that the role needs.

#include "Ops.h"

#include "tegula/Analysis/Loops.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

/// Registers move between whole groups of warps. Roles that keep the same
/// number may share one.
static bool sharesGroupWithNext(block::RolesOp op, unsigned role) {
  ArrayRef<int> registers = op.getRegisters().drop_front(role);
  return registers[0] && registers.size() > 1 && registers[0] == registers[1];
}

/// The first warp of each role, and then the number of all.
static SmallVector<unsigned> listFirstWarps(block::RolesOp op) {
  SmallVector<unsigned> firsts = {0};
  for (unsigned role : seq(op.getNumRegions()))
    firsts.push_back(alignTo(
        firsts.back() + op.getWarps()[role],
        op.getRegisters()[role] && !sharesGroupWithNext(op, role) ? kGroupWarps
                                                                  : 1));
  return firsts;
}

unsigned lowering::countWarps(block::RolesOp op) {
  return listFirstWarps(op).back();
}

unsigned lowering::getRegistersAtEntry(block::RolesOp op) {
  SmallVector<unsigned> firsts = listFirstWarps(op);
  unsigned pool = 0;
  for (unsigned role : seq(op.getNumRegions()))
    pool += (firsts[role + 1] - firsts[role]) * op.getRegisters()[role];
  return alignTo(divideCeil(pool, firsts.back()), 8);
}

/// Whether all of a role's threads would do the same.
static bool needsOneThread(block::RolesOp op, unsigned role) {
  // Only the thread that has started a product can signal its end.
  if (role == 1 && op.getNumRegions() == 3)
    return true;
  auto needsWarp = [](mlir::Operation *inner) {
    // What one thread loads in a loop takes registers that a producer lacks.
    auto loop = dyn_cast<mlir::scf::ForOp>(inner->getParentOp());
    return (isa<tile::LoadOp>(inner) && loop && isInnermost(loop)) ||
                   isa<tile::BarrierOp, tile::AssemblyOp, tile::CallOp>(
                       inner) ||
                   any_of(inner->getResultTypes(),
                          IsaPred<mlir::RankedTensorType>)
               ? mlir::WalkResult::interrupt()
               : mlir::WalkResult::advance();
  };
  return role && op.getWarps()[role] == 1 &&
         !op.getRegion(role).walk(needsWarp).wasInterrupted();
}

/// The assembler uses uniform registers only if the other threads have ended.
static void keepOneThread(Emitter &e) {
  BasicBlock *stays = e.createBlock(), *ends = e.createBlock();
  e.ir.CreateCondBr(e.isa->mbarriers->electLane(), stays, ends);
  IRBuilder<>(ends).CreateRetVoid();
  e.ir.SetInsertPoint(stays);
  e.role.thread = e.role.warp = e.ir.getInt32(0);
}

static void emitRole(Emitter &e, block::RolesOp op, unsigned index,
                     unsigned first, bool hasOthers, BasicBlock *exit) {
  IRBuilderBase &ir = e.ir;
  Role block = e.role;
  unsigned warps = op.getWarps()[index], registers = op.getRegisters()[index];
  e.role = {.id = index + 1,
            .warps = warps,
            // No one instruction may need more than a thread had at entry.
            .registers = registers ? std::min(registers, block.registers)
                                   : block.registers,
            .thread = ir.CreateSub(block.thread,
                                   ir.getInt32(first * e.chip.warpSize)),
            .warp = ir.CreateSub(block.warp, ir.getInt32(first)),
            .isOneThread = needsOneThread(op, index)};
  e.when(hasOthers ? ir.CreateICmpULT(e.role.warp, ir.getInt32(warps))
                   : nullptr,
         [&] {
           if (e.role.isOneThread)
             keepOneThread(e);
           e.emitBlock(op.getRegion(index).front());
           ir.CreateBr(exit);
           ir.SetInsertPoint(e.createBlock());
         });
  e.role = block;
}

void lowering::lower(Emitter &e, block::RolesOp op) {
  IRBuilderBase &ir = e.ir;
  SmallVector<unsigned> firsts = listFirstWarps(op);
  BasicBlock *exit = e.createBlock();
  for (unsigned begin = 0, end = 1; begin < op.getNumRegions(); begin = end++) {
    while (sharesGroupWithNext(op, end - 1))
      ++end;
    BasicBlock *own = e.createBlock(), *others = e.createBlock();
    ir.CreateCondBr(
        end == op.getNumRegions()
            ? ir.getTrue()
            : ir.CreateICmpULT(e.role.warp, ir.getInt32(firsts[end])),
        own, others);
    ir.SetInsertPoint(own);
    if (unsigned registers = op.getRegisters()[begin];
        registers && registers != e.role.registers)
      e.isa->warpGroups->setRegisters(registers, registers > e.role.registers);
    for (unsigned role : seq(begin, end))
      emitRole(e, op, role, firsts[role],
               firsts[begin] + op.getWarps()[role] < firsts[end], exit);
    ir.CreateBr(exit);
    ir.SetInsertPoint(others);
  }
  ir.CreateBr(exit);
  ir.SetInsertPoint(exit);
}
