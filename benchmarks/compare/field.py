"""Measures a case of the field: the sum of the times of the kernels that the compiler made."""

import functools
import statistics
from collections.abc import Callable
from typing import Any

import torch

from benchmarks import suites
from benchmarks.builds import Build
from benchmarks.compare import timing
from benchmarks.compare.teams import Gpu, Records
from benchmarks.field.cases import CASES

_TURNS, _REPEATS = 4, 6


class _Hooks:
    """Gives every build the same few configurations and the same timer, and sees its launches."""

    gpu: Gpu
    options: dict[str, Any]

    def __init__(self) -> None:
        self.tuners: list[Any] = []
        # By name, each launch's compiled kernel and arguments. None while nobody watches.
        self.launched: dict[str, tuple[Any, dict[str, Any]]] | None = None
        self._hook_autotuner()
        self._hook_launches()

    def _time_trial(self, call: Callable[[], Any]) -> float:
        """In milliseconds. The first call compiles, and so needs no lock."""
        call()
        marks = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(6)]
        with self.gpu.locked():
            for start, end in marks:
                torch.cuda._sleep(400_000)  # Lets the host run ahead.
                timing.evict_cache()
                start.record()
                call()
                end.record()
        return float(sorted(start.elapsed_time(end) for start, end in marks)[1])

    def _hook_autotuner(self) -> None:
        from triton.runtime import Autotuner

        create, prune = Autotuner.__init__, Autotuner.prune_configs

        def create_with_our_timer(tuner: Any, *args: Any, **kwargs: Any) -> None:
            create(tuner, *args, **kwargs)
            tuner._do_bench = lambda call, quantiles: [self._time_trial(call)] * 3
            tuner.cache_results = False
            self.tuners.append(tuner)

        Autotuner.__init__ = create_with_our_timer
        Autotuner.prune_configs = lambda tuner, kwargs: suites.spread(list(prune(tuner, kwargs)))

    def _hook_launches(self) -> None:
        from torch._inductor.runtime.benchmarking import benchmarker
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner
        from triton.runtime import Autotuner, Heuristics, JITFunction, KernelInterface

        launch, launch_inductors = JITFunction.run, CachingAutotuner.run

        def watch(function: Any, *args: Any, **kwargs: Any) -> Any:
            kernel = launch(function, *args, **kwargs | self.options)
            if self.launched is not None and not kwargs.get("warmup"):
                given = dict(zip(function.arg_names, args, strict=False)) | kwargs | self.options
                self.launched[kernel.name[: timing.NAME_LENGTH]] = kernel, given
            return kernel

        def watch_inductor(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            result = launch_inductors(tuner, *args, **kwargs)
            if self.launched is not None:
                config = tuner.launchers[0].config
                kernel = next(x.kernel for x in tuner.compile_results if x.config == config)
                if launcher := getattr(kernel, "_launcher", None):  # It may have other variants.
                    kernel = [x for family in launcher._families.values() for x in family.kernels][
                        -1
                    ]
                self.launched[kernel.name[: timing.NAME_LENGTH]] = kernel, config.all_kwargs()
            return result

        JITFunction.run, CachingAutotuner.run = watch, watch_inductor
        benchmarker.benchmark_gpu = lambda call, *args, **kwargs: self._time_trial(call)
        for kind in (JITFunction, Autotuner, Heuristics):  # Tegula's native launch skips `run`.
            kind.__getitem__ = KernelInterface.__getitem__


_install_hooks = functools.cache(_Hooks)


def _sample_all(outputs: Any) -> list[torch.Tensor]:
    if isinstance(outputs, torch.Tensor):
        return [timing.sample(outputs)]
    return [x for item in outputs or () for x in _sample_all(item)]


def _time_kernels(call: Callable[[], Any], gpu: Gpu) -> dict[str, dict[str, Any]]:
    trace = timing.Trace()
    with trace.recording():
        for _ in gpu.turns(_TURNS):
            for _ in range(_REPEATS):
                trace.time(call)
    last = trace.calls[-1]
    sums = {name: [sum(launches[name]) for launches in trace.calls] for name in last}
    return {
        name: {"us": statistics.median(x), "least_us": min(x), "launches": len(last[name])}
        for name, x in sums.items()
    }


def measure(name: str, build: Build, gpu: Gpu) -> Records:
    hooks = _install_hooks()
    hooks.gpu, hooks.options = gpu, build.setting.options
    # No case may inherit another's choices.
    torch.compiler.reset()
    for tuner in hooks.tuners:
        tuner.cache.clear()
    torch.manual_seed(0)
    work = CASES[name].make()

    if build.name == "vendor":
        if not work.vendor:
            return {}
        work.vendor()
        return {build.name: {"us": sum(x["us"] for x in _time_kernels(work.vendor, gpu).values())}}

    first = _sample_all(work.run())
    launched = hooks.launched = {}
    errors = list(map(timing.difference, _sample_all(work.run()), first))
    hooks.launched = None
    if work.expected:
        errors += map(timing.difference, first, _sample_all(work.expected()))

    times = _time_kernels(work.run, gpu)
    kernels: dict[str, dict[str, Any]] = {}
    for kernel_name, (kernel, given) in launched.items():
        if kernel_name in times:  # Its grid may have been empty.
            settings = {key: x for key, x in given.items() if type(x) in (int, float, bool, str)}
            facts = timing.describe(kernel) | {"settings": settings}
            kernels[kernel_name] = times[kernel_name] | facts
    record = {
        "us": sum(kernel["us"] for kernel in kernels.values()),
        "kernels": kernels,
        "error": max(errors),
        "flops": work.flops,
        "bytes": work.least_bytes,
        "outputs": [x.numpy() for x in first],
    }
    return {build.name: record}
