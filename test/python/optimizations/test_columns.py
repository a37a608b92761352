"""A loop that stores one column after another stores them together, if nothing could tell."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers


@tegula.jit
def fill_columns(x, out, pitch, rows, columns):
    line = tl.arange(0, 16)
    for j in range(min(12, columns)):
        tl.store(out + line * pitch + j, tl.load(x + line * pitch) + j, mask=line < rows)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("pitch", [1, 11, 16, 40])
@pytest.mark.parametrize("columns", [-1, 0, 5, 12, 99])
def test_overlapping_rows_and_loads_see_the_written_order(columns, pitch, in_place, expect):
    x = integers((700,)).to(DEVICE)
    out = x if in_place else torch.full_like(x, 77)
    expected = out.cpu().clone()
    source, first = expected if in_place else x.cpu(), torch.arange(13) * pitch
    for j in range(min(12, columns)):
        expected[first + j] = source[first] + j
    kernel = fill_columns[(1,)](x, out, pitch, 13, columns)
    assert_same(out, expected)
    is_collected = pitch >= 16 and not in_place
    expect(kernel, *["16x16x"] * is_collected, without=["16x16x"] * (not is_collected))
