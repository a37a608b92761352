"""Clocks and caches."""

from __future__ import annotations

from typing import Any

from tegula.errors import CompilationError
from tegula.language._builder import builder, builtin
from tegula.language._casts import to
from tegula.language._external import inline_asm_elementwise
from tegula.language._memory import as_mask, pointee
from tegula.language._padding import padded, without_padding
from tegula.language._tensor import emit, tensor
from tegula.language._types import dtype, int32, int64
from tegula.language.target_info import is_cuda


def read_register(name: str, element: dtype) -> tensor:
    """A special register of PTX."""
    if not is_cuda():
        raise CompilationError(f"{builder().options.target} has no register `{name}`")
    bits = element.primitive_bitwidth
    text, constraint = f"mov.u{bits} $0, %{name};", "=l" if bits == 64 else "=r"
    value: tensor = inline_asm_elementwise(text, constraint, (), element, False, 1)
    return value


@builtin
def clock() -> tensor:
    """Return the cycles that this multiprocessor has counted, as int64. Each thread has its own."""
    if builder().options.target.startswith("gfx11"):
        raise CompilationError(
            f"{builder().options.target} counts only 20 bits of cycles", help="use tl.globaltimer"
        )
    return emit("tile.clock", int64)


@builtin
def globaltimer() -> tensor:
    """Return the device's time in nanoseconds, as int64. Each thread reads it for itself."""
    if is_cuda():
        return emit("tile.clock steady", int64)
    nanoseconds_per_tick = 40 if builder().options.target == "gfx90a" else 10
    time: tensor = memrealtime() * nanoseconds_per_tick
    return time


@builtin
def memrealtime() -> tensor:
    """Return the ticks of an AMD device's steady clock, as int64."""
    if is_cuda():
        raise CompilationError("only AMD's chips have `memrealtime`", help="use tl.globaltimer")
    return emit("tile.clock steady", int64)


@builtin
def prefetch(pointers: Any, mask: Any = None) -> None:
    """Start to bring memory into the L2 cache where `mask` is true. No result depends on it."""
    pointee(pointers)
    mask = as_mask(mask)
    if is_cuda():
        mask = without_padding(mask, pointers.shape)
        operands = padded(to(pointers, int64)), padded(to(True if mask is None else mask, int32))
        text = "{ .reg .pred p; setp.ne.b32 p, $2, 0; @p prefetch.global.L2 [$1]; mov.b32 $0, 0; }"
        inline_asm_elementwise(text, "=r,l,r", operands, int32, False, 1)
