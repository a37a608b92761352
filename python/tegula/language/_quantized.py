"""Numbers that are packed into bit fields, or that share a scale."""

from __future__ import annotations

from typing import Any

from tegula.errors import CompilationError
from tegula.language import _types as types
from tegula.language._arithmetic import maximum, where
from tegula.language._builder import builtin
from tegula.language._casts import as_dtype, bits_of, reinterpret, to
from tegula.language._dot import accumulator, dot
from tegula.language._shapes import interleave, trans, weave, with_shape
from tegula.language._tensor import as_int, as_tensor, one_of, tensor
from tegula.language._types import bfloat16, dtype, float16, float32

_FORMATS = {
    "e2m1": types.uint8,
    "e4m3": types.float8e4nv,
    "e5m2": types.float8e5,
    "bf16": bfloat16,
    "fp16": float16,
}


def _unpack(packed: tensor, width: int) -> tensor:
    """The unsigned fields of each element, lowest first, along the last axis."""
    bits = bits_of(packed, signed=False)
    starts = range(0, bits.dtype.int_bitwidth, width)
    return weave([bits >> start & (1 << width) - 1 for start in starts])


@builtin
def dequantize(packed: Any, scale: Any, shift: Any, nbit: int, dtype: dtype = float16) -> tensor:
    """Unpack unsigned fields of 2, 4 or 8 bits, and return `field * scale + shift` in `dtype`.

    The fields of an element follow one another along the last axis, the lowest first.
    """
    words, element = as_tensor(packed), as_dtype(dtype)
    if not words.dtype.is_int() or words.dtype.is_bool():
        raise CompilationError(
            f"tl.dequantize unpacks integers, got {words.dtype}",
            help="load the packed words through a pointer to integers",
        )
    fields = _unpack(words, one_of(as_int(nbit, "nbit"), "nbit", (2, 4, 8)))
    return to(fields, element) * to(scale, element) + to(shift, element)


def _decode_e2m1(packed: tensor, element: dtype) -> tensor:
    """The two numbers of each byte, as 16-bit floats along the last axis.

    Both are put in place at once, in the halves of a word. In a float's lowest exponent bits, they
    are their own values times a power of two.
    """
    both = to(packed, types.uint32) * 0x1001
    shift = element.fp_mantissa_width - 1
    words = (both & 0x70007) << shift | (both & 0x80008) << 12
    halves = interleave(to(words, types.uint16), to(words >> 16, types.uint16))
    return reinterpret(halves, element) * 2.0 ** (element.exponent_bias - 1)


def _decode_scale(scale: tensor, wide: dtype, fast_math: bool) -> tensor:
    """A float as it is, and a byte as the power of two with that float32 exponent."""
    if scale.dtype.is_floating():
        return to(scale, wide)
    exponent = to(reinterpret(scale, types.uint8), types.int32)
    one = 1 << wide.fp_mantissa_width
    bits = maximum(exponent * one, one >> 1)
    if not fast_math:  # An infinity with a bit of the mantissa is a NaN.
        bits = where(exponent == 255, 255 * one + (one >> 1), bits)
    return reinterpret(to(bits, types.get_int_dtype(wide.primitive_bitwidth, True)), wide)


def _decode(
    x: tensor, scale: Any, format: str, packs_k: bool, element: dtype, fast_math: bool
) -> tensor:
    """The values of an operand whose last axis is K."""
    x = reinterpret(x, _FORMATS[one_of(format, "a format", _FORMATS)])
    if format == "e2m1":
        x = _decode_e2m1(x, element) if packs_k else trans(_decode_e2m1(trans(x), element))
    if scale is None:
        return to(x, element)
    scale = as_tensor(scale)
    if scale.shape[:-1] != x.shape[:-1] or scale.numel > x.numel:
        raise CompilationError(
            f"scales of the shape {list(scale.shape)} do not fit an operand of {list(x.shape)}",
            help="the scales are M x K/32 for the left operand, and N x K/32 for the right one",
        )
    # Where bfloat16 holds both exactly, its own product rounds alike, and comes two at a time.
    wide = bfloat16 if element is bfloat16 and scale.dtype.itemsize == 1 else float32
    groups = with_shape(to(x, wide), (*scale.shape, x.numel // scale.numel))
    scaled = groups * _decode_scale(scale, wide, fast_math)[..., None]
    return to(with_shape(scaled, x.shape), element)


def _work(decoded: tensor, scale: Any, format: str) -> int:
    return decoded.numel * ((scale is not None) + (_FORMATS[format] is not decoded.dtype))


@builtin
def dot_scaled(
    lhs: Any,
    lhs_scale: Any,
    lhs_format: str,
    rhs: Any,
    rhs_scale: Any,
    rhs_format: str,
    acc: Any = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: dtype = float32,
) -> tensor:
    """Multiply matrices in microscaling formats: "e2m1", "e4m3", "e5m2", "bf16" or "fp16".

    A byte of "e2m1" holds two numbers, the low one first, along K unless `*_k_pack` is false. A
    scale is `None`, or holds an exponent for each group along K: M x K/32 for `lhs`, and N x K/32
    for `rhs`. The operands are rounded to bfloat16, or to float16 if one has that format.
    """
    element = float16 if "fp16" in (lhs_format, rhs_format) else bfloat16
    a = _decode(as_tensor(lhs), lhs_scale, lhs_format, lhs_k_pack, element, fast_math)
    b = trans(_decode(trans(rhs), rhs_scale, rhs_format, rhs_k_pack, element, fast_math))
    acc = accumulator(a, b, acc, out_dtype)
    # Matrix units take only their left operand from registers, so that is the side for the operand
    # which takes more decoding.
    if _work(b, rhs_scale, rhs_format) > _work(a, lhs_scale, lhs_format):
        return trans(dot(trans(b), trans(a), trans(acc)))
    return dot(a, b, acc)
