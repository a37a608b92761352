// The form in which the simulator runs a kernel: a list of steps, each of which
// acts on all active lanes of a warp at once.

#ifndef TEGULA_SIMULATOR_PROGRAM_H
#define TEGULA_SIMULATOR_PROGRAM_H

#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace llvm {
class DILocation;
class Function;
class Instruction;
} // namespace llvm

namespace tegula::simulator {

class Warp;

using LaneMask = uint64_t;
constexpr unsigned kMaxLanes = 64;

/// Holds 64 bits for each lane. A narrower value is zero-extended.
enum class Register : uint32_t {};
using Registers = llvm::SmallVector<Register, 4>;

/// An index into `Program::labels`.
enum class Label : uint32_t {};

/// An index into `Program::sites`.
using SiteId = uint32_t;

/// An instruction of the kernel's IR.
struct Site {
  const llvm::Instruction *instruction;
  /// Whether one lane's operands can reach another lane's result.
  bool crossesLanes = false;
};

/// Limits a step to the lanes whose predicate has the given value.
struct Guard {
  Register predicate;
  bool value = true;
};

struct Step {
  std::function<void(Warp &)> run;
  SiteId site;
  std::optional<Guard> guard;
  /// Whether it only serves the check for NaNs.
  bool tracesNans = false;
};

struct Program {
  unsigned lanes = 0;
  unsigned registers = 0;
  std::vector<Step> steps;
  std::vector<uint32_t> labels;
  std::vector<Site> sites;
  std::vector<std::pair<Register, uint64_t>> constants;
  /// The module's variables, as a launch finds them.
  std::vector<std::byte> data;
  /// What one thread's allocas take.
  unsigned localBytes = 0;
  /// Where dynamic shared memory starts, after the static variables.
  unsigned staticSharedBytes = 0;
  /// Whether the order of its programs can show, as with atomics and prints.
  bool isOrderSensitive = false;
};

/// Ends a translation or a launch. The public entry points turn it into an
/// `llvm::Error`; no frame of LLVM's lies between them and a `throw`.
struct Fault {
  std::string message;
};

/// Null if the module has no line table.
const llvm::DILocation *findLocation(const llvm::Instruction *instruction);
/// "file:line".
std::string describeLine(const llvm::DILocation &location);
/// "file:line:column: severity: text", then a note for each inlined call.
std::string describeAt(const llvm::Instruction *instruction,
                       std::string_view severity, std::string_view text);

} // namespace tegula::simulator

#endif
