// One compiled variant of a kernel, ready to run on any device of its chip.

#ifndef TEGULA_RUNTIME_KERNEL_H
#define TEGULA_RUNTIME_KERNEL_H

#include "tegula/Runtime/Conditions.h"
#include "tegula/Runtime/Driver.h"

#include <atomic>
#include <mutex>
#include <unordered_map>

namespace tegula::runtime {

/// The blocks that `plan` launches, or nothing for an empty launch. Throws if
/// the grid is negative or too large.
std::optional<Grid> evaluateGrid(const LaunchPlan &plan,
                                 const LaunchValues &values);

class Kernel {
public:
  Kernel(LaunchPlan plan, std::string binary)
      : plan(std::move(plan)), conditions(this->plan),
        binary(std::move(binary)) {}

  const LaunchPlan &getPlan() const { return plan; }
  Fit check(const LaunchValues &values) const {
    return conditions.check(values);
  }

  /// Loads the binary the first time that it meets `device`.
  const Function &load(Device &device);

  /// The guards must hold.
  void launch(Device &device, const LaunchValues &values,
              const LaunchOptions &options);

private:
  LaunchPlan plan;
  Conditions conditions;
  std::string binary;
  std::mutex mutex;
  std::unordered_map<const Device *, std::unique_ptr<Function>> functions;
  /// The entry that was last asked for, which needs no lock.
  std::atomic<const decltype(functions)::value_type *> last = nullptr;
};

} // namespace tegula::runtime

#endif
