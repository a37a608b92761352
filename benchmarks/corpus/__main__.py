"""Shows what a change to the compiler does to real kernels' code. It needs no GPU.

    python -m benchmarks.corpus record                       once, or when a case changes
    python -m benchmarks.corpus compile old=HEAD~3 new       two builds, and what changed
    python -m benchmarks.corpus compile new -k vllm.lora     one build's figures

Each build has a folder, with every stage of every launch. It is brought up to date when the
package changes. `@NAME` is what the build NAME left there last. Exits 1 if anything changed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import builds, suites
from benchmarks.builds import Build
from benchmarks.corpus import changes, launches, sides


def _record(options: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory() as caches:
        Build.parse("tegula").activate(Path(caches))
        from benchmarks.corpus import record

        record.record(launches.Corpus(options.corpus), options.patterns)
    return 0


def _compile(options: argparse.Namespace) -> int:
    corpus = launches.Corpus.open(options.corpus)
    names = suites.select(corpus.launches, options.patterns)
    if options.first:  # Of those with the same source and suite.
        firsts = {(x.split(".")[0], corpus.launches[x].kernel): x for x in reversed(names)}
        names = sorted(firsts.values())
    found = []
    for text in filter(None, (options.old, options.new)):
        build = Build.parse(text.removeprefix("@"))
        folder = options.output / sides.name_folder(build, options.target, not options.ptx_only)
        if not text.startswith("@"):
            how = options.target, not options.ptx_only, options.jobs
            sides.update_side(folder, build, corpus, names, *how)
        elif not folder.exists():
            raise SystemExit(f"there is no {folder}")
        found.append(sides.read_side(folder, names))
    if len(found) == 2:
        return int(changes.show_changes(*found) > 0)
    changes.show_side(found[0])
    return 0


def main() -> int:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    commands = parser.add_subparsers(required=True)
    record = commands.add_parser("record", help="note the launches of the cases")
    compile = commands.add_parser("compile", help="by one build or two", epilog=builds.SYNTAX)
    for command, handler in ((record, _record), (compile, _compile)):
        command.set_defaults(handler=handler)
        command.add_argument("--corpus", type=Path, default=launches.FOLDER)
        help = "only names that start so; it may have wildcards, and be repeated"
        command.add_argument("-k", dest="patterns", action="append", default=[], help=help)
    compile.add_argument("old", metavar="BUILD")
    compile.add_argument("new", metavar="BUILD", nargs="?")
    compile.add_argument("-t", "--target", default="sm_90a")
    compile.add_argument("--ptx-only", action="store_true", help="do not run ptxas")
    compile.add_argument("--first", action="store_true", help="one launch of each kernel")
    compile.add_argument("-o", "--output", type=Path, default=builds.CACHE, help="for the folders")
    compile.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    return int(options.handler(options))


if __name__ == "__main__":
    sys.exit(main())
