"""The commands `tegula` and `tegula-opt`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tegula
from tegula import _native
from tegula._cli import compile, doctor, warm
from tegula.runtime import _cache
from tegula.runtime.compiled import STAGES


def optimize() -> int:
    return _native.run_optimizer_tool(["tegula-opt", *sys.argv[1:]])


def _run(arguments: Sequence[str]) -> int:
    tegula.install_as_triton()
    if arguments[0] == "--simulate-cuda":
        from tegula.testing import _cuda

        if not (arguments := arguments[1:]):
            raise ValueError("--simulate-cuda needs a script, -m MODULE or -c CODE after it")
        _cuda.install()
    os.execv(sys.executable, [sys.executable, *arguments])


def _explain(options: argparse.Namespace) -> int:
    from tegula._cli import explain

    return explain.run(options)


def _manage_cache(options: argparse.Namespace) -> int:
    if options.action == "clear":
        _cache.trim(0)
        if options.tuning:
            _cache.trim(0, _cache.TUNING)
    print(doctor.describe_cache())
    return 0


def _show_sdk(options: argparse.Namespace) -> int:
    print(Path(_native.__file__).with_name("sdk"))
    return 0


def _make_parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="tegula",
        description=tegula.__doc__,
        epilog="example:\n  tegula run train.py",
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"tegula {tegula.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, handler: Any, summary: str, example: str) -> argparse.ArgumentParser:
        epilog = f"example:\n  {example}"
        command = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, formatter_class=layout
        )
        command.set_defaults(handler=handler)
        return command

    run = add(
        "run",
        None,
        "run a Python program, and its children, with `import triton` answered by Tegula",
        "tegula run train.py --steps 20\n  tegula run --simulate-cuda -m pytest tests",
    )
    run.add_argument(
        "--simulate-cuda", action="store_true", help="give torch a GPU that is only simulated"
    )
    run.add_argument("arguments", nargs="+", help="as for python: a script, -m MODULE or -c CODE")

    command = add(
        "compile",
        compile.run,
        "compile a kernel ahead of time, into binaries and a C function that launches them",
        "tegula compile kernels.py:add --signature '*fp32,*fp32,*fp32,i32,1024' \\\n"
        "    --grid 'cdiv(n,BLOCK)' --target sm_90a --target gfx942 -o out",
    )
    command.add_argument(
        "kernel", help="FILE.py:NAME, or a .mlir, .mlirbc or .tile file of tile IR"
    )
    command.add_argument(
        "-s", "--signature", required=True, help="a type or a constant for each parameter"
    )
    command.add_argument("-g", "--grid", required=True, help="one to three expressions")
    command.add_argument("-t", "--target", action="append", help="a chip; may be repeated")
    command.add_argument("-o", "--output", default=".", metavar="FOLDER")
    command.add_argument("--name", help="of the files and the C function; the kernel's by default")
    command.add_argument("--num-warps", type=int, metavar="N")
    command.add_argument("--num-stages", type=int, metavar="N")
    command.add_argument("--extern-lib", action="append", default=[], metavar="NAME=PATH")
    command.add_argument("--emit", choices=STAGES, help="write only this stage")
    command.add_argument(
        "--large-arrays", action="store_true", help="with --emit: for arrays of 2^31 elements or so"
    )

    command.add_argument("--tuned", action="store_true", help="take the autotuner's saved choices")
    command.add_argument(
        "--record", metavar="FILE", help="as --tuned, with the choices in a record"
    )
    command.add_argument("--no-ptx", action="store_true", help="leave out code for later chips")

    command = add(
        "warm",
        warm.run,
        "compile what a run with TEGULA_RECORD has used into a cache that can be shipped",
        "TEGULA_RECORD=kernels.jsonl python serve.py\n  tegula warm kernels.jsonl -o /opt/kernels",
    )
    command.add_argument("records", nargs="+", metavar="RECORD")
    command.add_argument("-o", "--output", metavar="FOLDER", help="the user's cache by default")
    command.add_argument(
        "-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)), metavar="N"
    )
    command.add_argument(
        "--cuda",
        type=int,
        action="append",
        metavar="MAJOR",
        help="for drivers of this version, and not the recorded one; may be repeated",
    )
    command.add_argument(
        "--general",
        action="store_true",
        help="add slower variants that serve any sizes and addresses",
    )

    explain = add(
        "explain",
        _explain,
        "run a script, and say what became of each line of its kernels and what would be faster",
        "tegula explain train.py\n  tegula explain train.py -o report.html -- --steps 1",
    )
    explain.add_argument("script")
    explain.add_argument("arguments", nargs="*", help="the script's own, after --")
    explain.add_argument("-o", "--output", metavar="FILE", help="the terminal by default")
    explain.add_argument(
        "-f", "--format", choices=("text", "json", "html"), help="by default, the output's suffix"
    )
    explain.add_argument("-k", "--kernel", action="append", metavar="NAME", help="only this one")
    explain.add_argument("-t", "--target", help="simulate this chip, even where there is a GPU")
    explain.add_argument(
        "--no-simulation", action="store_true", help="only compile what the simulator would run"
    )

    add("doctor", doctor.run, "report what was found and what is missing", "tegula doctor")
    cache = add("cache", _manage_cache, "show or clear the disk cache", "tegula cache clear")
    cache.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    cache.add_argument("--tuning", action="store_true", help="clear the autotuner's results too")
    add(
        "sdk",
        _show_sdk,
        "print the folder of the C runtime: its header, library and CMake package",
        'cmake -B build -DTegula_DIR="$(tegula sdk)"',
    )
    return parser


def _dispatch(arguments: Sequence[str]) -> int:
    # What follows `run` is Python's to parse.
    if len(arguments) > 1 and arguments[0] == "run" and arguments[1] not in ("-h", "--help"):
        return _run(arguments[1:])
    # So is what follows `--`, for a script that is explained.
    end = arguments.index("--") if "--" in arguments and arguments[0] == "explain" else None
    options = _make_parser().parse_args(arguments[:end])
    if end:
        options.arguments += arguments[end + 1 :]
    return int(options.handler(options))


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _dispatch(sys.argv[1:] if arguments is None else arguments)
    except (tegula.TegulaError, ValueError, OSError) as error:
        text = str(error)
        print(text if "error: " in text else f"tegula: error: {text}", file=sys.stderr)
        return 1
