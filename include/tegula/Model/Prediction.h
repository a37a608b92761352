// What goes into a prediction and what comes out, free of MLIR.

#ifndef TEGULA_MODEL_PREDICTION_H
#define TEGULA_MODEL_PREDICTION_H

#include <cstdint>
#include <map>
#include <string>

namespace tegula {

/// What a block came to need.
struct Resources {
  unsigned threads = 0, sharedBytes = 0;
  /// Per thread. Without the assembler's count, zero asks for an estimate.
  unsigned registers = 0, spilledBytes = 0;
};

/// The constants that are fitted to timings, by name.
using Calibration = std::map<std::string, double>;
const Calibration &getCalibration();

/// A change whose gain can be asked for.
enum class Remedy : uint8_t {
  None,
  /// The access moves whole vectors, and wastes no sector.
  Widen,
  /// The loads of the loop have TMA where there is one, and enough stages.
  Pipeline,
  /// The dot has the chip's fastest instruction.
  Multiply,
  /// Arithmetic runs beside the products.
  Overlap,
  /// The tile does not move between threads, or not with bank conflicts.
  Stay,
  Swizzle,
  Unspill,
  /// The same work is cut into enough programs to fill the chip.
  Divide,
};

struct Prediction {
  double microseconds = 0;
  /// The time for which each resource is busy, were the work spread evenly.
  std::map<std::string, double> busy;
  /// The part that any launch takes.
  double launchMicroseconds = 0;
  /// A multiply-add counts as two.
  double operations = 0, dramBytes = 0, cacheBytes = 0;
  /// Per second: the chip's best for such operations, and for DRAM.
  double peakOperations = 0, peakBytes = 0;
  int64_t programs = 0;
  /// Programs on one multiprocessor at once.
  unsigned resident = 0;
  double waves = 0;
  /// The share of the multiprocessors that get any.
  double coverage = 0;
};

} // namespace tegula

#endif
