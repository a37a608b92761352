// Where in the user's source an instruction comes from.

#include "Program.h"

#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace tegula::simulator {

const DILocation *findLocation(const Instruction *instruction) {
  // An instruction that LLVM merged from several lines has none of its own.
  for (const Instruction *at = instruction; at; at = at->getPrevNode())
    if (const DILocation *location = at->getDebugLoc();
        location && location->getLine())
      return location;
  return nullptr;
}

std::string describeLine(const DILocation &location) {
  SmallString<128> path = location.getFilename();
  if (!sys::path::is_absolute(path) && location.getDirectory() != ".") {
    path = location.getDirectory();
    sys::path::append(path, location.getFilename());
  }
  return formatv("{0}:{1}", path, location.getLine());
}

std::string describeAt(const Instruction *instruction,
                       std::string_view severity, std::string_view text) {
  auto describe = [](const DILocation *location) {
    return describeLine(*location) + ":" +
           std::to_string(location->getColumn());
  };
  const DILocation *location = findLocation(instruction);
  // Some functions of the language are written in it.
  while (location && location->getInlinedAt() &&
         StringRef(describeLine(*location)).contains("/tegula/language/"))
    location = location->getInlinedAt();
  std::string result =
      formatv("{0}: {1}: {2}",
              location ? describe(location)
                       : instruction->getFunction()->getName().str(),
              severity, text);
  while (location && (location = location->getInlinedAt()))
    result += "\n" + describe(location) + ": note: called from here";
  return result;
}

} // namespace tegula::simulator
