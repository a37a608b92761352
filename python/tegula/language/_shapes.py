"""Functions that move or repeat elements and leave their values alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tegula.errors import CompilationError
from tegula.language._builder import braces, builder, builtin
from tegula.language._padding import cropped, has_padding, padded, positions, unbroken_runs
from tegula.language._tensor import (
    Shape,
    as_axis,
    as_order,
    as_shape,
    as_tensor,
    constant,
    convert,
    declare,
    emit,
    emit_many,
    method,
    tensor,
)
from tegula.language._types import block_type, pad_extent, shaped


def common_shape(*shapes: Shape) -> Shape:
    """The shape that all of `shapes` broadcast to, by NumPy's rules."""
    result: Shape = ()
    for shape in shapes:
        if shape and shape != result:
            rank = max(len(shape), len(result))
            pairs = list(zip(_pad(result, rank), _pad(shape, rank), strict=True))
            if any(a != b and 1 not in (a, b) for a, b in pairs):
                raise CompilationError(
                    f"the shapes {list(result)} and {list(shape)} do not broadcast",
                    help="extents must be equal or 1; add an axis with x[:, None] or x[None, :]",
                )
            result = tuple(map(max, pairs))
    return result


def _pad(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def stretch(x: tensor, shape: Shape) -> tensor:
    """`x` broadcast to `shape`."""
    if x.shape == shape:
        return x
    if not x.shape:
        if x._literal is not None:
            return constant(x._literal, x.dtype, shape)
        type = block_type(x.dtype, shape)
        return emit(f"tile.splat {x.handle} : {type._ir}", type)
    if not shape and x.numel == 1:
        return item(x)
    if common_shape(x.shape, shape) != shape:
        raise CompilationError(
            f"cannot broadcast the shape {list(x.shape)} to {list(shape)}",
            help="reduce the value, or give the pointers or the other operand its shape",
        )
    x = with_shape(x, _pad(x.shape, len(shape)))
    return x if x.shape == shape else convert("tile.broadcast", x, block_type(x.dtype, shape))


def stretch_all(*values: tensor) -> list[tensor]:
    shape = common_shape(*[value.shape for value in values])
    return [stretch(value, shape) for value in values]


def with_shape(x: tensor, shape: Shape) -> tensor:
    """The elements of `x` in row-major order, in another shape."""
    if x.shape == shape:
        return x
    type = shaped(x.dtype, shape)
    if math.prod(shape) != x.numel:
        raise CompilationError(
            f"cannot reshape {list(x.shape)} to {list(shape)}: "
            f"they have {x.numel} and {math.prod(shape)} elements",
            help="keep the number of elements; tl.broadcast_to repeats them, and a slice drops some",
        )
    if not x.shape or not shape:
        return stretch(x, shape)
    if has_padding(x) and unbroken_runs(x.shape) != unbroken_runs(shape):
        return _move_padding(x, shape)
    return convert("tile.reshape", x, type)


def _move_padding(x: tensor, shape: Shape) -> tensor:
    """A reshape after which the padding lies between other elements."""
    whole = tuple(map(pad_extent, shape))
    ordinal: Any = 0
    for axis, extent in enumerate(shape):
        ordinal = ordinal * extent + positions(whole, axis)
    place, stride = 0 * ordinal, 1
    for run in unbroken_runs(x.shape):
        place, ordinal = place + ordinal % run * stride, ordinal // run
        stride *= pad_extent(run)
    return cropped(with_shape(emit_gather(ravel(padded(x)), ravel(place), 0), whole), shape)


def emit_gather(source: tensor, indices: tensor, axis: int) -> tensor:
    type = indices.type.with_element_ty(source.dtype)
    signature = f"{source.type._ir}, {indices.type._ir} -> {type._ir}"
    return emit(f"tile.gather {source.handle}[{indices.handle}] axis {axis} : {signature}", type)


def around_axis(shape: Shape, axis: int, *middle: int) -> Shape:
    """`shape` with one extent replaced by any number of others."""
    return (*shape[:axis], *middle, *shape[axis + 1 :])


def expose_bit(x: tensor, axis: int, bit: int) -> tensor:
    """`x` in three axes, of which the middle one is a bit of the index along `axis`."""
    inner = math.prod(x.shape[axis + 1 :]) << bit
    return with_shape(x, (x.numel // (2 * inner), 2, inner))


@builtin
def broadcast(input: Any, other: Any) -> tuple[tensor, ...]:
    """Return both operands, broadcast to their common shape."""
    return tuple(stretch_all(as_tensor(input), as_tensor(other)))


@method
def broadcast_to(input: Any, *shape: Any) -> tensor:
    """Repeat `input` along its axes of extent one, and along new leading axes."""
    return stretch(as_tensor(input), as_shape(shape))


@method
def reshape(input: Any, *shape: Any, can_reorder: bool = False) -> tensor:
    """Return the same elements in another shape. Their row-major order is always kept."""
    return with_shape(as_tensor(input), as_shape(shape))


@method
def view(input: Any, *shape: Any, _semantic: Any = None) -> tensor:
    """The same as `reshape`."""
    return reshape(input, *shape)


@method
def ravel(x: Any, can_reorder: bool = False) -> tensor:
    """Return the elements along one axis, in row-major order."""
    x = as_tensor(x)
    return with_shape(x, (x.numel,))


@method
def expand_dims(input: Any, axis: Any) -> tensor:
    """Insert axes of extent one, at one or more positions of the result."""
    x = as_tensor(input)
    given = axis if isinstance(axis, tuple) else (axis,)
    rank = len(x.shape) + len(given)
    axes = {as_axis(each, rank) for each in given}
    if len(axes) != len(given):
        raise CompilationError(f"tl.expand_dims got an axis twice in {list(given)}")
    extents = iter(x.shape)
    return with_shape(x, tuple(1 if i in axes else next(extents) for i in range(rank)))


@method
def squeeze(x: Any, dim: int) -> tensor:
    """Remove the axis `dim`, whose extent is one."""
    x = as_tensor(x)
    axis = as_axis(dim, len(x.shape))
    if x.shape[axis] != 1:
        raise CompilationError(
            f"tl.squeeze needs an extent of 1, and axis {axis} of {list(x.shape)} has another",
            help="pick one element of it with an index, or reduce it",
        )
    return with_shape(x, around_axis(x.shape, axis))


@method
def unsqueeze(x: Any, dim: int) -> tensor:
    """Insert an axis of extent one, which is axis `dim` of the result."""
    return expand_dims(x, dim)


@method
def permute(input: Any, *dims: Any) -> tensor:
    """Reorder the axes: axis `i` of the result is axis `dims[i]` of `input`."""
    x = as_tensor(input)
    order = as_order(dims, len(x.shape))
    if order == sorted(order):
        return x
    type = block_type(x.dtype, tuple(x.shape[axis] for axis in order))
    result = convert("tile.transpose", x, type, f" {order}")
    result._has_zero_padding = x._has_zero_padding
    return result


@method
def trans(input: Any, *dims: Any) -> tensor:
    """The same as `permute`, except that without `dims` it swaps the last two axes."""
    x = as_tensor(input)
    if not dims and len(x.shape) < 2:
        raise CompilationError(
            f"a transpose needs two axes, got the shape {list(x.shape)}",
            help="make a column of a row with x[:, None]",
        )
    return permute(x, *(dims or (*range(len(x.shape) - 2), -1, -2)))


tensor.T = property(trans)  # type: ignore[method-assign, assignment]


def move_axis(x: tensor, source: int, destination: int) -> tensor:
    order = list(range(len(x.shape)))
    order.insert(destination % len(order), order.pop(source))
    return permute(x, *order)


@method
def item(input: tensor) -> tensor:
    """Return the only element of a tile as a scalar."""
    if not input.shape:
        return input
    if input.numel != 1:
        raise CompilationError(
            f"only a tile of one element is a scalar, got {input.type}",
            help="reduce it, or pick an element as in x[0]",
        )
    x = with_shape(input, (1,))
    pair = [tensor(builder().new_name(), x.dtype) for _ in range(2)]
    body = braces([f"tile.yield {pair[0].handle} : {x.dtype._ir}"], declare(pair))
    return emit(f"tile.reduce {x.handle} axis 0 : {x.type._ir} -> {x.dtype._ir} {body}", x.dtype)


@builtin
def join(a: Any, b: Any) -> tensor:
    """Broadcast two tiles of one type, and stack them along a new last axis."""
    a, b = stretch_all(as_tensor(a), as_tensor(b))
    if a.dtype is not b.dtype:
        raise CompilationError(
            f"cannot put {a.dtype} and {b.dtype} in one tile", help="convert one with `.to(...)`"
        )
    if not a.shape:
        return ravel(join(stretch(a, (1,)), b))
    type = block_type(a.dtype, (*a.shape, 2))
    return emit(f"tile.join {a.handle}, {b.handle} : {a.type._ir} -> {type._ir}", type)


@method
def split(a: Any) -> tuple[tensor, ...]:
    """Return `a[..., 0]` and `a[..., 1]` of a tile whose last extent is 2."""
    x = as_tensor(a)
    if x.shape[-1:] != (2,):
        raise CompilationError(
            f"tl.split needs a last extent of 2, got the shape {list(x.shape)}",
            help="use a slice, or tl.reshape and tl.permute first",
        )
    if x.shape == (2,):
        return tuple(map(item, split(with_shape(x, (1, 2)))))
    half = block_type(x.dtype, x.shape[:-1])
    return emit_many(f"tile.split {x.handle} : {x.type._ir} -> {half._ir}", [half, half])


@builtin
def interleave(a: Any, b: Any) -> tensor:
    """Take elements from `a` and `b` in turn along the last axis."""
    pairs = join(a, b)
    return with_shape(pairs, (*pairs.shape[:-2], math.prod(pairs.shape[-2:])))


def weave(tiles: Sequence[tensor]) -> tensor:
    """`interleave` for any power of two of tiles."""
    return interleave(weave(tiles[::2]), weave(tiles[1::2])) if len(tiles) > 1 else tiles[0]
