"""Takes each barrier, wait and fence out of compiled kernels in turn. The simulator must object."""

import functools
import re

import numpy as np
import pytest

import tegula
import tegula.language as tl
import tiled_kernels
from tegula import _native

INTRINSIC = re.compile(r"call void @llvm\.(nvvm\.bar|amdgcn\.s\.barrier)|^\s*fence ")
INSTRUCTION = re.compile(
    r"bar\.|barrier\.cluster|fence|mbarrier\.(arrive|try_wait)|wait_group|commit_group"
)
ASSEMBLY = re.compile(r'(asm [a-z ]*")([^"]*)')

# What threads do to shared memory themselves, and what the asynchronous units do. No barrier orders
# a `cp.async` until it has been waited for.
ORDINARY_ACCESS = re.compile(
    r"(ld|st)\.shared|(ld|st)matrix|cp\.async\.wait|(load|store) .*ptr addrspace\(3\)"
)
GLOBAL_ACCESS = re.compile(r"(load|store) .*ptr addrspace\(1\)|buffer\.(load|store)")
ASYNCHRONOUS_READ = re.compile(r"wgmma\.mma_async|cp\.async\.bulk\.tensor")
LANES_MEET = re.compile(r"bar\.(warp\.)?sync|barrier\.cta\.sync|amdgcn\.(s|wave)\.barrier")


def comes_first(lines, one, other):
    """Whether `one` is found before `other` is, or neither at all."""
    found = next((line for line in lines if one.search(line) or other.search(line)), None)
    return found is None or bool(one.search(found))


def is_unnecessary(lines, number):
    """The cases in which the manuals ask for nothing."""
    line, before, after = lines[number], lines[:number][::-1], lines[number + 1 :]
    # A warp's barrier orders only its threads' own accesses. Those of a `wgmma` end at its wait,
    # which the whole warp runs together.
    if "bar.warp.sync" in line or '"wavefront"' in line:
        before = before[2:] if "acquire" in line else before
        return comes_first(before, LANES_MEET, ORDINARY_ACCESS)
    # Ahead of an access to global memory, a barrier may serve arrays that overlap. These do not.
    if "s.barrier" in line or '"workgroup"' in line:
        return comes_first(after, GLOBAL_ACCESS, ORDINARY_ACCESS)
    # One proxy fence serves all the writes before it.
    if "fence.proxy.async" in line:
        return comes_first(after, re.compile("fence.proxy.async"), ASYNCHRONOUS_READ)
    return False


def removals(llir):
    """Each such line's index, and the module without it."""
    lines = llir.splitlines()
    for number, line in enumerate(lines):
        assembly = ASSEMBLY.search(line)
        if assembly and INSTRUCTION.search(assembly[2]):
            # Its operands still pass through.
            rest = ASSEMBLY.sub(r"\1", line)
        elif INTRINSIC.search(line):
            rest = ""
        else:
            continue
        yield number, "\n".join([*lines[:number], rest, *lines[number + 1 :]])


@pytest.mark.parametrize(
    ("target", "disabled"), [("sm_90a", ""), ("sm_90a", "roles"), ("sm_80", ""), ("gfx942", "")]
)
@pytest.mark.parametrize("name", ["matmul", "attention", "reduction"])
def test_every_removal_is_caught(name, target, disabled, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    monkeypatch.setenv("TEGULA_DISABLE", disabled)
    launch = getattr(tiled_kernels, name)
    if name != "reduction" and (target, disabled) == ("sm_90a", ""):
        # Nobody waits for the release of a producer's last slots unless another tile follows.
        launch = functools.partial(launch, persists=True)
    kernel = launch()
    caught, missed = 0, []
    for number, llir in removals(kernel.asm["llir"]):
        with monkeypatch.context() as patch:
            patch.setattr(kernel, "_simulation", _native.Simulation(llir.encode(), kernel._variant))
            try:
                launch()
            except tegula.SimulationError:
                caught += 1
            else:
                missed.append(number)
    assert caught >= 2
    lines = kernel.asm["llir"].splitlines()
    assert not [(number, lines[number]) for number in missed if not is_unnecessary(lines, number)]


@tegula.jit
def update_twice(x, SECOND: tl.constexpr):
    i = tl.arange(0, 256)
    tl.atomic_add(x + i, 1, sem="relaxed")
    tl.debug_barrier()
    SECOND(x + 255 - i, 5, sem="relaxed")


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
@pytest.mark.parametrize("second", [tl.atomic_xchg, tl.atomic_max, tl.atomic_add])
def test_atomics_that_do_not_commute_need_their_barrier(second, target, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    x = np.zeros(256, np.int32)
    kernel = update_twice[(1,)](x, second)
    for _, llir in removals(kernel.asm["llir"]):
        monkeypatch.setattr(
            kernel, "_simulation", _native.Simulation(llir.encode(), kernel._variant)
        )
        if second is tl.atomic_add:
            update_twice[(1,)](x.clip(0, 0, out=x), second)
            assert set(x) == {6}
            continue
        with pytest.raises(tegula.SimulationError, match="not ordered with another of the same"):
            update_twice[(1,)](x, second)
