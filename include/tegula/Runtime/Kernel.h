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
        storagesRead(this->plan.getStoragesRead()),
        needsQueue(this->plan.needsQueue()), binary(std::move(binary)) {}

  const LaunchPlan &getPlan() const { return plan; }
  const std::vector<unsigned> &getStoragesRead() const { return storagesRead; }
  /// Whether the driver must assemble it.
  bool isAssembly() const { return !binary.starts_with("\177ELF"); }
  Fit check(const LaunchValues &values) const {
    return conditions.check(values);
  }

  bool isLoaded(const Device &device);
  /// Loads the binary the first time that it meets `device`.
  const Function &load(Device &device);

  /// The guards must hold.
  void launch(Device &device, const LaunchValues &values,
              const LaunchOptions &options);

private:
  LaunchPlan plan;
  Conditions conditions;
  std::vector<unsigned> storagesRead;
  bool needsQueue;
  std::string binary;
  std::mutex mutex;
  std::unordered_map<const Device *, std::unique_ptr<Function>> functions;
  /// The entry that was last asked for, which needs no lock.
  std::atomic<const decltype(functions)::value_type *> last = nullptr;
};

} // namespace tegula::runtime

#endif
