#include "tegula.h"

#include "tegula/Runtime/Bundle.h"

#include <atomic>
#include <span>

using namespace tegula;
using namespace tegula::runtime;

static thread_local std::string lastError;

/// Made at the first launch, and kept for as long as the process lives.
static Bundle &getBundle(std::span<tegula_kernel> parts) {
  if (parts.front().version != 1)
    throw FormatError("the kernel needs a later version of Tegula's runtime");
  std::atomic_ref state(parts.front().state);
  void *known = state.load();
  if (known)
    return *static_cast<Bundle *>(known);

  auto bundle = std::make_unique<Bundle>();
  for (const tegula_kernel &kernel : parts) {
    bundle->addInterface(kernel.signature);
    for (const tegula_variant &variant :
         std::span(kernel.variants, kernel.variant_count))
      bundle->add(variant.plan,
                  {variant.binary, variant.binary + variant.binary_bytes});
  }
  if (state.compare_exchange_strong(known, bundle.get()))
    known = bundle.release();
  return *static_cast<Bundle *>(known);
}

static tegula_status fail(tegula_status status, const std::exception &error) {
  lastError = error.what();
  return status;
}

/// Calls `work` with the bundle and the thread's device.
static tegula_status attempt(std::span<tegula_kernel> parts, const auto &work) {
  try {
    Bundle &bundle = getBundle(parts);
    Driver &driver = getDriver();
    work(bundle, driver.getDevice(driver.getCurrentOrdinal()));
    return TEGULA_SUCCESS;
  } catch (const UnknownDeviceError &error) {
    return fail(TEGULA_UNKNOWN_DEVICE, error);
  } catch (const BrokenHintError &error) {
    return fail(TEGULA_BROKEN_HINT, error);
  } catch (const FormatError &error) {
    return fail(TEGULA_BAD_KERNEL, error);
  } catch (const std::exception &error) {
    return fail(TEGULA_LAUNCH_FAILED, error);
  }
}

const char *tegula_last_error() { return lastError.c_str(); }

tegula_status tegula_launch(tegula_kernel *kernel, void *stream,
                            const int64_t *arguments) {
  return tegula_launch_parts(kernel, 1, stream, arguments);
}

tegula_status tegula_launch_parts(tegula_kernel *parts, size_t count,
                                  void *stream, const int64_t *arguments) {
  return attempt({parts, count}, [&](Bundle &bundle, Device &device) {
    bundle.launch(
        device,
        {.arguments = {arguments, arguments + bundle.getNumParameters()}},
        {.stream = stream});
  });
}

tegula_status tegula_preload(tegula_kernel *parts, size_t count) {
  return attempt({parts, count},
                 [](Bundle &bundle, Device &device) { bundle.load(device); });
}
