"""Runs the operators and casts on each pair of types under Tegula and under Triton, on a GPU.

It lists each result whose type or bits differ, and exits 1 if there is one.
"""

import importlib
import itertools
import sys
import types

import torch

SIZE = 256
INTEGERS = [torch.bool] + [getattr(torch, f"{u}int{n}") for u in ("", "u") for n in (8, 16, 32, 64)]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
BYTE_FLOATS = [torch.float8_e4m3fn, torch.float8_e5m2]
NUMBERS = [True, 3, 0.1]
RESULTS = """cast + - * < <= == != maximum minimum where / % // & | ^ << >> negative abs""".split()

tl = None  # Each compiler gets a copy of these globals, with its own.


def record(out, SLOT: "tl.constexpr", value):
    """Stores a result's bits, followed by a number that stands for its type."""
    WIDTH: tl.constexpr = value.dtype.primitive_bitwidth
    out += SLOT * 257
    if value.dtype.is_floating():
        tl.store(out + 256, 1000 * value.dtype.fp_mantissa_width + WIDTH)
        bits = value.to(tl.core.get_int_dtype(WIDTH, True), bitcast=True).to(tl.int64)
        if WIDTH > 8:
            bits = tl.where(value == value, bits, -1)
    else:
        tl.store(out + 256, -WIDTH if value.dtype.is_int_signed() else WIDTH)
        bits = value.to(tl.int64)
    tl.store(out + tl.arange(0, 256), bits)


def operate(out, x, y, small, HAS_FLOAT: "tl.constexpr", DIVIDES: "tl.constexpr"):
    record(out, 1, x + y)
    record(out, 2, x - y)
    record(out, 3, x * y)
    record(out, 4, x < y)
    record(out, 5, x <= y)
    record(out, 6, x == y)
    record(out, 7, x != y)
    record(out, 8, tl.maximum(x, y))
    record(out, 9, tl.minimum(x, y))
    record(out, 10, tl.where(tl.arange(0, 256) % 2 == 0, x, y))
    if DIVIDES:
        record(out, 11, x / small)
        record(out, 12, x % small)
    if not HAS_FLOAT:
        if DIVIDES:
            record(out, 13, x // small)
        record(out, 14, x & y)
        record(out, 15, x | y)
        record(out, 16, x ^ y)
        if x.dtype != tl.int1:
            record(out, 17, x << small)
            record(out, 18, x >> small)
    record(out, 19, -x)
    record(out, 20, tl.abs(x))


def on_tensors(out, xs, ys, smalls, HAS_FLOAT: "tl.constexpr", DIVIDES: "tl.constexpr"):
    i = tl.arange(0, 256)
    x, y, small = tl.load(xs + i), tl.load(ys + i), tl.load(smalls + i)
    record(out, 0, (small if y.dtype.is_floating() and x.dtype.is_int() else y).to(x.dtype))
    if not (x.dtype.is_fp8() or y.dtype.is_fp8()):
        operate(out, x, y, small, HAS_FLOAT, DIVIDES)


def on_number(out, xs, Y: "tl.constexpr", HAS_FLOAT: "tl.constexpr", DIVIDES: "tl.constexpr"):
    operate(out, tl.load(xs + tl.arange(0, 256)), Y, Y, HAS_FLOAT, DIVIDES)


def load_kernels(package):
    scope = {"tl": importlib.import_module(f"{package}.language"), "__name__": __name__}
    for function in (record, operate, on_tensors, on_number):
        copy = types.FunctionType(function.__code__, scope)
        copy.__annotations__ = function.__annotations__
        scope[function.__name__] = importlib.import_module(package).jit(copy)
    return scope


def any_values(dtype):
    if dtype is torch.bool:
        return torch.rand(SIZE) < 0.5
    if not dtype.is_floating_point:
        return torch.randint(256, (SIZE * dtype.itemsize,), dtype=torch.uint8).view(dtype)
    values = torch.randn(SIZE, dtype=torch.float64) * 40
    if dtype not in BYTE_FLOATS:
        values[torch.randperm(SIZE)[:4]] = torch.tensor(
            [0, torch.inf, -torch.inf, torch.nan]
        ).double()
    return values.to(dtype)


def cases():
    """A label, a kernel's name and its arguments after the first."""
    pairs = [*itertools.product(INTEGERS + FLOATS, repeat=2)]
    pairs += [pair for a in FLOATS[:-1] for b in BYTE_FLOATS for pair in ((a, b), (b, a))]
    for a, b in pairs:
        has_float = a.is_floating_point or b.is_floating_point
        small = (torch.rand(SIZE) * 6 + 1).to(b)
        divides = has_float or a.is_signed == b.is_signed
        yield f"{a}, {b}", "on_tensors", (any_values(a), any_values(b), small, has_float, divides)
    for a, number in itertools.product(INTEGERS + FLOATS, NUMBERS):
        has_float = a.is_floating_point or isinstance(number, float)
        yield f"{a}, {number}", "on_number", (any_values(a), number, has_float, a is not torch.bool)


def main():
    compilers = [load_kernels(package) for package in ("tegula", "triton")]

    torch.manual_seed(0)
    compared = differing = 0
    for label, name, arguments in cases():
        arguments = [x.cuda() if isinstance(x, torch.Tensor) else x for x in arguments]
        ours, theirs = torch.zeros(2, len(RESULTS), SIZE + 1, dtype=torch.int64, device="cuda")
        compilers[0][name][(1,)](ours, *arguments)
        try:
            compilers[1][name][(1,)](theirs, *arguments)
        except Exception as error:
            print(f"{label}: Triton fails: {str(error).splitlines()[-1]}")
            continue
        for result, a, b in zip(RESULTS, ours.cpu(), theirs.cpu(), strict=True):
            compared += bool(b[-1])
            if count := int((a != b).sum()):
                differing += 1
                problem = "the type differs" if a[-1] != b[-1] else f"{count} of {SIZE} differ"
                print(f"{label}: {result}: {problem}")
    print(f"{differing} of {compared} results differ")
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())
