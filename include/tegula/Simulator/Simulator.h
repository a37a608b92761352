// Runs a kernel's final LLVM IR on the host, thread by thread.

#ifndef TEGULA_SIMULATOR_SIMULATOR_H
#define TEGULA_SIMULATOR_SIMULATOR_H

#include "tegula/Runtime/LaunchPlan.h"

#include "llvm/Support/Error.h"

#include <functional>
#include <memory>

namespace tegula::simulator {

/// What `LaunchValues::multiprocessors` should be for a simulated launch: few,
/// so that small tests make persistent blocks take several programs.
constexpr int64_t kMultiprocessors = 2;

/// One thread's call of `printf`.
struct Printed {
  /// "file:line" in the kernel.
  std::string position;
  std::string format;
  std::vector<uint64_t> arguments;
  std::string text;
};

/// What the host knows of a pointer argument.
struct Array {
  /// If zero, messages count bytes.
  unsigned elementBytes = 0;
  /// Of its elements, as the language spells it: "fp32".
  std::string type;
  bool isReadOnly = false;
  /// If set, only these elements may be reached, and not all of the storage.
  /// Each axis has an extent, and a stride in bytes.
  std::optional<std::vector<std::pair<int64_t, int64_t>>> view;
};

/// An allocation of which each rank has a copy that all can reach.
struct Symmetric {
  std::string name;
  /// By rank. Zero for a rank that has none.
  std::vector<uint64_t> addresses;
  uint64_t bytes = 0;
  /// How many bytes after each copy belong to nothing.
  uint64_t gap = 0;
  /// Unless zero, where `multimem` instructions reach all the copies.
  uint64_t multicast = 0;
};

/// Several GPUs, whose launches are checked against each other. Only one thread
/// may use it at a time, which includes running a kernel on it.
class Node {
public:
  static std::unique_ptr<Node> create(unsigned ranks);
  virtual ~Node() = default;

  /// The memory must outlive the node, as must each kernel that runs on it.
  virtual void addSymmetric(Symmetric memory) = 0;
  /// Orders all that these ranks have done before all that they will do.
  virtual void meet(const std::vector<unsigned> &ranks) = 0;
  /// Checks an access that the host makes for a rank, at "file:line".
  virtual llvm::Error touch(unsigned rank, const std::vector<Storage> &ranges,
                            bool writes, const std::string &position) = 0;
};

struct RunOptions {
  /// Decides the order in which warps run.
  uint64_t seed = 0;
  bool checkRaces = true;
  /// Whether storing a NaN is an error.
  bool checkNans = false;
  /// The most of the host's threads to use.
  unsigned threads = 1;
  /// By parameter. Some may be missing at the end.
  std::vector<Array> arrays;
  Node *node = nullptr;
  unsigned rank = 0;
  /// Called while the kernel polls, to let the node's other ranks run. False
  /// says that they have given up.
  std::function<bool()> yield;
  /// Polled now and then; true ends the run with an error.
  std::function<bool()> isInterrupted;
  /// Receives what the kernel prints.
  std::function<void(Printed)> print;
};

/// A kernel compiled for the host. Errors are complete messages for the user.
class Kernel {
public:
  /// `llvmIR` is the linked and optimised module, as text.
  static llvm::Expected<std::unique_ptr<Kernel>> load(std::string_view llvmIR,
                                                      const LaunchPlan &plan);
  virtual ~Kernel() = default;

  /// Every pointer argument needs its storage. Safe from several threads.
  virtual llvm::Error run(const LaunchValues &values,
                          const RunOptions &options) const = 0;
};

} // namespace tegula::simulator

#endif
