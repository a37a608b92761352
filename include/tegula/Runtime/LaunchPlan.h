// All that a launcher must know to run one compiled variant of a kernel.

#ifndef TEGULA_RUNTIME_LAUNCHPLAN_H
#define TEGULA_RUNTIME_LAUNCHPLAN_H

#include "tegula/Runtime/Expression.h"

namespace tegula {

struct Parameter {
  enum class Kind : uint8_t { Pointer, Integer, Float };
  std::string name;
  Kind kind;
  /// A boolean takes one byte.
  unsigned bytes;
};

/// A description of an array for TMA. Axes are listed
/// innermost first; elements outside the extents read as zero.
struct TensorMap {
  static constexpr unsigned kMaxRank = 5;

  /// The pointer argument whose storage holds the array.
  unsigned argument;
  Expression address;
  unsigned elementBytes;
  std::vector<Expression> extents;
  /// In bytes, for every axis but the innermost.
  std::vector<Expression> strides;
  std::vector<unsigned> box;
  /// 0, 32, 64 or 128.
  unsigned swizzleBytes;

  bool operator==(const TensorMap &) const = default;
};

/// A kernel in the same binary, whose grids the device launches.
struct ChildKernel {
  std::string name;
  unsigned sharedBytes;
};

/// The kernel takes `parameters`, then each of `derived` as a 32-bit integer,
/// then each of `tensorMaps` by value.
struct LaunchPlan {
  /// The kernel's symbol.
  std::string name;
  std::string target;
  std::vector<Parameter> parameters;
  std::vector<Expression> derived;
  std::vector<TensorMap> tensorMaps;

  /// The code is right only if each of these is non-zero.
  std::vector<Expression> guards;
  /// Conditions that were false when this variant was compiled. The code is
  /// right either way, but if one is non-zero a faster variant may exist.
  std::vector<Expression> missed;

  /// The blocks to launch, which need not be the user's grid.
  std::array<Expression, 3> grid;
  /// Blocks per cluster, along the first axis.
  unsigned clusterSize = 1;
  unsigned threads = 0;
  unsigned sharedBytes = 0;
  std::vector<ChildKernel> children;

  /// The arguments whose storage some expression reads.
  std::vector<unsigned> getStoragesRead() const;
  bool needsQueue() const;

  /// A line per fact, after one that gives the format's version.
  std::string str() const;
  /// Refuses another version, and any plan that would not be safe to evaluate.
  static std::optional<LaunchPlan> parse(std::string_view text);
};

} // namespace tegula

#endif
