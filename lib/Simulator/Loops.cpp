#include "Loops.h"

using namespace llvm;
using namespace tegula::simulator;

/// All that the loop's branches and accesses depend on, within it.
static SetVector<const Instruction *> findSteering(const Loop &loop) {
  SetVector<const Instruction *> found;
  for (const BasicBlock *block : loop.blocks())
    for (const Instruction &instruction : *block)
      if (instruction.isTerminator() || instruction.mayHaveSideEffects() ||
          instruction.mayReadFromMemory())
        found.insert(&instruction);
  for (size_t next = 0; next < found.size(); ++next)
    for (const Value *operand : found[next]->operand_values())
      if (auto *source = dyn_cast<Instruction>(operand);
          source && loop.contains(source))
        found.insert(source);
  return found;
}

Loops::Loops(Function &kernel) : loops(DominatorTree(kernel)) {
  for (const Loop *loop : loops.getLoopsInPreorder()) {
    SetVector<const Instruction *> steering = findSteering(*loop);
    for (const PHINode &phi : loop->getHeader()->phis())
      if (!steering.contains(&phi))
        idle.insert(&phi);
  }
}

const Loop *Loops::findRepeated(const BasicBlock *from,
                                const BasicBlock *to) const {
  const Loop *loop = loops.getLoopFor(to);
  return loop && loop->getHeader() == to && loop->contains(from) ? loop
                                                                 : nullptr;
}

SmallVector<const Loop *> Loops::findLeft(const BasicBlock *from,
                                          const BasicBlock *to) const {
  SmallVector<const Loop *> left;
  for (const Loop *loop = loops.getLoopFor(from); loop && !loop->contains(to);
       loop = loop->getParentLoop())
    left.push_back(loop);
  return left;
}

void Cycles::noteIteration(Warp &warp, const Loop *loop,
                           ArrayRef<Register> steering) {
  hash_code state{0};
  for (Register reg : steering)
    state = hash_combine(state, ArrayRef<uint64_t>(warp[reg], warp.width));
  Search fresh = {loop, warp.launch.world.memoryChanges, warp.active, state};
  Search *search =
      find_if(searches, [&](const Search &each) { return each.loop == loop; });
  if (search == searches.end())
    searches.push_back(fresh);
  else if (search->memoryChanges != fresh.memoryChanges ||
           search->lanes != fresh.lanes)
    *search = fresh;
  else if (search->saved == state)
    search->hasFound = true;
  else if (has_single_bit(++search->count))
    search->saved = state;
}

void Cycles::noteLeaving(ArrayRef<const Loop *> left) {
  erase_if(searches,
           [&](const Search &each) { return is_contained(left, each.loop); });
}

bool Cycles::isCaught(const Warp &warp) const {
  return any_of(searches, [&](const Search &each) {
    return each.hasFound && !(warp.active & ~each.lanes) &&
           each.memoryChanges == warp.launch.world.memoryChanges;
  });
}
