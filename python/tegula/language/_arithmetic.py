"""The operators of tensors, and the functions that choose between elements."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable
from typing import Any

from tegula.errors import CompilationError
from tegula.language._builder import builder, builtin
from tegula.language._casts import bits_of, common_type, number_as, reinterpret, to, unify, zeros_of
from tegula.language._literals import is_positive_zero
from tegula.language._padding import has_padding, without_padding
from tegula.language._shapes import stretch_all
from tegula.language._tensor import (
    Composite,
    as_result,
    as_tensor,
    constant,
    elementwise,
    emit,
    is_pointer,
    literal_type,
    method,
    refuse_pointers,
    tensor,
    tensors_in,
)
from tegula.language._types import bfloat16, float32, int1, int32, int64

APPROXIMATE = " fastmath<afn>"

# For each operator: the op on signed integers, on unsigned integers and on floats.
_OPS = {
    "+": ("addi", "addi", "addf"),
    "-": ("subi", "subi", "subf"),
    "*": ("muli", "muli", "mulf"),
    "//": ("divsi", "divui", None),
    "%": ("remsi", "remui", "remf"),
    "&": ("andi", "andi", None),
    "|": ("ori", "ori", None),
    "^": ("xori", "xori", None),
    "<<": ("shli", "shli", None),
    ">>": ("shrsi", "shrui", None),
    "max": ("maxsi", "maxui", "maxnumf"),
    "min": ("minsi", "minui", "minnumf"),
    "max or NaN": ("maxsi", "maxui", "maximumf"),
    "min or NaN": ("minsi", "minui", "minimumf"),
}
_PREDICATES = {
    "eq": ("eq", "eq", "oeq"),
    "ne": ("ne", "ne", "une"),
    **{name: (f"s{name}", f"u{name}", f"o{name}") for name in ("lt", "le", "gt", "ge")},
}


class PropagateNan(enum.Enum):
    """Whether `maximum`, `minimum` and `clamp` skip a NaN or return it."""

    NONE = 0
    ALL = 0xFFFF


def _column(x: tensor) -> int:
    return 2 if x.dtype.is_floating() else int(x.dtype.is_int_unsigned())


def apply(symbol: str, x: tensor, y: tensor) -> tensor:
    """An operator on operands of one type."""
    name = _OPS[symbol][_column(x)]
    refuse_pointers(f"apply `{symbol}` to", x)
    if name is None:
        raise CompilationError(
            f"`{symbol}` is not defined for {x.dtype}",
            help="convert to an integer type with `.to(...)`",
        )
    if x.dtype.is_fp8():
        return to(apply(symbol, to(x, float32), to(y, float32)), x.dtype)
    return elementwise(f"arith.{name}", x, y)


def _binary(symbol: str, x: Any, y: Any) -> tensor:
    return apply(symbol, *unify(x, y, divides=symbol in ("//", "%")))


def _offset(pointer: tensor, count: Any, backwards: bool = False) -> tensor:
    count = as_tensor(count)
    refuse_pointers("move a pointer by", count)
    if not count.dtype.is_int():
        raise CompilationError(
            f"a pointer moves by an integer, got {count.dtype}",
            help="use `//` rather than `/`, or convert the offset with `.to(tl.int64)`",
        )
    count = to(count, int32 if count.dtype.int_bitwidth < 32 or count.dtype is int32 else int64)
    pointer, count = stretch_all(pointer, -count if backwards else count)
    operands = f"{pointer.handle}, {count.handle} : {pointer.type._ir}, {count.type._ir}"
    return emit(f"tile.offset {operands}", pointer.type)


def _add(x: Any, y: Any) -> tensor:
    if is_pointer(x):
        return _offset(x, y)
    return _offset(y, x) if is_pointer(y) else _binary("+", x, y)


def _subtract(x: Any, y: Any) -> tensor:
    return _offset(x, y, backwards=True) if is_pointer(x) else _binary("-", x, y)


def _multiply(x: Any, y: Any) -> tensor:
    x, y = unify(x, y)
    product = apply("*", x, y)
    least = (x._literal or 1) * (y._literal or 1)
    wraps = x.dtype.is_int() and least > x.dtype.get_int_max_value()
    product._is_positive = x._is_positive and y._is_positive and not wraps
    return product


def divide(x: Any, y: Any, approximate: bool = True) -> tensor:
    x, y = unify(x, y, divides=True)
    if not x.dtype.is_floating():
        x, y = to(x, float32), to(y, float32)
    return elementwise("arith.divf", x, y, flags=APPROXIMATE * (approximate and x.dtype is float32))


def _shift_right(x: Any, y: Any) -> tensor:
    value, count = unify(x, y)
    if not (isinstance(x, tensor) and value.dtype.is_int()):
        return apply(">>", value, count)
    return elementwise("arith.shrsi" if x.dtype.is_int_signed() else "arith.shrui", value, count)


def as_operands(*values: Any) -> list[tensor]:
    """Tensors for a comparison or the like.

    In Triton 3.6 a number here has the type that it has alone. In 3.9 it adopts that of the tensors.
    """
    types = [x.dtype for x in values if isinstance(x, tensor)]
    if len(types) in (0, len(values)) or any(type.is_ptr() for type in types):
        return list(map(as_tensor, values))
    type = functools.reduce(common_type, types)

    def adopts(x: Any) -> bool:
        if isinstance(x, tensor) or literal_type(x) is type:
            return False
        fits = type.is_floating() or type.get_int_min_value() <= x <= type.get_int_max_value()
        is_lower = literal_type(x).kind().value <= type.kind().value
        return fits and is_lower and builder().rules.are_newer()

    return [number_as(x, type) if adopts(x) else as_tensor(x) for x in values]


def _compare(name: str, x: Any, y: Any) -> Any:
    if not isinstance(y, (tensor, int, float)):
        return NotImplemented
    x, y = as_operands(x, y)
    is_null_test = name in ("eq", "ne") and 0 in (x._literal, y._literal)
    if is_pointer(x) != is_pointer(y) and not is_null_test:
        refuse_pointers("compare a number with", x, y)
    x, y = unify(_comparable(x), _comparable(y))
    if name in ("eq", "ne") and x.dtype.is_uint32():  # Or the IR would not show that they wrap.
        x, y = bits_of(x), bits_of(y)
    op = "cmpf" if x.dtype.is_floating() else "cmpi"
    text = f"arith.{op} {_PREDICATES[name][_column(x)]}, {x.handle}, {y.handle} : {x.type._ir}"
    return emit(text, x.type.with_element_ty(int1))


def _comparable(x: tensor) -> tensor:
    if x.dtype.is_ptr():
        return reinterpret(x, int64)
    return to(x, float32) if x.dtype.is_fp8() else x


def _negate(x: tensor) -> tensor:
    if x._literal is not None and not x.dtype.is_ptr():
        return constant(-x._literal, x.dtype, x.shape)
    if x.dtype.is_fp8():
        return to(_negate(to(x, float32)), x.dtype)
    if x.dtype.is_floating():
        return elementwise("arith.negf", x)
    return apply("-", zeros_of(x.type), x)


def _invert(x: tensor) -> tensor:
    if x.dtype.is_floating():
        raise CompilationError(f"`~` is not defined for {x.dtype}", help="compare it first")
    return _binary("^", x, to(-1, x.dtype))


def _no_power(x: Any, y: Any) -> tensor:
    raise CompilationError(
        "`**` is not defined for run-time values", help="multiply, or use libdevice.pow"
    )


def _define_operators() -> None:
    def define(name: str, function: Callable[[Any, Any], Any], reflects: bool = True) -> None:
        def forward(x: tensor, y: Any) -> Any:
            return NotImplemented if isinstance(y, Composite) else function(x, y)

        setattr(tensor, f"__{name}__", builtin(forward))
        if reflects:
            setattr(tensor, f"__r{name}__", builtin(lambda y, x: function(x, y)))

    plain = {"floordiv": "//", "mod": "%", "and": "&", "or": "|", "xor": "^", "lshift": "<<"}
    for name, symbol in plain.items():
        define(name, functools.partial(_binary, symbol))
    for name in _PREDICATES:
        define(name, functools.partial(_compare, name), reflects=False)
    define("add", _add)
    define("sub", _subtract)
    define("mul", _multiply)
    define("truediv", divide)
    define("rshift", _shift_right)
    define("pow", _no_power)
    for name, unary in {"neg": _negate, "invert": _invert, "pos": lambda x: x}.items():
        setattr(tensor, f"__{name}__", builtin(unary))


_define_operators()


@builtin
def add(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """Return `x + y`. Integers wrap."""
    return _add(x, y)


@builtin
def sub(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """Return `x - y`. Integers wrap."""
    return _subtract(x, y)


@builtin
def mul(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """Return `x * y`. Integers wrap."""
    return _multiply(x, y)


@method
def cdiv(x: Any, div: Any) -> Any:
    """Return `(x + div - 1) // div`, which for positive integers is the quotient rounded up."""
    return as_result((x + div - 1) // div)


@method
def logical_and(input: Any, other: Any) -> tensor:
    """Return where both operands are non-zero."""
    return _binary("&", to(input, int1), to(other, int1))


@method
def logical_or(input: Any, other: Any) -> tensor:
    """Return where either operand is non-zero."""
    return _binary("|", to(input, int1), to(other, int1))


@builtin
def where(condition: Any, x: Any, y: Any) -> tensor:
    """Return `x` where `condition` is non-zero, and `y` elsewhere. Both are always computed."""
    mask, x, y = stretch_all(to(condition, int1), *unify(x, y))
    operands = f"{mask.handle}, {x.handle}, {y.handle}"
    return emit(f"arith.select {operands} : {mask.type._ir}, {x.type._ir}", x.type)


def fill_padding(x: tensor, value: Any, axes: Iterable[int] | None = None) -> tensor:
    """`x` with a number in the padding of `axes`, or of all axes."""
    if not has_padding(x) or (x._has_zero_padding and is_positive_zero(value)):
        return x
    inside = without_padding(None, x.shape, axes)
    if inside is None:
        return x
    if x.dtype != int32 or not isinstance(value, int) or value not in (-(2**31), 2**31 - 1):
        return where(inside, x, number_as(value, x.dtype))
    # Beside a large array `x` may be given 64 bits, and the limit must still lie beyond it.
    wide = stretch_all(number_as(value + (2**62 if value > 0 else -(2**62)), int64), x)[0]
    return where(
        inside, x, emit(f"arith.trunci {wide.handle} : {wide.type._ir} to {x.type._ir}", x.type)
    )


def widen_bfloat16(value: Any) -> tensor:
    """Triton 3.9 no longer does this."""
    x = as_tensor(value)
    return to(x, float32) if x.dtype is bfloat16 and not builder().rules.are_newer() else x


def _extreme(name: str, x: Any, y: Any, propagate_nan: PropagateNan) -> tensor:
    if not isinstance(propagate_nan, PropagateNan):
        raise CompilationError(f"propagate_nan must be a tl.PropagateNan, got {propagate_nan!r}")
    symbol = f"{name} or NaN" if propagate_nan is PropagateNan.ALL else name
    return _binary(symbol, *map(widen_bfloat16, as_operands(x, y)))


@builtin
def maximum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """Return the larger of each pair of elements."""
    return _extreme("max", x, y, propagate_nan)


@builtin
def minimum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """Return the smaller of each pair of elements."""
    return _extreme("min", x, y, propagate_nan)


@builtin
def clamp(x: Any, min: Any, max: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """Return `minimum(maximum(x, min), max)`."""
    x, min, max = as_operands(x, min, max)
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)


def _extend(on_numbers: Any, on_tensors: Any) -> Callable[..., Any]:
    """What Python's `max` or `min` means in a kernel."""

    def choose(*args: Any, **kwargs: Any) -> Any:
        if not tensors_in(args):
            return on_numbers(*args, **kwargs)
        operands = args[0] if len(args) == 1 else args
        return functools.reduce(functools.partial(on_tensors, **kwargs), operands)

    return builtin(choose)


builtin_max, builtin_min = _extend(max, maximum), _extend(min, minimum)
