// The parts of the planner. Each lists what is legal; `Plan.cpp` chooses.

#ifndef TEGULA_TRANSFORMS_PLAN_PLANNER_H
#define TEGULA_TRANSFORMS_PLAN_PLANNER_H

#include "tegula/Analysis/Allocation.h"
#include "tegula/Analysis/Windows.h"
#include "tegula/Model/Registers.h"
#include "tegula/Model/Time.h"

namespace tegula::planner {

// Instructions.cpp

/// Records an instruction and a tiling on each dot.
void recordInstructions(mlir::func::FuncOp kernel, const Settings &settings);
/// The same for good: it first transposes the dots that gain by it, and remarks
/// on those that miss the best instruction.
void chooseInstructions(mlir::func::FuncOp kernel, const Settings &settings);
bool isAsyncProduct(mlir::Operation *op, const Chip &chip);
/// The blocks for which a multiprocessor has tensor memory, if they need any.
unsigned getMaxResident(mlir::func::FuncOp kernel, const Chip &chip);

// Loads.cpp

/// A producer and its consumers must fit a block, with registers to spare.
constexpr unsigned kMaxConsumerWarps = 16;

struct StagedLoad {
  tile::LoadOp load;
  /// The loop ahead of which it runs. If null, it has one slot.
  mlir::scf::ForOp loop;
  /// Impossible, unless TMA moves it.
  Window window;
  block::ChannelKind kind;
  unsigned channel = 0;
  bool afterWrites = false;

  bool usesTma() const { return window.given.isPossible(); }
};

/// One way for a kernel's loads to reach shared memory.
struct Staging {
  std::vector<StagedLoad> loads;
  Proof given = true;
  /// If so, it is taken only by a plan that insists.
  bool losesToRegisters = false;

  /// Zero if the warps that wait for the loads also start them.
  unsigned countProducerWarps() const;
  bool usesTma() const;
};

/// The stages that the kernel asks for.
unsigned getStages(mlir::scf::ForOp loop, const Settings &settings);

class LoadPlanner {
public:
  LoadPlanner(mlir::func::FuncOp kernel, Settings &settings);

  /// The first stages nothing.
  std::vector<Staging> listStagings();
  /// Says which loads miss a fast path under the chosen staging, and why.
  void remark(const Staging &chosen);

private:
  struct Candidate {
    tile::LoadOp load;
    mlir::scf::ForOp loop;
    Window window;
  };

  Window findUsableWindow(tile::LoadOp load, Contiguity &contiguity);
  std::optional<StagedLoad> stage(const Candidate &candidate, bool allowsTma);
  Staging stageForProducer();
  Staging stageInRole(bool usesMbarriers);
  void remarkOnPlainLoad(tile::LoadOp load);

  mlir::func::FuncOp kernel;
  Settings &settings;
  std::vector<Candidate> candidates;
  /// What a producer needs, if any load could have one.
  std::optional<Proof> producerProof;
};

// Stores.cpp

struct StagedStore {
  tile::StoreOp store;
  Proof given;
};

/// The stores that TMA could make. With `remarks`, says why others cannot.
std::vector<StagedStore> findTmaStores(mlir::func::FuncOp kernel,
                                       Settings &settings, bool remarks);

// Footprint.cpp

using GetSlots = llvm::function_ref<unsigned(const StagedLoad &)>;

/// Records on each dot whether its left operand is in shared memory. Gives the
/// tiles that need a buffer beside the channels.
llvm::SmallVector<mlir::Value> recordOperands(mlir::func::FuncOp kernel,
                                              const Staging &staging,
                                              const Settings &settings);

/// The shared memory that a kernel will need.
class Footprint {
public:
  /// Also calls `recordOperands`.
  Footprint(mlir::func::FuncOp kernel, const Staging &staging,
            llvm::ArrayRef<StagedStore> stores, const Settings &settings);

  /// With `storeBytes` for each of the stores. If that is zero, they pass
  /// through registers.
  uint64_t countBytes(GetSlots getSlots, bool isPersistent,
                      unsigned storeBytes = 0) const;

private:
  struct Channel {
    const StagedLoad *first;
    uint64_t slotBytes;
    Lifetime lifetime;
  };

  void addChannels(const Staging &staging);
  void addBuffer(mlir::Value tile);
  void addScratch(mlir::Operation *op);

  const Settings &settings;
  Timeline timeline;
  llvm::ArrayRef<StagedStore> stores;
  std::vector<Channel> channels;
  std::vector<Allocation> buffers;
  unsigned smallBytes = 0;
};

// Residency.cpp

struct Candidate {
  const Staging *staging;
  /// Added to the stages of each loop that has none of its own.
  int extraStages;
  block::PlanAttr plan;
  uint64_t sharedBytes;
  RegisterNeed need;
  Estimate estimate;
  double cost;
};

/// The plans that have room for the candidate's registers and shared memory.
llvm::SmallVector<block::PlanAttr> listPlans(mlir::func::FuncOp kernel,
                                             const Candidate &candidate,
                                             block::ProgramOrder order,
                                             unsigned overlapRegisters,
                                             const Settings &settings);

// Costs.cpp

/// To TMA, a row of a sector or less costs at least as much as two sectors.
Observations priceShortRows(const Staging &staging, const Workload &workload);
/// Gives the candidates of one staging their costs, from their estimates.
void price(llvm::MutableArrayRef<Candidate> candidates,
           mlir::func::FuncOp kernel, const Staging &staging, const Chip &chip);
/// Weighs all against each other and the stages asked for; the cheapest first.
void rank(llvm::MutableArrayRef<Candidate> all,
          llvm::ArrayRef<Staging> stagings, const Settings &settings);

// Warps.cpp

/// Each leaves a first plan on the kernel, if it is to have other warps than it
/// asks for. `estimate` is that of the best plan for the warps that it has.
void widen(mlir::func::FuncOp kernel, const Settings &settings);
void narrow(mlir::func::FuncOp kernel, const Settings &settings,
            llvm::function_ref<Estimate()> estimate);

// Programs.cpp

/// Leaves a block room to count past the last.
constexpr int64_t kMaxNumberedPrograms = INT32_MAX / 2;

/// The plan for a program whose tiles would fill a multiprocessor's registers,
/// if it can be spread over a cluster; else null.
block::PlanAttr planSpread(mlir::func::FuncOp kernel, Settings &settings);
/// The plan for a program that takes less time than starting a block does, if
/// several can share one; else null.
block::PlanAttr planGang(mlir::func::FuncOp kernel, Settings &settings);
/// How blocks can take one program after another. With `remarks`, says why they
/// cannot.
block::ProgramOrder findPersistentOrder(mlir::func::FuncOp kernel,
                                        const Staging &staging,
                                        const Settings &settings, bool remarks);
/// Whether pairs of persistent blocks gain by loading common tiles once.
bool gainsByMulticast(const Staging &staging, Settings &settings);
/// Whether they can share their products in tensor memory, with half of the
/// right operand each.
bool canMultiplyInPairs(mlir::func::FuncOp kernel, const Staging &staging,
                        Settings &settings);

// Remarks.cpp

/// A smaller tile is as well off in registers, so it misses nothing.
bool isWorthStaging(tile::LoadOp load);
/// For each loop whose recorded slots are fewer than it asks for, if the plan's
/// `sharedBytes` leave no room for more.
void remarkOnStages(llvm::ArrayRef<Staging> stagings, uint64_t sharedBytes,
                    const Settings &settings);
/// `given` is what a producer needs, if one was tried.
void remarkOnProducer(const Staging &chosen, const std::optional<Proof> &given,
                      const Settings &settings);

} // namespace tegula::planner

#endif
