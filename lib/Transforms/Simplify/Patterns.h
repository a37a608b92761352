// The larger families of `simplify`'s rewrites.

#ifndef TEGULA_TRANSFORMS_SIMPLIFY_PATTERNS_H
#define TEGULA_TRANSFORMS_SIMPLIFY_PATTERNS_H

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/PatternMatch.h"

namespace tegula {

void addFloatPatterns(mlir::RewritePatternSet &patterns,
                      mlir::func::FuncOp kernel);
void addPagePatterns(mlir::RewritePatternSet &patterns);

} // namespace tegula

#endif
