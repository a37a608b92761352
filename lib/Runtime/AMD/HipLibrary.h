// The part of HIP's binary interface that Tegula calls, as of ROCm 6. The tests
// check it against a mock that is compiled with AMD's own header.

#ifndef TEGULA_RUNTIME_AMD_HIPLIBRARY_H
#define TEGULA_RUNTIME_AMD_HIPLIBRARY_H

#include "../Library.h"

namespace tegula::runtime::hip {

enum DeviceAttribute : int {
  ClockRate = 5,
  MemoryBusWidth = 59,
  MemoryClockRate = 60,
  MultiprocessorCount = 63,
  RegistersPerBlock = 71,
  SharedBytesPerBlock = 74,
  WarpSize = 87,
};

enum PointerAttribute : int { DevicePointer = 3, DeviceOrdinal = 9 };

constexpr int kCopyInAnyDirection = 4;

struct alignas(8) Description {
  char name[256];
  char unusedBefore[904];
  /// Such as `gfx942:sramecc+:xnack-`.
  char chip[256];
  char unusedAfter[56];
};

class HipLibrary : public Library {
  using Explainer = const char *(*)(Result);
  Explainer getErrorName = reinterpret_cast<Explainer>(find("hipGetErrorName"));
  Explainer getErrorText =
      reinterpret_cast<Explainer>(find("hipGetErrorString"));

  std::pair<const char *, const char *> explain(Result result) const override {
    return {getErrorText(result), getErrorName(result)};
  }

  /// Takes the grid, the block, shared bytes, the stream and the parameters.
  template <typename... More>
  using Launch = Entry<Handle, unsigned, unsigned, unsigned, unsigned, unsigned,
                       unsigned, unsigned, Handle, const void **, More...>;

public:
  explicit HipLibrary(Handle handle) : Library(handle, "ROCm 6") {}

  Entry<unsigned> init{*this, "hipInit"};
  /// Returns and clears this thread's last error.
  Entry<> takeError{*this, "hipGetLastError"};

  Entry<int *> getDevice{*this, "hipGetDevice"};
  Entry<int> setDevice{*this, "hipSetDevice"};
  Entry<Description *, int> describe{*this, "hipGetDevicePropertiesR0600"};
  Entry<int *, DeviceAttribute, int> getDeviceAttribute{
      *this, "hipDeviceGetAttribute"};
  Entry<> synchronize{*this, "hipDeviceSynchronize"};

  Entry<void *, PointerAttribute, int64_t> getPointerAttribute{
      *this, "hipPointerGetAttribute"};
  Entry<int64_t *, int64_t *, int64_t> getAllocation{*this,
                                                     "hipMemGetAddressRange"};
  Entry<int64_t, int64_t, size_t, int> copy{*this, "hipMemcpy"};
  Entry<int64_t *, size_t> allocate{*this, "hipMalloc"};
  Entry<int64_t> free{*this, "hipFree"};

  Streams streams = {
      {*this, "hipEventCreateWithFlags"}, {*this, "hipEventRecord"},
      {*this, "hipStreamWaitEvent"},      {*this, "hipEventDestroy"},
      {*this, "hipStreamIsCapturing"},    {*this, "hipStreamSynchronize"}};

  Entry<Handle *, const void *> loadModule{*this, "hipModuleLoadData"};
  Entry<Handle *, Handle, const char *> getFunction{*this,
                                                    "hipModuleGetFunction"};
  Launch<void **> launch{*this, "hipModuleLaunchKernel"};
  Launch<> launchCooperative{*this, "hipModuleLaunchCooperativeKernel"};
};

} // namespace tegula::runtime::hip

#endif
