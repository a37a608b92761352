// Runs hand-written LLVM IR or PTX in the simulator.

#ifndef TEGULA_TEST_UNIT_SIMULATOR_SIMULATION_H
#define TEGULA_TEST_UNIT_SIMULATOR_SIMULATION_H

#include "tegula/Simulator/Simulator.h"

#include <gmock/gmock.h>

#include <numeric>

namespace tegula::testing {

/// A launch with two arguments: `x` holds 0, 1, 2 and so on, and `out` zeros.
class Simulation {
public:
  Simulation() {
    std::iota(x.begin(), x.end(), 0);
    options.arrays = {{4}, {4}};
  }

  /// `body` sees `%x`, `%out` and `@shared`. Gives the error, if any.
  std::string runIR(const std::string &body,
                    const std::string &declarations = "");

  /// Besides `$0`, `$1` and `$2` for `x`, `out` and shared memory, `text` has:
  ///   t, b        the numbers of the thread and of the block;
  ///   mine, ours  the thread's own word of `out`, and of shared memory;
  ///   first       whether it is thread 0;
  ///   r0 to r15, d0 to d3, p0 to p3   spare registers of 32, 64 and 1 bits.
  /// `$3` is the tensor map, if there is one.
  std::string runPtx(const std::string &text);

  LaunchPlan plan = {.name = "kernel",
                     .target = "sm_90a",
                     .parameters = {{"x", Parameter::Kind::Pointer, 8},
                                    {"out", Parameter::Kind::Pointer, 8}},
                     .grid = {1, 1, 1},
                     .threads = 32,
                     .sharedBytes = 16384};
  simulator::RunOptions options;
  std::vector<uint32_t> x = std::vector<uint32_t>(1024);
  std::vector<uint32_t> out = std::vector<uint32_t>(1024);
};

class Checked : public ::testing::Test, public Simulation {
protected:
  /// Whichever way the warps take turns. For AMD's chips, `text` is LLVM IR.
  void expectError(const std::string &text, const std::string &error);
  /// Afterwards `out` is as the whole text leaves it.
  void expectNeeded(
      const std::string &text,
      std::initializer_list<std::pair<const char *, const char *>> parts);
};

/// `text` without the first occurrence of `part`.
std::string without(std::string text, std::string_view part);

} // namespace tegula::testing

#endif
