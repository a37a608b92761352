// Reads torch's tensors, which takes most of a launch's time on the host.

#ifndef TEGULA_PYTHON_BINDINGS_TENSORS_H
#define TEGULA_PYTHON_BINDINGS_TENSORS_H

#include "Bindings.h"

namespace tegula::python {

struct TensorFacts {
  int64_t address = 0;
  /// Unknown, unless it came for free.
  Storage storage;
  /// The GPU. Negative if it is elsewhere, or if Python must look at it.
  int device = -1;
  py::object elementType;
};

/// The tensor's class must be kept alive. `isPlain` says that it adds nothing
/// to torch's own behaviour.
TensorFacts readTensor(py::handle tensor, bool isPlain);
py::object readElementType(py::handle tensor, bool isPlain);

/// The allocation that holds the tensor, by way of Python.
Storage readStorage(py::handle tensor);

} // namespace tegula::python

#endif
