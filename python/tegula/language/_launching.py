"""Launching a grid from a kernel."""

from __future__ import annotations

from typing import Any

from tegula.errors import CompilationError
from tegula.language._builder import builder, builtin, quote
from tegula.language._casts import number_as, to
from tegula.language._constexpr import constexpr, like, unwrap
from tegula.language._tensor import as_int, as_tensor, describe, tensor, tensors_in
from tegula.language._types import int32
from tegula.language.target_info import is_cuda


def _extent(value: Any) -> tensor:
    extent = as_tensor(value) if isinstance(value, int) else value
    if not isinstance(extent, tensor) or extent.shape or not extent.dtype.is_int():
        raise CompilationError(
            f"the grid of tl.launch is made of integer scalars, got {describe(value)}",
            help="give one to three of them, such as (tl.cdiv(n, BLOCK),)",
        )
    narrow = to(extent, int32)
    if extent.dtype.primitive_bitwidth <= 32:
        return narrow
    # One that does not fit becomes -1, which the launch refuses.
    fitted: tensor = narrow | -to(extent >> 31 != 0, int32)
    return fitted


def _declare(parameter: Any, value: Any, passed: list[tensor]) -> Any:
    """What the child takes an argument for. Its run-time values are added to `passed`."""
    is_known = not tensors_in(value)
    if parameter.is_constexpr and is_known:
        return constexpr(value)
    if isinstance(value, tuple) and not parameter.is_constexpr:
        return like(value, [_declare(parameter, unwrap(item), passed) for item in value])
    if is_known and not isinstance(value, (int, float)):
        return constexpr(value)
    scalar = as_tensor(value) if is_known else value
    if parameter.is_constexpr or not isinstance(scalar, tensor) or scalar.shape:
        needed = "known while compiling" if parameter.is_constexpr else "a scalar or a pointer"
        raise CompilationError(
            f"the child's argument `{parameter.name}` must be {needed}, got {describe(value)}",
            help="a child takes what a launch from the host takes; pass tiles through memory",
        )
    forced = parameter.annotation_type
    passed.append(number_as(value, forced) if forced else scalar)
    return passed[-1].dtype


@builtin
def launch(kernel: Any, grid: Any, *args: Any, num_warps: int = 4, **kwargs: Any) -> None:
    """Start `kernel[grid](*args, **kwargs)` from this program, with a grid computed at run time.

    The child runs after all programs of this grid have ended, so it sees all that they wrote, and
    before the stream's next kernel. Children run one at a time. NVIDIA only.
    """
    if not is_cuda():
        raise CompilationError(
            f"{builder().options.target} has no tl.launch: AMD's GPUs start grids only for the host",
            help="launch the child from the host, with a grid for the most work that there can be",
        )
    if not hasattr(kernel, "_bind"):
        raise CompilationError(
            f"tl.launch needs a @tegula.jit function, got {describe(kernel)}",
            help="a child cannot be under autotune or heuristics; pass its constants yourself",
        )
    axes = tuple(map(unwrap, grid)) if isinstance(grid, (tuple, list)) else ()
    if not 1 <= len(axes) <= 3:
        raise CompilationError(
            f"tl.launch needs a grid of one to three integers, got {describe(grid)}",
            help="write it as a tuple, such as (tl.cdiv(n, BLOCK),)",
        )
    if (num_warps := as_int(num_warps, "num_warps")) not in (1, 2, 4, 8, 16, 32):
        raise CompilationError(f"num_warps must be a power of two from 1 to 32, got {num_warps}")
    extents = ", ".join(_extent(axis).handle for axis in (*axes, 1, 1)[:3])
    bound, passed = kernel._bind(args, kwargs), list[tensor]()
    declared = [_declare(each, unwrap(bound[each.name]), passed) for each in kernel.params]
    symbol = quote(builder().add_child(kernel, declared, num_warps))
    types = f" : {', '.join(x.type._ir for x in passed)}" if passed else ""
    builder().emit(f"tile.launch {symbol}[{extents}]({', '.join(x.handle for x in passed)}){types}")
