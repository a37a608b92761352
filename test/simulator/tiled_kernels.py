"""A product, attention and a reduction, each with a launch that checks its result."""

import numpy as np

import tegula
import tegula.language as tl

# More than the simulator has room for persistent blocks.
TILES = 7


@tegula.jit
def _matmul(tile, a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
            UNEVEN: tl.constexpr = False):  # fmt: skip
    m = tile * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K + tile % 2 * BK if UNEVEN else K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + m * K + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        right = tl.load(b + k[:, None] * N + n, mask=(k[:, None] < K) & (n < N), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + m * N + n, total, mask=(m < M) & (n < N))


@tegula.jit
def _attention(tile, q, k, v, out, length, DIM: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    dims = tl.arange(0, DIM)[None, :]
    rows = (tile * BM + tl.arange(0, BM))[:, None] * DIM + dims
    queries = tl.load(q + rows)
    peak = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    mix = tl.zeros((BM, DIM), tl.float32)
    for start in range(0, length, BN):
        at = (start + tl.arange(0, BN))[:, None] * DIM + dims
        scores = tl.dot(queries, tl.load(k + at).T)
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, axis=1)
        mix = tl.dot(weights.to(tl.float16), tl.load(v + at), mix * decay[:, None])
        peak = new_peak
    tl.store(out + rows, mix / total[:, None])


@tegula.jit
def _normalize(x, out, rows, BLOCK: tl.constexpr):
    for row in range(rows):
        at = row * BLOCK + tl.arange(0, BLOCK)
        values = tl.load(x + at)
        weights = tl.exp(values - tl.max(values))
        tl.store(out + at, tl.cumsum(weights, 0) / tl.sum(weights))


@tegula.jit
def _each_tile(BODY: tl.constexpr, arguments, tiles, SIZES: tl.constexpr, PERSISTS: tl.constexpr):
    if PERSISTS:
        for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
            BODY(tile, *arguments, *SIZES)
    else:
        BODY(tl.program_id(0), *arguments, *SIZES)


def _launch(body, arguments, sizes, persists):
    """With `persists`, a program takes several tiles, and so reuses its buffers."""
    grid = (3 if persists else TILES,)
    return _each_tile[grid](body, arguments, TILES, sizes, persists, num_warps=8)


def _random(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float16)


def matmul(persists=False, uneven=False):
    # A loop that is shorter than its pipeline takes other paths.
    for M, N, K in (128 * TILES - 40, 56, 200), (128 * TILES - 40, 56, 24):
        a, b, c = _random(M, K), _random(K, N), np.empty((M, N), np.float16)
        kernel = _launch(_matmul, (a, b, c, M, N, K), (128, 64, 32, uneven), persists)
        np.testing.assert_allclose(c, a.astype(float) @ b, rtol=2e-3, atol=1e-3)
    return kernel


def attention(persists=False):
    q, k, v = _random(3, 128 * TILES, 32)
    for length in 160, 32:
        out = np.empty_like(q, np.float32)
        kernel = _launch(_attention, (q, k, v, out, length), (32, 128, 32), persists)
        weights = np.exp(q.astype(float) @ k[:length].T)
        expected = weights / weights.sum(axis=1, keepdims=True) @ v[:length]
        np.testing.assert_allclose(out, expected, atol=4e-3)
    return kernel


def reduction():
    x = _random(11, 1024).astype(np.float32)  # Enough to repeat an unrolled loop and its rest.
    out = np.empty_like(x)
    kernel = _normalize[(1,)](x, out, len(x), BLOCK=1024)
    sums = np.exp(x.astype(float)).cumsum(axis=1)
    np.testing.assert_allclose(out, sums / sums[:, -1:], rtol=1e-5)
    return kernel
