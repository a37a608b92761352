// Stands for libamdhip64.so, with one gfx942, and prints each launch. It is
// compiled against AMD's own header, so it also checks Tegula's statement of
// the interface.

#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <string.h>

// All the GPU's memory.
_Alignas(256) char mock_memory[1 << 16];

static hipError_t lastError;

static hipError_t refuse(void) { return lastError = hipErrorInvalidValue; }

static int isOnDevice(const void *address) {
  return (size_t)address - (size_t)mock_memory < sizeof mock_memory;
}

hipError_t hipInit(unsigned flags) { return hipSuccess; }
const char *hipGetErrorName(hipError_t error) { return "hipErrorMock"; }
const char *hipGetErrorString(hipError_t error) { return "the mock refused"; }

hipError_t hipGetLastError(void) {
  hipError_t error = lastError;
  lastError = hipSuccess;
  return error;
}

hipError_t hipGetDevice(int *device) {
  *device = 0;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) { return device ? refuse() : hipSuccess; }

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  *properties = (hipDeviceProp_t){.name = "Mock",
                                  .gcnArchName = "gfx942:sramecc+:xnack-"};
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute,
                                 int device) {
  const int values[hipDeviceAttributeCudaCompatibleEnd] = {
      [hipDeviceAttributeMultiprocessorCount] = 304,
      [hipDeviceAttributeWarpSize] = 64,
      [hipDeviceAttributeMaxSharedMemoryPerBlock] = 65536,
      [hipDeviceAttributeMaxRegistersPerBlock] = 131072,
      [hipDeviceAttributeClockRate] = 2100000,
      [hipDeviceAttributeMemoryClockRate] = 1300000,
      [hipDeviceAttributeMemoryBusWidth] = 8192,
  };
  *value = values[attribute];
  return hipSuccess;
}

hipError_t hipDeviceSynchronize(void) { return hipSuccess; }

hipError_t hipPointerGetAttribute(void *value, hipPointer_attribute attribute,
                                  hipDeviceptr_t address) {
  if (!isOnDevice(address))
    return refuse();
  if (attribute == HIP_POINTER_ATTRIBUTE_DEVICE_POINTER)
    *(void **)value = address;
  else if (attribute == HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
    *(int *)value = 0;
  else
    return refuse();
  return hipSuccess;
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t *begin, size_t *bytes,
                                 hipDeviceptr_t address) {
  *begin = mock_memory;
  *bytes = sizeof mock_memory;
  return isOnDevice(address) ? hipSuccess : refuse();
}

hipError_t hipMemcpy(void *to, const void *from, size_t bytes,
                     hipMemcpyKind kind) {
  memcpy(to, from, bytes);
  return kind == hipMemcpyDefault ? hipSuccess : refuse();
}

hipError_t hipMalloc(void **address, size_t bytes) {
  *address = mock_memory;
  return hipSuccess;
}

hipError_t hipFree(void *address) { return hipSuccess; }

hipError_t hipStreamIsCapturing(hipStream_t stream,
                                hipStreamCaptureStatus *status) {
  *status = hipStreamCaptureStatusNone;
  return hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t stream) { return hipSuccess; }

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
  return flags == hipEventDisableTiming ? hipSuccess : refuse();
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return hipSuccess;
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event,
                              unsigned flags) {
  return hipSuccess;
}

hipError_t hipEventDestroy(hipEvent_t event) { return hipSuccess; }

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
  enum { kMachineAt = 18, kAmdgpu = 224 };
  const unsigned char *elf = image;
  return memcmp(elf, "\177ELF", 4) == 0 && elf[kMachineAt] == kAmdgpu
             ? hipSuccess
             : refuse();
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module,
                                const char *name) {
  *function = (hipFunction_t)strdup(name);
  return hipSuccess;
}

// The kernels of the tests take a pointer and an integer.
static hipError_t launch(hipFunction_t function, unsigned x, unsigned y,
                         unsigned z, unsigned threads, hipStream_t stream,
                         void **parameters, int cooperative) {
  printf("launch name='%s' grid=%u,%u,%u threads=%u stream=%zu cooperative=%d "
         "values=[%td,%d]\n",
         (const char *)function, x, y, z, threads, (size_t)stream, cooperative,
         *(char **)parameters[0] - mock_memory, *(int *)parameters[1]);
  fflush(stdout);
  return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y,
                                 unsigned z, unsigned threads, unsigned height,
                                 unsigned depth, unsigned sharedBytes,
                                 hipStream_t stream, void **parameters,
                                 void **extra) {
  return extra ? refuse()
               : launch(function, x, y, z, threads * height * depth, stream,
                        parameters, 0);
}

hipError_t
hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned x, unsigned y,
                                 unsigned z, unsigned threads, unsigned height,
                                 unsigned depth, unsigned sharedBytes,
                                 hipStream_t stream, void **parameters) {
  return launch(function, x, y, z, threads * height * depth, stream, parameters,
                1);
}
