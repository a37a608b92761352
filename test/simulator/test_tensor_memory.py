"""How accumulators share tensor memory, in loops with several products."""

import re

import numpy as np
import pytest

import tegula
import tegula.language as tl


@pytest.fixture(autouse=True)
def _target(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_100a")


def integers(*shape):
    return np.random.default_rng(len(shape)).integers(-1, 2, shape).astype(np.float16)


def count_columns(kernel):
    return int(re.search(r"allocate_columns (\d+)", kernel.asm["block"])[1])


@tegula.jit
def tile(x, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return x + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)


@tegula.jit
def gradients(keys, queries, out, steps):
    left = tl.load(tile(keys, 128, 64))
    first, second = tl.zeros((128, 64), tl.float32), tl.full((128, 64), 1, tl.float32)
    for step in range(steps):
        right = tl.load(tile(queries + step * 32 * 64, 32, 64))
        scores = tl.dot(left, right.T)
        first = tl.dot(scores.to(tl.float16), right, first)
        second = tl.dot((scores + 1).to(tl.float16), right, second)
    tl.store(tile(out, 128, 64), first - 2 * second)


@pytest.mark.parametrize("disabled", ["", "roles", "overlap", "pipeline"])
@pytest.mark.parametrize("warps", [4, 8])
def test_what_a_loop_only_adds_to_stays_in_tensor_memory(warps, disabled, monkeypatch):
    monkeypatch.setenv("TEGULA_DISABLE", disabled)
    keys, queries, out = integers(128, 64), integers(5, 32, 64), np.empty((128, 64), np.float32)
    for steps in 0, 1, 5:
        kernel = gradients[(1,)](keys, queries, out, steps, num_warps=warps)
        right = queries[:steps].reshape(-1, 64).astype(np.float32)
        scores = keys @ right.T
        np.testing.assert_array_equal(out, scores @ right - 2 * (1 + (scores + 1) @ right))
    # Two awaits read nothing.
    assert len(re.findall(r"block\.await (?!.* -> tensor)", kernel.asm["block"])) == 2


@tegula.jit
def side_by_side(a, b, out, steps, COUNT: tl.constexpr):
    totals = (tl.zeros((128, 128), tl.float32),) * COUNT
    for step in range(steps):
        left, later = tl.load(tile(a + step * 128 * 16, 128, 16)), ()
        for i in tl.static_range(COUNT):
            right = tl.load(tile(b + (step * COUNT + i) * 16 * 128, 16, 128))
            later += (tl.dot(left, right, totals[i]),)
        totals = later
    for i in tl.static_range(COUNT):
        tl.store(tile(out + i * 128 * 128, 128, 128), totals[i])


@pytest.mark.parametrize(("count", "columns"), [(1, 128), (3, 512), (4, 512), (5, 128)])
def test_products_that_do_not_fit_together_take_turns(count, columns):
    a, b = integers(3, 128, 16), integers(3, count, 16, 128)
    out = np.empty((count, 128, 128), np.float32)
    kernel = side_by_side[(1,)](a, b, out, 3, count, num_warps=8)
    np.testing.assert_array_equal(out, np.einsum("smk,sikn->imn", a, b))
    assert count_columns(kernel) == columns


@tegula.jit
def two_kinds(a, b, out):
    left, right = tl.load(tile(a, 128, 32)), tl.load(tile(b, 32, 32))
    total = tl.dot(left.to(tl.float8e4nv), right.to(tl.float8e4nv), tl.dot(left, right))
    tl.store(tile(out, 128, 32), tl.dot(left.to(tl.float32), right.to(tl.float32), total))


def test_products_of_different_kinds_wait_for_each_other():
    a, b, out = integers(128, 32), integers(32, 32), np.empty((128, 32), np.float32)
    kernel = two_kinds[(1,)](a, b, out)
    np.testing.assert_array_equal(out, 3 * (a @ b))
    assert kernel.asm["block"].count("block.await ") == 3


@tegula.jit
def padded(a, b, out):
    tl.store(tile(out, 192, 80), tl.dot(tl.load(tile(a, 192, 48)), tl.load(tile(b, 48, 80))))


def test_padding_is_left_out():
    a, b, out = integers(192, 48), integers(48, 80), np.empty((192, 80), np.float32)
    kernel = padded[(1,)](a, b, out, num_warps=8)
    np.testing.assert_array_equal(out, a @ b)
    assert kernel.asm["ptx"].count("tcgen05.mma") == 2 * 3
