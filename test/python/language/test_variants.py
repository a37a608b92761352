"""Which variant serves a launch, and how large its grid is, change no bit of a result."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, launch, normal


@tegula.jit
def hashes(i, seed):
    """Each wraps, by constants that look like strides, and each steers a mask."""
    mixed = i * 33554430 + seed
    return (mixed > 0) ^ (mixed % 7 > 2) ^ (mixed // 9 % 2 == 0) ^ (tl.abs(mixed) >> 30 > 0)


def expected_hashes():
    mixed = torch.arange(1024, dtype=torch.int32) * 33554430 + 12345
    quotient = mixed.div(9, rounding_mode="trunc")
    return (mixed > 0) ^ (mixed.fmod(7) > 2) ^ (quotient % 2 == 0) ^ (mixed.abs() >> 30 > 0)


@tegula.jit
def hashed_sum(a, b, c, d, e, out, n, seed):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    total = tl.load(a + i) + tl.load(b + i) + tl.load(c + i) + tl.load(d + i) + tl.load(e + i)
    tl.store(out + i, total, mask=(i < n) & hashes(i, seed))


def test_the_general_variant_wraps():
    ones = torch.ones(1025, device=DEVICE)
    for number in range(18):
        out = torch.zeros(1024, device=DEVICE)
        hashed_sum[(1,)](*(ones[number >> bit & 1 :] for bit in range(5)), out, 1024, 12345)
        assert_same(out, 5.0 * expected_hashes())


@tegula.jit
def mark(out, seed):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, 1, mask=hashes(i, seed))


@tegula.jit
def mark_at_an_address(out, seed):
    mark(out.to(tl.int64).to(out.dtype), seed)


@tegula.jit
def mark_in_a_child(out, seed):
    tl.launch(mark, (1,), out, seed)


@pytest.mark.parametrize("kernel", [mark_at_an_address, mark_in_a_child])
def test_code_without_guards_wraps(kernel, nvidia):
    (out,) = launch(kernel, (1,), torch.zeros(1024, dtype=torch.bool), 12345)
    assert_same(out, expected_hashes())


@tegula.jit
def recurrence(x, out, steps):
    i = tl.program_id(0) % 4 * 128 + tl.arange(0, 128)
    state = tl.zeros((128,), tl.float32)
    for step in range(steps):
        state = (state + tl.load(x + step * 512 + i)) * 0.9
    tl.store(out + i, state, mask=tl.program_id(0) < 4)


@tegula.jit
def row_sums(x, out, steps):
    # Only in a small grid is the dividend known not to be negative.
    i = (steps * 128 - tl.program_id(0) * 1024 + tl.arange(0, 1024)) % 2048
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + 2048 + i)), mask=tl.program_id(0) < 4)


@pytest.mark.parametrize("kernel", [recurrence, row_sums])
def test_the_grid_changes_no_bit(kernel):
    x = normal((32, 512)).to(DEVICE)
    outs = torch.zeros(2, 512, device=DEVICE)
    large = 20000 if kernel is recurrence else 8
    variants = [kernel[(grid,)](x, out, 32) for grid, out in zip((4, large), outs, strict=True)]
    assert_same(*outs)
    assert variants[0] is not variants[1]
