"""Cheaper forms of float arithmetic store what the plain ones would."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE


@tegula.jit
def exponentials(x, out, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(out + at, tl.exp(tl.load(x + at)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_exp_keeps_subnormal_results(dtype):
    edges = torch.tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan, 88.7, 88.8, -200.0])
    x = torch.cat([edges, torch.linspace(-104, -85, 512), torch.linspace(-85, 88, 504)]).to(DEVICE)
    out = torch.empty(1024, dtype=dtype, device=DEVICE)
    kernel = exponentials[(1,)](x, out, 1024)
    info = torch.finfo(dtype)
    wanted = x.double().exp().to(dtype)
    rtol = max(info.eps, 1e-5)
    torch.testing.assert_close(out, wanted, rtol=rtol, atol=info.tiny * info.eps, equal_nan=True)
    assert out[0] == out[1] == 1
    assert ("math.exp2" in kernel.asm["block"]) == (dtype == torch.bfloat16)


@tegula.jit
def masked_sum(x, out, n, START: tl.constexpr):
    at = tl.arange(0, 64)
    total = tl.full((64,), START, tl.float32)
    for i in range(n):
        total += tl.where(at > i, tl.load(x + at) * 2, 0.0)
    tl.store(out + at, total)


@pytest.mark.parametrize("start", [0.0, -0.0], ids=str)
def test_masked_terms_are_positive_zeros(start):
    x = torch.tensor([torch.nan, -0.0, 1, -0.0] * 16, device=DEVICE)
    out, wanted = torch.empty_like(x), torch.full_like(x, start)
    masked_sum[(1,)](x, out, 3, start)
    for i in range(3):
        wanted += torch.where(torch.arange(64, device=DEVICE) > i, x * 2, 0.0)
    torch.testing.assert_close(out, wanted, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(out.signbit() & ~out.isnan(), wanted.signbit() & ~out.isnan())
