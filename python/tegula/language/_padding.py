"""Tiles of any size.

In tile IR every extent is a power of two, so other extents are padded at their end. The padding
holds anything: accesses mask it, and operations that combine elements first make it neutral.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tegula.errors import CompilationError
from tegula.language._tensor import Shape, all_of, convert, emit, tensor
from tegula.language._types import block_type, int32, pad_extent, shaped


def has_padding(x: tensor) -> bool:
    return isinstance(x.type, block_type) and x.type._padded != x.shape


def padded(x: tensor) -> tensor:
    """`x` with its padding as elements."""
    return cropped(x, tuple(map(pad_extent, x.shape)))


def cropped(x: tensor, shape: Shape) -> tensor:
    """The leading elements of `x`, for a shape that is padded to the same extents."""
    return x if x.shape == shape else tensor(x.handle, shaped(x.dtype, shape), x._literal)


def positions(shape: Shape, axis: int) -> tensor:
    """Each element's index along `axis`, in a shape that broadcasts to `shape`."""
    type = block_type(int32, (shape[axis],))
    numbers = emit(f"tile.iota : {type._ir}", type)
    if len(shape) == 1:
        return numbers
    thin = tuple(extent if i == axis else 1 for i, extent in enumerate(shape))
    return convert("tile.reshape", numbers, block_type(int32, thin))


def without_padding(mask: tensor | None, shape: Shape, axes: Iterable[int] | None = None) -> Any:
    """`mask`, made false in the padding of `axes`, or of all axes. None is true everywhere."""
    terms = [] if mask is None else [mask]
    for axis in range(len(shape)) if axes is None else axes:
        if pad_extent(shape[axis]) != shape[axis]:
            terms.append(positions(shape, axis) < shape[axis])
    return all_of(terms)


def refuse_padding(x: tensor, user: str) -> None:
    if has_padding(x):
        raise CompilationError(
            f"{user} needs extents that are powers of two, got the shape {list(x.shape)}",
            help="round up with tegula.next_power_of_2, and mask the excess",
        )


def unbroken_runs(shape: Shape) -> list[int]:
    """A shape with its axes merged wherever no padding lies between them, innermost first."""
    runs = [1]
    for extent in reversed(shape):
        runs[-1] *= extent
        if pad_extent(extent) != extent:
            runs.append(1)
    return runs
