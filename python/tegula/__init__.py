"""Tegula compiles tile-based GPU kernels, and simulates them where there is no GPU."""

from __future__ import annotations

from typing import Any

from tegula import _torch, knobs, language, layout, lowering, runtime, testing, tools
from tegula._frontend import constexpr_function
from tegula._predict import Prediction
from tegula.errors import (
    CompilationError,
    CompileTimeAssertionFailure,
    FrozenError,
    LaunchError,
    MissedFastPath,
    OutOfResources,
    PTXASError,
    SimulationError,
    TegulaError,
)
from tegula.language._aggregates import aggregate
from tegula.lowering import register_lowering
from tegula.runtime import (
    AsyncCompileMode,
    CompiledKernel,
    Config,
    JITFunction,
    KernelInterface,
    autotune,
    heuristics,
    jit,
    reinterpret,
)
from tegula.runtime._driver import set_allocator
from tegula.runtime.chips import options
from tegula.runtime.sizes import cdiv, next_power_of_2

__version__ = "0.1.0"

__all__ = [
    "AsyncCompileMode",
    "CompilationError",
    "CompileTimeAssertionFailure",
    "CompiledKernel",
    "Config",
    "FrozenError",
    "JITFunction",
    "KernelInterface",
    "LaunchError",
    "MissedFastPath",
    "OutOfResources",
    "PTXASError",
    "Prediction",
    "SimulationError",
    "TegulaError",
    "aggregate",
    "autotune",
    "cdiv",
    "constexpr_function",
    "heuristics",
    "install_as_triton",
    "jit",
    "knobs",
    "language",
    "layout",
    "lowering",
    "next_power_of_2",
    "options",
    "register_lowering",
    "reinterpret",
    "runtime",
    "set_allocator",
    "testing",
    "tools",
]

_torch.adapt_wrap_triton()


def __getattr__(name: str) -> Any:
    if name == "aot":  # Slow to import, and few programs need it.
        import tegula.aot

        return tegula.aot
    raise AttributeError(f"module 'tegula' has no attribute {name!r}")


def install_as_triton() -> None:
    """From now on, answer `import triton` with Tegula, in this process and in its children."""
    from tegula import _triton

    _triton.install()
