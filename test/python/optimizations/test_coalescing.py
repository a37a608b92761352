"""Lanes that a scan or a reduction deals still touch memory in the order of their numbers."""

import re

import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers


@tegula.jit
def sum_down(x, out, pitch):
    at = tl.arange(0, 64)[:, None] * pitch + tl.arange(0, 32)[None, :]
    tl.store(out + at, tl.cumsum(tl.load(x + at), 0))


def test_the_first_lanes_of_a_scan_down_columns_are_neighbours(nvidia):
    x = integers((64, 128), -9, 9, torch.float32)
    out = torch.zeros(64, 128, device=DEVICE)
    block = sum_down[(1,)](x.to(DEVICE), out, 128, num_warps=2).asm["block"]
    assert_same(out[:, :32], x[:, :32].cumsum(0))
    name = re.search(r"tile\.store .*(#registers\d*)>", block)[1]
    first_lane = re.search(rf"{name} = #block\.registers<lanes \[(\d+)", block)[1]
    assert 0 < int(first_lane) < 32
    assert "block.convert" not in block
