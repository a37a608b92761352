// The part of the CUDA driver's binary interface that Tegula calls. Stating it
// here lets Tegula build without a toolkit; the tests check it against a mock
// driver that is compiled with NVIDIA's own header.

#ifndef TEGULA_LIB_RUNTIME_NVIDIA_CUDALIBRARY_H
#define TEGULA_LIB_RUNTIME_NVIDIA_CUDALIBRARY_H

#include "../Library.h"

namespace tegula::runtime::cuda {

enum DeviceAttribute : int {
  WarpSize = 10,
  RegistersPerBlock = 12,
  ClockRate = 13,
  MultiprocessorCount = 16,
  MemoryClockRate = 36,
  MemoryBusWidth = 37,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  SharedBytesPerBlockOptIn = 97,
};

enum FunctionAttribute : int {
  MaxDynamicSharedBytes = 8,
  NonPortableClusterSizeAllowed = 14,
};

enum PointerAttribute : int {
  DevicePointer = 3,
  DeviceOrdinal = 9,
  RangeStart = 11,
  RangeSize = 12,
};

struct LaunchAttribute {
  enum Id : int {
    Cooperative = 2,
    ClusterDimension = 4,
    ProgrammaticStreamSerialization = 6,
  };
  Id id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned sharedBytes;
  Handle stream;
  LaunchAttribute *attributes;
  unsigned numAttributes;
};

struct alignas(128) EncodedTensorMap {
  uint64_t words[16];
};

enum TensorMapType : int { UInt8 = 0, UInt16 = 1, UInt32 = 2, UInt64 = 4 };
enum TensorMapSwizzle : int { NoSwizzle, Swizzle32, Swizzle64, Swizzle128 };
constexpr int kNoInterleave = 0;
constexpr int kPromote128Bytes = 2;
constexpr int kFillWithZero = 0;

class CudaLibrary : public Library {
  std::pair<const char *, const char *> explain(Result result) const override {
    std::pair<const char *, const char *> explanation;
    getErrorText.tryCall(result, &explanation.first);
    getErrorName.tryCall(result, &explanation.second);
    return explanation;
  }

public:
  explicit CudaLibrary(Handle handle) : Library(handle, "one for CUDA 12") {}

  Entry<unsigned> init{*this, "cuInit"};
  Entry<Result, const char **> getErrorName{*this, "cuGetErrorName"};
  Entry<Result, const char **> getErrorText{*this, "cuGetErrorString"};

  Entry<int *, int> getDevice{*this, "cuDeviceGet"};
  Entry<char *, int, int> getDeviceName{*this, "cuDeviceGetName"};
  Entry<int *, DeviceAttribute, int> getDeviceAttribute{*this,
                                                        "cuDeviceGetAttribute"};

  Entry<Handle *, int> retainPrimaryContext{*this, "cuDevicePrimaryCtxRetain"};
  Entry<Handle *> getContext{*this, "cuCtxGetCurrent"};
  Entry<Handle> setContext{*this, "cuCtxSetCurrent"};
  Entry<Handle, unsigned long long *> getContextId{*this, "cuCtxGetId"};
  Entry<int *> getContextDevice{*this, "cuCtxGetDevice"};
  Entry<> synchronize{*this, "cuCtxSynchronize"};

  Entry<void *, PointerAttribute, int64_t> getPointerAttribute{
      *this, "cuPointerGetAttribute"};
  Entry<int64_t, int64_t, size_t> copy{*this, "cuMemcpy"};
  Entry<int64_t *, size_t> allocate{*this, "cuMemAlloc_v2"};
  Entry<int64_t> free{*this, "cuMemFree_v2"};

  Entry<Handle, unsigned long long *> getStreamId{*this, "cuStreamGetId"};
  Streams streams = {
      {*this, "cuEventCreate"},       {*this, "cuEventRecord"},
      {*this, "cuStreamWaitEvent"},   {*this, "cuEventDestroy_v2"},
      {*this, "cuStreamIsCapturing"}, {*this, "cuStreamSynchronize"}};

  Entry<Handle *, const void *> loadModule{*this, "cuModuleLoadData"};
  Entry<Handle *, Handle, const char *> getFunction{*this,
                                                    "cuModuleGetFunction"};
  Entry<Handle, FunctionAttribute, int> setFunctionAttribute{
      *this, "cuFuncSetAttribute"};
  Entry<const LaunchConfig *, Handle, const void **, void **> launch{
      *this, "cuLaunchKernelEx"};

  /// Takes the result, type, rank, address, extents, strides, box, steps,
  /// interleave, swizzle, promotion and fill.
  Entry<EncodedTensorMap *, TensorMapType, uint32_t, int64_t, const int64_t *,
        const int64_t *, const uint32_t *, const uint32_t *, int,
        TensorMapSwizzle, int, int>
      encodeTensorMap{*this, "cuTensorMapEncodeTiled"};
};

} // namespace tegula::runtime::cuda

#endif
