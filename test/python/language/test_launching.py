"""Grids that kernels launch."""

import os
import subprocess
import sys

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers, launch

pytestmark = pytest.mark.usefixtures("nvidia")
in_simulator = pytest.mark.skipif(DEVICE != "cpu", reason="a check of the simulator")


@tegula.jit
def double(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)


@tegula.jit
def double_the_positive(x, out, SIZE: tl.constexpr):
    values = tl.load(x + tl.arange(0, SIZE))
    kept = (values > 0).to(tl.int32)
    tl.store(out + tl.cumsum(kept) - 1, values, mask=values > 0)
    count = tl.sum(kept)
    tl.launch(double, (tl.cdiv(count, 64),), out, count, BLOCK=64, num_warps=2)


@pytest.mark.parametrize("high", [0, 9])
def test_a_child_has_a_computed_grid_and_sees_the_parents_writes(high):
    x = integers((1024,), high=high)
    _, out = launch(double_the_positive, (1,), x, torch.zeros_like(x), 1024)
    kept = x[x > 0]
    assert_same(out, torch.cat([2 * kept, x.new_zeros(1024 - len(kept))]))


@tegula.jit
def count_programs(counts):
    tl.atomic_add(counts, 1)


@tegula.jit
def launch_by_id(counts):
    pid = tl.program_id(0)
    if pid % 3 != 2:
        tl.launch(count_programs, (pid.to(tl.int64), 2, 3), counts + pid)


def test_each_program_launches_once():
    (counts,) = launch(launch_by_id, (8,), torch.zeros(9, dtype=torch.int32))
    assert counts.tolist() == [0, 6, 0, 18, 24, 0, 36, 42, 0]


@tegula.jit
def record(out, flag, small, pair, half: tl.float16, nothing, NAME: tl.constexpr, wide=2**40):
    tl.static_assert(nothing is None and NAME == "name" and half.dtype == tl.float16)
    values = flag, small, pair[0], tl.load(pair[1]), half, wide
    for i in tl.static_range(len(values)):
        tl.store(out + i, values[i].to(tl.float64))


@tegula.jit
def pass_everything(out, x, n):
    tl.launch(record, [1], out, n > 0, n.to(tl.int8), (0.25, x), 1.5, None, NAME="name")


def test_arguments_of_every_size():
    out, _ = launch(pass_everything, (1,), torch.zeros(6).double(), torch.tensor([7]), 250)[:2]
    assert out.tolist() == [1, -6, 0.25, 7, 1.5, 2**40]


@tegula.jit
def append(log, digit):
    tl.store(log, tl.load(log) * 10 + digit)


@tegula.jit
def count_down(log, n):
    if n > 0:
        tl.launch(count_down, (1,), log, n - 1)
    tl.launch(append, (1,), log, n)
    append(log, 9)


def test_a_child_may_launch_itself_and_ends_with_its_children():
    assert launch(count_down, (1,), torch.tensor([0]), 3)[0].item() == 99990123


@tegula.jit
def multiply(a, b, c, K):
    rows, columns, steps = tl.arange(0, 128), tl.arange(0, 128), tl.arange(0, 128)
    total = tl.zeros((128, 128), tl.float32)
    for k in range(0, K, 128):
        left = tl.load(a + rows[:, None] * K + k + steps)
        total += tl.dot(left, tl.load(b + (k + steps[:, None]) * 128 + columns))
    tl.store(c + rows[:, None] * 128 + columns, total)


@tegula.jit
def multiply_twice(a, b, c, K):
    multiply(a, b, c, K)
    tl.launch(multiply, (1,), a, b, c + 128 * 128, K, num_warps=8)


def test_both_may_multiply_in_much_shared_memory():
    a, b = integers((128, 256), dtype=torch.float16), integers((256, 128), dtype=torch.float16)
    c = launch(multiply_twice, (1,), a, b, torch.zeros(2, 128, 128), 256)[2]
    assert_same(c, (a.float() @ b.float()).expand(2, -1, -1))


@tegula.jit
def double_in(x, programs, n):
    tl.launch(double, (programs,), x, n, 64)


@in_simulator
def test_a_childs_accesses_are_checked_against_the_parents_arguments():
    with pytest.raises(tegula.SimulationError, match="out-of-bounds read of element 100 of `x`"):
        double_in[(1,)](torch.zeros(100), 2, 101)


@pytest.mark.parametrize(("parents", "programs"), [(1, -1), (1, 2**32 + 1), (5000, 2)])
def test_a_refused_launch_is_an_error(parents, programs):
    # On a GPU the error ends the context.
    script = f"""
import torch, test_launching
x = torch.zeros(64, device="{DEVICE}")
test_launching.double_in[({parents},)](x, {programs}, 0, num_warps=1)
x.cpu()
"""
    folder = os.path.dirname(__file__)
    path = os.pathsep.join([folder, os.path.dirname(folder), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}, capture_output=True
    )
    assert done.returncode and b"tl.launch was refused" in done.stderr


@tegula.jit
def idle():
    pass


@tegula.jit
def add_and_launch(a, b):
    tl.launch(idle, (1,))
    return a + b


@tegula.jit
def misuse(x, n, CASE: tl.constexpr):
    tile = tl.arange(0, 4)
    if CASE == "tile":
        tl.launch(double, (1,), x + tile, n, 64)
    elif CASE == "constant":
        tl.launch(double, (1,), x, n, n)
    elif CASE == "grid":
        tl.launch(double, n, x, n, 64)
    elif CASE == "extent":
        tl.launch(double, (n / 2,), x, n, 64)
    elif CASE == "callee":
        tl.launch(tl.sum, (1,), x)
    elif CASE == "combiner":
        tl.store(x, tl.reduce(tile, 0, add_and_launch))
    elif CASE == "warps":
        tl.launch(double, (1,), x, n, 64, num_warps=3)
    else:
        tl.launch(double, (1,), x, n, 0)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("tile", "argument `x` must be a scalar or a pointer"),
        ("constant", "argument `BLOCK` must be known while compiling"),
        ("grid", "a grid of one to three integers"),
        ("extent", "made of integer scalars, got a run-time fp32"),
        ("callee", "needs a @tegula.jit function"),
        ("combiner", "cannot be launched from a combiner"),
        ("warps", "power of two from 1 to 32, got 3"),
        ("child", r"tl.arange\(0, BLOCK\)(.|\n)*tl.launch\(double"),
    ],
)
def test_misuse(case, message):
    with pytest.raises(tegula.CompilationError, match=message):
        misuse.warmup(tl.float32, 8, case, grid=(1,))


def test_amd_refuses(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "gfx942")
    with pytest.raises(tegula.CompilationError, match="AMD's GPUs start grids only for the host"):
        double_in[(1,)](torch.zeros(64), 1, 64)


@tegula.jit
def put_double(x, value: tl.float64):
    tl.store(x, value)


@tegula.jit
def pass_a_tenth(x):
    tl.launch(put_double, (1,), x, 0.1)


def test_a_literal_reaches_an_annotated_parameter_whole():
    assert launch(pass_a_tenth, (1,), torch.zeros(1, dtype=torch.float64))[0].item() == 0.1
