// A kernel with fixed types, compiled ahead of time for several chips.

#ifndef TEGULA_RUNTIME_BUNDLE_H
#define TEGULA_RUNTIME_BUNDLE_H

#include "tegula/Runtime/Kernel.h"

#include <deque>

namespace tegula::runtime {

/// The bundle has no code for the device.
class UnknownDeviceError : public Error {
  using Error::Error;
};

/// An argument is not what the signature promised.
class BrokenHintError : public Error {
  using Error::Error;
};

/// A plan is damaged, or of a later version.
class FormatError : public Error {
  using Error::Error;
};

class Bundle {
public:
  /// The text of a plan, whose grid is the user's and whose guards are the
  /// signature's hints. A tuned kernel has one for each configuration, with
  /// further guards for the keys that choose it.
  void addInterface(std::string_view plan);

  /// A variant of the last interface, as a binary or as PTX. Those of one
  /// target go from the fastest to the most general.
  void add(std::string_view plan, std::string code);

  size_t getNumParameters() const { return interfaces.at(0).parameters.size(); }

  /// Loads all that a launch on `device` could need.
  void load(Device &device);

  /// Of `values`, only the arguments need be set.
  void launch(Device &device, LaunchValues values,
              const LaunchOptions &options);

private:
  struct Variant : Kernel {
    Variant(LaunchPlan plan, std::string code, const LaunchPlan &interface)
        : Kernel(std::move(plan), std::move(code)), interface(interface) {}
    const LaunchPlan &interface;
  };

  /// Those of the best target for `device`. Throws if there are none.
  const std::vector<Variant *> &getVariants(const Device &device);

  std::deque<LaunchPlan> interfaces;
  std::deque<Variant> variants;
  std::mutex mutex;
  std::unordered_map<const Device *, std::vector<Variant *>> usable;
};

} // namespace tegula::runtime

#endif
