"""Integers are divided by a reciprocal that the launch computes."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, random_bits

LEAST, MOST = -(2**31), 2**31 - 1


@tegula.jit(do_not_specialize=["divisor"])
def divide(x, quotients, remainders, divisor):
    at = tl.arange(0, 256)
    tl.store(quotients + at, tl.load(x + at) // divisor)
    tl.store(remainders + at, tl.load(x + at) % divisor)


@pytest.mark.parametrize(
    "divisor", [1, 2, 3, 7, 641, 2**16, 715827883, 2**30, 2**30 + 1, MOST - 1, MOST, 2**31, 0]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_every_sign_and_the_ends_of_the_range(divisor, sign, expect):
    divisor = min(divisor * sign, MOST)
    by = divisor or 1
    multiples = torch.tensor([0, 1, 2, 3, MOST // abs(by) - 1, MOST // abs(by)]) * abs(by)
    near = (multiples[:, None] + torch.arange(-2, 3)).flatten()
    edges = torch.cat([near, -near, torch.tensor([LEAST, LEAST + 1, MOST])]).clamp(LEAST, MOST)
    x = random_bits((256,), torch.int32)
    x[: len(edges)] = edges
    quotients, remainders = (torch.empty_like(x, device=DEVICE) for _ in range(2))
    kernel = divide[(1,)](x.to(DEVICE), quotients, remainders, divisor)
    assert_same(quotients, x.long().div(by, rounding_mode="trunc").int())
    assert_same(remainders, x.long().fmod(by).int())
    expect(kernel, "launch_value", without=["divsi", "remsi"])


@tegula.jit
def locate(out, size, width):
    pid = tl.program_id(0)
    tl.store(out + pid, pid // tl.cdiv(size, width) * 1000 + pid % tl.cdiv(size, width))


def test_one_variant_serves_any_divisor(expect):
    out = torch.empty(40, dtype=torch.int32, device=DEVICE)
    for size, width in [(100, 7), (100, 30), (-50, 9), (3, 50)]:
        kernel = locate[(40,)](out, size, width)
        per_row, pid = int((size + width - 1) / width), torch.arange(40)
        assert_same(out, (pid.div(per_row, rounding_mode="trunc") * 1000 + pid.fmod(per_row)).int())
        expect(kernel, without=["divsi", "remsi"])
