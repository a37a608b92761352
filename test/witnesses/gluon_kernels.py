"""What Triton emits only from its lower-level language, Gluon."""

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell

from formats import assert_close, random


@gluon.jit
def _offsets(ROWS: gl.constexpr, COLUMNS: gl.constexpr, LAYOUT: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, LAYOUT))[:, None]
    return rows * COLUMNS + gl.arange(0, COLUMNS, gl.SliceLayout(0, LAYOUT))[None, :]


@gluon.jit
def _share(x, ROWS: gl.constexpr, COLUMNS: gl.constexpr):
    tile = gl.load(x + _offsets(ROWS, COLUMNS, gl.BlockedLayout([1, 16], [8, 4], [4, 1], [1, 0])))
    layout: gl.constexpr = gl.NVMMASharedLayout(128, tile.dtype.primitive_bitwidth, 2)
    return gl.allocate_shared_memory(tile.dtype, tile.shape, layout, tile)


@gluon.jit
def _product(a, b, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr, SHAPE: gl.constexpr,
             A_IN_TENSOR_MEMORY: gl.constexpr):  # fmt: skip
    TYPE: gl.constexpr = c.dtype.element_ty
    PLACE: gl.constexpr = blackwell.TensorMemoryLayout((M, N), 1)
    LAYOUT: gl.constexpr = blackwell.get_tmem_reg_layout(TYPE, (M, N), PLACE, 4, SHAPE)
    at = c + _offsets(M, N, LAYOUT)
    total = blackwell.allocate_tensor_memory(TYPE, (M, N), PLACE, gl.load(at))
    if A_IN_TENSOR_MEMORY:
        A_TYPE: gl.constexpr = a.dtype.element_ty
        A_PLACE: gl.constexpr = blackwell.TensorMemoryLayout((M, K), 1)
        A_LAYOUT: gl.constexpr = blackwell.get_tmem_reg_layout(A_TYPE, (M, K), A_PLACE, 4, SHAPE)
        tile = gl.load(a + _offsets(M, K, A_LAYOUT))
        left = blackwell.allocate_tensor_memory(A_TYPE, (M, K), A_PLACE, tile)
    else:
        left = _share(a, M, K)
    right = _share(b, N, K).permute((1, 0))
    done = gl.allocate_shared_memory(gl.int64, [1], blackwell.mbarrier.MBarrierLayout())
    blackwell.mbarrier.init(done, 1)
    blackwell.fence_async_shared()
    gl.thread_barrier()
    blackwell.tcgen05_mma(left, right, total, mbarriers=[done])
    blackwell.mbarrier.wait(done, 0)
    gl.store(at, total.load(LAYOUT))


def product(launch, dtype=torch.float16, rows=128, shape="32x32b", a_in_tmem=False):
    """Adds to an accumulator, which is moved to tensor memory and back in `shape`."""
    N, K = 64, 128
    a, b = random(rows, K, dtype=dtype), random(N, K, dtype=dtype)
    c = random(rows, N, dtype=torch.float32)
    expected = c + a.double() @ b.double().T
    launch(_product, (1,), (a, b, c, rows, N, K, shape, a_in_tmem))
    assert_close(c, expected)
