"""Measures a case of any suite."""

from benchmarks.builds import Build
from benchmarks.compare import field, tuned
from benchmarks.compare.teams import Gpu, Records


def measure(case: str, build: Build, gpu: Gpu) -> Records:
    suite, _, name = case.partition(".")
    if suite == "yardstick":
        return tuned.measure_yardstick(name, build, gpu)
    if suite == "sweep":
        return tuned.measure_sweep(name, build, gpu)
    return field.measure(case, build, gpu)
