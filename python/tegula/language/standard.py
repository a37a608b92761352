"""The language under a third name, with the helpers that libraries import from here."""

from typing import Any

from tegula.language import *  # noqa: F403
from tegula.language import _arithmetic, _reductions, _sorting
from tegula.language._builder import builtin
from tegula.language._constexpr import constexpr_function
from tegula.language._tensor import tensor

_sum_combine, _prod_combine = _arithmetic.add, _arithmetic.mul
_elementwise_max, _elementwise_min = _arithmetic.maximum, _arithmetic.minimum
_argmax_combine_tie_break_left = _argmax_combine_tie_break_fast = _reductions.keep_larger
_argmin_combine_tie_break_left = _argmin_combine_tie_break_fast = _reductions.keep_smaller


@constexpr_function
def _log2(i: int) -> int:
    return i.bit_length() - 1 if i > 1 else 0


@constexpr_function
def _is_power_of_two(i: int) -> bool:
    return i > 0 and i & (i - 1) == 0


@builtin
def sort_impl(
    x: Any, k: int | None = None, dim: int | None = None, descending: bool = False
) -> tensor:
    """`sort`, or with `k` only the first so many elements of its result."""
    return _sorting.sort(x, dim, descending) if k is None else _sorting.topk(x, k, dim, descending)
