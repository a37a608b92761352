"""CDNA's loops: loads straight to LDS in any number of stages, and waves that take turns."""

import re

import pytest
import torch

import tegula
import tegula.language as tl
from tegula import _native


@tegula.jit
def _product(a, b, c, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.arange(0, BM)[:, None], tl.arange(0, BN)[:, None]
    for tile in range(2):  # The second must not disturb waves that are late with the first.
        total = tl.zeros((BM, BN), tl.float32)
        for start in range(0, K, BK):
            k = start + tl.arange(0, BK)[None, :]
            left = tl.load(a + (tile * BM + m) * K + k, mask=k < K)
            total = tl.dot(left, tl.load(b + n * K + k, mask=k < K).T, total)
        tl.store(c + (tile * BM + m) * BN + n.T, total)


def product(K, sizes=(128, 64, 32), **options):
    a, b = (torch.randint(-3, 4, (rows, K)).half() for rows in (2 * sizes[0], sizes[1]))
    c = torch.full((len(a), len(b)), torch.nan)
    kernel = _product[(1,)](a, b, c, K, *sizes, **options)
    assert torch.equal(c, a.float() @ b.float().T)
    return kernel


def list_counts(assembly):
    return {int(count) for count in re.findall(r"vmcnt\((\d+)\)", assembly)}


@pytest.mark.parametrize("stages", [2, 3, 4])
@pytest.mark.parametrize(("target", "loads"), [("gfx950", 3), ("gfx942", 12)])
def test_a_wait_leaves_later_stages_on_their_way(target, loads, stages, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    monkeypatch.setenv("TEGULA_PLAN", f"stages={stages}")
    for K in 16, 32, 48, 96, 208:
        kernel = product(K, num_stages=stages)
    assembly = kernel.asm["amdgcn"]
    assert list_counts(assembly) == {0, (stages - 2) * loads}
    # LLVM adds no wait of its own on the way from there to the barrier and the reads.
    wait = rf"vmcnt\({(stages - 2) * loads}\)"
    assert re.search(rf"{wait}((?!vmcnt).)*s_barrier", assembly, re.S)


@pytest.mark.parametrize(("K", "is_direct"), [(100, True), (102, True), (104, False), (101, False)])
def test_words_go_straight_to_lds_only_where_vectors_are_short(K, is_direct, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "gfx942")
    monkeypatch.setenv("TEGULA_DISABLE", "restage")  # So that the model does not decide.
    assert ("load.lds" in product(K, num_stages=2).asm["llir"]) == is_direct


TURNS = {"sizes": (256, 128, 64), "num_warps": 8, "num_stages": 3}


def test_waves_take_turns(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "gfx950")
    for K in 0, 64, 128, 336:
        kernel = product(K, **TURNS)
    _, turn, _ = re.split("s_setprio", kernel.asm["amdgcn"])
    assert turn.count("v_mfma") == kernel.asm["amdgcn"].count("v_mfma") == 16
    assert not re.search("ds_read|buffer_load|s_barrier", turn)
    assert kernel.n_spills == 0


@pytest.mark.parametrize(
    "options", [{"num_stages": 2}, {"num_warps": 4}, {"sizes": (256, 256, 32), "maxnreg": 168}]
)
def test_turns_need_a_third_stage_eight_waves_and_registers(options, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "gfx950")
    monkeypatch.setenv("TEGULA_DISABLE", "restage,widen")
    assert "setprio" not in product(208, **TURNS | options).asm["llir"]


def weaken(line):
    """Without a barrier or a wait for LDS, or with a wait that leaves one more load."""
    if wait := re.search(r"s\.waitcnt\(i32 (\d+)\)", line):
        return line.replace(wait[1], str(int(wait[1]) + 1)) if int(wait[1]) >> 8 & 15 else ""
    return "" if "s.barrier" in line else line


def has_nothing_to_await(lines, number):
    """The first wait for loads, one for LDS with no access to it since a barrier, or the barrier
    before the result is staged, which waves that took turns have no need of."""
    if "s.barrier" in lines[number]:
        return "setprio" in "".join(lines[:number]) and "s.barrier()," not in "".join(
            lines[number + 1 :]
        )
    wait = re.search(r"s\.waitcnt\(i32 (\d+)\)", lines[number])
    before = "\n".join(lines[:number])
    if wait and int(wait[1]) >> 8 & 15:
        return "s.waitcnt" not in before
    since = before.rpartition("s.barrier")[2]
    return wait and not re.search(r"(load|store) .*ptr addrspace\(3\)", since)


@pytest.mark.parametrize(
    ("target", "options"),
    [("gfx950", {"num_stages": 3}), ("gfx942", {"num_stages": 3}), ("gfx950", TURNS)],
)
def test_no_wait_or_barrier_of_the_loop_can_be_weakened(target, options, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    monkeypatch.setenv("TEGULA_PLAN", "stages=3")
    kernel = product(336, **options)
    lines, missed = kernel.asm["llir"].splitlines(), []
    changes = [(i, weaken(x)) for i, x in enumerate(lines) if "call" in x and weaken(x) != x]
    for number, line in changes:
        llir = "\n".join([*lines[:number], line, *lines[number + 1 :]])
        simulation = _native.Simulation(llir.encode(), kernel._variant)
        monkeypatch.setattr(kernel, "_simulation", simulation)
        try:
            for K in 16, 336:
                product(K, **options)
            missed.append(number)
        except tegula.SimulationError:
            pass
    assert len(changes) > 4
    assert not [(x, lines[x]) for x in missed if not has_nothing_to_await(lines, x)]
