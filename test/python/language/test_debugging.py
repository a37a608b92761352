"""Printing, assertions and clocks."""

import ctypes
import os
import re
import subprocess
import sys

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, compute, launch, trace


def printed_lines(capfd):
    ctypes.CDLL(None).fflush(None)
    return capfd.readouterr().out.splitlines()


def test_static_print_shows_values_and_types(capsys):
    trace(lambda x: tl.static_print("size", 4, x, x.dtype), torch.zeros(2, 4))
    assert capsys.readouterr().out == "size 4 fp32[2, 4] fp32\n"


@tegula.jit
def show(x):
    tile = tl.load(x + tl.arange(0, 2))
    tl.device_print('100%d "sure" \\n', tile)
    tl.device_print("bits", tile.to(tl.uint8), hex=True)
    print("half", tl.sum(tile).to(tl.float16) / 4)
    print(f"largest={tl.max(tile) + 1}")
    print("done")


def test_device_print_shows_each_element_once_and_its_prefix_as_text(capfd):
    launch(show, (1,), torch.tensor([-77, 4242], dtype=torch.int32))
    text = "\n".join(printed_lines(capfd))
    assert '100%d "sure" \\n' in text
    assert "pid (0, 0, 0) idx (1) bits: 0x92" in text and "pid (0, 0, 0) done" in text
    assert "largest={tl.max(tile) + 1}: 4243" in text
    for piece in ("-77", "4242", "0xb3", "0x92", "1041", "done"):
        assert text.count(piece) == 1, text


@tegula.jit
def check_positive(x, n):
    i = tl.arange(0, 6)
    tl.device_assert(tl.load(x + i) > 0, "not positive", mask=i < n)
    assert n > 0
    tl.store(x, 1)


def test_assertions_act_only_with_debug_and_within_their_mask():
    x = torch.tensor([5, 5, 5, 0, 0, 0])
    assert launch(check_positive, (1,), x, 6)[0][0] == 1
    assert launch(check_positive, (1,), x, 3, debug=True)[0][0] == 1


def fail_an_assertion():
    launch(check_positive, (1,), torch.tensor([5, 5, 5, 0, 5, 5]), 6, debug=True)


def test_a_failed_assertion_stops_the_launch():
    if DEVICE == "cpu":
        with pytest.raises(tegula.SimulationError, match="not positive") as caught:
            fail_an_assertion()
        assert f"{__file__}:{check_positive.fn.__code__.co_firstlineno + 3}:" in str(caught.value)
        return
    # On a GPU it spoils the process's context.
    program = f"import runpy; runpy.run_path({__file__!r})['fail_an_assertion']()"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert child.returncode != 0
    assert b"not positive" in child.stdout + child.stderr


@pytest.mark.skipif(DEVICE != "cpu", reason="on a GPU it spoils the process's context")
def test_expected_zeros_are_checked_only_with_debug():
    @tegula.jit
    def kernel(x, n):
        i = tl.arange(0, 4)
        tl.store(x + i, tl.expect_zero(tl.load(x + i), i < n) + 1)

    x = torch.tensor([0.0, 0, 5, 5])
    assert launch(kernel, (1,), x, 2, debug=True)[0].tolist() == [1, 1, 6, 6]
    assert launch(kernel, (1,), x, 3)[0].tolist() == [1, 1, 6, 6]
    with pytest.raises(tegula.SimulationError, match="not zero"):
        launch(kernel, (1,), x, 3, debug=True)


@tegula.jit
def time_iterations(x, times, steps):
    for step in range(steps):
        before = tl.globaltimer()
        value = tl.load(x + step)
        tl.store(times + 2 * step, before)
        tl.store(times + 2 * step + 1, tl.globaltimer() + value)


def test_a_clock_is_read_where_it_is_written():
    x, times = torch.zeros(9, dtype=torch.int64), torch.zeros(18, dtype=torch.int64)
    times = launch(time_iterations, (1,), x, times, 9)[1]
    assert (times.diff() >= 0).all()
    text = time_iterations.warmup(torch.int64, torch.int64, 9, grid=(1,)).asm["block"]
    steps = re.findall(r"scf\.for|tile\.clock|tile\.load", text)
    assert steps == ["scf.for", "tile.clock", "tile.load", "tile.clock"]


def test_clocks_do_not_run_backwards():
    def read():
        cycles, time = tl.clock(), tl.globaltimer()
        return tl.clock() - cycles, tl.extra.cuda.globaltimer() - time

    if os.environ.get("TEGULA_TARGET") == "gfx1100":
        with pytest.raises(tegula.CompilationError, match="counts only 20 bits of cycles"):
            compute(read)
        return
    cycles, time = compute(read)
    assert cycles.dtype is time.dtype is torch.int64
    assert 0 < cycles < 10**10 and 0 <= time < 10**10


@pytest.mark.usefixtures("nvidia")
def test_facts_of_the_launch():
    def read():
        cuda = tl.extra.cuda
        cuda.gdc_wait()
        cuda.gdc_launch_dependents()
        return cuda.num_warps(), cuda.num_threads(), cuda.smid()

    warps, threads, multiprocessor = compute(read, num_warps=2)
    assert (warps, threads) == (2, 64)
    assert 0 <= multiprocessor < 1024
