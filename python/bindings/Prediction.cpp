// The model's predictions.

#include "Errors.h"

#include "tegula/Compiler/Predictor.h"

using namespace tegula;
using namespace tegula::python;
using namespace pybind11::literals;

static std::unique_ptr<Predictor> create(std::string_view plannedIR,
                                         std::string_view blockIR,
                                         const Resources &resources,
                                         const LaunchValues &launch,
                                         const py::function &read) {
  // The compiler's code is not made to be unwound.
  std::optional<py::error_already_set> error;
  auto readSafely = [&](int64_t begin, int64_t end) {
    try {
      return error ? "" : read(begin, end).cast<std::string>();
    } catch (py::error_already_set &raised) {
      error = raised;
      return std::string();
    }
  };
  std::unique_ptr<Predictor> predictor = unwrap(
      Predictor::create(plannedIR, blockIR, resources, launch, readSafely),
      "CompilationError");
  if (error) {
    error->restore();
    throw py::error_already_set();
  }
  return predictor;
}

static py::dict toPython(const Prediction &x) {
  return py::dict("microseconds"_a = x.microseconds, "busy"_a = x.busy,
                  "launch_microseconds"_a = x.launchMicroseconds,
                  "operations"_a = x.operations, "dram_bytes"_a = x.dramBytes,
                  "l2_bytes"_a = x.cacheBytes,
                  "peak_operations"_a = x.peakOperations,
                  "peak_bytes"_a = x.peakBytes, "programs"_a = x.programs,
                  "resident"_a = x.resident, "waves"_a = x.waves,
                  "coverage"_a = x.coverage);
}

void python::bindPrediction(py::module_ &module) {
  py::enum_<Remedy>(module, "Remedy")
      .value("NONE", Remedy::None)
      .value("WIDEN", Remedy::Widen)
      .value("PIPELINE", Remedy::Pipeline)
      .value("MULTIPLY", Remedy::Multiply)
      .value("OVERLAP", Remedy::Overlap)
      .value("STAY", Remedy::Stay)
      .value("SWIZZLE", Remedy::Swizzle)
      .value("UNSPILL", Remedy::Unspill)
      .value("DIVIDE", Remedy::Divide);
  py::class_<Resources>(module, "Resources")
      .def(py::init<unsigned, unsigned, unsigned, unsigned>());
  py::class_<Predictor>(module, "Predictor")
      .def(py::init(&create))
      .def("list_guesses", &Predictor::listGuesses)
      .def(
          "predict",
          [](const Predictor &predictor, Remedy remedy,
             const std::vector<Predictor::Stack> &places,
             const Calibration &changes) {
            Calibration calibration = changes;
            calibration.insert(getCalibration().begin(),
                               getCalibration().end());
            return toPython(predictor.predict(calibration, remedy, places));
          },
          "remedy"_a = Remedy::None,
          "places"_a = std::vector<Predictor::Stack>(),
          "calibration"_a = Calibration());
  module.attr("CALIBRATION") = getCalibration();
}
