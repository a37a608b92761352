// Tells a loop that gets somewhere from one that only spins.

#ifndef TEGULA_SIMULATOR_LOOPS_H
#define TEGULA_SIMULATOR_LOOPS_H

#include "Machine.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"

namespace tegula::simulator {

class Loops {
public:
  explicit Loops(llvm::Function &kernel);

  /// Whether a phi's value can change what its loop does. A count of tries that
  /// is read only afterwards cannot.
  bool steers(const llvm::PHINode &phi) const { return !idle.contains(&phi); }
  /// The loop that an edge takes round again, or null.
  const llvm::Loop *findRepeated(const llvm::BasicBlock *from,
                                 const llvm::BasicBlock *to) const;
  llvm::SmallVector<const llvm::Loop *>
  findLeft(const llvm::BasicBlock *from, const llvm::BasicBlock *to) const;

private:
  llvm::LoopInfo loops;
  llvm::DenseSet<const llvm::PHINode *> idle;
};

/// Notices when a polling warp has come back to a state of a loop, with memory
/// as it was. It will go round for ever, whatever its inner loops count.
class Cycles : public Unit {
public:
  void noteIteration(Warp &warp, const llvm::Loop *loop,
                     llvm::ArrayRef<Register> steering);
  void noteLeaving(llvm::ArrayRef<const llvm::Loop *> left);
  bool isCaught(const Warp &warp) const;

private:
  /// By Brent's method: `saved` is renewed whenever `count` has doubled.
  struct Search {
    const llvm::Loop *loop;
    uint64_t memoryChanges;
    LaneMask lanes;
    llvm::hash_code saved;
    uint64_t count = 0;
    bool hasFound = false;
  };
  llvm::SmallVector<Search, 2> searches;
};

} // namespace tegula::simulator

#endif
