// The text of a plan looks like this:
//
//   tegula-plan 1
//   name scale
//   target sm_90a
//   parameter pointer; 8; x
//   parameter integer; 4; n
//   tensor-map 0; 2; 128; arg0      argument, element bytes, swizzle, address
//   axis 64; arg1                   box, extent
//   axis 128; 4096; arg1 * 2        box, extent, stride
//   guard arg0 % 16 == 0
//   grid grid0; grid1; grid2
//   block 128; 0; 1                 threads, shared bytes, cluster size
//   child scale_1_fill; 0           symbol, shared bytes

#include "tegula/Runtime/LaunchPlan.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <functional>
#include <set>

using namespace tegula;
using Op = Expression::Op;

constexpr std::string_view kHeader = "tegula-plan 1\n";
constexpr std::string_view kKindNames[] = {"pointer", "integer", "float"};

static void forEachStep(const LaunchPlan &plan,
                        const std::function<void(Expression::Step)> &visit) {
  auto visitAll = [&](const auto &expressions) {
    for (const Expression &expression : expressions)
      std::ranges::for_each(expression.getSteps(), visit);
  };
  visitAll(plan.derived);
  visitAll(plan.guards);
  visitAll(plan.missed);
  visitAll(plan.grid);
  for (const TensorMap &map : plan.tensorMaps) {
    std::ranges::for_each(map.address.getSteps(), visit);
    visitAll(map.extents);
    visitAll(map.strides);
  }
}

std::vector<unsigned> LaunchPlan::getStoragesRead() const {
  std::set<unsigned> arguments;
  forEachStep(*this, [&](Expression::Step step) {
    if (step.op == Op::StorageBegin || step.op == Op::StorageEnd)
      arguments.insert(step.value);
  });
  return {arguments.begin(), arguments.end()};
}

bool LaunchPlan::needsQueue() const {
  bool needs = false;
  forEachStep(*this,
              [&](Expression::Step step) { needs |= step.op == Op::Queue; });
  return needs;
}

//===----------------------------------------------------------------------===//
// Printing
//===----------------------------------------------------------------------===//

static std::string toText(std::string_view text) { return std::string(text); }
static std::string toText(const Expression &value) { return value.str(); }

std::string LaunchPlan::str() const {
  std::string text(kHeader);
  auto line = [&](std::string_view key, const auto &first,
                  const auto &...rest) {
    text += toText(key) + " " + toText(first);
    ((text += "; " + toText(rest)), ...);
    text += "\n";
  };

  line("name", name);
  line("target", target);
  for (const Parameter &parameter : parameters)
    line("parameter", kKindNames[static_cast<int>(parameter.kind)],
         parameter.bytes, parameter.name);
  for (const Expression &value : derived)
    line("derived", value);
  for (const TensorMap &map : tensorMaps) {
    line("tensor-map", map.argument, map.elementBytes, map.swizzleBytes,
         map.address);
    line("axis", map.box[0], map.extents[0]);
    for (size_t axis = 1; axis < map.box.size(); ++axis)
      line("axis", map.box[axis], map.extents[axis], map.strides[axis - 1]);
  }
  for (const Expression &guard : guards)
    line("guard", guard);
  for (const Expression &condition : missed)
    line("missed", condition);
  line("grid", grid[0], grid[1], grid[2]);
  line("block", threads, sharedBytes, clusterSize);
  for (const ChildKernel &child : children)
    line("child", child.name, child.sharedBytes);
  return text;
}

//===----------------------------------------------------------------------===//
// Parsing
//===----------------------------------------------------------------------===//

/// Removes and returns what precedes `separator`, or else all of `text`.
static std::string_view takeUntil(std::string_view &text,
                                  std::string_view separator) {
  std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + separator.size()));
  return head;
}

static bool parseField(std::string_view text, std::string &result) {
  result = text;
  return true;
}

static bool parseField(std::string_view text, Expression &result) {
  std::optional<Expression> parsed = Expression::parse(text);
  result = parsed.value_or(0);
  return parsed.has_value();
}

static bool parseField(std::string_view text, unsigned &result) {
  std::optional<Expression> parsed = Expression::parse(text);
  int64_t value = parsed ? parsed->getConstant().value_or(-1) : -1;
  result = value;
  return value >= 0 && value <= INT_MAX;
}

static bool parseField(std::string_view text, Parameter::Kind &result) {
  const std::string_view *name = std::ranges::find(kKindNames, text);
  result = static_cast<Parameter::Kind>(name - kKindNames);
  return name != std::end(kKindNames);
}

static bool parseLine(std::string_view line, LaunchPlan &plan) {
  std::string_view key = takeUntil(line, " ");
  auto read = [&](auto &...fields) {
    return (parseField(takeUntil(line, "; "), fields) && ...) && line.empty();
  };

  if (key == "name")
    return read(plan.name);
  if (key == "target")
    return read(plan.target);
  if (key == "derived")
    return read(plan.derived.emplace_back());
  if (key == "guard")
    return read(plan.guards.emplace_back());
  if (key == "missed")
    return read(plan.missed.emplace_back());
  if (key == "grid")
    return read(plan.grid[0], plan.grid[1], plan.grid[2]);
  if (key == "block")
    return read(plan.threads, plan.sharedBytes, plan.clusterSize);
  if (key == "parameter") {
    Parameter &parameter = plan.parameters.emplace_back();
    return read(parameter.kind, parameter.bytes, parameter.name);
  }
  if (key == "child") {
    ChildKernel &child = plan.children.emplace_back();
    return read(child.name, child.sharedBytes);
  }
  if (key == "tensor-map") {
    TensorMap &map = plan.tensorMaps.emplace_back();
    return read(map.argument, map.elementBytes, map.swizzleBytes, map.address);
  }
  if (key == "axis" && !plan.tensorMaps.empty()) {
    TensorMap &map = plan.tensorMaps.back();
    if (map.box.empty())
      return read(map.box.emplace_back(), map.extents.emplace_back());
    return read(map.box.emplace_back(), map.extents.emplace_back(),
                map.strides.emplace_back());
  }
  return false;
}

static bool isWellFormed(const LaunchPlan &plan) {
  auto isScalarSize = [](unsigned bytes) {
    return std::has_single_bit(bytes) && bytes <= 8;
  };
  bool ok = !plan.name.empty() && plan.threads > 0 && plan.clusterSize > 0;
  for (const Parameter &parameter : plan.parameters)
    ok &= isScalarSize(parameter.bytes);
  for (const TensorMap &map : plan.tensorMaps)
    ok &= map.argument < plan.parameters.size() &&
          isScalarSize(map.elementBytes) && !map.box.empty() &&
          map.box.size() <= TensorMap::kMaxRank;
  forEachStep(plan, [&](Expression::Step step) {
    if (step.op >= Op::Argument && step.op <= Op::StorageEnd)
      ok &= step.value < std::ssize(plan.parameters);
  });
  return ok;
}

std::optional<LaunchPlan> LaunchPlan::parse(std::string_view text) {
  if (!text.starts_with(kHeader) || !text.ends_with('\n'))
    return std::nullopt;
  text.remove_prefix(kHeader.size());
  LaunchPlan plan;
  while (!text.empty())
    if (!parseLine(takeUntil(text, "\n"), plan))
      return std::nullopt;
  return isWellFormed(plan) ? std::optional(std::move(plan)) : std::nullopt;
}
