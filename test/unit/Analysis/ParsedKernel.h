// A kernel from text, whose values can be found by their names.

#ifndef TEGULA_TEST_UNIT_ANALYSIS_PARSEDKERNEL_H
#define TEGULA_TEST_UNIT_ANALYSIS_PARSEDKERNEL_H

#include "tegula/Analysis/Settings.h"

#include <gtest/gtest.h>

namespace tegula {

class ParsedKernel {
public:
  /// `attributes` are the module's, and `aliases` precede it.
  ParsedKernel(llvm::StringRef arguments, llvm::StringRef body,
               llvm::StringRef attributes = "", llvm::StringRef aliases = "");

  mlir::Value operator[](llvm::StringRef name) const { return values.at(name); }
  template <typename Op = mlir::Operation *>
  Op getOp(llvm::StringRef name) const {
    if constexpr (std::is_pointer_v<Op>)
      return values.at(name).getDefiningOp();
    else
      return values.at(name).getDefiningOp<Op>();
  }
  /// Inner ops come before the op around them.
  template <typename Op>
  llvm::SmallVector<Op> getAll() {
    llvm::SmallVector<Op> ops;
    function.walk([&](Op op) { ops.push_back(op); });
    return ops;
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::func::FuncOp function;
  Settings settings;

private:
  mlir::Block file;
  llvm::StringMap<mlir::Value> values;
};

/// "never", "always", or the conditions.
std::string spell(const Proof &proof);

} // namespace tegula

#endif
