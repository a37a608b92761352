#include "Library.h"

#include <atomic>
#include <bit>
#include <dlfcn.h>

using namespace tegula;
using namespace tegula::runtime;

static_assert(std::endian::native == std::endian::little,
              "a narrow argument is passed as the first bytes of its value");

Handle Library::find(const char *symbol) const {
  if (Handle function = dlsym(handle, symbol))
    return function;
  throw Error(std::string("the GPU's driver lacks ") + symbol +
              "\nhelp: install " + needed + " or later");
}

void Library::fail(Result result, std::string_view action,
                   std::string_view help) const {
  auto [text, name] = explain(result);
  std::string message = std::string(action) + " failed: ";
  message += text ? text : "unknown error";
  message += " (" + (name ? name : std::to_string(result)) + ")";
  if (!help.empty())
    message.append("\nhelp: ").append(help);
  throw Error(message);
}

static thread_local std::vector<const void *> threadPointers;

ParameterList::ParameterList(const LaunchPlan &plan, const LaunchValues &values)
    : pointers(threadPointers), derived(plan.derived.size()) {
  pointers.clear();
  for (const int64_t &argument : values.arguments)
    pointers.push_back(&argument);
  for (size_t i = 0; i < derived.size(); ++i) {
    derived[i] = plan.derived[i].evaluate(values);
    pointers.push_back(&derived[i]);
  }
}

static Driver *openDriver() {
  // The one that the program already uses is the one that its arrays are on.
  for (int flags : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW})
    for (auto open : {openCudaDriver, openHipDriver})
      if (Driver *driver = open(flags))
        return driver;
  throw Error("there is no driver for a GPU: neither libcuda.so.1 nor "
              "libamdhip64.so can be opened\nhelp: install one, or pass host "
              "arrays to run the kernel in the simulator");
}

/// Never destroyed: other threads may launch while the process exits.
static std::atomic<Driver *> openedDriver;

Driver &runtime::getDriver() {
  static Driver *driver = openedDriver = openDriver();
  return *driver;
}

Driver *runtime::findOpenDriver() { return openedDriver; }
