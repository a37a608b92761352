"""Tiles of a paged array, which may be larger or smaller than its pages."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same


@tegula.jit
def sum_pages(cache, table, out, first, end, PAGE: tl.constexpr, CLAMP: tl.constexpr):
    total = tl.zeros((32, 8), tl.float32)
    for tile in range(tl.maximum(tl.load(first), 0) if CLAMP else tl.load(first), end):
        at = tile * 32 + tl.arange(0, 32)
        page = tl.load(table + at // PAGE)
        total += tl.load(cache + ((page * PAGE + at % PAGE) * 8)[:, None] + tl.arange(0, 8))
    tl.store(out + tl.arange(0, 32)[:, None] * 8 + tl.arange(0, 8), total)


@pytest.mark.parametrize("page", [8, 16, 24, 32, 64])
@pytest.mark.parametrize(("first", "clamps"), [(1, True), (-2, True), (-2, False)])
def test_places_in_pages(page, first, clamps):
    cache = (torch.arange(40 * page * 8, device=DEVICE) % 97).float().view(-1, 8)
    table = torch.randperm(32, generator=torch.Generator().manual_seed(0)).int().to(DEVICE) + 2
    out, start = torch.empty(32, 8, device=DEVICE), torch.tensor([first], device=DEVICE).int()
    sum_pages[(1,)](cache, table[8:], out, start, 4, page, clamps)
    at = torch.arange((max(first, 0) if clamps else first) * 32, 128, device=DEVICE)
    rows = table[8 + at.div(page, rounding_mode="trunc")] * page + at.fmod(page)
    assert_same(out, cache[rows].view(-1, 32, 8).sum(0))
