"""Blocks that run several programs: side by side in a gang, or in turn from a queue."""

import math

import pytest
import torch
from test_matmul import matrix, product

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers, normal


@tegula.jit
def centre(x, out, places, skipped):
    row = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0)
    row += tl.program_id(0)
    if row == skipped:
        return
    at = row * 64 + tl.arange(0, 64)
    values = tl.load(x + at)
    moved = tl.gather(values, (tl.arange(0, 64) + row) % 64, 0)
    tl.store(out + at, moved - tl.sum(values))
    tl.store(places + row, tl.program_id(0) + 100 * tl.program_id(1) + 10000 * tl.program_id(2))


def run_centre(x, grid, skipped=-1):
    out = torch.zeros_like(x, device=DEVICE)
    places = torch.full((len(x),), -1, dtype=torch.int32, device=DEVICE)
    return out, places, centre[grid](x.to(DEVICE), out, places, skipped)


@pytest.mark.parametrize("grid", [(1, 1, 1), (8, 1, 1), (9, 1, 1), (3, 5, 1), (3, 2, 7)], ids=str)
def test_a_gang_runs_each_program_once(grid, expect):
    count = math.prod(grid)
    x = integers((count + 8, 64))
    out, places, kernel = run_centre(x, grid, skipped=2)
    expected, ids = torch.zeros_like(x), torch.full((len(x),), -1, dtype=torch.int32)
    for row in set(range(count)) - {2}:
        expected[row] = x[row].roll(-row) - x[row].sum()
        ids[row] = (
            row % grid[0] + row // grid[0] % grid[1] * 100 + row // grid[0] // grid[1] * 10000
        )
    assert_same((out, places), (expected, ids))
    expect(kernel, "order = ganged")


def test_a_rows_bits_do_not_depend_on_its_gang():
    x = normal((21, 64))
    assert_same(run_centre(x, (1,))[0][0], run_centre(x, (7, 3))[0][0])


@tegula.jit
def triangle(x, out):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    program = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    for step in range(program % 5):
        tile = tl.load(x + (step * 64 + i[:, None]) * 64 + i)
        total = tl.dot(tile, tile, total)
    tl.atomic_add(out + (program * 64 + i[:, None]) * 64 + i, total + 1, sem="relaxed")


@pytest.mark.parametrize(
    "grid", [(1, 1), (2, 1), (7, 1), (5, 5 if DEVICE == "cpu" else 200)], ids=str
)
def test_a_queue_hands_out_each_program_once_in_every_launch(grid, expect):
    x, count = matrix(4, 64, 64), math.prod(grid)
    out = torch.zeros(count + 1, 64, 64, device=DEVICE)
    for _ in range(3):
        kernel = triangle[grid](x, out)
    totals = torch.cat([torch.zeros(1, 64, 64), product(x, x).cumsum(0)])
    assert_same(out[:-1], 3 * (totals[torch.arange(count) % 5] + 1))
    assert not out[-1].any()
    expect(kernel, "order = queued")


@tegula.jit
def blocks_of_heads(q, k, out, steps, IS_UNEVEN: tl.constexpr):
    head, block = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0), tl.program_id(2)
    i, place = tl.arange(0, 64), head * tl.num_programs(2) + block
    query = tl.load(q + (place * 64 + i[:, None]) * 64 + i)
    total = tl.zeros((64, 64), tl.float32)
    for step in range(block if IS_UNEVEN else steps):
        total = tl.dot(
            query, tl.load(k + ((head * steps + step) * 64 + i[:, None]) * 64 + i), total
        )
    tl.store(out + (place * 64 + i[:, None]) * 64 + i, total)


@pytest.mark.parametrize("is_uneven", [False, True])
@pytest.mark.parametrize("grid", [(1, 1, 1), (3, 2, 4), (1, 5, 2)], ids=str)
def test_programs_that_load_the_same_tiles_keep_their_ids(grid, is_uneven, expect):
    heads, blocks = grid[0] * grid[1], grid[2]
    q, k = matrix(heads, blocks, 64, 64), matrix(heads, 3, 64, 64, seed=1)
    out = torch.empty(q.shape, device=DEVICE)
    kernel = blocks_of_heads[grid](q, k, out, 3, is_uneven)
    for block in range(blocks):
        assert_same(out[:, block], product(q[:, block], k[:, : block if is_uneven else 3].sum(1)))
    expect(kernel, "order = queued" if is_uneven else "order = strided")
