"""Tiles that are too large for a thread's registers go to shared memory, or to more warps."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers


def small_integers(*shape, seed=0):
    return integers(shape, -4, 4, torch.float32, seed).to(DEVICE)


@tegula.jit
def exact_product(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    m, n, k = tl.arange(0, M), tl.arange(0, N), tl.arange(0, K)
    left = tl.load(a + m[:, None] + k[None, :] * M)
    right = tl.load(b + k[:, None] * N + n[None, :])
    tl.store(c + m[:, None] * N + n[None, :], tl.dot(left, right + 1, input_precision="ieee"))


@pytest.mark.parametrize("shape", [(64, 64, 64), (16, 16, 16), (32, 128, 16)], ids=str)
def test_exact_products_do_not_spill(shape):
    m, n, k = shape
    a, b, c = small_integers(k, m), small_integers(k, n, seed=1), torch.empty(m, n, device=DEVICE)
    exact_product[(1,)](a, b, c, *shape, num_warps=2, require="no-spills")
    assert_same(c, a.T @ (b + 1))


@tegula.jit
def compact(x, out, N: tl.constexpr):
    values = tl.load(x + tl.arange(0, N))
    kept = values > 0
    tl.store(out + tl.cumsum(kept.to(tl.int32)) - 1, values - tl.max(values), mask=kept)


@pytest.mark.parametrize("require", [(), "num_warps"])
def test_a_program_that_would_spill_gets_more_warps(require):
    x, out = small_integers(8192), torch.zeros(8192, device=DEVICE)
    kernel = compact[(1,)](x, out, 8192, num_warps=1, require=require)
    assert_same(out[: (x > 0).sum()], x[x > 0] - 4)
    assert ("warps = 1," in kernel.asm["block"]) == bool(require)


@tegula.jit
def pairwise(x, out, N: tl.constexpr, D: tl.constexpr):
    rows, columns = tl.arange(0, N), tl.arange(0, D)
    tile = tl.load(x + rows[:, None] * D + columns[None, :])
    total = tl.zeros((N, D), tl.float32)
    for j in range(N):
        row = tl.gather(tile, tl.full((1, D), j, tl.int32), 0)
        column = tl.gather(tile, tl.full((N, 1), j, tl.int32), 1)
        tl.store(out + rows * N + j, tl.sum(tile * row, 1))
        total += tl.where(rows[:, None] > j, row * column, 0.0)
    tl.store(out + N * N + rows[:, None] * D + columns[None, :], total)


@pytest.mark.parametrize("warps", [1, 4])
def test_a_loop_gathers_from_one_buffer(warps):
    x, out = small_integers(16, 64), torch.empty(16 * 80, device=DEVICE)
    kernel = pairwise[(1,)](x, out, 16, 64, num_warps=warps)
    assert_same(out[:256].view(16, 16), x @ x.T)
    assert_same(out[256:].view(16, 64), x[:, :16].tril(-1) @ x)
    before, _, after = kernel.asm["block"].partition("scf.for")
    assert (before.count("block.share %"), after.count("block.share %")) == (1, 0)
