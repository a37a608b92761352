"""Launches that are large enough for several threads, and for the record of accesses to be packed."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tegula
import tegula.language as tl
from messages import error_of, line_of

BLOCK = 1024


@tegula.jit
def double(x, out, stray, BLOCK: tl.constexpr):
    """The program `stray` also writes where the first did."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 2 * tl.load(x + i))
    if tl.program_id(0) == stray:
        tl.store(out + 77, 1)


@pytest.fixture(autouse=True)
def _threads(monkeypatch):
    monkeypatch.setenv("TEGULA_SIMULATOR_THREADS", "4")


def test_independent_programs_run_on_several_threads():
    x = np.arange(4096 * BLOCK, dtype=np.int32)
    out = np.zeros_like(x)
    double[(1,)](x, out, -1, BLOCK)
    own, whole = time.thread_time(), time.process_time()
    double[(4096,)](x, out, -1, BLOCK)
    assert time.thread_time() - own < 0.9 * (time.process_time() - whole)
    np.testing.assert_array_equal(out, 2 * x)


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
@pytest.mark.parametrize("shift", [0, 1])
def test_a_race_with_a_program_long_ago_keeps_its_details(dtype, shift):
    programs = 3000 if dtype == np.int32 or shift else 12000
    x, out = np.ones((2, programs * BLOCK + shift), dtype)[:, shift:]
    error, note = error_of(double[(programs,)], x, out, programs - 1, BLOCK).splitlines()[:2]
    assert "element 77 of `out`" in error and f"program ({programs - 1}, 0, 0)" in error
    assert note.startswith(line_of(double, "2 *"))
    out[:] = 1
    assert note == error_of(double[(2,)], x, out, 1, BLOCK).splitlines()[1]


def test_of_several_faults_the_first_programs_is_reported():
    x = np.zeros(3000 * BLOCK, np.int32)
    for _ in range(3):
        assert "program (3000, 0, 0)" in error_of(double[(4096,)], x, x.copy(), -1, BLOCK)


@tegula.jit
def raise_flags(flags):
    for i in range(64):
        tl.store(flags + i * 128 + tl.arange(0, 128), 1)


def test_threads_may_write_equal_values():
    flags = np.zeros(64 * 128, np.int32)
    raise_flags[(500,)](flags)
    assert flags.all()


@tegula.jit
def take_tickets(counter, tickets):
    tl.store(tickets + tl.program_id(0), tl.atomic_add(counter, 1))


def test_programs_with_atomics_run_in_order():
    tickets = np.zeros(20000, np.int32)
    take_tickets[(len(tickets),)](np.zeros(1, np.int32), tickets)
    np.testing.assert_array_equal(tickets, np.arange(len(tickets)))


@pytest.mark.parametrize("shift", [0, 1])
def test_the_race_check_takes_at_most_four_times_the_arrays(shift):
    script = f"""
import re, numpy as np
from test_large_launches import BLOCK, double
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
arrays = np.ones((2, 4096 * BLOCK + {shift}), np.float32)
double[(1,)](*arrays[:, {shift}:], -1, BLOCK)
before = peak()
double[(4096,)](*arrays[:, {shift}:], -1, BLOCK)
print((peak() - before) / arrays.nbytes)
"""
    ratio = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    assert float(ratio) < 3
