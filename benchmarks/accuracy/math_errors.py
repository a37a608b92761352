"""Measures the largest error of every math function, and exits 1 if one exceeds its bound.

    python benchmarks/accuracy/math_errors.py [cpu]

The bounds are those of the CUDA C++ Programming Guide 13.0, "Mathematical Functions": units of the
last place away from the correctly rounded result, or an absolute error. float64 is compared with
mpmath, and float32, on many more arguments, with the float64 function that has been so checked.
What has one right answer must also give the simulator's, bit for bit.
"""

import math
import multiprocessing
import sys
from typing import NamedTuple

import mpmath as mp
import numpy as np
import torch

import tegula
import tegula.language as tl
from tegula.language.extra import libdevice


class Absolute(float):
    """A bound on the difference itself."""


class Case(NamedTuple):
    name: str
    single: float | None  # None if there is no such function, or no documented bound.
    double: float | None
    ranges: tuple  # For each argument. A number stands for itself.
    exact: object = None  # By default, mpmath's function of the same name.


def norm(*x):
    return mp.norm(x)


def cbrt(x):
    return mp.sign(x) * mp.cbrt(abs(x))


UNIT, WIDE, POSITIVE, ANGLE = (-1, 1), (-1e4, 1e4), (0, 1e4), (-math.pi, math.pi)
BESSEL = Absolute(2.2e-6), Absolute(5e-12)

LIBRARY = [
    Case("acos", 2, 2, [UNIT]),
    Case("acosh", 4, 3, [(1, 1e4)]),
    Case("asin", 2, 2, [UNIT]),
    Case("asinh", 3, 3, [WIDE]),
    Case("atan", 2, 2, [WIDE]),
    Case("atan2", 3, 2, [WIDE, WIDE]),
    Case("atanh", 3, 2, [UNIT]),
    Case("cbrt", 1, 1, [WIDE], cbrt),
    Case("cos", 2, 2, [WIDE]),
    Case("cosh", 2, 1, [(-80, 80)]),
    Case("cospi", 1, 2, [WIDE]),
    Case("cyl_bessel_i0", 6, 6, [(-80, 80)], lambda x: mp.besseli(0, x)),
    Case("cyl_bessel_i1", 6, 6, [(-80, 80)], lambda x: mp.besseli(1, x)),
    Case("erf", 2, 2, [(-6, 6)]),
    Case("erfc", 4, 5, [(-4, 9)]),
    Case("erfcinv", 4, 6, [(0, 2)], lambda x: mp.erfinv(1 - x)),
    Case("erfcx", 4, 4, [(-9, 100)], lambda x: mp.exp(x * x) * mp.erfc(x)),
    Case("erfinv", 2, 5, [UNIT]),
    Case("exp", 2, 1, [(-80, 80)]),
    Case("exp10", 2, 1, [(-37, 37)], lambda x: 10**x),
    Case("exp2", 2, 1, [(-120, 120)], lambda x: 2**x),
    Case("expm1", 1, 1, [(-20, 80)]),
    Case("hypot", 3, 2, [WIDE] * 2),
    Case("j0", 9, 7, [(-8, 8)]),
    Case("j0", *BESSEL, [(8, 1e3)]),
    Case("j1", 9, 7, [(-8, 8)]),
    Case("j1", *BESSEL, [(8, 1e3)]),
    Case("jn", *BESSEL, [128, (1, 400)], mp.besselj),
    Case("lgamma", 6, 4, [(-2.26, 1e4)], lambda x: mp.loggamma(x).real),
    Case("log", 1, 1, [POSITIVE]),
    Case("log10", 2, 1, [POSITIVE]),
    Case("log1p", 1, 1, [(-1, 100)]),
    Case("log2", 1, 1, [POSITIVE], lambda x: mp.log(x, 2)),
    Case("norm3d", 3, 2, [WIDE] * 3, norm),
    Case("norm4d", 3, 2, [WIDE] * 4, norm),
    Case("normcdf", 5, 5, [(-12, 6)], mp.ncdf),
    Case("normcdfinv", 5, 8, [(0, 1)], lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1)),
    Case("pow", 4, 2, [(0.01, 100), (-15, 15)], mp.power),
    Case("rcbrt", 1, 1, [WIDE], lambda x: 1 / cbrt(x)),
    Case("rhypot", 2, 1, [WIDE] * 2, lambda *x: 1 / norm(*x)),
    Case("rnorm3d", 2, 1, [WIDE] * 3, lambda *x: 1 / norm(*x)),
    Case("rnorm4d", 2, 1, [WIDE] * 4, lambda *x: 1 / norm(*x)),
    Case("rsqrt", 2, 1, [POSITIVE], lambda x: 1 / mp.sqrt(x)),
    Case("sin", 2, 2, [WIDE]),
    Case("sinh", 3, 2, [(-80, 80)]),
    Case("sinpi", 1, 2, [WIDE]),
    Case("sqrt", 1, 0, [POSITIVE]),
    Case("tan", 4, 2, [WIDE]),
    Case("tanh", 2, 1, [(-20, 20)]),
    Case("tgamma", 5, 10, [(-30, 34)], mp.gamma),
    Case("y0", 9, 7, [(0, 8)], lambda x: mp.bessely(0, x)),
    Case("y0", *BESSEL, [(8, 1e3)], lambda x: mp.bessely(0, x)),
    Case("y1", 9, 7, [(0, 8)], lambda x: mp.bessely(1, x)),
    Case("y1", *BESSEL, [(8, 1e3)], lambda x: mp.bessely(1, x)),
    Case("yn", *BESSEL, [5, (7.5, 1e3)], mp.bessely),
    Case("rcp64h", None, None, [WIDE], lambda x: 1 / x),
]

# Here `exact` is a function of float64 tiles. The bounds of the exponentials grow with the range.
FAST = [
    Case("fast_cosf", Absolute(2**-21.19), None, [ANGLE], libdevice.cos),
    Case("fast_sinf", Absolute(2**-21.41), None, [ANGLE], libdevice.sin),
    Case("fast_expf", 2 + 11, None, [(-10, 10)], libdevice.exp),
    Case("fast_exp10f", 2 + 14, None, [(-5, 5)], libdevice.exp10),
    Case("fast_logf", Absolute(2**-21.41), None, [(0.5, 2)], libdevice.log),
    Case("fast_logf", 3, None, [(2, 1e4)], libdevice.log),
    Case("fast_log2f", Absolute(2**-22), None, [(0.5, 2)], libdevice.log2),
    Case("fast_log2f", 2, None, [(2, 1e4)], libdevice.log2),
    # The guide says 2^-24, but nvcc's own `__log10f` gives the same bits, and is 6.24e-8 off.
    Case("fast_log10f", Absolute(6.25e-8), None, [(0.5, 2)], libdevice.log10),
    Case("fast_log10f", 3, None, [(2, 1e4)], libdevice.log10),
    Case("fast_dividef", 2, None, [WIDE] * 2, libdevice.div_rn),
    Case("fast_tanhf", 2, None, [(-20, 20)], libdevice.tanh),
    Case("fast_tanf", None, None, [UNIT], libdevice.tan),
    Case("fast_powf", None, None, [(0.5, 2), UNIT], libdevice.pow),
]

LANGUAGE = [
    *(case for case in LIBRARY if case.name in tl.math.__all__ and case.name != "exp"),
    Case("exp", 2 + 11, 1, [(-10, 10)]),  # In float32 it is the fast one.
    Case("fdiv", 2, 0, [WIDE] * 2),
    Case("div_rn", 0, 0, [WIDE] * 2, mp.fdiv),
    Case("sqrt_rn", 0, 0, [POSITIVE], mp.sqrt),
    Case("fma", 0, 0, [WIDE] * 3, lambda x, y, z: x * y + z),
    Case("abs", 0, 0, [WIDE], abs),
    Case("ceil", 0, 0, [WIDE]),
    Case("floor", 0, 0, [WIDE]),
]
CASES = [(libdevice, case) for case in LIBRARY + FAST] + [(tl, case) for case in LANGUAGE]
TYPES = {"f": "f4", "d": "f8", "i": "i4", "l": "i8", "u": "u4", "U": "u8"}


@tegula.jit
def apply(inputs, out, FUNCTION: tl.constexpr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + i, FUNCTION(*[tl.load(x + i) for x in inputs]))


def run(function, arguments, result, device):
    out, *inputs = (
        torch.from_numpy(x).to(device) for x in (np.zeros(len(arguments[0]), result), *arguments)
    )
    apply[(len(out) // 128,)](tuple(inputs), out, function)
    return out.cpu().numpy()


def sample(case, dtype, count):
    """Half are spread evenly, and half crowd towards the number of least magnitude."""
    random = np.random.default_rng(0)

    def draw(low, high):
        x, least = random.uniform(low, high, count), np.clip(0, low, high)
        x[::2] = least + (x[::2] - least) * 2 ** random.uniform(-20, 0, count // 2)
        return np.clip(x.astype(dtype), *np.nextafter(dtype([low, high]), dtype([high, low])))

    return [draw(*x) if isinstance(x, tuple) else np.full(count, x, np.int32) for x in case.ranges]


def compute_exactly(number, count):
    _, case = CASES[number]
    if case in FAST:
        return None
    mp.mp.prec = 120
    function = case.exact or getattr(mp, case.name)
    arguments = zip(
        *(map(mp.mpf, x.tolist()) for x in sample(case, np.float64, count)), strict=True
    )
    return np.array([float(function(*each)) for each in arguments])


def find_error(actual, exact, bound):
    if isinstance(bound, Absolute):
        return np.abs(actual - exact).max()
    rounded = exact.astype(actual.dtype)
    return (np.abs(actual - rounded) / np.spacing(np.abs(rounded))).max()


def measure(module, case, exact, count, device):
    """The width, error and bound of each overload."""
    function = getattr(module, case.name)
    if exact is not None:
        actual = run(function, sample(case, np.float64, len(exact)), "f8", device)
        yield 64, find_error(actual, exact, case.double), case.double
    if case.name != "rcp64h":
        narrow = sample(case, np.float32, count)
        wide = [x.astype("f8") if x.dtype == "f4" else x for x in narrow]
        exact = run(case.exact if exact is None else function, wide, "f8", device)
        yield 32, find_error(run(function, narrow, "f4", device), exact, case.single), case.single


def find_disagreements(device):
    """Among the overloads that no case covers."""
    random, measured = np.random.default_rng(0), {case.name for case in LIBRARY + FAST}
    rows = [
        (getattr(libdevice, name), x) for name, x, _ in libdevice._rows() if name not in measured
    ]
    for function, signature in [*rows, (tl.umulhi, "uu>u")]:
        arguments = [
            (random.standard_normal(1024) * 10 ** random.uniform(-3, 9, 1024)).astype(TYPES[code])
            if code in "fd"
            else (random.integers(-(2**62), 2**62, 1024) >> np.arange(1024) % 64).astype(
                TYPES[code]
            )
            for code in signature[:-2]
        ]
        results = [run(function, arguments, TYPES[signature[-1]], x) for x in (device, "cpu")]
        if not np.array_equal(*results, equal_nan=True):
            yield f"{function.__name__}({signature})"


def main(device="cuda"):
    few, many = (2**11, 2**19) if device == "cuda" else (2**7, 2**10)
    with multiprocessing.get_context("fork").Pool() as pool:
        references = pool.starmap(compute_exactly, [(i, few) for i in range(len(CASES))], 1)
    faults = []
    for (module, case), exact in zip(CASES, references, strict=True):
        name, cells = "tl." * (module is tl) + case.name, []
        for width, error, bound in measure(module, case, exact, many, device):
            cells.append(f"{error:.2g}/{'none' if bound is None else format(bound, '.2g')}")
            if bound is not None and not error <= bound:
                faults.append(f"{name} in float{width}")
        print(name, *cells[::-1], end=", ")
    print(f"\nover their bounds: {', '.join(faults) or 'none'}", flush=True)
    if device != "cpu":
        faults += (unlike := list(find_disagreements(device)))
        print(f"unlike the simulator: {', '.join(unlike) or 'none'}")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
