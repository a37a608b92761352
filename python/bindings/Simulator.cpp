// The simulator, which runs without the interpreter's lock.

#include "Errors.h"

#include "tegula/Simulator/Simulator.h"

using namespace tegula;
using namespace tegula::python;
using namespace pybind11::literals;
using simulator::Node;
using simulator::RunOptions;

static std::unique_ptr<simulator::Kernel>
loadSimulation(std::string_view llvmIR, const Variant &variant) {
  auto load = [&] {
    return simulator::Kernel::load(llvmIR, variant.getPlan());
  };
  return unwrap(unlocked(load), "SimulationError");
}

static void simulate(const simulator::Kernel &kernel, const Variant &variant,
                     const LaunchValues &values, RunOptions options,
                     const py::function &show, const py::object &yield) {
  if (!runtime::evaluateGrid(variant.getPlan(), values))
    return;
  std::vector<simulator::Printed> printed;
  if (!yield.is_none())
    options.yield = [&] {
      py::gil_scoped_acquire locked;
      return yield().cast<bool>();
    };
  options.print = [&](simulator::Printed call) {
    printed.push_back(std::move(call));
  };
  llvm::Error error = [&] {
    Unlocked unlocked;
    options.isInterrupted = [&] { return unlocked.isInterrupted(); };
    return kernel.run(values, options);
  }();
  if (!printed.empty()) {
    py::error_scope keepInterrupt;
    py::list calls;
    for (const simulator::Printed &call : printed)
      calls.append(py::make_tuple(decode(call.position), decode(call.format),
                                  call.arguments, decode(call.text)));
    show(calls);
  }
  raiseIfFailed(std::move(error), "SimulationError");
}

static void bindNode(py::module_ &module) {
  py::class_<Node>(module, "Node")
      .def(py::init(&Node::create))
      .def("add_symmetric",
           [](Node &node, std::string name, std::vector<uint64_t> addresses,
              uint64_t bytes, uint64_t gap, uint64_t multicast) {
             node.addSymmetric({std::move(name), std::move(addresses), bytes,
                                gap, multicast});
           })
      .def("meet", &Node::meet)
      .def("touch", [](Node &node, unsigned rank,
                       const std::vector<std::pair<int64_t, int64_t>> &spans,
                       bool writes, const std::string &position) {
        std::vector<Storage> ranges;
        ranges.reserve(spans.size());
        for (auto [begin, end] : spans)
          ranges.push_back({begin, end});
        raiseIfFailed(node.touch(rank, ranges, writes, position),
                      "SimulationError");
      });
}

void python::bindSimulator(py::module_ &module) {
  bindNode(module);
  py::class_<simulator::Array>(module, "SimulatedArray")
      .def(py::init<unsigned, std::string, bool,
                    decltype(simulator::Array::view)>());
  py::class_<RunOptions>(module, "SimulationOptions")
      .def(py::init())
      .def_readwrite("seed", &RunOptions::seed)
      .def_readwrite("check_races", &RunOptions::checkRaces)
      .def_readwrite("check_nans", &RunOptions::checkNans)
      .def_readwrite("threads", &RunOptions::threads)
      .def_readwrite("arrays", &RunOptions::arrays)
      .def_readwrite("node", &RunOptions::node)
      .def_readwrite("rank", &RunOptions::rank);
  py::class_<simulator::Kernel>(module, "Simulation")
      .def(py::init(&loadSimulation))
      .def("run", simulate);
  module.attr("SIMULATED_MULTIPROCESSORS") = simulator::kMultiprocessors;
}
