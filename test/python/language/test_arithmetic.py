"""Operators, and the types that they give."""

import operator

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from tiles import TORCH_TYPES, assert_same, compute, integers, normal, random_bits, trace

SIGNED = [torch.int8, torch.int16, torch.int32, torch.int64]
UNSIGNED = [torch.uint8, torch.uint16, torch.uint32, torch.uint64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED, ids=str)
def test_integers_wrap_and_compare_by_their_signedness(dtype):
    x, y = random_bits((256,), dtype, 1), random_bits((256,), dtype, 2)
    y[::5] = x[::5]
    ops = [operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor]

    def results(x, y, library):
        extremes = library.maximum(x, y), library.minimum(x, y), library.abs(x)
        return *(op(x, y) for op in ops + COMPARISONS), -x, ~x, +x, *extremes

    assert_same(compute(lambda x, y: results(x, y, tl), x, y), results(x.numpy(), y.numpy(), np))


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED, ids=str)
def test_division_truncates_and_shifts_follow_the_sign(dtype):
    x = random_bits((128,), dtype, 3)
    y = integers((128,), 2, 100, torch.int64, 4)
    y[::2] *= -1 if dtype.is_signed else 1
    y, count = y.to(dtype), integers((128,), 0, 8 * dtype.itemsize - 1, dtype, 5)

    actual = compute(lambda x, y, n: (x // y, x % y, x << n, x >> n, x // 8, x % 8), x, y, count)

    x, y, count = x.numpy(), y.numpy(), count.numpy()
    rest, low = np.fmod(x, y), np.fmod(x, 8)
    assert_same(actual, ((x - rest) // y, rest, x << count, x >> count, (x - low) // 8, low))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_operators_round_once_and_know_nan(dtype):
    x, y = normal((128,), dtype, 1), normal((128,), dtype, 2)
    x[:4], y[:4] = torch.tensor([NAN, 1, INF, 2]), torch.tensor([1, NAN, INF, 2])

    def results(x, y):
        return x + y, x - y, x * y, -x, *(op(x, y) for op in COMPARISONS)

    assert_same(compute(results, x, y), results(x, y))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_remainder_is_exact(dtype):
    x, y = normal((128,), dtype, 1) * 1000, normal((128,), dtype, 2)
    wide = torch.promote_types(dtype, torch.float32)
    expected = np.fmod(x.to(wide).numpy(), y.to(wide).numpy())
    assert_same(compute(operator.mod, x, y), expected)


def test_true_division_is_close_and_its_rounded_forms_are_exact():
    x, y = normal((256,), seed=1), normal((256,), seed=2)
    plain, fast, rounded, asked, wide = compute(
        lambda x, y: (
            x / y,
            tl.fdiv(x, y),
            tl.div_rn(x, y),
            tl.fdiv(x, y, ieee_rounding=True),
            x.to(tl.float64) / y,
        ),
        x,
        y,
    )
    torch.testing.assert_close((plain, fast), (x / y, x / y), rtol=3e-7, atol=0)
    assert_same((rounded, asked, wide), (x / y, x / y, x.double() / y))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
def test_extremes_skip_nan_unless_asked(dtype):
    x = torch.tensor([NAN, 1, NAN, -5, 7, INF, -INF, 0.5], dtype=dtype)
    y = torch.tensor([2, NAN, NAN, 3, 3, 0, 0, -1], dtype=dtype)
    keep = tl.PropagateNan.ALL

    def results(x, y):
        one = tl.full((), 1, x.dtype)
        return (
            tl.maximum(x, y), tl.minimum(x, y), tl.maximum(x, y, keep), tl.minimum(x, y, keep),
            tl.clamp(x, -one, one), tl.clamp(x, -one, one, keep),
        )  # fmt: skip

    clamped = x.clamp(-1, 1)
    expected = x.fmax(y), x.fmin(y), x.maximum(y), x.minimum(y), clamped.nan_to_num(-1), clamped
    assert_same(compute(results, x, y), expected)


def test_numbers_on_the_left():
    x = integers((32,), 1, 9)
    actual = compute(lambda x: (5 - x, 100 // x, 100 % x, 1 << x, -512 >> x, 3 & x, 4 < x), x)
    assert_same(actual, (5 - x, 100 // x, 100 % x, 1 << x, -512 >> x, 3 & x, x > 4))


def test_named_operators():
    x, y = integers((32,), 1, 99), integers((32,), 1, 9, seed=1)
    actual = compute(lambda x, y: (tl.add(x, y), tl.sub(x, y), tl.mul(x, y), tl.cdiv(x, y)), x, y)
    assert_same(actual, (x + y, x - y, x * y, -(-x // y)))


@pytest.mark.parametrize("dtype", [torch.int32, torch.uint32, torch.uint64], ids=str)
def test_umulhi(dtype):
    x, y, bits = random_bits((32,), dtype, 1), random_bits((32,), dtype, 2), 8 * dtype.itemsize
    high = [
        (a % 2**bits) * (b % 2**bits) >> bits for a, b in zip(x.tolist(), y.tolist(), strict=True)
    ]
    assert [value % 2**bits for value in compute(tl.umulhi, x, y).tolist()] == high


def test_booleans_are_one_bit_wide():
    x, y = (integers((64,), 0, 1, torch.bool, seed) for seed in (1, 2))
    actual = compute(
        lambda x, y: (x + y, x * y, ~x, x > y, x.logical_and(y), x.logical_or(y), x + 1), x, y
    )
    assert_same(actual, (x ^ y, x & y, ~x, x > y, x & y, x | y, x.int() + 1))


def test_where_broadcasts_all_three_operands():
    c, x, y = integers((8, 1), 0, 2), normal((1, 16)), normal((), seed=1)
    actual = compute(lambda c, x, y: (tl.where(c, x, y), tl.where(c > 1, 1, 2.5)), c, x, y)
    assert_same(actual, (torch.where(c != 0, x, y), torch.where(c > 1, 1, 2.5)))


def test_8_bit_floats_compute_and_compare():
    x, y = (integers((64,), -3, 3, torch.float8_e4m3fn, seed) for seed in (1, 2))
    a, b = x.float(), y.float()
    actual = compute(lambda x, y: (x * y, tl.abs(x), x < y), x, y)
    assert_same(actual, ((a * b).to(x.dtype), a.abs().to(x.dtype), a < b))


@pytest.mark.parametrize(
    ("op", "left", "right", "result"),
    [
        (operator.add, tl.float16, tl.bfloat16, tl.float16),
        (operator.add, tl.float16, tl.int64, tl.float16),
        (operator.add, tl.bfloat16, tl.int8, tl.float32),
        (operator.add, tl.bfloat16, tl.bfloat16, tl.bfloat16),
        (operator.add, tl.float32, tl.float64, tl.float64),
        (operator.add, tl.float8e4nv, tl.float8e5, tl.float16),
        (operator.add, tl.int8, tl.int16, tl.int16),
        (operator.add, tl.int32, tl.uint32, tl.uint32),
        (operator.add, tl.int64, tl.uint32, tl.int64),
        (operator.add, tl.int1, tl.int8, tl.int8),
        (operator.add, tl.int8, 1, tl.int8),
        (operator.add, tl.int8, 1.0, tl.float32),
        (operator.mul, tl.float16, 1.5, tl.float16),
        (operator.mul, tl.bfloat16, 3, tl.bfloat16),
        (operator.mul, tl.int32, 1e300, tl.float64),
        (operator.truediv, tl.int64, tl.int64, tl.float32),
        (operator.truediv, tl.float16, 2, tl.float32),
        (tl.fdiv, tl.float16, tl.float16, tl.float16),
        (operator.mod, tl.bfloat16, tl.bfloat16, tl.float32),
        (tl.maximum, tl.float16, 0.0, tl.float32),
        (tl.maximum, tl.bfloat16, tl.bfloat16, tl.float32),
        (tl.minimum, tl.int8, 0, tl.int32),
        (lambda x, y: tl.where(True, x, y), tl.float16, 0.0, tl.float16),
    ],
)
def test_promotion(op, left, right, result):
    def typed(x):
        return tl.zeros((2,), x) if isinstance(x, tl.dtype) else x

    assert trace(lambda: op(typed(left), typed(right))).dtype is result


@tegula.jit
def assigned_numbers():
    a, b, c, d, e, f, g = True, -1, 2**31, 2**32, 2**63, 0.1, 1e-40
    half = tl.full((), 2, tl.float16)
    return a, b, c, d, e, f, g, half * f, half * 0.1, half == 0.1, tl.cdiv(7, 2)


def test_an_assigned_number_has_the_first_type_that_fits():
    tenth = torch.tensor(0.1)
    types = [tl.int1, tl.int32, tl.uint32, tl.int64, tl.uint64, tl.float32, tl.float64]
    values = [True, -1, 2**31, 2**32, 2**63, 0.1, 1e-40]
    expected = [torch.tensor(x, dtype=TORCH_TYPES[t]) for x, t in zip(values, types, strict=True)]
    expected += [2 * tenth, 2 * tenth.half(), torch.tensor(False), torch.tensor(4).int()]
    assert_same(compute(assigned_numbers), expected)


@tegula.jit
def divide_both_ways(N: tl.constexpr):
    n = N
    return N // 2, N % 2, n // 2, n % 2


def test_constants_divide_as_in_python_and_variables_as_in_c():
    assert [int(x) for x in compute(divide_both_ways, N=-7)] == [-4, 1, -3, -1]


def test_special_constants():
    def constants():
        types = (tl.float16, tl.bfloat16, tl.float32, tl.float64)
        return tuple(tl.full((2,), x, t) for t in types for x in (NAN, -INF, 1e-7, 1e22, 0.1))

    expected = [torch.full((2,), x, dtype=torch.float64) for x in (NAN, -INF, 1e-7, 1e22, 0.1)]
    assert_same(compute(constants), [x.to(dtype) for dtype in FLOATS for x in expected])


def test_types_exist_once():
    assert tl.dtype("int32") is tl.int32
    assert tl.pointer_type(tl.int32) is tl.pi32_t
    assert tl.block_type(tl.int8, [2, 4]) is trace(lambda: tl.zeros((2, 4), tl.int8)).type
    assert tl.core.get_int_dtype(16, signed=False) is tl.uint16
    assert tl.str_to_ty("*kbf16") is tl.pointer_type(tl.bfloat16, const=True)
    assert tl.void.is_void()
    assert (tl.float8e4b8.exponent_bias, tl.float8e5b16.exponent_bias) == (8, 16)
    assert tl.constexpr(3).type == tl.constexpr_type(3)


@tegula.jit
def divide_where_possible(x, y):
    count, total = tl.min(tl.abs(y)), 0
    for i in range(count):
        total += 7 // count * i
    quotients, remainders = tl.where(y != 0, x // y, -1), tl.where(y == 0, -1, x % y)
    return quotients, remainders, tl.where(count == 0, 99, total)


def test_a_division_by_zero_whose_result_is_dropped_does_no_harm():
    x, y = (torch.tensor(each, dtype=torch.int32) for each in ([7, 7, 7, 7], [2, 0, 3, 0]))
    results = [each.tolist() for each in compute(divide_where_possible, x, y)]
    assert results == [[3, -1, 2, -1], [1, -1, 1, -1], 99]
