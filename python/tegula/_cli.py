"""The commands `tegula` and `tegula-opt`."""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tegula
from tegula import _native, aot
from tegula.runtime import _cache, _driver, _toolchain
from tegula.runtime.compiled import STAGES


def optimize() -> int:
    return _native.run_optimizer_tool(["tegula-opt", *sys.argv[1:]])


def _run(arguments: Sequence[str]) -> int:
    tegula.install_as_triton()
    os.execv(sys.executable, [sys.executable, *arguments])


def _explain(options: argparse.Namespace) -> int:
    from tegula._explain import command

    return command.run(options)


def _blame_source(file: str, error: Exception) -> Exception:
    """What went wrong in a user's module, without the frames that imported it."""
    import traceback

    frames = traceback.extract_tb(error.__traceback__)[:0:-1]
    stack = [(x.filename, x.lineno, 1) for x in frames if not x.filename.startswith("<frozen")]
    message = str(error)
    if isinstance(error, SyntaxError) and error.lineno:
        stack.insert(0, (error.filename or file, error.lineno, error.offset or 1))
        message = error.msg
    help = f"{file} is imported, so it must run as Python"
    return tegula.CompilationError(f"{type(error).__name__}: {message}", help, stack)


def _find_kernel(source: str) -> Any:
    if source.endswith((".mlir", ".mlirbc", ".tile")):
        return source
    file, _, name = source.rpartition(":")
    spec = importlib.util.spec_from_file_location("__kernels__", file) if file else None
    if spec is None or spec.loader is None:
        raise ValueError(f"name the kernel as FILE.py:NAME, or give a .mlir file, not {source!r}")
    tegula.install_as_triton()
    sys.path.insert(0, os.path.dirname(os.path.abspath(file)))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (tegula.TegulaError, OSError):
        raise
    except Exception as error:
        raise _blame_source(file, error) from None

    def unwrap(value: Any) -> Any:
        while isinstance(value, (tegula.runtime.Autotuner, tegula.runtime.Heuristics)):
            value = value.fn
        return value if isinstance(value, tegula.JITFunction) else None

    kernels = {key: kernel for key, value in vars(module).items() if (kernel := unwrap(value))}
    if name not in kernels:
        raise ValueError(f"{file} has no kernel `{name}`; it has {', '.join(kernels) or 'none'}")
    if kernels[name] is not vars(module)[name]:
        print(
            f"note: the decorators of `{name}` do not apply ahead of time; the signature, "
            "--num-warps and --num-stages choose its configuration",
            file=sys.stderr,
        )
    return kernels[name]


def _compile(options: argparse.Namespace) -> int:
    libraries = dict(library.partition("=")[::2] for library in options.extern_lib)
    if not all(libraries.values()):
        raise ValueError("--extern-lib takes NAME=PATH")
    files = aot.compile(
        _find_kernel(options.kernel),
        signature=options.signature,
        grid=options.grid,
        targets=options.target or [_driver.simulated_target()],
        output=options.output,
        name=options.name,
        emit=options.emit,
        large_arrays=options.large_arrays,
        num_warps=options.num_warps,
        num_stages=options.num_stages,
        extern_libs=libraries,
    )
    print(*files, sep="\n")
    return 0


def _describe_gpu() -> str:
    properties = _driver.current_device().properties
    return (
        f"{properties.name} ({properties.chip}), target {_driver.choose_target(properties.chip)[0]}"
    )


def _describe_ptxas() -> str:
    assembler = _toolchain.get_ptxas()
    return f"{assembler.path}, version {assembler.version}"


def _describe_libdevice() -> str:
    if path := _toolchain.find_libdevice():
        return path
    raise tegula.LaunchError(
        f"not found\nhelp: {_toolchain.missing_library_help(_driver.DEFAULT_TARGET)}"
    )


def _describe_device_runtime() -> str:
    return " ".join(_toolchain.find_device_runtime(_toolchain.get_ptxas().path))


def _describe_amd_tools() -> str:
    target = next(chip.name for chip in _native.get_chips() if chip.name.startswith("gfx"))
    linker, libraries = _toolchain.get_assembler(target).path, _toolchain.find_libraries(target)
    if not libraries:
        raise tegula.LaunchError(f"no ocml\nhelp: {_toolchain.missing_library_help(target)}")
    return " ".join([linker, *libraries])


def _describe_cache() -> str:
    folder = Path(_cache.folder()).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return f"nothing can be saved: {nearest} is no writable folder\nhelp: set TEGULA_CACHE_DIR"
    files = _cache.list_files()
    size, capacity = sum(file.size for file in files) / 2**20, _cache.capacity() >> 20
    tuned = f"{len(_cache.list_files(_cache.TUNING))} results of tuning"
    return f"{_cache.folder()}, {len(files)} entries, {size:.1f} of {capacity} MB, {tuned}"


def _doctor(options: argparse.Namespace) -> int:
    # Each with whether Tegula is broken without it.
    checks: list[tuple[str, Callable[[], str], bool]] = [
        ("Tegula", lambda: f"{tegula.__version__} in {Path(tegula.__file__).parent}", True),
        ("Python", lambda: sys.version.split()[0], True),
        ("targets", lambda: " ".join(chip.name for chip in _native.get_chips()), True),
        ("simulated", _driver.simulated_target, True),
        ("ptxas", _describe_ptxas, True),
        ("libdevice", _describe_libdevice, True),
        ("tl.launch", _describe_device_runtime, False),
        ("AMD tools", _describe_amd_tools, False),
        ("GPU", _describe_gpu, False),
        ("cache", _describe_cache, True),
    ]
    status = 0
    for title, check, is_needed in checks:
        try:
            finding = check()
        except (tegula.TegulaError, ValueError) as error:
            finding = f"{'MISSING' if is_needed else 'none'}: {error}"
            status |= is_needed
        print(f"{title:11}" + finding.replace("\n", "\n" + " " * 11))
    return status


def _manage_cache(options: argparse.Namespace) -> int:
    if options.action == "clear":
        _cache.trim(0)
        if options.tuning:
            _cache.trim(0, _cache.TUNING)
    print(_describe_cache())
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
        "tegula run train.py --steps 20\n  tegula run -m pytest tests",
    )
    run.add_argument("arguments", nargs="+", help="as for python: a script, -m MODULE or -c CODE")

    compile = add(
        "compile",
        _compile,
        "compile a kernel ahead of time, into binaries and a C function that launches them",
        "tegula compile kernels.py:add --signature '*fp32,*fp32,*fp32,i32,1024' \\\n"
        "    --grid 'cdiv(n,BLOCK)' --target sm_90a --target gfx942 -o out",
    )
    compile.add_argument(
        "kernel", help="FILE.py:NAME, or a .mlir, .mlirbc or .tile file of tile IR"
    )
    compile.add_argument(
        "-s", "--signature", required=True, help="a type or a constant for each parameter"
    )
    compile.add_argument("-g", "--grid", required=True, help="one to three expressions")
    compile.add_argument("-t", "--target", action="append", help="a chip; may be repeated")
    compile.add_argument("-o", "--output", default=".", metavar="FOLDER")
    compile.add_argument("--name", help="of the files and the C function; the kernel's by default")
    compile.add_argument("--num-warps", type=int, metavar="N")
    compile.add_argument("--num-stages", type=int, metavar="N")
    compile.add_argument("--extern-lib", action="append", default=[], metavar="NAME=PATH")
    compile.add_argument("--emit", choices=STAGES, help="write only this stage")
    compile.add_argument(
        "--large-arrays", action="store_true", help="with --emit: for arrays of 2^31 elements or so"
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

    add("doctor", _doctor, "report what was found and what is missing", "tegula doctor")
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


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    # What follows `run` is Python's to parse.
    if len(arguments) > 1 and arguments[0] == "run" and arguments[1] not in ("-h", "--help"):
        return _run(arguments[1:])
    # So is what follows `--`, for a script that is explained.
    end = arguments.index("--") if "--" in arguments and arguments[0] == "explain" else None
    options = _make_parser().parse_args(arguments[:end])
    if end:
        options.arguments += arguments[end + 1 :]
    try:
        return int(options.handler(options))
    except (tegula.TegulaError, ValueError, OSError) as error:
        text = str(error)
        print(text if "error: " in text else f"tegula: error: {text}", file=sys.stderr)
        return 1
