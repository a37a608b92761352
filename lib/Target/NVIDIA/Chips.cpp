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
  /// As in `BlockScales`.
  unsigned group = 0;
  bool hasPowers = true;
};
} // namespace

constexpr TypeRow kTypes[] = {
    {"f32.f16", F16, F32, 2},   {"f16.f16", F16, F16, 2},
    {"f32.bf16", BF16, F32, 2}, {"f32.tf32", TF32, F32, 1},
    {"f32.f8", F8, F32, 4},     {"s32.s8", I8, I32, 4},
};

constexpr TypeRow kScaledTypes[] = {{"f32.mxf8", F8, F32, 4, 32},
                                    {"f32.mxf4", F4, F32, 4, 16},
                                    {"f32.nvf4", F4, F32, 4, 8, false}};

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

// The same instruction with rows and columns in other orders, in which B can
// come by `ldmatrix` from bytes that run along K, or along N.
static void addByteOrders(std::vector<MatrixInstruction> &rows) {
  MatrixInstruction deep = rows.back(), wide = deep;
  deep.name += ":bytes-along-k";
  for (Fragment *each : {&deep.a, &deep.b}) {
    each->elements.back() = stepK(2);
    each->lanes[0] = stepK(4);
    each->lanes[1] = stepK(8);
  }
  wide.name += ":bytes-along-n";
  wide.n *= 2;
  for (auto *steps : {&wide.b.lanes, &wide.c.elements, &wide.c.lanes})
    for (MatrixStep &step : *steps)
      step.length <<= step.dimension == MatrixStep::N;
  rows.insert(rows.end(), {deep, wide});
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

// "Matrix Fragments for mma.m16n8k8" and "for mma.m8n8k16": the first halves.
static MatrixInstruction describeTuringMma(const TypeRow &row) {
  MatrixInstruction instruction = describeMma(row);
  instruction.k /= 2;
  instruction.a.elements.pop_back();
  instruction.b.elements.pop_back();
  if (row.operands == I8) {
    instruction.m = 8;
    instruction.a.elements.pop_back();
    instruction.c.elements.pop_back();
  }
  return instruction;
}

// "Block Scaling for mma.sync". Two lanes of four give the scales of A, and one
// those of B.
static MatrixInstruction describeScaledMma(const TypeRow &row) {
  MatrixInstruction instruction = describeMma(row);
  std::vector<MatrixStep> groups;
  for (unsigned length = 1; length < instruction.k / row.group; length *= 2)
    groups.push_back(stepK(length));
  instruction.scales = {
      row.group,
      row.hasPowers,
      {groups, {stepM(8), stepK(0), stepM(1), stepM(2), stepM(4)}},
      {groups, {stepK(0), stepK(0), stepN(1), stepN(2), stepN(4)}}};
  return instruction;
}

// Each of four warps has a quarter of the rows, and moves them as the fragments
// of `mma`.
static MatrixInstruction describeTcgen05(const TypeRow &row, unsigned m) {
  MatrixInstruction instruction = describeMma(row);
  instruction.name = "tcgen05.m" + std::to_string(m) + "." + row.name;
  instruction.m = m;
  instruction.n = 16;
  instruction.a.warps = instruction.c.warps = {stepM(m / 4), stepM(m / 2)};
  instruction.asyncMaxN = 256;
  instruction.transposes = row.operands != TF32 && row.operands != F4;
  instruction.usesTensorMemory = true;
  instruction.scales = {row.group, row.hasPowers};
  return instruction;
}

static std::vector<MatrixInstruction> listInstructions(unsigned generation,
                                                       bool isSpecific) {
  std::vector<MatrixInstruction> rows;
  bool hasTensorMemory = isSpecific && generation >= 100 && generation < 120;
  for (const TypeRow &row : kTypes) {
    if (generation == 90)
      rows.push_back(describeWgmma(row));
    if (hasTensorMemory && row.accumulator == F32)
      rows.insert(rows.end(),
                  {describeTcgen05(row, 128), describeTcgen05(row, 64)});
  }
  for (const TypeRow &row : kScaledTypes)
    if (isSpecific && generation >= 100)
      rows.push_back(hasTensorMemory ? describeTcgen05(row, 128)
                                     : describeScaledMma(row));
  for (const TypeRow &row : kTypes) {
    if (generation >= (row.operands == F8 ? 89 : 80))
      rows.push_back(describeMma(row));
    else if (row.operands == F16 || row.operands == I8)
      rows.push_back(describeTuringMma(row));
    if (generation >= 80 && row.packing == 2)
      addByteOrders(rows);
  }
  // From Hopper on, only the larger shapes run at the full rate.
  if (generation >= 90)
    rows.push_back(describeMma({"f64.f64.m16", F64, F64, 1}));
  if (generation >= 80)
    rows.push_back(describeDoubleMma());
  return rows;
}

static Chip describeChip(llvm::StringRef name, unsigned generation,
                         unsigned sharedKilobytes, unsigned warps,
                         unsigned blocks, const Rates &rates) {
  // Code for any other target must also serve later chips.
  bool isSpecific = name.ends_with("a");
  unsigned reservedBytes = generation >= 80 ? 1 << 10 : 0;
  return {.name = name.str(),
          .generation = generation,
          .warpSize = 32,
          .maxThreads = 1024,
          .sharedBytesPerBlock = sharedKilobytes << 10,
          .sharedBytesPerMultiprocessor =
              (sharedKilobytes << 10) + reservedBytes,
          .reservedSharedBytes = reservedBytes,
          .registersPerMultiprocessor = 64 << 10,
          .registersPerThread = 255,
          .warpsPerMultiprocessor = warps,
          .blocksPerMultiprocessor = blocks,
          .loadsMatrices = true,
          .storesMatrices = generation >= 90,
          .copiesAsync = generation >= 80,
          .hasMbarriers = isSpecific,
          .hasTma = isSpecific,
          .gathersRows = isSpecific && generation >= 100 && generation < 120,
          .movesRegisters = isSpecific,
          .launchesKernels = true,
          .cancelsBlocks = isSpecific && generation >= 100,
          // GeForce chips have clusters, but no multicast.
          .hasClusters = isSpecific && generation < 120,
          .rates = rates,
          .matrixInstructions = listInstructions(generation, isSpecific),
          .createInstructionSet = nvidia::createInstructionSet};
}

// Of a T4, an A100, an A10, an L40S, an H100, a B200 and an RTX 5090.
constexpr Rates kTuring = {.multiprocessors = 40,
                           .megahertz = 1590,
                           .tensorFlops = 1024,
                           .lanes = 64,
                           .sharedBytes = 64,
                           .dramBytes = 4.5,
                           .cacheBytes = 20,
                           .memoryLatency = 600};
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

/// The same multiprocessors, in a system on a chip.
static Rates embed(Rates rates, unsigned multiprocessors, unsigned megahertz,
                   double dramBytes) {
  rates.multiprocessors = multiprocessors;
  rates.megahertz = megahertz;
  rates.dramBytes = dramBytes;
  return rates;
}

std::vector<Chip> nvidia::listChips() {
  Rates orin = embed(kAmpere, 16, 1300, 9),
        thor = embed(kBlackwell, 20, 1575, 8),
        spark = embed(kSmallBlackwell, 48, 2400, 2.2);
  return {describeChip("sm_75", 75, 64, 32, 16, kTuring),
          describeChip("sm_80", 80, 163, 64, 32, kAmpere),
          describeChip("sm_86", 86, 99, 48, 16, kSmallAmpere),
          describeChip("sm_87", 87, 163, 48, 16, orin),
          describeChip("sm_89", 89, 99, 48, 24, kAda),
          describeChip("sm_90a", 90, 227, 64, 32, kHopper),
          describeChip("sm_100", 100, 227, 64, 32, kBlackwell),
          describeChip("sm_100a", 100, 227, 64, 32, kBlackwell),
          describeChip("sm_103a", 103, 227, 64, 32, kBlackwell),
          describeChip("sm_110", 110, 227, 48, 24, thor),
          describeChip("sm_110a", 110, 227, 48, 24, thor),
          describeChip("sm_120", 120, 99, 48, 24, kSmallBlackwell),
          describeChip("sm_120a", 120, 99, 48, 24, kSmallBlackwell),
          describeChip("sm_121a", 121, 99, 48, 24, spark)};
}
