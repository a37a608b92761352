/* Launches kernels that `tegula compile` has compiled ahead of time. A program
 * calls the typed function in a kernel's own header, which calls this. */

#ifndef TEGULA_H
#define TEGULA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tegula_status {
  TEGULA_SUCCESS = 0,
  /* The kernel was not compiled for the current GPU. */
  TEGULA_UNKNOWN_DEVICE = 1,
  /* An argument is not what the signature promised. */
  TEGULA_BROKEN_HINT = 2,
  /* There is no driver, it failed, or the grid is out of range. */
  TEGULA_LAUNCH_FAILED = 3,
  /* The kernel is damaged, or needs a later runtime. */
  TEGULA_BAD_KERNEL = 4
} tegula_status;

/* Says why this thread's last failed call failed. The text lasts until the
 * thread's next failure. */
const char *tegula_last_error(void);

/* The rest is for generated code. */

typedef struct tegula_variant {
  const char *plan;
  const unsigned char *binary;
  size_t binary_bytes;
} tegula_variant;

typedef struct tegula_kernel {
  /* The layout of this structure: 1. */
  int version;
  const char *signature;
  const tegula_variant *variants;
  size_t variant_count;
  /* Null at first, and then the runtime's. */
  void *state;
} tegula_kernel;

/* Enqueues on `stream` of the thread's current context, or of GPU 0 if it has
 * none. Each argument is an address, a sign-extended integer or the bits of a
 * float. Safe from several threads. */
tegula_status tegula_launch(tegula_kernel *kernel, void *stream,
                            const int64_t *arguments);

/* The same for a kernel that has a part for each target and configuration. */
tegula_status tegula_launch_parts(tegula_kernel *parts, size_t count,
                                  void *stream, const int64_t *arguments);

/* Loads now what launches in that context would load when they first need it.
 */
tegula_status tegula_preload(tegula_kernel *parts, size_t count);

#ifdef __cplusplus
}
#endif

#endif
