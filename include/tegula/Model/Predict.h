// How long a launch takes. The planner's model gives the time of one program.
// This adds what the planner does not know: the launch's profile, the layouts
// and the registers that the code came to have, the grid's waves, and DRAM.

#ifndef TEGULA_MODEL_PREDICT_H
#define TEGULA_MODEL_PREDICT_H

#include "tegula/Model/Prediction.h"
#include "tegula/Model/Profile.h"
#include "tegula/Model/Time.h"

namespace tegula {

class LaunchModel {
public:
  /// `planned` is the kernel as the planner left it, and `lowered` is the same
  /// kernel after the last pass.
  LaunchModel(mlir::func::FuncOp planned, mlir::func::FuncOp lowered,
              const Resources &resources, const LaunchValues &launch,
              ReadMemory read);

  /// With a `remedy`, what the launch would take if that were applied to the
  /// ops whose locations `isMeant` accepts.
  Prediction
  predict(const Calibration &calibration, Remedy remedy = Remedy::None,
          llvm::function_ref<bool(mlir::Location)> isMeant = nullptr) const;
  const Profile &getProfile() const { return profile; }

private:
  /// What an op of the lowered kernel adds to a block of the planned one.
  struct Extra {
    mlir::Block *block;
    mlir::Location location;
    Demand demand;
    /// The cycles that bank conflicts add.
    double conflicts;
    bool readsBuffer;
  };
  struct Question;

  void addExtras(mlir::Block &lowered, mlir::Block *block, const Settings &own);
  Demand getAccessDemand(mlir::Operation *op, const Question &question) const;
  Observations observe(const Profile::Runs &runs,
                       const Question &question) const;
  void countOperations(Prediction &prediction) const;
  double countDramCycles(const Question &question,
                         Prediction &prediction) const;
  double countWaveCycles(const Question &question,
                         Prediction &prediction) const;

  mlir::func::FuncOp kernel;
  Settings settings;
  Workload workload;
  Resources resources;
  LaunchValues launch;
  Profile profile;
  llvm::DenseMap<mlir::Operation *, Demand> demands;
  std::vector<Extra> extras;
  /// The planned loops and branches, by what finds them among the lowered.
  llvm::DenseMap<std::pair<mlir::Location, mlir::OperationName>,
                 llvm::SmallVector<mlir::Operation *, 1>>
      structures;
  bool overlaps = false, spillsInLoops = false;
};

} // namespace tegula

#endif
