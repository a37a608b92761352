"""Users' own libraries, as clang builds them and as people write them."""

import subprocess

import numpy as np
import pytest

import tegula
import tegula.language as tl

SOURCE = """
static const int table[4] = {1, 2, 4, 8};
int f(int n) { return table[n & 3]; }
int g(int n) {
  int multiples[8];
  for (int i = 0; i < 8; ++i)
    multiples[i] = i * n;
  return multiples[n & 7];
}
"""
BRANCHING = """
define i32 @{name}(i32 %n) noinline {{
  %small = icmp slt i32 %n, 2
  br i1 %small, label %done, label %more
more:
  %less = sub i32 %n, 1
  %least = sub i32 %n, 2
  %a = call i32 @{callee}(i32 %less)
  %b = call i32 @{callee}(i32 %least)
  %sum = add i32 %a, %b
  ret i32 %sum
done:
  ret i32 %n
}}
"""


@tegula.jit
def call_library(x, NAME: tl.constexpr):
    overloads: tl.constexpr = {(tl.int32,): (NAME, tl.int32)}
    tl.store(x, tl.extern_elementwise("mine", "", [tl.load(x)], overloads, is_pure=True))


@pytest.fixture(params=["sm_90a", "gfx942", "gfx1100"])
def target(request, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", request.param)
    return request.param


def at_three(name, path):
    x = np.array([3], np.int32)
    call_library[(1,)](x, name, extern_libs={"mine": path})
    return x[0]


def build(folder, *flags):
    command = ["clang-22", "-O2", "-emit-llvm", "-c", "-xc", "-", "-o", folder / "mine.bc", *flags]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return folder / "mine.bc"


def test_a_library_for_the_vendor(target, tmp_path):
    amd = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib"]
    nvidia = ["--target=nvptx64-nvidia-cuda", "-march=sm_70"]
    path = build(tmp_path, *(amd if target.startswith("gfx") else nvidia))
    assert (at_three("f", path), at_three("g", path)) == (8, 9)


def test_a_library_for_the_host_serves_where_it_can(target, tmp_path, capfd):
    path = build(tmp_path)
    assert at_three("f", path) == 8
    if target.startswith("gfx"):
        with pytest.raises(tegula.CompilationError, match=r"(?s)'g' of .*--target=amdgcn"):
            at_three("g", path)
    else:
        assert at_three("g", path) == 9
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (SOURCE, "cannot be read"),
        ("define i32 @f(i32 %n) {\n%a = add i32 %a, 1\nret i32 %a\n}", "is not valid"),
    ],
    ids=["C", "ill-formed"],
)
def test_a_bad_library_is_blamed_on_its_call(text, problem, tmp_path):
    (path := tmp_path / "mine.ll").write_text(text)
    with pytest.raises(tegula.CompilationError, match=rf"(?s){problem}.*tl\.store"):
        at_three("f", path)


@pytest.mark.parametrize("calls", [["ff"], ["fg", "gh", "hf"], ["fg", "gg"]])
def test_the_simulator_refuses_recursion(calls, target, tmp_path):
    path = tmp_path / "mine.ll"
    path.write_text("".join(BRANCHING.format(name=name, callee=callee) for name, callee in calls))
    problem = rf"test_bitcode.py:\d+.*cannot run '{calls[-1][1]}': it is recursive"
    with pytest.raises(tegula.SimulationError, match=problem):
        at_three("f", path)
