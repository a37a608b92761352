// The choice of layouts as a graph. Ops that are best off in one layout form a
// *group*; a *link* joins the group that makes a tile to one that needs it, and
// costs a conversion unless the two agree.
//
// Shape changes and index arithmetic are *free*: they belong to no group, and
// are repeated in each layout that needs them. Links pass through them.

#ifndef TEGULA_TRANSFORMS_LAYOUTS_LAYOUTGRAPH_H
#define TEGULA_TRANSFORMS_LAYOUTS_LAYOUTGRAPH_H

#include "tegula/Analysis/Settings.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

namespace tegula::layouts {

/// A tile's layout, as a function of its group's.
struct Placement {
  unsigned group;
  LinearMap relation;
  unsigned bits;
  /// An access may leave its group's layout, at the price of conversions.
  mlir::Operation *access = nullptr;
};

struct Link {
  Placement made, needed;
  unsigned elementBytes;
  double weight;
};

struct Group {
  /// Any of its tiles.
  mlir::Type tile;
  unsigned warps = 0;
  std::optional<RegisterLayout> layout;
  bool isPinned = false;
  /// Instructions per element, weighted by the depth of their loops.
  double work = 0;
  llvm::SmallVector<mlir::Operation *> accesses;
  /// Its reductions and scans.
  llvm::SmallVector<mlir::Operation *> combinations;
  llvm::SmallVector<unsigned> links;
  /// One of the ops that write its tiles to a buffer.
  block::ShareOp share;
};

class LayoutGraph {
public:
  LayoutGraph(mlir::func::FuncOp kernel, const Settings &settings);

  bool isFree(mlir::Value value) const {
    return freeOps.contains(value.getDefiningOp());
  }

  std::vector<Group> groups;
  std::vector<Link> links;
  llvm::MapVector<mlir::Value, Placement> definitions;
  llvm::SmallVector<std::pair<mlir::OpOperand *, Placement>> uses;
  /// In the kernel's order.
  llvm::SetVector<mlir::Operation *> freeOps;

private:
  Placement addGroup(mlir::Type tile, mlir::Operation *op,
                     std::optional<RegisterLayout> pinned = std::nullopt);
  void visit(mlir::Operation *op);
  void visitCarrier(mlir::Operation *op);
  void visitProduct(block::MultiplyOp op);
  void visitGather(block::TmaLoadOp op);
  void mergeGroups();
  void addLinks(mlir::Value value, const Placement &needed);

  const Settings &settings;
  llvm::DenseSet<std::tuple<mlir::Value, unsigned, Index>> linked;
};

/// How often `op` runs, roughly.
double getWeight(mlir::Operation *op);

/// Costs are in cycles of one warp, roughly.
double getConversionCost(const RegisterLayout &from, const RegisterLayout &to,
                         unsigned elementBytes);
RegisterLayout getCoalescedLayout(mlir::Operation *access, unsigned warps,
                                  const Chip &chip);
RegisterLayout getPlainLayout(mlir::Type tile, unsigned warps,
                              const Chip &chip);
/// Threads hold whole vectors of the buffer, and lanes follow one another in
/// it.
RegisterLayout getSharingLayout(block::ShareOp share, unsigned warps,
                                const Chip &chip);
/// For a reduction or a scan: threads hold more and more of its axis.
llvm::SmallVector<RegisterLayout>
listCombiningLayouts(mlir::Operation *op, unsigned warps, const Chip &chip);
/// What a reduction or a scan spends on elements that other threads hold.
double getCombiningCost(mlir::Operation *op, const RegisterLayout &layout);
/// The cheapest layout for an access whose values are in `given`, and its cost.
std::pair<RegisterLayout, double> planAccess(mlir::Operation *access,
                                             const RegisterLayout &given,
                                             const Chip &chip);

} // namespace tegula::layouts

#endif
