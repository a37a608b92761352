"""Holds the model against timings of the corpus, which needs no GPU, or tries `explain`'s advice.

    python -m benchmarks.prediction report                 errors, and the choice of configurations
    python -m benchmarks.prediction fit                    constants for lib/Model/Calibration.cpp
    python -m benchmarks.prediction keep replay.json       replaces the timings by a new replay's
    python -m benchmarks.prediction advice                 on a GPU; --dry without one

Exits 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.builds import Build
from benchmarks.corpus import launches


def _run(options: argparse.Namespace) -> bool:
    from benchmarks.prediction import accuracy, advice, fitting, samples, timings

    if options.command == "advice":
        return advice.run(options.dry)
    if options.command == "keep":
        timings.keep(options.replays)
        return True
    found = samples.load(options.corpus, options.patterns, options.saved)
    if options.command == "report":
        return accuracy.report(found, options.worst)
    fitted = fitting.fit([x for x in found if x.library not in fitting.LEFT_OUT])
    print("\n".join(f'{{"{name}", {value:.3g}}},' for name, value in fitted.items()))
    return True


def main() -> int:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    commands = parser.add_subparsers(required=True, dest="command")
    report, fit, keep, advice = map(commands.add_parser, ("report", "fit", "keep", "advice"))
    for command in (report, fit):
        command.add_argument("--corpus", type=Path, default=launches.FOLDER)
        command.add_argument("--saved", type=Path, help="keeps the compiled IR for the next run")
        command.add_argument("-k", dest="patterns", action="append", default=[], help="a prefix")
    report.add_argument("--worst", type=int, default=0, help="list so many launches")
    keep.add_argument("replays", type=Path, nargs="+")
    advice.add_argument("--dry", action="store_true", help="predict in place of timing")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as caches:
        Build.parse("tegula").activate(Path(caches))
        return int(not _run(options))


if __name__ == "__main__":
    sys.exit(main())
