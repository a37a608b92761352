"""The cases of the yardstick, the sweep and the field, under names such as `sweep.conv_32_56_64_64`."""

import fnmatch
import functools
import importlib
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, TypeVar

_T = TypeVar("_T")
# The most configurations that an autotuner of the field tries.
MOST_CONFIGS = 6


def list_cases() -> list[str]:
    """The field comes last, and its slowest to compile first."""
    from benchmarks.field.cases import CASES as FIELD
    from benchmarks.sweep.cases import CASES as SWEEP
    from benchmarks.yardstick.workloads import WORKLOADS

    names = [f"yardstick.{name}" for name in WORKLOADS] + [f"sweep.{name}" for name in SWEEP]
    return names + sorted(FIELD, key=lambda name: -FIELD[name].cost)


def select(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Those that start with a pattern, which may have wildcards. With no pattern, all."""
    names = list(names)
    for pattern in patterns:
        if not fnmatch.filter(names, f"{pattern}*"):
            raise SystemExit(f"no name starts with {pattern}")
    return [x for x in names if any(fnmatch.fnmatch(x, f"{p}*") for p in patterns or [""])]


@functools.cache
def load_kernels() -> Any:
    """Those of the yardstick and the sweep, under whichever compiler answers `import triton`."""
    from benchmarks.yardstick import run

    modules = run.load_kernels("triton"), importlib.import_module("benchmarks.sweep.kernels")
    return SimpleNamespace(**vars(modules[0]) | vars(modules[1]))


def spread(items: Sequence[_T], count: int = MOST_CONFIGS) -> list[_T]:
    """At most `count` of the items, evenly spaced."""
    if len(items) <= count:
        return list(items)
    return [items[round(i * (len(items) - 1) / max(count - 1, 1))] for i in range(count)]
