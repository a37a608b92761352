"""Numbers that are packed into bit fields, or that share a scale."""

from __future__ import annotations

from typing import Any

from tegula.errors import CompilationError
from tegula.language import _types as types
from tegula.language._arithmetic import fill_padding
from tegula.language._builder import builtin
from tegula.language._casts import as_dtype, bits_of, reinterpret, to
from tegula.language._dot import accumulator, dot
from tegula.language._shapes import broadcast_to, trans, weave, with_shape
from tegula.language._tensor import as_int, as_tensor, emit, handles, one_of, tensor
from tegula.language._types import bfloat16, block_type, dtype, float16, float32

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


def _emit_decode(x: tensor, scale: tensor | None, element: dtype, fast_math: bool) -> tensor:
    """The padding must be zero already: a fill of the result would hide the scales from its dot."""
    operands = [x] if scale is None else [x, scale]
    type = block_type(element, (*x.shape[:-1], x.shape[-1] << x.dtype.is_int()))
    signature = f"{', '.join(each.type._ir for each in operands)} -> {type._ir}"
    values = emit(f"tile.decode {handles(operands)}{' fast' * fast_math} : {signature}", type)
    values._has_zero_padding = True
    return values


def _decode(
    x: tensor, scale: Any, format: str, packs_k: bool, element: dtype, fast_math: bool
) -> tensor:
    """The values of an operand whose last axis is K."""
    x = reinterpret(fill_padding(x, 0), _FORMATS[one_of(format, "a format", _FORMATS)])
    if format == "e2m1" and not packs_k:
        x = trans(_emit_decode(trans(x), None, element, fast_math))
    if scale is None:
        return _emit_decode(x, None, element, fast_math)
    scale, depth = as_tensor(scale), x.shape[-1] << x.dtype.is_int()
    if scale.shape[:-1] != x.shape[:-1] or depth % scale.shape[-1]:
        shape = [*x.shape[:-1], depth]
        raise CompilationError(
            f"scales of the shape {list(scale.shape)} do not fit an operand of {shape}",
            help="the scales are M x K/32 for the left operand, and N x K/32 for the right one",
        )
    if (group := depth // scale.shape[-1]).bit_count() > 1:  # Padding would shift such groups.
        repeated = broadcast_to(scale[..., None], (*scale.shape, group))
        scale = with_shape(repeated, (*scale.shape[:-1], depth))
    scale = fill_padding(scale, 0)
    if not scale.dtype.is_floating():
        scale = reinterpret(scale, types.uint8)
    return _emit_decode(x, scale, element, fast_math)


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
    for `rhs`. The operands are rounded to bfloat16, or to float16 if one has that format, unless
    the chip multiplies them as they are.
    """
    element = float16 if "fp16" in (lhs_format, rhs_format) else bfloat16
    a = _decode(as_tensor(lhs), lhs_scale, lhs_format, lhs_k_pack, element, fast_math)
    b = trans(_decode(trans(rhs), rhs_scale, rhs_format, rhs_k_pack, element, fast_math))
    return dot(a, b, accumulator(a, b, acc, out_dtype))
