"""libdevice and ocml were written apart. Their own code, simulated, must give the same answers."""

import re

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.language.extra import libdevice

DTYPES = {"f": "f4", "d": "f8", "i": "i4", "l": "i8", "u": "u4", "U": "u8"}
# Their errors are absolute, not relative.
BESSEL = ("j0", "j1", "y0", "y1", "jn", "yn")
ROUNDED = ("_rn", "_rz", "_rd", "_ru")
ROWS = [row[:2] for row in libdevice._rows()]


@tegula.jit
def apply(a, b, c, d, out, FN: tl.constexpr, COUNT: tl.constexpr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    operands = tl.load(a + i), tl.load(b + i), tl.load(c + i), tl.load(d + i)
    tl.store(out + i, FN(*operands[:COUNT]))


def sample(name, code, random):
    if code in "fd":
        values = random.standard_normal(128) * np.repeat([0.3, 1, 5, 1e4], 32)
        values[:4] = name == "jn", 0.5, 2.5, 1e22  # At zero, libdevice's jn gives a NaN.
        return values.astype(DTYPES[code])
    limit = 6 if name in ("ldexp", "scalbn", "pow", "jn", "yn") else 1 << 64
    return random.integers(0, limit, 128, dtype=np.uint64).astype(DTYPES[code])


@pytest.fixture
def on_both(monkeypatch):
    """Gives the results for AMD and for NVIDIA."""
    monkeypatch.setenv("TEGULA_VERIFY", "0")

    def run(name, operands, result):
        for target in ("gfx942", "sm_90a"):
            monkeypatch.setenv("TEGULA_TARGET", target)
            out, function = np.zeros(len(operands[0]), DTYPES[result]), getattr(libdevice, name)
            apply[(len(out) // 128,)](*(operands * 4)[:4], out, FN=function, COUNT=len(operands))
            yield out

    return run


@pytest.mark.parametrize(("name", "signature"), ROWS)
def test_vendors_agree(name, signature, on_both):
    random = np.random.default_rng(0)
    operands = [sample(name, code, random) for code in signature[:-2]]
    actual, expected = on_both(name, operands, signature[-1])
    if signature[-1] in "fd":
        relative, absolute = (2e-6, 5e-6) if signature[-1] == "f" else (1e-14, 1e-11)
        absolute = absolute if name in BESSEL else 4 * np.finfo(expected.dtype).tiny
        np.testing.assert_allclose(actual, expected, rtol=relative, atol=absolute)
    else:
        np.testing.assert_array_equal(actual, expected)


def hard_cases(code, random, count=4096):
    """Any bits, few bits, and the ends of the range."""
    dtype = np.dtype(DTYPES[code])
    anything = random.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    if code not in "fd":
        return anything >> random.integers(0, 8 * dtype.itemsize, count).astype(dtype)
    info = np.finfo(dtype)
    ends = [0, 1, 1 + info.eps, info.max, info.tiny, info.smallest_subnormal, np.inf, np.nan]
    near = random.integers(1, 9, count) * 2.0 ** random.integers(-60, 60, count)
    small = random.standard_normal(count) * np.sqrt(info.tiny)
    kinds = [anything, random.choice(ends, count), near, small, random.standard_normal(count)]
    with np.errstate(invalid="ignore"):
        chosen = np.choose(random.integers(0, len(kinds), count), kinds).astype(dtype)
    return np.where(random.random(count) < 0.5, chosen, -chosen)


@pytest.mark.parametrize(
    ("name", "signature"), [x for x in ROWS if x[0].endswith(ROUNDED) and x[1][-1] in "fd"]
)
def test_roundings_agree_bit_for_bit(name, signature, on_both):
    random = np.random.default_rng(0)
    operands = [hard_cases(code, random) for code in signature[:-2]]
    if name.startswith("fma"):
        with np.errstate(all="ignore"):
            operands[2][::4] = -(operands[0] * operands[1])[::4]
    # In float32, libdevice flushes subnormal numbers and ocml does not.
    tiny = np.finfo("f4").tiny
    for x in operands * signature.startswith("f"):
        x[abs(x) < tiny] = 0
    actual, expected = on_both(name, operands, signature[-1])
    if signature.endswith("f"):
        actual[(expected == 0) & (abs(actual) <= tiny)] *= 0
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("name", ["jn", "yn"])
def test_bessel_functions_of_high_orders(name, on_both):
    random = np.random.default_rng(0)
    orders, x = random.integers(-1, 130, 256, np.int32), random.uniform(-20, 200, 256)
    actual, expected = on_both(name, [orders, x], "d")
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11)


@tegula.jit
def round_twice(x, FUNCTION: tl.constexpr):
    tl.store(x, FUNCTION(tl.load(x), tl.load(x + 1), tl.load(x + 2)))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, c: libdevice.mul_rn(a, b) + c,
        lambda a, b, c: libdevice.add_rn(a * b, c),
        lambda a, b, c: libdevice.sub_rn(c, a * b),
    ],
)
@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_rounded_operations_are_not_fused(function, target, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    kernel = round_twice[(1,)](np.ones(3, "f4"), tl.core.builtin(function))
    *_, assembly, _ = kernel.asm.values()
    # ptxas fuses those that name no rounding.
    assert re.search(r"v_mul_f32|(mul|add|sub)\.rn", assembly)
    assert not re.search(r"v_fma|fma\.", assembly)
