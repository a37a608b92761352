"""Addresses that come from memory get wide accesses whenever they turn out to be aligned."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same


@tegula.jit
def add_slices(table, starts, out, N: tl.constexpr):
    source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float16))
    at = tl.arange(0, N)
    sources = source + at
    target = out + tl.load(starts + tl.program_id(0)) + at
    tl.store(target, tl.load(target) + tl.load(sources))


@pytest.mark.parametrize("disabled", ["", "align"])
def test_bases_and_offsets_of_every_alignment(disabled, monkeypatch):
    monkeypatch.setenv("TEGULA_DISABLE", disabled)
    size, shifts = 1024, [(0, 0), (8, 8), (1, 0), (0, 4), (3, 7), (16, 24)]
    data = (torch.arange(2 * size, device=DEVICE) % 251).half()
    out = torch.ones(2 * size * len(shifts), dtype=torch.float16, device=DEVICE)
    starts = [2 * size * i + shift for i, (_, shift) in enumerate(shifts)]
    wanted = out.clone()
    for start, (shift, _) in zip(starts, shifts, strict=True):
        wanted[start : start + size] += data[shift : shift + size]
    table = torch.tensor([data[shift:].data_ptr() for shift, _ in shifts], device=DEVICE)
    kernel = add_slices[(len(shifts),)](table, torch.tensor(starts, device=DEVICE), out, size)
    assert_same(out, wanted)
    assert kernel.asm["block"].count("width 8") == (0 if disabled else 3)
    assert any("moves fewer" in remark for remark in kernel.remarks) == bool(disabled)


@tegula.jit
def sum_groups(table, out, groups, N: tl.constexpr):
    at, total = tl.arange(0, N), tl.zeros((N,), tl.float32)
    for group in range(groups):
        rows = tl.load(table + group).to(tl.pointer_type(tl.float32))
        for row in range(3):
            total += tl.load(rows + row * N + at)
    tl.store(out + at, total)


def test_values_leave_the_branch():
    data = (torch.arange(2048, device=DEVICE) % 13).float()
    table = torch.tensor([data[shift:].data_ptr() for shift in (4, 1, 0)], device=DEVICE)
    out = torch.empty(512, device=DEVICE)
    kernel = sum_groups[(1,)](table, out, 3, 512)
    assert_same(out, sum(data[shift:][:1536].view(3, 512).sum(0) for shift in (4, 1, 0)))
    assert "each_multiple_of" in kernel.asm["block"]
