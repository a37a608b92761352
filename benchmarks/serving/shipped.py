"""The time to each vLLM case's first result: from cold, and then as a service would start.

The cold run is recorded. The record is warmed with the GPU hidden. The second run is frozen, has an
empty cache of its own, and runs as another user from a copy of the sources whose lines have shifted.
"""

import argparse
import importlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import suites
from benchmarks.builds import ROOT
from benchmarks.serving import processes

_NOBODY = 65534
_LEAST_GAIN = 5
_TOLERANCE = 1e-2  # Some cases add with atomics.


def _list_tensors(outputs: Any) -> list[Any]:
    if hasattr(outputs, "shape"):
        return [outputs]
    return [x for item in outputs or () for x in _list_tensors(item)]


def measure(patterns: list[str], is_dry: bool, user: int | None, outputs: str) -> dict[str, Any]:
    import torch

    if is_dry:
        processes.only_compile()
    from benchmarks.compare.timing import difference, sample
    from benchmarks.field.cases import CASES

    compiles: list[logging.LogRecord] = []
    handler = logging.Handler()
    vars(handler)["emit"] = compiles.append
    logging.getLogger("tegula").addHandler(handler)
    logging.getLogger("tegula").setLevel(logging.INFO)
    importlib.import_module("concurrent.futures.thread")  # The other user may not get to read it.

    results = {}
    for name in suites.select([x for x in CASES if x.startswith("vllm.")], patterns):
        torch.manual_seed(0)
        work, own = CASES[name].make(), os.geteuid()
        torch.cuda.synchronize()
        compiles.clear()
        os.seteuid(own if user is None else user)
        try:
            start = time.perf_counter()
            first = work.run()
            torch.cuda.synchronize()
            seconds = time.perf_counter() - start
        finally:
            os.seteuid(own)
        samples, path = (
            [] if is_dry else list(map(sample, _list_tensors(first))),
            Path(outputs, name),
        )
        if not path.exists():
            torch.save(samples, path)
        error = max(map(difference, samples, torch.load(path)), default=0)
        results[name] = {"seconds": seconds, "compiles": len(compiles), "error": error}
        del work, first
    return results


def _move_sources(destination: Path) -> None:
    shutil.copytree(
        ROOT / "benchmarks",
        destination / "benchmarks",
        ignore=shutil.ignore_patterns("__pycache__", "recorded"),
    )
    for path in (destination / "benchmarks/field/third_party/vllm").rglob("*.py"):
        path.write_bytes(b"\n" * 7 + path.read_bytes())


def run(options: argparse.Namespace) -> bool:
    user = _NOBODY if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as scratch:
        folder, shared = Path(scratch), (options.patterns, options.dry)
        folder.chmod(0o755)
        record, image = str(folder / "record.jsonl"), str(folder / "image")
        cold = processes.call(
            measure,
            "tegula",
            folder / "cold",
            *shared,
            None,
            scratch,
            variables={"TEGULA_RECORD": record},
        )
        warm = [sys.executable, "-m", "tegula", "warm", record, "-o", image]
        subprocess.run(warm, env={**os.environ, "CUDA_VISIBLE_DEVICES": ""}, check=True)
        _move_sources(folder / "moved")
        variables = {"TEGULA_FROZEN": "1", "TEGULA_BASE_CACHE": image}
        frozen = processes.call(
            measure,
            "tegula",
            folder / "own",
            *shared,
            user,
            scratch,
            root=folder / "moved",
            variables=variables,
        )

    print(
        f"{'':36}{'cold ms':>9}{'compiles':>9}{'frozen ms':>10}{'compiles':>9}{'sooner':>8}{'error':>9}"
    )
    for results in (cold, frozen):
        totals = {key: sum(row[key] for row in results.values()) for key in ("seconds", "compiles")}
        results["all"] = totals | {"error": max(row["error"] for row in results.values())}
    for name, before in cold.items():
        after = frozen[name]
        print(
            f"{name:36}{before['seconds'] * 1e3:9.0f}{before['compiles']:9}{after['seconds'] * 1e3:10.1f}"
            f"{after['compiles']:9}{before['seconds'] / after['seconds']:7.1f}x{after['error']:9.1e}"
        )
    print(
        f"frozen as the user {user}" if user else "frozen as the same user, since this is not root"
    )
    before, after = cold["all"], frozen["all"]
    is_sooner = before["seconds"] >= _LEAST_GAIN * after["seconds"]
    return bool(is_sooner and not after["compiles"] and after["error"] <= _TOLERANCE)
