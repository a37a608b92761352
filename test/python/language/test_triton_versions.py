"""What Triton added after 3.6, the types that it changed, and the protocol of its built-ins."""

import collections

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, compute, integers, launch, normal, trace

Pair = collections.namedtuple("Pair", ["first", "second"])


def test_squeeze_and_unsqueeze():
    x = integers((3, 1, 4))

    def results(x):
        return tl.squeeze(x, 1), x.squeeze(-2), tl.unsqueeze(x, -1), x.unsqueeze(0)

    assert_same(compute(results, x), (x[:, 0], x[:, 0], x[..., None], x[None]))


def test_new_keywords():
    x = integers((2, 8), 1, 9, torch.float16)
    products, quotients, one, square = compute(
        lambda x: (
            x.cumprod(1, dtype=tl.float64),
            tl.fdiv(x.to(tl.float32), 4.0, approx=True),
            tl.to_tensor(1),
            tl.dot(x, x.T, out_dtype=None),
        ),
        x,
    )
    assert_same((products, one), (x.double().cumprod(1), torch.tensor(1).int()))
    assert_same((quotients, square), (x.float() / 4, x.float() @ x.float().T))
    assert tl.pointer_type(tl.int32, "global") is tl.pi32_t


@pytest.mark.parametrize(("length", "k"), [(16, 4), (16, 1), (20, 3), (8, 8)])
def test_the_smallest_elements(length, k):
    x = normal((2, length))
    assert_same(compute(lambda x: tl.topk(x, k, descending=False), x), x.sort().values[:, :k])


def test_the_private_helpers_that_libraries_import():
    x, core, standard = normal((8,)), tl.core, tl.standard

    def results(x):
        pairs = x, tl.arange(0, 8)
        return (
            tl.reduce(pairs, 0, standard._argmin_combine_tie_break_left)[1],
            tl.reduce(x, 0, standard._elementwise_max),
            standard.sort_impl(x, 2),
        )

    assert_same(compute(results, x), (x.argmin().int(), x.max(), x.sort().values[:2]))
    assert core._unwrap_shape(core._unwrap_iterable([(tl.constexpr(2), 4)])) == [2, 4]
    assert (core.validate_block_shape([2, 4]), core.get_primitive_bitwidth("bf16")) == (8, 16)
    assert core.is_negative_zero(-0.0) and not core.is_negative_zero(0.0)


@tegula.jit
def walrus(x, n):
    squares = (y := x + 1) * y
    sizes = [last := k * 2 for k in (1, 2)]
    steps, half = 0, n
    while (half := half // 2) > 0:
        steps += half
    return squares, y, last + len(sizes), steps, half


def test_assignment_expressions():
    x = integers((8,))
    actual = compute(walrus, x, torch.tensor(20).int())
    assert_same(actual, ((x + 1) ** 2, x + 1, *torch.tensor([6, 18, 0]).int()))


@tegula.jit
def declared(x):
    N: tl.constexpr
    TYPE: tl.constexpr
    N, TYPE, n = -7, tl.int64, -7
    return x.to(TYPE) + N // 2, n // 2


def test_a_bare_annotation_keeps_the_next_value_constant():
    x = integers((4,))
    assert_same(compute(declared, x), (x.long() - 4, torch.tensor(-3).int()))


@tegula.jit
def types_of_values(x, N: tl.constexpr, TYPE: tl.constexpr):
    tl.static_assert(N.type == tl.constexpr_type(3) and TYPE.type.value is tl.int8)
    tl.static_assert(N.value == 3 and getattr(N, "type", None) is None)
    pair = Pair(x, N)
    tl.static_assert(isinstance(pair.type, tl.tuple_type) and pair.type.fields[1] == "second")
    tl.static_assert(pair.type[0] == x.type and len(pair.values) == 2)
    return tl.tuple([1, x], pair.type).second


def test_constants_and_tuples_have_types():
    x = integers((4,))
    assert_same(compute(types_of_values, x, N=3, TYPE=tl.int8), x)


@tegula.jit
def halve_if_even(n):
    if n % 2 == 0:
        return n // 2, tl.full((2,), 1.5, tl.float32)


@pytest.mark.parametrize(("n", "half", "tile"), [(14, 7, 1.5), (15, 0, 0.0)])
def test_a_helper_that_returns_on_one_path_gives_zero_on_the_other(n, half, tile):
    actual = compute(halve_if_even, torch.tensor(n))
    assert_same(actual, (torch.tensor(half), torch.full((2,), tile)))


@tegula.jit
def twice(n):
    return 2 * n


@tegula.jit
def with_returned_constants(x):
    return tl.sum(x) + tl.arange(0, twice(2) * tl.cdiv(3, 2))


@tegula.jit
def with_narrow_results(x, y):
    """None of these is valid with the types of 3.6."""
    best = x
    for _ in range(2):
        best = tl.clamp(tl.maximum(best, y), -1.0, 1)
    tl.static_assert(tl.fma(x, 2.0, y).dtype == x.dtype and x.cumsum(1).dtype == x.dtype)
    tl.static_assert(
        tl.fdiv(x, y).dtype == tl.float32 and x.to(tl.int8).cumprod().dtype == tl.int32
    )
    return tl.dot(tl.maximum(x, 0.0), y), best, tl.full((), 0.1, x.dtype) == 0.1


def test_a_kernel_that_needs_the_types_of_3_9_gets_them():
    x, y = (integers((16, 16), -3, 3, torch.bfloat16, seed) for seed in (1, 2))
    assert_same(compute(with_returned_constants, x), x.sum().float() + torch.arange(8))
    expected = x.relu().float() @ y.float(), x.maximum(y).clamp(-1, 1), torch.tensor(True)
    assert_same(compute(with_narrow_results, x, y), expected)


def test_any_other_kernel_has_those_of_3_6():
    @tegula.jit
    def results(x):
        return tl.maximum(x, 0.0), x.cumsum(0), x * twice(0.5)

    assert {x.dtype for x in trace(results, normal((4,), torch.bfloat16))} == {tl.float32}


def test_the_error_is_that_of_the_types_that_lead_furthest():
    @tegula.jit
    def kernel(x):
        y = tl.dot(tl.maximum(x, 0.0), x)
        return y.summ()

    with pytest.raises(tegula.CompilationError, match="no attribute `summ`"):
        trace(kernel, normal((16, 16), torch.float16))


@tl.core.must_use_result("it returns a new tile")
@tegula.jit
def doubled(x):
    return 2 * x


def test_a_result_that_must_be_used():
    @tegula.jit
    def careless(x):
        doubled(x)

    x = integers((4,))
    assert_same(compute(doubled, x), 2 * x)
    with pytest.raises(tegula.CompilationError, match=r"(?s)`doubled` is not used.*a new tile"):
        trace(careless, x)


@tl.core.extern
def scale_by_threads(x, shift, _semantic=None):
    options = _semantic.builder.options
    factor = _semantic.to_tensor(options.num_warps << shift.value)
    return x.__mul__(factor, _semantic=_semantic).to(tl.int64, _semantic=_semantic)


@tl.core.builtin
def stop(message, *, _semantic):
    _semantic.builder.create_assert(_semantic.to_tensor(False).handle, message.value)


def test_a_librarys_builtin_gets_marked_constants_and_a_semantic():
    @tegula.jit
    def scaled(x):
        return scale_by_threads(x, 1)

    x = integers((4,))
    assert_same(compute(scaled, x, num_warps=2), 4 * x.long())
    assert tl.core.is_builtin(stop) and tl.core.is_builtin(tl.exp)


@pytest.mark.skipif(DEVICE != "cpu", reason="a failed assertion ends a GPU's context")
def test_a_librarys_builtin_can_stop_a_launch():
    @tegula.jit
    def check(n):
        if n < 0:
            stop("it is negative")

    check[(1,)](5)
    with pytest.raises(tegula.SimulationError, match="it is negative"):
        check[(1,)](-5)


def test_tritons_ir_is_refused_with_a_reason():
    splat = tl.core.builtin(lambda x, _semantic=None: _semantic.splat(x, [4]))

    @tegula.jit
    def kernel(x):
        return splat(x)

    with pytest.raises(tegula.CompilationError, match="splat`: it works on Triton's IR"):
        trace(kernel, integers(()))


def test_a_refused_name_says_why_however_it_is_asked_for():
    assert not hasattr(tl.core, "base_value")
    with pytest.raises(AttributeError, match="written with `aggregate`"):
        tl.core.base_value  # noqa: B018
    with pytest.raises(ImportError, match="written with `aggregate`"):
        from tegula.language.core import base_value  # noqa: F401


def test_with_enters_and_leaves_while_compiling():
    events = []

    class Scope:
        def __init__(self, name, _semantic=None):
            self.name = name.value

        def __enter__(self):
            events.append(self.name)
            return 3

        def __exit__(self, *error):
            events.append(f"/{self.name}")

    @tegula.jit
    def kernel(x):
        with Scope("a") as n, Scope("b"):
            tl.store(x, n)

    assert launch(kernel, (1,), torch.tensor([0]))[0].item() == 3
    assert events == ["a", "b", "/b", "/a"]


def test_the_surplus_arguments_of_a_kernel_are_one_tuple():
    @tegula.jit
    def kernel(out, *terms, GAIN: tl.constexpr = 2):
        tl.store(out, GAIN * sum(terms))

    assert launch(kernel, (1,), torch.tensor([0]), 3, 1, 4)[0].item() == 16
    assert launch(kernel, (1,), torch.tensor([7]), GAIN=5)[0].item() == 0


def test_a_replaced_source_reaches_the_kernels_that_inlined_it():
    @tegula.jit
    def helper():
        return 111

    @tegula.jit
    def kernel(out):
        tl.store(out, helper())

    assert launch(kernel, (1,), torch.tensor([0]))[0].item() == 111
    helper._unsafe_update_src(helper.src.replace("111", "222"))
    assert launch(kernel, (1,), torch.tensor([0]))[0].item() == 222
    helper._unsafe_update_src(helper.src.replace("222", "missing"))
    with pytest.raises(tegula.CompilationError, match="return missing"):
        launch(kernel, (1,), torch.tensor([0]))


TABLE = {"a": 4}


def test_a_variable_allows_any_global(monkeypatch):
    @tegula.jit
    def kernel(out):
        tl.store(out, TABLE["a"])

    monkeypatch.setenv("TRITON_ALLOW_NON_CONSTEXPR_GLOBALS", "1")
    for size in (4, 5):
        monkeypatch.setitem(TABLE, "a", size)
        assert launch(kernel, (1,), torch.tensor([0]))[0].item() == size


@tegula.jit
def extremes(table, rows, low, high):
    i = tl.arange(0, 32)
    view = tl.make_tensor_descriptor(table, [3, 24], [24, 1], [2, 32])
    view.atomic_max([0, 0], tl.load(rows + tl.program_id(0) * 32 + i)[None, :])
    view.atomic_min([2, 0], tl.load(rows + tl.program_id(0) * 32 + i)[None, :])
    tl.atomic_min(low + i % 2, tl.load(rows + tl.program_id(0) * 32 + i), mask=i < 30)
    if tl.program_id(0) == 0:
        tl.store(high + 1, tl.atomic_max(high, 7.0))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_atomic_extremes_of_16_bit_floats(dtype):
    table, rows = normal((3, 24), dtype), normal((5, 32), dtype, seed=1)
    low, high = torch.zeros(2, dtype=dtype), torch.tensor([-3, 0], dtype=dtype)
    actual, _, low, high = launch(extremes, (5,), table, rows, low, high)
    assert_same(actual[:2], table[:2].maximum(rows[:, :24].amax(0)))
    assert_same(actual[2], table[2].minimum(rows[:, :24].amin(0)))
    assert_same(low, rows[:, :30].reshape(-1, 2).amin(0))
    assert high.tolist() == [7, -3]


def test_a_descriptor_rounds_to_tf32_if_asked():
    x = torch.tensor([1 + 2**-11, 1 + 3 * 2**-11, -1 - 2**-11 - 2**-20, 3.4028e38, float("nan")])

    def rounded(table):
        return tl.tensor_descriptor(table, (5,), (1,), (5,), rounds_to_tf32=True).load([0])

    @tegula.jit
    def kernel(table, ROUND: tl.constexpr):
        tl.store(table + tl.arange(0, 5), ROUND(table))

    (actual,) = launch(kernel, (1,), x, tl.core.builtin(rounded))
    assert_same(actual, torch.tensor([1, 1 + 2**-9, -1 - 2**-10, float("inf"), float("nan")]))


@pytest.mark.usefixtures("nvidia")
def test_the_conversions_of_cuda():
    cuda, x = tl.extra.cuda, torch.tensor([0.5, -1.25], dtype=torch.float16)

    def there_and_back(x):
        narrow = cuda.convert_custom_float8_sm80(x, tl.float8e4b15)
        return cuda.convert_custom_float8_sm70(narrow, tl.float16)

    assert_same(compute(there_and_back, x), x)


@pytest.mark.skipif(DEVICE != "cpu", reason="it compiles for chips that are not there")
@pytest.mark.parametrize(("target", "threads"), [("gfx942", 256), ("gfx1100", 128)])
def test_the_functions_of_hip(target, threads, monkeypatch):
    @tegula.jit
    def kernel(out):
        tl.static_assert(tl.extra.hip.num_threads() == threads and tl.extra.hip.num_warps() == 4)
        tl.store(out, tl.extra.hip.smid())

    monkeypatch.setenv("TEGULA_TARGET", target)
    assert "s_getreg_b32" in kernel.warmup(tl.int32, grid=(1,)).asm["amdgcn"]
