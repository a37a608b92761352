"""Conversions between element types, and the type in which two operands meet."""

from __future__ import annotations

from typing import Any

from tegula.errors import CompilationError
from tegula.language import _types as types
from tegula.language._shapes import stretch, stretch_all
from tegula.language._tensor import (
    as_tensor,
    constant,
    convert,
    describe,
    is_pointer,
    literal_type,
    method,
    one_of,
    refuse_pointers,
    tensor,
)
from tegula.language._types import dtype, float16, float32, int1, int64


def as_dtype(value: Any) -> dtype:
    if not isinstance(value, dtype) or value.is_void():
        raise CompilationError(
            f"expected a type such as tl.float32, got {describe(value)}",
            help="a tile's type is `x.dtype`, and an array's is `pointer.dtype.element_ty`",
        )
    return value.scalar


@method
def cast(
    input: Any, dtype: dtype, fp_downcast_rounding: str | None = None, bitcast: bool = False
) -> tensor:
    """Convert each element, or with `bitcast` read its bits as another type.

    Floats narrow to the nearest even value, or towards zero with `"rtz"`, and saturate if the
    result has 8 bits. They become integers by truncation, clamped to the integer's range, or for
    one of 8 bits to that of 16; NaN gives 0. `int1` is `input != 0`.
    """
    x, target = as_tensor(input), as_dtype(dtype)
    if bitcast:
        return reinterpret(x, target)
    rounding = one_of(fp_downcast_rounding, "fp_downcast_rounding", (None, "rtne", "rtz"))
    if rounding is None or x.dtype is target:
        return to(x, target)
    narrows = x.dtype.primitive_bitwidth > target.primitive_bitwidth
    if not (narrows and x.dtype.is_floating() and target.is_floating()):
        raise CompilationError(
            f"fp_downcast_rounding is for narrowing floats, not for {x.dtype} to {target}",
            help="leave it out",
        )
    return _float_to_float(x, target, towards_zero=rounding == "rtz")


tensor.to = cast  # type: ignore[method-assign, assignment]


def reinterpret(x: tensor, target: dtype) -> tensor:
    if x.dtype.is_ptr() or target.is_ptr():
        return to(x, target)
    if x.dtype.primitive_bitwidth != target.primitive_bitwidth:
        raise CompilationError(
            f"cannot read the {x.dtype.primitive_bitwidth} bits of {x.dtype} as the "
            f"{target.primitive_bitwidth} of {target}",
            help="choose a type of the same width, or convert without bitcast",
        )
    type = x.type.with_element_ty(target)
    # The compiler must see where a uint32, which wraps even beside a large array, starts and ends.
    if x.dtype is target or (x.dtype._ir == target._ir != "i32"):
        return tensor(x.handle, type)
    return convert("arith.bitcast", x, type)


def bits_of(x: tensor, signed: bool = True) -> tensor:
    """`x` read as integers of the same width."""
    return reinterpret(x, types.get_int_dtype(x.dtype.primitive_bitwidth, signed))


def to(value: Any, target: dtype) -> tensor:
    """A number or a tensor, converted in the default way."""
    x = as_tensor(value)
    source = x.dtype
    if source is target:
        return x
    if source.is_ptr() or target.is_ptr():
        return _convert_pointer(x, target)
    if _converts_while_compiling(x, target):
        return constant(x._literal, target, x.shape)
    if target is int1:
        return x != 0
    if source.is_floating() and target.is_floating():
        return _float_to_float(x, target)
    if source.is_fp8() or target.is_fp8():
        return to(to(x, float32), target)
    type = x.type.with_element_ty(target)
    if source.is_floating():
        return convert("arith.fptosi" if target.is_int_signed() else "arith.fptoui", x, type)
    if target.is_floating():
        return convert("arith.sitofp" if source.is_int_signed() else "arith.uitofp", x, type)
    if source.int_bitwidth == target.int_bitwidth:
        return reinterpret(x, target)
    if source.int_bitwidth > target.int_bitwidth:
        return convert("arith.trunci", x, type)
    return convert("arith.extsi" if source.is_int_signed() else "arith.extui", x, type)


def _converts_while_compiling(x: tensor, target: dtype) -> bool:
    """Whether `constant` gives exactly what the conversion would."""
    if x._literal is None:
        return False
    if x._literal == 0 or (x.dtype.is_int() and target.is_int()):
        return True
    is_exact: bool = x.dtype is float32 or (x.dtype.is_int() and abs(x._literal) <= 2**24)
    return is_exact and target.is_standard_floating()


def _convert_pointer(x: tensor, target: dtype) -> tensor:
    if x.dtype.is_floating() or target.is_floating():
        raise CompilationError(
            f"cannot convert {x.dtype} to {target}",
            help="pointers convert to pointers and integers; tl.load reads what they point to",
        )
    if x.dtype.is_int():
        x = to(x, int64)
    elif target.is_int() and target is not int64:
        return to(_convert_pointer(x, int64), target)
    type = x.type.with_element_ty(target)
    return (
        tensor(x.handle, type) if type._ir == x.type._ir else convert("tile.cast_pointer", x, type)
    )


def _float_to_float(x: tensor, target: dtype, towards_zero: bool = False) -> tensor:
    source = x.dtype
    if source.is_fp8e4b15():
        return to(_decode_e4b15(x), target)
    if target.is_fp8e4b15():
        return _encode_e4b15(cast(x, float16, "rtz") if source.itemsize > 2 else x, towards_zero)
    if source.primitive_bitwidth == target.primitive_bitwidth:
        return to(to(x, float32), target)
    type = x.type.with_element_ty(target)
    if source.primitive_bitwidth < target.primitive_bitwidth:
        return convert("arith.extf", x, type)
    return convert("arith.truncf", x, type, " toward_zero" * towards_zero)


# float8e4b15 is float16 without the top bit of the exponent and the low 7 bits of the mantissa.
_E4B15_LARGEST_AS_FLOAT16 = 0x3F00


def _decode_e4b15(x: tensor) -> tensor:
    bits = to(bits_of(x, signed=False), types.uint16)
    return reinterpret((bits & 0x80) << 8 | (bits & 0x7F) << 7, float16)


def _encode_e4b15(x: tensor, towards_zero: bool) -> tensor:
    bits = bits_of(to(x, float16), signed=False)
    magnitude = bits & 0x7FFF
    excess = (magnitude - _E4B15_LARGEST_AS_FLOAT16) * (magnitude > _E4B15_LARGEST_AS_FLOAT16)
    rounded = magnitude - excess + (0 if towards_zero else 0x40)
    return reinterpret(to(bits >> 8 & 0x80 | rounded >> 7, types.uint8), types.float8e4b15)


def number_as(value: Any, target: dtype) -> tensor:
    """A number as a scalar of `target`, without passing through the type it has alone."""
    if target.is_ptr() or target.is_fp8() or not isinstance(value, (int, float)):
        return to(value, target)
    return constant(value, target)


def zeros_of(type: dtype) -> tensor:
    return stretch(number_as(0, type.scalar), getattr(type, "shape", ()))


def common_type(a: dtype, b: dtype) -> dtype:
    """The type in which tensors of `a` and `b` meet."""
    if a is b:
        return a
    if not (a.is_ptr() or b.is_ptr()):
        for wide in (types.float64, float32, float16):
            if wide in (a, b):
                return wide
        if types.bfloat16 in (a, b):
            return float32
        if a.is_fp8() and b.is_fp8():
            return float16
        if a.is_int() and b.is_int():
            return max(a, b, key=lambda type: (type.int_bitwidth, type.is_int_unsigned()))
    raise CompilationError(
        f"{a} and {b} have no common type", help="convert one of them with `.to(...)`"
    )


def unify(x: Any, y: Any, divides: bool = False) -> list[tensor]:
    """Two operands in one type and shape. A number adopts the type of a tensor of its kind."""
    if not (is_pointer(x) and is_pointer(y)):
        refuse_pointers("combine a number with", x, y)
    a, b = (v.dtype if isinstance(v, tensor) else literal_type(v) for v in (x, y))
    if isinstance(x, tensor) and not isinstance(y, tensor) and b.kind().value <= a.kind().value:
        b = a
    elif isinstance(y, tensor) and not isinstance(x, tensor) and a.kind().value <= b.kind().value:
        a = b
    if divides and a.is_int() and b.is_int() and a.int_signedness is not b.int_signedness:
        raise CompilationError(
            f"cannot divide {a} by {b}, since only one of them is signed",
            help="convert one of them with `.to(...)`",
        )
    type = common_type(a, b)
    if divides and type.is_floating() and type.primitive_bitwidth < 32:
        type = float32
    return stretch_all(_operand(x, type), _operand(y, type))


def _operand(value: Any, type: dtype) -> tensor:
    if isinstance(value, tensor):
        return to(value, type)
    if type.is_int() and not type.get_int_min_value() <= value <= type.get_int_max_value():
        raise CompilationError(
            f"{value} does not fit {type}, the type of the other operand",
            help="convert the other operand to a wider type with `.to(...)`",
        )
    return number_as(value, type)
