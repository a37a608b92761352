"""TMA serves tiles whose origin, length or base the kernel loads."""

import pytest
import torch
from test_matmul import matrix, product

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same

NAN = float("nan")


def numbers(values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def expect_tma(kernel, plan, expect):
    if plan not in ("copy-groups", "registers"):
        expect(kernel, "tma_load", without=["async_copy %"])


def gram(x):
    return product(x.T, x)


@tegula.jit
def store_square(out, total):
    i = tl.arange(0, 64)
    tl.store(out + (tl.program_id(0) * 64 + i[:, None]) * 64 + i, total)


@tegula.jit
def sequences(x, starts, lengths, out):
    start, length = tl.load(starts + tl.program_id(0)), tl.load(lengths + tl.program_id(0))
    total = tl.zeros((64, 64), tl.float32)
    # One iteration too many, which is masked whole.
    for first in range(0, length + 32, 32):
        rows = first + tl.arange(0, 32)[:, None]
        tile = tl.load(x + (start + rows) * 64 + tl.arange(0, 64), mask=rows < length, other=0.0)
        total = tl.dot(tile.T, tile, total)
    store_square(out, total)


def test_nothing_past_a_loaded_length_is_read(plan, expect):
    # The first row is the array's first, and the last its last.
    spans = [(0, 33), (40, 0), (41, 1), (50, 64), (120, -5), (125, 95), (230, 31), (261, 0)]
    data, x = matrix(261, 64), torch.full((261, 64), NAN, dtype=torch.float16, device=DEVICE)
    for start, length in spans:
        x[start : start + length] = data[start : start + length]
    out = torch.empty(len(spans), 64, 64, device=DEVICE)
    kernel = sequences[(len(spans),)](x, *map(numbers, zip(*spans, strict=True)), out)
    assert_same(out, torch.stack([gram(x[start : start + length]) for start, length in spans]))
    expect_tma(kernel, plan, expect)


@tegula.jit
def experts(weights, choices, out, K, MASKS: tl.constexpr):
    expert, total = tl.load(choices + tl.program_id(0)), tl.zeros((64, 64), tl.float32)
    for first in range(0, K, 32):
        at = (expert * K + first + tl.arange(0, 32)[:, None]) * 64 + tl.arange(0, 64)
        tile = tl.load(weights + at, mask=expert >= 0 if MASKS else None)
        total = tl.dot(tile.T, tile, total)
    store_square(out, total)


@pytest.mark.parametrize("masks", [False, True])
def test_a_negative_id_reaches_back_unless_it_is_masked(masks, plan, expect):
    weights, choices = matrix(4, 96, 64), [1, -1, 0, -(1 << 20) if masks else -2]
    out = torch.empty(4, 64, 64, device=DEVICE)
    kernel = experts[(4,)](weights[2:], numbers(choices), out, 96, masks)
    expected = [torch.zeros(64, 64) if masks and x < 0 else gram(weights[2 + x]) for x in choices]
    assert_same(out, torch.stack(expected))
    expect_tma(kernel, plan, expect)


@tegula.jit
def paged(cache, table, lengths, out):
    length, total = tl.load(lengths + tl.program_id(0)), tl.zeros((64, 64), tl.float32)
    for number in range(tl.cdiv(length, 32)):
        page, rows = tl.load(table + tl.program_id(0) * 3 + number), tl.arange(0, 32)[:, None]
        at = (page * 32 + rows) * 64 + tl.arange(0, 64)
        tile = tl.load(cache + at, mask=number * 32 + rows < length, other=0.0)
        total = tl.dot(tile.T, tile, total)
    store_square(out, total)


def test_the_last_page_may_be_ragged(plan, expect):
    unused = 1 << 24
    table = [[5, 2, 7], [unused] * 3, [0, unused, unused], [6, 1, unused], [3, 4, unused]]
    lengths = [70, 0, 1, 64, 63]
    cache = torch.full((8 * 32, 64), NAN, dtype=torch.float16, device=DEVICE)
    expected = []
    for pages, length in zip(table, lengths, strict=True):
        rows = [pages[at // 32] * 32 + at % 32 for at in range(length)]
        cache[rows] = matrix(length, 64, seed=length)
        expected.append(gram(cache[rows]))
    out = torch.empty(5, 64, 64, device=DEVICE)
    kernel = paged[(5,)](cache, numbers(table), numbers(lengths), out)
    assert_same(out, torch.stack(expected))
    expect_tma(kernel, plan, expect)


@tegula.jit
def grouped(table, lengths, out):
    base = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float16))
    length, total = tl.load(lengths + tl.program_id(0)), tl.zeros((64, 64), tl.float32)
    array = tl.make_tensor_descriptor(base, [length, 64], [64, 1], [32, 64])
    for first in range(0, length, 32):
        tile = array.load([first, 0])
        total = tl.dot(tile.T, tile, total)
    store_square(out, total)


def test_bases_on_either_side_of_the_arguments(plan, expect):
    memory = torch.full((600, 64), NAN, dtype=torch.float16, device=DEVICE)
    arrays = [memory[3:43], memory[500:599], memory[100:100], memory[200:232]]
    for array in arrays:
        array.copy_(matrix(*array.shape, seed=len(array)))
    table = memory[300].view(torch.int64)[:4]
    table.copy_(numbers([x.data_ptr() for x in arrays], torch.int64))
    out = torch.empty(4, 64, 64, device=DEVICE)
    kernel = grouped[(4,)](table, numbers([len(x) for x in arrays]), out)
    assert_same(out, torch.stack([gram(x) for x in arrays]))
    expect_tma(kernel, plan, expect)
