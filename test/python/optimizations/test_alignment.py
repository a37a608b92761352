"""Addresses that come from memory get wide accesses whenever they turn out to be aligned."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers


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
    kernel = sum_groups[(1,)](table, out, 3, 512, num_warps=2)
    assert_same(out, sum(data[shift:][:1536].view(3, 512).sum(0) for shift in (4, 1, 0)))
    assert "each_multiple_of" in kernel.asm["block"]


@tegula.jit
def product_by_table(table, out, K):
    a = tl.load(table).to(tl.pointer_type(tl.float16))
    b = tl.load(table + 1).to(tl.pointer_type(tl.float16))
    at, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        places = at[:, None] * K + start + at[None, :]
        total = tl.dot(tl.load(a + places), tl.load(b + places).T, total)
    tl.store(out + at[:, None] * 64 + at[None, :], total)


@pytest.mark.parametrize("shift", [0, 3])
@pytest.mark.parametrize("table_at", [0, 1, 6001, 9000])
def test_tma_reaches_arrays_on_either_side_of_their_table(shift, table_at, expect):
    memory = torch.zeros(9002, dtype=torch.int64, device=DEVICE)
    a, b = (memory[start:].view(torch.float16)[shift:][: 64 * 128] for start in (4, 6400))
    for seed, each in enumerate((a, b)):
        each.copy_(integers((64 * 128,), seed=seed))
    table, out = memory[table_at:][:2], torch.empty(64, 64, device=DEVICE)
    if table_at == 0:
        table = table.clone()
    table.copy_(torch.tensor([a.data_ptr(), b.data_ptr()]))
    expect(product_by_table[(1,)](table, out, 128), "tma_load")
    assert_same(out, a.view(64, 128).float() @ b.view(64, 128).float().T)
