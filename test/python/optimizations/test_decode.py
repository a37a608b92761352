"""Attention with few rows: running sums, caches of bytes, long queries and idle warps."""

import pytest
import torch
from test_matmul import matrix, product

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers, normal, row_major


@pytest.fixture(autouse=True)
def leave_the_plan(insist, monkeypatch):
    monkeypatch.delenv("TEGULA_PLAN")


@tegula.jit
def attend(q, k, v, table, out, length, page_stride: tl.int64, scale, D: tl.constexpr):
    query, d = tl.load(row_major(q, (16, D))), tl.arange(0, D)
    top, total = tl.full((16,), -float("inf"), tl.float32), tl.full((16,), 1.0, tl.float32)
    acc = tl.zeros((16, D), tl.float32)
    for tile in range(tl.cdiv(length, 32)):
        at = tile * 32 + tl.arange(0, 32)
        row = tl.load(table + at // 16).to(tl.int64) * page_stride + at % 16 * D
        keys = tl.load(k + (row[None, :] + d[:, None]), mask=at[None, :] < length, other=0.0)
        values = tl.load(v + (row[:, None] + d[None, :]), mask=at[:, None] < length, other=0.0)
        scores = tl.dot(query, (keys.to(tl.float32) * scale).to(query.dtype))
        scores = tl.where(at[None, :] < length, scores, -float("inf"))
        new = tl.maximum(top, tl.max(scores, 1))
        new = tl.where(new > -float("inf"), new, 0.0)
        weights, decay = tl.exp(scores - new[:, None]), tl.exp(top - new)
        total = total * decay + tl.sum(weights, 1)
        acc = tl.dot(weights.to(query.dtype), values.to(query.dtype), acc * decay[:, None])
        top = new
    tl.store(row_major(out, (16, D)), acc / total[:, None])


def check_attention(stored, size, length, **options):
    q = normal((16, size), torch.float16) / size**0.5
    k, v = (integers((9, 16, size), -3, 3, torch.float32, seed) for seed in (1, 2))
    table = torch.tensor([7, 2, 8, 0, 5, 3], dtype=torch.int32)
    keys, values = (x[table.long()].flatten(0, 1)[:length].double() for x in (k, v))
    out = torch.empty(16, size, device=DEVICE)
    arrays = (x.to(DEVICE) for x in (q, k.to(stored), v.to(stored), table))
    kernel = attend[(1,)](*arrays, out, length, 16 * size, 0.5, size, **options)
    expected = (q.double() @ keys.T / 2).softmax(1) @ values
    torch.testing.assert_close(out.cpu().double(), expected, rtol=0, atol=3e-3)
    return kernel


@pytest.mark.parametrize("length", [0, 2, 32, 75])
@pytest.mark.parametrize("stored", [torch.float16, torch.float8_e4m3fn, torch.int8], ids=str)
def test_caches_of_each_width(stored, length, expect):
    kernel = check_attention(stored, 128, length)
    orders = ["bytes-along-k", "bytes-along-n"]
    expect(kernel, *orders * (stored.itemsize == 1), without=orders * (stored.itemsize > 1))
    if kernel.metadata.target == "sm_90a":
        assert "ld.shared.b8" not in kernel.asm["ptx"]


def test_a_long_query_stays_in_shared_memory():
    check_attention(torch.float16, 512, 75, require="no-spills")


@pytest.mark.parametrize("require", [(), "num_warps"])
def test_warps_that_would_repeat_each_other_are_left_out(require, expect):
    kernel = check_attention(torch.float16, 32, 75, num_warps=8, require=require)
    expect(kernel, *["warps = 8,"] * bool(require), without=["warps = 8,"] * (not require))


@tegula.jit
def running_total(x, factors, out, steps, start, FORM: tl.constexpr):
    total = tl.full((4,), start, tl.float32)
    for step in range(steps):
        tile = tl.load(row_major(x + step * 1024, (4, 256)))
        if FORM == "scaled":
            total *= tl.load(factors + step)
        total += tl.sum(tile if FORM == "signed" else tile * tile, 1)
    tl.store(out + tl.arange(0, 4), total)


def run_total(x, form, start=3.0, factors=(1.0,)):
    out, factors = torch.empty(4, device=DEVICE), torch.tensor(factors, device=DEVICE)
    running_total[(1,)](x.to(DEVICE), factors, out, len(x), start, form)
    return out


@pytest.mark.parametrize("steps", [0, 1, 5])
@pytest.mark.parametrize("start", [3.0, -7.0, torch.inf])
def test_a_sum_of_squares_keeps_its_start(start, steps):
    x = integers((steps, 4, 256), dtype=torch.float32)
    assert_same(run_total(x, "squares", start), start + (x * x).sum((0, 2)))


def test_terms_that_cancel_are_summed_as_written():
    x = torch.zeros(4, 4, 256)
    x[0, :, 0], x[0, :, 255], x[1:, :, 0] = 2.0**40, -(2.0**40), 1
    assert_same(run_total(x, "signed"), torch.full((4,), 6.0))


def test_an_infinite_factor_meets_the_whole_sum():
    x = torch.zeros(2, 4, 256)
    x[0, :, 0] = 1
    assert_same(run_total(x, "scaled", 0.0, (1.0, torch.inf)), torch.full((4,), torch.inf))


@tegula.jit
def deep_product(a, b, c, K: tl.constexpr):
    left, right = tl.load(row_major(a, (16, K))), tl.load(row_major(b, (K, 16)))
    tl.store(row_major(c, (16, 16)), tl.dot(left, right, tl.load(row_major(c, (16, 16)))))


@pytest.mark.parametrize("depth", [64, 128, 208, 256])
def test_stretches_of_a_deep_product_add_its_addend_once(depth):
    a, b, c = matrix(16, depth), matrix(depth, 16, seed=1), torch.ones(16, 16, device=DEVICE)
    deep_product[(1,)](a, b, c, depth, num_warps=2)
    assert_same(c, product(a, b) + 1)
