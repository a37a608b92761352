"""Calls, compile-time values, tuples, and the source that a kernel is read from."""

import collections
import importlib.util
import linecache
import math

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import assert_same, compute, integers, launch, trace

Affine = collections.namedtuple("Affine", ["scale", "shift"])
GAIN = tl.constexpr(3)
SIZES = tl.constexpr([2, 4])
exponential = tl.exp2


@tegula.jit(noinline=True)
def affine(x, scale=2, *, shift=0):
    return x * scale + shift


@tegula.jit
def total(*terms):
    return terms[0] if len(terms) == 1 else terms[0] + total(*terms[1:])


@tegula.jit
def twice(f, x):
    return f(f(x))


@tegula.jit
def calls(x):
    return affine(x), affine(x, shift=x, scale=GAIN), total(x, 1, x), twice(affine, x)


def test_defaults_keywords_recursion_and_functions_as_arguments():
    x = integers((8,))
    assert_same(compute(calls, x), (2 * x, 4 * x, 2 * x + 1, 4 * x))


@tegula.constexpr_function
def widest(*dtypes):
    return max(dtypes, key=lambda dtype: dtype.primitive_bitwidth)


@tegula.jit
def compile_time_values(x, MODE: tl.constexpr):
    N: tl.constexpr = tegula.next_power_of_2(min(GAIN.value, 9) * SIZES[1])
    tl.static_assert(N == 16 and tegula.cdiv(N, 5) == 4 and tl.standard._log2(N) == 4)
    tl.static_assert(f"{MODE}:{N:03}" == "fast:016" and MODE in ("fast", "slow"))
    tl.static_assert(isinstance(N, tl.constexpr) and not isinstance(x, tl.constexpr))
    tl.static_assert(isinstance(x, tl.tensor) and isinstance(SIZES, tl.tuple))
    tl.static_assert(hasattr(tl, "gather") and x.dtype.is_int() and x.numel == 8)
    if MODE == "slow" or getattr(x, "shape")[0] != 8:  # noqa: B009
        raise ValueError(this_branch_is_never_read)  # noqa: F821
    missing = None
    if missing is not None and missing.shape:
        x = missing
    return exponential(x.to(widest(tl.float16, tl.float32)) * 0) * math.sqrt(N)


def test_compile_time_values():
    assert_same(compute(compile_time_values, integers((8,)), MODE="fast"), torch.full((8,), 4.0))


@tegula.jit
def combine_arguments(pointers, map, sizes, out):
    i = tl.arange(0, 8)
    rows = [tl.load(pointer + i, mask=i < sizes[k]) for k, pointer in enumerate(pointers)]
    rows[0] = rows[0] * map.scale + map.shift
    again = Affine(shift=rows[0], scale=rows[1])
    first, (second, third) = again.scale, (again[1], len(rows + rows))
    tl.store(out + i, first + second + third)


def test_tuples_and_named_tuples():
    x, y, i = integers((8,)), integers((8,), seed=1), torch.arange(8)
    out = torch.zeros(8, dtype=torch.int32)

    @tegula.jit
    def kernel(x, y, map, sizes, out):
        combine_arguments((x, y), map, sizes, out)

    *_, out = launch(kernel, (1,), x, y, Affine(3, 7), (5, 1), out)
    assert_same(out, x * (i < 5) * 3 + 7 + y * (i < 1) + 4)


@tegula.jit
def typed_parameters(out, a: tl.int64, b: float, c: "tl.int16", d, e: tl.const, f=1):
    tl.static_assert(a.dtype == tl.int64 and b.dtype == tl.float32 and c.dtype == tl.int16)
    tl.static_assert(d.dtype == tl.int1 and e.dtype.is_const())
    tl.store(out, (a << 40) + b.to(tl.int64) + c + d + tl.load(e) + f.to(tl.int64))


def test_annotations_choose_types():
    out, _ = launch(typed_parameters, (1,), torch.tensor([0]), 1, 2, 3, True, torch.tensor([10]))
    assert out.item() == 2**40 + 17


def test_a_library_may_define_its_own_builtin():
    def lowest_bits(count, *, _semantic):
        return tl.constexpr(2**count.value - 1)

    lowest_bits.__triton_builtin__ = True

    @tegula.jit
    def masked(x):
        return x & lowest_bits(3)

    x = integers((8,))
    assert_same(compute(masked, x), x & 7)


def test_the_target_is_a_compile_time_value():
    info = tl.target_info

    def questions():
        versions = info.cuda_capability_geq(9), info.cuda_capability_geq(9, 1)
        return info.is_cuda(), info.is_hip(), *versions, info.current_target().warp_size

    assert [x._literal for x in trace(questions)] == [True, False, True, False, 32]


SOURCE = """\
import tegula
import tegula.language as tl

class Holder:
    @staticmethod
    @tegula.jit(
        do_not_specialize=["größe"],
    )
    def zählen(out, größe):  # Zählt 🙂
        '''A docstring
that leaves the indentation.'''
# A comment that does too.
        tl.store(out, größe + \\
  1)
"""


@pytest.mark.parametrize(
    "data",
    [
        SOURCE.encode(),
        SOURCE.replace("\n", "\r\n").encode(),
        SOURCE.replace("    ", "\t").encode(),
        SOURCE.encode("utf-8-sig"),
        f"# coding: latin-1\n{SOURCE}".encode("latin-1", "ignore"),
        SOURCE.replace("\nclass", "\f\nclass").rstrip().encode(),
    ],
    ids=["plain", "crlf", "tabs", "byte-order mark", "coding line", "form feed"],
)
def test_source_as_people_save_it(tmp_path, data):
    path = tmp_path / "a \"quoted\" 100% 'name' ü.py"
    path.write_bytes(data)
    spec = importlib.util.spec_from_file_location("saved", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert launch(module.Holder.zählen, (1,), torch.tensor([0]), 41)[0].item() == 42


def test_a_notebooks_cell_is_found_in_the_line_cache(monkeypatch):
    for number, cell in enumerate([SOURCE, SOURCE.replace("  1)", "  2)")], 1):
        name, scope = f"/no such folder/ipykernel_1/{number}.py", {"__name__": "__main__"}
        monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
        exec(compile(cell, name, "exec"), scope)
        assert launch(scope["Holder"].zählen, (1,), torch.tensor([0]), 41)[0].item() == 41 + number


@tegula.jit
def make_adder(n):
    add = lambda v: v + n  # noqa: E731
    n += 1
    return add


@tegula.jit
def lambdas(x):
    scale = 2
    late, early = lambda v: v * scale, lambda v, by=scale: v * by
    scale = 3
    last = [lambda: i for i in (1, 2)]  # noqa: B023
    curried = lambda a: lambda b: a - b  # noqa: E731
    total = x
    for _ in range(3):
        total += late(1)
        scale += 1
    return (
        twice(late, x),
        early(x),
        early(x, by=5),
        last[0](),
        curried(9)(x),
        make_adder(x)(1),
        total,
    )


def test_a_lambda_reads_its_variables_when_called():
    x = integers((8,))
    expected = 36 * x, 2 * x, 5 * x, torch.tensor(2).int(), 9 - x, x + 2, x + 12
    assert_same(compute(lambdas, x), expected)


@tegula.jit
def leave_early(n):
    get = lambda: n  # noqa: E731
    if n > 0:
        return get
    n = -n
    return get


def test_a_lambda_cannot_read_what_depends_on_the_way_out():
    @tegula.jit
    def caller(n):
        return leave_early(n)()

    with pytest.raises(tegula.CompilationError, match="`n` depends on where the function"):
        compute(caller, integers(()))
