"""Kernels that draw each instruction out of Triton. Each function takes a way to launch, and checks
the result against torch."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

from formats import assert_close, quantize, random, tile_scales


@triton.jit
def _product(a, b, c, K, N: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr,
             A_ROWS: tl.constexpr, B_ROWS: tl.constexpr, PRECISION: tl.constexpr):  # fmt: skip
    m, n = tl.arange(0, BM)[:, None], tl.arange(0, N)[None, :]
    total = tl.zeros((BM, N), c.dtype.element_ty)
    for start in range(0, K, BK):
        across, down = start + tl.arange(0, BK)[None, :], start + tl.arange(0, BK)[:, None]
        left = tl.load(a + (m * K + across if A_ROWS else m + across * BM), across < K, other=0.0)
        right = tl.load(b + (down * N + n if B_ROWS else down + n * K), down < K, other=0.0)
        total = tl.dot(left, right, total, PRECISION, out_dtype=c.dtype.element_ty)
    tl.store(c + m * N + n, total)


def product(launch, dtype=torch.float16, shape=(128, 128, 64), majors="kn", other=None,
            result=torch.float32, precision=None, rest=16, **options):  # fmt: skip
    """`majors` has the contiguous axis of each operand. The last step is masked in part."""
    M, N, step = shape
    K = 3 * step + rest
    a, b = random(M, K, dtype=dtype), random(K, N, dtype=other or dtype)
    c = torch.zeros(M, N, dtype=result)
    left = a if majors[0] == "k" else a.T.contiguous()
    right = b if majors[1] == "n" else b.T.contiguous()
    rows = majors[0] == "k", majors[1] == "n"
    launch(_product, (1,), (left, right, c, K, N, M, step, *rows, precision), **options)
    assert_close(c, a.double() @ b.double())


@triton.jit
def _described_product(a, b, c, K, SPECIALIZES: tl.constexpr, B_ROWS: tl.constexpr):
    BM: tl.constexpr = a.block_shape[0]
    BK: tl.constexpr = a.block_shape[1]
    BN: tl.constexpr = c.block_shape[1]
    m = tl.program_id(0) * BM
    total = tl.zeros((BM, BN), tl.float32)
    for k in tl.range(0, K, BK, warp_specialize=SPECIALIZES):
        total = tl.dot(a.load([m, k]), b.load([k, 0]) if B_ROWS else b.load([0, k]).T, total)
    c.store([m, 0], total)


def described_product(launch, dtype=torch.float16, shape=(128, 128, 64), major="n",
                      specializes=False, **options):  # fmt: skip
    BM, N, step = shape
    M, K = 2 * BM - 8, 4 * step + 16
    a, b, c = random(M, K, dtype=dtype), random(K, N, dtype=dtype), torch.zeros(M, N)
    describe = TensorDescriptor.from_tensor
    right = describe(b, [step, N]) if major == "n" else describe(b.T.contiguous(), [N, step])
    arguments = describe(a, [BM, step]), right, describe(c, [BM, N]), K, specializes, major == "n"
    launch(_described_product, (2,), arguments, **options)
    assert_close(c, a.double() @ b.double())


@triton.jit
def _gathered_product(a, b, c, rows, K, BM: tl.constexpr, BN: tl.constexpr):
    m = tl.load(rows + tl.arange(0, BM))
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, b.block_shape[0]):
        total = tl.dot(a.gather(m, k), b.load([k, 0]), total)
    c.scatter(total, m, 0)


def gathered_product(launch):
    """Rows past the end are read as zeros, and not written."""
    M, N, K = 200, 64, 192
    a, b, c = random(M, K), random(K, N), torch.zeros(M + 56, N)
    rows = torch.randperm(M + 56, generator=torch.Generator().manual_seed(0))[:128].int()
    describe = TensorDescriptor.from_tensor
    maps = describe(a, [1, 64]), describe(b, [64, N]), describe(c[:M], [1, N])
    launch(_gathered_product, (1,), (*maps, rows, K, 128, N))
    expected, inside = torch.zeros_like(c, dtype=torch.float64), rows[rows < M]
    expected[inside] = a[inside].double() @ b.double()
    assert_close(c, expected)


@triton.jit
def _attention(q, k, v, out, length, BM: tl.constexpr, BN: tl.constexpr, DIM: tl.constexpr):
    dims = tl.arange(0, DIM)[None, :]
    rows = tl.arange(0, BM)[:, None] * DIM + dims
    queries = tl.load(q + rows)
    peak = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    mix = tl.zeros((BM, DIM), tl.float32)
    for start in range(0, length, BN):
        at = (start + tl.arange(0, BN))[:, None] * DIM + dims
        scores = tl.dot(queries, tl.load(k + at).T) * 0.125
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        weights = tl.exp2(scores - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, axis=1)
        mix = tl.dot(weights.to(q.dtype.element_ty), tl.load(v + at), mix * decay[:, None])
        peak = new_peak
    tl.store(out + rows, mix / total[:, None])


def attention(launch, rows=128, dtype=torch.float16, **options):
    q, k, v = (random(count, 64, dtype=dtype) for count in (rows, 192, 192))
    out = torch.zeros(rows, 64)
    launch(_attention, (1,), (q, k, v, out, len(k), rows, 64, 64), **options)
    weights = torch.exp2(q.double() @ k.double().T * 0.125)
    expected = weights / weights.sum(1, keepdim=True) @ v.double()
    assert_close(out, expected, tolerance=torch.finfo(dtype).eps)


@triton.jit
def _scaled_product(a, b, a_scales, b_scales, c, K: tl.constexpr, M: tl.constexpr, N: tl.constexpr,
                    BK: tl.constexpr, A: tl.constexpr, B: tl.constexpr, GROUP: tl.constexpr):  # fmt: skip
    A_PACK: tl.constexpr = 2 if A == "e2m1" else 1
    B_PACK: tl.constexpr = 2 if B == "e2m1" else 1
    m, n = tl.arange(0, M)[:, None], tl.arange(0, N)[:, None]
    total = tl.zeros((M, N), tl.float32)
    for k in range(0, K, BK):
        left = tl.load(a + (m * K + k) // A_PACK + tl.arange(0, BK // A_PACK))
        right = tl.load(b + (n * K + k) // B_PACK + tl.arange(0, BK // B_PACK))
        groups = k // GROUP + tl.arange(0, BK // GROUP)
        left_scales = tl.load(a_scales + m * (K // GROUP) + groups)
        right_scales = tl.load(b_scales + n * (K // GROUP) + groups)
        total = tl.dot_scaled(left, left_scales, A, right.T, right_scales, B, total)
    tl.store(c + m * N + tl.arange(0, N), total)


def scaled_product(launch, left, right=None, shape=(128, 128, 128), **options):
    (M, N, step), K = shape, 3 * shape[2]
    a, b, c = quantize(M, K, left), quantize(N, K, right or left), torch.zeros(M, N)
    arrays = a.elements, b.elements, a.scales, b.scales, c
    launch(_scaled_product, (1,), (*arrays, K, M, N, step, a.format, b.format, a.group), **options)
    assert_close(c, a.values @ b.values.T)


@triton.jit
def _widened_product(a, b, scales, c, SIZE: tl.constexpr, A: tl.constexpr, B: tl.constexpr):
    PACK: tl.constexpr = 2 if B == "e2m1" else 1
    rows, columns = tl.arange(0, SIZE)[:, None] * SIZE, tl.arange(0, SIZE)
    right = tl.load(b + rows // PACK + tl.arange(0, SIZE // PACK))
    right_scales = tl.load(scales + rows // 32 + tl.arange(0, SIZE // 32))
    total = tl.dot_scaled(tl.load(a + rows + columns), None, A, right.T, right_scales, B)
    tl.store(c + rows + columns, total)


def widened_product(launch, name, dtype=torch.bfloat16):
    """Only the weights are quantized."""
    a, b, c = random(64, 64, dtype=dtype), quantize(64, 64, name), torch.zeros(64, 64)
    left = "bf16" if dtype == torch.bfloat16 else "fp16"
    launch(_widened_product, (1,), (a, b.elements, b.scales, c, 64, left, b.format))
    assert_close(c, a.double() @ b.values.T)


@triton.jit
def _load_tiled_scales(scales, step):
    ROWS: tl.constexpr = scales.block_shape[1]
    COLUMNS: tl.constexpr = scales.block_shape[2]
    tiles = scales.load([0, 0, step * COLUMNS, 0, 0])
    tiles = tiles.reshape(ROWS, COLUMNS, 32, 4, 4).trans(0, 3, 2, 1, 4)
    return tiles.reshape(128 * ROWS, 4 * COLUMNS)


@triton.jit
def _described_scaled_product(a, b, a_scales, b_scales, c, steps, FORMAT: tl.constexpr):
    N: tl.constexpr = c.block_shape[1]
    total = tl.zeros((128, N), tl.float32)
    for step in range(steps):
        left, right = a.load([0, step * 128]), b.load([0, step * 128])
        left_scales = _load_tiled_scales(a_scales, step)
        right_scales = _load_tiled_scales(b_scales, step)
        total = tl.dot_scaled(left, left_scales, FORMAT, right.T, right_scales, FORMAT, total)
    c.store([0, 0], total)


def described_scaled_product(launch, name, columns=128, **options):
    """The scales come in the standard tiles."""
    step = 128 if name == "mxfp8" else 256
    a, b = quantize(128, 3 * step, name), quantize(columns, 3 * step, name)
    c = torch.zeros(128, columns)
    describe = TensorDescriptor.from_tensor
    operands = [describe(x.elements, [len(x.elements), 128]) for x in (a, b)]
    for x in a, b:
        tiles = tile_scales(x.scales).unflatten(2, (2, 256))[None]
        operands.append(describe(tiles, [1, tiles.shape[1], tiles.shape[2] // 3, 2, 256]))
    arguments = *operands, describe(c, [128, columns]), 3, a.format
    launch(_described_scaled_product, (1,), arguments, **options)
    assert_close(c, a.values @ b.values.T)


@triton.jit
def _across_lanes(x, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    SIZE: tl.constexpr = ROWS * COLUMNS
    at = tl.program_id(0) * SIZE + tl.arange(0, SIZE).reshape(ROWS, COLUMNS)
    tile = tl.load(x + at)
    sums = tl.sum(tile, 0, keep_dims=True) + 3 * tl.sum(tile, 1, keep_dims=True)
    tl.store(out + at, sums + 5 * tl.cumsum(tile, 1) + 7 * tl.flip(tile, 1) + tl.num_programs(0))


def across_lanes(launch, shape):
    x = random(2, *shape, dtype=torch.int8).int()
    out = torch.zeros_like(x)
    launch(_across_lanes, (2,), (x, out, *shape))
    sums = x.sum(1, keepdim=True) + 3 * x.sum(2, keepdim=True)
    assert_close(out, (sums + 5 * x.cumsum(2) + 7 * x.flip(2) + 2).double())


@triton.jit
def _convert(x, narrow, wide, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    tl.store(wide + at, tl.load(narrow + at).to(wide.dtype.element_ty))
    tl.store(narrow + at, tl.load(x + at).to(narrow.dtype.element_ty))


def convert(launch, dtype):
    """To and from a type of 8 bits."""
    x, narrow = random(1024, dtype=torch.float32), random(1024, dtype=dtype)
    wide, expected = torch.zeros(1024), narrow.double()
    launch(_convert, (1,), (x, narrow, wide, 1024))
    assert_close(wide, expected, tolerance=0)
    assert_close(narrow, x.to(dtype).double(), tolerance=0)


@triton.jit
def _approximate(x, out, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    value = tl.load(x + at)
    tl.store(out + at, tl.exp2(value) + tl.sqrt(value) + tl.rsqrt(value) + libdevice.atan(value))


def approximate(launch):
    x, out = random(256, dtype=torch.float32).abs() + 1, torch.zeros(256)
    launch(_approximate, (1,), (x, out, 256))
    x = x.double()
    assert_close(out, x.exp2() + x.sqrt() + x.rsqrt() + x.atan())
