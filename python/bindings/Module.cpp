#include "Bindings.h"

#include <condition_variable>
#include <link.h>
#include <span>
#include <sys/random.h>

using namespace tegula::python;

// LLVM's only call to a glibc newer than 2.34. With this, the module also loads
// on Ubuntu 22.04.
extern "C" uint32_t arc4random() noexcept {
  uint32_t value = 0;
  std::ignore = getrandom(&value, sizeof(value), 0);
  return value;
}
__asm__(".hidden arc4random");

// Likewise its only call to a libstdc++ newer than that of GCC 11, as on
// RHEL 9.
void std::condition_variable::wait(std::unique_lock<std::mutex> &lock) {
  pthread_cond_wait(native_handle(), lock.mutex()->native_handle());
}
__asm__(".hidden _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");

/// The linker puts this at the start of the module.
extern "C" const ElfW(Ehdr) moduleHeader __asm__("__ehdr_start");

/// The module's ELF notes, which hold the linker's hash of all its code.
static std::string readBuildId() {
  const auto *base = reinterpret_cast<const char *>(&moduleHeader);
  const auto *first =
      reinterpret_cast<const ElfW(Phdr) *>(base + moduleHeader.e_phoff);
  std::string notes;
  for (const auto &segment : std::span(first, moduleHeader.e_phnum))
    if (segment.p_type == PT_NOTE)
      notes.append(base + segment.p_vaddr, segment.p_filesz);
  return notes;
}

PYBIND11_MODULE(_native, module) {
  module.attr("BUILD_ID") = py::bytes(readBuildId());
  bindRuntime(module);
  bindCompiler(module);
  bindPrediction(module);
  bindSimulator(module);
  bindDispatcher(module);
  bindTuning(module);
  bindDLPack(module);
}
