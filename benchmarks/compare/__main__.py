"""Times several builds on one GPU, in turn, and sets them side by side.

    python -m benchmarks.compare run -b old=/tmp/old -b new -b triton -o run.json yardstick 'vllm.moe'
    python -m benchmarks.compare replay -s plain -s 'two,num_stages=2' -o replay.json vllm.lora
    python -m benchmarks.compare report run.json --against old --slower 2

Exits 1 if a row is flagged: it failed, its results differ, or it is slower than the threshold.
"""

import argparse
import json
import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import builds, suites
from benchmarks.builds import Build, Setting
from benchmarks.compare import report
from benchmarks.corpus import launches


def _measure(options: argparse.Namespace, cases: list[str], measure: Any) -> report.Results:
    from benchmarks.compare import teams, timing

    results: report.Results = {}
    start = time.monotonic()

    def add(case: str, records: teams.Records) -> None:
        first = None
        for record in records.values():
            if outputs := record.pop("outputs", None):
                first = first or outputs
                record["error"] = max(
                    record.get("error", 0), *map(timing.difference, outputs, first)
                )
        results[case] = records
        options.output.write_text(json.dumps(results))  # A run may be cut short.
        if sys.stderr.isatty() or len(results) % 20 == 0:
            print(
                f"{len(results)} of {len(cases)}, {time.monotonic() - start:.0f} s", file=sys.stderr
            )

    teams.run_cases(cases, options.build or [Build.parse("tegula")], measure, options.jobs, add)
    return results


def _run(options: argparse.Namespace) -> report.Results:
    from benchmarks.compare import cases

    return _measure(options, suites.select(suites.list_cases(), options.patterns), cases.measure)


def _replay(options: argparse.Namespace) -> report.Results:
    from benchmarks.compare import replay

    names = suites.select(launches.Corpus.open(options.corpus).launches, options.patterns)
    names = [name for name in names if not name.startswith("causes.")]
    plan = {name: list(options.setting) for name in names if options.setting or not options.plan}
    for pattern, settings in json.loads(options.plan.read_text()).items() if options.plan else ():
        for name in [pattern] if pattern in names else suites.select(names, [pattern]):
            plan.setdefault(name, []).extend(map(Setting.parse, settings))
    plan = {name: settings or [Setting.parse("")] for name, settings in plan.items()}
    return _measure(options, list(plan), partial(replay.measure, options.corpus, plan))


def _parse_options() -> argparse.Namespace:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    commands = parser.add_subparsers(required=True)
    epilog = f"{builds.SYNTAX} The NAME `vendor` is cuBLAS, cuDNN or torch."
    run = commands.add_parser("run", help="the yardstick, the sweep and the field", epilog=epilog)
    replay = commands.add_parser("replay", help="the corpus's launches", epilog=builds.SYNTAX)
    show = commands.add_parser("report", help="of earlier runs")
    run.set_defaults(get_results=_run)
    replay.set_defaults(get_results=_replay)
    show.set_defaults(get_results=lambda options: report.read(options.files))
    for command in (run, replay):
        command.add_argument("patterns", nargs="*", help="the starts of names, with wildcards")
        command.add_argument("-b", "--build", action="append", type=Build.parse)
        command.add_argument("-o", "--output", type=Path, required=True, help="a JSON file")
        command.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    replay.add_argument("--corpus", type=Path, default=launches.FOLDER)
    replay.add_argument(
        "-s",
        "--setting",
        action="append",
        default=[],
        type=Setting.parse,
        help="NAME[,KEY=VALUE...]",
    )
    replay.add_argument(
        "--plan", type=Path, help="JSON: only these patterns, each with its settings"
    )
    show.add_argument("files", nargs="+", type=Path)
    for command in (run, replay, show):
        names = partial(str.split, sep=",")
        command.add_argument("--against", type=names, default=[], help="the best of these columns")
        command.add_argument("--columns", type=names, default=[], help="show only these")
        command.add_argument("--slower", type=float, default=3, help="the threshold, in per cent")
        command.add_argument("--kernels", action="store_true", help="threads, registers and spills")
    replay.set_defaults(slower=float("inf"))
    return parser.parse_args()


def main() -> int:
    options = _parse_options()
    results = options.get_results(options)
    flagged = report.show(
        results, options.against, options.slower, options.kernels, options.columns
    )
    return int(flagged > 0)


if __name__ == "__main__":
    sys.exit(main())
