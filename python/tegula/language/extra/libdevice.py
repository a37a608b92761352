"""The device's math library: C's functions at full accuracy, and NVIDIA's additions to them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tegula.language import _external, _rules
from tegula.language import _types as _t
from tegula.language._builder import builtin as _builtin
from tegula.language._casts import to as _to
from tegula.language.extra import _emulated
from tegula.language.math import abs as _abs
from tegula.language.target_info import is_cuda as _is_cuda

_CODES = {
    "f": _t.float32, "d": _t.float64, "i": _t.int32, "l": _t.int64, "u": _t.uint32, "U": _t.uint64,
}  # fmt: skip

# Functions that C names `xf` for float32 and `x` for float64. In a signature, the result is after
# the `>`, and `x` is either float type.
_C_FUNCTIONS = {
    "x>x": """acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi cyl_bessel_i0 cyl_bessel_i1
        erf erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 floor j0 j1 lgamma log log10 log1p log2
        logb nearbyint normcdf normcdfinv rcbrt rint round rsqrt sin sinh sinpi sqrt tan tanh tgamma
        trunc y0 y1""",
    "xx>x": "atan2 copysign fdim fmod hypot nextafter pow remainder rhypot",
    "xxx>x": "fma norm3d rnorm3d",
    "xxxx>x": "norm4d rnorm4d",
    "ix>x": "jn yn",
    "xi>x": "ldexp scalbn",
    "x>i": "ilogb",
    "x>l": "llrint llround",
}

# The rest, as signature=symbol. Without a symbol it is the function's own name.
_OTHER_FUNCTIONS = {
    "abs": "i>i l>l=llabs f>f=fabsf d>d=fabs",
    "brev": "i>i l>l=brevll",
    "byte_perm": "iii>i",
    "clz": "i>i l>i=clzll",
    "double2hiint": "d>i",
    "double2loint": "d>i",
    "double_as_longlong": "d>l",
    "fast_dividef": "ff>f=fast_fdividef",
    "fast_powf": "ff>f",
    "fast_tanhf": "f>f=tanhf",
    "ffs": "i>i l>i=ffsll",
    "finitef": "f>i",
    "float_as_int": "f>i",
    "float_as_uint": "f>i",
    "hadd": "ii>i uu>u=uhadd",
    "hiloint2double": "ii>d",
    "int2double_rn": "i>d",
    "int_as_float": "i>f",
    "isfinited": "d>i",
    "isinf": "f>i=isinff d>i=isinfd",
    "isnan": "f>i=isnanf d>i=isnand",
    "longlong_as_double": "l>d",
    "mul24": "ii>i uu>u=umul24",
    "mulhi": "ii>i uu>u=umulhi ll>l=mul64hi UU>U=umul64hi",
    "popc": "i>i l>i=popcll",
    "pow": "fi>f=powif di>d=powi",
    "rcp64h": "d>d",
    "rhadd": "ii>i uu>u=urhadd",
    "rsqrt_rn": "f>f=frsqrt_rn",
    "sad": "iiu>i uuu>u=usad",
    "saturatef": "f>f",
    "signbit": "f>i=signbitf d>i=signbitd",
    "uint2double_rn": "u>d",
    "uint_as_float": "u>f",
}
_FAST_FUNCTIONS = "cos exp exp10 log log10 log2 sin tan"
_ONLY_IN_LIBDEVICE = ("byte_perm", "jn", "rcp64h", "rsqrt_rn", "yn")
_PREDICATES = ("finitef", "isfinited", "isinf", "isnan")  # Their int32 becomes int1.

# These exist once per rounding: to nearest, towards zero, down and up.
_ROUNDED_ARITHMETIC = {"add": 2, "sub": 2, "mul": 2, "div": 2, "rcp": 1, "sqrt": 1}
_ROUNDED_CONVERSIONS = {
    "double2float": "d>f", "double2int": "d>i", "double2uint": "d>i", "double2ll": "d>l",
    "double2ull": "d>l", "float2int": "f>i", "float2uint": "f>i", "float2ll": "f>l",
    "float2ull": "f>l", "int2float": "i>f", "uint2float": "u>f", "ll2float": "l>f",
    "ull2float": "U>f", "ll2double": "l>d", "ull2double": "U>d",
}  # fmt: skip


def _rows() -> Iterator[tuple[str, str, str]]:
    """Each overload's function, signature and symbol."""
    for signature, names in _C_FUNCTIONS.items():
        for name in names.split():
            yield name, signature.replace("x", "f"), f"{name}f"
            yield name, signature.replace("x", "d"), name
    for name, overloads in _OTHER_FUNCTIONS.items():
        for overload in overloads.split():
            signature, _, symbol = overload.partition("=")
            yield name, signature, symbol or name
    for name in _FAST_FUNCTIONS.split():
        yield f"fast_{name}f", "f>f", f"fast_{name}f"
    for mode in ("rn", "rz", "rd", "ru"):
        yield f"fma_{mode}", "fff>f", f"fmaf_{mode}"
        yield f"fma_{mode}", "ddd>d", f"fma_{mode}"
        for name, count in _ROUNDED_ARITHMETIC.items():
            for code in "fd":
                yield f"{name}_{mode}", f"{code * count}>{code}", f"{code}{name}_{mode}"
        for name, signature in _ROUNDED_CONVERSIONS.items():
            yield f"{name}_{mode}", signature, f"{name}_{mode}"


def _define(name: str, overloads: _external.Overloads) -> Callable[..., Any]:
    op = f"libdevice.{name}"

    def built_in(call: _rules.Call) -> Any:
        symbol, operands, result = _external.resolve(op, call.args, overloads)
        is_directed = name.endswith(("_rz", "_rd", "_ru")) and result.is_floating()
        if (is_directed or name in _ONLY_IN_LIBDEVICE) and not _is_cuda():
            return _emulated.compute(name, operands, result)
        if name == "cyl_bessel_i1" and not _is_cuda():  # Some ocmls fail below -8; it is odd.
            size = _external.call(symbol, [_abs(operands[0])], result)
            return globals()["copysign"](size, operands[0])
        return _external.call(symbol, operands, result)

    def function(*args: Any) -> Any:
        result = _rules.apply(op, _external.resolve(op, args, overloads)[1])
        return _to(result, _t.int1) if name in _PREDICATES else result

    _rules.add(op, "default", built_in)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Apply the math library's `{name}` to each element."
    return _builtin(function)


_OVERLOADS: dict[str, dict[tuple[_t.dtype, ...], tuple[str, _t.dtype]]] = {}
for _name, _signature, _symbol in _rows():
    _arguments = tuple(_CODES[code] for code in _signature[:-2])
    _OVERLOADS.setdefault(_name, {})[_arguments] = _symbol, _CODES[_signature[-1]]

globals().update({name: _define(name, overloads) for name, overloads in _OVERLOADS.items()})
__all__ = sorted(_OVERLOADS)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Any]: ...
