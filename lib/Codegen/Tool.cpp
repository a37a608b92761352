// Runs a vendor's program that turns one file into another.

#include "Stages.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

using namespace llvm;
using namespace tegula::codegen;

static Error writeFile(const std::string &path, StringRef contents) {
  std::error_code code;
  raw_fd_ostream stream(path, code);
  if (!code) {
    stream << contents;
    stream.close();
    code = stream.error();
    stream.clear_error();
  }
  return code ? createFileError(path, code) : Error::success();
}

static std::string readFile(const std::string &path) {
  ErrorOr<std::unique_ptr<MemoryBuffer>> buffer = MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

Expected<Binary> tegula::codegen::runTool(ArrayRef<StringRef> command,
                                          StringRef inputName,
                                          StringRef contents) {
  // LLVM's own function would replace each `%` in the path.
  SmallString<128> parent;
  sys::path::system_temp_directory(/*ErasedOnReboot=*/true, parent);
  std::string folder = (parent + "/tegula-XXXXXX").str();
  if (!mkdtemp(folder.data()))
    return createStringError("there is no temporary folder for " + command[0] +
                             ": " + errnoAsErrorCode().message() +
                             "\nhelp: set TMPDIR");
  scope_exit removeFolder(
      [&] { std::ignore = sys::fs::remove_directories(folder); });
  std::string input = folder + "/" + inputName.str();
  std::string output = folder + "/binary";
  std::string log = folder + "/log";
  if (Error error = writeFile(input, contents))
    return error;

  SmallVector<StringRef> arguments(command);
  arguments.append({input, "-o", output});
  std::string problem;
  int status =
      sys::ExecuteAndWait(command[0], arguments, /*Env=*/std::nullopt,
                          /*Redirects=*/{StringRef(), log, log},
                          /*SecondsToWait=*/0, /*MemoryLimit=*/0, &problem);
  Binary binary = {.bytes = readFile(output), .log = readFile(log)};
  if (status != 0 || binary.bytes.empty())
    return createStringError(command[0] + " failed: " + problem + "\n" +
                             binary.log);
  return binary;
}

unsigned tegula::codegen::findLargest(StringRef text, StringRef pattern) {
  Regex regex(pattern);
  unsigned largest = 0;
  SmallVector<StringRef> groups;
  for (StringRef line : split(text, '\n'))
    if (unsigned value = 0;
        regex.match(line, &groups) && to_integer(groups[1], value))
      largest = std::max(largest, value);
  return largest;
}
