// Sends each warp to its role's code, with the registers that the role needs.

#include "Ops.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::lowering;

static unsigned getPaddedWarps(block::RolesOp op, unsigned role) {
  return alignTo(op.getWarps()[role],
                 op.getRegisters()[role] ? kGroupWarps : 1);
}

unsigned lowering::countWarps(block::RolesOp op) {
  unsigned warps = 0;
  for (unsigned role : seq(op.getNumRegions()))
    warps += getPaddedWarps(op, role);
  return warps;
}

unsigned lowering::getRegistersAtEntry(block::RolesOp op) {
  unsigned pool = 0;
  for (unsigned role : seq(op.getNumRegions()))
    pool += getPaddedWarps(op, role) * op.getRegisters()[role];
  return alignTo(divideCeil(pool, countWarps(op)), 8);
}

void lowering::lower(Emitter &e, block::RolesOp op) {
  IRBuilderBase &ir = e.ir;
  Role block = e.role;
  BasicBlock *exit = e.createBlock();
  unsigned first = 0;
  for (unsigned index : seq(op.getNumRegions())) {
    unsigned warps = op.getWarps()[index], registers = op.getRegisters()[index];
    unsigned end = first + getPaddedWarps(op, index);
    BasicBlock *own = e.createBlock(), *others = e.createBlock();
    ir.CreateCondBr(index + 1 == op.getNumRegions()
                        ? ir.getTrue()
                        : ir.CreateICmpULT(block.warp, ir.getInt32(end)),
                    own, others);
    ir.SetInsertPoint(own);
    if (registers && registers != block.registers)
      e.isa->warpGroups->setRegisters(registers, registers > block.registers);
    e.role = {.id = index + 1,
              .warps = warps,
              // No one instruction may need more than a thread had at entry.
              .registers = registers ? std::min(registers, block.registers)
                                     : block.registers,
              .thread = ir.CreateSub(block.thread,
                                     ir.getInt32(first * e.chip.warpSize)),
              .warp = ir.CreateSub(block.warp, ir.getInt32(first))};
    e.when(first + warps < end
               ? ir.CreateICmpULT(e.role.warp, ir.getInt32(warps))
               : nullptr,
           [&] { e.emitBlock(op.getRegion(index).front()); });
    ir.CreateBr(exit);
    ir.SetInsertPoint(others);
    first = end;
  }
  ir.CreateBr(exit);
  ir.SetInsertPoint(exit);
  e.role = block;
}
