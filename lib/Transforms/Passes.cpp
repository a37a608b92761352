#include "tegula/Transforms/Passes.h"

#include "mlir/Pass/PassRegistry.h"

using namespace mlir;
using namespace tegula;

#define GEN_PASS_REGISTRATION
#include "tegula/Transforms/Passes.h.inc"

void tegula::buildPipeline(OpPassManager &manager) {
  manager.addPass(createExpandWindows());
  manager.addPass(createExpandScaledDots());
  manager.addPass(createReadPromises());
  manager.addPass(createFindPolls());
  manager.addPass(createWidenOffsets());
  manager.addPass(createSimplify());
  manager.addPass(createCloseInductions());
  manager.addPass(createExcuseWraps());
  manager.addPass(createWeakenAcquires());
  manager.addPass(createBranchOnAlignment());
  manager.addPass(createReuseLoads());
  manager.addPass(createShrinkLoads());
  manager.addPass(createAnalyzeAccesses());
  manager.addPass(createUnrollLoops());
  manager.addPass(createTrimProducts());
  manager.addPass(createPlan());
  manager.addPass(createStageLoads());
  manager.addPass(createLowerDots());
  manager.addPass(createLowerGathers());
  manager.addPass(createStageStores());
  manager.addPass(createSplitRoles());
  manager.addPass(createSchedulePrograms());
  manager.addPass(createMulticast());
  manager.addPass(createHoistAddresses());
  manager.addPass(createAssignLayouts());
  manager.addPass(createCollectStores());
  manager.addPass(createDeferSums());
  manager.addPass(createFuseReductions());
  manager.addPass(createSchedule());
  manager.addPass(createAgreeOnBranches());
  manager.addPass(createPlaceAccumulators());
  manager.addPass(createPlaceBuffers());
  manager.addPass(createInsertBarriers());
  manager.addPass(createSplitProducts());
  manager.addPass(createLowerPrograms());
  manager.addPass(createPrepareDivisors());
  manager.addPass(createLowerChannels());
  manager.addPass(createTakeTurns());
}

void tegula::registerAllPasses() { registerPasses(); }
