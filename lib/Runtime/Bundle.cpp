#include "tegula/Runtime/Bundle.h"

#include <algorithm>
#include <set>
#include <utility>

using namespace tegula;
using namespace tegula::runtime;

static LaunchPlan parsePlan(std::string_view text) {
  std::optional<LaunchPlan> plan = LaunchPlan::parse(text);
  if (!plan)
    throw FormatError("a launch plan is damaged, or from a later Tegula\n"
                      "help: compile the kernel again");
  return std::move(*plan);
}

static void checkParameters(const LaunchPlan &plan, size_t count) {
  if (plan.parameters.size() != count)
    throw FormatError("a variant of " + plan.name +
                      " does not have its parameters");
}

void Bundle::addInterface(std::string_view text) {
  const LaunchPlan &plan = interfaces.emplace_back(parsePlan(text));
  checkParameters(plan, getNumParameters());
}

void Bundle::add(std::string_view text, std::string code) {
  LaunchPlan plan = parsePlan(text);
  checkParameters(plan, getNumParameters());
  variants.emplace_back(std::move(plan), std::move(code), interfaces.back());
}

const std::vector<Bundle::Variant *> &
Bundle::getVariants(const Device &device) {
  std::scoped_lock lock(mutex);
  std::vector<Variant *> &found = usable[&device];
  if (!found.empty())
    return found;

  const DeviceProperties &properties = device.getProperties();
  auto getRank = [&](const Variant &variant) {
    return device.rank(variant.getPlan().target, variant.isAssembly());
  };
  // A variant relies on those before it, so a target must fit as a whole.
  std::set<int> tooLarge;
  for (const Variant &variant : variants)
    if (std::cmp_less(properties.sharedBytes, variant.getPlan().sharedBytes))
      tooLarge.insert(getRank(variant));
  int best = 1;
  for (Variant &variant : variants) {
    int rank = getRank(variant);
    if (rank < best || tooLarge.contains(rank))
      continue;
    if (std::exchange(best, rank) < rank)
      found.clear();
    found.push_back(&variant);
  }
  if (found.empty())
    throw UnknownDeviceError(
        interfaces.front().name + " was not compiled for " + properties.name +
        " (" + properties.chip + ")\nhelp: add a --target for it");
  return found;
}

void Bundle::load(Device &device) {
  for (Variant *variant : getVariants(device))
    variant->load(device);
}

static const Expression *findBrokenGuard(const LaunchPlan &plan,
                                         const LaunchValues &values) {
  auto found = std::ranges::find(plan.guards, 0, [&](const Expression &guard) {
    return guard.evaluate(values);
  });
  return found == plan.guards.end() ? nullptr : &*found;
}

void Bundle::launch(Device &device, LaunchValues values,
                    const LaunchOptions &options) {
  const std::vector<Variant *> &candidates = getVariants(device);
  values.storages.resize(values.arguments.size());
  values.multiprocessors = device.getProperties().multiprocessors;

  const LaunchPlan *interface = nullptr;
  bool applies = false, anyApplies = false;
  for (Variant *variant : candidates) {
    if (std::exchange(interface, &variant->interface) != &variant->interface)
      applies = !findBrokenGuard(*interface, values);
    if (!applies)
      continue;
    anyApplies = true;
    for (int axis = 0; axis < 3; ++axis)
      values.grid[axis] = interface->grid[axis].evaluate(values);
    for (unsigned index : variant->getStoragesRead())
      if (values.storages[index].end == Storage().end)
        values.storages[index] = device.findStorage(values.arguments[index]);
    if (variant->check(values) != Fit::Wrong)
      return variant->launch(device, values, options);
  }

  const LaunchPlan &first = candidates.front()->interface;
  if (!anyApplies)
    throw BrokenHintError("the arguments of " + first.name +
                          " break its signature, which promises " +
                          findBrokenGuard(first, values)->str());
  throw FormatError(first.name + " lacks its general variant");
}
