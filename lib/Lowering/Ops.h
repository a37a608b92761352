// The lowering of each op, by the file that defines it.

#ifndef TEGULA_LOWERING_OPS_H
#define TEGULA_LOWERING_OPS_H

#include "Emitter.h"

#include "tegula/Layout/SharedMemory.h"

namespace tegula::lowering {

// ControlFlow.cpp
void lower(Emitter &e, mlir::scf::ForOp op);
void lower(Emitter &e, mlir::scf::WhileOp op);
void lower(Emitter &e, mlir::scf::IfOp op);

// Shapes.cpp
void lower(Emitter &e, mlir::arith::ConstantOp op);
void lower(Emitter &e, tile::IotaOp op);
void lower(Emitter &e, tile::SplatOp op);
void lower(Emitter &e, tile::JoinOp op);
/// Broadcast, reshape, transpose and split.
void lowerRearrangement(Emitter &e, mlir::Operation *op);

// Elementwise.cpp and FloatCasts.cpp
void lowerElementwise(Emitter &e, mlir::Operation *op);
/// Takes and gives two elements.
Values castFloats(Emitter &e, ValueList pair, mlir::Type from, mlir::Type to,
                  bool towardZero);
/// Likewise; empty unless the integers are known to be small.
Values castSmallIntegers(Emitter &e, ValueList pair, llvm::Type *type,
                         bool isSigned);

// Indices.cpp
/// One element of an elementwise op; null unless there is a cheaper form.
llvm::Value *computeIndex(llvm::IRBuilderBase &ir, mlir::Operation *op,
                          ValueList operands);

// RareWork.cpp
/// The elements, or behind a branch what `change` gives for each one's index.
Values changeIf(Emitter &e, llvm::Value *condition, ValueList elements,
                llvm::function_ref<llvm::Value *(size_t)> change);
/// The result of an elementwise op; empty unless a branch makes it cheaper.
Values avoidRareWork(Emitter &e, mlir::Operation *op);

// GlobalMemory.cpp
void lower(Emitter &e, tile::LoadOp op);
void lower(Emitter &e, tile::StoreOp op);
void lower(Emitter &e, tile::AtomicOp op);
void lower(Emitter &e, block::AsyncCopyOp op);

// SharedMemory.cpp
void lower(Emitter &e, block::ConvertOp op);
void lower(Emitter &e, block::ShareOp op);
void lower(Emitter &e, block::ReadOp op);
/// Addresses in a buffer, of the elements that `threads` and a constant name.
class SharedAddresses {
public:
  SharedAddresses(Emitter &e, llvm::Value *base, const LinearMap &memory,
                  llvm::ArrayRef<Index> threads, unsigned elementBytes);
  llvm::Value *operator[](Index element) const;

private:
  Emitter &e;
  llvm::Value *base, *varying;
  LinearMap bytes;
  Index varyingBits;
};
/// These move the elements `round ^ x` for every `x` that `memory` has a place
/// for.
void writeShared(Emitter &e, ValueList tile, const RegisterLayout &layout,
                 llvm::Value *base, const LinearMap &memory, Index round = 0);
void readShared(Emitter &e, Values &tile, llvm::Type *element,
                const RegisterLayout &layout, llvm::Value *base,
                const LinearMap &memory, Index round = 0);
void tellOtherHolders(Emitter &e, mlir::Value result);
Values convert(Emitter &e, ValueList tile, const RegisterLayout &from,
               const RegisterLayout &to, const Conversion &plan,
               unsigned scratchOffset);

// Combining.cpp
void lower(Emitter &e, tile::ReduceOp op);
void lower(Emitter &e, tile::ScanOp op);
void lower(Emitter &e, block::GatherOp op);
void lower(Emitter &e, tile::HistogramOp op);

// Products.cpp
void lower(Emitter &e, block::MultiplyOp op);
void lower(Emitter &e, block::StartMultiplyOp op);
void lower(Emitter &e, block::AwaitOp op);

// Synchronization.cpp
/// False if the op is of another kind.
bool lowerSynchronization(Emitter &e, mlir::Operation *op);

// TensorMemory.cpp
void lower(Emitter &e, block::AllocateColumnsOp op);
void lower(Emitter &e, block::CommitProductsOp op);
void lower(Emitter &e, block::FreeColumnsOp op);
void lower(Emitter &e, block::HandOverOp op);
void lower(Emitter &e, block::TakeOverOp op);
void lower(Emitter &e, block::InColumnsOp op);
void lower(Emitter &e, block::ReadyOp op);
/// Stores the operands that are in registers, and has one thread `issue`.
void startInTensorMemory(Emitter &e, block::StartMultiplyOp op, bool addsZero,
                         llvm::function_ref<void()> issue);
void awaitInTensorMemory(Emitter &e, block::AwaitOp op);
/// The address of an element of a product's operand, if `rows` fill the lanes.
llvm::Value *locateInTensorMemory(Emitter &e, mlir::Operation *op,
                                  unsigned operand, unsigned rows,
                                  Index element);

// Tma.cpp
void lower(Emitter &e, block::TmaLoadOp op);
void lower(Emitter &e, block::TmaStoreOp op);
TensorMap describeWindow(mlir::Operation *op);

// Roles.cpp
/// With the padding that moving registers needs.
unsigned countWarps(block::RolesOp op);
unsigned getRegistersAtEntry(block::RolesOp op);
void lower(Emitter &e, block::RolesOp op);

// SideEffects.cpp
void lower(Emitter &e, tile::AssemblyOp op);
void lower(Emitter &e, tile::LaunchOp op);
/// Defines what a `tile.launch` of the kernel that has been lowered calls.
void defineLauncher(Emitter &e);
void lower(Emitter &e, tile::PrintOp op);
void lower(Emitter &e, tile::AssertOp op);
void lower(Emitter &e, block::ExpectOp op);

} // namespace tegula::lowering

#endif
