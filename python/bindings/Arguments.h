// Splits a launch's Python arguments into what decides the kernel's tile IR,
// and the values that the kernel receives.
//
// Each argument gives an entry of the launch's key:
//
//   a run-time scalar   the name of its type, such as "i32"
//   an array            its `dtype`
//   a tuple             ("tuple", its class, an entry per element...)
//   a descriptor        ("descriptor", dtype, padding, whether it rounds,
//                       block extents...)
//   a constant          itself if it is an int or None, else (its class, ...),
//                       so that 1, 1.0 and True differ

#ifndef TEGULA_PYTHON_BINDINGS_ARGUMENTS_H
#define TEGULA_PYTHON_BINDINGS_ARGUMENTS_H

#include "Bindings.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace tegula::python {

template <size_t Size>
struct Literal {
  consteval Literal(const char (&literal)[Size]) {
    std::copy_n(literal, Size, text);
  }
  char text[Size];
};

/// A Python string that lives as long as the process.
template <Literal Text>
py::handle operator""_interned() {
  static PyObject *string = PyUnicode_InternFromString(Text.text);
  return string;
}

/// The one string that is equal to `name` and interned.
inline py::object intern(py::handle name) {
  PyObject *string = name.inc_ref().ptr();
  PyUnicode_InternInPlace(&string);
  return py::reinterpret_steal<py::object>(string);
}

py::tuple makeTuple(const auto &items) {
  py::tuple tuple(items.size());
  for (size_t i = 0; i < items.size(); ++i)
    PyTuple_SET_ITEM(tuple.ptr(), i, items[i].inc_ref().ptr());
  return tuple;
}

struct ScalarType;

/// A parameter of a kernel, or an option of its launch.
struct Slot {
  std::string name;
  bool isConstexpr = true;
  /// Whether the integer 1 becomes a constant.
  bool specializes = true;
  /// From an annotation.
  const ScalarType *type = nullptr;
  /// The name, interned.
  py::object key;
};

/// Null if there is none of that name. Any pointer is an "address".
const ScalarType *findScalarType(std::string_view name);

/// What to do with the objects of a class. `classify` in arguments.py decides.
enum class ArgumentKind : uint8_t {
  PlainTensor,
  Tensor,
  Array,
  Tuple,
  Descriptor,
  Constexpr,
  Constant,
  /// One of NumPy's floats.
  Number,
  Foreign
};

class ArgumentReader {
public:
  struct Pointer {
    /// Its place among `values.arguments`.
    unsigned index;
    const Slot *slot;
    py::object array;
    Storage storage;
  };

  /// Reuses the memory of an earlier launch's values.
  explicit ArgumentReader(LaunchValues spare) : values(std::move(spare)) {
    values.arguments.clear();
    values.storages.clear();
  }

  /// Appends the argument's run-time values, and returns its entry.
  py::object read(py::handle argument, const Slot &slot);

  LaunchValues values;
  llvm::SmallVector<Pointer, 16> pointers;
  /// The GPU of the arrays, if all are torch tensors on the same one.
  std::optional<int> getCommonDevice() const;

private:
  py::object readValue(py::handle argument);
  py::object readConstant(py::handle argument);
  py::object readNumber(py::handle number);
  py::object readScalar(py::handle number, const ScalarType &type);
  py::object addTensor(py::handle tensor, bool isPlain);
  void addPointer(py::handle array, int64_t address, Storage storage,
                  int device);
  py::object readDescriptor(py::handle descriptor);
  [[noreturn]] void fail(PyObject *errorClass,
                         const std::string &problem) const;

  const Slot *slot = nullptr;
  int device = -1;
  bool devicesDiffer = false;
};

/// Takes anything with an `__index__`.
int64_t toInteger(py::handle number);

py::object getAttribute(py::handle object, py::handle name);

/// The `dtype` of an array. For anything else it is null.
py::object findElementType(py::handle object);

/// The arguments of a launch. The last of `values` are those of `names`.
struct Call {
  size_t getNumPositional() const { return values.size() - names.size(); }

  py::handle grid;
  llvm::ArrayRef<PyObject *> values, names;
};

/// Launches through a `Dispatcher`.
py::object dispatch(py::handle dispatcher, const Call &call);

/// A Python function of a grid and any arguments, which calls `Launch` with
/// `self` and those. It is a plain vectorcall, since pybind11's own would take
/// longer than the launch.
template <auto Launch>
py::object bindLaunch(py::handle self) {
  auto call = [](PyObject *self, PyObject *const *arguments, Py_ssize_t count,
                 PyObject *keywords) -> PyObject * {
    try {
      if (count == 0)
        throw py::type_error("a launch needs a grid");
      llvm::ArrayRef<PyObject *> names;
      if (keywords)
        names = {PySequence_Fast_ITEMS(keywords), size_t(Py_SIZE(keywords))};
      return Launch(self, {arguments[0],
                           {arguments + 1, count - 1 + names.size()},
                           names})
          .release()
          .ptr();
    } catch (py::error_already_set &error) {
      error.restore();
    } catch (const std::exception &) {
      py::detail::try_translate_exceptions();
    }
    return nullptr;
  };
  static PyMethodDef method = {
      "launch",
      reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(+call)),
      METH_FASTCALL | METH_KEYWORDS};
  return checked(PyCFunction_New(&method, self.ptr()));
}

} // namespace tegula::python

#endif
