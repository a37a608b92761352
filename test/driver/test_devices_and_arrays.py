"""Tegula keeps to what the driver, DLPack and CUDA's array interface say."""

import ctypes
import sys
from types import SimpleNamespace

import fake_torch
import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula import _cli
from tegula.runtime import _driver


@pytest.fixture(autouse=True)
def without_torch(driver, monkeypatch):
    monkeypatch.delitem(sys.modules, "torch")


def _twice(x, y, n):
    for start in tl.range(0, n, 512, num_stages=3):
        i = start + tl.arange(0, 512)
        tl.store(y + i, tl.load(x + i) * 2)


@pytest.fixture
def twice():
    return tegula.jit(_twice)


def foreign(address, count, typestr="<f4", base=None):
    interface = {"typestr": typestr, "shape": (count,), "data": (address, False), "stream": 40}
    return SimpleNamespace(__cuda_array_interface__=interface, base=base)


class Exported:
    """Speaks only DLPack."""

    def __init__(self, address, count):
        self._memory = np.ctypeslib.as_array((ctypes.c_float * count).from_address(address))

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **keywords):
        return self._memory.__dlpack__()


def test_questions_and_warmups_make_no_context(driver, twice):
    before = driver.get("retained_contexts")
    active = tegula.runtime.driver.active
    assert active.get_current_target() == ("cuda", 90, 32) and active.get_current_device() == 0
    assert active.get_device_properties()["multiprocessor_count"] == 100
    assert tegula.options().target == "sm_90a"
    assert twice.warmup(tl.float32, tl.float32, 512, grid=(1,)).metadata.target == "sm_90a"
    assert driver.current_device() is None and driver.get("retained_contexts") == before


def test_the_target_is_that_of_the_threads_device():
    fake_torch._set_device(1)
    assert tegula.runtime.driver.active.get_current_target().arch == 86


@pytest.mark.parametrize("before", [None, 0, 2])
@pytest.mark.parametrize("simulates", ["0", "1"])
def test_a_launch_leaves_the_threads_device_alone(driver, twice, before, simulates, monkeypatch):
    monkeypatch.setenv("TEGULA_SIMULATE", simulates)
    if before is not None:
        fake_torch._set_device(before)
    x = foreign(driver.library.mock_allocate(1, 2048), 512)
    twice[(1,)](x, x, 512)
    assert [launch.device for launch in driver.launches()] == [1] * (simulates == "0")
    assert driver.current_device() == before
    driver.set("launch_result", 700)
    monkeypatch.setenv("TEGULA_SIMULATE", "0")
    with pytest.raises(tegula.LaunchError):
        twice[(1,)](x, x, 512)
    assert driver.current_device() == before


def test_the_owner_of_a_dlpack_array_cannot_overtake_the_kernel(driver, twice):
    x = Exported(driver.library.mock_allocate(0, 2048), 512)
    twice[(1,)](x, x, 512)
    *_, launch, wait = driver.events()
    assert (launch.kind, wait.kind, wait.stream) == ("launch", "synchronize", launch.stream)
    driver.set("is_capturing", 1)  # Waiting would end the capture.
    twice[(1,)](x, x, 512)
    assert [event.kind for event in driver.events()] == ["launch"]


@pytest.mark.parametrize("make", [foreign, Exported])
def test_arrays_from_one_pool_overlap_only_if_they_do(driver, twice, make):
    pool = driver.library.mock_allocate(0, 1 << 15)
    for distance, is_apart in ((1 << 14, True), ((1 << 14) - 16, False)):
        kernel = twice[(1,)](make(pool, 4096), make(pool + distance, 4096), 4096)
        assert ("cp.async" in kernel.asm["ptx"]) == is_apart


def test_a_foreign_view_reaches_the_rest_of_its_base(driver, twice):
    address = driver.library.mock_allocate(0, 1 << 15)
    whole = foreign(address, 8192)
    views = foreign(address, 1, base=whole), foreign(address + 2048, 1, base=whole)
    assert "cp.async" not in twice[(1,)](*views, 4096).asm["ptx"]


def test_arrays_that_overlap_are_simulated_in_one_copy(driver, twice, monkeypatch):
    monkeypatch.setenv("TEGULA_SIMULATE", "1")
    address = driver.library.mock_allocate(0, 3 * 2048)
    memory = np.ctypeslib.as_array((ctypes.c_float * 1536).from_address(address))
    memory[:] = 1
    twice[(1,)](foreign(address, 1024), foreign(address + 2048, 1024), 1024)
    assert memory[::512].tolist() == [1, 2, 4]


@pytest.mark.parametrize(("target", "overlaps"), [("sm_90a", 1), ("sm_80", 0)])
def test_a_launch_overlaps_only_if_it_has_kept_its_wait(driver, target, overlaps, monkeypatch):
    @tegula.jit
    def after(x):
        tl.extra.cuda.gdc_wait()
        tl.store(x, tl.load(x) + 1)

    monkeypatch.setenv("TEGULA_TARGET", target)
    kernel = after[(1,)](foreign(driver.library.mock_allocate(0, 4), 1), launch_pdl=True)
    assert (
        driver.launches()[0].overlapping == ("griddepcontrol.wait" in kernel.asm["ptx"]) == overlaps
    )


def test_an_older_target_keeps_within_the_gpus_shared_memory(driver, monkeypatch):
    @tegula.jit
    def matmul(a, b, c, K):
        m, n, k = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 128), tl.arange(0, 64)
        total = tl.zeros((128, 128), tl.float32)
        for s in range(0, K, 64):
            left, right = a + m[:, None] * K + s + k, b + (s + k[:, None]) * 128 + n
            total = tl.dot(tl.load(left), tl.load(right), total)
        tl.store(c + m[:, None] * 128 + n, total.to(tl.float16))

    monkeypatch.setenv("TEGULA_TARGET", "sm_80")
    shared = []
    for device in (0, 1):
        arrays = [
            foreign(driver.library.mock_allocate(device, 1 << 17), 1 << 16, "<f2") for _ in "abc"
        ]
        shared.append(matmul[(2,)](*arrays, 256, num_stages=5).metadata.shared)
    assert shared[1] <= _driver.get_chip("sm_86").shared_bytes < shared[0]


def test_a_driver_of_cuda_12_gets_code_that_it_loads(driver, twice):
    driver.set("version", 12080)
    x = foreign(driver.library.mock_allocate(0, 2048), 512)
    assert ".version 8.8" in twice[(1,)](x, x, 512).asm["ptx"]
    assert driver.launches()


def test_the_doctor_runs_a_kernel(driver, capsys, monkeypatch):
    assert _cli.main(["doctor"]) == 1  # The mock's launches do nothing.
    assert "trial      FAILED: a kernel that stores" in capsys.readouterr().out
    driver.set("stored_value", _cli.doctor._TRIAL_VALUE)
    assert _cli.main(["doctor"]) == 0
    driver.set("version", 12080)
    monkeypatch.setenv("TEGULA_CUDA", "13")
    assert _cli.main(["doctor"]) == 1
    assert "trial      FAILED: loading _trial" in capsys.readouterr().out
