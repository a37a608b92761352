// LLVM's errors as Python's.

#ifndef TEGULA_PYTHON_BINDINGS_ERRORS_H
#define TEGULA_PYTHON_BINDINGS_ERRORS_H

#include "Bindings.h"

#include "llvm/Support/Error.h"

namespace tegula::python {

/// Paths and messages need not be valid UTF-8.
inline py::object decode(std::string_view text) {
  return checked(
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

/// Raises `error` as the class `name` of tegula.errors.
inline void raiseIfFailed(llvm::Error error, const char *name) {
  if (!error)
    return;
  std::string message = llvm::toString(std::move(error));
  // What Ctrl-C stopped has not failed.
  if (!PyErr_Occurred() && PyErr_CheckSignals() == 0)
    py::set_error(py::module_::import("tegula.errors").attr(name),
                  decode(message));
  throw py::error_already_set();
}

auto unlocked(const auto &work) {
  Unlocked unlocked;
  return work();
}

template <typename T>
T unwrap(llvm::Expected<T> result, const char *errorName) {
  raiseIfFailed(result.takeError(), errorName);
  return std::move(*result);
}

} // namespace tegula::python

#endif
