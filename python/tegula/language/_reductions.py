"""Reductions and scans."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from tegula.errors import CompilationError
from tegula.language import _types as types
from tegula.language._arithmetic import apply, fill_padding, where, widen_bfloat16
from tegula.language._builder import braces, builder, builtin
from tegula.language._casts import as_dtype, to
from tegula.language._creation import arange
from tegula.language._memory import as_mask
from tegula.language._padding import padded, positions, without_padding
from tegula.language._shapes import ravel, stretch, stretch_all, with_shape
from tegula.language._tensor import (
    Shape,
    as_axis,
    as_int,
    as_tensor,
    convert,
    declare,
    describe,
    emit_many,
    handles,
    ir_types,
    method,
    tensor,
)


def _sources(input: Any) -> list[tensor]:
    return stretch_all(*map(as_tensor, input if isinstance(input, tuple) else (input,)))


def _call_combiner(combine_fn: Any, operands: Sequence[tensor]) -> list[tensor]:
    result = builder().call(combine_fn, operands, {})
    results = [as_tensor(x) for x in (result if isinstance(result, tuple) else (result,))]
    expected = [operand.type for operand in operands[: len(operands) // 2]]
    if [x.type for x in results] != expected:
        raise CompilationError(
            f"the combiner must return the types that it takes, {', '.join(map(str, expected))}, "
            f"got {', '.join(map(str, results))}",
            help="convert its results with `.to(...)`",
        )
    return results


def _combiner(sources: Sequence[tensor], combine_fn: Any) -> str:
    """The text of the region that combines two elements of each source."""
    active = builder()
    arguments = [tensor(active.new_name(), source.dtype) for source in (*sources, *sources)]
    lines: list[str] = []
    with active.region(lines):
        results = _call_combiner(combine_fn, arguments)
        active.emit(f"tile.yield {handles(results)} : {ir_types(results)}")
    return braces(lines, declare(arguments))


class _Operator:
    """A combiner of one source that has a neutral element."""

    _is_builtin = True

    def __init__(self, symbol: str) -> None:
        self.symbol = symbol

    def __call__(self, x: tensor, y: tensor) -> tensor:
        return apply(self.symbol, x, y)

    def neutral(self, element: types.dtype) -> float:
        if self.symbol == "+" and element.is_floating():
            return -0.0
        if self.symbol not in ("max", "min"):
            return int(self.symbol == "*")
        if element.is_floating():
            return float("nan")
        return element.get_int_min_value() if self.symbol == "max" else element.get_int_max_value()


def _ignore_padding(
    sources: list[tensor], axes: Sequence[int], combine_fn: Any
) -> tuple[list[tensor], Any]:
    """Sources, and a combiner for them, to which the padding of `axes` adds nothing."""
    first, count = sources[0], len(sources)
    if isinstance(combine_fn, _Operator):
        return [fill_padding(first, combine_fn.neutral(first.dtype), axes)], combine_fn
    if (inside := without_padding(None, first.shape, axes)) is None:
        return sources, combine_fn

    @builtin
    def combine_live(*operands: tensor) -> tuple[tensor, ...]:
        (*left, has_left), (*right, has_right) = operands[: count + 1], operands[count + 1 :]
        triples = zip(left, right, _call_combiner(combine_fn, left + right), strict=True)
        chosen = [where(has_left, where(has_right, both, a), b) for a, b, both in triples]
        return *chosen, has_left | has_right

    return [*sources, stretch(inside, first.shape)], combine_live


def _combine(
    op: str, sources: Sequence[tensor], clauses: str, shape: Shape, combine_fn: Any
) -> tuple[tensor, ...]:
    results = [types.shaped(source.dtype, shape) for source in sources]
    signature = f"{ir_types(sources)} -> {', '.join(result._ir for result in results)}"
    region = _combiner(sources, combine_fn)
    return emit_many(f"tile.{op} {handles(sources)} {clauses} : {signature} {region}", results)


@method
def reduce(input: Any, axis: int | None, combine_fn: Any, keep_dims: bool = False) -> Any:
    """Combine the elements along `axis`, or all of them, in no fixed order.

    `input` is a tile or a tuple of tiles. `combine_fn` takes one element of each, then another of
    each, and returns one of each.
    """
    given = _sources(input)
    shape = given[0].shape
    axes = range(len(shape)) if axis is None else [as_axis(axis, len(shape))]
    sources, combine_fn = _ignore_padding(given, axes, combine_fn)
    if axis is None:
        sources = [ravel(padded(source)) for source in sources]
    clauses = f"axis {0 if axis is None else axes[0]}"
    left = tuple(extent for i, extent in enumerate(shape) if i not in axes)
    results = _combine("reduce", sources, clauses, left, combine_fn)[: len(given)]
    if keep_dims:
        kept = tuple(1 if i in axes else extent for i, extent in enumerate(shape))
        results = tuple(with_shape(result, kept) for result in results)
    return results if isinstance(input, tuple) else results[0]


@method
def associative_scan(input: Any, axis: int, combine_fn: Any, reverse: bool = False) -> Any:
    """Combine each element with all before it along `axis`, or with `reverse` all after it.

    `combine_fn` is as for `reduce`. Its first operands stand for the elements met earlier.
    """
    given = _sources(input)
    axis = as_axis(axis, len(given[0].shape))
    sources, combine_fn = _ignore_padding(given, [axis] * bool(reverse), combine_fn)
    clauses = f"axis {axis}{' reverse' * bool(reverse)}"
    results = _combine("scan", sources, clauses, given[0].shape, combine_fn)[: len(given)]
    return results if isinstance(input, tuple) else results[0]


def _reduce_by(symbol: str, input: Any, axis: int | None, keep_dims: bool) -> tensor:
    return as_tensor(reduce(input, axis, _Operator(symbol), keep_dims))


def _widen_for_sum(input: Any, dtype: Any) -> tensor:
    x = as_tensor(input)
    if dtype is not None:
        return to(x, as_dtype(dtype))
    if x.dtype.is_int() and x.dtype.int_bitwidth < 32:
        return to(x, types.get_int_dtype(32, x.dtype.is_int_signed()))
    return x


@method
def sum(input: Any, axis: int | None = None, keep_dims: bool = False, dtype: Any = None) -> tensor:
    """Add along `axis`. Floats add in their own type, and integers in at least 32 bits."""
    return _reduce_by("+", _widen_for_sum(input, dtype), axis, keep_dims)


@method
def xor_sum(input: Any, axis: int | None = None, keep_dims: bool = False) -> tensor:
    """Combine integers along `axis` with `^`."""
    return _reduce_by("^", input, axis, keep_dims)


@method
def reduce_or(input: Any, axis: int | None, keep_dims: bool = False) -> tensor:
    """Combine integers along `axis` with `|`."""
    return _reduce_by("|", input, axis, keep_dims)


@method
def cumsum(input: Any, axis: int = 0, reverse: bool = False, dtype: Any = None) -> tensor:
    """Return the running sums. bfloat16 widens to float32, and integers to at least 32 bits."""
    x = _widen_for_sum(widen_bfloat16(input), dtype)
    return as_tensor(associative_scan(x, axis, _Operator("+"), reverse))


@method
def cumprod(input: Any, axis: int = 0, reverse: bool = False, dtype: Any = None) -> tensor:
    """Return the running products, in `dtype` if that is given. bfloat16 widens to float32."""
    x = widen_bfloat16(input)
    if dtype is not None or (x.dtype.is_int() and builder().rules.are_newer()):
        x = _widen_for_sum(x, dtype)
    return as_tensor(associative_scan(x, axis, _Operator("*"), reverse))


def _keep_better(beats: Any, x: tensor, i: tensor, y: tensor, j: tensor) -> tuple[tensor, tensor]:
    wins = beats(x, y) | (x == y) & (i < j)
    if x.dtype.is_floating():  # NaN ranks last, or the result would depend on the order.
        wins = where(y != y, (x == x) | (i < j), wins)
    return where(wins, x, y), where(wins, i, j)


@builtin
def keep_larger(x: tensor, i: tensor, y: tensor, j: tensor) -> tuple[tensor, tensor]:
    return _keep_better(operator.gt, x, i, y, j)


@builtin
def keep_smaller(x: tensor, i: tensor, y: tensor, j: tensor) -> tuple[tensor, tensor]:
    return _keep_better(operator.lt, x, i, y, j)


def widen_to_32_bits(x: tensor) -> tensor:
    if x.dtype.primitive_bitwidth >= 32:
        return x
    return to(x, types.float32 if x.dtype.is_floating() else types.int32)


def _extreme(name: str, input: Any, axis: Any, return_indices: bool, keep_dims: bool) -> Any:
    if isinstance(axis, float) or (isinstance(axis, tensor) and axis.shape):
        raise CompilationError(
            f"tl.{name} reduces one tile along an axis, and got {describe(axis)} for that",
            help=f"compare two values with tl.{name}imum",
        )
    x = widen_bfloat16(input)
    if not return_indices:
        return reduce(widen_to_32_bits(x), axis, _Operator(name), keep_dims)
    if axis is None:
        indices = with_shape(arange(0, x.numel), x.shape)
    else:
        indices = positions(x.shape, as_axis(axis, len(x.shape)))
    return reduce((x, indices), axis, keep_larger if name == "max" else keep_smaller, keep_dims)


@method
def max(
    input: Any,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """Return the largest element along `axis`, skipping NaN, and if asked its first index."""
    return _extreme("max", input, axis, return_indices, keep_dims)


@method
def min(
    input: Any,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """Return the smallest element along `axis`, skipping NaN, and if asked its first index."""
    return _extreme("min", input, axis, return_indices, keep_dims)


@method
def argmax(input: Any, axis: int, tie_break_left: bool = True, keep_dims: bool = False) -> tensor:
    """Return the first index of the largest element along `axis`, as int32."""
    return as_tensor(_extreme("max", input, axis, True, keep_dims)[1])


@method
def argmin(input: Any, axis: int, tie_break_left: bool = True, keep_dims: bool = False) -> tensor:
    """Return the first index of the smallest element along `axis`, as int32."""
    return as_tensor(_extreme("min", input, axis, True, keep_dims)[1])


@method
def histogram(input: Any, num_bins: int, mask: Any = None) -> tensor:
    """Count how often each of the integers below `num_bins` occurs where `mask` is true."""
    x, bins = as_tensor(input), as_int(num_bins, "num_bins")
    if not x.dtype.is_int():
        raise CompilationError(
            f"tl.histogram counts integers, got {x.dtype}",
            help="compute each element's bin, and convert it with .to(tl.int32)",
        )
    numbers = to(x, types.int32)
    if x.dtype.int_bitwidth > 32:
        numbers = where(to(x, types.uint64) < bins, numbers, -1)
    if (mask := as_mask(mask)) is not None:
        numbers = where(stretch(mask, x.shape), numbers, -1)
    numbers = ravel(padded(fill_padding(numbers, -1)))
    return convert("tile.histogram", numbers, types.block_type(types.int32, (bins,)))
