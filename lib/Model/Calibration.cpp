// Fitted to timings of an H100 by `python -m benchmarks.prediction fit`. Other
// chips borrow them.

#include "tegula/Model/Prediction.h"

const tegula::Calibration &tegula::getCalibration() {
  static const Calibration calibration = {
      // Factors on the planner's demands.
      {"tensor", 1},
      {"issue", 1},
      {"special", 1},
      {"shared", 0.7},
      {"cache", 0.7},
      {"latency", 1},
      // On what the planner does not see.
      {"exchange", 1},
      {"barrier", 1},
      {"lines", 1},
      {"spill", 1},
      {"spill_latency", 6},
      {"atomic", 2},
      // On the time in which no unit is busy, and on the slowest program's lag.
      {"gaps", 1},
      {"tail", 0.5},
      // On the times of DRAM, and of starting blocks.
      {"dram", 1},
      {"dram_write", 1},
      {"reread", 0.05},
      {"block", 1},
      // The higher, the better DRAM's time and the multiprocessors' overlap.
      {"sharpness", 4},
      {"launch_microseconds", 1.5},
  };
  return calibration;
}
