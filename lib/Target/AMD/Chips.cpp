// AMD's chips and their matrix instructions: MFMA on CDNA, WMMA on RDNA.
//
// The hardware gives a lane a column of the accumulator. With the operands
// swapped it computes the transpose, so that a lane holds runs along a row:
// those make wide stores, and are the left operand of the next product as they
// stand.

#include "AMD.h"

#include "llvm/IR/IntrinsicsAMDGPU.h"

using namespace llvm;
using namespace tegula;
using namespace tegula::amd;
using enum MatrixType;

namespace {
/// Multiplies `side` x `depth` by `depth` x `side`.
struct Row {
  /// After `llvm.amdgcn.`, and before any colon.
  const char *intrinsic;
  MatrixType operands, accumulator;
  unsigned side, depth;
  /// The generations that have it.
  unsigned first, last;
  /// As in `BlockScales`.
  unsigned group = 0;
};
} // namespace

constexpr Row kRows[] = {
    {"mfma.f32.32x32x16.f16", F16, F32, 32, 16, kCdna4, kCdna4},
    {"mfma.f32.16x16x32.f16", F16, F32, 16, 32, kCdna4, kCdna4},
    {"mfma.f32.32x32x8f16", F16, F32, 32, 8, kCdna2, kCdna4},
    {"mfma.f32.16x16x16f16", F16, F32, 16, 16, kCdna2, kCdna4},
    {"mfma.f32.32x32x16.bf16", BF16, F32, 32, 16, kCdna4, kCdna4},
    {"mfma.f32.16x16x32.bf16", BF16, F32, 16, 32, kCdna4, kCdna4},
    {"mfma.f32.32x32x8bf16.1k", BF16, F32, 32, 8, kCdna2, kCdna4},
    {"mfma.f32.16x16x16bf16.1k", BF16, F32, 16, 16, kCdna2, kCdna4},
    {"mfma.f32.32x32x4.xf32", TF32, F32, 32, 4, kCdna3, kCdna3},
    {"mfma.f32.16x16x8.xf32", TF32, F32, 16, 8, kCdna3, kCdna3},
    {"mfma.f32.32x32x2f32", F32, F32, 32, 2, kCdna2, kCdna4},
    {"mfma.f32.16x16x4f32", F32, F32, 16, 4, kCdna2, kCdna4},
    {"mfma.f64.16x16x4f64", F64, F64, 16, 4, kCdna2, kCdna4},
    {"mfma.f32.32x32x16.fp8.fp8", F8Fnuz, F32, 32, 16, kCdna3, kCdna3},
    {"mfma.f32.16x16x32.fp8.fp8", F8Fnuz, F32, 16, 32, kCdna3, kCdna3},
    {"mfma.scale.f32.32x32x64.f8f6f4:mxf4", F4, F32, 32, 32, kCdna4, kCdna4,
     16},
    {"mfma.scale.f32.16x16x128.f8f6f4:mxf4", F4, F32, 16, 64, kCdna4, kCdna4,
     16},
    {"mfma.scale.f32.32x32x64.f8f6f4:mxf8", F8, F32, 32, 64, kCdna4, kCdna4,
     32},
    {"mfma.scale.f32.16x16x128.f8f6f4:mxf8", F8, F32, 16, 128, kCdna4, kCdna4,
     32},
    {"mfma.scale.f32.32x32x64.f8f6f4", F8, F32, 32, 64, kCdna4, kCdna4},
    {"mfma.scale.f32.16x16x128.f8f6f4", F8, F32, 16, 128, kCdna4, kCdna4},
    {"mfma.f32.32x32x16.fp8.fp8", F8, F32, 32, 16, kCdna4, kCdna4},
    {"mfma.f32.16x16x32.fp8.fp8", F8, F32, 16, 32, kCdna4, kCdna4},
    {"mfma.i32.32x32x32.i8", I8, I32, 32, 32, kCdna4, kCdna4},
    {"mfma.i32.16x16x64.i8", I8, I32, 16, 64, kCdna4, kCdna4},
    {"mfma.i32.32x32x16.i8", I8, I32, 32, 16, kCdna3, kCdna4},
    {"mfma.i32.16x16x32.i8", I8, I32, 16, 32, kCdna3, kCdna4},
    {"mfma.i32.32x32x8i8", I8, I32, 32, 8, kCdna2, kCdna2},
    {"mfma.i32.16x16x16i8", I8, I32, 16, 16, kCdna2, kCdna2},
    {"wmma.f32.16x16x16.f16", F16, F32, 16, 16, kRdna3, kRdna4},
    {"wmma.f32.16x16x16.bf16", BF16, F32, 16, 16, kRdna3, kRdna4},
    {"wmma.f32.16x16x16.fp8.fp8", F8, F32, 16, 16, kRdna4, kRdna4},
    {"wmma.i32.16x16x16.iu8", I8, I32, 16, 16, kRdna3, kRdna4},
};

/// The steps whose lengths are the powers of two from `first` to below `end`.
static void addSteps(std::vector<MatrixStep> &steps,
                     MatrixStep::Dimension dimension, unsigned first,
                     unsigned end) {
  for (unsigned length = first; length < end; length *= 2)
    steps.push_back({dimension, length});
}

static MatrixInstruction describe(const Row &row, const Chip &chip,
                                  unsigned longestRun = 16) {
  MatrixInstruction result = {.name = row.intrinsic,
                              .operands = row.operands,
                              .accumulator = row.accumulator,
                              .m = row.side,
                              .n = row.side,
                              .k = row.depth};
  // Lanes come in groups of `side`. The groups take runs along K in turn, but
  // on RDNA 3 both take all of it.
  unsigned groups = chip.warpSize / row.side;
  bool repeats = chip.generation == kRdna3;
  unsigned depthRun =
      repeats ? row.depth : std::min(row.depth / groups, longestRun);
  for (auto [operand, across] :
       {std::pair{&result.a, MatrixStep::M}, {&result.b, MatrixStep::N}}) {
    addSteps(operand->elements, MatrixStep::K, 1, depthRun);
    addSteps(operand->elements, MatrixStep::K, depthRun * groups, row.depth);
    addSteps(operand->lanes, across, 1, row.side);
    if (repeats)
      operand->lanes.push_back({MatrixStep::K, 0});
    else
      addSteps(operand->lanes, MatrixStep::K, depthRun, depthRun * groups);
  }
  // Each group gives one scale, which need not be that of its own elements.
  result.scales.group = row.group;
  for (auto [scales, across] : {std::pair{&result.scales.a, MatrixStep::M},
                                {&result.scales.b, MatrixStep::N}}) {
    addSteps(scales->lanes, across, 1, row.side);
    addSteps(scales->lanes, MatrixStep::K, 1, groups);
  }
  // The groups take runs of the accumulator in turn.
  unsigned run = repeats || row.accumulator == F64 ? 1 : isRdna(chip) ? 8 : 4;
  addSteps(result.c.elements, MatrixStep::N, 1, run);
  addSteps(result.c.elements, MatrixStep::N, run * groups, row.side);
  addSteps(result.c.lanes, MatrixStep::M, 1, row.side);
  addSteps(result.c.lanes, MatrixStep::N, run, run * groups);
  return result;
}

static Chip describeChip(const char *name, unsigned generation,
                         unsigned sharedKilobytes, const Rates &rates) {
  bool loadsToLds = generation == kCdna3 || generation == kCdna4;
  Chip chip = {.name = name,
               .generation = generation,
               .warpSize = generation >= kRdna3 ? 32U : 64U,
               .maxThreads = 1024,
               .sharedBytesPerBlock = sharedKilobytes << 10,
               .sharedBytesPerMultiprocessor = sharedKilobytes << 10,
               .registersPerMultiprocessor = 128 << 10,
               .registersPerThread = 256,
               .warpsPerMultiprocessor = 32,
               .blocksPerMultiprocessor = 32,
               .loadsMatrices = generation == kCdna4,
               .copiesAsync = loadsToLds,
               .copiesWholeWarps = loadsToLds,
               .copyBytes = generation == kCdna4 ? 16U : 4U,
               .banks = generation == kCdna4 ? 64U : 32U,
               .hasPriorities = loadsToLds,
               .decodesPairs = generation == kCdna4,
               .nearBytes = 1 << 30,
               .rates = rates,
               .createInstructionSet = createInstructionSet};
  std::vector<MatrixInstruction> &rows = chip.matrixInstructions;
  for (const Row &row : kRows)
    if (row.first <= generation && generation <= row.last)
      rows.push_back(describe(row, chip));

  // An instruction on wider types stands in for one that the chip lacks.
  std::vector<MatrixInstruction> native = rows;
  auto lend = [&](MatrixType wide, MatrixType operands, MatrixType accumulator,
                  const char *suffix) {
    if (any_of(native, [&](const MatrixInstruction &row) {
          return row.operands == operands && row.accumulator == accumulator;
        }))
      return;
    for (MatrixInstruction row : native) {
      if (std::exchange(row.operands, operands) != wide)
        continue;
      row.accumulator = accumulator;
      row.name += suffix;
      rows.push_back(row);
    }
  };
  lend(F16, F16, F16, ":f16");
  lend(F16, F8, F32, ":f8");
  lend(F32, TF32, F32, ":tf32");

  // Any order along K serves if A and B share it. With the runs of a result,
  // that is the next product's A as it stands.
  for (const Row &row : kRows)
    if (generation == kCdna4 && row.first == kCdna4 &&
        is_contained({F16, BF16}, row.operands))
      rows.emplace_back(describe(row, chip, 4)).name += ":chained";
  return chip;
}

// Of half an MI250X, an MI300X, an MI355X, an RX 7900 XTX and an RX 9070 XT.
constexpr Rates kCdna2Rates = {.multiprocessors = 110,
                               .megahertz = 1700,
                               .tensorFlops = 1024,
                               .lanes = 64,
                               .dramBytes = 7.5,
                               .cacheBytes = 32,
                               .memoryLatency = 900};
constexpr Rates kCdna3Rates = {.multiprocessors = 304,
                               .megahertz = 2100,
                               .tensorFlops = 2048,
                               .lanes = 64,
                               .dramBytes = 7,
                               .cacheBytes = 32,
                               .memoryLatency = 900};
constexpr Rates kCdna4Rates = {.multiprocessors = 256,
                               .megahertz = 2400,
                               .tensorFlops = 4096,
                               .lanes = 64,
                               .sharedBytes = 256,
                               .dramBytes = 11,
                               .cacheBytes = 32,
                               .memoryLatency = 900};
constexpr Rates kRdna3Rates = {.multiprocessors = 96,
                               .megahertz = 2500,
                               .tensorFlops = 512,
                               .lanes = 64,
                               .dramBytes = 3.5,
                               .cacheBytes = 16,
                               .memoryLatency = 900};
constexpr Rates kRdna4Rates = {.multiprocessors = 64,
                               .megahertz = 2970,
                               .tensorFlops = 1024,
                               .lanes = 64,
                               .dramBytes = 3,
                               .cacheBytes = 16,
                               .memoryLatency = 900};

static Rates resize(Rates rates, unsigned multiprocessors) {
  rates.multiprocessors = multiprocessors;
  return rates;
}

std::vector<Chip> amd::listChips() {
  return {describeChip("gfx90a", kCdna2, 64, kCdna2Rates),
          describeChip("gfx942", kCdna3, 64, kCdna3Rates),
          describeChip("gfx950", kCdna4, 160, kCdna4Rates),
          describeChip("gfx1100", kRdna3, 64, kRdna3Rates),
          describeChip("gfx1101", kRdna3, 64, resize(kRdna3Rates, 60)),
          describeChip("gfx1150", kRdna3, 64, resize(kRdna3Rates, 16)),
          describeChip("gfx1151", kRdna3, 64, resize(kRdna3Rates, 40)),
          describeChip("gfx1200", kRdna4, 64, resize(kRdna4Rates, 32)),
          describeChip("gfx1201", kRdna4, 64, kRdna4Rates)};
}

static bool isE5M2(mlir::Type type) {
  return isa<mlir::Float8E5M2Type, mlir::Float8E5M2FNUZType>(type);
}

/// Both standard 8-bit formats fit into a half.
static Value *widenToHalf(IRBuilderBase &ir, Value *bytes, mlir::Type type) {
  Type *shorts = bytes->getType()->getWithNewBitWidth(16);
  Type *halves = shorts->getWithNewType(ir.getHalfTy());
  if (isE5M2(type))
    return ir.CreateBitCast(ir.CreateShl(ir.CreateZExt(bytes, shorts), 8),
                            halves);
  // The exponent has a bit less, and so a bias that is 8 less.
  Value *bits =
      ir.CreateAnd(ir.CreateShl(ir.CreateSExt(bytes, shorts), 7), 0xBF80);
  // Only the NaN carries into the spare bit, and from there into a half's NaN.
  Value *carry =
      ir.CreateAnd(ir.CreateAdd(bits, ConstantInt::get(shorts, 0x80)), 0x4000);
  return ir.CreateFMul(ir.CreateBitCast(ir.CreateOr(bits, carry), halves),
                       ConstantFP::get(halves, 256));
}

/// Constant zeros for both scales select the instruction that has none.
static Value *packScale(IRBuilderBase &ir, ValueList scales) {
  if (scales.empty())
    return ir.getInt32(0);
  Value *word = ir.CreateZExt(scales[0], ir.getInt32Ty());
  return isa<Constant>(word) ? ir.CreateOr(word, 1 << 8) : word;
}

Values amd::multiply(IRBuilderBase &ir, const MatrixInstruction &instruction,
                     const ProductTypes &types, ValueList a, ValueList b,
                     ValueList c, ValueList aScales, ValueList bScales) {
  auto [intrinsic, lentTo] = StringRef(instruction.name).split(':');
  std::string name = "llvm.amdgcn." + intrinsic.str();
  if (intrinsic.consume_back(".fp8.fp8"))
    name = formatv("llvm.amdgcn.{0}.{1}.{2}", intrinsic,
                   isE5M2(types.b) ? "bf8" : "fp8",
                   isE5M2(types.a) ? "bf8" : "fp8");
  Intrinsic::ID id = Intrinsic::lookupIntrinsicID(name);

  Values arguments = {packVector(ir, b), packVector(ir, a), packVector(ir, c)};
  Type *accumulatorType = arguments[2]->getType();
  if (lentTo == "f8") {
    arguments[0] = widenToHalf(ir, arguments[0], types.b);
    arguments[1] = widenToHalf(ir, arguments[1], types.a);
  } else if (lentTo == "f16") {
    arguments[2] = ir.CreateFPExt(
        arguments[2], accumulatorType->getWithNewType(ir.getFloatTy()));
  }
  Type *result = arguments[2]->getType(), *operand = arguments[0]->getType();
  if (!Intrinsic::isOverloaded(id)) {
    operand = Intrinsic::getType(ir.getContext(), id)->getParamType(0);
    // No broadcasts between blocks or lanes.
    arguments.append(3, ir.getInt32(0));
  } else if (types.a.isBF16()) {
    operand = operand->getWithNewType(ir.getInt16Ty());
  } else if (operand->isIntOrIntVectorTy()) {
    operand = FixedVectorType::get(ir.getInt32Ty(), a.size() / 4);
  }
  for (Value *&argument : MutableArrayRef(arguments).take_front(2))
    argument = ir.CreateBitCast(argument, operand);
  // Both operands are signed, and the accumulator wraps.
  if (id == Intrinsic::amdgcn_wmma_i32_16x16x16_iu8)
    arguments = {ir.getTrue(), arguments[0], ir.getTrue(),
                 arguments[1], arguments[2], ir.getFalse()};
  if (intrinsic.starts_with("mfma.scale")) {
    constexpr unsigned kE2M1 = 4;
    for (mlir::Type type : {types.b, types.a})
      arguments.push_back(ir.getInt32(type.isInteger() ? kE2M1 : isE5M2(type)));
    for (ValueList scales : {bScales, aScales})
      arguments.append({ir.getInt32(0), packScale(ir, scales)});
  }
  Value *accumulator = ir.CreateIntrinsic(result, id, arguments);
  return unpackVector(ir, result == accumulatorType
                              ? accumulator
                              : ir.CreateFPTrunc(accumulator, accumulatorType));
}
