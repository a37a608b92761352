"""Microscaled weights are decoded in the registers from which their product takes them."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers, row_major


@tegula.jit
def linear(x, weights, scales, out, steps, FORMAT: tl.constexpr):
    total = tl.zeros((32, 128), tl.float32)
    for step in range(steps):
        left = tl.load(row_major(x + step * 32 * 128, (32, 128)))
        right = tl.load(row_major(weights + step * 128 * 64, (128, 64)))
        scale = tl.load(row_major(scales + step * 128 * 4, (128, 4)))
        total += tl.dot_scaled(left, None, FORMAT, right.T, scale, "e2m1")
    tl.store(row_major(out, (32, 128)), total)


@pytest.mark.parametrize(
    ("format", "dtype"), [("bf16", torch.bfloat16), ("e4m3", torch.float8_e4m3fn)]
)
def test_weights_never_return_to_shared_memory(format, dtype, insist, expect):
    insist(producer=0, handover=0, persistent=0)
    x = integers((3, 32, 128), -2, 2, dtype)
    weights = integers((3, 128, 64), 0, 255, torch.uint8)
    scales = integers((3, 128, 4), 126, 128, torch.uint8)
    out = torch.zeros(32, 128, device=DEVICE)
    kernel = linear[(1,)](*(each.to(DEVICE) for each in (x, weights, scales)), out, 3, format)

    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    fields = torch.stack([weights & 15, weights >> 4], 3).flatten(2).long()
    factors = scales.view(torch.float8_e8m0fnu).float().repeat_interleave(32, 2)
    assert_same(
        out, (x.float() @ (torch.cat([magnitudes, -magnitudes])[fields] * factors).mT).sum(0)
    )
    expect(kernel, "wgmma", without=["arith.addf", "buffer<tensor<128x128xbf16>"])
    if kernel.metadata.target == "sm_90a":
        assert "st.shared.b16" not in kernel.asm["ptx"]
