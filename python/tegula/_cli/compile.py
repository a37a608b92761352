"""`tegula compile`: finds a kernel in a file, and compiles it ahead of time."""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
import warnings
from typing import Any

import tegula
from tegula import aot
from tegula.runtime import _driver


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


def _find_kernel(source: str, is_tuned: bool) -> Any:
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

    kinds = tegula.JITFunction, tegula.runtime.Autotuner, tegula.runtime.Heuristics
    kernels = {key: value for key, value in vars(module).items() if isinstance(value, kinds)}
    if name not in kernels:
        raise ValueError(f"{file} has no kernel `{name}`; it has {', '.join(kernels) or 'none'}")
    if not (is_tuned or isinstance(kernels[name], tegula.JITFunction)):
        print(
            f"note: the decorators of `{name}` do not apply ahead of time; the signature, "
            "--num-warps and --num-stages choose its configuration, unless you pass --tuned",
            file=sys.stderr,
        )
    return kernels[name]


def run(options: argparse.Namespace) -> int:
    libraries = dict(library.partition("=")[::2] for library in options.extern_lib)
    if not all(libraries.values()):
        raise ValueError("--extern-lib takes NAME=PATH")
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    files = aot.compile(
        _find_kernel(options.kernel, bool(options.tuned or options.record)),
        signature=options.signature,
        grid=options.grid,
        targets=options.target or [_driver.simulated_target()],
        output=options.output,
        name=options.name,
        emit=options.emit,
        large_arrays=options.large_arrays,
        tuned=options.tuned,
        record=options.record,
        ptx=not options.no_ptx,
        num_warps=options.num_warps,
        num_stages=options.num_stages,
        extern_libs=libraries,
    )
    print(*files, sep="\n")
    return 0
