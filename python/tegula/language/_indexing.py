"""Picks elements of tiles, by a tile of indices, by one index or by a slice, and chains them."""

from __future__ import annotations

import warnings
from typing import Any

from tegula.errors import CompilationError
from tegula.language._arithmetic import where
from tegula.language._builder import builder, builtin
from tegula.language._casts import to
from tegula.language._creation import arange
from tegula.language._debug import device_assert
from tegula.language._padding import cropped, padded
from tegula.language._shapes import (
    around_axis,
    emit_gather,
    expose_bit,
    join,
    move_axis,
    split,
    stretch,
    with_shape,
)
from tegula.language._tensor import (
    as_axis,
    as_int,
    as_tensor,
    describe,
    method,
    refuse_pointers,
    tensor,
)
from tegula.language._types import block_type, int32, int64, pad_extent

# Up to so many aligned pieces are split off and joined again, which needs no shared memory.
_MAX_PIECES = 8


def _agree_off_axis(a: tensor, b: tensor, axis: int) -> bool:
    return len(a.shape) == len(b.shape) and around_axis(a.shape, axis) == around_axis(b.shape, axis)


def _as_indices(value: Any) -> tensor:
    index = as_tensor(value)
    if not index.dtype.is_int():
        raise CompilationError(
            f"indices are integers, got {index.dtype}", help="convert them with .to(tl.int32)"
        )
    return index


@method
def gather(src: Any, index: Any, axis: int) -> tensor:
    """Pick along `axis`, as `numpy.take_along_axis` does. An index is taken modulo the extent."""
    src, index = as_tensor(src), _as_indices(index)
    axis = as_axis(axis, len(src.shape))
    if not _agree_off_axis(src, index, axis):
        raise CompilationError(
            f"tl.gather needs the same extents apart from axis {axis}, "
            f"got {list(src.shape)} and {list(index.shape)}",
            help="stretch the indices with tl.broadcast_to",
        )
    return emit_gather(src, _wrap(index, src.shape[axis]), axis)


def _wrap(index: tensor, extent: int) -> tensor:
    if pad_extent(extent) != extent:  # Tile IR does this for a power of two.
        index = (to(index, int32) if index.dtype.int_bitwidth < 32 else index) % extent
        index = where(index < 0, index + extent, index)
    return to(index, int32)


def along_axis(x: tensor, axis: int, rank: int) -> tensor:
    """A tile of one axis, placed so that it broadcasts over the others."""
    return with_shape(x, around_axis((1,) * rank, axis, x.numel))


def _gather_along(x: tensor, axis: int, indices: tensor) -> tensor:
    shape = around_axis(x.shape, axis, indices.numel)
    return emit_gather(x, stretch(along_axis(indices, axis, len(shape)), shape), axis)


def _fix_bit(x: tensor, axis: int, bit: int, value: int) -> tensor:
    """The half of `x` whose indices along `axis` have `value` in one bit."""
    pairs = move_axis(expose_bit(x, axis, bit), 1, -1)
    return with_shape(split(pairs)[value], around_axis(x.shape, axis, x.shape[axis] // 2))


def _cut(x: tensor, axis: int, starts: range) -> list[tensor]:
    """Aligned pieces as long as the step of `starts`. The last may reach into the padding."""
    return [take(x, axis, range(start, start + starts.step)) for start in starts]


def _chain(pieces: list[tensor], axis: int, extent: int) -> tensor:
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2] + pieces[-1:], strict=False)
        pieces = [cat(a, b, dim=axis) for a, b in pairs]
    return take(pieces[0], axis, range(extent))


def take(x: tensor, axis: int, indices: range) -> tensor:
    """The elements at `indices` along an axis."""
    shape = block_type(x.dtype, around_axis(x.shape, axis, len(indices))).shape
    step = indices.step if len(indices) > 1 else 1
    varying = (pad_extent(len(indices)) - 1) * step
    if step == 1 and indices.start & varying:
        starts = range(indices.start, indices.stop, indices.start & -indices.start)
        if len(starts) <= _MAX_PIECES:
            return _chain(_cut(x, axis, starts), axis, len(indices))
    if step < 0 or step & (step - 1) or indices.start & varying:
        return _gather_along(x, axis, arange(0, len(indices)) * step + indices.start)
    # The indices differ in a run of bits and agree in the rest, so nothing has to be looked up.
    x = padded(x)
    for bit in reversed(range(x.shape[axis].bit_length() - 1)):
        if not varying >> bit & 1:
            x = _fix_bit(x, axis, bit, indices.start >> bit & 1)
    return cropped(x, shape)


@builtin
def cat(input: Any, other: Any, can_reorder: bool = False, dim: int = 0) -> tensor:
    """Return `input` followed by `other` along `dim`. Their order is always kept."""
    a, b = as_tensor(input), as_tensor(other)
    axis = as_axis(dim, len(a.shape))
    if can_reorder and can_reorder is not True and len(a.shape) > 1 and axis == 0:
        frame = builder().frames[-1]
        advice = f"tl.cat joins along axis 0 here; for another axis, write dim={can_reorder}"
        warnings.warn_explicit(advice, UserWarning, *frame.locate(frame.node)[:2])
    if not _agree_off_axis(a, b, axis):
        raise CompilationError(
            f"tl.cat needs the same extents apart from axis {axis}, "
            f"got {list(a.shape)} and {list(b.shape)}"
        )
    first, second = a.shape[axis], b.shape[axis]
    half, piece = pad_extent(max(first, second)), min(first & -first, pad_extent(second))
    if piece < half and first + second <= _MAX_PIECES * piece:
        pieces = _cut(a, axis, range(0, first, piece)) + _cut(b, axis, range(0, second, piece))
        return _chain(pieces, axis, first + second)

    def widen(x: tensor) -> tensor:
        if pad_extent(x.shape[axis]) == half:
            return cropped(x, around_axis(x.shape, axis, half))
        return _gather_along(x, axis, arange(0, half))

    stacked = move_axis(join(widen(a), widen(b)), -1, axis)
    both = with_shape(stacked, around_axis(a.shape, axis, 2 * half))
    if first == half:
        return take(both, axis, range(first + second))
    index = arange(0, first + second)
    return _gather_along(both, axis, where(index < first, index, index + (half - first)))


def _take_slice(x: tensor, axis: int, part: slice) -> tensor:
    bounds = [
        None if bound is None else as_int(bound, "a slice's bound")
        for bound in (part.start, part.stop, part.step)
    ]
    return take(x, axis, range(x.shape[axis])[slice(*bounds)])


def _take_one(x: tensor, axis: int, index: Any) -> tensor:
    if isinstance(index, tensor) and not index.shape and index._literal is None:
        wide, extent = to(_as_indices(index), int64), x.shape[axis]
        device_assert((wide >= -extent) & (wide < extent), "the index is outside the tile")
        return _gather_along(x, axis, _wrap(index, extent))
    if isinstance(index, tensor) and index.shape:
        raise CompilationError(f"an index is a scalar, got {describe(index)}", help="use tl.gather")
    index, extent = as_int(index, "an index"), x.shape[axis]
    if not -extent <= index < extent:
        raise CompilationError(f"the index {index} is outside axis {axis} of {list(x.shape)}")
    return take(x, axis, range(index % extent, index % extent + 1))


@builtin
def _subscript(x: tensor, key: Any) -> tensor:
    keys = list(key) if isinstance(key, tuple) else [key]
    ellipses = [i for i, each in enumerate(keys) if each is ...] or [len(keys)]
    unnamed = len(x.shape) - sum(each is not None and each is not ... for each in keys)
    if unnamed < 0:
        # A `:` beyond the last axis selects nothing, as when a scalar is written `x[:, None]`.
        whole = [
            i for i, each in enumerate(keys) if isinstance(each, slice) and each == slice(None)
        ]
        if not whole:
            refuse_pointers("index", x)
            raise CompilationError(f"too many indices for the shape {list(x.shape)}")
        return _subscript(x, (*keys[: whole[-1]], *keys[whole[-1] + 1 :]))
    keys[ellipses[0] : ellipses[0] + 1] = [slice(None)] * unnamed
    shape, axis = [], 0
    for each in keys:
        if each is None:
            shape.append(1)
            continue
        if not isinstance(each, slice):
            x = _take_one(x, axis, each)
        else:
            if not (each.start is each.stop is each.step is None):
                x = _take_slice(x, axis, each)
            shape.append(x.shape[axis])
        axis += 1
    return with_shape(x, tuple(shape))


tensor.__getitem__ = _subscript  # type: ignore[assignment]
