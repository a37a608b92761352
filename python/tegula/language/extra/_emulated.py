"""The functions of `libdevice` that not every math library has, written in the language.

A directed rounding starts from the nearest result, finds exactly on which side of it the true one
lies, and steps to the neighbour if need be. Rounding twice in one direction is harmless, so all
such arithmetic is done in float64.
"""

from __future__ import annotations

from typing import Any

from tegula.language._arithmetic import maximum, minimum, where
from tegula.language._builder import inlined
from tegula.language._creation import zeros_like
from tegula.language._loops import static_range
from tegula.language._reductions import max
from tegula.language._shapes import stretch_all
from tegula.language._types import float32, float64, int32, int64, uint32
from tegula.language.extra import libdevice
from tegula.language.math import abs, fma, sqrt


def compute(name: str, operands: list[Any], result: Any) -> Any:
    function, _, mode = name.rpartition("_")
    operands = list(stretch_all(*operands))
    if mode in ("rz", "rd", "ru"):
        return _directed(function, mode, result, *operands)
    return globals()[name](*operands)


@inlined
def _scaled(x: Any, power: Any) -> Any:
    """`x / 2^power`, except that what is far from 1 stops short of overflow and of zero."""
    own = _exponent(x)
    return libdevice.ldexp(x, minimum(maximum(own - power, -300), 300) - own)


@inlined
def _exponent(x: Any) -> Any:
    return minimum(maximum(libdevice.ilogb(x), -1100), 1100)


@inlined
def _add_exactly(x: Any, y: Any) -> Any:
    total = x + y
    part = total - x
    return total, (x - (total - part)) + (y - part)


@inlined
def _excess(x: Any, y: Any, z: Any, near: Any) -> Any:
    """A number with the sign of `x * y + z - near`. It is NaN unless `x`, `y` and `z` are finite."""
    power = _exponent(x) + _exponent(y)
    x, y = _scaled(x, _exponent(x)), _scaled(y, _exponent(y))
    high = libdevice.mul_rn(x, y)
    rest, least = _add_exactly(_scaled(z, power), fma(x, y, -high))
    high, low = _add_exactly(high, rest)
    return high - _scaled(near, power) + low + least


@inlined
def _step(near: Any, excess: Any, mode: Any) -> Any:
    goes_up = (excess > 0) & ((mode == "ru") | ((mode == "rz") & (near < 0)))
    goes_down = (excess < 0) & ((mode == "rd") | ((mode == "rz") & (near > 0)))
    end = where(goes_up, float("inf"), float("-inf")).to(near.dtype)
    neighbour = libdevice.copysign(libdevice.nextafter(near, end), near)
    return where(goes_up | goes_down, neighbour, near)


@inlined
def _fused(x: Any, y: Any, z: Any, mode: Any) -> Any:
    # Downwards, a sum that cancels is -0.
    near = -fma(-x, y, -z) if mode == "rd" else fma(x, y, z)
    return _step(near, _excess(x, y, z, near), mode)


@inlined
def _directed(function: Any, mode: Any, result: Any, *operands: Any) -> Any:
    x, y = operands[0].to(float64), operands[-1].to(float64)
    zero = zeros_like(x)
    if function == "fma":
        x = _fused(x, operands[1].to(float64), y, mode)
    elif function == "add" or function == "sub":
        x = _fused(y, zero + (1 if function == "add" else -1), x, mode)
    elif function == "mul":
        x = _step(x * y, _excess(x, y, zero, x * y), mode)
    elif function == "div" or function == "rcp":
        x = x if function == "div" else zero + 1
        overflows = libdevice.isinf(x / y) & libdevice.isfinited(x) & (y != 0)
        excess = _excess(x / y, y, zero, x) * where(y < 0, 1, -1)
        x = _step(x / y, where(overflows, -x / y, excess), mode)
    elif function == "sqrt":
        x = _step(sqrt(x), -_excess(sqrt(x), sqrt(x), zero, x), mode)
    elif operands[0].dtype.is_int():
        whole = operands[0] if operands[0].dtype.itemsize == 8 else operands[0].to(int64)
        high, low = (whole >> 32).to(float64), (whole & 0xFFFFFFFF).to(float64)
        x = _fused(high, zero + 2.0**32, low, mode)
    near = x.to(result)
    return _step(near, x - near, mode) if result == float32 else x


@inlined
def rsqrt_rn(x: Any) -> Any:
    """For no float32 does the error of float64 carry the result across a tie."""
    return (1 / sqrt(x.to(float64))).to(float32)


@inlined
def _upper_word(x: Any) -> Any:
    """Without its lower word, and zero if it is subnormal."""
    kept = where(abs(x) < 2.0**-1022, -(2**63), -(2**32))
    return (x.to(int64, bitcast=True) & kept).to(float64, bitcast=True)


@inlined
def rcp64h(x: Any) -> Any:
    return _upper_word(1 / _upper_word(x))


@inlined
def byte_perm(x: Any, y: Any, selectors: Any) -> Any:
    pool, result = y.to(int64) << 32 | x.to(uint32).to(int64), zeros_like(x)
    for i in static_range(4):
        result |= (pool >> (selectors >> 4 * i & 7) * 8 & 255).to(int32) << 8 * i
    return result


@inlined
def _largest(n: Any) -> Any:
    return max(n) if n.shape else n


@inlined
def _raise_order(n: Any, x: Any, current: Any, following: Any) -> Any:
    """A Bessel function of order `n`, from those of orders 0 and 1."""
    for k in range(1, _largest(n) + 1):
        later = 2 * k / x * following - current
        later = where(libdevice.isinf(following), following, later)
        current, following = where(k <= n, following, current), later
    return where(n < 0, float("nan"), current)


@inlined
def yn(n: Any, x: Any) -> Any:
    wide = x.to(float64)
    return _raise_order(n, wide, libdevice.y0(wide), libdevice.y1(wide)).to(x.dtype)


@inlined
def jn(n: Any, x: Any) -> Any:
    """Raising the order is stable only up to `|x|`. Beyond, each step is a continued fraction."""
    wide = x.to(float64)
    stable = where(abs(wide) < n, abs(wide).to(int32), n)
    value = _raise_order(stable, wide, libdevice.j0(wide), libdevice.j1(wide))
    top, ratio = maximum(_largest(n), 0), zeros_like(wide)
    for k in range(top + 16 + sqrt(160.0 * top).to(int32), 0, -1):
        ratio = wide / (2 * k - wide * ratio)
        value *= where((stable < k) & (k <= n), ratio, 1.0)
    return value.to(x.dtype)
