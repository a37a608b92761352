// Instruction selection copies each input of inline assembly to a register of
// its own. The passes that would remove such a copy visit every use of its
// source, so an address or a mask that a whole kernel shares takes quadratic
// time. Such a source is used directly, or made again if it is a constant.

#include "../Stages.h"

#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"

using namespace llvm;

constexpr unsigned kMostUsers = 512;

namespace {
struct ForwardCopies : MachineFunctionPass {
  ForwardCopies() : MachineFunctionPass(id) {}

  StringRef getPassName() const override { return "Forward copies"; }

  bool runOnMachineFunction(MachineFunction &function) override {
    MachineRegisterInfo &registers = function.getRegInfo();
    for (unsigned index : seq(registers.getNumVirtRegs())) {
      Register from = Register::index2VirtReg(index);
      if (registers.hasAtMostUserInstrs(from, kMostUsers))
        continue;
      MachineInstr *source = registers.getVRegDef(from);
      for (MachineInstr *copy :
           to_vector(make_pointer_range(registers.use_instructions(from)))) {
        if (!copy->isFullCopy())
          continue;
        Register to = copy->getOperand(0).getReg();
        if (!to.isVirtual() ||
            registers.getRegClass(to) != registers.getRegClass(from))
          continue;
        if (source->isMoveImmediate()) {
          function.getSubtarget().getInstrInfo()->reMaterialize(
              *copy->getParent(), copy, to, 0, *source);
        } else {
          registers.clearKillFlags(to);
          registers.replaceRegWith(to, from);
        }
        copy->eraseFromParent();
      }
    }
    return true;
  }

  static inline char id = 0;
};
} // namespace

void tegula::codegen::forwardCopiesInPtx() {
  static RegisterTargetPassConfigCallback callback(
      [](TargetMachine &machine, PassManagerBase &, TargetPassConfig *config) {
        if (machine.getTargetTriple().isNVPTX())
          config->insertPass(&MachineSinkingLegacyID, new ForwardCopies);
      });
}
