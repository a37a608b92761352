// NVIDIA's chips and their matrix instructions.

#include "NVIDIA.h"

using namespace tegula;
using enum MatrixType;

static MatrixStep stepM(unsigned length) { return {MatrixStep::M, length}; }
static MatrixStep stepN(unsigned length) { return {MatrixStep::N, length}; }
static MatrixStep stepK(unsigned length) { return {MatrixStep::K, length}; }

namespace {
struct TypeRow {
  const char *name;
  MatrixType operands;
  MatrixType accumulator;
  /// Operand elements in a 32-bit register.
  unsigned packing;
};
} // namespace

constexpr TypeRow kTypes[] = {
    {"f32.f16", F16, F32, 2},   {"f16.f16", F16, F16, 2},
    {"f32.bf16", BF16, F32, 2}, {"f32.tf32", TF32, F32, 1},
    {"f32.f8", F8, F32, 4},     {"s32.s8", I8, I32, 4},
};

// PTX ISA, "Matrix Fragments for mma.m16n8k16" and its siblings. A register
// holds `e` neighbours along K, and four lanes hold a row of such registers.
static MatrixInstruction describeMma(const TypeRow &row) {
  unsigned e = row.packing;
  std::vector<MatrixStep> a, b;
  for (unsigned length = 1; length < e; length *= 2)
    a.push_back(stepK(length));
  b = a;
  a.insert(a.end(), {stepM(8), stepK(4 * e)});
  b.push_back(stepK(4 * e));
  return {.name = std::string("mma.") + row.name,
          .operands = row.operands,
          .accumulator = row.accumulator,
          .m = 16,
          .n = 8,
          .k = 8 * e,
          .a = {a, {stepK(e), stepK(2 * e), stepM(1), stepM(2), stepM(4)}},
          .b = {b, {stepK(e), stepK(2 * e), stepN(1), stepN(2), stepN(4)}},
          .c = {{stepN(1), stepM(8)},
                {stepN(2), stepN(4), stepM(1), stepM(2), stepM(4)}}};
}

// "Matrix Fragments for mma.m8n8k4 with .f64 floating point type".
static MatrixInstruction describeDoubleMma() {
  return {
      .name = "mma.f64.f64",
      .operands = F64,
      .accumulator = F64,
      .m = 8,
      .n = 8,
      .k = 4,
      .a = {{}, {stepK(1), stepK(2), stepM(1), stepM(2), stepM(4)}},
      .b = {{}, {stepK(1), stepK(2), stepN(1), stepN(2), stepN(4)}},
      .c = {{stepN(1)}, {stepN(2), stepN(4), stepM(1), stepM(2), stepM(4)}}};
}

// Four warps stack the fragments of `mma` along M.
static MatrixInstruction describeWgmma(const TypeRow &row) {
  MatrixInstruction instruction = describeMma(row);
  instruction.name.insert(0, "wg");
  instruction.m = 64;
  instruction.a.warps = instruction.c.warps = {stepM(16), stepM(32)};
  instruction.asyncMaxN = 256;
  instruction.transposes = row.packing == 2;
  return instruction;
}

static Chip describeChip(const char *name, unsigned generation,
                         unsigned sharedKilobytes, unsigned warps,
                         unsigned blocks, const Rates &rates) {
  Chip chip = {.name = name,
               .generation = generation,
               .warpSize = 32,
               .maxThreads = 1024,
               .sharedBytesPerBlock = sharedKilobytes << 10,
               .sharedBytesPerMultiprocessor = (sharedKilobytes + 1) << 10,
               .reservedSharedBytes = 1 << 10,
               .registersPerMultiprocessor = 64 << 10,
               .registersPerThread = 255,
               .warpsPerMultiprocessor = warps,
               .blocksPerMultiprocessor = blocks,
               .loadsMatrices = true,
               .storesMatrices = generation >= 90,
               .copiesAsync = true,
               .hasMbarriers = generation == 90,
               .hasTma = generation == 90,
               .movesRegisters = generation == 90,
               .launchesKernels = true,
               .hasClusters = generation == 90,
               .rates = rates,
               .createInstructionSet = nvidia::createInstructionSet};
  if (generation == 90)
    for (const TypeRow &row : kTypes)
      chip.matrixInstructions.push_back(describeWgmma(row));
  for (const TypeRow &row : kTypes)
    if (row.operands != F8 || generation >= 89)
      chip.matrixInstructions.push_back(describeMma(row));
  // From Hopper on, only the larger shapes run at the full rate.
  if (generation >= 90)
    chip.matrixInstructions.push_back(
        describeMma({"f64.f64.m16", F64, F64, 1}));
  chip.matrixInstructions.push_back(describeDoubleMma());
  return chip;
}

// Of an A100, an A10, an L40S, an H100, a B200 and an RTX 5090.
constexpr Rates kAmpere = {.multiprocessors = 108,
                           .megahertz = 1410,
                           .tensorFlops = 2048,
                           .lanes = 64,
                           .dramBytes = 12,
                           .cacheBytes = 32,
                           .memoryLatency = 700};
constexpr Rates kSmallAmpere = {.multiprocessors = 72,
                                .megahertz = 1695,
                                .tensorFlops = 1024,
                                .dramBytes = 4.5,
                                .cacheBytes = 18,
                                .memoryLatency = 700};
constexpr Rates kAda = {.multiprocessors = 142,
                        .megahertz = 2520,
                        .tensorFlops = 1024,
                        .dramBytes = 2.2,
                        .cacheBytes = 14,
                        .memoryLatency = 800};
constexpr Rates kHopper = {.multiprocessors = 132,
                           .megahertz = 1755,
                           .tensorFlops = 4096,
                           .warpTensorShare = 0.62,
                           .dramBytes = 13,
                           .cacheBytes = 48,
                           .memoryLatency = 900,
                           .cyclesPerBlock = 140,
                           .areMeasured = true};
constexpr Rates kBlackwell = {.multiprocessors = 148,
                              .megahertz = 1850,
                              .tensorFlops = 8192,
                              .warpTensorShare = 0.25,
                              .dramBytes = 26,
                              .cacheBytes = 60,
                              .memoryLatency = 1000};
constexpr Rates kSmallBlackwell = {.multiprocessors = 170,
                                   .megahertz = 2410,
                                   .tensorFlops = 512,
                                   .dramBytes = 4,
                                   .cacheBytes = 20,
                                   .memoryLatency = 900};

std::vector<Chip> nvidia::listChips() {
  return {describeChip("sm_80", 80, 163, 64, 32, kAmpere),
          describeChip("sm_86", 86, 99, 48, 16, kSmallAmpere),
          describeChip("sm_89", 89, 99, 48, 24, kAda),
          describeChip("sm_90a", 90, 227, 64, 32, kHopper),
          describeChip("sm_100", 100, 227, 64, 32, kBlackwell),
          describeChip("sm_120", 120, 99, 48, 24, kSmallBlackwell)};
}
