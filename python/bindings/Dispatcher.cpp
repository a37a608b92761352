// `kernel[grid](...)`. A launch of torch tensors that has been compiled for
// before goes from here to the driver. Any other is read here, and then handed
// to Python.

#include "Arguments.h"
#include "Tensors.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

#include <unistd.h>

using namespace tegula;
using namespace tegula::python;

/// As `object.cast<T &>()`, which looks `T` up by its name each time.
template <typename T>
static T &unwrap(py::handle object) {
  static const auto *type = py::detail::get_type_info(typeid(T));
  auto *instance = reinterpret_cast<py::detail::instance *>(object.ptr());
  if (Py_IS_TYPE(object.ptr(), type->type) && instance->simple_value_holder[0])
    return *static_cast<T *>(instance->simple_value_holder[0]);
  return object.cast<T &>();
}

/// Whether each of the front end's `Dependency` tuples still holds.
static bool areUnchanged(const py::list &dependencies) {
  return llvm::all_of(dependencies, [](py::handle entry) {
    PyObject *holder = PyTuple_GET_ITEM(entry.ptr(), 0);
    PyObject *value = PyTuple_GET_ITEM(entry.ptr(), 2);
    // A dictionary stands for itself where it must lack the name.
    if (PyDict_Check(holder))
      return PyDict_GetItem(holder, PyTuple_GET_ITEM(entry.ptr(), 1)) ==
             (value == holder ? nullptr : value);
    if (PyCell_Check(holder))
      return PyCell_GET(holder) == value;
    return checked(PyObject_CallOneArg(holder, value)).ptr() == Py_True;
  });
}

/// The first of the compiled `kernels` that serves the launch, with its
/// variant. `prepare` sets the storages that a variant reads. With `settles`,
/// one that is right will do, though a faster one could be compiled.
static std::pair<py::object, Variant *>
selectVariant(const py::list &kernels, const LaunchValues &values, bool settles,
              llvm::function_ref<void(const Variant &)> prepare) {
  std::pair<py::object, Variant *> fallback = {py::none(), nullptr};
  // Python runs in `prepare`, so another thread may add to the list.
  for (size_t i = 0; i < size_t(PyList_GET_SIZE(kernels.ptr())); ++i) {
    auto kernel =
        py::reinterpret_borrow<py::object>(PyList_GET_ITEM(kernels.ptr(), i));
    auto &variant = unwrap<Variant>(getAttribute(kernel, "_variant"_interned));
    prepare(variant);
    runtime::Fit fit = variant.check(values);
    if (fit == runtime::Fit::Best)
      return {kernel, &variant};
    if (fit == runtime::Fit::Right && !fallback.second &&
        (settles || kernels.size() >= kMaxVariants))
      fallback = {kernel, &variant};
  }
  return fallback;
}

/// The variables that can change what a launch does. The same object comes back
/// until any variable is set, which shows as another pointer in `environ`.
static py::object readEnvironment() {
  static std::vector<char *> seen;
  static py::handle text;
  // The null at the end of `seen` matches only that of `environ`.
  auto isSame = [next = environ](char *old) mutable { return old == *next++; };
  if (!text || !std::all_of(seen.begin(), seen.end(), isSame)) {
    seen.assign(environ, environ + 1);
    while (seen.back())
      seen.push_back(environ[seen.size()]);
    std::string variables;
    for (std::string_view variable : llvm::drop_end(seen))
      if (variable.starts_with("TEGULA_") || variable.starts_with("TRITON_"))
        variables.append(variable).push_back('\0');
    std::exchange(text, py::bytes(variables).release()).dec_ref();
  }
  return py::reinterpret_borrow<py::object>(text);
}

/// Python calls the hooks, so what they watch must go through it.
static bool areLaunchesWatched = false, areLoadsWatched = false;

namespace {

/// Slots are the kernel's parameters, then the launch's options, then these.
enum Control : uint8_t { Stream, Warmup, NumControls };

using Arguments = llvm::SmallVector<py::handle, 64>;
using Entries = llvm::SmallVector<py::object, 48>;

class Dispatcher {
public:
  Dispatcher(std::string kernelName, const py::iterable &parameters,
             const py::iterable &options, py::object launchSlowly)
      : kernelName(std::move(kernelName)),
        launchSlowly(std::move(launchSlowly)) {
    for (py::handle item : parameters) {
      auto [name, isConstexpr, specializes, type, fallback, isVariadic] =
          item.cast<
              std::tuple<py::str, bool, bool, std::string, py::tuple, bool>>();
      if (isVariadic)
        variadic = slots.size();
      addSlot(name, {name, isConstexpr, specializes, findScalarType(type)});
      defaults.append(fallback);
    }
    numParameters = slots.size();
    for (py::handle name : options)
      addSlot(name, {name.cast<std::string>()});
    for (const char *name : {"_stream", "_warmup"})
      addSlot(py::str(name), {name});
  }

  py::object launch(const Call &call) {
    py::object surplus;
    Arguments arguments = bind(call, surplus);
    const py::handle *controls = arguments.end() - NumControls;

    // The key: an entry for each parameter, the name and the entry of each
    // option that was given, the environment and the arrays' GPU.
    ArgumentReader reader(std::move(spareValues));
    Entries entries;
    for (size_t i = 0; i < numParameters; ++i)
      entries.push_back(reader.read(arguments[i], slots[i]));
    for (size_t i = numParameters, end = slots.size() - NumControls; i < end;
         ++i)
      if (!arguments[i].is_none()) {
        entries.push_back(slots[i].key);
        entries.push_back(reader.read(arguments[i], slots[i]));
      }
    std::optional<int> device = reader.getCommonDevice();
    entries.push_back(readEnvironment());
    entries.push_back(py::int_(device.value_or(-1)));
    reader.values.storages.resize(reader.values.arguments.size());
    for (const ArgumentReader::Pointer &pointer : reader.pointers)
      reader.values.storages[pointer.index] = pointer.storage;
    reader.values.grid = readGrid(call.grid, arguments);

    if (device && controls[Warmup].is_none() && !areLaunchesWatched)
      if (py::object family = findWarm(entries))
        if (py::object compiled =
                launchWarm(family, reader, *device, controls[Stream])) {
          spareValues = std::move(reader.values);
          return compiled;
        }

    lastKey.clear();
    py::list pointers;
    for (const ArgumentReader::Pointer &pointer : reader.pointers)
      pointers.append(
          py::make_tuple(pointer.index, pointer.slot->name, pointer.array));
    return launchSlowly(makeTuple(entries),
                        std::vector(arguments.begin(), arguments.end()),
                        std::move(reader.values), pointers);
  }

  void forget() {
    lastKey.clear();
    warm.clear();
  }

  /// `launchSlowly` leads back to the dispatcher, so the collector must see it.
  int traverse(visitproc visit, void *arg) const {
    Py_VISIT(launchSlowly.ptr());
    Py_VISIT(defaults.ptr());
    Py_VISIT(warm.ptr());
    Py_VISIT(lastFamily.ptr());
    return 0;
  }

  /// By key: (the front end's dependencies, the compiled kernels, the device,
  /// torch's function for the current stream, whether compiling is frozen).
  py::dict warm;

private:
  void addSlot(py::handle name, Slot slot) {
    slot.key = intern(name);
    slotsByName[slot.key.ptr()].push_back(slots.size());
    slots.push_back(std::move(slot));
  }

  [[noreturn]] void fail(PyObject *errorClass,
                         const std::string &problem) const {
    py::set_error(errorClass, ("`" + kernelName + "` " + problem).c_str());
    throw py::error_already_set();
  }

  /// `surplus` comes to own the tuple for `*args`.
  Arguments bind(const Call &call, py::object &surplus) const {
    llvm::ArrayRef positional = call.values.drop_back(call.names.size());
    if (!variadic && positional.size() > numParameters)
      fail(PyExc_TypeError, "takes " + std::to_string(numParameters) +
                                " arguments, got " +
                                std::to_string(positional.size()));
    llvm::ArrayRef own = positional.take_front(variadic.value_or(SIZE_MAX));
    Arguments arguments(own.begin(), own.end());
    arguments.resize(slots.size());
    if (variadic)
      arguments[*variadic] = surplus = makeTuple(
          llvm::to_vector_of<py::handle>(positional.drop_front(own.size())));

    for (size_t i = 0; i < call.names.size(); ++i) {
      py::handle name = call.names[i];
      auto indices = slotsByName.find(name.ptr());
      if (indices == slotsByName.end())
        indices = slotsByName.find(intern(name).ptr());
      if (indices == slotsByName.end())
        fail(PyExc_KeyError, "has no parameter or launch option `" +
                                 name.cast<std::string>() + "`");
      // An option that is also a parameter serves as both.
      for (size_t index : indices->second)
        if (std::exchange(arguments[index], call.values[positional.size() + i]))
          fail(PyExc_TypeError, "got `" + name.cast<std::string>() + "` twice");
    }

    for (py::handle &option : llvm::drop_begin(arguments, numParameters))
      option = option ? option : Py_None;
    for (size_t i = 0; i < numParameters; ++i) {
      if (arguments[i])
        continue;
      PyObject *fallback = PyList_GET_ITEM(defaults.ptr(), i);
      if (PyTuple_GET_SIZE(fallback) == 0)
        fail(PyExc_TypeError, "needs an argument for `" + slots[i].name + "`");
      arguments[i] = PyTuple_GET_ITEM(fallback, 0);
    }
    return arguments;
  }

  std::array<int64_t, 3> readGrid(py::handle grid,
                                  const Arguments &arguments) const {
    auto extents = py::reinterpret_borrow<py::object>(grid);
    if (PyCallable_Check(grid.ptr())) {
      py::dict byName;
      for (size_t i = 0; i < numParameters; ++i)
        if (PyDict_SetItem(byName.ptr(), slots[i].key.ptr(),
                           arguments[i].ptr()))
          throw py::error_already_set();
      extents = checked(PyObject_CallOneArg(grid.ptr(), byName.ptr()));
    }
    try {
      py::tuple axes = extents;
      std::array<int64_t, 3> result = {1, 1, 1};
      if (!axes.empty() && axes.size() <= result.size()) {
        std::transform(axes.begin(), axes.end(), result.begin(), toInteger);
        return result;
      }
    } catch (py::error_already_set &error) {
      if (!error.matches(PyExc_TypeError))
        throw;
    }
    fail(PyExc_TypeError,
         "needs a grid of one to three integers, such as (n,), got " +
             std::string(py::repr(extents)));
  }

  /// The value in `warm`, or null. Most launches repeat the last one's key
  /// object for object, which is quicker to see than to hash.
  py::object findWarm(const Entries &key) {
    auto isSame = [](py::handle lhs, py::handle rhs) { return lhs.is(rhs); };
    if (std::ranges::equal(key, lastKey, isSame))
      return lastFamily;
    auto family = py::reinterpret_borrow<py::object>(
        PyDict_GetItem(warm.ptr(), makeTuple(key).ptr()));
    if (family) {
      // Freeing the old ones may run Python, so it waits until both are set.
      Entries oldKey = std::exchange(lastKey, key);
      py::object oldFamily = std::exchange(lastFamily, family);
    }
    return family;
  }

  /// Null unless a compiled kernel served the launch.
  static py::object launchWarm(py::handle family, ArgumentReader &reader,
                               int ordinal, py::handle stream) {
    PyObject **fields = PySequence_Fast_ITEMS(family.ptr());
    auto dependencies = py::reinterpret_borrow<py::list>(fields[0]);
    auto kernels = py::reinterpret_borrow<py::list>(fields[1]);
    auto &device = unwrap<runtime::Device>(fields[2]);
    // Asking the driver is quicker than asking torch for its current device.
    if (!areUnchanged(dependencies) || !device.isCurrent())
      return {};
    LaunchValues &values = reader.values;
    values.multiprocessors = device.getProperties().multiprocessors;

    auto fetchStorages = [&](const Variant &variant) {
      for (ArgumentReader::Pointer &pointer : reader.pointers)
        if (values.storages[pointer.index].end == Storage().end &&
            llvm::is_contained(variant.getStoragesRead(), pointer.index))
          values.storages[pointer.index] = readStorage(pointer.array);
    };
    auto [compiled, variant] =
        selectVariant(kernels, values, fields[4] == Py_True, fetchStorages);
    if (!variant || (areLoadsWatched && !variant->isLoaded(device)))
      return {};
    variant->launchOn(
        device, values,
        stream.is_none()
            ? checked(PyObject_CallOneArg(fields[3], py::int_(ordinal).ptr()))
            : stream);
    return compiled;
  }

  std::string kernelName;
  py::object launchSlowly;
  size_t numParameters = 0;
  std::optional<size_t> variadic;
  std::vector<Slot> slots;
  /// For each parameter, a tuple that holds its default if it has one.
  py::list defaults;
  llvm::DenseMap<PyObject *, llvm::SmallVector<size_t, 2>> slotsByName;
  LaunchValues spareValues;
  Entries lastKey;
  py::object lastFamily;
};

} // namespace

py::object python::dispatch(py::handle dispatcher, const Call &call) {
  return unwrap<Dispatcher>(dispatcher).launch(call);
}

static void enableCollection(PyHeapTypeObject *heapType) {
  heapType->ht_type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  heapType->ht_type.tp_traverse = [](PyObject *self, visitproc visit,
                                     void *arg) {
    Py_VISIT(Py_TYPE(self));
    if (!py::detail::is_holder_constructed(self))
      return 0;
    return py::handle(self).cast<Dispatcher &>().traverse(visit, arg);
  };
}

void python::bindDispatcher(py::module_ &module) {
  py::class_<Dispatcher>(module, "Dispatcher",
                         py::custom_type_setup(enableCollection))
      .def(py::init<std::string, py::iterable, py::iterable, py::object>())
      .def("forget", &Dispatcher::forget)
      .def_readonly("warm", &Dispatcher::warm)
      .def_property_readonly("launch", bindLaunch<dispatch>);

  module.def("are_unchanged", areUnchanged);
  module.def("select_variant", [](const py::list &kernels,
                                  const LaunchValues &values, bool settles) {
    return selectVariant(kernels, values, settles, [](const Variant &) {})
        .first;
  });
  module.def("watch", [](bool launches, bool loads) {
    areLaunchesWatched = launches;
    areLoadsWatched = loads;
  });
}
