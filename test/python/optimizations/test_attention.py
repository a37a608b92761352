"""Loops that compute between their products, which are rotated."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, normal


@tegula.jit
def attention(q, k, v, bias, lengths, out, S, GROUP: tl.constexpr, D: tl.constexpr,
              BN: tl.constexpr, HAS_BIAS: tl.constexpr, IS_RAGGED: tl.constexpr):  # fmt: skip
    head = tl.program_id(0)
    rows, d = tl.arange(0, 128), tl.arange(0, D)
    at = (head * 128 + rows[:, None]) * D + d
    tq = tl.load(q + at)
    length = tl.load(lengths + head) if IS_RAGGED else S
    start = head // GROUP * S * D
    top = tl.full((128,), float("-inf"), tl.float32)
    total = tl.full((128,), 1e-30, tl.float32)
    result = tl.zeros((128, D), tl.float32)
    for first in range(0, length, BN):
        keys = first + tl.arange(0, BN)
        live = keys < length
        scores = tl.dot(tq, tl.load(k + start + keys[:, None] * D + d, mask=live[:, None]).T)
        if HAS_BIAS:
            scores += tl.load(bias + rows[:, None] * S + keys, mask=live)
        scores = tl.where(live, scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        total = total * shrink + tl.sum(weights, 1)
        tv = tl.load(v + start + keys[:, None] * D + d, mask=live[:, None])
        result = result * shrink[:, None] + tl.dot(weights.to(tv.dtype), tv)
        top = new_top
    tl.store(out + at, result / total[:, None])


def check(size, lengths=None, has_bias=False, width=128, **options):
    q, k, v = (normal((n, s, width), seed=i).half() / 4 for i, (n, s) in
               enumerate([(4, 128), (2, size), (2, size)]))  # fmt: skip
    bias = normal((128, size), seed=3).half()
    ends = torch.tensor(lengths or [size] * 4, dtype=torch.int32)
    scores = q.double() @ k.double().repeat_interleave(2, 0).mT + bias * has_bias
    scores.masked_fill_(torch.arange(size) >= ends[:, None, None], float("-inf"))
    expected = scores.softmax(2).nan_to_num() @ v.double().repeat_interleave(2, 0)

    out = torch.empty(4, 128, width, device=DEVICE)
    arrays = [x.to(DEVICE) for x in (q, k, v, bias, ends)]
    options = {"num_warps": 8} | options
    kernel = attention[(4,)](*arrays, out, size, 2, width, 32, has_bias, bool(lengths), **options)
    torch.testing.assert_close(out.cpu().double(), expected, atol=2e-3, rtol=0)
    return kernel


@pytest.mark.parametrize("size", [8, 32, 64, 136])
def test_grouped_heads_and_any_number_of_iterations(size, expect):
    expect(check(size), "pending 1", "tma_load", "order = strided", without=["async_copy %"])


@pytest.mark.parametrize("lengths", [None, [0, 1, 136, 70]], ids=["even", "ragged"])
def test_each_plan(lengths, plan, expect):
    expect(check(136, lengths))


def test_ragged_lengths(expect):
    expect(check(136, [0, 1, 136, 70]), "pending 1", "order = queued")


def test_a_bias(expect):
    expect(check(104, has_bias=True), "pending 1", "block.read")


@pytest.mark.parametrize(("warps", "stages"), [(4, 2), (8, 2), (16, 3), (8, 1), (2, 3)])
def test_each_number_of_warps(warps, stages, insist, expect):
    insist(stages=stages)
    expect(check(104, width=64, num_warps=warps, num_stages=stages))


@pytest.mark.parametrize("disabled", ["rotate", "overlap"])
def test_without_rotation(disabled, monkeypatch, expect):
    monkeypatch.setenv("TEGULA_DISABLE", disabled)
    expect(check(104), without=["pending 1"])


@pytest.mark.parametrize("target", ["sm_80", "sm_89"])
def test_chips_without_asynchronous_products(target, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    assert "mma.sync" in check(104, [5, 104, 0, 64], has_bias=True).asm["ptx"]
