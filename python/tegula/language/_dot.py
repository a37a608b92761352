"""Matrix products."""

from __future__ import annotations

from typing import Any

from tegula.errors import CompilationError
from tegula.language import _types as types
from tegula.language._arithmetic import fill_padding, where
from tegula.language._builder import builder, builtin
from tegula.language._casts import as_dtype, bits_of, reinterpret, to, zeros_of
from tegula.language._indexing import take
from tegula.language._tensor import as_int, as_tensor, emit, one_of, tensor
from tegula.language._types import bfloat16, block_type, dtype, float16, float32

_PRECISIONS = ("tf32", "ieee", "tf32x3", "bf16x3", "bf16x6")
_TF32_BITS = -(1 << 13)  # The bits of a float32 that tf32 keeps.
_BF16_BITS, _LARGEST_BF16 = -1 << 16, float.fromhex("0x1.fep127")
_SHORTEST_FP8_STEP = 32


def _multiply(a: tensor, b: tensor, acc: tensor, precision: str = "ieee") -> tensor:
    a, b = fill_padding(a, 0, [len(a.shape) - 1]), fill_padding(b, 0, [len(b.shape) - 2])
    clause = " precision tf32" * (precision == "tf32")
    signature = f"{a.type._ir}, {b.type._ir} -> {acc.type._ir}"
    return emit(f"tile.dot {a.handle}, {b.handle}, {acc.handle}{clause} : {signature}", acc.type)


def _terms(x: tensor, precision: str) -> list[tensor]:
    """Narrow numbers that add up to `x`, the largest first."""
    if precision == "tf32x3":
        high = reinterpret((bits_of(x) + (-_TF32_BITS >> 1)) & _TF32_BITS, float32)
        high = where(high - high == 0, high, x)  # Rounding must not overflow, or lose a NaN.
        return [high, x - high]
    # Rounding must not overflow. What is cut off goes to the next term.
    cut = reinterpret(bits_of(x) & _BF16_BITS, float32)
    terms = [to(where((x > _LARGEST_BF16) | (x < -_LARGEST_BF16), cut, x), bfloat16)]
    for _ in range(1 if precision == "bf16x3" else 2):
        x = x - to(terms[-1], float32)
        terms.append(to(x, bfloat16))
    return terms


def _multiply_in_terms(a: tensor, b: tensor, acc: tensor, precision: str) -> tensor:
    """A float32 product from several narrower ones, the smallest added first."""
    left, right = _terms(a, precision), _terms(b, precision)
    each = "tf32" if precision == "tf32x3" else "ieee"
    small = zeros_of(acc.type)
    for order in range(len(left) - 1, 0, -1):
        for i in range(order + 1):
            small = _multiply(left[i], right[order - i], small, each)
    # The low terms of an infinity are NaN, which must not spoil the infinite product.
    return _multiply(left[0], right[0], where(small == small, small, 0.0), each) + acc


def _multiply_in_steps(a: tensor, b: tensor, acc: tensor, limit: int) -> tensor:
    """Keeps at most `limit` products in the narrow accumulator that 8-bit floats have."""
    rank, depth = len(a.shape), a.shape[-1]
    step = min(depth, 1 << (max(limit, _SHORTEST_FP8_STEP).bit_length() - 1))
    for start in range(0, depth, step):
        part = range(start, min(start + step, depth))
        acc += _multiply(take(a, rank - 1, part), take(b, rank - 2, part), zeros_of(acc.type))
    return acc


def _result_shape(a: tensor, b: tensor) -> tuple[int, ...]:
    is_matrix = len(a.shape) == len(b.shape) >= 2
    if not is_matrix or a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-2]:
        raise CompilationError(
            f"cannot multiply the shapes {list(a.shape)} and {list(b.shape)}",
            help="tl.dot needs M x K and K x N, after equal batch axes; `.T` transposes",
        )
    return (*a.shape[:-1], b.shape[-1])


def _result_types(a: dtype, b: dtype) -> tuple[dtype, ...]:
    """The types in which products can add up, the default first."""
    if a is not b and not (a.is_fp8() and b.is_fp8()):
        raise CompilationError(
            f"tl.dot needs operands of one type, got {a} and {b}",
            help="convert one of them with `.to(...)`",
        )
    if a.is_fp8() or a is float16:
        return float32, float16
    if a.is_floating():
        return (a if a.is_fp64() else float32,)
    if a is types.int8:
        return (types.int32,)
    raise CompilationError(
        f"tl.dot multiplies floats or int8, got {a}",
        help="convert the operands, as with .to(tl.int8) or .to(tl.float16)",
    )


def accumulator(a: tensor, b: tensor, acc: Any, wish: Any) -> tensor:
    """What the product of `a` and `b` is added to: `acc`, or zeros of the type that is wished."""
    shape, choices = _result_shape(a, b), _result_types(a.dtype, b.dtype)
    if acc is None:
        element = float32 if wish is None else as_dtype(wish)
        if len(choices) > 1 and element not in choices:
            raise CompilationError(
                f"tl.dot cannot add up in {element}", help="convert its result with `.to(...)`"
            )
        return zeros_of(block_type(element if element in choices else choices[0], shape))
    addend = as_tensor(acc)
    if addend.shape != shape or addend.dtype not in choices:
        raise CompilationError(
            f"the accumulator of this product must be {block_type(choices[0], shape)}, "
            f"got {addend.type}"
        )
    return addend


def _choose_precision(input_precision: str | None, allow_tf32: bool | None) -> str:
    if input_precision is not None and allow_tf32 is not None:
        raise CompilationError("tl.dot takes input_precision or allow_tf32, not both")
    default = builder().options.dot_precision or ("tf32" if allow_tf32 in (None, True) else "ieee")
    return str(one_of(str(input_precision or default).lower(), "input_precision", _PRECISIONS))


@builtin
def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: dtype | None = None,
) -> tensor:
    """Return `input @ other + acc`, for matrices or equal batches of them.

    The result is float32, except that float64 gives float64, int8 gives int32, and float16 and
    8-bit floats may give float16. float32 is read as `"tf32"` unless `input_precision` is
    `"ieee"`, or one of `"tf32x3"`, `"bf16x3"` and `"bf16x6"`, which add up narrower products.
    """
    a, b = as_tensor(input), as_tensor(other)
    acc = accumulator(a, b, acc, out_dtype)
    precision = _choose_precision(input_precision, allow_tf32)
    if a.dtype is float32:
        multiply = _multiply if precision in ("tf32", "ieee") else _multiply_in_terms
        return multiply(a, b, acc, precision)
    if types.float8e4b15 in (a.dtype, b.dtype):
        a, b = to(a, float16), to(b, float16)
    if a.dtype.is_fp8() and max_num_imprecise_acc is not None:
        limit = as_int(max_num_imprecise_acc, "max_num_imprecise_acc")
        if limit <= a.shape[-1]:
            return _multiply_in_steps(a, b, acc, limit)
    return _multiply(a, b, acc)
