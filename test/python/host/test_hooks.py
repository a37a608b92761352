"""Watching kernels: hooks, the log, and their names in a profiler."""

import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import tegula
import tegula.language as tl
from tegula import knobs


def _fill(out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 1.0, mask=i < n)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path))
    with knobs.runtime.scope(), knobs.compilation.scope():
        yield


@pytest.fixture
def out(device):
    return torch.zeros(1024, device=device)


def test_launch_hooks_surround_each_launch_while_they_are_set(out):
    def describe(grid, metadata, arguments):
        calls.append("described")
        return {"bytes": arguments["n"] * 4, "grid": grid, "warps": metadata.num_warps}

    def enter(metadata):
        calls.append((out.sum().item(), metadata))

    kernel, calls = tegula.jit(_fill, launch_metadata=describe), []
    kernel[(2,)](out, 512, 512)
    knobs.runtime.launch_enter_hook.add(enter)
    knobs.runtime.launch_exit_hook = enter
    try:
        kernel[(2,)](out, n=1024, BLOCK=512)
    finally:
        knobs.runtime.launch_enter_hook.remove(enter)
        knobs.runtime.launch_exit_hook = None
    kernel[(2,)](out, 1024, 512)
    (before, metadata), (after, same) = calls
    assert (before, after) == (512, 1024) and same is metadata
    facts = metadata.get()
    assert [facts[name] for name in ("name", "bytes", "grid", "warps")] == [
        "_fill",
        4096,
        (2, 1, 1),
        4,
    ]
    assert metadata.get() == facts and calls[2:] == ["described"]


def test_load_hooks_are_called_once_for_each_variant(out):
    kernel, calls = tegula.jit(_fill), []
    kernel.warmup(out, 1024, 512, grid=(2,))
    knobs.runtime.kernel_load_start_hook = lambda *facts: calls.append(
        ("start", facts[2], facts[4])
    )
    knobs.runtime.kernel_load_end_hook = lambda *facts: calls.append(("end", facts[2], facts[4]))
    for _ in range(2):
        compiled = kernel[(2,)](out, 1024, 512)
    assert calls == [("start", "_fill", compiled.hash), ("end", "_fill", compiled.hash)]


def test_compile_hooks_hear_of_each_new_variant(out):
    kernel, calls = tegula.jit(_fill), []
    knobs.runtime.jit_cache_hook = lambda **facts: calls.append(("before", facts))
    knobs.runtime.jit_post_compile_hook = lambda **facts: calls.append(("after", facts))
    for n in (1024, 512, 1001):
        kernel[(2,)](out, n, 512, num_warps=2)
    assert [when for when, _ in calls] == ["before", "after"] * 2
    facts = calls[0][1]
    assert facts["fn"].jit_function is kernel and not facts["is_manual_warmup"]
    assert facts["repr"].endswith("(out=*fp32, n=i32, BLOCK=512)")
    assert facts["compile"]["signature"] == {"out": "*fp32", "n": "i32", "BLOCK": "constexpr"}
    assert (facts["compile"]["constants"], facts["compile"]["num_warps"]) == ({(2,): 512}, 2)


def test_a_hook_can_put_off_a_compile_and_have_it_done_later(out):
    kernel, calls, hits = tegula.jit(_fill), [], []
    knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
    knobs.runtime.jit_cache_hook = lambda compile, **_: not calls.append(compile)
    assert kernel[(2,)](out, 1024, 512) is None and not out.any()
    knobs.runtime.jit_cache_hook = None
    kernel.preload(calls[0]["specialization_data"])
    kernel[(2,)](out, 1024, 512)
    assert hits == [True] and out.all()


def test_the_listener_tells_a_compile_from_a_hit(out):
    calls = []
    knobs.compilation.listener = lambda **facts: calls.append(facts)
    for _ in range(2):
        tegula.jit(_fill)[(2,)](out, 1024, 512)
    cold, hit = calls
    assert (cold["cache_hit"], hit["cache_hit"]) == (False, True)
    assert cold["src"].fn.fn is _fill and cold["metadata"]["name"] == "_fill"
    assert cold["times"].total > cold["times"].total_lowering > hit["times"].total_lowering == 0


def test_each_compile_is_logged_with_its_cause(out, caplog):
    kernel = tegula.jit(_fill, repr=lambda _: "logged")
    with caplog.at_level(logging.INFO, "tegula"):
        kernel[(2,)](out, 1001, 512)
        kernel[(2,)](out, 1003, 512)
        kernel[(2,)](out, 1024, 512)
        kernel[(2,)](out.half(), 1024, 512)
        kernel[(2,)](out[1:].half()[1:], 1000, 512)
        kernel[(2,)](out, 1024, 512, num_stages=1)
    first, faster, other_type, guard, option = (
        x.cause for x in caplog.records if x.name == "tegula"
    )
    assert first == "it has not been compiled before"
    assert faster.startswith("faster code is possible now that") and "n = 1024" in faster
    assert other_type == "out is *fp16, where it was *fp32"
    assert guard.startswith("the launch breaks the guard `out % ")
    assert option == "num_stages is 1, where it was 3"
    assert "compiled logged for " in caplog.text


def test_a_kernel_can_name_itself(out):
    def name(specialization):
        return f"fill<{specialization.signature['out']}>_{specialization.constants['BLOCK']}"

    compiled = tegula.jit(_fill, repr=name)[(2,)](out, 1024, 512)
    assert compiled.metadata.name == "fill__fp32__512" and out.all()


def test_torchs_profiler_shows_each_kernels_name(out, device):
    if device != "cuda":
        pytest.skip("the profiler sees only what runs on a GPU")
    kernels = tegula.jit(_fill), tegula.jit(_fill, repr=lambda _: "renamed")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for kernel in kernels * 4:
            kernel[(2,)](out, 1024, 512)
        torch.cuda.synchronize()
    assert {"_fill", "renamed"} <= {event.name for event in profile.events()}


def test_knobs_stand_for_the_variables(out):
    hits = []
    knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
    for always in (False, True, False):
        with knobs.compilation.scope():
            knobs.compilation.always_compile = always
            tegula.jit(_fill)[(2,)](out, 1024, 512)
    assert hits == [False, False, True] and "TEGULA_ALWAYS_COMPILE" not in os.environ


def test_a_knob_that_would_do_nothing_is_refused():
    with pytest.raises(AttributeError, match="does not provide the knob `override`"):
        knobs.compilation.override = True
    with pytest.raises(ValueError, match="does not provide a way to change its stages"):
        knobs.runtime.add_stages_inspection_hook = print


def test_warmups_can_compile_side_by_side(out):
    kernel, threads = tegula.jit(_fill), set()
    knobs.runtime.jit_post_compile_hook = lambda **_: threads.add(threading.current_thread())
    with ThreadPoolExecutor(2) as pool:
        with tegula.AsyncCompileMode(pool):
            futures = [kernel.warmup(out, 1024, block, grid=(2,)) for block in (256, 512)]
        assert kernel[(2,)](out, 1024, 512) is futures[1].result() and futures[0].name == "_fill"
        with pytest.raises(tegula.CompilationError), tegula.AsyncCompileMode(pool):
            kernel.warmup(out, 1024, 0, grid=(2,))
    assert threads and threading.current_thread() not in threads
