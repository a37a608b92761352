// The syntax of inline PTX. Scopes end here: names become numbers.

#ifndef TEGULA_NVIDIA_PTXPARSER_H
#define TEGULA_NVIDIA_PTXPARSER_H

#include "llvm/Support/Error.h"

#include <optional>
#include <vector>

namespace tegula::simulator::nvidia {

struct PtxOperand {
  enum class Kind : uint8_t {
    /// `value` numbers it. The operands of the LLVM call come first.
    Variable,
    Label,
    /// A name that the text does not declare, such as `%tid.x` or `_`.
    Special,
    Integer,
    /// `value` holds the bits of a double, or those of a float.
    Double,
    Float,
    /// These have `items`: `{a, b}` or `a|b`, then `[a, b]`, then `a + b`.
    /// A variable of 128 bits is the list of its halves.
    List,
    Address,
    Sum,
  };
  Kind kind;
  uint64_t value = 0;
  std::string name;
  std::vector<PtxOperand> items;
  /// For a predicate.
  bool isNegated = false;
};

/// One without an opcode places the label that is its operand.
struct PtxStatement {
  std::string opcode;
  std::vector<PtxOperand> operands;
  std::optional<PtxOperand> guard;
};

struct PtxText {
  std::vector<PtxStatement> statements;
  /// The type of each variable that `.reg` declares.
  std::vector<std::string> declarations;
  unsigned labels = 0;
};

/// `text` refers to its `callOperands` as `$0`, `$1` and so on.
llvm::Expected<PtxText> parsePtx(llvm::StringRef text, unsigned callOperands);

} // namespace tegula::simulator::nvidia

#endif
