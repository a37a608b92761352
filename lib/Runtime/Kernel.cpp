#include "tegula/Runtime/Kernel.h"

using namespace tegula;
using namespace tegula::runtime;

constexpr int64_t kGridLimits[] = {INT32_MAX, 65535, 65535};

static uint32_t checkExtent(const LaunchPlan &plan, int axis, int64_t extent) {
  if (extent >= 0 && extent <= kGridLimits[axis])
    return extent;
  std::string message = "the grid of " + plan.name + " has " +
                        std::to_string(extent) + " programs on axis " +
                        std::to_string(axis) + ", which takes 0 to " +
                        std::to_string(kGridLimits[axis]);
  if (extent > 0)
    message += axis == 0 ? "\nhelp: give each program more work"
                         : "\nhelp: put the longest extent on axis 0";
  throw Error(message);
}

std::optional<Grid> runtime::evaluateGrid(const LaunchPlan &plan,
                                          const LaunchValues &values) {
  // The user's grid has the same limits as the physical one, so that whether a
  // launch is accepted does not depend on how it was optimised.
  Grid grid;
  bool isEmpty = false;
  for (int axis = 0; axis < 3; ++axis)
    isEmpty |= checkExtent(plan, axis, values.grid[axis]) == 0;
  for (int axis = 0; axis < 3 && !isEmpty; ++axis) {
    grid[axis] = checkExtent(plan, axis, plan.grid[axis].evaluate(values));
    isEmpty = grid[axis] == 0;
  }
  return isEmpty ? std::nullopt : std::optional(grid);
}

bool Kernel::isLoaded(const Device &device) {
  std::scoped_lock lock(mutex);
  auto entry = functions.find(&device);
  return entry != functions.end() && entry->second;
}

const Function &Kernel::load(Device &device) {
  if (const auto *entry = last.load(); entry && entry->first == &device)
    return *entry->second;
  std::scoped_lock lock(mutex);
  auto &entry = *functions.try_emplace(&device).first;
  if (!entry.second)
    entry.second = device.load(plan, binary);
  last = &entry;
  return *entry.second;
}

void Kernel::launch(Device &device, const LaunchValues &values,
                    const LaunchOptions &options) {
  auto enqueue = [&](const LaunchValues &all) {
    if (std::optional<Grid> grid = evaluateGrid(plan, all))
      load(device).launch(plan, all, *grid, options);
  };
  if (!needsQueue)
    return enqueue(values);
  LaunchValues withQueue = values;
  withQueue.queue = load(device).claimQueue(options);
  enqueue(withQueue);
}
