"""Mathematical functions of each element.

On float32, `exp`, `exp2`, `sqrt`, `rsqrt` and `fdiv` are the chip's fast approximations.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tegula.errors import CompilationError
from tegula.language import _reductions, _rules
from tegula.language._arithmetic import APPROXIMATE, as_operands, divide
from tegula.language._builder import builder, builtin
from tegula.language._casts import bits_of, common_type, reinterpret, to, unify
from tegula.language._shapes import stretch_all
from tegula.language._tensor import (
    as_tensor,
    elementwise,
    emit_many,
    method,
    refuse_pointers,
    tensor,
)
from tegula.language._types import float32

__all__ = [
    "abs", "ceil", "cos", "div_rn", "erf", "exp", "exp2", "fdiv", "floor", "fma", "log", "log2",
    "rsqrt", "sin", "sqrt", "sqrt_rn", "umulhi",
]  # fmt: skip


def _on_floats(name: str, compute: Callable[..., tensor], *operands: tensor) -> tensor:
    """Floats under 32 bits are computed in float32 and rounded back."""
    element = operands[0].dtype
    refuse_pointers(f"apply tl.{name} to", *operands)
    if not element.is_floating():
        raise CompilationError(
            f"tl.{name} needs floats, got {element}", help="convert with `.to(tl.float32)`"
        )
    if element.primitive_bitwidth < 32:
        return to(compute(*(to(x, float32) for x in operands)), element)
    return compute(*operands)


def _unary(name: str, result: str, approximate: bool = False) -> Callable[[Any], tensor]:
    def built_in(call: _rules.Call) -> tensor:
        flags = APPROXIMATE * (approximate and call.args[0].dtype is float32)
        return elementwise(f"math.{name}", *call.args, flags=flags)

    def by_rules(x: tensor) -> tensor:
        y = _rules.apply(name, [x])
        if y.type is not x.type:
            raise CompilationError(f"a rule for {name} must return {x.type}, got {y.type}")
        return y

    def function(x: Any) -> tensor:
        return _on_floats(name, by_rules, as_tensor(x))

    _rules.add(name, "default", built_in)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Return {result}."
    return method(function)


exp = _unary("exp", "e to the power of `x`", approximate=True)
exp2 = _unary("exp2", "2 to the power of `x`", approximate=True)
sqrt = _unary("sqrt", "the square root", approximate=True)
rsqrt = _unary("rsqrt", "1 over the square root", approximate=True)
log = _unary("log", "the natural logarithm")
log2 = _unary("log2", "the logarithm to base 2")
sin = _unary("sin", "the sine")
cos = _unary("cos", "the cosine")
erf = _unary("erf", "the error function")
floor = _unary("floor", "the largest whole number that is not above `x`")
ceil = _unary("ceil", "the smallest whole number that is not below `x`")


@method
def sqrt_rn(x: Any) -> tensor:
    """Return the square root, correctly rounded."""
    return _on_floats("sqrt", partial(elementwise, "math.sqrt"), as_tensor(x))


@method
def abs(x: Any) -> tensor:
    """Return the magnitude."""
    value = as_tensor(x)
    if value.dtype.is_fp8():
        bits = bits_of(value)
        # The types without a negative zero use that pattern for NaN.
        keeps = (bits == -128) if value.dtype.name.endswith(("b8", "b16")) else False
        return reinterpret(bits & (to(keeps, bits.dtype) << 7 | 0x7F), value.dtype)
    if value.dtype.is_floating():
        return elementwise("math.absf", value)
    return elementwise("math.absi", value) if value.dtype.is_int_signed() else value


@builtin
def fdiv(x: Any, y: Any, ieee_rounding: bool = False, approx: bool = False) -> tensor:
    """Return `x / y`, in the operands' type if that is a float. `ieee_rounding` makes it exact.

    `approx` allows a coarser quotient, and gives the usual one.
    """
    if ieee_rounding and approx:
        raise CompilationError("tl.fdiv takes ieee_rounding or approx, not both")
    x, y = unify(x, y)
    quotient = divide(x, y, approximate=not ieee_rounding)
    is_narrow = x.dtype.is_floating() and x.dtype is not quotient.dtype
    return to(quotient, x.dtype) if is_narrow and not builder().rules.are_newer() else quotient


@builtin
def div_rn(x: Any, y: Any) -> tensor:
    """Return `x / y`, correctly rounded."""
    return divide(x, y, approximate=False)


@builtin
def fma(x: Any, y: Any, z: Any) -> tensor:
    """Return `x * y + z`, rounded once."""
    operands = as_operands(x, y, z)
    element = common_type(common_type(operands[0].dtype, operands[1].dtype), operands[2].dtype)
    operands = stretch_all(*(to(operand, element) for operand in operands))
    if element.is_standard_floating():
        return elementwise("math.fma", *operands)
    return _on_floats("fma", partial(elementwise, "math.fma"), *operands)


@builtin
def umulhi(x: Any, y: Any) -> tensor:
    """Return the high half of the product of two integers that are read as unsigned."""
    x, y = as_operands(x, y)
    x, y = unify(x, y)
    if not x.dtype.is_int():
        raise CompilationError(
            f"tl.umulhi needs integers, got {x.dtype}", help="convert with .to(tl.uint32)"
        )
    text = f"arith.mului_extended {x.handle}, {y.handle} : {x.type._ir}"
    return emit_many(text, [x.type, x.type])[1]


@method
def sigmoid(x: Any) -> tensor:
    """Return `1 / (1 + exp(-x))`."""
    return divide(1, 1 + exp(-_reductions.widen_to_32_bits(as_tensor(x))))


@method
def softmax(
    x: Any, dim: int | None = None, keep_dims: bool | None = None, ieee_rounding: bool = False
) -> tensor:
    """Return `exp(x)`, scaled so that it adds up to one along `dim`, by default the first axis.

    The result always has the shape of `x`, whatever `keep_dims` is.
    """
    axis = 0 if dim is None else dim
    powers = exp(x - _reductions.max(x, axis, keep_dims=True))
    return fdiv(powers, _reductions.sum(powers, axis, keep_dims=True), ieee_rounding)
