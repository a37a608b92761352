"""Wide accesses, rows that are spread over a cluster, and casts of small integers."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, compute, integers, launch


@tegula.jit
def copy(x, out, n, stride):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i * stride, mask=i < n), mask=i < n)


def test_each_launch_gets_the_widest_accesses_that_are_right(expect):
    whole = integers((5000,), dtype=torch.float16).to(DEVICE)
    for x, width in [
        (whole[1:2049], 1),
        (whole[:2048], 8),
        (whole[:2047], 1),
        (whole[2:2050], 2),
        (whole[:4096:2], 1),
        (whole[8:1032], 8),
    ]:
        out = torch.zeros(2056, dtype=x.dtype, device=DEVICE)
        kernel = copy[(2,)](x, out, len(x), x.stride(0))
        assert_same(out, torch.nn.functional.pad(x.cpu(), (0, 2056 - len(x))))
        load = next(line for line in kernel.asm["block"].splitlines() if "tile.load" in line)
        assert f"width {width}," in load


@tegula.jit
def long_rows(x, out, tops, n, rounds):
    i = tl.arange(0, 65536)
    at = (tl.num_programs(0) - 1 - tl.program_id(0)) * n + i
    row = tl.load(x + at, mask=i < n, other=-99)
    for _ in range(rounds):
        row -= tl.max(row) - 3
    tl.store(tops + tl.program_id(0), tl.sum(tl.where(i < n, row, 0)))
    tl.store(out + at, tl.cumsum(row), mask=i < n)


@pytest.mark.parametrize("length", [65536, 40001])
def test_a_row_that_is_spread_over_a_cluster(length, expect):
    x = integers((2, length))
    out, tops = torch.empty_like(x, device=DEVICE), torch.empty(2, dtype=x.dtype, device=DEVICE)
    kernel = long_rows[(2,)](x.to(DEVICE), out, tops, length, 3, num_warps=16)
    assert_same(out, (x - 6).cumsum(1).int())
    assert_same(tops, (x - 6).sum(1).int().flip(0))
    expect(kernel, "spread = true")


@pytest.mark.parametrize("result", [torch.float16, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("source", [torch.uint8, torch.int8, torch.int16], ids=str)
def test_every_small_integer_becomes_the_right_float(source, result):
    x = (torch.arange(256) * (257 if source == torch.int16 else 1)).to(source)
    like = torch.zeros(1, dtype=result)

    def casts(x, like):
        fields = (x, x & 15, x >> 4, x >> 1, x & 1)
        return tuple(f.to(like.dtype) - point for f in fields for point in (0, 8, 0.375))

    expected = [f.to(result) - p for f in (x, x & 15, x >> 4, x >> 1, x & 1) for p in (0, 8, 0.375)]
    assert_same(compute(casts, x, like, num_warps=1), expected)


@tegula.jit
def subtract_largest(x, out, LENGTH: tl.constexpr):
    row = tl.load(x + tl.arange(0, LENGTH))
    tl.store(out + tl.arange(0, LENGTH), row - tl.max(row))


@pytest.mark.parametrize("length", [4, 16, 64])
def test_a_short_row_in_place(length):
    x = integers((length,))
    row = x.clone().to(DEVICE)
    subtract_largest[(1,)](row, row, length)
    assert_same(row, x - x.max())


@tegula.jit
def take_apart(out, steps, divisor):
    for step in range(steps):
        tl.store(out + 2 * step, step // divisor)
        tl.store(out + 2 * step + 1, step % divisor)


@pytest.mark.parametrize("divisor", [3, -4, -1, 40])
def test_quotients_of_a_counter(divisor):
    out = launch(take_apart, (1,), torch.zeros(20, 2, dtype=torch.int32), 20, divisor)[0]
    steps = torch.arange(20, dtype=torch.int32)
    assert_same(
        out.T, torch.stack([steps.div(divisor, rounding_mode="trunc"), steps.fmod(divisor)])
    )


@tegula.jit
def add_halves(x, out):
    i = tl.arange(0, 32)
    tl.atomic_add(out + i, tl.load(x + tl.program_id(0) * 32 + i), sem="relaxed")


def test_halves_are_added_in_pairs_even_if_lanes_idle():
    x = integers((5, 32), -9, 9, torch.float16).to(DEVICE)
    out = torch.zeros_like(x[0])
    kernel = add_halves[(5,)](x, out, num_warps=1)
    assert_same(out, x.sum(0))
    assert "noftz.f16 " not in kernel.asm.get("ptx", "")


@tegula.jit
def match_labels(labels, out):
    i, j = tl.arange(0, 8), tl.arange(0, 64)
    classes, label = j - 2, tl.load(labels + i)[:, None]
    inside = (classes >= 0) & (classes < label.to(tl.int32))
    tl.store(out + i[:, None] * 64 + j, (classes == label) + 2 * (label != classes) + 4 * inside)


def test_indices_against_wide_and_negative_numbers():
    labels = torch.tensor([0, 5, -1, -100, 1 << 32, (1 << 32) + 5, (1 << 32) - 1, -(1 << 40)])
    out = launch(match_labels, (1,), labels, torch.zeros(8, 64, dtype=torch.int64))[1]
    classes, label = torch.arange(64) - 2, labels[:, None]
    assert_same(out, 2 - (classes == label).long() + 4 * ((classes >= 0) & (classes < label.int())))
