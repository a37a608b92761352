"""Products leave out the padding of their tiles, whoever added it."""

import re

import pytest
import torch
from test_matmul import matrix, multiply, product

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, launch


def list_products(kernel):
    """The shapes of the asynchronous products, in the order of the code."""
    return re.findall(r"wgmma\.mma_async\S*?\.(m\d+n\d+k\d+)", kernel.asm.get("ptx", ""))


def is_hopper(kernel):
    return kernel.metadata.target == "sm_90a"


@pytest.mark.parametrize("right_is_transposed", [False, True])
@pytest.mark.parametrize(
    ("tile", "shape", "count"),
    [
        ((128, 192, 64), "m64n192k16", 4),
        ((128, 96, 48), "m64n96k16", 3),
        ((96, 80, 32), "m64n80k16", 2),
        ((128, 100, 40), "m64n112k16", 3),
    ],
    ids=str,
)
def test_tiles_of_any_size(tile, shape, count, right_is_transposed, expect):
    a = matrix(300, 208)
    b = matrix(400, 208, seed=1).T if right_is_transposed else matrix(208, 400, seed=1)
    c, kernel = multiply(a, b, tile=tile)
    assert_same(c, product(a, b))
    expect(kernel, *["tma_load"] * (tile[2] % 16 == 0), *["tma_store"] * (tile[1] == 192))
    assert list_products(kernel) == [shape] * count * is_hopper(kernel)


@tegula.jit
def padded_by_hand(q, k, v, out, S, D: tl.constexpr, WIDE: tl.constexpr, FILL: tl.constexpr):
    rows, d = tl.arange(0, 64), tl.arange(0, WIDE)
    live = tl.where(d < D, 1, 0).to(tl.int1)
    at = rows[:, None] * D + d[None, :]
    tq = tl.load(q + at, mask=live[None, :], other=0.0)
    total = tl.zeros((64, WIDE), tl.float32)
    for start in range(0, S, 64):
        scores = tl.dot(tq, tl.load(k + start * D + at, mask=live[None, :], other=FILL).T)
        tv = tl.load(v + start * D + at, mask=live[None, :], other=0.0)
        total = tl.dot(scores.to(tl.float16), tv, total)
    tl.store(out + at, total, mask=live[None, :])


@pytest.mark.parametrize("features", [40, 48, 72, 96])
def test_constant_masks(features, expect):
    q, k, v = (matrix(rows, features, seed=seed) for seed, rows in enumerate((64, 192, 192)))
    out = torch.empty(64, features, device=DEVICE)
    wide = tegula.next_power_of_2(features)
    kernel = padded_by_hand[(1,)](q, k, v, out, 192, features, wide, 0.0, num_stages=2)
    assert_same(out, product(product(q, k.T), v))
    expect(kernel, "tma_load")
    steps = tegula.cdiv(features, 16)
    scores, sums = ["m64n64k16"] * steps, [f"m64n{16 * steps}k16"] * 4
    rotated = scores + scores + sums + sums
    assert list_products(kernel) == rotated * is_hopper(kernel)


def test_zeros_times_infinite_padding_stay_in_the_sum():
    q, k, v = (matrix(64, 48) for _ in range(3))
    out = torch.zeros(64, 48, device=DEVICE)
    padded_by_hand[(1,)](q, k, v, out, 64, 48, 64, float("inf"), num_stages=2)
    assert out.isnan().all()


@tegula.jit
def masked_and_summed(a, b, kept, sums):
    i = tl.arange(0, 64)
    at = i[:, None] * 64 + i[None, :]
    total = tl.dot(tl.load(a + at), tl.load(b + at))
    tl.store(kept + at, total, mask=i[None, :] < 16)
    tl.store(sums + i, tl.sum(total, 1), mask=i < 24)


def test_what_another_use_needs_is_computed():
    a, b = matrix(64, 64), matrix(64, 64, seed=1)
    *_, kept, sums = launch(masked_and_summed, (1,), a, b, torch.zeros(64, 64), torch.zeros(64))
    whole = product(a, b)
    assert_same(kept, whole * (torch.arange(64) < 16))
    assert_same(sums, whole.sum(1) * (torch.arange(64) < 24))


@tegula.jit
def scale_by_rows(a, b, scales, out, N, K):
    m, n, k = tl.arange(0, 64), tl.program_id(0) * 96 + tl.arange(0, 96), tl.arange(0, 64)
    total = tl.zeros((64, 96), tl.float32)
    for start in range(0, K, 64):
        scale = tl.load(scales + start // 64 * N + n, mask=n < N)
        tb = tl.load(b + (start + k[:, None]) * N + n, mask=n < N)
        total = tl.dot(tl.load(a + m[:, None] * K + start + k), tb * scale, total)
    tl.store(out + m[:, None] * N + n, total, mask=n < N)


def test_a_single_row_is_not_cut_into_small_boxes():
    a, b, scales = matrix(64, 128), matrix(128, 160), matrix(2, 160, seed=1)
    out = torch.empty(64, 160, device=DEVICE)
    scale_by_rows[(2,)](a, b, scales, out, 160, 128)
    assert_same(out, product(a, b * scales.repeat_interleave(64, 0)))
