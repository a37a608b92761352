"""Python's numbers in the types of the language, converted just as they would be at run time."""

from __future__ import annotations

import math

from tegula.language._types import dtype, float32, get_int_dtype

_DOUBLE_DIGITS = 53


def _wrap(value: int, element: dtype) -> int:
    low = element.get_int_min_value()
    return (value - low) % (1 << element.int_bitwidth) + low


def _truncate(value: float, element: dtype) -> int:
    limits = get_int_dtype(max(element.int_bitwidth, 16), element.is_int_signed())
    low, high = limits.get_int_min_value(), limits.get_int_max_value()
    return 0 if math.isnan(value) else int(min(max(value, low), high))


def _keep_ties(value: int) -> float:
    """An integer as a double that rounds to a narrower float as the integer itself does."""
    dropped = max(value.bit_length() - _DOUBLE_DIGITS, 0)
    return float((value >> dropped | bool(value % (1 << dropped))) << dropped)


def _round(value: float, element: dtype) -> float:
    if value == 0 or not math.isfinite(value):
        return value
    exponent = max(math.frexp(value)[1] - 1, 1 - element.exponent_bias)
    unit = math.ldexp(1, exponent - element.fp_mantissa_width)
    size = round(abs(value) / unit) * unit
    return math.copysign(size if size < 2 ** (element.exponent_bias + 1) else math.inf, value)


def convert_number(value: float, element: dtype) -> float:
    """`element` is no 8-bit float, unless `value` is zero."""
    if element.is_bool():
        return bool(value)
    if element.is_int():
        return _wrap(int(value) if isinstance(value, int) else _truncate(value, element), element)
    if element.is_fp64():
        return float(value)
    if element.is_fp8e4b8() or element.is_fp8e5b16():  # They have only one zero.
        return 0.0
    # Alone, a float is a float32.
    return _round(_keep_ties(value) if isinstance(value, int) else _round(value, float32), element)


def spell_number(value: float, element: dtype) -> str:
    """A result of `convert_number` in tile IR."""
    if element.is_int():
        return str(value).lower()
    sign = 1 << (element.primitive_bitwidth - 1)
    negative = sign * (math.copysign(1, value) < 0)
    if element.is_fp8e4b15():
        return str(-negative)
    if math.isfinite(value):
        text = repr(value)
        return text if "." in text else text.replace("e", ".0e")
    infinity = sign - (1 << element.fp_mantissa_width)
    quiet = 1 << (element.fp_mantissa_width - 1)
    return f"0x{negative | infinity | quiet * math.isnan(value):X}"


def is_positive_zero(value: float | None) -> bool:
    """Whether all of its bits are zero."""
    return value == 0 and math.copysign(1, value) > 0
