import gc
import struct
import sys
import threading
import tracemalloc
import weakref
from types import SimpleNamespace

import fake_torch as torch
import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.runtime._launch import executors

SHIFT = tl.constexpr(0)


def _scale(x, out, n, factor, BLOCK: tl.constexpr = 512):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) * factor + SHIFT, mask=i < n)


@pytest.fixture
def scale():
    return tegula.jit(_scale)


@pytest.fixture
def slow_launches(monkeypatch):
    """Grows by one for each launch that leaves the native path."""
    calls, choose = [], executors.choose
    monkeypatch.setattr(executors, "choose", lambda *args: calls.append(None) or choose(*args))
    return calls


def test_the_driver_gets_the_values_the_grid_and_the_stream(driver, scale, slow_launches):
    x, out = torch.Tensor(1024), torch.Tensor(1024)
    driver.set("logged_parameters", 4)
    for torch.state.stream in (0, 77):
        kernel = scale[(2, 3)](x, out, 1024, factor=-1.5, num_warps=2)
    (bits,) = struct.unpack("I", struct.pack("f", -1.5))
    cold, warm = driver.launches()
    for launch, stream in ((cold, 0), (warm, 77)):
        assert launch.values == [x.data_ptr(), out.data_ptr(), 1024, bits]
        assert (launch.name, launch.grid, launch.stream) == ("_scale", (2, 3, 1), stream)
        assert launch.threads == kernel.metadata.threads == 64
    assert len(slow_launches) == 1


def test_a_warm_launch_asks_the_driver_for_nothing_else(driver, scale):
    x = torch.Tensor(1024)
    scale[(2,)](x, x, 1024, 2.0)
    assert [event.kind for event in driver.events()] == ["load", "launch"]
    scale[(2,)](x, x, 1024, 2.0)
    assert [event.kind for event in driver.events()] == ["launch"]


def test_guards_choose_among_variants(scale, slow_launches):
    x, out = torch.Tensor(2048), torch.Tensor(2048)
    unaligned = scale[(2,)](x[1:], out, 1024, 2.0)
    aligned = scale[(2,)](x, out, 1024, 2.0)
    assert aligned is not unaligned
    assert scale[(2,)](x[3:], out, 1024, 3.0) is unaligned
    assert scale[(4,)](x[4:], out, 2032, 3.0) is aligned
    assert len(slow_launches) == 2


def test_a_changed_global_is_noticed_by_a_warm_launch(scale, monkeypatch):
    x = torch.Tensor(512)
    before = scale[(1,)](x, x, 512, 2.0)
    monkeypatch.setitem(globals(), "SHIFT", tl.constexpr(5))
    assert scale[(1,)](x, x, 512, 2.0).asm["tile"] != before.asm["tile"]


def test_a_changed_variable_is_noticed_by_a_warm_launch(scale, monkeypatch):
    x = torch.Tensor(512)
    assert scale[(1,)](x, x, 512, 2.0).metadata.target == "sm_90a"
    monkeypatch.setenv("TEGULA_TARGET", "sm_80")
    older = scale[(1,)](x, x, 512, 2.0)
    assert ".target sm_80" in older.asm["ptx"]
    assert b"sm_90" in older.asm["cubin"]
    monkeypatch.setenv("TEGULA_TARGET", "sm_120")
    with pytest.raises(tegula.LaunchError, match="sm_120, whose code cannot run on sm_90"):
        scale[(1,)](x, x, 512, 2.0)


def test_each_device_gets_its_own_target_and_module(driver, scale):
    for _ in range(2):
        for ordinal, target in enumerate(["sm_90a", "sm_86"]):
            x = torch.Tensor(512, device=ordinal)
            with torch.cuda.device(ordinal):
                assert scale[(1,)](x, x, 512, 2.0).metadata.target == target
    assert [(event.kind, event.device) for event in driver.events()] == [
        ("load", 0), ("launch", 0), ("load", 1), ("launch", 1), ("launch", 0), ("launch", 1),
    ]  # fmt: skip


def test_chips_outside_the_tables(scale):
    assert tegula.runtime._driver.choose_target("sm_130") == ("sm_120", "sm_130")
    assert tegula.runtime._driver.choose_target("sm_88") == ("sm_87", "sm_88")
    assert tegula.runtime._driver.choose_target("sm_100") == ("sm_100a", "sm_100a")
    assert tegula.runtime._driver.choose_target("sm_101") == ("sm_100", "sm_101")
    assert tegula.runtime._driver.choose_target("gfx1151") == ("gfx1151", "gfx1151")
    x = torch.Tensor(512, device=3)
    with torch.cuda.device(3), pytest.raises(tegula.LaunchError, match="no target .* sm_70"):
        scale[(1,)](x, x, 512, 2.0)


def test_an_array_in_the_wrong_place_is_named(driver, scale):
    here, there = torch.Tensor(512), torch.Tensor(512, device=1)
    with torch.cuda.device(1):
        scale[(1,)](there, there, 512, 2.0)
    driver.events()
    for x, out, message in [
        (here, there, "`out` is on GPU 1, but the kernel runs on GPU 0"),
        (there, there, "`x` is on GPU 1, but the kernel runs on GPU 0"),
        (here, np.zeros(512, np.float32), "`out` is on the host"),
    ]:
        with pytest.raises(ValueError, match=message):
            scale[(1,)](x, out, 512, 2.0)
    assert not driver.launches()


def test_grids_that_launch_nothing(driver, scale):
    x = torch.Tensor(512)
    for _ in range(2):
        scale[(3, 0)](x, x, 512, 2.0)
        with pytest.raises(tegula.LaunchError, match="65536 programs on axis 1.*65535"):
            scale[(1, 65536)](x, x, 512, 2.0)
    assert not driver.launches()


def test_launch_attributes(driver, scale):
    x = torch.Tensor(512)
    scale[(1,)](x, x, 512, 2.0, launch_pdl=True)
    scale[(1,)](x, x, 512, 2.0, launch_cooperative_grid=True)
    assert [(e.overlapping, e.cooperative) for e in driver.launches()] == [(1, 0), (0, 1)]


def test_the_drivers_error_is_raised(driver, scale):
    x = torch.Tensor(512)
    scale[(1,)](x, x, 512, 2.0)
    driver.set("launch_result", 700)
    with pytest.raises(RuntimeError, match="launching _scale failed: the mock refused"):
        scale[(1,)](x, x, 512, 2.0)


def test_warmup_compiles_for_the_gpu_and_a_launch_reuses_it(driver, scale):
    compiled = scale.warmup(torch.float32, torch.float32, 1024, 2.0, grid=(2,))
    assert compiled.n_regs > 0 and not driver.launches()
    x, out = torch.Tensor(1024), torch.Tensor(1024)
    compiled[(2, 1, 1)](x, out, 1024, 2.0, 512, stream=9)
    assert [launch.stream for launch in driver.launches()] == [9]
    assert scale[(2,)](x, out, 1024, 2.0).hash == compiled.hash


def foreign(tensor, stream):
    data = (tensor.data_ptr(), False)
    interface = {"typestr": "<f4", "shape": (512,), "data": data, "stream": stream, "version": 3}
    return SimpleNamespace(__cuda_array_interface__=interface)


def test_foreign_arrays_run_on_their_own_device_and_stream(driver, scale, monkeypatch):
    x = foreign(torch.Tensor(512, device=1), stream=40)
    monkeypatch.delitem(sys.modules, "torch")
    scale[(1,)](x, x, 512, 2.0)
    assert [(e.kind, e.device) for e in driver.events()] == [("load", 1), ("launch", 1)]
    scale[(1,)](x, x, 512, 2.0)
    assert [(e.kind, e.stream) for e in driver.events()] == [("launch", 40)]


def test_a_foreign_stream_is_ordered_with_torchs(driver, scale):
    torch.state.stream = 30
    scale[(1,)](foreign(torch.Tensor(512), stream=40), torch.Tensor(512), 512, 2.0)
    before, _, launch, after = driver.events()
    assert (before.stream, vars(before)["for"]) == (30, 40)
    assert launch.stream == 30
    assert (after.stream, vars(after)["for"]) == (40, 30)


def test_gpu_arrays_can_be_sent_through_the_simulator(driver, scale, monkeypatch):
    x = torch.Tensor(8)
    x.floats()[:] = range(8)
    monkeypatch.setenv("TEGULA_SIMULATE", "1")
    scale[(1,)](x[1:], x[5:], 3, 10.0)
    assert list(x.floats()) == [0, 1, 2, 3, 4, 10, 20, 30]
    assert not driver.launches()
    with pytest.raises(tegula.SimulationError, match="`out`"):
        scale[(1,)](x, x[5:], 4, 10.0)


def test_threads_compile_and_launch_at_once(driver, scale):
    def work(ordinal):
        x = tensors[ordinal]
        with torch.cuda.device(ordinal):
            for i in range(50):
                scale[(1,)](x, x, 512, 2.0, BLOCK=128 << i % 2)

    tensors = [torch.Tensor(512, device=ordinal) for ordinal in range(2)]
    threads = [threading.Thread(target=work, args=(i % 2,)) for i in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(launch.device for launch in driver.launches()) == [0] * 150 + [1] * 150


def test_launches_leak_nothing(scale):
    x = torch.Tensor(512)
    tuned = tegula.autotune([tegula.Config({"BLOCK": 512})], key=["n"])(scale)

    def launch(count):
        for i in range(count):
            tuned[lambda meta: (1,)](x, x, n=512 + 16 * i, factor=i + 0.5)

    launch(3000)  # Fills the interpreter's free lists.
    references = sys.getrefcount(x)
    tracemalloc.start()
    launch(20_000)
    growth, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert growth < 20_000
    assert sys.getrefcount(x) == references


def test_a_dropped_kernel_is_collected():
    kernel, x = tegula.jit(_scale), torch.Tensor(512)
    kernel[(1,)](x, x, 512, 2.0)
    reference = weakref.ref(kernel)
    del kernel
    gc.collect()
    assert reference() is None


def test_questions_about_the_device():
    active = tegula.runtime.driver.active
    with torch.cuda.device(1):
        assert active.get_current_target() == ("cuda", 86, 32)
        assert active.utils.get_device_properties(2)["multiprocessor_count"] == 102
        assert active.get_current_device() == 1
    assert tegula.testing.get_dram_gbps(0) == 3200
    assert tegula.testing.get_max_tensorcore_tflops(torch.float16, 2e6) == pytest.approx(819.2)
    assert tegula.testing.get_max_simd_tflops(torch.float32, 2e6) == pytest.approx(51.2)
