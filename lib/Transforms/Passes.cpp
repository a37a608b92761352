#include "tegula/Transforms/Passes.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;
using namespace tegula;

namespace {
struct Stage {
  const char *name;
  const char *summary;
  void (*run)(func::FuncOp, Settings &);
  bool needsLayouts = false;
};

constexpr Stage kStages[] = {
    {"read-promises", "Give each promise one meaning, and a check",
     readPromises},
    {"find-polls", "Keep the loops that wait for another program", findPolls},
    {"widen-offsets", "Compute in 64 bits where an array is large",
     widenOffsets},
    {"simplify", "Fold, hoist and remove what is dead", simplify},
    {"close-inductions", "Compute values that advance evenly from the counter",
     closeInductions},
    {"excuse-wraps", "Check promises about rows before those wrap",
     excuseWraps},
    {"weaken-acquires", "Wait for no atomic that has nothing to acquire",
     weakenAcquires},
    {"reuse-loads", "Merge the passes over a row that fits one block",
     reuseLoads},
    {"shrink-loads", "Load once what equal pointers repeat", shrinkLoads},
    {"analyze-accesses", "Prove how wide each access can be", analyzeAccesses},
    {"swap-factors", "Put on the left the factor that a loop computes",
     swapFactors},
    {"trim-products", "Leave the padding of tiles out of dots", trimProducts},
    {"spread-programs", "Give a program with huge tiles several blocks",
     spreadPrograms},
    {"stage-loads", "Send the loads of loops through channels", stageLoads},
    {"plan-dots", "Choose each dot's instruction and tiling", planDots},
    {"stage-stores", "Hand the results of products to the copy engine",
     stageStores},
    {"overlap-products", "Let other work run beside asynchronous products",
     overlapProducts},
    {"prefetch", "Fill channels some iterations ahead", prefetch},
    {"split-roles", "Give the filling of channels to warps of its own",
     splitRoles},
    {"pair-blocks", "Let pairs of blocks load common windows once", pairBlocks},
    {"assign-layouts", "Give every tile a layout", assignLayouts},
    {"fuse-reductions", "Let independent reductions share a barrier",
     fuseReductions, true},
    {"load-ahead", "Load the next iteration's tiles into registers", loadAhead,
     true},
    {"count-quotients", "Carry the quotients of a loop's counter along",
     countQuotients, true},
    {"agree-on-branches", "Give all threads one reading of what steers them",
     agreeOnBranches, true},
    {"place-buffers", "Lay out shared memory", placeBuffers, true},
    {"insert-barriers", "Order the accesses of different threads",
     insertBarriers, true},
};

class StagePass : public PassWrapper<StagePass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StagePass)

  explicit StagePass(const Stage &stage) : stage(&stage) {}

  StringRef getName() const override { return stage->name; }
  StringRef getArgument() const override { return stage->name; }
  StringRef getDescription() const override { return stage->summary; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<block::BlockDialect>();
  }

  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<func::FuncOp>()) {
      FailureOr<Settings> settings = Settings::read(kernel);
      if (failed(settings) || failed(checkLayouts(kernel, stage->needsLayouts)))
        return signalPassFailure();
      stage->run(kernel, *settings);
      if (settings->hasFailed)
        return signalPassFailure();
    }
  }

private:
  const Stage *stage;
};
} // namespace

LogicalResult tegula::checkLayouts(func::FuncOp kernel, bool areAssigned) {
  if (kernel.isExternal())
    return kernel.emitError("a kernel needs a body");
  auto isAmiss = [&](Type type) {
    auto tile = dyn_cast<RankedTensorType>(type);
    return tile && isa_and_nonnull<block::RegistersAttr>(tile.getEncoding()) !=
                       areAssigned;
  };
  WalkResult result = kernel.walk([&](Operation *op) -> WalkResult {
    if (llvm::none_of(op->getOperandTypes(), isAmiss) &&
        llvm::none_of(op->getResultTypes(), isAmiss))
      return WalkResult::advance();
    return op->emitError(
        areAssigned ? "this tile has no layout; run --assign-layouts first"
                    : "this tile already has a layout; this pass comes before "
                      "--assign-layouts");
  });
  return failure(result.wasInterrupted());
}

void tegula::buildPipeline(OpPassManager &manager) {
  for (const Stage &stage : kStages)
    manager.addPass(std::make_unique<StagePass>(stage));
}

void tegula::registerPasses() {
  for (const Stage &stage : kStages)
    registerPass([&] { return std::make_unique<StagePass>(stage); });
  PassPipelineRegistration<>("tile-to-block", "Run every stage, in order",
                             buildPipeline);
}
