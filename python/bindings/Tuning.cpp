// `kernel[grid](...)` under `@tegula.autotune`, once a configuration has been
// chosen. It reads the autotuner's lists and dictionaries anew each time, since
// programs edit them as they go.

#include "Arguments.h"

#include "llvm/ADT/STLExtras.h"

using namespace tegula::python;

/// Null for what has no `dtype`.
static py::handle findTypeName(py::handle argument) {
  PyObject *object = argument.ptr();
  if (object == Py_None || PyLong_Check(object) || PyFloat_CheckExact(object))
    return {};
  py::object dtype = findElementType(argument);
  if (!dtype)
    return {};
  static PyObject *names = PyDict_New();
  static std::pair<py::handle, py::handle> last;
  if (dtype.is(last.first))
    return last.second;
  PyObject *name = PyDict_GetItem(names, dtype.ptr());
  if (!name)
    name = PyDict_SetDefault(names, dtype.ptr(), py::str(dtype).ptr());
  if (!name)
    throw py::error_already_set();
  std::exchange(last, {dtype.release(), name}).first.dec_ref();
  return name;
}

/// Of a list or a tuple.
static llvm::ArrayRef<PyObject *> getItems(py::handle items) {
  return {PySequence_Fast_ITEMS(items.ptr()), size_t(Py_SIZE(items.ptr()))};
}

namespace {

/// The tuple that `Autotuner._launch_directly` makes.
enum Field : uint8_t {
  Tuner,
  Parameters,
  Configs,
  Cache,
  Keys,
  Kernel,
  Dispatcher
};

/// A call to which keywords can be added. It interns all names, so that they
/// compare by identity.
class Keywords {
public:
  Keywords(const Call &call, llvm::ArrayRef<PyObject *> parameters)
      : grid(call.grid), values(call.values),
        positional(parameters.take_front(call.getNumPositional())) {
    for (PyObject *name : call.names)
      names.push_back(getInterned(name));
  }

  Call get() const { return {grid, values, names}; }

  /// Null if the call has no argument of this name.
  py::handle find(py::handle name) {
    PyObject *interned = getInterned(name);
    if (const auto *at = llvm::find(positional, interned);
        at != positional.end())
      return values[at - positional.begin()];
    auto *at = llvm::find(names, interned);
    return at == names.end() ? nullptr : values.end()[at - names.end()];
  }

  /// The caller keeps both alive. False if the name would be given twice.
  bool add(py::handle name, py::handle value) {
    if (find(name))
      return false;
    names.push_back(getInterned(name));
    values.push_back(value.ptr());
    return true;
  }

  py::handle keep(py::handle object) {
    return kept.emplace_back(py::reinterpret_borrow<py::object>(object));
  }

  py::object invoke(const py::object &function) const {
    py::tuple keywords = makeTuple(llvm::to_vector_of<py::handle>(names));
    return checked(PyObject_Vectorcall(function.ptr(), values.data(),
                                       get().getNumPositional(),
                                       keywords.ptr()));
  }

private:
  PyObject *getInterned(py::handle name) {
    if (PyUnicode_Check(name.ptr()) && PyUnicode_CHECK_INTERNED(name.ptr()))
      return name.ptr();
    return keep(intern(name)).ptr();
  }

  py::handle grid;
  llvm::SmallVector<PyObject *, 64> values, names;
  llvm::ArrayRef<PyObject *> positional;
  llvm::SmallVector<py::object, 32> kept;
};

} // namespace

/// The arguments named in `keys`, then the type of each array.
static py::tuple makeKey(py::handle keys, Keywords &call) {
  llvm::SmallVector<py::handle, 32> entries;
  for (PyObject *key : getItems(keys))
    if (py::handle value = call.find(key))
      entries.push_back(value);
  for (py::handle argument : call.get().values)
    if (py::handle name = findTypeName(argument))
      entries.push_back(name);
  return makeTuple(entries);
}

/// False if Python must see to the launch.
static bool addConfig(py::handle config, Keywords &call) {
  py::object summary = py::getattr(config, "_summary"_interned, py::none());
  if (summary.is_none() && py::hasattr(config, "_summarize"_interned))
    summary = config.attr("_summarize"_interned)();
  if (!PyTuple_CheckExact(summary.ptr()))
    return false;
  llvm::ArrayRef items = getItems(call.keep(summary));
  PyObject *name = nullptr, *value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(items[0], &at, &name, &value);)
    if (!call.add(call.keep(name), call.keep(value)))
      return false;
  for (size_t i = 1; i < items.size(); i += 2)
    if (!call.add(items[i], items[i + 1]))
      return false;
  return true;
}

static py::object launch(py::handle self, const Call &original) {
  llvm::ArrayRef fields = getItems(self);
  Keywords call(original, getItems(fields[Parameters]));
  llvm::ArrayRef configs = getItems(fields[Configs]);
  PyObject *config =
      configs.size() == 1
          ? configs[0]
          : PyDict_GetItem(fields[Cache], makeKey(fields[Keys], call).ptr());
  if (!config || !addConfig(call.keep(config), call)) {
    Keywords slow(original, {});
    if (!slow.add("grid"_interned, original.grid))
      throw py::type_error(
          "a launch takes its grid in brackets, not as `grid`");
    return slow.invoke(py::handle(fields[Tuner]).attr("run"));
  }
  if (PyObject_GenericSetAttr(fields[Tuner], ("best_config"_interned).ptr(),
                              config))
    throw py::error_already_set();
  py::handle kernel = fields[Kernel];
  if (fields[Dispatcher] == Py_None ||
      !PyObject_Not(getAttribute(kernel, "pre_run_hooks"_interned).ptr()))
    return call.invoke(kernel[original.grid]);
  return dispatch(fields[Dispatcher], call.get());
}

void tegula::python::bindTuning(py::module_ &module) {
  module.def("bind_tuned_launch", bindLaunch<launch>);
  module.def("make_tuning_key",
             [](const py::list &keys, const py::dict &named) {
               Keywords call({}, {});
               for (auto [name, value] : named)
                 call.add(name, value);
               return makeKey(keys, call);
             });
}
