// The tile dialect: what a kernel means.

#ifndef TEGULA_DIALECT_TILE_TILE_H
#define TEGULA_DIALECT_TILE_TILE_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

#include "tegula/Dialect/Tile/TileTypesDialect.h.inc"
#include "tegula/Dialect/Tile/TileTypesEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "tegula/Dialect/Tile/TileTypes.h.inc"

namespace tegula::tile {

/// The newest `tile.version` that this compiler reads.
constexpr int kFormatVersion = 2;

constexpr llvm::StringLiteral kVersionAttr = "tile.version";
/// On a loop: its own `num_stages`, and its `loop_unroll_factor`.
constexpr llvm::StringLiteral kStagesAttr = "tile.num_stages";
constexpr llvm::StringLiteral kUnrollAttr = "tile.unroll";
/// On a load: the layout that its tile is to have in shared memory.
constexpr llvm::StringLiteral kSharedOffsetsAttr = "tile.shared_offsets";

/// `type`, a scalar or a tile, with other elements.
mlir::Type withElement(mlir::Type type, mlir::Type element);
/// What a load through `pointers` gives.
mlir::Type getPointeeTile(mlir::Type pointers);
mlir::Type getMaskTile(mlir::Type type);

/// Empty for a scalar.
llvm::ArrayRef<int64_t> getShape(mlir::Type type);
/// The width of an element of `type`; a pointer has 64 bits.
unsigned getElementBits(mlir::Type type);
/// The bytes that an element of `type` takes in memory.
unsigned getElementBytes(mlir::Type type);

mlir::LogicalResult verifyProductShapes(mlir::Operation *op,
                                        llvm::ArrayRef<int64_t> a,
                                        llvm::ArrayRef<int64_t> b,
                                        llvm::ArrayRef<int64_t> c);

} // namespace tegula::tile

#define GET_OP_CLASSES
#include "tegula/Dialect/Tile/TileOps.h.inc"

#endif
