// Appends steps to a program, and hands out its registers.

#ifndef TEGULA_SIMULATOR_BUILDER_H
#define TEGULA_SIMULATOR_BUILDER_H

#include "Floats.h"
#include "Machine.h"

#include <unordered_map>

namespace tegula::simulator {

inline uint64_t lowBits(unsigned width) {
  return llvm::maskTrailingOnes<uint64_t>(width);
}

/// The widths of the registers that hold one value.
using Widths = llvm::SmallVector<unsigned, 4>;

/// Takes the old value and two operands, and gives the new value.
using AtomicFunction = std::function<uint64_t(uint64_t, uint64_t, uint64_t)>;

/// A vector in memory. Its elements are 1, 2, 4 or 8 bytes each.
struct MemoryOperand {
  Register address;
  unsigned elementBytes;
  unsigned alignment;
  Ordering ordering;
};

class Builder {
public:
  explicit Builder(Program &program) : program(program) {}

  /// Steps now belong to `instruction`. Frees the last one's scratch registers.
  void startSite(const llvm::Instruction &instruction);
  [[noreturn]] void refuse(const llvm::Twine &what) const;

  /// It lives until the next site, and for as long as it is retained.
  Register newRegister();
  Registers newRegisters(size_t count);
  void retain(llvm::ArrayRef<Register> registers);
  void release(llvm::ArrayRef<Register> registers);
  Register constant(uint64_t value);
  std::optional<uint64_t> getConstant(Register reg) const;

  Label newLabel();
  void place(Label label);

  void emit(std::function<void(Warp &)> run);
  /// Waits until the lanes in `members`, by default all, are at this point.
  void converge(std::optional<Register> members = std::nullopt);
  /// For a matrix instruction, which fails if a lane is missing.
  void convergeWholeWarp();

  /// Sets `result` to `function(operands...)` in each lane.
  template <typename Function, typename... Operands>
  void assign(Register result, Function function, Operands... operands) {
    emit([=](Warp &warp) {
      [&](uint64_t *out, const auto *...in) {
        if (warp.active == warp.allLanes)
          for (unsigned lane = 0, end = warp.width; lane < end; ++lane)
            out[lane] = function(in[lane]...);
        else
          for (unsigned lane : warp.lanes())
            out[lane] = function(in[lane]...);
      }(warp[result], warp[operands]...);
    });
  }
  template <typename Function, typename... Operands>
  Register compute(Function function, Operands... operands) {
    Register result = newRegister();
    assign(result, function, operands...);
    return result;
  }
  /// For what depends on more than the lane's own operands.
  Register computeWith(std::function<uint64_t(Warp &, unsigned lane)> function);
  Register computeFloat(FloatOperation operation,
                        llvm::ArrayRef<Register> operands);
  /// Returns `result`, a new register that the last step computed from
  /// `operands`. If NaNs are checked, it gets their origin.
  Register traceNans(Register result, FloatFormat format, Registers operands,
                     FloatFormat operandFormat);
  Register truncate(Register value, unsigned width);
  Register signExtend(Register value, unsigned from, unsigned to = 64);
  Register select(Register condition, Register ifTrue, Register ifFalse);
  /// Cuts the same bits into other pieces. Bits past the end are zero.
  Registers repack(llvm::ArrayRef<Register> pieces, const Widths &from,
                   const Widths &to);
  Register toAddress(Region region, Register offset);

  Registers load(MemoryOperand memory, unsigned elements);
  void store(MemoryOperand memory, Registers values);
  Register update(MemoryOperand memory, AtomicFunction function, Register first,
                  Register second);
  /// An atomic on a vector is atomic only element by element.
  Registers updateEach(MemoryOperand memory, const AtomicFunction &function,
                       llvm::ArrayRef<Register> operands);

  Program &program;
  /// Applies to the steps that are emitted while it is set.
  std::optional<Guard> guard;

private:
  void noteOrdering(Ordering ordering) {
    program.isOrderSensitive |= ordering.atomicity != Access::Atomicity::None;
  }

  std::vector<unsigned> useCounts;
  std::vector<Register> freeRegisters;
  std::vector<Register> scratch;
  std::unordered_map<uint64_t, Register> constants;
  std::unordered_map<Register, uint64_t> constantValues;
};

} // namespace tegula::simulator

#endif
