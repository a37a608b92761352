"""The device's math library: C's functions at full accuracy, and NVIDIA's additions to them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tegula.language import _external, _rules
from tegula.language import _types as _t
from tegula.language._builder import builtin as _builtin
from tegula.language._casts import to as _to
from tegula.language._tensor import tensor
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

    def compute(*args: Any) -> tensor:
        result = _rules.apply(op, _external.resolve(op, args, overloads)[1])
        return _to(result, _t.int1) if name in _PREDICATES else result

    function: Any = {
        1: lambda arg0: compute(arg0),
        2: lambda arg0, arg1: compute(arg0, arg1),
        3: lambda arg0, arg1, arg2: compute(arg0, arg1, arg2),
        4: lambda arg0, arg1, arg2, arg3: compute(arg0, arg1, arg2, arg3),
    }[len(next(iter(overloads)))]
    _rules.add(op, "default", built_in)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Apply the math library's `{name}` to each element."
    return _builtin(function)


_OVERLOADS: dict[str, dict[tuple[_t.dtype, ...], tuple[str, _t.dtype]]] = {}
for _name, _signature, _symbol in _rows():
    _arguments = tuple(_CODES[code] for code in _signature[:-2])
    _OVERLOADS.setdefault(_name, {})[_arguments] = _symbol, _CODES[_signature[-1]]

if TYPE_CHECKING:  # The same names, for editors.

    def _unary(arg0: Any) -> tensor: ...
    def _binary(arg0: Any, arg1: Any) -> tensor: ...
    def _ternary(arg0: Any, arg1: Any, arg2: Any) -> tensor: ...
    def _quaternary(arg0: Any, arg1: Any, arg2: Any, arg3: Any) -> tensor: ...

    abs = acos = acosh = asin = asinh = atan = atanh = brev = cbrt = ceil = clz = cos = _unary
    cosh = cospi = cyl_bessel_i0 = cyl_bessel_i1 = double2float_rd = double2float_rn = _unary
    double2float_ru = double2float_rz = double2hiint = double2int_rd = double2int_rn = _unary
    double2int_ru = double2int_rz = double2ll_rd = double2ll_rn = double2ll_ru = _unary
    double2ll_rz = double2loint = double2uint_rd = double2uint_rn = double2uint_ru = _unary
    double2uint_rz = double2ull_rd = double2ull_rn = double2ull_ru = double2ull_rz = _unary
    double_as_longlong = erf = erfc = erfcinv = erfcx = erfinv = exp = exp10 = exp2 = expm1 = _unary
    fast_cosf = fast_exp10f = fast_expf = fast_log10f = fast_log2f = fast_logf = fast_sinf = _unary
    fast_tanf = fast_tanhf = ffs = finitef = float2int_rd = float2int_rn = float2int_ru = _unary
    float2int_rz = float2ll_rd = float2ll_rn = float2ll_ru = float2ll_rz = float2uint_rd = _unary
    float2uint_rn = float2uint_ru = float2uint_rz = float2ull_rd = float2ull_rn = _unary
    float2ull_ru = float2ull_rz = float_as_int = float_as_uint = floor = ilogb = _unary
    int2double_rn = int2float_rd = int2float_rn = int2float_ru = int2float_rz = _unary
    int_as_float = isfinited = isinf = isnan = j0 = j1 = lgamma = ll2double_rd = _unary
    ll2double_rn = ll2double_ru = ll2double_rz = ll2float_rd = ll2float_rn = ll2float_ru = _unary
    ll2float_rz = llrint = llround = log = log10 = log1p = log2 = logb = longlong_as_double = _unary
    nearbyint = normcdf = normcdfinv = popc = rcbrt = rcp64h = rcp_rd = rcp_rn = rcp_ru = _unary
    rcp_rz = rint = round = rsqrt = rsqrt_rn = saturatef = signbit = sin = sinh = sinpi = _unary
    sqrt = sqrt_rd = sqrt_rn = sqrt_ru = sqrt_rz = tan = tanh = tgamma = trunc = _unary
    uint2double_rn = uint2float_rd = uint2float_rn = uint2float_ru = uint2float_rz = _unary
    uint_as_float = ull2double_rd = ull2double_rn = ull2double_ru = ull2double_rz = _unary
    ull2float_rd = ull2float_rn = ull2float_ru = ull2float_rz = y0 = y1 = _unary
    add_rd = add_rn = add_ru = add_rz = atan2 = copysign = div_rd = div_rn = div_ru = _binary
    div_rz = fast_dividef = fast_powf = fdim = fmod = hadd = hiloint2double = hypot = jn = _binary
    ldexp = mul24 = mul_rd = mul_rn = mul_ru = mul_rz = mulhi = nextafter = pow = _binary
    remainder = rhadd = rhypot = scalbn = sub_rd = sub_rn = sub_ru = sub_rz = yn = _binary
    byte_perm = fma = fma_rd = fma_rn = fma_ru = fma_rz = norm3d = rnorm3d = sad = _ternary
    norm4d = rnorm4d = _quaternary
else:
    globals().update({name: _define(name, overloads) for name, overloads in _OVERLOADS.items()})
    __all__ = sorted(_OVERLOADS)
