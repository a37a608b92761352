"""Takes each barrier, wait and fence out of compiled kernels in turn. The simulator must object."""

import itertools
import re
from functools import partial

import numpy as np
import pytest

import blackwell_kernels
import tegula
import tegula.language as tl
import tiled_kernels
from tegula import _native

INTRINSIC = re.compile(r"call void @llvm\.(nvvm\.bar|amdgcn\.s\.(barrier|waitcnt))|^\s*fence ")
INSTRUCTION = re.compile(
    r"bar\.|barrier\.cluster|fence|mbarrier\.(arrive|try_wait)|wait_group|commit_group"
    r"|tcgen05\.(wait|commit|dealloc)"
)
ASSEMBLY = re.compile(r'(asm [a-z ]*")([^"]*)')

# What threads do to shared memory themselves, and what the asynchronous units do. No barrier orders
# a `cp.async` until it has been waited for.
ORDINARY_ACCESS = re.compile(
    r"(ld|st)\.shared|(ld|st)matrix|cp\.async\.wait|(load|store) .*ptr addrspace\(3\)"
)
GLOBAL_ACCESS = re.compile(r"(load|store) .*ptr addrspace\(1\)|buffer\.(load|store)")
ASYNCHRONOUS_READ = re.compile(r"wgmma\.mma_async|cp\.async\.bulk\.tensor")
TENSOR_ACCESS = re.compile(r"tcgen05\.(mma|ld|st|dealloc)|ret void")
MBARRIER = re.compile(r"mbarrier\.")
BLOCK_MEETS = re.compile(r"barrier\.cta\.sync\.aligned\.all")
SLOT_READ = re.compile(r"wgmma\.mma_async|ld\.shared|ldmatrix|load .*ptr addrspace\(3\)")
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
    # So does this fence, which has a test of its own.
    if "fence.proxy.async.global" in line:
        return True
    # One proxy fence serves all the writes before it, and so does one barrier.
    if "fence.proxy.async" in line:
        return comes_first(after, re.compile("fence.proxy.async"), ASYNCHRONOUS_READ)
    if BLOCK_MEETS.search(line):
        return any(map(BLOCK_MEETS.search, itertools.takewhile(is_quiet, after))) or any(
            map(BLOCK_MEETS.search, itertools.takewhile(is_quiet, before))
        )
    if "mbarrier.try_wait" in line:
        # A fill need not wait for a free slot if no thread has read one since the whole block met.
        if comes_first(after, re.compile("expect_tx"), INSTRUCTION):
            return comes_first(before, BLOCK_MEETS, SLOT_READ)
        # Nor need a lone warp wait for the program that it has itself just posted.
        return comes_first(before, re.compile(r"mbarrier\.arrive\..*\(i1 true,"), MBARRIER)
    return False


def is_quiet(line):
    return not (ORDINARY_ACCESS.search(line) or MBARRIER.search(line) or "wgmma" in line)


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


# The target, the plan, and how to launch. Nobody waits for the release of the last slots unless
# another tile follows.
CASES = {
    "producer": ("sm_90a", "stages=3 producer=1 persistent=0", {"persists": True}),
    "strided": ("sm_90a", "stages=3 producer=1 persistent=1", {}),
    "queued": ("sm_90a", "stages=3 producer=1 persistent=1", {"uneven": True}),
    "mbarriers": ("sm_90a", "stages=3 producer=0 mbarriers=1", {"persists": True}),
    "copy-groups": ("sm_90a", "stages=3 producer=0 mbarriers=0", {}),
    "sm_80": ("sm_80", "stages=3", {}),
    "gfx942": ("gfx942", "", {}),
}


@pytest.mark.parametrize(
    ("name", "case"),
    [
        *(("matmul", case) for case in CASES),
        *(("attention", case) for case in CASES if case != "queued"),
        *(("reduction", case) for case in ("strided", "sm_80", "gfx942")),
    ],
)
def test_every_removal_is_caught(name, case, monkeypatch):
    target, plan, options = CASES[case]
    monkeypatch.setenv("TEGULA_TARGET", target)
    monkeypatch.setenv("TEGULA_PLAN", plan)
    launch = partial(getattr(tiled_kernels, name), **options)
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


def guards_nothing_here(lines, number, has_multiplier):
    """Waits and fences for tensor memory that only other kernels need."""
    line, after = lines[number], lines[number + 1 :]
    # A later wait covers these loads too.
    if "wait::ld" in line:
        return comes_first(after, re.compile("wait::ld"), re.compile("fence::before"))
    # The simulator takes the fence of a warp's threads for one.
    if "bar.warp.sync" in line and "tcgen05.fence" in lines[number - 1]:
        return True
    # Before tensor memory is freed: the last hand-over had such a fence.
    if "fence::before" in line and re.search(r"aligned\.all|barrier\.cluster", after[0]):
        return has_multiplier
    # A pair first meets only to allocate, before it has any mbarrier of tensor memory.
    if "fence.mbarrier_init" in line:
        return comes_first(after, re.compile(r"tcgen05\.alloc"), MBARRIER)
    if "fence::after" in line and comes_first(after, re.compile("fence::after"), TENSOR_ACCESS):
        return True
    # Ahead of a store, a barrier serves warps that share lanes. Here each has its own.
    return "tcgen05.fence" in line and comes_first(after, re.compile(r"tcgen05\.st"), TENSOR_ACCESS)


STAYING = "stages=3 producer=1 persistent=1 resident=1"
# The target, the plan, the launch, and what the lines to remove have in them.
NEWER_CASES = {
    "matmul": ("sm_100a", "producer=0", partial(tiled_kernels.matmul, persists=True), "tcgen05"),
    "attention": ("sm_100a", "producer=0", partial(tiled_kernels.attention, True), "tcgen05"),
    "multiplier": ("sm_100a", STAYING, tiled_kernels.matmul, ""),
    "hand-overs": ("sm_100a", STAYING, tiled_kernels.attention, "tcgen05|mbarrier.arrive"),
    "pair": ("sm_100a", STAYING, blackwell_kernels.product, ""),
    "gather-and-launch-control": ("sm_100a", STAYING, partial(blackwell_kernels.experts, 64), ""),
}


@pytest.mark.parametrize("case", NEWER_CASES)
def test_every_removal_of_a_newer_chips_own_is_caught(case, monkeypatch):
    target, plan, launch, own = NEWER_CASES[case]
    monkeypatch.setenv("TEGULA_TARGET", target)
    monkeypatch.setenv("TEGULA_PLAN", plan)
    kernel = launch()
    lines, caught = kernel.asm["llir"].splitlines(), 0
    for number, llir in removals(kernel.asm["llir"]):
        if not re.search(own, lines[number]) or guards_nothing_here(lines, number, plan == STAYING):
            continue
        monkeypatch.setattr(
            kernel, "_simulation", _native.Simulation(llir.encode(), kernel._variant)
        )
        try:
            launch()
        except tegula.SimulationError:
            caught += 1
        else:
            assert not own, lines[number]
            assert is_unnecessary(lines, number), lines[number]
    assert caught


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


@tegula.jit
def square_in_place(x, out, steps):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    tl.store(x + at, 1)
    total = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        tile = tl.load(x + step * 4096 + at)
        total = tl.dot(tile, tile, total)
    tl.store(out + at, total)


def test_tma_needs_a_fence_to_read_what_threads_wrote(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    monkeypatch.setenv("TEGULA_PLAN", CASES["mbarriers"][1])
    x, out = np.zeros((3, 64, 64), np.float16), np.zeros((64, 64), np.float32)
    kernel = square_in_place[(1,)](x, out, 3)
    assert set(out.flat) == {64}
    llir = kernel.asm["llir"].replace("fence.proxy.async.global;", "")
    monkeypatch.setattr(kernel, "_simulation", _native.Simulation(llir.encode(), kernel._variant))
    with pytest.raises(tegula.SimulationError, match="fence"):
        square_in_place[(1,)](x, out, 3)
