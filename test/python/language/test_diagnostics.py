"""A mistake in a kernel gives its line, its cause and a way out."""

import importlib.util
import textwrap
import traceback

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, launch

PRELUDE = """\
import tegula
import tegula.language as tl

TABLE = {}

def plain(x):
    return x

@tegula.jit
def forever(x):
    return forever(x)

@tegula.jit
def sometimes(n):
    if n > 0:
        return n

@tegula.jit
def kernel(p, n, c: tl.const):
    i = tl.arange(0, 16)
    x = tl.load(p + i)
    m = x[:, None] * x
"""


@pytest.fixture
def refusal(tmp_path):
    """Launches the kernel above with more statements, and returns its error."""

    def run(body):
        path = tmp_path / "mistake.py"
        path.write_text(PRELUDE + textwrap.indent(body, "    ") + "\n")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        with pytest.raises(tegula.CompilationError) as caught:
            launch(module.kernel, (1,), torch.zeros(16), 5, torch.zeros(1))
        return caught.value

    return run


# The mistake is on the last line.
MISTAKES = {
    "y = z": "`z` is not defined",
    "tl.laod(p)": "did you mean `load`?",
    "tl.tanh(x)": "did you mean `tl.extra.libdevice.tanh`?",
    "x.summ()": "a run-time fp32[16] has no attribute `summ`",
    "TABLE[1]": "cannot read the global `TABLE`",
    "plain(x)": "decorate it with @tegula.jit",
    "sometimes()": "needs an argument for `n`",
    "tl.load(p, maks=i < n)": "unexpected keyword argument 'maks'",
    "sometimes[(1,)](n)": "write `tl.launch(kernel, grid, *args)`",
    "v = tl.make_view(p, (n,))\nfor k in range(n): v = v.slice(0, k, n)": "derive it anew",
    "m[[0, 1]]": "a list cannot index a tile",
    "tl.make_view(p, (2.5,))": "are integers, got 2.5",
    "tl.extern_elementwise('', '', [x], {x.dtype: ('f', x.dtype)}, True)": "a tuple of types",
    "1 // 0": "ZeroDivisionError",
    "import os": "cannot use Python's `Import` syntax",
    "raise ValueError('no such mode')": "no such mode",
    "x[0] = 1": "tiles do not change",
    "a, b = x": "cannot be unpacked",
    "a, b = 1, 2, 3": "cannot unpack 3 values into 2 names",
    "tl.arange(0, n)": "annotate the parameter",
    "tl.arange(4, 4)": "an end above its start, got 4 and 4",
    "tl.arange(2**31, 2**31 + 4)": "does not reach",
    "tl.program_id(3)": "the axes 0, 1 and 2",
    "tl.zeros((4,), 'float32')": "expected a type",
    "x + tl.arange(0, 8)": "the shapes [16] and [8] do not broadcast",
    "x + None": "test an optional argument with `is None`",
    "x // 2": "`//` is not defined for fp32",
    "x ** 2": "use libdevice.pow",
    "i & 0xFFFFFFFF": "4294967295 does not fit int32",
    "i // i.to(tl.uint32)": "only one of them is signed",
    "i + 2**64": "does not fit 64 bits",
    "p + x": "a pointer moves by an integer",
    "p * 2": "an array arrives as a pointer",
    "i < p": "cannot compare a number with a run-time pointer<fp32>",
    "p > 0": "an array arrives as a pointer",
    "p[i]": "cannot index a run-time pointer<fp32>",
    "p + p": "cannot move a pointer by",
    "p.stride(0)": "pass its sizes as Python numbers",
    "tl.exp(p)": "an array arrives as a pointer",
    "tl.arange(0, p)": "an array arrives as a pointer",
    "for k in range(p): pass": "an array arrives as a pointer",
    "tl.where(i < n, p, p.to(tl.pointer_type(tl.int8)))": "have no common type",
    "tl.arange(0, 16 / 2)": "must be an integer, got 8.0",
    "b = 128.0\ntl.zeros((b,), tl.int8)": "divide with `//`",
    "i < n & i > 0": "`&` binds more tightly than a comparison",
    "(i == 1 | i == 2).to(tl.int8)": "put each comparison in parentheses",
    "~x": "`~` is not defined for fp32",
    "x.half()": "write `x.to(tl.float16)`",
    "tl.ones((4,), tl.int8)": "write `tl.full(shape, 1, dtype)`",
    "tl.libdevice.tanh(x)": "did you mean `tl.extra.libdevice`?",
    "[].append(x)": "write `items += [x]`",
    "x.sum(dim=0)": "its parameters are input, axis, keep_dims, dtype",
    "tl.arange(16)": "missing a required argument: 'end'",
    "tl.max(x, 0.0)": "compare two values with tl.maximum",
    "x.reshape(-1, 4)": "no extent is inferred",
    "x.numel()": "leave out the parentheses",
    "tl.int64(n)": "convert with `x.to(type)`",
    "p.to(tl.float32)": "tl.load reads what they point to",
    "x.to(tl.int16, bitcast=True)": "cannot read the 32 bits of fp32 as the 16 of int16",
    "x.to(tl.float64, 'rtz')": "is for narrowing floats",
    "tl.exp(i)": "tl.exp needs floats, got int32",
    "tl.extra.libdevice.tanh(x.to(tl.float16))": "it takes (fp32) or (fp64)",
    "tl.inline_asm_elementwise('', '=r', [i], tl.int32, True, 1)": "name 1 and 0",
    "x.reshape(3, 5)": "they have 16 and 15 elements",
    "m.permute(0, 0)": "must name each of the axes [0, 1] once",
    "x.T": "a transpose needs two axes",
    "x[16]": "the index 16 is outside axis 0 of [16]",
    "x[4:4]": "at least one element",
    "x[:n]": "a slice's bound must be an integer that is known",
    "m.squeeze(0)": "needs an extent of 1",
    "tl.fdiv(x, x, True, True)": "not both",
    "y = (z := x) if n > 0 else x": "write an `if` statement",
    "x.dtype.mangle()": "Tegula does not provide Triton's `mangle`",
    "tl.split(x)": "a last extent of 2",
    "tl.join(x, i)": "cannot put fp32 and int32 in one tile",
    "tl.sum(x, 1)": "no axis 1 in a tile of rank 1",
    "tl.reduce(i, 0, lambda a, b: a / b)": "must return the types that it takes, int32, got fp32",
    "tl.topk(x, 17)": "the largest 17 of 16",
    "tl.dot(m, x)": "cannot multiply the shapes [16, 16] and [16]",
    "tl.dot(m, m.to(tl.float16))": "operands of one type",
    "tl.dot(m, m, m.to(tl.float16))": "must be fp32[16, 16], got fp16[16, 16]",
    "tl.dot(m, m, input_precision='fast')": "use one of 'tf32', 'ieee'",
    "tl.load(n)": "expected a pointer, got a run-time int32",
    "tl.load(p + i, mask=i)": "a mask has the type int1",
    "tl.load(p, cache_modifier='.wb')": "use one of '.ca', '.cg', '.cv'",
    "tl.store(p, x)": "cannot broadcast the shape [16] to []",
    "tl.store(c, 1)": "cannot write through a const pointer",
    "tl.atomic_or(p, 1)": "needs integers, got fp32",
    "tl.atomic_load(p, sem='release')": "use one of 'acquire', 'relaxed'",
    "tl.atomic_store(p, 1, sem='acq_rel')": "use one of 'release', 'relaxed'",
    "tl.atomic_store(c, 1)": "cannot write through a const pointer",
    "tl.atomic_poll(p, 1)": "needs integers, got fp32",
    "tl.atomic_poll(p.to(tl.pi32_t), 1, timeout_ns=-1)": "not negative, got -1",
    "tl.multiple_of(m, 4)": "a positive number per axis",
    "tl.make_block_ptr(p, (4, 4), (1,), (0, 0), (4, 4), (1, 0))": "`strides` needs 2",
    "tl.static_assert(n > 0)": "use tl.device_assert",
    "if x > 0: pass": "choose per element with tl.where",
    "for k in range(0, n / 2): pass": "bounds are scalar integers",
    "for k in range(0, n, 0): pass": "step cannot be zero",
    "y = x if n > 0 else 0": "one side of this choice is a run-time fp32[16]",
    "if n > 0: y = 1\ny + 1": "`y` is set in only one branch",
    "if n > 0: x = i\nx + 1": "`x` is a run-time int32[16] after one branch",
    "for k in range(n): y = 1\ny + 1": "first set inside a loop",
    "for k in range(n): pass\nk + 1": "a loop that has ended",
    "y = 0\nfor k in range(n): y += x": "`y` is a run-time int32 before the loop",
    "tl.zeros((2048, 1024), tl.int8)": f"at most {tl.TRITON_MAX_TENSOR_NUMEL} elements",
    "tl.zeros((1,) * 25, tl.int8)": "1 to 24 axes",
    "for k in tl.static_range(10**9): pass": "unrolls to more than",
    "[k for k in range(10**9)]": "unrolls to more than",
    "for k in tl.static_range(10**9): x += 1": "unrolls to more than",
    "x" + " + x" * 900: "nest too deeply",
}


@pytest.mark.parametrize("body", MISTAKES, ids=lambda body: body[:40])
def test_mistakes(refusal, body):
    error = refusal(body)
    assert MISTAKES[body] in str(error)
    assert error.stack[0].line == len((PRELUDE + body).splitlines())


@tegula.jit
def near_misses(p, q, out):
    i = tl.arange(0, 4)
    digits = 0
    for k in reversed(range(1, 4)):
        digits = 10 * digits + k
    tl.store(out + i, (0 < (i & 3) < 3) + 2 * (p != 0) + 4 * (p + i < q + 2) + 1000 * digits)


def test_what_only_looks_like_a_mistake_is_accepted():
    x = torch.zeros(4, device=DEVICE)
    out = torch.zeros(4, dtype=torch.int32, device=DEVICE)
    near_misses[(1,)](x, x, out)
    assert out.tolist() == [321006, 321007, 321003, 321002]


def test_limits_on_nesting(refusal):
    assert "calls nest more than 32 deep" in str(refusal("forever(x)"))
    exits = "".join(f"if n == {k}: return\n" for k in range(70))
    assert "nests more than 64 deep" in str(refusal(exits))


@pytest.mark.parametrize(
    "body",
    [
        "j = tl.arange(0, 2**20)\ntl.store(p + j, tl.sort(tl.load(p + j)))",
        "y = tl.zeros((1024, 1024), tl.float32) + n\n"
        "tl.store(p, tl.sum(tl.dot(y, y, input_precision='ieee')))",
    ],
)
@pytest.mark.usefixtures("nvidia")
def test_the_limit_on_a_threads_code(refusal, body):
    error = refusal(body)
    assert "each thread would compute more than 2097152 values" in str(error)
    assert error.stack[0].line == len((PRELUDE + body).splitlines())


@tegula.jit
def inner(BLOCK):
    tl.static_assert(BLOCK >= 16, "too small")


@tegula.jit
def outer(x, BLOCK: tl.constexpr):
    inner(BLOCK // 2)


def test_an_error_shows_each_inlined_call_and_none_of_our_frames():
    with pytest.raises(tegula.CompileTimeAssertionFailure) as caught:
        launch(outer, (1,), torch.zeros(1), 16)
    first, second = (function.fn.__code__.co_firstlineno + 2 for function in (inner, outer))
    assert str(caught.value).splitlines() == [
        f"{__file__}:{first}:5: error: a static assertion fails: too small",
        f'{first:5} |     tl.static_assert(BLOCK >= 16, "too small")',
        "      |     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^",
        f"{__file__}:{second}:5: note: called from here",
        f"{second:5} |     inner(BLOCK // 2)",
        "      |     ^^^^^^^^^^^^^^^^^",
        "note: this launch sets BLOCK=16",
    ]
    assert "_frontend" not in "".join(traceback.format_exception(caught.value))


def test_a_function_without_source():
    scope = {}
    exec("def kernel(x): pass", scope)
    with pytest.raises(tegula.CompilationError, match="Python has no source for `kernel`"):
        launch(tegula.jit(scope["kernel"]), (1,), torch.zeros(1))


def test_the_language_outside_a_kernel():
    with pytest.raises(tegula.CompilationError, match="only inside a kernel"):
        tl.arange(0, 4)


@tegula.jit
def shuffle(x):
    i = tl.arange(0, 2**16)
    tile = tl.load(x + i)
    tl.store(x + i, tl.gather(tile, tl.load(x + i).to(tl.int32), 0))


def test_too_little_shared_memory_names_the_sizes_and_the_line():
    with pytest.raises(tegula.OutOfResources, match=r"(?s)needs \d+.*limit is \d+.*tl\.gather"):
        shuffle.warmup(tl.float64, grid=(1,))
