// The block dialect: how a thread block runs a kernel.

#ifndef TEGULA_DIALECT_BLOCK_BLOCK_H
#define TEGULA_DIALECT_BLOCK_BLOCK_H

#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Layout/Layout.h"

#include "tegula/Dialect/Block/BlockTypesDialect.h.inc"
#include "tegula/Dialect/Block/BlockTypesEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "tegula/Dialect/Block/BlockTypesAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "tegula/Dialect/Block/BlockTypes.h.inc"
#define GET_OP_CLASSES
#include "tegula/Dialect/Block/BlockOps.h.inc"

namespace tegula::block {

// On the module: the launch's options.

constexpr llvm::StringLiteral kTargetAttr = "block.target";
constexpr llvm::StringLiteral kWarpsAttr = "block.warps";
constexpr llvm::StringLiteral kStagesAttr = "block.stages";
constexpr llvm::StringLiteral kMaxRegistersAttr = "block.max_registers";
constexpr llvm::StringLiteral kMaxSharedBytesAttr = "block.max_shared_bytes";
constexpr llvm::StringLiteral kUnfusedAttr = "block.unfused";
constexpr llvm::StringLiteral kDisabledAttr = "block.disabled";
/// Numbers that the plan must have, by name.
constexpr llvm::StringLiteral kInsistedAttr = "block.insisted";
/// A launch: the arguments, then optionally the grid, then optionally the two
/// ends of each argument's storage.
constexpr llvm::StringLiteral kSampleAttr = "block.sample";
/// Arguments on whose value, and on whose divisors, no variant is to depend.
constexpr llvm::StringLiteral kOpaqueAttr = "block.opaque";
constexpr llvm::StringLiteral kUnalignedAttr = "block.unaligned";
/// Whether the launch has a large array. With a sample, a pass finds out.
constexpr llvm::StringLiteral kLargeArraysAttr = "block.large_arrays";
/// Whether the code is for the simulator, which checks promises.
constexpr llvm::StringLiteral kSimulatedAttr = "block.simulated";
/// Whether another kernel launches this one.
constexpr llvm::StringLiteral kChildAttr = "block.child";

// On the module: what the code has come to need.

constexpr llvm::StringLiteral kGuardsAttr = "block.guards";
constexpr llvm::StringLiteral kMissedAttr = "block.missed";
constexpr llvm::StringLiteral kSharedBytesAttr = "block.shared_bytes";

// The planner's record.

/// On the function: its `PlanAttr`.
constexpr llvm::StringLiteral kPlanAttr = "block.plan";
/// On a dot: its `ProductAttr`.
constexpr llvm::StringLiteral kProductAttr = "block.product";
/// On a load, and then on its copy: its `TransferAttr`.
constexpr llvm::StringLiteral kTransferAttr = "block.transfer";
/// On a store: the bytes of shared memory through which TMA takes it.
constexpr llvm::StringLiteral kStagingAttr = "block.staging";

// What other passes find.

/// On a load, a store or an atomic: its `AccessAttr`.
constexpr llvm::StringLiteral kAccessAttr = "block.access";
/// On an access: the number of an argument that is near all its addresses.
constexpr llvm::StringLiteral kBaseAttr = "block.base";
/// On a product, or a load or store by TMA: how many leading elements it covers
/// along each axis. A product's last entry is its depth.
constexpr llvm::StringLiteral kExtentsAttr = "block.extents";
/// On an op: all threads that hold an element of its result get the first's.
constexpr llvm::StringLiteral kAgreedAttr = "block.agreed";
/// On a multiplication: it is not fused with an addition.
constexpr llvm::StringLiteral kRoundedAttr = "block.rounded";
/// On an op in a loop: no other op there gets the same scratch memory.
constexpr llvm::StringLiteral kOwnScratchAttr = "block.own_scratch";
/// On an op that exchanges elements: the scratch memory that it must do with.
constexpr llvm::StringLiteral kRoomAttr = "block.room";
/// On an op that uses shared memory: where its part starts.
constexpr llvm::StringLiteral kOffsetAttr = "block.offset";
/// On a product in tensor memory: the column at which each operand starts.
constexpr llvm::StringLiteral kColumnsAttr = "block.columns";
/// On an op that has mbarriers: where they start.
constexpr llvm::StringLiteral kBarriersAttr = "block.barriers";

/// Hardware repeats its swizzles after this many bytes.
constexpr unsigned kBufferAlignment = 1024;
constexpr unsigned kMbarrierBytes = 8;
/// Through which roles learn their next program: two mbarriers and a word.
constexpr unsigned kMailboxBytes = 24;
/// What launch control adds to that: an mbarrier and its answer.
constexpr unsigned kAnswerBytes = 24;
constexpr unsigned kMaxSlots = 64;

/// The tile that a value is, or that a buffer or a pending product holds.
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

mlir::Value lookThroughViews(mlir::Value buffer);
/// Where buffer `index` starts within a slot; one past the last, its size.
unsigned getOffsetInSlot(ChannelType channel, unsigned index);
/// The shared memory that outlives `op`.
uint64_t getOwnedBytes(mlir::Operation *op);
/// The value of an attribute that is a number, or else zero.
unsigned getNumber(mlir::Operation *op, llvm::StringRef name);
void setNumber(mlir::Operation *op, llvm::StringRef name, unsigned number);
inline unsigned getOffset(mlir::Operation *op) {
  return getNumber(op, kOffsetAttr);
}

} // namespace tegula::block

#endif
