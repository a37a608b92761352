// What Tegula needs from a vendor's driver, which is opened at run time.
// Everything here is safe from several threads, and fails by throwing `Error`.

#ifndef TEGULA_RUNTIME_DRIVER_H
#define TEGULA_RUNTIME_DRIVER_H

#include "tegula/Runtime/LaunchPlan.h"

#include <memory>
#include <stdexcept>

namespace tegula::runtime {

/// Its text is a complete message for the user.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

using Grid = std::array<uint32_t, 3>;

struct LaunchOptions {
  void *stream = nullptr;
  /// May start before the stream's previous kernel has ended.
  bool overlapsPrevious = false;
  /// All blocks must be resident at once.
  bool cooperative = false;
};

/// A kernel's code on one device.
class Function {
public:
  Function(void *module, void *function) : module(module), function(function) {}
  virtual ~Function() = default;
  /// Enqueues `grid` blocks. Never waits for the device or allocates on it, so
  /// a graph can capture it.
  virtual void launch(const LaunchPlan &plan, const LaunchValues &values,
                      Grid grid, const LaunchOptions &options) const = 0;
  /// A value for `LaunchValues::queue`.
  virtual int64_t claimQueue(const LaunchOptions &options) const { return -1; }

  /// The driver's handles.
  void *const module;
  void *const function;
};

struct DeviceProperties {
  int ordinal = 0;
  std::string name;
  /// Such as `sm_90` or `gfx942`.
  std::string chip;
  int multiprocessors = 0;
  int warpSize = 0;
  /// The most that one block can have.
  int sharedBytes = 0;
  int registers = 0;
  int clockKilohertz = 0;
  int memoryClockKilohertz = 0;
  int memoryBusBits = 0;
};

/// One context of one GPU. It lives as long as the process, and is used from
/// threads where it is current.
class Device {
public:
  virtual ~Device() = default;
  virtual const DeviceProperties &getProperties() const = 0;
  /// For the calling thread.
  virtual bool isCurrent() const = 0;
  /// Makes it current, and returns what `leave` needs to undo that.
  virtual intptr_t enter() = 0;
  virtual void leave(intptr_t previous) noexcept = 0;
  /// Zero if it cannot run code for `target`. Else higher is better.
  virtual int rank(std::string_view target, bool isAssembly) const = 0;

  /// The code is never unloaded, since a captured graph may still refer to it.
  virtual std::unique_ptr<Function> load(const LaunchPlan &plan,
                                         const std::string &binary) = 0;

  virtual bool canAccess(int64_t address) = 0;
  /// The allocation around `address`, or the whole address space if unknown.
  virtual Storage findStorage(int64_t address) = 0;
  /// Copies in either direction, after all earlier work and before any later.
  virtual void copy(int64_t to, int64_t from, size_t bytes) = 0;
  /// Makes later work on `stream` wait for what `other` holds now.
  virtual void orderStreams(void *stream, void *other) = 0;
  /// Waits for the work on `stream`, unless a graph is capturing it.
  virtual void finish(void *stream) = 0;

  virtual int64_t allocate(size_t bytes) = 0;
  virtual void free(int64_t address) = 0;
};

/// Keeps a device current for as long as it lives.
class DeviceScope {
public:
  explicit DeviceScope(Device &device)
      : device(device), previous(device.enter()) {}
  DeviceScope(const DeviceScope &) = delete;
  ~DeviceScope() { device.leave(previous); }

private:
  Device &device;
  intptr_t previous;
};

class Driver {
public:
  virtual ~Driver() = default;
  /// The GPU of the calling thread's context, or 0. This makes no context.
  virtual int getCurrentOrdinal() = 0;
  /// The calling thread's context if it is on that GPU, or else the GPU's
  /// primary one. `getCurrentOrdinal` gives the same afterwards.
  virtual Device &getDevice(int ordinal) = 0;
  virtual DeviceProperties describe(int ordinal) = 0;
  /// Waits for the work in the calling thread's context, if it has one.
  virtual void synchronize() = 0;
  /// The GPU whose memory holds `address`, if any does.
  virtual std::optional<int> findOwner(int64_t address) = 0;
};

/// NVIDIA's or AMD's, opened by the first call.
Driver &getDriver();
/// Null until `getDriver` has succeeded.
Driver *findOpenDriver();

/// Such as 12080 for a driver of CUDA 12.8, or zero if there is none. This does
/// not start the driver, so the process may still fork.
int findCudaVersion();

} // namespace tegula::runtime

#endif
