// Loads and launches AMD's code objects.

#include "HipLibrary.h"

#include <cstdlib>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <unistd.h>

using namespace tegula;
using namespace tegula::runtime;
using namespace tegula::runtime::hip;

/// A failed query must not linger, or the program's next check would see it.
static bool succeeded(const HipLibrary &api, Result result) {
  if (result != kSuccess)
    api.takeError.tryCall();
  return result == kSuccess;
}

namespace {

class HipFunction : public Function {
public:
  HipFunction(const HipLibrary &api, Handle module, Handle function)
      : Function(module, function), api(api) {}

  void launch(const LaunchPlan &plan, const LaunchValues &values, Grid grid,
              const LaunchOptions &options) const override {
    // The hardware counts threads, in 32 bits.
    if (grid[0] > UINT32_MAX / plan.threads)
      throw Error("the grid of " + plan.name + " has " +
                  std::to_string(grid[0]) +
                  " programs on axis 0, which on this GPU takes 0 to " +
                  std::to_string(UINT32_MAX / plan.threads) +
                  "\nhelp: give each program more work");
    ParameterList parameters(plan, values);
    auto call = [&](const auto &entry, auto... more) {
      return entry.tryCall(function, grid[0], grid[1], grid[2], plan.threads, 1,
                           1, plan.sharedBytes, options.stream,
                           parameters.pointers.data(), more...);
    };
    if (Result result = options.cooperative ? call(api.launchCooperative)
                                            : call(api.launch, nullptr))
      api.fail(result, "launching " + plan.name);
  }

private:
  const HipLibrary &api;
};

class HipDevice : public Device {
public:
  HipDevice(const HipLibrary &api, DeviceProperties properties)
      : api(api), properties(std::move(properties)) {}

  const DeviceProperties &getProperties() const override { return properties; }

  bool isCurrent() const override {
    int ordinal = 0;
    api.getDevice(&ordinal);
    return ordinal == properties.ordinal;
  }

  intptr_t enter() override {
    int previous = 0;
    api.getDevice(&previous);
    if (previous != properties.ordinal)
      api.setDevice(properties.ordinal);
    return previous;
  }

  void leave(intptr_t previous) noexcept override {
    if (previous != properties.ordinal)
      api.setDevice.tryCall(static_cast<int>(previous));
  }

  int rank(std::string_view target, bool isAssembly) const override {
    return target == properties.chip;
  }

  std::unique_ptr<Function> load(const LaunchPlan &plan,
                                 const std::string &binary) override {
    Handle module = nullptr;
    if (Result result = api.loadModule.tryCall(&module, binary.data()))
      api.fail(result, "loading " + plan.name + " for " + plan.target + " on " +
                           properties.name);
    Handle function = nullptr;
    api.getFunction(&function, module, plan.name.c_str());
    return std::make_unique<HipFunction>(api, module, function);
  }

  bool canAccess(int64_t address) override {
    int64_t mapped = 0;
    return succeeded(api, api.getPointerAttribute.tryCall(
                              &mapped, DevicePointer, address)) &&
           mapped == address;
  }

  Storage findStorage(int64_t address) override {
    int64_t begin = 0;
    int64_t bytes = 0;
    if (!succeeded(api, api.getAllocation.tryCall(&begin, &bytes, address)))
      return {};
    return {begin, begin + bytes};
  }

  void copy(int64_t to, int64_t from, size_t bytes) override {
    api.synchronize();
    api.copy(to, from, bytes, kCopyInAnyDirection);
    api.synchronize();
  }

  void orderStreams(void *stream, void *other) override {
    api.streams.orderStreams(stream, other);
  }

  void finish(void *stream) override { api.streams.finish(stream); }

  int64_t allocate(size_t bytes) override {
    int64_t address = 0;
    api.allocate(&address, bytes);
    return address;
  }

  void free(int64_t address) override { api.free(address); }

private:
  const HipLibrary &api;
  DeviceProperties properties;
};

class HipDriver : public Driver {
public:
  explicit HipDriver(Handle library) : api(library) { api.init(0); }

  int getCurrentOrdinal() override {
    int ordinal = 0;
    api.getDevice(&ordinal);
    return ordinal;
  }

  Device &getDevice(int ordinal) override {
    std::scoped_lock lock(mutex);
    if (auto known = devices.find(ordinal); known != devices.end())
      return known->second;
    return devices.try_emplace(ordinal, api, describe(ordinal)).first->second;
  }

  DeviceProperties describe(int ordinal) override {
    auto get = [&](DeviceAttribute attribute) {
      int value = 0;
      api.getDeviceAttribute(&value, attribute, ordinal);
      return value;
    };
    Description description = {};
    api.describe(&description, ordinal);
    std::string chip = description.chip;
    return {.ordinal = ordinal,
            .name = description.name,
            .chip = chip.substr(0, chip.find(':')),
            .multiprocessors = get(MultiprocessorCount),
            .warpSize = get(WarpSize),
            .sharedBytes = get(SharedBytesPerBlock),
            .registers = get(RegistersPerBlock),
            .clockKilohertz = get(ClockRate),
            .memoryClockKilohertz = get(MemoryClockRate),
            .memoryBusBits = get(MemoryBusWidth)};
  }

  void synchronize() override { api.synchronize(); }

  std::optional<int> findOwner(int64_t address) override {
    int ordinal = 0;
    if (!succeeded(api, api.getPointerAttribute.tryCall(&ordinal, DeviceOrdinal,
                                                        address)))
      return std::nullopt;
    return ordinal;
  }

private:
  HipLibrary api;
  std::mutex mutex;
  std::map<int, HipDevice> devices;
};

} // namespace

Driver *runtime::openHipDriver(int flags) {
  // The library is slow to load, and of no use without the kernel's driver.
  if (!(flags & RTLD_NOLOAD) && access("/dev/kfd", F_OK) != 0)
    return nullptr;
  const char *rocm = std::getenv("ROCM_PATH");
  std::string installed = std::string(rocm ? rocm : "/opt/rocm") + "/lib/";
  for (const std::string &folder : {std::string(), installed})
    for (const char *suffix : {".7", ".6", ""})
      if (Handle library =
              dlopen((folder + "libamdhip64.so" + suffix).c_str(), flags))
        return new HipDriver(library);
  return nullptr;
}
