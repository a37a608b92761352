// Gives every tile a layout. Afterwards each use receives the layout that it
// needs, through a `block.convert` where the tile was made in another.
// Choosing for the whole kernel at once lets a dot shape the load that feeds
// it, so no later pass has to undo a choice.

#include "LayoutGraph.h"

#include "tegula/Analysis/Products.h"
#include "tegula/Transforms/KernelPass.h"

namespace tegula {
#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "tegula/Transforms/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;
using namespace tegula::layouts;

constexpr unsigned kSweeps = 3;
/// A multiprocessor issues four warps' arithmetic in a cycle.
constexpr double kWorkCost = 0.25;

namespace {
class Solver {
public:
  Solver(LayoutGraph &graph, const Chip &chip) : graph(graph), chip(chip) {}

  void solve();
  RegisterLayout resolve(const Placement &placement) const;

private:
  std::optional<RegisterLayout> propose(const Link &link, unsigned group) const;
  RegisterLayout followLoads(unsigned index) const;
  void flood(unsigned seed);
  /// Leaves out the links to the group `except`.
  double getCost(const Group &group, unsigned except = ~0U) const;
  double leadRows(unsigned index);
  bool improve(unsigned index);

  LayoutGraph &graph;
  const Chip &chip;
};

class Rewriter {
public:
  Rewriter(LayoutGraph &graph, const Solver &solver)
      : graph(graph), solver(solver) {}

  void run();

private:
  Value materialize(Value value, const RegisterLayout &layout);

  LayoutGraph &graph;
  const Solver &solver;
  DenseMap<std::pair<Value, Attribute>, Value> versions;
  SmallVector<Operation *> repeated, ofLoads;
};
} // namespace

/// The layout for `group` that would make `link` cost nothing.
std::optional<RegisterLayout> Solver::propose(const Link &link,
                                              unsigned group) const {
  const Placement &own = link.made.group == group ? link.made : link.needed;
  const Placement &other = &own == &link.made ? link.needed : link.made;
  const std::optional<RegisterLayout> &known = graph.groups[other.group].layout;
  // A row says little about the tile that it is broadcast to, or reduced from.
  if (!known || llvm::count(own.relation.images, 0) > 1)
    return std::nullopt;
  LinearMap relation = other.relation.then(own.relation.reverse(own.bits));
  unsigned bits = own.relation.images.size();
  // Across a join and a split, threads that lose the one's bit take the
  // other's. Or else each such step would leave half of them holding copies.
  Index spare = ((Index(1) << bits) - 1) & ~joinBits(relation.images);
  if (bits == known->bits && llvm::has_single_bit(spare))
    std::ranges::replace(relation.images, Index(0), spare);
  return known->map(relation, bits);
}

void Solver::flood(unsigned seed) {
  SmallVector<unsigned> reached = {seed};
  for (size_t next = 0; next < reached.size(); ++next) {
    for (unsigned index : graph.groups[reached[next]].links) {
      const Link &link = graph.links[index];
      for (unsigned end : {link.made.group, link.needed.group}) {
        std::optional<RegisterLayout> &layout = graph.groups[end].layout;
        if (!layout && (layout = propose(link, end)))
          reached.push_back(end);
      }
    }
  }
}

static double getAccessCost(const Group &group, const RegisterLayout &layout,
                            const Chip &chip) {
  double cost = 0;
  for (Operation *access : group.accesses)
    cost += getWeight(access) * planAccess(access, layout, chip).second;
  return cost;
}

double Solver::getCost(const Group &group, unsigned except) const {
  auto place = [&](const Placement &placement) {
    return graph.groups[placement.group].layout->map(placement.relation,
                                                     placement.bits);
  };
  double cost = kWorkCost * group.work * group.layout->getRegisterCount() +
                getAccessCost(group, *group.layout, chip);
  for (Operation *op : group.combinations)
    cost += getWeight(op) * getCombiningCost(op, *group.layout);
  for (unsigned index : group.links) {
    const Link &link = graph.links[index];
    if (link.made.group != except && link.needed.group != except)
      cost +=
          link.weight * getConversionCost(place(link.made), place(link.needed),
                                          link.elementBytes);
  }
  return cost;
}

/// Gives a group's layout to the rows that it repeats or reduces to, where they
/// gain by it. Returns what they then cost beside their links to the group.
double Solver::leadRows(unsigned index) {
  llvm::SmallSetVector<unsigned, 4> rows;
  for (unsigned each : graph.groups[index].links) {
    const Link &link = graph.links[each];
    unsigned other = link.made.group ^ link.needed.group ^ index;
    Group &row = graph.groups[other];
    if (row.isPinned || row.layout->bits >= graph.groups[index].layout->bits ||
        !rows.insert(other))
      continue;
    std::optional<RegisterLayout> layout = propose(link, other);
    if (!layout)
      continue;
    double before = getCost(row);
    std::swap(row.layout, layout);
    if (getCost(row) >= before)
      row.layout = layout;
  }
  double cost = 0;
  for (unsigned row : rows)
    cost += getCost(graph.groups[row], index);
  return cost;
}

bool Solver::improve(unsigned index) {
  Group &group = graph.groups[index];
  SmallVector<RegisterLayout> candidates = {*group.layout};
  auto consider = [&](const RegisterLayout &layout) {
    if (!llvm::is_contained(candidates, layout))
      candidates.push_back(layout);
  };
  for (unsigned link : group.links)
    if (std::optional<RegisterLayout> layout =
            propose(graph.links[link], index))
      consider(*layout);
  for (Operation *access : group.accesses)
    consider(getCoalescedLayout(access, group.warps, chip));
  for (Operation *op : group.combinations)
    llvm::for_each(listCombiningLayouts(op, group.warps, chip), consider);
  consider(getPlainLayout(group.tile, group.warps, chip));

  // The layout that a reduction wants only shows its worth once its results
  // have followed.
  SmallVector<std::pair<unsigned, RegisterLayout>> neighbours;
  for (unsigned link : group.links)
    if (!group.combinations.empty())
      for (const Placement *end :
           {&graph.links[link].made, &graph.links[link].needed})
        neighbours.push_back({end->group, *graph.groups[end->group].layout});
  auto adopt = [&](const RegisterLayout &candidate) {
    for (auto &[neighbour, layout] : neighbours)
      graph.groups[neighbour].layout = layout;
    group.layout = candidate;
    double ofRows = neighbours.empty() ? 0 : leadRows(index);
    return ofRows + getCost(group);
  };
  SmallVector<double> costs = llvm::map_to_vector(candidates, adopt);
  size_t best = llvm::min_element(costs) - costs.begin();
  adopt(candidates[best]);
  return best != 0;
}

static RegisterLayout findBestForAccesses(const Group &group,
                                          const Chip &chip) {
  SmallVector<RegisterLayout> candidates;
  SmallVector<double> costs;
  for (Operation *access : group.accesses) {
    RegisterLayout layout = getCoalescedLayout(access, group.warps, chip);
    if (llvm::is_contained(candidates, layout))
      continue;
    candidates.push_back(layout);
    costs.push_back(getAccessCost(group, layout, chip));
  }
  return candidates[llvm::min_element(costs) - costs.begin()];
}

/// For a group that touches no memory: what suits the largest loaded tile that
/// is repeated to make one of its own, if that tile employs every thread.
RegisterLayout Solver::followLoads(unsigned index) const {
  const Group &group = graph.groups[index];
  RegisterLayout best = getPlainLayout(group.tile, group.warps, chip);
  unsigned largest = 0;
  for (unsigned each : group.links) {
    const Link &link = graph.links[each];
    const Group &source = graph.groups[link.made.group];
    if (source.accesses.empty() || link.made.bits <= largest)
      continue;
    RegisterLayout layout =
        source.layout.value_or(findBestForAccesses(source, chip))
            .map(link.made.relation.then(
                     link.needed.relation.reverse(link.made.bits)),
                 best.bits);
    if (!llvm::is_contained(layout.getThreadBases(), 0)) {
      best = layout;
      largest = link.made.bits;
    }
  }
  return best;
}

/// Whether the vectors that suit a buffer can also be read whole.
static bool keepsOrder(block::ShareOp share) {
  Index neighbour = findNeighbour(share.getSource());
  return !neighbour || share.getType().getLayout()(neighbour) == 1;
}

void Solver::solve() {
  // Products lead; then large tiles, and among those the ones that touch
  // memory.
  auto order = llvm::to_vector(llvm::seq<unsigned>(graph.groups.size()));
  auto getRank = [&](unsigned index) {
    const Group &group = graph.groups[index];
    return std::tuple(group.isPinned, block::getAxes(group.tile).getBits(),
                      !group.accesses.empty(), bool(group.share));
  };
  std::ranges::sort(order, [&](unsigned a, unsigned b) {
    return std::pair(getRank(a), b) > std::pair(getRank(b), a);
  });
  for (unsigned index : order) {
    Group &group = graph.groups[index];
    if (!group.layout && group.accesses.empty() && group.share &&
        keepsOrder(group.share))
      group.layout = getSharingLayout(group.share, group.warps, chip);
    if (!group.layout)
      group.layout = group.accesses.empty() ? followLoads(index)
                                            : findBestForAccesses(group, chip);
    flood(index);
  }

  bool changed = true;
  for (unsigned sweep = 0; sweep < kSweeps && changed; ++sweep) {
    changed = false;
    for (unsigned index : order)
      if (!graph.groups[index].isPinned)
        changed |= improve(index);
  }
}

RegisterLayout Solver::resolve(const Placement &placement) const {
  const RegisterLayout &layout = *graph.groups[placement.group].layout;
  return placement.access ? planAccess(placement.access, layout, chip).first
                          : layout.map(placement.relation, placement.bits);
}

Value Rewriter::materialize(Value value, const RegisterLayout &layout) {
  RankedTensorType type = block::withLayout(value.getType(), layout);
  if (value.getType() == type)
    return value;
  if (Value known = versions.lookup({value, type.getEncoding()}))
    return known;
  OpBuilder builder(value.getContext());
  if (!graph.isFree(value)) {
    builder.setInsertionPointAfterValue(value);
    auto convert =
        block::ConvertOp::create(builder, value.getLoc(), type, value);
    // Converting at once would wait for this load before starting the next.
    if (value.getDefiningOp<tile::LoadOp>())
      ofLoads.push_back(convert);
    return versions[{value, type.getEncoding()}] = convert;
  }

  Operation *op = value.getDefiningOp();
  std::optional<LinearMap> relation = block::getOperandRelation(op);
  builder.setInsertionPoint(op);
  Operation *copy = op->clone();
  for (OpOperand &operand : copy->getOpOperands())
    if (isa<RankedTensorType>(operand.get().getType()))
      operand.set(materialize(
          operand.get(),
          relation
              ? layout.map(*relation,
                           block::getAxes(operand.get().getType()).getBits())
              : layout));
  builder.insert(copy);
  repeated.push_back(copy);
  if (auto constant = dyn_cast<arith::ConstantOp>(copy))
    constant.setValueAttr(
        cast<DenseElementsAttr>(constant.getValue()).reshape(type));
  for (auto [old, result] : llvm::zip(op->getResults(), copy->getResults())) {
    result.setType(block::withLayout(result.getType(), layout));
    versions[{old, type.getEncoding()}] = result;
  }
  return versions[{value, type.getEncoding()}];
}

/// Keeps what is cheap to make from taking registers before it is needed.
static void sinkToFirstUser(Operation *op) {
  Operation *first = nullptr;
  for (Operation *user : op->getUsers()) {
    user = op->getBlock()->findAncestorOpInBlock(*user);
    if (!first || user->isBeforeInBlock(first))
      first = user;
  }
  if (!first || isa<block::ReadOp, block::GatherOp>(op))
    return;
  // After `moveBefore`, the next comparison would renumber the whole block.
  op->remove();
  OpBuilder(first).insert(op);
}

void Rewriter::run() {
  for (auto &[value, placement] : graph.definitions)
    Value(value).setType(
        block::withLayout(value.getType(), solver.resolve(placement)));
  for (auto &[use, placement] : graph.uses)
    use->set(materialize(use->get(), solver.resolve(placement)));
  for (Operation *op : llvm::reverse(graph.freeOps))
    op->erase();
  llvm::for_each(llvm::reverse(repeated), sinkToFirstUser);
  llvm::for_each(ofLoads, sinkToFirstUser);
}

namespace {
struct AssignLayoutsPass : tegula::impl::AssignLayoutsBase<AssignLayoutsPass> {
  void runOnKernel(func::FuncOp kernel, Settings &settings) override {
    LayoutGraph graph(kernel, settings);
    Solver solver(graph, settings.getChip());
    solver.solve();
    Rewriter(graph, solver).run();
  }
};
} // namespace
