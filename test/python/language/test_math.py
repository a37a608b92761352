"""Mathematical functions: the language's own, the library's, and assembly."""

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from tegula.language.extra import libdevice
from tiles import assert_same, compute, integers, normal, random_bits

WIDE_FLOATS = [torch.float32, torch.float64]


def assert_accurate(actual, expected, dtype):
    assert all(x.dtype is dtype for x in actual.values())
    tolerance = 8 * torch.finfo(dtype).eps
    actual = {name: x.double() for name, x in actual.items()}
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def between_zero_and_one(dtype):
    return torch.linspace(0.03, 0.97, 64, dtype=torch.float64).to(dtype)


@pytest.mark.parametrize("dtype", [torch.float16, *WIDE_FLOATS], ids=str)
def test_functions_of_the_language(dtype):
    functions = {
        "exp": tl.exp, "exp2": tl.exp2, "log": tl.log, "log2": tl.log2, "sqrt": tl.sqrt,
        "rsqrt": tl.rsqrt, "sin": tl.sin, "cos": tl.cos, "erf": tl.erf, "floor": tl.floor,
        "ceil": tl.math.ceil, "abs": tl.abs,
    }  # fmt: skip
    x = between_zero_and_one(dtype) * 5
    actual = compute(lambda x: tuple(function(x) for function in functions.values()), x)
    expected = {name: getattr(torch, name)(x.double()) for name in functions}
    assert_accurate(dict(zip(functions, actual, strict=True)), expected, dtype)


def test_exponentials_at_the_ends_of_their_range():
    x = torch.tensor([float("-inf"), -200, 0, 200, float("inf"), float("nan"), -1e30, 1e30])
    actual = compute(lambda x: (tl.exp(x), tl.exp2(x), tl.sigmoid(x)), x)
    assert_same(actual, (x.exp(), x.exp2(), x.sigmoid()))


def test_rounded_square_root_and_fused_multiply_add_are_exact():
    x, y = normal((256,)).abs(), normal((256,), seed=1)
    actual = compute(lambda x, y: (tl.sqrt_rn(x), tl.fma(x, y, -tl.ceil(x * y))), x, y)
    fused = x.double() * y.double() - (x * y).ceil()
    assert_same(actual, (x.double().sqrt().float(), fused.float()))


def test_sigmoid_and_softmax():
    x = normal((8, 32)) * 3
    actual = compute(lambda x: (x.sigmoid(), tl.softmax(x), x.softmax(1)), x)
    torch.testing.assert_close(actual, (x.sigmoid(), x.softmax(0), x.softmax(1)))


@pytest.mark.parametrize("dtype", WIDE_FLOATS, ids=str)
def test_library_functions_of_one_float(dtype):
    names = """acos asin asinh atan atanh cos cosh erf erfc erfinv exp exp2 expm1 lgamma log log10
        log1p log2 rsqrt sin sinh sqrt tan tanh"""
    references = {name: getattr(torch, name) for name in names.split()} | {
        "cbrt": lambda x: x ** (1 / 3),
        "exp10": lambda x: 10**x,
        "normcdf": torch.special.ndtr,
        "erfcx": torch.special.erfcx,
        "sinpi": lambda x: (x * torch.pi).sin(),
        "tgamma": lambda x: x.lgamma().exp(),
    }
    x, functions = between_zero_and_one(dtype), [getattr(libdevice, name) for name in references]
    actual = compute(lambda x: tuple(function(x) for function in functions), x)
    expected = {name: reference(x.double()) for name, reference in references.items()}
    assert_accurate(dict(zip(references, actual, strict=True)), expected, dtype)


@pytest.mark.parametrize("dtype", WIDE_FLOATS, ids=str)
def test_library_functions_of_two_arguments(dtype):
    x, y, n = between_zero_and_one(dtype), normal((64,), dtype), integers((64,), -3, 3)
    names = ["atan2", "copysign", "fmod", "hypot", "nextafter", "pow"]

    def results(x, y, n):
        pairs = (getattr(libdevice, name)(x, y) for name in names)
        return *pairs, libdevice.pow(x, n), libdevice.ldexp(x, n), libdevice.pow(x, 2.5)

    actual = dict(enumerate(compute(results, x, y, n)))
    x, y = x.double(), y.double()
    expected = [*(getattr(torch, name)(x, y) for name in names), x**n, x * 2.0**n, x**2.5]
    assert_accurate(actual, dict(enumerate(expected)), dtype)


def test_library_functions_that_round_and_classify():
    x = torch.tensor([-2.5, -0.5, 0.5, 1.5, 2.5, 7.25, float("inf"), float("nan")])
    names = ["rint", "round", "trunc", "isnan", "isinf", "finitef"]
    actual = compute(lambda x: tuple(getattr(tl.extra.cuda.libdevice, n)(x) for n in names), x)
    away = (x.abs() + 0.5).floor().copysign(x)
    assert_same(actual, (x.round(), away, x.trunc(), x.isnan(), x.isinf(), x.isfinite()))


def test_library_functions_of_integers():
    x = random_bits((32,), torch.int32)
    actual = compute(lambda x: (libdevice.popc(x), libdevice.clz(x), libdevice.mulhi(x, x)), x)
    words = [value % 2**32 for value in x.tolist()]
    assert actual[0].tolist() == [word.bit_count() for word in words]
    assert actual[1].tolist() == [32 - word.bit_length() for word in words]
    assert actual[2].tolist() == [value**2 >> 32 for value in x.tolist()]


@pytest.mark.usefixtures("nvidia")
def test_directed_rounding_brackets_the_exact_result():
    x, y = normal((64,)), normal((64,), seed=1)
    down, up = compute(lambda x, y: (libdevice.mul_rd(x, y), libdevice.mul_ru(x, y)), x, y)
    exact = x.double() * y.double()
    assert ((down <= exact) & (exact <= up)).all()
    assert_same(down.nextafter(up), up)


def test_extern_elementwise_picks_the_overload():
    overloads = {
        (tl.float32,): ("__nv_tanhf", tl.float32),
        (tl.float64,): ("__nv_tanh", tl.float64),
    }
    x = normal((32,), torch.float64)
    actual = compute(lambda x: tl.extern_elementwise("", "", [x], overloads, is_pure=True), x)
    torch.testing.assert_close(actual, x.tanh(), rtol=1e-14, atol=0)


@pytest.mark.usefixtures("nvidia")
def test_assembly_with_two_results():
    x, y = random_bits((256,), torch.int32), integers((), 1, 31)
    text = "shl.b32 $0, $2, $3; popc.b32 $1, $2;"
    actual = compute(
        lambda x, y: tl.inline_asm_elementwise(text, "=r,=r,r,r", [x, y], [tl.int32] * 2, True, 1),
        x,
        y,
    )
    assert_same(actual, (x << y, np.bitwise_count(x.numpy().view("u4")).astype("i4")))


@pytest.mark.parametrize("size", [2, 1024])
@pytest.mark.usefixtures("nvidia")
def test_assembly_packs_narrow_elements_into_registers(size):
    x = random_bits((size,), torch.uint8)
    text = "and.b32 $0, $1, 0x0F0F0F0F;"
    actual = compute(lambda x: tl.inline_asm_elementwise(text, "=r,r", [x], tl.uint8, True, 4), x)
    assert_same(actual, x & 15)


@tegula.jit
def collatz(n, limit):
    steps = 0
    while n != 1 and steps < limit:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps, n == 1


def test_map_elementwise_gives_each_element_its_own_control_flow():
    def reference(n, steps=0):
        return steps if n == 1 else reference(n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1)

    n = integers((4, 16), 1, 60)
    steps = n.clone().apply_(reference)
    actual = compute(lambda n: tl.map_elementwise(collatz, n, 20), n)
    assert_same(actual, (steps.clamp(max=20), steps <= 20))


@tegula.jit
def order_pair(a, b):
    return min(a, b), max(a, b)


def test_map_elementwise_in_packs():
    x = integers((64,), -99, 99)
    actual = compute(lambda x: tl.map_elementwise(order_pair, x, pack=2), x)
    assert_same(actual, x.view(32, 2).sort().values.flatten())
