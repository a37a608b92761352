// Turns a kernel's LLVM IR into a program. A value becomes a list of registers:
// one per element of a vector or structure, and per 64 bits of a wide integer.

#ifndef TEGULA_SIMULATOR_TRANSLATOR_H
#define TEGULA_SIMULATOR_TRANSLATOR_H

#include "Builder.h"
#include "Loops.h"

#include "llvm/IR/Instructions.h"
#include "llvm/IR/Operator.h"

namespace tegula::simulator {

class Translator;

/// What differs between makers of GPUs.
class Vendor {
public:
  virtual ~Vendor() = default;
  virtual unsigned getLanes() const = 0;
  /// Whether `translateCall` stands in for a library function's own code.
  virtual bool emulates(const llvm::Function &function) const { return false; }
  /// May rewrite the kernel before it is translated.
  virtual void prepare(llvm::Function &kernel) const {}
  /// Translates inline assembly, and the calls that the core does not know.
  virtual Registers translateCall(Translator &translator,
                                  const llvm::CallInst &call) = 0;
  /// Adds the parameters that follow the plan's scalars.
  virtual void prepareLaunch(Launch &launch) const {}
};

class Translator : public Builder {
public:
  Translator(Program &program, llvm::Function &kernel, Vendor &vendor);
  void translate();

  Registers get(const llvm::Value *value);
  Register getScalar(const llvm::Value *value) { return get(value).front(); }
  Widths getWidths(llvm::Type *type) const;
  /// Of a scalar type, or of a vector's element.
  unsigned getWidth(llvm::Type *type) const;
  /// The full address of a scalar pointer in any address space.
  Register getAddress(const llvm::Value *pointer);
  /// Makes an address that the kernel may store or compute with.
  Register forgetArgument(Register address);

private:
  // Translator.cpp: values and control flow.
  void layOutVariables();
  void initialize(const llvm::Constant *constant, size_t offset);
  Registers getConstantValue(const llvm::Constant *constant);
  void bind(const llvm::Value *value, const Registers &registers);
  void bindParameters();
  void translateTerminator(const llvm::Instruction &terminator);
  void takeEdge(const llvm::BasicBlock *from, const llvm::BasicBlock *to,
                std::optional<Guard> condition = std::nullopt);
  Registers translateOperator(const llvm::Operator &op);
  Registers translateRearrangement(const llvm::Operator &op);

  // TranslateMemory.cpp
  Registers translateGetElementPtr(const llvm::GEPOperator &gep);
  Register translateAddressCast(Register pointer, llvm::Type *from,
                                llvm::Type *to);
  Registers translateMemoryAccess(const llvm::Instruction &instruction);
  Registers translateAlloca(const llvm::AllocaInst &alloca);
  void translateMemoryIntrinsic(const llvm::CallInst &call);

  // TranslateArithmetic.cpp
  Registers translateArithmetic(const llvm::Operator &op);
  std::optional<Registers> translateIntrinsic(const llvm::CallInst &call);

  llvm::Function &kernel;
  Vendor &vendor;
  const llvm::DataLayout &layout;
  std::optional<Loops> loops;
  llvm::DenseMap<const llvm::Value *, Registers> values;
  llvm::DenseMap<const llvm::BasicBlock *, Label> labels;
  /// Offsets into the data, or into shared memory.
  llvm::DenseMap<const llvm::GlobalVariable *, uint64_t> variables;
};

/// LLVM numbers these alike for every vendor.
Region getRegionOfSpace(unsigned addressSpace);

FloatFormat getFormat(llvm::Type *type);

/// What `atomicrmw` does to an element. `format` is for the float operations.
AtomicFunction getAtomicFunction(llvm::AtomicRMWInst::BinOp op, unsigned width,
                                 FloatFormat format);

} // namespace tegula::simulator

#endif
