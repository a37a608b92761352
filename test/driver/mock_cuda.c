// Stands for libcuda.so.1. It is compiled against NVIDIA's own header, so it
// also checks Tegula's statement of the interface. Its GPUs' memory is the
// host's, and a launch only leaves a line in a log.

#include <cuda.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kDevices = 4, kMaxAllocations = 4096 };
static const int kCapabilities[kDevices] = {90, 86, 130, 70};

struct CUctx_st {
  int device;
};
struct CUmod_st {
  int device;
};
struct CUfunc_st {
  int device;
  int sharedLimit;
  char name[128];
};
struct CUevent_st {
  CUstream stream;
};
typedef struct {
  CUdeviceptr begin;
  size_t bytes;
  int device;
} Allocation;

static struct CUctx_st contexts[kDevices] = {{0}, {1}, {2}, {3}};
static _Thread_local CUcontext current;
static Allocation allocations[kMaxAllocations];
static int allocationCount;

//===----------------------------------------------------------------------===//
// For the tests
//===----------------------------------------------------------------------===//

static pthread_mutex_t logMutex = PTHREAD_MUTEX_INITIALIZER;
static char logText[1 << 20];
static size_t logLength;

// How many of a launch's parameters to log.
int mock_logged_parameters;
// What launches return.
int mock_launch_result;
// Counts the calls that could have made a context.
int mock_retained_contexts;
// Whether a graph is capturing every stream.
int mock_is_capturing;
// If set, each launch stores this where its first parameter points.
int mock_stored_value;
// If set, the driver's version.
int mock_version;

static void record(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  pthread_mutex_lock(&logMutex);
  if (logLength < sizeof logText - 1024)
    logLength += vsnprintf(logText + logLength, 1024, format, arguments);
  pthread_mutex_unlock(&logMutex);
  va_end(arguments);
}

const char *mock_take_log(void) {
  logText[logLength] = 0;
  logLength = 0;
  return logText;
}

void *mock_allocate(int device, size_t bytes) {
  if (allocationCount == kMaxAllocations)
    return NULL;
  void *memory = aligned_alloc(256, bytes / 256 * 256 + 256);
  memset(memory, 0, bytes);
  allocations[allocationCount++] =
      (Allocation){(CUdeviceptr)memory, bytes, device};
  return memory;
}

//===----------------------------------------------------------------------===//
// Devices and contexts
//===----------------------------------------------------------------------===//

CUresult cuInit(unsigned flags) { return CUDA_SUCCESS; }

CUresult cuDriverGetVersion(int *version) {
  *version = 13000;
  if (mock_version)
    *version = mock_version;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = "CUDA_ERROR_MOCK";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  *text = "the mock refused";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < kDevices ? CUDA_SUCCESS
                                            : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  snprintf(name, length, "Mock %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
      [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] =
          kCapabilities[device] / 10,
      [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] =
          kCapabilities[device] % 10,
      [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 100 + device,
      [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
      [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 232448,
      [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK] = 65536,
      [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 2000000,
      [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = 2500000,
      [CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 5120,
  };
  *value = values[attribute];
  if (attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN &&
      kCapabilities[device] == 86)
    *value = 101376;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = &contexts[device];
  ++mock_retained_contexts;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  *id = 1 + context->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  if (!current)
    return CUDA_ERROR_INVALID_CONTEXT;
  *device = current->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  record("synchronize\n");
  return CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Memory and streams
//===----------------------------------------------------------------------===//

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
  const Allocation *found = allocations;
  const Allocation *end = allocations + allocationCount;
  while (found != end && address - found->begin >= found->bytes)
    ++found;
  if (found == end)
    return CUDA_ERROR_INVALID_VALUE;
  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
    if (!current || current->device != found->device)
      return CUDA_ERROR_INVALID_VALUE;
    *(CUdeviceptr *)value = address;
    return CUDA_SUCCESS;
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
    *(int *)value = found->device;
    return CUDA_SUCCESS;
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    *(CUdeviceptr *)value = found->begin;
    return CUDA_SUCCESS;
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    *(size_t *)value = found->bytes;
    return CUDA_SUCCESS;
  default:
    return CUDA_ERROR_NOT_SUPPORTED;
  }
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  memcpy((void *)to, (void *)from, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  if (!current)
    return CUDA_ERROR_INVALID_CONTEXT;
  *address = (CUdeviceptr)mock_allocate(current->device, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) { return CUDA_SUCCESS; }

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  *status = mock_is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                              : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
  *id = (size_t)stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  record("synchronize stream=%zu\n", (size_t)stream);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  *event = calloc(1, sizeof **event);
  return flags == CU_EVENT_DISABLE_TIMING ? CUDA_SUCCESS
                                          : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  event->stream = stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  record("wait stream=%zu for=%zu\n", (size_t)stream, (size_t)event->stream);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  free(event);
  return CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  enum { kAbiVersionAt = 8 };
  int isPtx = *(const char *)image == '/' && strstr(image, "\n.target sm_");
  if (!isPtx && memcmp(image, "\177ELF", 4) != 0)
    return CUDA_ERROR_INVALID_IMAGE;
  if (!isPtx && mock_version / 1000 == 12 &&
      ((const char *)image)[kAbiVersionAt] != 7)
    return CUDA_ERROR_INVALID_IMAGE;
  *module = malloc(sizeof **module);
  (*module)->device = current->device;
  record("load device=%d ptx=%d\n", current->device, isPtx);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  *function = malloc(sizeof **function);
  **function = (struct CUfunc_st){module->device, 48 << 10, ""};
  snprintf((*function)->name, sizeof(*function)->name, "%s", name);
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute,
                            int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    function->sharedLimit = value;
  return CUDA_SUCCESS;
}

// Refuses what the driver's manual rules out.
CUresult cuTensorMapEncodeTiled(
    CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
    const cuuint64_t *extents, const cuuint64_t *strides, const cuuint32_t *box,
    const cuuint32_t *steps, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
    CUtensorMapFloatOOBfill fill) {
  int bytes = type == CU_TENSOR_MAP_DATA_TYPE_UINT8    ? 1
              : type == CU_TENSOR_MAP_DATA_TYPE_UINT16 ? 2
              : type == CU_TENSOR_MAP_DATA_TYPE_UINT32 ? 4
                                                       : 8;
  int rowBytes = box[0] * bytes;
  int ok = (uintptr_t)map % 64 == 0 && (uintptr_t)address % 16 == 0 &&
           rank >= 1 && rank <= 5 && rowBytes % 16 == 0 &&
           (swizzle == CU_TENSOR_MAP_SWIZZLE_NONE || rowBytes <= 16 << swizzle);
  for (cuuint32_t axis = 0; ok && axis < rank; ++axis)
    ok = extents[axis] - 1 < 1ull << 32 && box[axis] - 1 < 256 &&
         (axis == 0 ||
          (strides[axis - 1] % 16 == 0 && strides[axis - 1] < 1ull << 40));
  return ok ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **parameters, void **extra) {
  if (!current || current->device != function->device)
    return CUDA_ERROR_INVALID_HANDLE;
  if (config->sharedMemBytes > (unsigned)function->sharedLimit)
    return CUDA_ERROR_INVALID_VALUE;
  if (logLength >= sizeof logText - 1024)
    return mock_launch_result;

  if (mock_stored_value)
    **(int **)parameters[0] = mock_stored_value;
  int cooperative = 0, overlapping = 0;
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    const CUlaunchAttribute *attribute = &config->attrs[i];
    if (attribute->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
      cooperative = attribute->value.cooperative;
    if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      overlapping = attribute->value.programmaticStreamSerializationAllowed;
  }
  char values[512] = "";
  for (int i = 0, at = 0; i < mock_logged_parameters && i < 16; ++i)
    at += sprintf(values + at, "%lld,", *(long long *)parameters[i]);
  record("launch name='%s' device=%d stream=%zu grid=%u,%u,%u threads=%u "
         "cooperative=%d overlapping=%d values=[%s]\n",
         function->name, current->device, (size_t)config->hStream,
         config->gridDimX, config->gridDimY, config->gridDimZ,
         config->blockDimX, cooperative, overlapping, values);
  return mock_launch_result;
}
