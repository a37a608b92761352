// One statement of inline PTX. Each operand gives the text that stands for it.

#ifndef TEGULA_TARGET_NVIDIA_ASSEMBLY_H
#define TEGULA_TARGET_NVIDIA_ASSEMBLY_H

#include "tegula/Target/InstructionSet.h"

#include "llvm/Support/FormatVariadic.h"

namespace tegula::nvidia {

class Assembly {
public:
  explicit Assembly(llvm::IRBuilderBase &ir) : ir(ir) {}

  std::string in(llvm::Value *value);
  std::string out(llvm::Type *type);
  std::string inOut(llvm::Value *value);
  // Lists in braces.
  std::string in(ValueList values);
  std::string out(llvm::Type *type, unsigned count);
  std::string inOut(ValueList values);
  /// The prefix that makes an instruction depend on `condition`, if not null.
  std::string when(llvm::Value *condition);

  enum Kind : uint8_t {
    Pure,
    /// Pure, but all lanes of a warp run it together.
    Collective,
    Ordered,
  };
  /// Gives the outputs, in the order in which they were named.
  template <typename... Parts>
  Values emit(Kind kind, const char *format, Parts &&...parts) {
    return emitText(kind,
                    llvm::formatv(format, std::forward<Parts>(parts)...).str());
  }

private:
  Values emitText(Kind kind, llvm::StringRef text);

  llvm::IRBuilderBase &ir;
  llvm::SmallVector<llvm::Type *> outputs;
  Values inputs;
  llvm::SmallVector<std::string> inputConstraints;
};

/// The suffixes of an access that moves these words.
std::string spellWords(ValueList words);
/// As PTX spells it; `f32` as an operand of a product is `tf32`.
llvm::StringRef spellType(mlir::Type type, bool isOperand = false);

} // namespace tegula::nvidia

#endif
