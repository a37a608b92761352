"""Loops that may end at any iteration keep their accesses as wide as is safe."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers


@tegula.jit
def sum_until(x, out, n, limit, STEP: tl.constexpr):
    i = tl.arange(0, 512)
    total = tl.zeros((512,), tl.int32)
    for start in range(0, n, STEP):
        if start >= limit:
            break
        total += tl.load(x + start + i, mask=start + i < n)
    tl.store(out + i, total)


@tegula.jit
def sum_while(x, out, n, limit, STEP: tl.constexpr):
    i = tl.arange(0, 512)
    total, start, pointers = tl.zeros((512,), tl.int32), 0, x + i
    while start < limit:
        total += tl.load(pointers, mask=start + i < n)
        start, pointers = start + STEP, pointers + STEP
    tl.store(out + i, total)


@pytest.mark.parametrize(("step", "width"), [(512, 4), (514, 2), (513, 1)])
@pytest.mark.parametrize("kernel", [sum_until, sum_while], ids=["break", "while"])
def test_a_step_decides_the_width(kernel, step, width):
    x, out = integers((1400,)), torch.zeros(512, dtype=torch.int32, device=DEVICE)
    compiled = kernel[(1,)](x.to(DEVICE), out, 1400, 1200, step)
    whole = torch.cat([x, x.new_zeros(512)])
    assert_same(out, sum(whole[start : start + 512] for start in range(0, 1200, step)))
    (load,) = (line for line in compiled.asm["block"].splitlines() if "tile.load" in line)
    assert f"width {width}," in load
