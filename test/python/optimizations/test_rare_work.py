"""Masks and scales that a loop applies only where they are needed."""

import pytest
import torch
from test_matmul import matrix, product

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers, row_major


@tegula.jit(do_not_specialize=["first", "end", "window"])
def sum_band(x, out, first, end, window, steps):
    rows, columns = tl.arange(0, 16)[:, None], tl.arange(0, 256)[None, :]
    total = tl.zeros((16, 256), tl.float32)
    for step in range(steps):
        place = first + step * 256 + columns
        tile = tl.load(row_major(x + step * 16 * 256, (16, 256)))
        total += tl.where((place < end) & (place - rows >= window), tile, 0.0)
    tl.store(row_major(out, (16, 256)), total)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(
    ("first", "end", "window"),
    [(0, 768, -99), (0, 767, -15), (0, 300, 7), (0, 0, 0), (2**31 - 300, 2**31 - 1, -(2**31)),
     (2**31 - 300, 2**31 - 9, 5), (-(2**31), 0, -(2**31) + 2)],
)  # fmt: skip
def test_a_mask_hides_nans_wherever_it_ends_or_wraps(first, end, window, dtype):
    place = (first + torch.arange(768).view(3, 1, 256)).int()
    mask = (place < end) & (place - torch.arange(16).int()[:, None] >= window)
    x = integers((3, 16, 256), dtype=dtype).where(mask, torch.nan)
    out = torch.empty(16, 256, device=DEVICE)
    sum_band[(1,)](x.to(DEVICE), out, first, end, window, 3, num_warps=1)
    assert_same(out, x.float().nan_to_num().sum(0))


@tegula.jit
def scale_blocks(a, b, row_scales, block_scales, out, steps, group):
    total = tl.zeros((64, 128), tl.float32)
    for step in range(steps):
        left = tl.load(row_major(a + step * 64 * 64, (64, 64)))
        right = tl.load(row_major(b + step * 64 * 128, (128, 64)))
        by_row = tl.load(row_scales + tl.arange(0, 64) * 4 + step // group)
        total += tl.dot(left, right.T) * by_row[:, None] * tl.load(block_scales + step // group)
    tl.store(row_major(out, (64, 128)), total)


@pytest.mark.parametrize(
    ("row", "block"),
    [(0.5, 4), (0, 1), (2.0**-80, 2.0**-60), (2.0**70, 2.0**60), (torch.inf, 1), (torch.nan, 1)],
)
def test_scales_whose_product_is_no_normal_number(row, block, plan):
    """The products are so large or so small that only the written order keeps them."""
    size = 2.0**-14 if row > 1 else 2.0**10
    a, b = matrix(3, 64, 64) * size, matrix(3, 128, 64, seed=1)
    row_scales, block_scales = torch.full((64, 4), 2.0**-40), torch.full((4,), float(block))
    row_scales[::3] = row
    out = torch.empty(64, 128, device=DEVICE)
    scale_blocks[(1,)](a, b, row_scales.to(DEVICE), block_scales.to(DEVICE), out, 3, 2)
    assert_same(out, (product(a, b.mT) * row_scales[:, :1] * block).sum(0))


def test_scales_arrive_with_their_operands(expect):
    a, b, scales = matrix(3, 64, 64), matrix(3, 128, 64), torch.ones(256, device=DEVICE)
    out = torch.empty(64, 128, device=DEVICE)
    kernel = scale_blocks[(1,)](a, b, scales, scales, out, 3, 2)
    assert_same(out, product(a, b.mT).sum(0))
    expect(kernel, "tma_load")
    if kernel.metadata.target == "sm_90a":
        assert kernel.asm["block"].count("block.wait_phase") == 2  # One in each role.
