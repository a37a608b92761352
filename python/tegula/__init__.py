"""Tegula compiles tile-based GPU kernels, and simulates them where there is no GPU."""

from __future__ import annotations

from typing import Any

from tegula import language, layout, lowering, runtime, testing, tools
from tegula._frontend import constexpr_function
from tegula.errors import (
    CompilationError,
    CompileTimeAssertionFailure,
    LaunchError,
    OutOfResources,
    PTXASError,
    SimulationError,
    TegulaError,
)
from tegula.lowering import register_lowering
from tegula.runtime import (
    CompiledKernel,
    Config,
    JITFunction,
    KernelInterface,
    autotune,
    heuristics,
    jit,
    reinterpret,
)
from tegula.runtime.chips import options

__version__ = "0.1.0"

__all__ = [
    "CompilationError",
    "CompileTimeAssertionFailure",
    "CompiledKernel",
    "Config",
    "JITFunction",
    "KernelInterface",
    "LaunchError",
    "OutOfResources",
    "PTXASError",
    "SimulationError",
    "TegulaError",
    "autotune",
    "cdiv",
    "constexpr_function",
    "heuristics",
    "install_as_triton",
    "jit",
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


def __getattr__(name: str) -> Any:
    if name == "aot":  # Slow to import, and few programs need it.
        import tegula.aot

        return tegula.aot
    raise AttributeError(f"module 'tegula' has no attribute {name!r}")


@constexpr_function
def cdiv(x: Any, y: Any) -> Any:
    """Return `x / y`, rounded up."""
    return (x + y - 1) // y


@constexpr_function
def next_power_of_2(n: int) -> int:
    """Return the least power of two that is at least `n`, or 0 for 0."""
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0


def set_allocator(allocator: Any) -> None:
    """Accept Triton's allocator for descriptors made in kernels, which take no memory here."""


def install_as_triton() -> None:
    """From now on, answer `import triton` with Tegula, in this process and in its children."""
    from tegula import _triton

    _triton.install()
