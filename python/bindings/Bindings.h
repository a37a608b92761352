// The parts of `tegula._native`. python/tegula/_native.pyi lists what they
// bind.

#ifndef TEGULA_PYTHON_BINDINGS_BINDINGS_H
#define TEGULA_PYTHON_BINDINGS_BINDINGS_H

#include "tegula/Runtime/Kernel.h"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

namespace tegula::python {

namespace py = pybind11;

/// Lets other threads run Python for as long as it lives.
class Unlocked {
public:
  Unlocked() : state(PyEval_SaveThread()) {}
  Unlocked(const Unlocked &) = delete;
  ~Unlocked() { lock(); }

  /// Whether Ctrl-C has been pressed, which leaves its error set.
  bool isInterrupted() {
    lock();
    bool found = PyErr_Occurred() || PyErr_CheckSignals() != 0;
    PyEval_SaveThread();
    return found;
  }

private:
  /// At exit, Python unwinds a daemon thread here, which would abort.
  void lock() noexcept {
    try {
      PyEval_RestoreThread(state);
    } catch (...) {
      while (true)
        pause();
    }
  }

  PyThreadState *state;
};

/// A kernel, with the way that it was asked to be launched.
struct Variant : runtime::Kernel {
  Variant(LaunchPlan plan, std::string binary, runtime::LaunchOptions options)
      : Kernel(std::move(plan), std::move(binary)), options(options) {}

  /// Lets other threads run meanwhile: the driver blocks if its queue is full.
  void launchOn(runtime::Device &device, const LaunchValues &values,
                py::handle stream);

  runtime::LaunchOptions options;
};

/// A kernel that has this many variants stops looking for faster ones.
constexpr size_t kMaxVariants = 16;

/// Takes over a new reference from Python's C API, or throws its error.
inline py::object checked(PyObject *result) {
  if (!result)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

void bindCompiler(py::module_ &module);
void bindDispatcher(py::module_ &module);
void bindDLPack(py::module_ &module);
void bindPrediction(py::module_ &module);
void bindRuntime(py::module_ &module);
void bindSimulator(py::module_ &module);
void bindTuning(py::module_ &module);

} // namespace tegula::python

#endif
