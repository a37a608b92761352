// CUTLASS's own GEMM, as its builders assemble it from the macros that the test
// defines. The host's code only makes the kernel's parameters.

#define CUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL

#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/kernel/gemm_universal.hpp"
#include "cutlass/util/packed_stride.hpp"

using namespace cute;
using namespace cutlass;
using layout::ColumnMajor, layout::RowMajor;

using TileShape = Shape<Int<TILE_M>, Int<TILE_N>, Int<TILE_K>>;
using Cluster = Shape<Int<CLUSTER>, _1, _1>;
#ifdef SCALED
using Unit = arch::OpClassBlockScaledTensorOp;
#else
using Unit = arch::OpClassTensorOp;
#endif

using Epilogue = epilogue::collective::CollectiveBuilder<
    arch::CHIP, Unit, TileShape, Cluster, epilogue::collective::EpilogueTileAuto,
    float, float, void, RowMajor, 4, float, RowMajor, 4,
    epilogue::collective::EpilogueScheduleAuto>::CollectiveOp;
using Loop = gemm::collective::CollectiveBuilder<
    arch::CHIP, Unit, ELEMENT, RowMajor, 32, ELEMENT, ColumnMajor, 32, float,
    TileShape, Cluster, gemm::collective::StageCount<2>,
    gemm::collective::KernelScheduleAuto>::CollectiveOp;
using Gemm =
    gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Loop, Epilogue>;

extern "C" __global__ void witness(const Gemm::Params *parameters) {
  extern __shared__ __align__(1024) char shared[];
  Gemm()(*parameters, shared);
}

/// The test replaces this by the simulator's form.
struct Map {
  uint64_t mark, address;
  uint8_t type, rank, swizzle;
  uint32_t extents[5], strides[4], box[5];
};

CUresult cuTensorMapEncodeTiled(CUtensorMap *encoded, CUtensorMapDataType type,
                                cuuint32_t rank, void *address,
                                const cuuint64_t *extents,
                                const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *,
                                CUtensorMapInterleave,
                                CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion,
                                CUtensorMapFloatOOBfill) {
  Map map = {MARK, uint64_t(address), uint8_t(type), uint8_t(rank),
             uint8_t(swizzle)};
  std::copy_n(extents, rank, map.extents);
  std::copy_n(strides, rank - 1, map.strides);
  std::copy_n(box, rank, map.box);
  std::memcpy(encoded, &map, sizeof(map));
  return CUDA_SUCCESS;
}

/// Fills in the parameters, and the grid, the threads and the shared bytes.
extern "C" void prepare(void **arrays, int m, int n, int k,
                        Gemm::Params *parameters, unsigned *launch) {
  Gemm::Arguments arguments = {gemm::GemmUniversalMode::kGemm, {m, n, k, 1}};
  auto &loop = arguments.mainloop;
  loop.ptr_A = decltype(loop.ptr_A)(arrays[0]);
  loop.ptr_B = decltype(loop.ptr_B)(arrays[1]);
  loop.dA = make_cute_packed_stride(loop.dA, {m, k, 1});
  loop.dB = make_cute_packed_stride(loop.dB, {n, k, 1});
  auto &epilogue = arguments.epilogue;
  epilogue.ptr_D = static_cast<float *>(arrays[2]);
  epilogue.dD = make_cute_packed_stride(epilogue.dD, {m, n, 1});
#ifdef SCALED
  using Scales = Loop::Sm1xxBlkScaledConfig;
  loop.ptr_SFA = decltype(loop.ptr_SFA)(arrays[3]);
  loop.ptr_SFB = decltype(loop.ptr_SFB)(arrays[4]);
  loop.layout_SFA = Scales::tile_atom_to_shape_SFA(arguments.problem_shape);
  loop.layout_SFB = Scales::tile_atom_to_shape_SFB(arguments.problem_shape);
#endif
  arguments.hw_info.sm_count = 2;
  *parameters = Gemm::to_underlying_arguments(arguments, nullptr);
  dim3 grid = Gemm::get_grid_shape(*parameters);
  std::ranges::copy(std::array{grid.x, grid.y, grid.z,
                               Gemm::get_block_shape().x,
                               unsigned(Gemm::SharedStorageSize)},
                    launch);
}
