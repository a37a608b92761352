"""Measures the processor's time for compiling. Exits 1 if a figure misses its target.

python -m benchmarks.compiler.compile_time field [PATTERN ...]     against Triton's, by case
python -m benchmarks.compiler.compile_time growth [FORM ...]       for ten times the kernel
"""

import argparse
import collections
import itertools
import statistics
import sys
from collections.abc import Sequence

from benchmarks import builds, suites
from benchmarks.builds import Build
from benchmarks.compiler.forms import FORMS
from benchmarks.corpus import launches, sides
from benchmarks.corpus.launches import Corpus, Launch, Storage

_TARGET, _TRITON = "sm_90a", Build.parse("triton")
_LEAST_MEDIAN_SPEED, _MOST_GROWTH, _MOST_CODE = 2.5, 15, 2
_FACTOR, _TRIALS = 10, 3


def _compile(
    build: Build, corpus: Corpus, names: Sequence[str], assembles: bool, jobs: int
) -> dict[str, sides.Facts]:
    folder = builds.CACHE / sides.name_folder(build, _TARGET, assembles)
    sides.update_side(folder, build, corpus, names, _TARGET, assembles, jobs)
    return sides.read_side(folder, names)


def measure_field(options: argparse.Namespace) -> bool:
    """A case's time is that of all the configurations that it tries, with ptxas."""
    corpus = Corpus.open(launches.FOLDER)
    names = suites.select(corpus.launches, options.patterns or ["fla", "inductor", "vllm"])
    ours, theirs = (
        _compile(x, corpus, names, True, options.jobs) for x in (options.build, _TRITON)
    )
    by_case = collections.defaultdict(list)
    for name in names:
        if "seconds" in ours[name] and "seconds" in theirs[name]:
            by_case[name.rsplit(".", 2)[0]].append(name)
    print(f"{'seconds':40} {'Tegula':>7} {'ptxas':>7} {'Triton':>7}")
    speeds = []
    for case, group in by_case.items():
        columns = (ours, "seconds"), (ours, "assembler_seconds"), (theirs, "seconds")
        total, ptxas, triton = (sum(side[x][key] for x in group) for side, key in columns)
        speeds.append(triton / total)
        print(f"{case:40} {total:7.2f} {ptxas:7.2f} {triton:7.2f} {speeds[-1]:6.2f}x")
    median, left_out = statistics.median(speeds), len(names) - sum(map(len, by_case.values()))
    print(f"median {median:.2f}x, worst {min(speeds):.2f}x; {left_out} launches fail on a side")
    return bool(median >= _LEAST_MEDIAN_SPEED and min(speeds) >= 1)


def _name_trial(form: str, trial: int) -> list[str]:
    """Short kernels, then a long one that takes about as long, and so meets the same noise."""
    return [f"forms.{form}.{trial}.{size}" for size in (*range(_FACTOR), "long")]


def _write_forms(forms: Sequence[str]) -> Corpus:
    corpus = Corpus(builds.CACHE / "forms")
    corpus.folder.mkdir(parents=True, exist_ok=True)
    arrays = {"x": "float32", "y": "float32", "index": "int32"}
    arguments = {x: f"array({i}, 0, {arrays[x]!r})" for i, x in enumerate(arrays)} | {"n": "4096"}
    storages = [Storage(1 << 28, dtype, "", []) for dtype in arrays.values()]
    for form, trial in itertools.product(forms, range(_TRIALS)):
        arguments = arguments | {"num_warps": str(FORMS[form].warps)}
        for name in _name_trial(form, trial):
            steps = FORMS[form].steps * (_FACTOR if name.endswith("long") else 1)
            kernel = corpus.add_kernel("kernel", FORMS[form].write(steps))
            corpus.launches[name] = Launch(kernel, (128,), arguments, storages)
    corpus.save()
    return corpus


def measure_growth(options: argparse.Namespace) -> bool:
    """As far as PTX, whose lines are set against Triton's for the shorter kernel."""
    forms = suites.select(FORMS, options.patterns)
    corpus = _write_forms(forms)
    names = [x for trial in range(_TRIALS) for form in forms for x in _name_trial(form, trial)]
    ours = _compile(options.build, corpus, names, False, options.jobs)
    firsts = [_name_trial(form, 0)[0] for form in forms]
    theirs = _compile(_TRITON, corpus, firsts, True, options.jobs)
    print(f"{'form':18} {'steps':>5} {'seconds':>8} {'for 10x':>8} {'':7} {'PTX':>6} {'Triton':>6}")
    misses = 0
    for form, first in zip(forms, firsts, strict=True):
        trials = [[ours[x] for x in _name_trial(form, trial)] for trial in range(_TRIALS)]
        triton = theirs[first]
        if failed := [x for x in itertools.chain(*trials, [triton]) if "failure" in x]:
            print(f"{form:18} FAILS: {failed[0]['failure'][:200]!r}")
            misses += 1
            continue
        pairs = [
            (statistics.mean(x["seconds"] for x in trial[:-1]), trial[-1]["seconds"])
            for trial in trials
        ]
        short, long = sorted(pairs, key=lambda pair: pair[1] / pair[0])[_TRIALS // 2]
        growth, size = long / short, ours[first]["lines"] / triton["lines"]
        verdict = " SLOW" * (growth > _MOST_GROWTH) + " LARGE" * (size > _MOST_CODE)
        misses += bool(verdict)
        times = f"{short:8.2f} {long:8.2f} {growth:6.1f}x"
        lines = f"{ours[first]['lines']:6} {triton['lines']:6} {size:5.2f}x"
        print(f"{form:18} {FORMS[form].steps:5} {times} {lines}{verdict}")
    return not misses


def main() -> int:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=builds.SYNTAX, formatter_class=layout
    )
    parts = {"field": measure_field, "growth": measure_growth}
    parser.add_argument("part", choices=parts)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("-b", "--build", type=Build.parse, default="new")
    parser.add_argument("-j", "--jobs", type=int, default=1, help="more would disturb the times")
    options = parser.parse_args()
    return int(not parts[options.part](options))


if __name__ == "__main__":
    sys.exit(main())
