"""What the front end works out from constants is what the same operation gives at run time."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import TL_TYPES, assert_same, compute, launch

NAN, INF = float("nan"), float("inf")
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
FLOAT8S = [torch.float8_e4m3fn, torch.float8_e5m2]
INTEGERS = [dtype for dtype in TL_TYPES if not dtype.is_floating_point]

# Ties of each float type and their neighbours, the ends of each range, and what lies beyond.
REALS = [0.0, 0.1, 0.9, 1.5, 2.5, 127.9, 128.0, 255.5, 510.0, 2049.0, 2051.0, 257.0, 259.0]
REALS += [32768.0, 65519.0, 65520.0, 7e4, 2.0**31, 2.0**32, 2.0**63, 2.0**64, 3.4e38]
REALS += [2.0**-24, 2.0**-25, 1.5 * 2.0**-24, 1e-10, INF]
REALS += [-x for x in REALS] + [NAN]
WHOLES = [0, 1, 127, 128, 257, 259, 2049, 65519, 65520, 2**24 + 1, 2**24 + 2**16 + 1, 2**31, 2**32]
WHOLES += [2**53 + 1, 2**60 + 2**36, 2**60 + 2**36 + 1, 2**63 - 1]
WHOLES += [-x for x in WHOLES]


def bits(x):
    """With one pattern for NaN, whose other bits differ between chips."""
    if not x.dtype.is_floating_point:
        return x
    whole = getattr(torch, f"int{8 * x.dtype.itemsize}")
    return torch.where(x.double().isnan(), 1, x.view(whole))


def assert_same_bits(actual, expected):
    assert_same([bits(x) for x in actual], [bits(x) for x in expected])


@pytest.mark.parametrize("target", TL_TYPES, ids=str)
@pytest.mark.parametrize(
    "values", [torch.tensor(REALS), torch.tensor(WHOLES)], ids=["floats", "integers"]
)
def test_a_constant_converts_as_a_loaded_value_does(values, target):
    source, target, numbers = TL_TYPES[values.dtype], TL_TYPES[target], values.tolist()
    loaded = compute(lambda x: x.to(target), values)
    filled = compute(lambda: tuple(tl.full((), x, target) for x in numbers))
    cast = compute(lambda: tuple(tl.full((), x, source).to(target) for x in numbers))
    assert_same_bits(filled, loaded)
    assert_same_bits(cast, loaded)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (tl.int8, [-1, 0, 0, -2, 56, 0]),
        (tl.uint8, [255, 0, 0, 254, 0, 0]),
        (tl.int32, [2**31 - 1, -(2**31), 0, 510, -200, 0]),
        (tl.uint64, [2**64 - 1, 0, 0, 510, 0, 0]),
    ],
    ids=str,
)
def test_a_float_is_clamped_to_an_integers_range(dtype, expected):
    numbers = INF, -INF, NAN, 510.5, -200.5, -0.5
    filled = compute(lambda: tuple(tl.full((), x, dtype) for x in numbers))
    assert [x.item() for x in filled] == expected


@pytest.mark.parametrize("dtype", FLOATS + FLOAT8S + INTEGERS, ids=str)
def test_a_constant_negates_as_a_loaded_value_does(dtype):
    numbers = [0.0, -0.0, 1.5] if dtype.is_floating_point else [0, 1, -(2**63), -(2**31), -128]
    values = torch.tensor(numbers).to(dtype)
    negated = compute(lambda: tuple(-tl.full((), x, TL_TYPES[dtype]) for x in numbers))
    assert_same_bits(negated, compute(lambda x: -x, values))
    if dtype.is_floating_point:
        assert_same_bits(negated, (-values.double()).to(dtype))


@pytest.mark.parametrize("dtype", FLOATS + FLOAT8S, ids=str)
def test_negative_zero_keeps_its_sign(dtype):
    @tegula.jit
    def zeros(out, ZERO: tl.constexpr, default=-0.0):
        i, element = tl.arange(0, 4), out.dtype.element_ty
        assigned = -0.0
        chosen = -0.0 if tl.program_id(0) == 0 else 0.0
        masked = tl.load(out + i, mask=i < 0, other=-0.0)
        picked = tl.where(i < 0, masked, ZERO)
        full = tl.full((4,), -0.0, element)
        for k, zero in enumerate((ZERO, default, assigned, chosen, masked, picked, full)):
            tl.store(out + 4 * k + i, zero)

    for zero in (0.0, -0.0):
        (out,) = launch(zeros, (1,), torch.ones(28).to(dtype), zero)
    assert_same_bits([out], [torch.full((28,), -0.0).to(dtype)])


def test_8_bit_floats_of_other_kinds_have_their_own_zeros():
    kinds = tl.float8e4b15, tl.float8e4b8, tl.float8e5b16
    zeros = compute(lambda: tuple(tl.full((), -0.0, x).to(tl.uint8, bitcast=True) for x in kinds))
    assert [x.item() for x in zeros] == [0x80, 0, 0]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("length", [3, 96, 128])
def test_padding_does_not_change_the_sign_of_a_sum(dtype, length):
    x = torch.full((2, length), -0.0, dtype=dtype)
    sums = compute(lambda x: (x.sum(), x.sum(1), x.cumsum(1, reverse=True)), x)
    assert all(each.signbit().all() for each in sums)


def test_a_constant_nan_keeps_its_sign():
    signs = compute(lambda: tuple(tl.full((), x, tl.float32) for x in (NAN, -NAN)))
    assert [x.signbit().item() for x in signs] == [False, True]


def test_a_step_whose_product_wraps_counts_down():
    @tegula.jit
    def trips():
        half, count = 2**30, 0
        for _ in range(0, -(2**30) - 1, half * 3):
            count += 1
        return count

    assert compute(trips).item() == 2
