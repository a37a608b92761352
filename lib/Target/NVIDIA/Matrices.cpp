// `ldmatrix`, `stmatrix` and `wgmma`.

#include "Assembly.h"
#include "NVIDIA.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::nvidia;
using enum Assembly::Kind;

namespace {
class PtxMatrixMoves final : public MatrixMoves {
public:
  explicit PtxMatrixMoves(IRBuilderBase &ir) : ir(ir) {}

  Values loadMatrices(Value *pointer, unsigned count, unsigned,
                      bool transposed) override {
    Assembly ptx(ir);
    return ptx.emit(Ordered,
                    "ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, [{}];",
                    count, transposed ? ".trans" : "",
                    ptx.out(ir.getInt32Ty(), count), ptx.in(pointer));
  }
  void storeMatrices(Value *pointer, ValueList words,
                     bool transposed) override {
    Assembly ptx(ir);
    ptx.emit(Ordered, "stmatrix.sync.aligned.m8n8.x{}{}.shared.b16 [{}], {};",
             words.size(), transposed ? ".trans" : "", ptx.in(pointer),
             ptx.in(words));
  }

private:
  IRBuilderBase &ir;
};

class PtxAsyncProducts final : public AsyncProducts {
public:
  explicit PtxAsyncProducts(IRBuilderBase &ir) : ir(ir) {}

  // LLVM does not know that products are asynchronous. Passing registers
  // through the fence and the wait keeps their other uses on the right side.
  Values beginProducts(ValueList words) override {
    Assembly ptx(ir);
    ptx.inOut(words);
    return ptx.emit(Ordered, "wgmma.fence.sync.aligned;");
  }
  Values startProduct(const MatrixInstruction &instruction,
                      const ProductTypes &types, unsigned n, ValueList a,
                      const BufferOperand &sharedA, const BufferOperand &b,
                      ValueList accumulator) override;
  void commitProducts() override {
    Assembly(ir).emit(Ordered, "wgmma.commit_group.sync.aligned;");
  }
  Values awaitProducts(unsigned pendingBatches, ValueList accumulator,
                       ValueList held) override {
    Assembly ptx(ir);
    ptx.inOut(accumulator);
    ptx.in(held);
    return ptx.emit(Ordered, "wgmma.wait_group.sync.aligned {};",
                    pendingBatches);
  }

private:
  IRBuilderBase &ir;
};
} // namespace

// PTX ISA, "Matrix Descriptor Format". Byte counts are stored in sixteens.
Value *nvidia::describe(IRBuilderBase &ir, const BufferOperand &operand,
                        uint64_t more) {
  uint64_t swizzle = operand.rowBytes == 128  ? 1
                     : operand.rowBytes == 64 ? 2
                     : operand.rowBytes == 32 ? 3
                                              : 0;
  uint64_t betweenEights = 8 * operand.rowBytes / 16;
  uint32_t betweenBoxes =
      operand.isTransposed ? operand.bytesBetweenBoxes / 16 : 0;
  // Operands that differ by a constant then share this arithmetic.
  APInt offset(32, operand.offset);
  Value *base = operand.address->stripAndAccumulateConstantOffsets(
      ir.GetInsertBlock()->getDataLayout(), offset, /*AllowNonInbounds=*/true);
  Value *start = ir.CreateLShr(
      ir.CreateAnd(ir.CreatePtrToInt(base, ir.getInt32Ty()), 0x3FFFF), 4);
  Value *low = ir.CreateAdd(
      start, ir.getInt32(offset.getZExtValue() / 16 | betweenBoxes << 16));
  return ir.CreateOr(ir.CreateZExt(low, ir.getInt64Ty()),
                     betweenEights << 32 | swizzle << 62 | more);
}

Values PtxAsyncProducts::startProduct(const MatrixInstruction &instruction,
                                      const ProductTypes &types, unsigned n,
                                      ValueList a, const BufferOperand &sharedA,
                                      const BufferOperand &b,
                                      ValueList accumulator) {
  Assembly ptx(ir);
  std::string options = accumulator.empty() ? "0" : "1";
  if (!types.a.isInteger())
    options += ", 1, 1";
  if (instruction.transposes && a.empty())
    options += sharedA.isTransposed ? ", 1" : ", 0";
  if (instruction.transposes)
    options += b.isTransposed ? ", 1" : ", 0";
  Type *word = types.accumulator.isF32() ? ir.getFloatTy() : ir.getInt32Ty();
  return ptx.emit(
      Ordered,
      "wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {}, {}, {}, {};", n,
      instruction.k, spellType(types.accumulator), spellType(types.a, true),
      spellType(types.b, true),
      accumulator.empty()
          ? ptx.out(word, n * types.accumulator.getIntOrFloatBitWidth() / 64)
          : ptx.inOut(accumulator),
      a.empty() ? ptx.in(describe(ir, sharedA)) : ptx.in(a),
      ptx.in(describe(ir, b)), options);
}

void nvidia::addMatrices(InstructionSet &set, IRBuilderBase &ir) {
  set.matrixMoves = std::make_unique<PtxMatrixMoves>(ir);
  set.asyncProducts = std::make_unique<PtxAsyncProducts>(ir);
}
