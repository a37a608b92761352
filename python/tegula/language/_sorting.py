"""Sorting networks. Each step exchanges the elements whose indices differ in one bit."""

from __future__ import annotations

from typing import Any

from tegula.errors import CompilationError
from tegula.language._arithmetic import apply, fill_padding, maximum, minimum, where
from tegula.language._builder import builtin
from tegula.language._casts import bits_of, reinterpret
from tegula.language._indexing import take
from tegula.language._padding import cropped, has_padding, padded, positions
from tegula.language._reductions import reduce, widen_to_32_bits, xor_sum
from tegula.language._reductions import sum as total
from tegula.language._shapes import around_axis, expose_bit, with_shape
from tegula.language._tensor import as_axis, as_int, as_tensor, method, tensor
from tegula.language._types import dtype, pad_extent


def _index_bits(extent: int) -> int:
    return extent.bit_length() - 1


def _partners(x: tensor, axis: int, bit: int) -> tensor:
    pairs = expose_bit(x, axis, bit)
    if (
        x.dtype.is_int32()
    ):  # Offsets into large arrays stay exact through sums, but not through `^`.
        return with_shape(total(pairs, 1, keep_dims=True) - pairs, x.shape)
    return with_shape(pairs ^ xor_sum(pairs, 1, keep_dims=True), x.shape)


def _reverse_negatives(bits: tensor) -> tensor:
    """Between a float's bits and an integer with the float's order. It is its own inverse."""
    return bits ^ (bits >> (bits.dtype.int_bitwidth - 1)) & bits.dtype.get_int_max_value()


def _to_keys(x: tensor, axis: int, descending: bool) -> tensor:
    """Integers in the order of `x`, with its padding as elements that sort last."""
    keys = _reverse_negatives(bits_of(x)) if x.dtype.is_floating() else x
    last = keys.dtype.get_int_min_value() if descending else keys.dtype.get_int_max_value()
    return padded(fill_padding(keys, last, [axis]))


def _from_keys(keys: tensor, element: dtype) -> tensor:
    return reinterpret(_reverse_negatives(keys), element) if element.is_floating() else keys


def _merge(keys: tensor, axis: int, bits: int, descending: bool) -> tensor:
    """Sort each bitonic run of 2**bits keys, every other one in the opposite direction."""
    index = positions(keys.shape, axis)
    for bit in reversed(range(bits)):
        others = _partners(keys, axis, bit)
        takes_smaller = ((index >> bit ^ index >> bits) & 1) == int(bool(descending))
        keys = where(takes_smaller, apply("min", keys, others), apply("max", keys, others))
    return keys


def _sort_runs(keys: tensor, axis: int, length: int, descending: bool) -> tensor:
    for bits in range(1, _index_bits(length) + 1):
        keys = _merge(keys, axis, bits, descending)
    return keys


def _with_axis(x: Any, dim: int | None) -> tuple[tensor, int]:
    tile = as_tensor(x)
    return tile, as_axis(-1 if dim is None else dim, len(tile.shape))


@method
def sort(x: Any, dim: int | None = None, descending: bool = False) -> tensor:
    """Sort along `dim`, by default the last axis. A NaN lies beyond the infinity of its sign."""
    x, axis = _with_axis(x, dim)
    keys = _to_keys(x, axis, descending)
    keys = _sort_runs(keys, axis, keys.shape[axis], descending)
    return _from_keys(cropped(keys, x.shape), x.dtype)


@builtin
def bitonic_merge(x: Any, dim: int | None = None, descending: bool = False) -> tensor:
    """Sort sequences that rise and then fall, or are rotations of such."""
    x, axis = _with_axis(x, dim)
    if has_padding(x):
        return sort(x, axis, descending)
    keys = _merge(_to_keys(x, axis, descending), axis, _index_bits(x.shape[axis]), descending)
    return _from_keys(keys, x.dtype)


@builtin
def topk(x: Any, k: int, dim: int | None = None, descending: bool = True) -> tensor:
    """Return the first `k` elements of `sort(x, dim, descending)`: by default the largest.

    Like `max`, it gives at least 32 bits, unless it keeps all the elements.
    """
    (x, axis), k = _with_axis(x, dim), as_int(k, "k")
    if not 1 <= k <= x.shape[axis]:
        raise CompilationError(
            f"cannot take the {'largest' if descending else 'smallest'} {k} of {x.shape[axis]} elements",
            help=f"choose k from 1 to {x.shape[axis]}",
        )
    run = pad_extent(k)
    keys = _sort_runs(_to_keys(x, axis, descending), axis, run, descending)
    while (extent := keys.shape[axis]) > run:
        # The elementwise maximum of a falling run and a rising one holds their larger half.
        pairs = expose_bit(keys, axis, _index_bits(run))
        better = reduce(pairs, 1, maximum if descending else minimum)
        keys = with_shape(better, around_axis(keys.shape, axis, extent // 2))
        keys = _merge(keys, axis, _index_bits(run), descending)
    best = _from_keys(cropped(keys, around_axis(x.shape, axis, k)), x.dtype)
    return best if k == x.shape[axis] else widen_to_32_bits(best)


@method
def flip(x: Any, dim: int | None = None) -> tensor:
    """Reverse the order along `dim`, by default the last axis."""
    x, axis = _with_axis(x, dim)
    if has_padding(x):
        return take(x, axis, range(x.shape[axis])[::-1])
    bits = bits_of(x)
    for bit in range(_index_bits(x.shape[axis])):
        bits = _partners(bits, axis, bit)
    return reinterpret(bits, x.dtype)
