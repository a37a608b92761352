import ctypes
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fake_torch as torch
import pytest

import tegula
import tegula.language as tl
from tegula import _cli
from tegula.runtime import _cache, compiled
from tegula.runtime._driver import timing
from tegula.runtime.autotuner import _search
from tegula.tools.tensor_descriptor import TensorDescriptor


def _fill(out, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= 1024)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 1.0, mask=i < n)


def grid(meta):
    return (tegula.cdiv(meta["n"], meta["BLOCK"]),)


class Bench:
    """Takes a launch to be the faster, the closer its grid is to four programs."""

    def __init__(self, driver):
        self.driver, self.grids = driver, []

    def __call__(self, call, quantiles, **budget):
        call()
        self.grids.append(self.driver.launches()[-1].grid[0])
        return [1 + abs(self.grids[-1] - 4)] * len(quantiles)


@pytest.fixture
def bench(driver, monkeypatch, tmp_path):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TEGULA_TUNE_BY_MODEL", "0")  # So that trials come in the given order.
    monkeypatch.setenv("TEGULA_DISABLE", "gang")  # So that a launch has a block for each program.
    bench = Bench(driver)
    monkeypatch.setattr(timing, "do_bench", bench)
    return bench


def tune(blocks=(128, 2048, 256, 512), **options):
    configs = [tegula.Config({"BLOCK": block}) for block in blocks]
    return tegula.autotune(configs, key=["n"], **options)(tegula.jit(_fill))


def test_the_fastest_that_compiles_is_kept_for_each_key(driver, bench):
    kernel, out = tune(), torch.Tensor(2048)
    kernel[grid](out, 1024)
    assert bench.grids == [8, 4, 2]
    assert kernel.best_config.kwargs == {"BLOCK": 256}
    kernel[grid](out, n=2048)
    assert kernel.best_config.kwargs == {"BLOCK": 512}
    assert list(kernel.cache) == [(1024, "torch.float32"), (2048, "torch.float32")]
    kernel[grid](torch.Tensor(2048, torch.float16), 2048)
    assert len(kernel.cache) == 3


def _sum_steps(x, steps, STEP: tl.constexpr):
    i, total = tl.arange(0, 1024), tl.zeros((1024,), tl.float32)
    for step in range(0, tl.load(steps), STEP):
        total += tl.exp(tl.load(x + i) * step)
    tl.store(x + 1024 + i, total)


@pytest.mark.parametrize(
    ("milliseconds", "options", "setting", "timed"),
    [
        (0.001, {}, "1", [32, 16, 8, 4]),
        (1000, {}, "1", [32, 16, 8, 4, 2, 1]),
        (0.001, {"rep": 1}, "1", [32, 16, 8, 4, 2, 1]),
        (0.001, {}, "0", [1, 2, 4, 8, 16, 32]),
    ],
    ids=["hopeless", "the model is wrong", "the user's timer", "no model"],
)
def test_the_most_promising_are_timed_first(
    driver, bench, monkeypatch, milliseconds, options, setting, timed
):
    """The loop's length is in the GPU's memory."""
    monkeypatch.setenv("TEGULA_TUNE_BY_MODEL", setting)
    monkeypatch.setattr(timing, "do_bench", lambda *_, **__: [milliseconds] * 3)
    configs = [tegula.Config({"STEP": 2**power}) for power in range(6)]
    kernel = tegula.autotune(configs, key=[], **options)(tegula.jit(_sum_steps))
    steps = torch.Tensor(4, torch.int32)
    ctypes.c_int32.from_address(steps.data_ptr()).value = 4096
    kernel[(1,)](torch.Tensor(2048), steps)
    assert [config.kwargs["STEP"] for config in kernel.configs_timings] == timed


@pytest.mark.parametrize("blocks", [(128, 256), (128, 2048)])
def test_a_first_launch_is_reset_without_trials_too(driver, bench, blocks):
    calls = []
    for launches in (1, 2):  # The second finds the first's choice on disk.
        kernel = tune(blocks, pre_hook=lambda _, reset_only=False: calls.append(reset_only))
        kernel[grid](torch.Tensor(1024), 1024)
        assert calls.count(True) == launches


def test_a_tuned_launch_is_native_and_obeys_the_cache(driver, bench, monkeypatch):
    kernel, out = tune(), torch.Tensor(1024)
    kernel[grid](out, 1024)
    driver.events()
    monkeypatch.delattr(_search, "Launch")
    kernel[grid](out, n=1024)
    kernel.cache[1024, "torch.float32"] = tegula.Config({"BLOCK": 64}, num_warps=1)
    kernel[grid](out, 1024)
    assert [(e.grid[0], e.threads) for e in driver.launches()] == [(4, 128), (16, 32)]


def test_a_tuned_launch_obeys_later_edits(driver, bench):
    kernel, out, seen = tune(), torch.Tensor(1024), []
    kernel[grid](out, 1024)
    kernel.best_config.num_warps = 2
    kernel[grid](out, 1024)
    assert driver.launches()[-1].threads == 64
    kernel.fn.add_pre_run_hook(lambda *args, BLOCK, **options: seen.append(BLOCK))
    kernel[grid](out, 1024)
    kernel.fn = tegula.heuristics({"num_ctas": lambda _: seen.append("wrapper")})(tegula.jit(_fill))
    kernel[grid](out, 1024)
    assert seen == [256, "wrapper"]
    kernel.configs = [tegula.Config({"BLOCK": 32})]
    kernel[grid](out, 1024)
    assert driver.launches()[-1].grid[0] == 32


def test_results_are_kept_on_disk_by_device(bench, monkeypatch):
    tune()[grid](torch.Tensor(1024), 1024)
    again = tune()
    again[grid](torch.Tensor(1024), 1024)
    assert len(bench.grids) == 3 and again.best_config.kwargs == {"BLOCK": 256}
    with torch.cuda.device(1):
        tune()[grid](torch.Tensor(1024, device=1), 1024)
    assert len(bench.grids) == 6
    monkeypatch.setenv("TEGULA_CACHE_AUTOTUNING", "0")
    tune()[grid](torch.Tensor(1024), 1024)
    assert len(bench.grids) == 9


@pytest.mark.parametrize("clears", [False, True])
def test_a_result_saved_in_version_one_is_used(bench, tmp_path, clears):
    shutil.copytree(Path(__file__).with_name("tuning-v1"), tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("*/*"):
        path.chmod(0o600)
    if clears:
        _cli.main(["cache", "clear"])
    kernel = tune()
    kernel[grid](torch.Tensor(1024), 1024)
    assert bench.grids == [] and kernel.best_config.kwargs == {"BLOCK": 256}


def test_results_outlast_the_compiled_kernels(bench, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_MEGABYTES", "0")
    for command in (["cache", "clear"], ["cache", "clear", "--tuning"], ["cache"]):
        tune()[grid](torch.Tensor(1024), 1024)
        _cli.main(command)
        assert not _cache.list_files()
    assert bench.grids == [8, 4, 2] * 2


def test_close_configurations_are_timed_again(bench):
    tune(blocks=(256, 512, 128))[grid](torch.Tensor(768), 640)
    assert bench.grids == [3, 2, 5, 3, 5]


def test_threads_that_meet_one_key_tune_it_once(bench):
    out, trials = torch.Tensor(1024), []

    def do_bench(call, quantiles):
        trials.append(call())
        return [len(trials)] * 3

    kernel = tune(do_bench=do_bench)
    with ThreadPoolExecutor(4) as pool:
        kernels = list(pool.map(lambda _: kernel[grid](out, 1024), range(4)))
    assert len(trials) == 3 and len({compiled.hash for compiled in kernels}) == 1


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_on_a_terminal(bench, capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    tune()[grid](torch.Tensor(1024), 1024)
    shown = capsys.readouterr().err
    assert ("compiling 4 of 4" in shown and "timing 3 of 3" in shown) if is_terminal else not shown


def test_pruning(bench):
    def prune(configs, named, **keywords):
        assert set(named) == {"out"} and keywords["n"] == 1024
        yield from configs[1:]

    pruning = {"early_config_prune": prune, "perf_model": lambda BLOCK, **_: BLOCK, "top_k": 2}
    tune(prune_configs_by=pruning, do_bench=bench)[grid](torch.Tensor(1024), n=1024)
    assert bench.grids == [4, 2]


def test_hooks_surround_each_trial(bench):
    calls = []
    kernel = tune(
        blocks=(256, 512),
        pre_hook=lambda args, reset_only=False: calls.append((args["BLOCK"], reset_only)),
        post_hook=lambda args, exception: calls.append(exception),
    )
    kernel[grid](torch.Tensor(1024), 1024)
    assert calls == [(256, False), None, (512, False), None, (256, True)]


def test_if_nothing_compiles_the_reason_is_raised(bench):
    with pytest.raises(tegula.CompileTimeAssertionFailure):
        tune(blocks=(2048, 4096))[grid](torch.Tensor(1024), 1024)


def test_each_configuration_compiles_with_its_own_descriptor(bench):
    def set_block(arguments):
        arguments["out"].block_shape = [arguments["BLOCK"]]

    configs = [tegula.Config({"BLOCK": b}, pre_hook=set_block) for b in (64, 128, 256, 512)]

    @tegula.autotune(configs, key=["n"])
    @tegula.jit
    def fill(out, n, BLOCK: tl.constexpr):
        out.store([tl.program_id(0) * BLOCK], tl.full((BLOCK,), 1.0, tl.float32))

    fill[grid](TensorDescriptor(torch.Tensor(1024), [1024], [1], [1]), 1024)
    assert bench.grids == [16, 8, 4, 2]


def test_explain_leaves_out_the_configurations_that_lost(driver, bench, tmp_path, monkeypatch):
    monkeypatch.setattr(tegula, "install_as_triton", lambda: None)
    monkeypatch.setattr(compiled, "recording", None)
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")
    monkeypatch.syspath_prepend(tmp_path)
    script, output = tmp_path / "script.py", tmp_path / "kernels.json"
    script.write_text(
        f"from {__name__} import grid, torch, tune\n"
        "for n in (1024, 2048): tune()[grid](torch.Tensor(2048), n)"
    )
    assert _cli.main(["explain", str(script), "-o", str(output)]) == 0
    kernels = json.loads(output.read_text())["kernels"]
    assert [kernel["constants"] for kernel in kernels] == [["BLOCK=256"], ["BLOCK=512"]]
