// The block dialect: how a thread block runs a kernel.

#ifndef TEGULA_DIALECT_BLOCK_BLOCK_H
#define TEGULA_DIALECT_BLOCK_BLOCK_H

#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Layout/Layout.h"

#include "tegula/Dialect/Block/BlockTypesDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "tegula/Dialect/Block/BlockTypesAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "tegula/Dialect/Block/BlockTypes.h.inc"
#define GET_OP_CLASSES
#include "tegula/Dialect/Block/BlockOps.h.inc"

namespace tegula::block {

/// On a load, a store or an atomic: its `AccessAttr`.
constexpr llvm::StringLiteral kAccessAttr = "block.access";
/// On an access: the number of an argument that is near all its addresses.
constexpr llvm::StringLiteral kBaseAttr = "block.base";
/// On an op: all threads that hold an element of its result get the first's.
constexpr llvm::StringLiteral kAgreedAttr = "block.agreed";
/// On a multiplication: it is not fused with an addition.
constexpr llvm::StringLiteral kRoundedAttr = "block.rounded";
/// On the loop in which a persistent block takes one program after another.
constexpr llvm::StringLiteral kProgramsAttr = "block.programs";
/// On an op in a loop: no other op there gets the same scratch memory.
constexpr llvm::StringLiteral kOwnScratchAttr = "block.own_scratch";
/// On an op that uses shared memory: where its part starts.
constexpr llvm::StringLiteral kOffsetAttr = "block.offset";
/// On a channel between roles: where its barriers start.
constexpr llvm::StringLiteral kBarriersAttr = "block.barriers";

/// The tile that a value is, or that a buffer holds.
mlir::Type getTile(mlir::Type type);
Axes getAxes(mlir::Type type);
/// What is known about a memory op's addresses, if only that it has some.
AccessAttr getAccess(mlir::Operation *op);
/// Null if the op has none.
mlir::Value getMask(mlir::Operation *access);
/// The elements, at most `width`, that one instruction of a memory op moves.
Bases getVector(mlir::Operation *access, const RegisterLayout &layout,
                unsigned width);

RegistersAttr toAttribute(mlir::MLIRContext *context,
                          const RegisterLayout &layout);
RegisterLayout toLayout(RegistersAttr attribute, mlir::Type tile);
/// The layout of a tile that has been given one.
RegisterLayout getLayout(mlir::Type tile);
mlir::RankedTensorType withLayout(mlir::Type tile,
                                  const RegisterLayout &layout);

/// For an op that only rearranges elements (broadcast, reshape, transpose, join
/// and split), the map from a result's elements to an operand's.
std::optional<LinearMap> getOperandRelation(mlir::Operation *op);
/// The map from a reduction's source elements to its result's.
LinearMap getResultRelation(tile::ReduceOp op);

/// Where buffer `index` starts within a slot; one past the last, its size.
unsigned getOffsetInSlot(ChannelType channel, unsigned index);
/// The shared memory that outlives `op`, and where its part starts.
uint64_t getOwnedBytes(mlir::Operation *op);
unsigned getOffset(mlir::Operation *op, llvm::StringRef name = kOffsetAttr);
/// Hardware repeats its swizzles after this many bytes.
constexpr unsigned kBufferAlignment = 1024;

} // namespace tegula::block

#endif
