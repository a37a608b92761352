// Fitted to timings of an H100 by `python -m benchmarks.prediction fit`. Other
// chips borrow them. Those named `product` are for kernels that use tensor
// cores. The timings say little of atomics and spills, which stay near their
// first guesses.

#include "tegula/Model/Prediction.h"

const tegula::Calibration &tegula::getCalibration() {
  static const Calibration calibration = {
      // Factors on the planner's demands.
      {"tensor", 1.18},
      {"issue", 1.56},
      {"special", 0.728},
      {"shared", 1.11},
      {"unit_shared", 0.996},
      {"cache", 0.843},
      {"latency", 0.621},
      // On what the planner does not see.
      {"exchange", 0.693},
      {"exchange_latency", 1.16},
      {"load_lines", 1.91},
      {"copy_lines", 0.727},
      {"tma_lines", 0.972},
      {"store_lines", 2.29},
      {"conflicts", 1.22},
      {"spill", 1.02},
      {"spill_bytes", 1},
      {"spill_doubt", 0.203},
      {"atomic", 0.995},
      // On arithmetic beside products, on the time in which no unit is busy,
      // and on the slowest program's lag.
      {"contention", 0.476},
      {"gaps", 0.546},
      {"product_gaps", 0.742},
      {"tail", 0.51},
      // On the times of DRAM, and of starting blocks.
      {"dram", 0.981},
      {"dram_write", 1.17},
      {"reread", 0.1},
      {"block", 0.984},
      // The higher, the better DRAM's time and the multiprocessors' overlap.
      {"sharpness", 4.96},
      {"product_sharpness", 2.76},
      {"launch_microseconds", 2.06},
  };
  return calibration;
}
