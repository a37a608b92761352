// Loads and launches cubins.

#include "CudaLibrary.h"

#include <bit>
#include <charconv>
#include <dlfcn.h>
#include <map>
#include <mutex>

using namespace tegula;
using namespace tegula::runtime;
using namespace tegula::runtime::cuda;

namespace {

class CudaFunction : public Function {
public:
  CudaFunction(const CudaLibrary &api, int driverVersion, Handle module,
               Handle function)
      : Function(module, function), api(api), driverVersion(driverVersion) {}

  void launch(const LaunchPlan &plan, const LaunchValues &values, Grid grid,
              const LaunchOptions &options) const override {
    ParameterList parameters(plan, values);
    std::vector<EncodedTensorMap> maps(plan.tensorMaps.size());
    for (size_t i = 0; i < maps.size(); ++i) {
      encode(plan, plan.tensorMaps[i], values, maps[i]);
      parameters.pointers.push_back(&maps[i]);
    }

    LaunchAttribute attributes[3];
    unsigned count = 0;
    if (plan.clusterSize > 1)
      attributes[count++] = {LaunchAttribute::ClusterDimension,
                             {plan.clusterSize, 1, 1}};
    if (options.overlapsPrevious)
      attributes[count++] = {LaunchAttribute::ProgrammaticStreamSerialization,
                             {1}};
    if (options.cooperative)
      attributes[count++] = {LaunchAttribute::Cooperative, {1}};

    LaunchConfig config = {.grid = {grid[0], grid[1], grid[2]},
                           .block = {plan.threads, 1, 1},
                           .sharedBytes = plan.sharedBytes,
                           .stream = options.stream,
                           .attributes = attributes,
                           .numAttributes = count};
    if (Result result = api.launch.tryCall(&config, function,
                                           parameters.pointers.data(), nullptr))
      api.fail(result, "launching " + plan.name);
  }

  /// A launch leaves its counter at zero, so those of one stream share one. A
  /// graph may be replayed on any stream, so each launch in it keeps its own.
  int64_t claimQueue(const LaunchOptions &options) const override {
    if (options.overlapsPrevious)
      return -1;
    int isCapturing = 0;
    api.streams.isCapturing(options.stream, &isCapturing);
    unsigned long long stream = 0;
    if (!isCapturing)
      api.getStreamId(options.stream, &stream);
    std::scoped_lock lock(mutex);
    if (auto known = queues.find(stream); !isCapturing && known != queues.end())
      return known->second;
    if (claimed == kQueues)
      return -1;
    if (!isCapturing)
      queues[stream] = claimed;
    return claimed++;
  }

private:
  void encode(const LaunchPlan &plan, const TensorMap &map,
              const LaunchValues &values, EncodedTensorMap &encoded) const {
    constexpr TensorMapType kTypes[] = {UInt8, UInt16, UInt32, UInt64};
    constexpr uint32_t kSteps[TensorMap::kMaxRank] = {1, 1, 1, 1, 1};
    int64_t extents[TensorMap::kMaxRank] = {map.extents[0].evaluate(values)};
    int64_t strides[TensorMap::kMaxRank] = {};
    // Inexact only where it is far too large to matter.
    double spannedBytes = static_cast<double>(extents[0]) * map.elementBytes;
    for (size_t axis = 1; axis < map.box.size(); ++axis) {
      extents[axis] = map.extents[axis].evaluate(values);
      strides[axis - 1] = map.strides[axis - 1].evaluate(values);
      spannedBytes += (static_cast<double>(extents[axis]) - 1) *
                      static_cast<double>(strides[axis - 1]);
    }

    if (Result result = api.encodeTensorMap.tryCall(
            &encoded, kTypes[std::countr_zero(map.elementBytes)],
            map.box.size(), map.address.evaluate(values), extents, strides,
            map.box.data(), kSteps, kNoInterleave,
            TensorMapSwizzle(std::bit_width(map.swizzleBytes / 32)),
            kPromote128Bytes, kFillWithZero))
      api.fail(result, "describing argument '" +
                           plan.parameters[map.argument].name + "' of " +
                           plan.name + " to TMA");

    // Drivers up to 13.1 set a bit that is wrong for small arrays. A map that
    // spans all addresses may stand for one.
    if ((driverVersion <= 13010 && spannedBytes < 128 * 1024) ||
        spannedBytes > 0x1p63)
      encoded.words[1] &= ~(uint64_t{1} << 21);
  }

  const CudaLibrary &api;
  int driverVersion;
  mutable std::mutex mutex;
  mutable std::map<unsigned long long, int64_t> queues;
  mutable int64_t claimed = 0;
};

class CudaDevice : public Device {
public:
  CudaDevice(const CudaLibrary &api, Handle context,
             DeviceProperties properties)
      : api(api), context(context), properties(std::move(properties)) {}

  const DeviceProperties &getProperties() const override { return properties; }

  bool isCurrent() const override {
    Handle current = nullptr;
    api.getContext(&current);
    return current == context;
  }

  intptr_t enter() override {
    Handle previous = nullptr;
    api.getContext(&previous);
    if (previous != context)
      api.setContext(context);
    return std::bit_cast<intptr_t>(previous);
  }

  void leave(intptr_t previous) noexcept override {
    if (std::bit_cast<Handle>(previous) != context)
      api.setContext.tryCall(std::bit_cast<Handle>(previous));
  }

  int rank(std::string_view target, bool isAssembly) const override {
    auto getCapability = [](std::string_view name) {
      int capability = 0;
      if (name.starts_with("sm_"))
        std::from_chars(name.data() + 3, name.data() + name.size(), capability);
      return capability;
    };
    int built = getCapability(target);
    int present = getCapability(properties.chip);
    // A binary also runs on later minor versions, and PTX on any later chip,
    // unless the target ends in `a`. PTX comes last, as it makes loading slow.
    constexpr int kBinaryBonus = 10000;
    bool runs = target.ends_with('a')
                    ? built == present
                    : built > 0 && built <= present &&
                          (isAssembly || built / 10 == present / 10);
    return runs ? built + (isAssembly ? 0 : kBinaryBonus) : 0;
  }

  std::unique_ptr<Function> load(const LaunchPlan &plan,
                                 const std::string &binary) override {
    int version = findCudaVersion();
    Handle module = nullptr;
    if (Result result = api.loadModule.tryCall(&module, binary.data()))
      api.fail(result,
               "loading " + plan.name + " for " + plan.target + " on " +
                   properties.name,
               "this driver takes code from a ptxas of CUDA " +
                   std::to_string(version / 1000) +
                   " or earlier; TEGULA_CUDA or TEGULA_PTXAS chooses one");
    auto prepare = [&](const std::string &name, unsigned sharedBytes) {
      Handle function = nullptr;
      api.getFunction(&function, module, name.c_str());
      if (sharedBytes > 0)
        api.setFunctionAttribute(function, MaxDynamicSharedBytes,
                                 static_cast<int>(sharedBytes));
      return function;
    };
    for (const ChildKernel &child : plan.children)
      prepare(child.name, child.sharedBytes);
    Handle function = prepare(plan.name, plan.sharedBytes);
    if (plan.clusterSize > 8)
      api.setFunctionAttribute(function, NonPortableClusterSizeAllowed, 1);
    return std::make_unique<CudaFunction>(api, version, module, function);
  }

  bool canAccess(int64_t address) override {
    int64_t mapped = 0;
    return api.getPointerAttribute.tryCall(&mapped, DevicePointer, address) ==
               kSuccess &&
           mapped == address;
  }

  Storage findStorage(int64_t address) override {
    int64_t begin = 0;
    int64_t bytes = 0;
    if (api.getPointerAttribute.tryCall(&begin, RangeStart, address) ||
        api.getPointerAttribute.tryCall(&bytes, RangeSize, address))
      return {};
    return {begin, begin + bytes};
  }

  void copy(int64_t to, int64_t from, size_t bytes) override {
    api.synchronize();
    api.copy(to, from, bytes);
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
  const CudaLibrary &api;
  Handle context;
  DeviceProperties properties;
};

class CudaDriver : public Driver {
public:
  explicit CudaDriver(Handle library) : api(library) { api.init(0); }

  int getCurrentOrdinal() override {
    int device = 0;
    return api.getContextDevice.tryCall(&device) == kSuccess ? device : 0;
  }

  Device &getDevice(int ordinal) override {
    Handle current = nullptr;
    api.getContext(&current);
    Handle context = current;
    if (!current || getCurrentOrdinal() != ordinal) {
      int device = 0;
      api.getDevice(&device, ordinal);
      api.retainPrimaryContext(&context, device);
    }
    // To CUDA's runtime, a thread without a context is on GPU 0 already.
    if (!current && ordinal == 0)
      api.setContext(context);

    // A new context can reuse the handle of a destroyed one, but not its id.
    unsigned long long id = 0;
    api.getContextId(context, &id);
    std::scoped_lock lock(mutex);
    if (auto known = devices.find(id); known != devices.end())
      return known->second;
    return devices.try_emplace(id, api, context, describe(ordinal))
        .first->second;
  }

  DeviceProperties describe(int ordinal) override {
    int device = 0;
    api.getDevice(&device, ordinal);
    auto get = [&](DeviceAttribute attribute) {
      int value = 0;
      api.getDeviceAttribute(&value, attribute, device);
      return value;
    };
    char name[256] = {};
    api.getDeviceName(name, sizeof(name) - 1, device);
    int capability = get(CapabilityMajor) * 10 + get(CapabilityMinor);
    return {.ordinal = device,
            .name = name,
            .chip = "sm_" + std::to_string(capability),
            .multiprocessors = get(MultiprocessorCount),
            .warpSize = get(WarpSize),
            .sharedBytes = get(SharedBytesPerBlockOptIn),
            .registers = get(RegistersPerBlock),
            .clockKilohertz = get(ClockRate),
            .memoryClockKilohertz = get(MemoryClockRate),
            .memoryBusBits = get(MemoryBusWidth)};
  }

  void synchronize() override {
    Handle context = nullptr;
    api.getContext(&context);
    if (context)
      api.synchronize();
  }

  std::optional<int> findOwner(int64_t address) override {
    int ordinal = 0;
    if (api.getPointerAttribute.tryCall(&ordinal, DeviceOrdinal, address))
      return std::nullopt;
    return ordinal;
  }

private:
  CudaLibrary api;
  std::mutex mutex;
  std::map<unsigned long long, CudaDevice> devices;
};

} // namespace

Driver *runtime::openCudaDriver(int flags) {
  Handle library = dlopen("libcuda.so.1", flags);
  return library ? new CudaDriver(library) : nullptr;
}

int runtime::findCudaVersion() {
  int version = 0;
  if (Handle library = dlopen("libcuda.so.1", RTLD_LAZY))
    if (Handle function = dlsym(library, "cuDriverGetVersion"))
      reinterpret_cast<Result (*)(int *)>(function)(&version);
  return version;
}
