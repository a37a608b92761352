"""Every operation has one result on every value, whether it is folded or computed."""

import itertools
import math
import operator

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, TL_TYPES, assert_same, compute, launch

INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.uint16]
INTEGERS += [torch.int32, torch.uint32, torch.int64, torch.uint64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@tegula.jit
def opaque(value, TYPE: tl.constexpr):
    """A constant to the compiler, though not to the front end."""
    return tl.where(tl.program_id(0) * 0 == 0, tl.full((), value, TYPE), tl.full((), 0, TYPE))


@tegula.jit
def on_constants(out, FN: tl.constexpr, TYPE: tl.constexpr, ROWS: tl.constexpr):
    for i, row in enumerate(ROWS):
        tl.store(out + 2 * i, FN(*[tl.full((), x, TYPE) for x in row]))
        tl.store(out + 2 * i + 1, FN(*[opaque(x, TYPE) for x in row]))


def check(function, dtype, rows, expected):
    columns = [torch.tensor(column, dtype=dtype) for column in zip(*rows, strict=True)]
    assert_same(compute(function, *columns), expected)
    out = torch.zeros(len(rows), 2, dtype=expected.dtype)
    (out,) = launch(on_constants, (1,), out, tl.core.builtin(function), TL_TYPES[dtype], rows)
    assert_same(out, torch.stack([expected] * 2, 1))


def wrapped(values, dtype):
    info = torch.iinfo(dtype)
    return torch.tensor([(x - info.min) % 2**info.bits + info.min for x in values], dtype=dtype)


def quotient(x, y):
    return x if y == 0 else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (operator.floordiv, lambda x, y, bits: quotient(x, y)),
        (operator.mod, lambda x, y, bits: y and x - quotient(x, y) * y),
        (operator.lshift, lambda x, y, bits: x << (y if 0 <= y < bits else bits)),
        (operator.rshift, lambda x, y, bits: x >> (y if 0 <= y < bits else bits)),
    ],
    ids=["//", "%", "<<", ">>"],
)
def test_integer_operations(function, reference, dtype):
    info = torch.iinfo(dtype)
    values = {info.min, info.max, 0, 1, 7, info.bits, *[-1] * (info.min < 0)}
    rows = tuple(itertools.product(sorted(values), repeat=2))
    expected = wrapped([reference(x, y, info.bits) for x, y in rows], dtype)
    check(lambda x, y: function(x, y), dtype, rows, expected)


@pytest.mark.parametrize("source", FLOATS, ids=str)
@pytest.mark.parametrize("target", INTEGERS, ids=str)
def test_a_float_outside_an_integers_range(source, target):
    values = [math.inf, -math.inf, math.nan, 510, -200, -0.5, 40960, -40960, 2.0**31, 1e19, -1e19]
    values = torch.tensor(values, dtype=torch.float64).to(source).tolist()
    wide = {torch.int8: torch.int16, torch.uint8: torch.uint16}.get(target, target)
    low, high = torch.iinfo(wide).min, torch.iinfo(wide).max
    expected = wrapped(
        [0 if math.isnan(x) else int(min(max(x, low), high)) for x in values], target
    )
    check(lambda x: x.to(TL_TYPES[target]), source, tuple((x,) for x in values), expected)


def test_an_infinity_saturates_in_8_bits():
    def narrow(x):
        return x.to(tl.float8e5).to(tl.float32).to(tl.float8e5).to(tl.float32)

    check(narrow, torch.float32, ((math.inf,), (-math.inf,)), torch.tensor([57344.0, -57344.0]))


@tegula.jit
def store_past_quotient(x, out, n, d):
    i = tl.arange(0, 512)
    tl.store(out + i, tl.load(x + n // d + i))


def test_guards_divide_as_the_kernel_does():
    x, out = torch.arange(600.0, device=DEVICE), torch.zeros(512, device=DEVICE)
    for n, d, start in [(16, 2, 8), (7, 0, 7)]:
        store_past_quotient[(1,)](x, out, n, d)
        assert_same(out, x[start:][:512])


def test_exp_keeps_subnormal_results():
    x = torch.tensor([-88.0, -95.0, -100.0])
    torch.testing.assert_close(compute(tl.exp, x), x.exp(), rtol=1e-4, atol=2e-45)
    assert_same(compute(lambda x: tl.exp(x) + 2.0**-140, x) > 2.0**-140, torch.ones(3).bool())
    assert_same(compute(lambda x: tl.exp(x) + 1, x), torch.ones(3))
