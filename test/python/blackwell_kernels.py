"""Kernels for what only Blackwell has, each with a launch that checks its result."""

import torch

import tegula
import tegula.language as tl


def _random(*shape, dtype=torch.float16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def _assert_close(actual, expected):
    torch.testing.assert_close(actual.double(), expected, rtol=1e-4, atol=1e-3)


@tegula.jit
def _product(a, b, c, M, N, K, b_rows, b_columns, BM: tl.constexpr, BN: tl.constexpr,
             BK: tl.constexpr, ADDS: tl.constexpr):  # fmt: skip
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    inside = (m < M) & (n < N)
    total = tl.load(c + m * N + n, inside) if ADDS else tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + m * K + k[None, :], (m < M) & (k[None, :] < K), 0.0)
        right = tl.load(b + k[:, None] * b_rows + n * b_columns, (k[:, None] < K) & (n < N), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + m * N + n, total, inside)


def product(tile=(128, 128, 64), dtype=torch.float16, major="n", adds=False, rows=6, warps=4):
    """`rows` programs have the same columns. The last columns end within a tile's first half."""
    M, N, K = rows * tile[0] - 40, tile[1] + 48, 4 * tile[2] + 16
    a, b, c = _random(M, K, dtype=dtype), _random(K, N, dtype=dtype), _random(M, N).float()
    b = b if major == "n" else b.T.contiguous().T
    expected = a.double() @ b.double() + adds * c
    kernel = _product[rows, 2](a, b, c, M, N, K, *b.stride(), *tile, adds, num_warps=warps)
    _assert_close(c, expected)
    return kernel


@tegula.jit
def _experts(x, w, out, tokens, lengths, count, K, BM: tl.constexpr, BK: tl.constexpr,
             MASKS: tl.constexpr):  # fmt: skip
    m, n = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, 64)[None, :]
    token = tl.load(tokens + m)
    total = tl.zeros((BM, 64), tl.float32)
    for start in range(0, tl.load(lengths + tl.program_id(0)), BK):
        k = start + tl.arange(0, BK)
        mask = (token < count)[:, None] & (k[None, :] < K) if MASKS else None
        left = tl.load(x + (token // 2)[:, None] * K + k[None, :], mask, 0.0 if MASKS else None)
        right = tl.load(w + k[:, None] * 64 + n, k[:, None] < K, 0.0)
        total = tl.dot(left, right, total)
    tl.store(out + m[:, None] * 64 + n, total)


def experts(rows=128, step=64, masks=True):
    """Programs are uneven, and some multiply nothing. Rows lie on both sides of the argument."""
    K, generator = 5 * step - 24 * masks, torch.Generator().manual_seed(0)
    lengths = torch.tensor([5, 0, 1, 5, 2, 0, 4, 5, 3], dtype=torch.int32) * step
    whole, w = _random(100, K), _random(K, 64)
    shape = len(lengths), rows
    tokens = 2 * torch.randint(-30, 70 + 20 * masks, shape, generator=generator, dtype=torch.int32)
    out = torch.empty(*shape, 64)
    kernel = _experts[shape[:1]](whole[30:], w, out, tokens, lengths, 140, K, rows, step, masks)
    gathered = torch.cat([whole, torch.zeros(20, K)])[tokens // 2 + 30].double()
    _assert_close(out, (gathered * (torch.arange(K) < lengths[:, None, None])) @ w.double())
    return kernel
