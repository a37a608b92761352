// A vendor's driver as a shared library, whose functions return an error code.

#ifndef TEGULA_RUNTIME_LIBRARY_H
#define TEGULA_RUNTIME_LIBRARY_H

#include "tegula/Runtime/Driver.h"

namespace tegula::runtime {

using Handle = void *;
using Result = int;
constexpr Result kSuccess = 0;

class Library {
public:
  virtual ~Library() = default;

  /// Throws an error that says why `action` gave `result`.
  [[noreturn]] void fail(Result result, std::string_view action,
                         std::string_view help = {}) const;

protected:
  /// `needed` names the oldest driver that has all the functions.
  Library(Handle handle, const char *needed) : handle(handle), needed(needed) {}

  /// The error's text and its name. Either may be null.
  virtual std::pair<const char *, const char *> explain(Result) const = 0;

  /// Throws if there is no such symbol.
  Handle find(const char *symbol) const;

  template <typename... Parameters>
  class Entry {
  public:
    Entry(const Library &library, const char *symbol)
        : library(library), symbol(symbol),
          function(reinterpret_cast<decltype(function)>(library.find(symbol))) {
    }
    Result tryCall(Parameters... arguments) const {
      return function(arguments...);
    }
    /// Throws unless the call succeeds.
    void operator()(Parameters... arguments) const {
      if (Result result = function(arguments...))
        library.fail(result, symbol);
    }

  private:
    const Library &library;
    const char *symbol;
    Result (*function)(Parameters...);
  };

  /// Every vendor gives these the same parameters and flags.
  struct Streams {
    Entry<Handle *, unsigned> create;
    Entry<Handle, Handle> record;
    Entry<Handle, Handle, unsigned> wait;
    Entry<Handle> destroy;
    Entry<Handle, int *> isCapturing;
    Entry<Handle> synchronize;

    void finish(Handle stream) const {
      int status = 0;
      isCapturing(stream, &status);
      if (!status)
        synchronize(stream);
    }

    void orderStreams(Handle stream, Handle other) const {
      constexpr unsigned kWithoutTiming = 2;
      Handle event = nullptr;
      create(&event, kWithoutTiming);
      record(event, other);
      wait(stream, event, 0);
      destroy(event);
    }
  };

private:
  Handle handle;
  const char *needed;
};

/// Pointers to a launch's arguments and derived values, as drivers take them.
class ParameterList {
public:
  ParameterList(const LaunchPlan &plan, const LaunchValues &values);

  /// The thread's own, so that a launch allocates nothing.
  std::vector<const void *> &pointers;

private:
  std::vector<int64_t> derived;
};

/// Each is null if there is no such driver, or if `flags` for `dlopen` say to
/// take only one that is already loaded.
Driver *openCudaDriver(int flags);
Driver *openHipDriver(int flags);

} // namespace tegula::runtime

#endif
