// `kernel[grid](...)` under `@tegula.autotune`, once a configuration has been
// chosen. It keeps no state of its own, since programs edit an autotuner's
// `cache` and `configs` as they go.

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

static llvm::ArrayRef<PyObject *> getItems(const py::list &list) {
  return {PySequence_Fast_ITEMS(list.ptr()), size_t(Py_SIZE(list.ptr()))};
}

namespace {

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

  /// False if the name would be given twice.
  bool add(py::handle name, py::handle value) {
    if (find(name))
      return false;
    names.push_back(keep(getInterned(name)));
    values.push_back(keep(value));
    return true;
  }

  py::object invoke(const py::object &function) const {
    py::tuple keywords = makeTuple(llvm::to_vector_of<py::handle>(names));
    return checked(PyObject_Vectorcall(function.ptr(), values.data(),
                                       get().getNumPositional(),
                                       keywords.ptr()));
  }

private:
  PyObject *keep(py::handle object) {
    return kept.emplace_back(py::reinterpret_borrow<py::object>(object)).ptr();
  }
  PyObject *getInterned(py::handle name) {
    bool isInterned =
        PyUnicode_Check(name.ptr()) && PyUnicode_CHECK_INTERNED(name.ptr());
    return isInterned ? name.ptr() : keep(intern(name));
  }

  py::handle grid;
  llvm::SmallVector<PyObject *, 64> values, names;
  llvm::ArrayRef<PyObject *> positional;
  llvm::SmallVector<py::object, 32> kept;
};

} // namespace

/// The arguments named in the tuner's `keys`, then the type of each array.
static py::tuple makeKey(const Attributes &tuner, Keywords &call) {
  llvm::SmallVector<py::handle, 32> entries;
  py::list keys = tuner["keys"_interned];
  for (PyObject *key : getItems(keys))
    if (py::handle value = call.find(key))
      entries.push_back(value);
  for (py::handle argument : call.get().values)
    if (py::handle name = findTypeName(argument))
      entries.push_back(name);
  return makeTuple(entries);
}

static py::object findConfig(const Attributes &tuner, Keywords &call) {
  py::list configs = tuner["configs"_interned];
  if (getItems(configs).size() == 1)
    return configs[0];
  py::object cache = tuner["cache"_interned];
  return py::reinterpret_borrow<py::object>(
      PyDict_GetItem(cache.ptr(), makeKey(tuner, call).ptr()));
}

/// False if Python must see to the launch.
static bool addConfig(const Attributes &config, Keywords &call) {
  if (!config["pre_hook"_interned].is_none())
    return false;
  for (auto [name, value] : py::dict(config["kwargs"_interned]))
    if (!call.add(name, value))
      return false;
  for (py::handle name : {"num_warps"_interned, "num_stages"_interned,
                          "num_ctas"_interned, "maxnreg"_interned})
    if (py::object value = config[name];
        !value.is_none() && !call.add(name, value))
      return false;
  return true;
}

static py::object launch(py::handle self, const Call &original) {
  Attributes tuner(self);
  py::list parameters = tuner["arg_names"_interned];
  Keywords call(original, getItems(parameters));
  py::object config = findConfig(tuner, call);
  if (!config || !addConfig(Attributes(config), call)) {
    Keywords slow(original, {});
    if (!slow.add("grid"_interned, original.grid))
      throw py::type_error(
          "a launch takes its grid in brackets, not as `grid`");
    return slow.invoke(self.attr("run"));
  }
  if (!tuner["best_config"_interned].is(config))
    py::setattr(self, "best_config"_interned, config);

  py::object kernel = tuner["fn"_interned];
  if (kernel.is(tuner["_plain_kernel"_interned])) {
    Attributes plain(kernel);
    if (!py::bool_(plain["pre_run_hooks"_interned]))
      return dispatch(plain["_dispatcher"_interned], call.get());
  }
  return call.invoke(kernel[original.grid]);
}

void tegula::python::bindTuning(py::module_ &module) {
  module.def("bind_tuned_launch", bindLaunch<launch>);
  module.def("make_tuning_key", [](py::handle tuner, const py::dict &named) {
    Keywords call({}, {});
    for (auto [name, value] : named)
      call.add(name, value);
    return makeKey(Attributes(tuner), call);
  });
}
