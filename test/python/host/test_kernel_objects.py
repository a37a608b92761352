"""What libraries do with kernels and their arguments besides launching them."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch.distributed._functional_collectives import AsyncCollectiveTensor

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor

CONFIGS = [tegula.Config({"WIDTH": 2}), tegula.Config({"WIDTH": 4})]


@tegula.jit
def put(out, value, WIDTH: tl.constexpr):
    tl.store(out + tl.arange(0, WIDTH), value)


@tegula.heuristics({"value": lambda _: 3})
@tegula.autotune(CONFIGS, key=[])
@tegula.jit
def decorated(out, value, WIDTH: tl.constexpr):
    tl.store(out + tl.arange(0, WIDTH), value)


class Holder:
    @staticmethod
    @tegula.jit
    def kernel(out):
        tl.store(out, 1)


@pytest.fixture
def out(device):
    return torch.zeros(8, dtype=torch.int32, device=device)


def test_kernels_pickle_by_reference(out):
    put[(1,)](out, 3, 2), decorated[(1,)](out)
    for kernel in (put, decorated, decorated.fn, decorated.fn.fn, Holder.kernel):
        assert pickle.loads(pickle.dumps(kernel)) is kernel


def test_a_local_kernel_cannot_be_pickled_as_a_local_function_cannot():
    @tegula.jit
    def kernel(out):
        pass

    with pytest.raises((AttributeError, pickle.PicklingError), match="local"):
        pickle.dumps(kernel)


@pytest.mark.parametrize("how", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_tuner_that_has_run_and_has_no_name_is_copied(out, how):
    tuned = tegula.autotune(CONFIGS, key=[])(put)
    tuned[(1,)](out, 3)
    other = how(tuned)
    other[(1,)](out, 4)
    assert other is not tuned and other.base_fn is put.fn and out[0] == 4


@pytest.mark.parametrize("how", [copy.copy, copy.deepcopy])
def test_a_copy_is_a_kernel_of_its_own(out, how):
    put[(1,)](out, 3, 2)
    other = how(put)
    other.debug = True
    other[(1,)](out, 5, 2)
    assert out[0] == 5 and not put.debug


def test_parameters_say_whether_they_are_specialised():
    kernel = tegula.jit(put.fn, do_not_specialize=["value"], do_not_specialize_on_alignment=[0])
    assert [p.do_not_specialize for p in kernel.params] == [False, True, False]
    assert [p.do_not_specialize_on_alignment for p in kernel.params] == [True, False, False]
    assert list(kernel.signature.parameters) == ["out", "value", "WIDTH"]


def _rows(x, y, sizes):
    row, n, total = tl.program_id(0) * 65536, sizes[0], tl.zeros((1024,), tl.float32)
    for j in range(0, n, 1024):
        total += tl.load(x + row + j + tl.arange(0, 1024), mask=j + tl.arange(0, 1024) < n)
    for j in range(0, n, 1024):
        i = j + tl.arange(0, 1024)
        tl.store(y + row + i, tl.load(x + row + i, mask=i < n) / tl.sum(total), mask=i < n)


@pytest.mark.parametrize(
    ("keyword", "sizes"),
    [
        ("do_not_specialize", (1, 17, 100, 1026, 4096)),
        ("do_not_specialize_on_alignment", (1025, 1026, 1028, 4096)),
    ],
)
def test_do_not_specialize_bounds_the_variants(keyword, sizes):
    def count(kernel):
        return len({kernel.warmup(tl.float32, tl.float32, (n,), grid=(4096,)).hash for n in sizes})

    assert count(tegula.jit(_rows, **{keyword: ["sizes"]})) == 1 < count(tegula.jit(_rows))


def test_a_kernel_that_is_not_specialised_has_one_variant_for_all_grids():
    kernel = tegula.jit(_rows, do_not_specialize=["sizes"])
    variants = [kernel.warmup(tl.float32, tl.float32, (100,), grid=(m,)) for m in (1, 4096, 20000)]
    assert len({variant.hash for variant in variants}) == 1


def test_an_array_need_not_be_specialised_on_its_alignment(device):
    kernel = tegula.jit(put.fn, do_not_specialize_on_alignment=["out"])
    out = torch.zeros(1024, dtype=torch.int32, device=device)
    assert len({kernel[(1,)](out[skip:], 3, 512).hash for skip in range(5)}) == 1
    assert out.sum() == 3 * 516


def test_a_subclass_can_time_one_configuration(out):
    class Mine(tegula.runtime.Autotuner):
        def run(self, *args, **kwargs):
            return self._bench(*args, config=self.configs[1], **kwargs)

    def bench(call, quantiles):
        call()
        return [1.0] * len(quantiles)

    assert Mine(put, put.arg_names, CONFIGS, [], do_bench=bench)[(1,)](out, 3) == [1.0] * 3
    assert out.tolist() == [3] * 4 + [0] * 4


def test_the_cache_key_follows_helpers_in_a_closure():
    def build(helper):
        @tegula.jit
        def kernel(out):
            helper(out)

        return kernel

    assert build(put).cache_key == build(put).cache_key != build(Holder.kernel).cache_key


def test_a_reinterpreted_tensor_can_be_copied(out, device):
    wrapped = tegula.reinterpret(out + 5, tl.uint32)
    copies = wrapped.new_empty((8,)), wrapped.clone(), wrapped.cpu(), wrapped.to(device)
    assert {(made.dtype, made.data.shape) for made in copies} == {(tl.uint32, (8,))}
    copies[0].copy_(wrapped)
    assert (tegula.reinterpret(copies[0], torch.int32) == 5).all()


def test_an_object_with_a_data_pointer_runs_where_its_device_is(out):
    class Window:
        dtype, device, untyped_storage = out.dtype, out.device, out.untyped_storage
        data_ptr = out[2:].data_ptr

    put[(1,)](Window(), 9, 2)
    assert out.tolist() == [0, 0, 9, 9, 0, 0, 0, 0]


def test_tensors_without_memory_are_refused_by_name(out):
    put[(1,)](out, 3, 2)  # The next launches have this one's key.
    with torch._subclasses.FakeTensorMode() as mode:
        fake = mode.from_tensor(out)
    attempts = [
        (lambda: put[(1,)](fake, 3, 2), "has no memory"),
        (lambda: put[(1,)](fake[2:], 3, 2), "has no memory"),
        (lambda: put[(1,)](AsyncCollectiveTensor(out), 3, 2), "is a AsyncCollectiveTensor"),
        (lambda: put[(1,)](out.to_sparse(), 3, 2), "has no plain memory"),
        (lambda: torch.vmap(lambda x: put[(1,)](x, 3, 2))(out.view(2, 4)), "has no plain memory"),
        (lambda: torch.func.functionalize(lambda x: put[(1,)](x[2:], 3, 2))(out), "has no memory"),
        (lambda: torch.fx.symbolic_trace(lambda x: put[(1,)](x, 3, 2)), "has no memory"),
    ]
    for attempt, message in attempts:
        with pytest.raises((TypeError, ValueError), match=f"argument `out` {message}"):
            attempt()
    assert put.warmup(fake, 3, 2, grid=(1,)).asm["plan"]


class Logged(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise AssertionError("a launch needs no operator")


def test_subclasses_with_memory_of_their_own_are_taken(out):
    class Marked(torch.Tensor):
        pass

    kinds = [
        torch.nn.Parameter(out, False),
        out.as_subclass(Marked),
        torch.Tensor._make_subclass(Logged, out),
    ]
    for value, tensor in enumerate(kinds * 2, start=2):
        put[(1,)](tensor, value, 2)
        assert out[1] == value


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.float8_e5m2, torch.int64])
def test_the_native_code_reads_a_tensor_as_python_does(device, dtype):
    seen, slots = [], [tegula.runtime._launch.arguments.Slot("x")]
    dispatcher = tegula._native.Dispatcher("f", slots, (), lambda *facts: seen.append(facts))
    whole = torch.empty(6, 10, dtype=dtype, device=device)
    for view in (whole, whole[2:, 3:].T, whole[5, 9], whole[3:3], whole.view(torch.uint8)[1:]):
        dispatcher.launch((1,), view)
        key, _, values, _ = seen.pop()
        array = tegula.runtime._arrays.describe(view)
        assert (values.arguments, values.storages) == ([array.address], [array.storage])
        assert (key[0], key[-1]) == (view.dtype, view.get_device())


def test_numpys_zeros_are_told_apart_as_constants(device):
    @tegula.jit
    def kernel(out, VALUE: tl.constexpr):
        tl.store(out, VALUE)

    out = torch.zeros(2, device=device)
    kernel[(1,)](out, np.float32(0.0)), kernel[(1,)](out[1:], np.float32(-0.0))
    assert out.signbit().tolist() == [False, True]


def test_a_change_that_does_not_reach_the_code_keeps_the_variants(out):
    limit = tl.constexpr(10)

    @tegula.jit
    def kernel(out):
        if limit > 5:
            tl.store(out, 1)

    first = kernel[(1,)](out)
    limit = tl.constexpr(11)
    assert kernel[(1,)](out) is first


def test_a_kernel_takes_any_number_of_arguments(out):
    @tegula.jit
    def total(out, *arrays, WIDTH: tl.constexpr):
        value = tl.zeros((WIDTH,), tl.int32)
        for array in arrays:
            value += tl.load(array + tl.arange(0, WIDTH))
        tl.store(out + tl.arange(0, WIDTH), value)

    ones = torch.ones_like(out)
    for count in (0, 1, 3, 3):
        total[lambda meta: (1 + 0 * len(meta["arrays"]),)](out, *[ones] * count, WIDTH=2)
        assert out[1] == count
    assert (
        total.warmup(tl.int32, tl.int32, tl.int32, WIDTH=2, grid=(1,)).asm["plan"].count("pointer")
        == 3
    )
    tuned = tegula.autotune(CONFIGS, key=[])(total)
    for _ in range(2):
        tuned[(1,)](out, ones, ones)
        assert out[1] == 2


def test_a_launch_can_name_its_chip(out, nvidia):
    assert put[(1,)](out, 3, 2, arch="sm80").metadata.target == "sm_80" and out[1] == 3
    with pytest.raises(ValueError, match="arch must name a chip"):
        put[(1,)](out, 3, 2, arch="pentium")


def test_libdevice_can_be_told_to_keep_subnormal_numbers(device, nvidia):
    @tegula.jit
    def kernel(x):
        tl.store(x, tl.extra.libdevice.ceil(tl.load(x)))

    results = []
    for flushes in (True, False):
        x = torch.tensor([1e-40], device=device)
        kernel[(1,)](x, enable_reflect_ftz=flushes)
        results.append(x.item())
    assert results == [0, 1]


def test_a_descriptor_from_the_host_can_round_to_tf32(device):
    @tegula.jit
    def kernel(source, out):
        tl.store(out + tl.arange(0, 4), source.load([0]))

    x, out = torch.full((4,), 1 + 2**-20, device=device), torch.zeros(4, device=device)
    for rounds, expected in ((False, 1 + 2**-20), (True, 1)):
        kernel[(1,)](TensorDescriptor.from_tensor(x, [4], round_f32_to_tf32=rounds), out)
        assert out[0].item() == expected


def test_the_target_can_be_asked_for_on_the_host():
    target = tegula.runtime.driver.active.get_current_target()
    assert tl.target_info.is_cuda() == (target.backend == "cuda") != tl.target_info.is_hip()
