#include "tegula/Analysis/Loops.h"

using namespace mlir;
using namespace tegula;

bool tegula::isInLoop(Operation *op) {
  return op->getParentOfType<LoopLikeOpInterface>();
}

bool tegula::isInnermost(Operation *loop) {
  auto stopAtInner = [&](LoopLikeOpInterface inner) {
    return inner == loop ? WalkResult::advance() : WalkResult::interrupt();
  };
  return !loop->walk(stopAtInner).wasInterrupted();
}

std::optional<int64_t> tegula::getOwnStages(scf::ForOp loop) {
  auto stages = loop->getAttrOfType<IntegerAttr>(tile::kStagesAttr);
  return stages ? std::optional(stages.getInt()) : std::nullopt;
}

unsigned tegula::countCopies(scf::ForOp loop) {
  // More gain nothing, and would take long to compile.
  constexpr int64_t kMaxCopies = 64;
  auto copies = loop->getAttrOfType<IntegerAttr>(tile::kUnrollAttr);
  return std::clamp<int64_t>(copies ? copies.getInt() : 1, 1, kMaxCopies);
}

std::optional<int64_t> tegula::countIterations(scf::ForOp loop) {
  std::optional<APInt> count = loop.getStaticTripCount();
  return count ? std::optional<int64_t>(count->getLimitedValue(INT32_MAX))
               : std::nullopt;
}
