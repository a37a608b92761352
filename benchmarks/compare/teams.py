"""Shares one GPU among many processes, which get ready at once and are timed one at a time.

A team has a worker for each build, and takes one case after another. When all its workers are
ready, every other team is stopped, and they take turns, so that each meets the same clocks. The
order is drawn anew for each round, since a hot turn slows the next.
"""

import contextlib
import fcntl
import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from benchmarks.builds import Build

# By column of the report. A build gives one column, or one for each setting.
Records = dict[str, dict[str, Any]]
_CASE_SECONDS, _TURN_SECONDS = 300, 20
_TIME_SLICE_SECONDS, _MOST_DRAINING_SECONDS = 5e-4, 0.15
_WANTS_TURN, _HAS_HAD_TURNS = "turn", "done"


@contextlib.contextmanager
def _locked(scratch: Path) -> Iterator[None]:
    with open(scratch / "lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _wait_until_idle() -> None:
    """A stopped process may have left work on the GPU. Ours would wait for its time slice."""
    end, quick = time.monotonic() + _MOST_DRAINING_SECONDS, 0
    while quick < 3 and time.monotonic() < end:
        time.sleep(_TIME_SLICE_SECONDS)
        start = time.monotonic()
        torch.empty(1, device="cuda").zero_().item()
        quick = quick + 1 if time.monotonic() - start < _TIME_SLICE_SECONDS else 0


class Gpu:
    """A worker's side of the sharing."""

    def __init__(self, scratch: Path, pipe: Connection) -> None:
        self._scratch, self._pipe = scratch, pipe

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps out others that ask, but not their first launches. Good enough for tuning."""
        with _locked(self._scratch):
            signal.alarm(_TURN_SECONDS)  # Ends this process if a kernel hangs.
            try:
                yield
                torch.cuda.synchronize()
            finally:
                signal.alarm(0)

    def turns(self, count: int) -> Iterator[int]:
        """Each step of this loop has the GPU to itself. A case has one such loop."""
        with self.locked():
            pass
        for turn in range(count):
            self._pipe.send(_WANTS_TURN)
            if self._pipe.recv():
                _wait_until_idle()
            yield turn
            torch.cuda.synchronize()
        self._pipe.send(_HAS_HAD_TURNS)


Measure = Callable[[str, Build, Gpu], Records]


def _serve(build: Build, measure: Measure, scratch: Path, pipe: Connection) -> None:
    os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", TEGULA_CACHE_AUTOTUNING="0")
    torch.set_num_threads(1)
    build.activate(Path(os.environ.get("BENCHMARK_CACHES", scratch)) / build.name)
    while True:
        case = pipe.recv()
        torch.manual_seed(0)
        try:
            pipe.send(measure(case, build, Gpu(scratch, pipe)))
        except Exception as error:
            print(f"{case} under {build.name}:\n{traceback.format_exc(-6)}", file=sys.stderr)
            # A fault on the GPU spoils the process.
            return pipe.send(RuntimeError(f"{type(error).__name__}: {error}"[:1000]))
        torch.cuda.empty_cache()


class _Worker:
    def __init__(self, build: Build, measure: Measure, scratch: Path) -> None:
        self._build, self._arguments = build, (build, measure, scratch)
        self._process: Any = None
        self._records: Records | None = None

    def begin(self, case: str) -> None:
        if not self._process:
            context = multiprocessing.get_context("forkserver")
            self._pipe, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(*self._arguments, theirs))
            process.start()
            theirs.close()
            self._process = process
        self._records = None
        self._pipe.send(case)

    def wants_turn(self, seconds: float = _CASE_SECONDS) -> bool:
        """Waits for the next message."""
        try:
            message = self._pipe.recv() if self._pipe.poll(seconds) else TimeoutError("timed out")
        except (EOFError, OSError):
            message = RuntimeError("the process died, or a kernel hung")
        if isinstance(message, Exception):
            self.end()
            message = {self._build.name: {"failure": str(message)}}
        if isinstance(message, dict):
            self._records = message
        return bool(message == _WANTS_TURN)

    def take_turn(self, is_first: bool) -> bool:
        """Whether it wants another."""
        with contextlib.suppress(OSError):
            self._pipe.send(is_first)
        return self.wants_turn(_TURN_SECONDS)

    def finish(self) -> Records:
        while self._records is None:
            self.wants_turn()
        return self._records

    def send_signal(self, number: int) -> None:
        if (process := self._process) and process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, number)

    def end(self) -> None:
        self.send_signal(signal.SIGKILL)
        self._process = None


@contextlib.contextmanager
def _stopped(workers: Sequence[_Worker]) -> Iterator[None]:
    for worker in workers:
        worker.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for worker in workers:
            worker.send_signal(signal.SIGCONT)


def run_cases(
    cases: Sequence[str],
    builds: Sequence[Build],
    measure: Measure,
    jobs: int,
    report: Callable[[str, Records], None],
) -> None:
    """Calls `report` as each case ends, from one thread at a time."""
    multiprocessing.set_forkserver_preload(["torch"])
    waiting, reporting = list(reversed(cases)), threading.Lock()

    def run_team(team: list[_Worker]) -> None:
        others = [worker for worker in workers if worker not in team]
        while True:
            try:
                case = waiting.pop()
            except IndexError:
                return
            for worker in team:
                worker.begin(case)
            if ready := [worker for worker in team if worker.wants_turn()]:
                with _locked(Path(scratch)), _stopped(others):
                    turns = itertools.count()
                    while ready:
                        random.shuffle(ready)
                        ready = [worker for worker in ready if worker.take_turn(next(turns) == 0)]
            records = {name: each for worker in team for name, each in worker.finish().items()}
            with reporting:
                report(case, records)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        count = min(-(-jobs // len(builds)), len(cases))
        teams = [[_Worker(build, measure, Path(scratch)) for build in builds] for _ in range(count)]
        workers = [worker for team in teams for worker in team]
        try:
            list(ThreadPoolExecutor(count).map(run_team, teams))
        finally:
            waiting.clear()
            for worker in workers:
                worker.end()
