// Translates PTX, following the PTX ISA manual. NVVM's intrinsics are respelt
// as PTX first, so each instruction's meaning is stated once.

#ifndef TEGULA_NVIDIA_PTX_H
#define TEGULA_NVIDIA_PTX_H

#include "PtxParser.h"
#include "Translator.h"

namespace tegula::simulator::nvidia {

constexpr unsigned kLanes = 32;

struct PtxType {
  enum class Kind : uint8_t { Bits, Unsigned, Signed, Float };
  Kind kind;
  /// Of the whole, and of one element: 32 and 16 for `f16x2`.
  unsigned width;
  unsigned elementWidth = width;
  FloatFormat format = {};

  static std::optional<PtxType> parse(llvm::StringRef name);
  bool isSigned() const { return kind == Kind::Signed; }
  bool isFloat() const { return kind == Kind::Float; }
  Widths getElements() const {
    return Widths(width / elementWidth, elementWidth);
  }
};

constexpr PtxType kPredicate{PtxType::Kind::Bits, 1},
    kB32{PtxType::Kind::Bits, 32}, kB64{PtxType::Kind::Bits, 64};

/// The variables and labels of one piece of inline PTX.
struct PtxFrame {
  struct Variable {
    Register value;
    unsigned width;
  };
  std::vector<Variable> variables;
  /// With labels, a variable keeps its register. Without, a write renames it.
  std::vector<Label> labels;
  std::optional<Register> carry;
};

/// One instruction, as the function that translates it sees it. A modifier that
/// this function never asks about gets the instruction refused.
class Ptx {
public:
  Ptx(Builder &builder, PtxFrame &frame, const PtxStatement &statement);
  void translate();
  [[noreturn]] void refuse() const;

  /// Whether the opcode starts with these dotted words.
  bool is(llvm::StringRef words);
  bool has(llvm::StringRef modifier);
  /// The index of the choice that is present.
  std::optional<unsigned> choose(llvm::ArrayRef<llvm::StringRef> choices);
  /// The first modifier that starts with `prefix`.
  std::optional<llvm::StringRef> find(llvm::StringRef prefix);
  /// For modifiers that do not change what is simulated.
  void ignore(llvm::ArrayRef<llvm::StringRef> prefixes);
  PtxType getType(unsigned index = 0) const;
  bool hasFloatType() const { return !types.empty() && types[0].isFloat(); }

  size_t size() const { return statement.operands.size(); }
  const PtxOperand &operator[](unsigned index) const;
  Register read(const PtxOperand &operand, PtxType type);
  Register read(unsigned index, PtxType type = kB32) {
    return read((*this)[index], type);
  }
  /// An operand that is no list counts as a list of one.
  Registers readList(const PtxOperand &operand, PtxType type);
  Registers readList(unsigned index, PtxType type = kB32) {
    return readList((*this)[index], type);
  }
  int64_t readConstant(unsigned index);
  Register readAddress(unsigned index, Region region);
  void write(const PtxOperand &operand, Register value, PtxType type);
  void write(unsigned index, Register value, PtxType type = kB32) {
    write((*this)[index], value, type);
  }
  void writeList(unsigned index, llvm::ArrayRef<Register> values,
                 PtxType type = kB32);

  Builder &builder;
  PtxFrame &frame;

private:
  bool translateControl();

  const PtxStatement &statement;
  llvm::SmallVector<llvm::StringRef, 8> words;
  uint64_t understood = 0;
  llvm::SmallVector<PtxType, 4> types;
};

/// Translates a call as `text`, whose operands `constraints` describes as for
/// inline assembly.
Registers translatePtx(Translator &translator, const llvm::CallInst &call,
                       llvm::StringRef text, llvm::StringRef constraints);

std::optional<Register> readSpecialRegister(Builder &builder,
                                            llvm::StringRef name);

/// The state space that the instruction names. Global addresses are generic.
Region getRegion(Ptx &ptx);
/// The operation that an atomic or a reduction names.
AtomicFunction getAtomicOperation(Ptx &ptx);

// The families of instructions. Each says whether it knows this one.

bool translateAccess(Ptx &ptx);
bool translateAsyncCopy(Ptx &ptx);
bool translateFloatArithmetic(Ptx &ptx);
bool translateIntegerArithmetic(Ptx &ptx);
bool translateLaunchControl(Ptx &ptx);
bool translateMatrix(Ptx &ptx);
bool translateMbarrier(Ptx &ptx);
bool translateSynchronization(Ptx &ptx);
bool translateTcgen05(Ptx &ptx);
bool translateWarpCollective(Ptx &ptx);
bool translateWgmma(Ptx &ptx);

} // namespace tegula::simulator::nvidia

#endif
