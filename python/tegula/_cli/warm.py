"""`tegula warm`: compiles what records hold into a cache that every user can read."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

from tegula.errors import OutOfResources, TegulaError
from tegula.runtime import _cache, _compiler
from tegula.runtime._compiler import recording
from tegula.runtime.autotuner import _choices

_NO_LIMIT = str(1 << 40)
_LINES_OF_PROGRESS = 10  # Where that is no terminal.


def _expand(
    recorded: recording.Recorded, options: argparse.Namespace
) -> Iterator[recording.Recorded]:
    """A run in the simulator stands for one on its target too."""
    request = recorded.request
    on_gpu = request._replace(chip=request.chip or request.target, checks_promises=False)
    for wanted in dict.fromkeys([request, on_gpu]):
        for cuda in (options.cuda or [recorded.cuda]) if wanted.chip else [0]:
            each = recorded._replace(request=wanted, cuda=cuda)
            yield each
            for large_arrays in (False, True) if options.general else ():
                yield each._replace(sample=None, large_arrays=large_arrays)


def _compile(recorded: recording.Recorded) -> None:
    builder = _compiler.Builder(recorded.request, recorded.cuda)
    name = None
    with contextlib.suppress(OutOfResources):  # The cache now holds that refusal.
        name = builder.reproduce(recorded.sample, recorded.large_arrays).facts["name"]
    _cache.publish(builder.key, name)


def _read_jobs(
    options: argparse.Namespace, scratch: str
) -> tuple[list[recording.Recorded], list[Callable[[], None]]]:
    variants, choices = {}, {}
    for place, item in (line for path in options.records for line in _cache.record.read(path)):
        try:
            if item["kind"] == _choices.KIND:
                choices[item["id"]] = functools.partial(_choices.restore, _choices.check(item))
                continue
            for each in _expand(recording.read_variant(item, scratch), options):
                variants[each.request, each.sample and item["id"], each.large_arrays, each.cuda] = (
                    each
                )
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            problem = f"this line is damaged ({type(error).__name__}: {error})"
            raise ValueError(f"{place}: error: {problem}\nhelp: record again") from None
    return list(variants.values()), list(choices.values())


def _show_progress(done: int, total: int, name: str) -> None:
    if sys.stderr.isatty():
        print(
            f"\r[{done}/{total}] {name}\x1b[K",
            end="\n" * (done == total),
            file=sys.stderr,
            flush=True,
        )
    elif done * _LINES_OF_PROGRESS // total > (done - 1) * _LINES_OF_PROGRESS // total:
        print(f"[{done}/{total}] {name}", file=sys.stderr, flush=True)


def _compile_all(variants: list[recording.Recorded], jobs: int) -> int:
    """Return how many failed."""
    pool, failures = ThreadPoolExecutor(jobs), 0
    try:
        # The longest start first, so that all cores finish together.
        ordered = sorted(variants, key=lambda each: -len(each.request.tile_ir))
        futures = {pool.submit(_compile, each): each.request for each in ordered}
        for done, future in enumerate(as_completed(futures), start=1):
            request = futures[future]
            try:
                future.result()
            except TegulaError as error:
                failures += 1
                print(f"\n{request.name} for {request.target} failed: {error}", file=sys.stderr)
            _show_progress(done, len(futures), request.name)
    finally:
        pool.shutdown(cancel_futures=True)
    return failures


def run(options: argparse.Namespace) -> int:
    if options.jobs < 1:
        raise ValueError(f"--jobs is at least 1, got {options.jobs}")
    folder = options.output or _cache.folder()
    # All must end up in this one folder, whatever the image's own variables say.
    for name in ("BASE_CACHE", "DUMP_DIR", "FROZEN", "RECORD", "REMARKS"):
        os.environ.pop(f"TEGULA_{name}", None)
    os.environ.update(TEGULA_CACHE_DIR=folder, TEGULA_CACHE_MEGABYTES=_NO_LIMIT)

    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        variants, choices = _read_jobs(options, scratch)
        if not (variants or choices):
            raise ValueError("the record is empty\nhelp: run the program with TEGULA_RECORD set")
        os.makedirs(folder, mode=0o755, exist_ok=True)
        for restore in choices:
            restore()
        failures = _compile_all(variants, options.jobs)
    kernels = len({each.request.name for each in variants})
    print(
        f"{folder}: {len(variants) - failures} variants of {kernels} kernels and {len(choices)} "
        f"choices of tuning, in {time.perf_counter() - start:.1f} s"
        + f"; {failures} failed"
        * bool(failures)
    )
    if objection := _cache.find_objection(folder):
        print(f"note: as a base cache it would be ignored, since {objection}", file=sys.stderr)
    return int(bool(failures))
