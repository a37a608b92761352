// Devices, launches and the variants that serve them.

#include "Bindings.h"

#include "tegula/Runtime/Bundle.h"

#include <bit>

using namespace tegula;
using namespace tegula::python;
using namespace pybind11::literals;
using runtime::Device;
using runtime::DeviceProperties;
using runtime::DeviceScope;

void Variant::launchOn(Device &device, const LaunchValues &values,
                       py::handle stream) {
  runtime::LaunchOptions onStream = options;
  onStream.stream = PyLong_AsVoidPtr(stream.ptr());
  if (PyErr_Occurred())
    throw py::error_already_set();
  Unlocked unlocked;
  launch(device, values, onStream);
}

/// A method of `Device`, for a thread on which it need not be current.
template <typename Result, typename... Parameters>
static auto inScope(Result (Device::*method)(Parameters...)) {
  return [=](Device &device, Parameters... arguments) {
    DeviceScope scope(device);
    return (device.*method)(arguments...);
  };
}

static void bindDevices(py::module_ &module) {
  py::class_<DeviceProperties>(module, "DeviceProperties")
      .def_readonly("ordinal", &DeviceProperties::ordinal)
      .def_readonly("name", &DeviceProperties::name)
      .def_readonly("chip", &DeviceProperties::chip)
      .def_readonly("multiprocessors", &DeviceProperties::multiprocessors)
      .def_readonly("warp_size", &DeviceProperties::warpSize)
      .def_readonly("shared_bytes", &DeviceProperties::sharedBytes)
      .def_readonly("registers", &DeviceProperties::registers)
      .def_readonly("clock_khz", &DeviceProperties::clockKilohertz)
      .def_readonly("memory_clock_khz", &DeviceProperties::memoryClockKilohertz)
      .def_readonly("memory_bus_bits", &DeviceProperties::memoryBusBits);

  py::class_<Device>(module, "Device")
      .def_property_readonly("properties", &Device::getProperties)
      .def("can_access", inScope(&Device::canAccess))
      .def("find_storage",
           [](Device &device, int64_t address) {
             Storage storage = inScope(&Device::findStorage)(device, address);
             return std::pair(storage.begin, storage.end);
           })
      .def("allocate", inScope(&Device::allocate))
      .def("free", inScope(&Device::free))
      .def("copy", inScope(&Device::copy), py::call_guard<Unlocked>())
      .def("order_streams",
           [](Device &device, uintptr_t stream, uintptr_t other) {
             inScope (&Device::orderStreams)(device,
                                             std::bit_cast<void *>(stream),
                                             std::bit_cast<void *>(other));
           })
      .def("finish", [](Device &device, uintptr_t stream) {
        Unlocked unlocked;
        inScope (&Device::finish)(device, std::bit_cast<void *>(stream));
      });

  module.def("find_cuda_version", runtime::findCudaVersion);
  module.def("get_current_ordinal",
             [] { return runtime::getDriver().getCurrentOrdinal(); });
  module.def(
      "get_device",
      [](int ordinal) { return &runtime::getDriver().getDevice(ordinal); },
      py::return_value_policy::reference);
  module.def("describe_device", [](int ordinal) {
    return runtime::getDriver().describe(ordinal);
  });
  module.def(
      "synchronize",
      [] {
        if (runtime::Driver *driver = runtime::findOpenDriver())
          driver->synchronize();
      },
      py::call_guard<Unlocked>());
  module.def("find_owner", [](int64_t address) {
    return runtime::getDriver().findOwner(address);
  });
}

/// The text of those `conditions` that are as `truth` says.
static std::vector<std::string> list(const std::vector<Expression> &conditions,
                                     const LaunchValues &values, bool truth) {
  std::vector<std::string> found;
  for (const Expression &condition : conditions)
    if ((condition.evaluate(values) != 0) == truth)
      found.push_back(condition.str());
  return found;
}

static void bindVariants(py::module_ &module) {
  py::class_<LaunchValues>(module, "LaunchValues")
      .def(py::init([](const std::vector<int64_t> &arguments,
                       std::array<int64_t, 3> grid) {
        return LaunchValues{arguments, std::vector<Storage>(arguments.size()),
                            grid};
      }))
      .def_readonly("arguments", &LaunchValues::arguments)
      .def_readwrite("grid", &LaunchValues::grid)
      .def_readwrite("multiprocessors", &LaunchValues::multiprocessors)
      .def_property_readonly("storages",
                             [](const LaunchValues &values) {
                               py::list spans;
                               for (auto [begin, end] : values.storages)
                                 spans.append(py::make_tuple(begin, end));
                               return spans;
                             })
      .def("set_pointer", [](LaunchValues &values, size_t index,
                             int64_t address, int64_t begin, int64_t end) {
        values.arguments.at(index) = address;
        values.storages.at(index) = {begin, end};
      });

  auto field = [](auto LaunchPlan::*member) {
    return [=](const Variant &variant) { return variant.getPlan().*member; };
  };
  py::class_<Variant>(module, "Variant")
      .def(py::init([](std::string_view text, std::string binary,
                       bool overlapsPrevious, bool cooperative) {
             std::optional<LaunchPlan> plan = LaunchPlan::parse(text);
             if (!plan)
               throw py::value_error("not a launch plan:\n" +
                                     std::string(text));
             return std::make_unique<Variant>(
                 std::move(*plan), std::move(binary),
                 runtime::LaunchOptions{.overlapsPrevious = overlapsPrevious,
                                        .cooperative = cooperative});
           }),
           "plan"_a, "binary"_a = "", "overlaps_previous"_a = false,
           "cooperative"_a = false)
      .def_property_readonly("name", field(&LaunchPlan::name))
      .def_property_readonly("target", field(&LaunchPlan::target))
      .def_property_readonly("threads", field(&LaunchPlan::threads))
      .def_property_readonly("shared_bytes", field(&LaunchPlan::sharedBytes))
      .def_property_readonly("cluster_size", field(&LaunchPlan::clusterSize))
      .def("admits",
           [](const Variant &variant, const LaunchValues &values) {
             return variant.check(values) != runtime::Fit::Wrong;
           })
      .def("suits",
           [](const Variant &variant, const LaunchValues &values) {
             return variant.check(values) == runtime::Fit::Best;
           })
      .def("list_broken_guards",
           [](const Variant &variant, const LaunchValues &values) {
             return list(variant.getPlan().guards, values, false);
           })
      .def("list_gains",
           [](const Variant &variant, const LaunchValues &values) {
             return list(variant.getPlan().missed, values, true);
           })
      .def("evaluate_grid",
           [](const Variant &variant, const LaunchValues &values) {
             const auto &[x, y, z] = variant.getPlan().grid;
             return std::array{x.evaluate(values), y.evaluate(values),
                               z.evaluate(values)};
           })
      .def("is_loaded", &Variant::isLoaded)
      .def("load",
           [](Variant &variant, Device &device) {
             Unlocked unlocked;
             DeviceScope scope(device);
             const runtime::Function &code = variant.load(device);
             return std::pair(std::bit_cast<uintptr_t>(code.module),
                              std::bit_cast<uintptr_t>(code.function));
           })
      .def("launch", [](Variant &variant, Device &device,
                        const LaunchValues &values, py::handle stream) {
        DeviceScope scope(device);
        variant.launchOn(device, values, stream);
      });
  module.attr("MAX_VARIANTS") = kMaxVariants;

  py::class_<runtime::Bundle>(module, "Bundle")
      .def(py::init())
      .def("add_interface", &runtime::Bundle::addInterface)
      .def("add", &runtime::Bundle::add)
      .def("load",
           [](runtime::Bundle &bundle, Device &device) {
             Unlocked unlocked;
             DeviceScope scope(device);
             bundle.load(device);
           })
      .def("launch", [](runtime::Bundle &bundle, Device &device,
                        const LaunchValues &values, uintptr_t stream) {
        if (values.arguments.size() != bundle.getNumParameters())
          throw py::value_error("the bundle has other parameters");
        Unlocked unlocked;
        DeviceScope scope(device);
        bundle.launch(device, values,
                      {.stream = std::bit_cast<void *>(stream)});
      });
}

void python::bindRuntime(py::module_ &module) {
  py::register_local_exception_translator([](std::exception_ptr exception) {
    try {
      std::rethrow_exception(std::move(exception));
    } catch (const runtime::Error &error) {
      py::set_error(py::module_::import("tegula.errors").attr("LaunchError"),
                    error.what());
    }
  });
  bindDevices(module);
  bindVariants(module);
}
