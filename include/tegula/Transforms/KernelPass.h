// The base of every pass, and the rewrites that passes share.

#ifndef TEGULA_TRANSFORMS_KERNELPASS_H
#define TEGULA_TRANSFORMS_KERNELPASS_H

#include "tegula/Analysis/Verifier.h"
#include "tegula/Transforms/Passes.h"

namespace tegula {

/// Runs on each kernel of a module, after checking that it is IR of the `Form`
/// that the pass takes.
template <Form form>
class KernelPass : public mlir::OperationPass<mlir::ModuleOp> {
protected:
  using OperationPass::OperationPass;

  virtual void runOnKernel(mlir::func::FuncOp kernel, Settings &settings) = 0;

private:
  void runOnOperation() final {
    for (auto kernel : getOperation().template getOps<mlir::func::FuncOp>()) {
      mlir::FailureOr<Settings> settings = Settings::read(kernel);
      if (failed(settings) || failed(verifyKernel(kernel, *settings, form)))
        return signalPassFailure();
      runOnKernel(kernel, *settings);
    }
  }
};

/// The ops in an op or a block, as a list that stays valid while that changes.
template <typename Op>
llvm::SmallVector<Op> collect(auto &root) {
  llvm::SmallVector<Op> ops;
  root.walk([&](Op op) { ops.push_back(op); });
  return ops;
}

/// What the pass of that name does.
void simplify(mlir::func::FuncOp kernel, Settings &settings);
/// Gives a new loop, before `loop`, that does `copies` of its iterations at a
/// time and leaves it the rest.
mlir::scf::ForOp unroll(mlir::scf::ForOp loop, unsigned copies);
/// Removes what no effect depends on, values that only feed themselves around a
/// loop included. Every op that is left is a new one.
void removeDeadCode(mlir::func::FuncOp kernel);

} // namespace tegula

#endif
