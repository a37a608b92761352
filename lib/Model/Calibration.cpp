// Fitted to timings of an H100 by `python -m benchmarks.prediction fit`. Other
// chips borrow them. Those named `product` are for kernels that use tensor
// cores.

#include "tegula/Model/Prediction.h"

const tegula::Calibration &tegula::getCalibration() {
  static const Calibration calibration = {
      // Factors on the planner's demands.
      {"tensor", 1.17},
      {"issue", 1.59},
      {"special", 0.679},
      {"shared", 1.11},
      {"unit_shared", 0.989},
      {"cache", 0.821},
      {"latency", 0.619},
      // On what the planner does not see.
      {"exchange", 0.691},
      {"exchange_latency", 1.14},
      {"load_lines", 2.01},
      {"copy_lines", 0.721},
      {"store_lines", 2.18},
      {"conflicts", 1.22},
      {"spill", 1.09},
      {"spill_latency", 0.999},
      {"atomic", 0.996},
      // On arithmetic beside products, on the time in which no unit is busy,
      // and on the slowest program's lag.
      {"contention", 0.472},
      {"gaps", 0.543},
      {"product_gaps", 0.74},
      {"tail", 0.507},
      // On the times of DRAM, and of starting blocks.
      {"dram", 0.977},
      {"dram_write", 1.18},
      {"reread", 0.104},
      {"block", 0.985},
      // The higher, the better DRAM's time and the multiprocessors' overlap.
      {"sharpness", 5.08},
      {"product_sharpness", 2.7},
      {"launch_microseconds", 2.06},
  };
  return calibration;
}
