"""Predicts each launch that was timed, and keeps what the model needs to do so again."""

import mmap
import os
import pickle
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import suites
from benchmarks.corpus.launches import Corpus, Launch
from benchmarks.prediction import timings
from tegula import _native

_OWN_SUITES = ("yardstick", "sweep", "causes")


class Inputs(NamedTuple):
    planned: bytes
    block: bytes
    resources: tuple[int, int, int, int]
    arguments: list[int]
    grid: list[int]
    storages: list[tuple[int, int]]
    pages: dict[tuple[int, int], bytes]
    multiprocessors: int
    # What launches share that differ only in their configuration.
    problem: str
    # Of a whole `kernel.predict` once the kernel is compiled, in the processor's time.
    milliseconds: float


class Sample:
    def __init__(self, name: str, timing: timings.Timing, inputs: Inputs) -> None:
        self.name, self.microseconds = name, timing.microseconds
        self.problem, self.milliseconds = inputs.problem, inputs.milliseconds
        self.suite = name.partition(".")[0]
        self.library = "own" if self.suite in _OWN_SUITES else self.suite
        threads, shared, registers, _ = inputs.resources
        self.is_as_timed = timing[1:] == (threads, registers, shared)
        values = _native.LaunchValues(inputs.arguments, inputs.grid)
        values.multiprocessors = inputs.multiprocessors
        for at, storage in enumerate(inputs.storages):
            values.set_pointer(at, inputs.arguments[at], *storage)
        self.predictor = _native.Predictor(
            inputs.planned,
            inputs.block,
            _native.Resources(*inputs.resources),
            values,
            lambda begin, end: inputs.pages.get((begin, end), b""),
        )

    def predict(self, calibration: dict[str, float]) -> float:
        return float(self.predictor.predict(calibration=calibration)["microseconds"])


def _bind(corpus: Corpus, launch: Launch) -> dict[str, Any]:
    """On host arrays of the true sizes, whose pages exist only where something was recorded."""
    import torch

    raw = [torch.frombuffer(mmap.mmap(-1, x.size + 8), dtype=torch.uint8) for x in launch.storages]
    for storage, buffer in zip(launch.storages, raw, strict=True):
        if storage.contents:
            data = bytearray(corpus.read_contents(storage))
            buffer[: len(data)] = torch.frombuffer(data, dtype=torch.uint8)
        for index, target, offset in storage.pointers:
            buffer.view(torch.int64)[index] = raw[target].data_ptr() + offset

    def array(number: int, offset: int, dtype: str) -> torch.Tensor:
        return raw[number][offset : launch.storages[number].size].view(getattr(torch, dtype))

    return launch.bind(array)


def _observe(corpus: Corpus, name: str) -> Inputs:
    launch_name, options = timings.split_name(name)
    launch = corpus.launches[launch_name]
    function, arguments = corpus.load_kernel(launch), _bind(corpus, launch) | options
    assert function.warmup(grid=launch.grid, **arguments).n_regs
    start = time.process_time()
    kernel = function.predict(grid=launch.grid, **arguments).kernel
    milliseconds = 1e3 * (time.process_time() - start)
    tuned = {x.name for x in function.params if x.is_constexpr} | {"num_warps", "num_stages"}
    fixed = [x for x in launch.arguments.items() if x[0] not in tuned or not x[1].isdecimal()]
    values, _, pages = kernel._last_launch
    metadata, build = kernel.metadata, kernel._build
    return Inputs(
        build.read("planned"),
        build.read("block"),
        (metadata.threads, metadata.shared, kernel.n_regs, build.usage["spilled_bytes"]),
        values.arguments,
        values.grid,
        values.storages,
        pages,
        next(x.multiprocessors for x in _native.get_chips() if x.name == metadata.target),
        repr((launch_name.rpartition(".")[0], fixed, [x.size for x in launch.storages])),
        milliseconds,
    )


def load(folder: Path, patterns: list[str], file: Path | None) -> list[Sample]:
    os.environ.update(TEGULA_TARGET="sm_90a", TEGULA_CHECK_PROMISES="0")
    corpus, timed = Corpus.open(folder), timings.read()
    saved: dict[str, Inputs] = pickle.loads(file.read_bytes()) if file and file.exists() else {}
    names = suites.select(timed, patterns)
    if missing := [name for name in names if name not in saved]:
        print(f"compiling {len(missing)} launches", file=sys.stderr)
        saved |= {name: _observe(corpus, name) for name in missing}
        if file:
            file.write_bytes(pickle.dumps(saved))
    return [Sample(name, timed[name], saved[name]) for name in names]
