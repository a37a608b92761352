"""Loads that are shrunk, reused or started early, at the edges of their legality."""

import pytest
import torch
from test_matmul import matrix, product

import tegula
import tegula.language as tl
from tiles import DEVICE, TL_TYPES, assert_same, integers


def count_loads(kernel):
    return kernel.asm["block"].count("tile.load")


@tegula.jit
def packed_product(a, packed, scales, out, K, group, BK: tl.constexpr):
    i = tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        live = k[:, None] < K
        words = tl.load(packed + k[:, None] // 8 * 64 + i, mask=live, other=0)
        scale = tl.load(scales + k[:, None] // group * 64 + i, mask=live, other=0.0)
        weights = ((words >> (k[:, None] % 8 * 4)) & 15).to(tl.float16) * scale
        total += tl.dot(tl.load(a + i[:, None] * K + k, mask=k < K, other=0.0), weights)
    tl.store(out + i[:, None] * 64 + i, total)


def test_packed_weights_with_groups_of_each_size(expect):
    for depth, group, rows in [(128, 64, 1), (128, 16, 2), (96, 24, 4), (128, 1, 32), (100, 64, 8)]:
        a, scales = matrix(64, depth), matrix(depth, 64, seed=1)
        packed = integers((16, 64), 0, 1 << 30, torch.int32).to(DEVICE)
        out = torch.empty(64, 64, device=DEVICE)
        kernel = packed_product[(1,)](a, packed, scales, out, depth, group, 32)
        k = torch.arange(depth, device=DEVICE)
        weights = (packed[k // 8] >> (k[:, None] % 8 * 4) & 15) * scales[k // group]
        assert_same(out, product(a, weights))
        expect(kernel, f"tensor<{rows}x64xf16")


@tegula.jit
def repeat(x, out, first, SHIFTS: tl.constexpr):
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + 512 + ((first + i) >> 2 if SHIFTS else (first + i) // 4)))


@pytest.mark.parametrize("shifts", [False, True])
def test_quotients_of_unaligned_and_negative_indices(shifts):
    x = torch.arange(1024, device=DEVICE).float()
    for first in (8, 6, 3, -8, -2048):
        out = torch.empty_like(x)
        repeat[(1,)](x, out, first, shifts)
        rounding = "floor" if shifts else "trunc"
        assert_same(out, 512 + torch.div(first + x, 4, rounding_mode=rounding))


@tegula.jit
def wrap_narrowly(x, out, first, TYPE: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, N)
    narrow = (first + i).to(TYPE)
    tl.store(out + i, tl.load(x + 8192 + (narrow.to(tl.int32) >> 2)))
    tl.store(out + N + i, tl.load(x + 1 + i * 0, mask=narrow < tl.cast(0, TYPE), other=-7))


@pytest.mark.parametrize("length", [128, 256, 1024])
@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int16, torch.uint16], ids=str)
def test_indices_that_wrap_in_a_narrow_type(dtype, length):
    x = torch.arange(8192 + 16384, device=DEVICE, dtype=torch.int32)
    for first in (0, -16, 96, 32768 - 64):
        out = torch.empty(2, length, device=DEVICE, dtype=torch.int32)
        wrap_narrowly[(1,)](x, out, first, TL_TYPES[dtype], length, num_warps=1)
        narrow = (first + torch.arange(length)).to(dtype).int()
        assert_same(out[0], 8192 + (narrow >> 2))
        assert_same(out[1], torch.where(narrow < 0, 1, -7).int())


@tegula.jit
def mask_by_quotient(x, out, first, TYPE: tl.constexpr, SHIFTS: tl.constexpr):
    i = tl.arange(0, 256)
    counter = (first + i).to(TYPE)
    quotient = counter >> 2 if SHIFTS else counter // 4
    tl.store(out + i, tl.load(x + i // 4, mask=quotient < 100, other=-7))


@pytest.mark.parametrize("shifts", [False, True])
@pytest.mark.parametrize("dtype", [torch.int32, torch.uint32], ids=str)
def test_quotients_of_counters_that_wrap_in_32_bits(dtype, shifts):
    x, i = torch.arange(64, device=DEVICE), torch.arange(256)
    for first in (256, -64, 2**31 - 64):
        out = torch.empty(256, device=DEVICE, dtype=x.dtype)
        mask_by_quotient[(1,)](x, out, first, TL_TYPES[dtype], shifts)
        assert_same(out, torch.where((first + i).to(dtype).long() < 400, i // 4, -7))


@tegula.jit
def subtract_sum(x, sums, out, n):
    total = 0.0
    for start in range(0, n, 256):
        i = start + tl.arange(0, 256)
        total += tl.sum(tl.load(x + i, mask=i < n, other=0.0))
    tl.store(sums, total)
    tl.debug_barrier() if sums.dtype.element_ty == tl.int32 else None
    for start in range(0, n, 256):
        i = start + tl.arange(0, 256)
        tl.store(out + i, tl.load(x + i, mask=i < n, other=0.0) - total, mask=i < n)


def test_passes_over_a_row_of_any_length():
    for n in (200, 256, 257, 0, 700, 2):
        x = integers((n + 1,), -9, 9, torch.float32).to(DEVICE)
        out, sums = torch.zeros_like(x), torch.ones(1, device=DEVICE)
        kernel = subtract_sum[(1,)](x, sums, out, n)
        assert_same(out[:n], x[:n] - x[:n].sum())
        assert (count_loads(kernel) == 1) == (0 < n <= 256)


def test_a_second_pass_sees_what_was_stored_before_a_barrier():
    x, out = torch.ones(2, 200, device=DEVICE)
    subtract_sum[(1,)](x, x.view(torch.int32), out, 200)
    assert_same(out, x - 200)


@tegula.jit
def recurrence(x, out, steps, IN_PLACE: tl.constexpr):
    at, state = tl.arange(0, 64), tl.zeros((64,), tl.float32)
    for step in range(steps):
        state = tl.load(x + step * 64 + at) - state
        tl.store((x + 64 if IN_PLACE else out) + step * 64 + at, state)


@pytest.mark.parametrize("steps", [0, 2, 8, 21])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_loop_loads_ahead_unless_it_feeds_itself(steps, in_place):
    x = integers((max(steps, 1) + in_place, 64), -9, 9, torch.float32)
    got = x.to(DEVICE, copy=True), torch.zeros_like(x, device=DEVICE)
    kernel = recurrence[(1,)](*got, steps, in_place)
    out, state = torch.zeros_like(x), 0
    for step in range(steps):
        state = x[step] - state
        (x[1:] if in_place else out)[step] = state
    assert_same(got[0], x)
    assert_same(got[1], out)
    assert (count_loads(kernel) == 1) == in_place


@tegula.jit
def swap_halves(x, GAP: tl.constexpr):
    low = x + tl.arange(0, 16)[:, None] * 128 + tl.arange(0, 64)
    a, b = tl.load(low), tl.load(low + GAP)
    tl.store(low, b)
    tl.store(low + GAP, a)


@pytest.mark.parametrize("gap", [32, 64, 96, 128, 2048])
def test_tiles_in_one_array_need_barriers_only_if_they_overlap(gap):
    x = torch.arange(4096.0)
    got = x.to(DEVICE, copy=True)
    kernel = swap_halves[(1,)](got, gap)
    low = torch.arange(16)[:, None] * 128 + torch.arange(64)
    a, b = x[low], x[low + gap]
    x[low] = b
    x[low + gap] = a
    assert_same(got, x)
    assert ("tile.barrier" in kernel.asm["block"]) == (gap not in (64, 2048))
