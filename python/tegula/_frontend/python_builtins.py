"""What Python's own functions mean in a kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tegula.language import _arithmetic, _debug, _loops, _types, math
from tegula.language._casts import to
from tegula.language._constexpr import constexpr, unwrap
from tegula.language._tensor import tensor, tensors_in


def _conversion(on_numbers: Any, element: _types.dtype) -> Callable[[Any], Any]:
    return lambda x: to(x, element) if isinstance(x, tensor) else on_numbers(x)


def _isinstance(value: Any, classes: Any) -> bool:
    classes = classes if isinstance(classes, tuple) else (classes,)
    is_constant = not isinstance(value, tuple) and not tensors_in(value)
    return isinstance(value, classes) or (constexpr in classes and is_constant)


def _eager(function: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: tuple(function(*args, **kwargs))


REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    range: lambda *bounds, **ignored: _loops.range(*bounds),
    print: _debug.device_print,
    min: _arithmetic.builtin_min,
    max: _arithmetic.builtin_max,
    abs: lambda x: math.abs(x) if isinstance(x, tensor) else abs(x),
    bool: _conversion(bool, _types.int1),
    int: _conversion(int, _types.int32),
    float: _conversion(float, _types.float32),
    isinstance: _isinstance,
    constexpr: unwrap,
    list: tuple,
    **{function: _eager(function) for function in (zip, enumerate, reversed)},
    **{function: function for function in (len, sum, slice, tuple, type)},
}
