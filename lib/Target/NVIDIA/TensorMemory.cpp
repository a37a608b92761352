// `tcgen05`.

#include "Assembly.h"
#include "NVIDIA.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::nvidia;
using enum Assembly::Kind;

/// It sets a descriptor of shared memory apart from one for `wgmma`.
constexpr uint64_t kVersion = uint64_t(1) << 46;

namespace {
class PtxTensorMemory final : public TensorMemory {
public:
  explicit PtxTensorMemory(IRBuilderBase &ir) : ir(ir) {}

  void allocate(Value *slot, unsigned columns, bool forPair) override {
    blocks = 1 + forPair;
    Assembly ptx(ir);
    ptx.emit(
        Ordered,
        "tcgen05.alloc.cta_group::{}.sync.aligned.shared::cta.b32 [{}], {};",
        blocks, ptx.in(slot), columns);
    Assembly(ir).emit(
        Ordered, "tcgen05.relinquish_alloc_permit.cta_group::{}.sync.aligned;",
        blocks);
  }
  void free(Value *address, unsigned columns) override {
    Assembly ptx(ir);
    ptx.emit(Ordered, "tcgen05.dealloc.cta_group::{}.sync.aligned.b32 {}, {};",
             blocks, ptx.in(address), columns);
  }

  Values loadFragments(Value *address, unsigned words) override {
    Assembly ptx(ir);
    return ptx.emit(
        Ordered, "tcgen05.ld.sync.aligned.16x256b.x{}.b32 {}, [{}];", words / 4,
        ptx.out(ir.getFloatTy(), words), ptx.in(address));
  }
  void storeFragments(Value *address, ValueList words,
                      bool isOperand) override {
    Assembly ptx(ir);
    ptx.emit(Ordered, "tcgen05.st.sync.aligned.16x{}b.x{}.b32 [{}], {};",
             isOperand ? 128 : 256, words.size() / (isOperand ? 2 : 4),
             ptx.in(address), ptx.in(words));
  }
  void waitForMoves(bool areLoads) override {
    Assembly(ir).emit(Ordered, "tcgen05.wait::{}.sync.aligned;",
                      areLoads ? "ld" : "st");
  }
  void fence(bool isBeforeBarrier) override {
    Assembly(ir).emit(Ordered, "tcgen05.fence::{}_thread_sync;",
                      isBeforeBarrier ? "before" : "after");
  }

  void copyScales(Value *address, Value *from, unsigned offset) override {
    Assembly ptx(ir);
    ptx.emit(Ordered, "tcgen05.cp.cta_group::1.warpx4.32x128b [{}], {};",
             ptx.in(address),
             ptx.in(describe(ir, {from, offset, /*rowBytes=*/16}, kVersion)));
  }
  void startProduct(const TensorProduct &product) override;
  void commit(Value *barrier) override {
    Assembly ptx(ir);
    ptx.emit(
        Ordered,
        "tcgen05.commit.cta_group::{}.mbarrier::arrive::one.shared::cluster"
        "{}.b64 [{}]{};",
        blocks, blocks > 1 ? ".multicast::cluster" : "", ptx.in(barrier),
        blocks > 1 ? ", " + ptx.in(ir.getInt16(3)) : "");
  }

private:
  IRBuilderBase &ir;
  /// Those that each instruction serves.
  unsigned blocks = 1;
};
} // namespace

// PTX ISA, "Instruction descriptor".
static uint32_t describeInstruction(const TensorProduct &product,
                                    unsigned blocks) {
  auto encode = [](mlir::Type type) -> uint32_t {
    return type.isF32() ? 2
                        : isa<mlir::BFloat16Type, mlir::Float8E5M2Type,
                              mlir::IntegerType>(type);
  };
  constexpr uint32_t kSumsInF32 = 1 << 4;
  const MatrixInstruction &row = product.instruction;
  uint32_t scales = product.scaleByte << 4 | product.scaleByte << 29 |
                    uint32_t(row.scales.arePowers) << 23;
  return (row.scales.group ? scales : kSumsInF32) |
         encode(product.types.a) << 7 | encode(product.types.b) << 10 |
         uint32_t(product.sharedA.isTransposed) << 15 |
         uint32_t(product.b.isTransposed) << 16 | product.n / 8 << 17 |
         blocks * row.m / 16 << 24;
}

std::string nvidia::spellScales(const MatrixInstruction &instruction) {
  bool isPacked = instruction.operands == MatrixType::F4;
  bool isPlain = instruction.usesTensorMemory && instruction.scales.arePowers;
  return formatv("kind::{}.block_scale.scale_vec::{}X",
                 !isPacked ? "mxf8f6f4"
                 : isPlain ? "mxf4"
                           : "mxf4nvf4",
                 instruction.k / instruction.scales.group);
}

void PtxTensorMemory::startProduct(const TensorProduct &product) {
  const MatrixInstruction &row = product.instruction;
  std::string kind = row.scales.group                   ? spellScales(row)
                     : row.operands == MatrixType::F8   ? "kind::f8f6f4"
                     : row.operands == MatrixType::TF32 ? "kind::tf32"
                                                        : "kind::f16";
  Assembly ptx(ir);
  std::string scales;
  for (Value *address : product.scales)
    scales += "[" + ptx.in(address) + "], ";
  ptx.emit(Ordered, "tcgen05.mma.cta_group::{}.{} [{}], {}, {}, {}, {}{};",
           blocks, kind, ptx.in(product.accumulator),
           product.a ? "[" + ptx.in(product.a) + "]"
                     : ptx.in(describe(ir, product.sharedA, kVersion)),
           ptx.in(describe(ir, product.b, kVersion)),
           ptx.in(ir.getInt32(describeInstruction(product, blocks))), scales,
           ptx.in(product.accumulates));
}

void nvidia::addTensorMemory(InstructionSet &set, IRBuilderBase &ir) {
  set.tensorMemory = std::make_unique<PtxTensorMemory>(ir);
}
