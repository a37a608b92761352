"""Measures a case of the yardstick or the sweep, at the best of its configurations."""

import collections
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from benchmarks import suites
from benchmarks.builds import Build
from benchmarks.compare import timing
from benchmarks.compare.teams import Gpu, Records
from benchmarks.sweep.cases import CASES
from benchmarks.yardstick import run, workloads

_Calls = dict[str, Callable[[], Any]]
# All configurations are timed in the first turns, and the best two in the rest.
_HEATS, _FINALS, _REPEATS = 4, 8, 4
_AGREEMENT = 1e-2


def _time_in_turns(calls: _Calls, gpu: Gpu) -> dict[str, Any]:
    """By the yardstick's own method: the median of events around a launch."""
    flush = torch.empty(256 << 20, dtype=torch.uint8, device="cuda")
    times: dict[str, list[float]] = collections.defaultdict(list)
    heats: dict[str, float] = {}
    for turn in gpu.turns(_HEATS + _FINALS):
        if turn == _HEATS:
            heats = {name: statistics.median(times.pop(name)) for name in calls}
            calls = {name: calls[name] for name in sorted(heats, key=heats.__getitem__)[:2]}
        marks = []
        for name, call in calls.items():
            for _ in range(_REPEATS):
                start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                flush.zero_()
                flush.zero_()  # Keeps the GPU busy while the host enqueues the call.
                start.record()
                call()
                end.record()
                marks.append((name, start, end))
        torch.cuda.synchronize()
        for name, start, end in marks:
            times[name].append(start.elapsed_time(end) * 1e3)
    finals = {name: statistics.median(each) for name, each in times.items()}
    best = min(finals, key=finals.__getitem__)
    return {"us": finals[best], "best": best, "configs": heats | finals}


def _name(config: dict[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in config.items())


def _find_fitting(workload: Any, build: Build) -> list[dict[str, Any]]:
    """Launches each configuration once, which compiles it."""
    import triton

    fitting, refusals = [], []
    for config in workload.configs:
        try:
            workload.launch(suites.load_kernels(), **config | build.setting.options)
            fitting.append(config | build.setting.options)
        except triton.OutOfResources as refusal:
            refusals.append(refusal)
    if not fitting:
        raise refusals[0]
    return fitting


def _bind(workload: Any, configs: list[dict[str, Any]]) -> _Calls:
    return {_name(c): partial(workload.launch, suites.load_kernels(), **c) for c in configs}


def measure_yardstick(name: str, build: Build, gpu: Gpu) -> Records:
    torch.backends.cudnn.benchmark = True
    with torch.device("cuda"):
        workload = workloads.WORKLOADS[name](small=False)
    torch.cuda.empty_cache()
    if build.name == "vendor":
        calls = workload.rivals
        for call in calls.values():
            call()
        return {build.name: _time_in_turns(calls, gpu)} if calls else {}
    configs = _find_fitting(workload, build)
    with gpu.locked():  # The checks take much memory.
        for config in configs:
            run.first_call(workload, suites.load_kernels(), config)
            run.check_repeatable(workload, suites.load_kernels(), config)
        torch.cuda.empty_cache()
    work = {"flops": workload.flops, "bytes": workload.bytes}
    return {build.name: _time_in_turns(_bind(workload, configs), gpu) | work}


def measure_sweep(name: str, build: Build, gpu: Gpu) -> Records:
    if build.name == "vendor":
        return {}
    workload = CASES[name]()
    calls, first = _bind(workload, _find_fitting(workload, build)), None
    for config, call in calls.items():
        workload.out.fill_(float("nan"))
        call()
        result = workload.out.float().clone()
        first = result if first is None else first
        if not (result - first).norm() <= _AGREEMENT * first.norm():
            raise AssertionError(f"the result at {config} differs from the first, or has a NaN")
    return {build.name: _time_in_turns(calls, gpu) | {"outputs": [timing.sample(first).numpy()]}}
