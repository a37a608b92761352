"""The language under a second name, with the helpers that libraries import from here."""

import builtins as _builtins
import math as _math
from typing import Any as _Any

from tegula.language import *  # noqa: F403
from tegula.language import _aggregates, _arithmetic, _constexpr, _protocol, _types, _windows
from tegula.language._protocol import TRITON_BUILTIN as TRITON_BUILTIN
from tegula.language._protocol import builtin as builtin
from tegula.language._protocol import is_builtin as is_builtin
from tegula.language._protocol import must_use_result as must_use_result
from tegula.language._shapes import item as item
from tegula.language._tuples import tuple_type as tuple_type
from tegula.language._types import get_int_dtype as get_int_dtype
from tegula.language._windows import tensor_descriptor_type as tensor_descriptor_type

CONSTEXPR_0 = _constexpr.constexpr(0)
builtin_max, builtin_min = _arithmetic.builtin_max, _arithmetic.builtin_min
extern = _protocol.builtin
tensor_descriptor_base = _windows.tensor_descriptor
tensor_descriptor_base_type = _windows.tensor_descriptor_type
_aggregate = _aggregates.aggregate
_promote_bfloat16_to_float32 = builtin(_arithmetic.widen_bfloat16)
_normalize_tuple = _unwrap_if_constexpr = _constexpr.unwrap


def get_primitive_bitwidth(dtype: str) -> int:
    return _types.dtype(dtype).primitive_bitwidth


def is_negative_zero(x: float) -> bool:
    return x == 0 and _math.copysign(1, x) < 0


def validate_block_shape(shape: _Any) -> int:
    """Return the number of elements of a tile, or raise if there can be none of this shape."""
    return _types.block_type(_types.int8, shape).numel if len(shape) else 1


def _unwrap_shape(shape: _Any) -> list[int]:
    return list(_constexpr.unwrap(shape))


def _unwrap_iterable(x: _Any) -> _Any:
    x = _constexpr.unwrap(x)
    return x[0] if len(x) == 1 and isinstance(x[0], _builtins.tuple) else x
