// The state of the walk that lowers a kernel. A tile is the list of elements
// that one thread holds, a scalar a list of one, and a buffer its address.

#ifndef TEGULA_LOWERING_EMITTER_H
#define TEGULA_LOWERING_EMITTER_H

#include "tegula/Analysis/Settings.h"
#include "tegula/Target/InstructionSet.h"

#include "llvm/IR/DIBuilder.h"

namespace tegula::lowering {

/// The warps that run the code at hand.
struct Role {
  /// Of the role's barrier; zero if the role is the whole block.
  unsigned id = 0;
  unsigned warps;
  /// What a thread may use.
  unsigned registers;
  /// Counted from the role's first.
  llvm::Value *thread, *warp;
  /// Whether one thread of its one warp does all.
  bool isOneThread = false;
};

/// What `allocate_columns` has set up.
struct Columns {
  /// Null if the role has no tensor memory.
  llvm::Value *address = nullptr;
  unsigned count;
  /// For each await and then each hand-over, its mbarrier and the variable that
  /// holds its parity.
  Values barriers, phases;
  unsigned awaits, nextAwait = 0;
  /// Whether two warps may use one lane, and two blocks multiply as one.
  bool sharesLanes, isPaired;
};

class Emitter {
public:
  Emitter(const Settings &settings, llvm::Module &module, LaunchPlan &plan);

  /// Lowers all but the terminator, and gives that.
  mlir::Operation *emitBlock(mlir::Block &block);
  void setLocation(mlir::Location loc);

  Values get(mlir::Value value) const { return values.lookup(value); }
  llvm::Value *getScalar(mlir::Value value) const { return get(value).front(); }
  void set(mlir::Value value, ValueList elements) {
    values[value] = Values(elements);
  }
  /// Of one element.
  llvm::Type *getType(mlir::Type type);
  /// Every thread holds a copy of a scalar.
  RegisterLayout getLayout(mlir::Value value) const;

  /// The XOR of the images of the bits that are set in an `i32`.
  llvm::Value *apply(llvm::ArrayRef<Index> images, llvm::Value *bits);
  /// The index of the element in this thread's register 0.
  llvm::Value *getFirstElement(const RegisterLayout &layout) {
    return apply(layout.getThreadBases(), role.thread);
  }
  llvm::Value *hasBit(llvm::Value *number, Index bit) {
    return ir.CreateIsNotNull(ir.CreateAnd(number, bit));
  }
  /// True in one of the threads that hold the same elements; null if in all.
  llvm::Value *isFirstHolder(const RegisterLayout &layout);
  /// Null stands for true.
  llvm::Value *both(llvm::Value *a, llvm::Value *b);
  /// Applies a cross-lane instruction on 32-bit words to any elements.
  Values mapWords(ValueList elements,
                  llvm::function_ref<llvm::Value *(llvm::Value *)> move);

  llvm::Value *getShared(unsigned offset);
  llvm::Value *offsetBy(llvm::Value *pointer, int64_t bytes);
  llvm::Value *createVariable(llvm::Value *initial);
  llvm::BasicBlock *createBlock();
  /// Emits code that runs only if `condition`, which may be null, is true.
  void when(llvm::Value *condition, llvm::function_ref<void()> emit);
  llvm::Value *call(llvm::StringRef symbol, llvm::Type *result,
                    ValueList arguments, bool isPure);
  /// Calls one of the markers, if the code is for the simulator.
  void tellSimulator(llvm::StringRef marker, ValueList arguments);
  void syncRole();

  const Settings &settings;
  const Chip &chip;
  /// The blocks that run one program.
  const unsigned spread;
  llvm::Module &module;
  LaunchPlan &plan;
  llvm::IRBuilder<> ir;
  std::unique_ptr<InstructionSet> isa;
  llvm::DIBuilder debug;
  llvm::Function *function = nullptr;
  Role role = {};
  /// In a gang, the number of this warp's program within it; else null.
  llvm::Value *member = nullptr;
  /// Ends the code that a spread program's blocks run before they first meet.
  llvm::Instruction *beforeMeeting = nullptr;
  /// The kernel's parameter for each launch value and window.
  llvm::DenseMap<mlir::Operation *, unsigned> parameters;
  /// The registers in which a product in flight has left operands.
  llvm::DenseMap<mlir::Value, Values> heldWords;
  Columns columns = {};
  bool hasFailed = false;

private:
  llvm::DILocation *translate(mlir::Location loc);

  llvm::DenseMap<mlir::Value, Values> values;
  llvm::DenseMap<mlir::Location, llvm::DILocation *> locations;
  llvm::DenseMap<mlir::Attribute, llvm::DISubprogram *> files;
};

/// The elements at `first` and at every XOR of `bits` with it, in that order.
llvm::SmallVector<Index> span(llvm::ArrayRef<Index> bits, Index first = 0);
/// What a thread holds of those elements.
Values take(ValueList tile, const RegisterLayout &layout,
            llvm::ArrayRef<Index> elements);
void put(Values &tile, const RegisterLayout &layout,
         llvm::ArrayRef<Index> elements, ValueList values);

} // namespace tegula::lowering

#endif
