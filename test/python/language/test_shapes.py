"""Making tiles, changing their shapes, and picking their elements."""

import math

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import assert_same, compute, integers, launch, normal, random_bits, row_major, trace


def counting(*shape, dtype=torch.int32):
    return torch.arange(math.prod(shape)).view(shape).to(dtype)


def test_making_tiles():
    def made(x):
        return (
            tl.arange(-3, 5),
            tl.full((2, 4), x, tl.float16),
            tl.full([4], 2**40 + 1, tl.int64),
            tl.zeros((1, 2), tl.bfloat16),
            tl.zeros_like(tl.arange(0, 4)),
        )

    expected = (
        torch.arange(-3, 5).int(),
        torch.full((2, 4), 7).half(),
        torch.full((4,), 2**40 + 1),
        torch.zeros(1, 2).bfloat16(),
        torch.zeros(4).int(),
    )
    assert_same(compute(made, torch.tensor(7)), expected)


@tegula.jit
def place_in_grid(out):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(axis=2)
    at = (z * tl.num_programs(1) + y) * tl.num_programs(0) + x
    tl.store(out + at, 1000 * tl.num_programs(2) + 100 * z + 10 * y + x)


def test_grid():
    (out,) = launch(place_in_grid, (4, 3, 2), torch.zeros(2, 3, 4, dtype=torch.int64))
    z, y, x = torch.meshgrid(*map(torch.arange, (2, 3, 4)), indexing="ij")
    assert_same(out, 2000 + 100 * z + 10 * y + x)


def test_swizzle2d_walks_down_bands():
    i, j = compute(lambda: tl.swizzle2d(tl.arange(0, 3)[:, None], tl.arange(0, 2), 3, 2, 2))
    walk = list(zip(i.flatten().tolist(), j.flatten().tolist(), strict=True))
    assert walk == [(0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (2, 1)]


def test_adding_axes_and_broadcasting():
    x, y = counting(4), counting(2, 1)

    def results(x, y):
        return (
            x[None, :, None], x[..., None], tl.expand_dims(x, (0, -1)), tl.broadcast_to(x, 2, 4),
            *tl.broadcast(x, y), x.sum()[None], y[:1, :].item(),
        )  # fmt: skip

    expected = (
        x[None, :, None], x[:, None], x[None, :, None], x.expand(2, 4),
        *torch.broadcast_tensors(x, y), x.sum(dtype=x.dtype)[None], y[0, 0],
    )  # fmt: skip
    assert_same(compute(results, x, y), expected)


@pytest.mark.parametrize("shape", [(2, 4, 8), (16, 2, 64), (3, 5, 6)], ids=str)
@pytest.mark.parametrize("dtype", [torch.bool, torch.float16, torch.int64], ids=str)
def test_reordering(shape, dtype):
    x, (a, b, c) = integers(shape, 0, 1 if dtype is torch.bool else 999, dtype), shape

    def results(x):
        return (
            tl.permute(x, 2, 0, 1), x.T, tl.trans(x, (1, 0, 2)), tl.reshape(x, (c, a * b)),
            tl.view(x.T, a * c, b), tl.ravel(x), tl.flip(x, 1), x.flip(),
        )  # fmt: skip

    expected = (
        x.permute(2, 0, 1), x.mT, x.transpose(0, 1), x.reshape(c, -1),
        x.mT.reshape(-1, b), x.flatten(), x.flip(1), x.flip(2),
    )  # fmt: skip
    assert_same(compute(results, x), expected)


@pytest.mark.parametrize("shape", [(), (1,), (256,), (8, 4), (3, 5)], ids=str)
def test_join_split_and_interleave(shape):
    x, y, pairs = integers(shape), integers(shape, seed=1), integers((*shape, 2), seed=2)
    actual = compute(
        lambda x, y, p: (tl.join(x, y), tl.interleave(x, y), *tl.split(p)), x, y, pairs
    )
    joined = torch.stack((x, y), -1)
    assert_same(actual, (joined, joined.view(*shape[:-1], -1), *pairs.unbind(-1)))


@pytest.mark.parametrize(
    ("first", "second", "dim"),
    [
        ((64,), (64,), 0),
        ((4, 8), (4, 8), 0),
        ((4, 8), (4, 8), 1),
        ((64,), (32,), 0),
        ((2, 3), (2, 9), -1),
        ((4, 96), (4, 96), 1),
        ((48, 2), (5, 2), 0),
        ((6,), (7,), 0),
    ],
)
def test_cat_keeps_order(first, second, dim):
    x, y = counting(*first), -counting(*second)
    assert_same(compute(lambda x, y: tl.cat(x, y, dim=dim), x, y), torch.cat((x, y), dim))


@pytest.mark.parametrize("shape", [(16, 64), (13, 40)], ids=str)
def test_slices_with_constant_bounds(shape):
    keys = [
        (slice(None), slice(32)), (slice(None), slice(32, None)), slice(None, None, 2),
        (slice(1, None, 4), slice(8, 16)), 3, (-1, slice(5, 18)), (..., 7), (2, 9),
        slice(None, None, -1), (slice(3, 9, 3), None, tl.slice(-4, None, None)),
    ]  # fmt: skip
    x = counting(*shape)
    expected = [x.numpy()[key].copy() for key in keys]
    assert_same(compute(lambda x: tuple(x[key] for key in keys), x), expected)


def test_every_run_of_a_short_tile():
    x, keys = counting(13), [slice(a, b) for a in range(13) for b in range(a + 1, 14)]
    assert_same(compute(lambda x: tuple(x[key] for key in keys), x), [x[key] for key in keys])


@tegula.jit
def swap_halves(x):
    at = row_major(x, (128, 192))
    tile = tl.load(at)
    tl.store(at, tl.cat(tile[:, 96:], tile[:, :96], dim=1))


def test_aligned_pieces_need_no_gather():
    x = counting(128, 192)
    assert_same(launch(swap_halves, (1,), x)[0], x.roll(96, 1))
    assert "gather" not in swap_halves.warmup(x, grid=(1,)).asm["tile"]


def test_an_axis_in_the_place_of_can_reorder_is_warned_of():
    with pytest.warns(UserWarning, match="write dim=1"):
        assert trace(lambda x: tl.cat(x, x, 1), counting(2, 4)).shape == (4, 4)


@pytest.mark.parametrize("index", [0, 5, -2])
def test_an_index_known_only_at_run_time(index):
    x = counting(8, 12)
    actual = compute(lambda x, i: (x[i], x[:, i], x[i, i]), x, torch.tensor(index))
    assert_same(actual, (x[index], x[:, index], x[index, index]))


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.float32, torch.int64], ids=str)
@pytest.mark.parametrize(
    ("source", "picked", "axis"),
    [((16,), (512,), 0), ((8, 64), (8, 4), 1), ((128, 4), (16, 4), 0), ((2, 7, 3), (2, 5, 3), 1)],
)
def test_gather(source, picked, axis, dtype):
    x = integers(source, 0, 1 if dtype is torch.bool else 99, dtype)
    index = integers(picked, 0, source[axis] - 1, torch.int64)
    assert_same(compute(lambda x, i: tl.gather(x, i, axis), x, index), x.gather(axis, index))


@pytest.mark.parametrize("extent", [5, 8, 200])
@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32, torch.int64], ids=str)
def test_an_index_is_taken_modulo_the_extent(extent, dtype):
    x, index = normal((extent,)), random_bits((16,), dtype)
    picked, first = compute(lambda x, i: (tl.gather(x, i, 0), x[i[0]]), x, index)
    assert_same((picked, first), (x[index.long() % extent], x[index[0].long() % extent]))
