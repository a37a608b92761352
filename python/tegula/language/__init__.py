"""The language in which kernels are written, usually imported as `tl`."""

import sys as _sys
from builtins import slice
from typing import TYPE_CHECKING

from tegula.language import _edition, extra, math, random, target_info
from tegula.language._aggregates import aggregate_replace
from tegula.language._arithmetic import (
    PropagateNan,
    add,
    cdiv,
    clamp,
    maximum,
    minimum,
    mul,
    sub,
    where,
)
from tegula.language._atomics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_load,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_poll,
    atomic_store,
    atomic_xchg,
    atomic_xor,
)
from tegula.language._casts import cast
from tegula.language._constexpr import constexpr_type
from tegula.language._creation import (
    arange,
    full,
    num_programs,
    program_id,
    swizzle2d,
    zeros,
    zeros_like,
)
from tegula.language._debug import (
    assume,
    device_assert,
    device_print,
    expect_zero,
    static_assert,
    static_print,
)
from tegula.language._dot import dot
from tegula.language._external import extern_elementwise, inline_asm_elementwise
from tegula.language._indexing import cat, gather
from tegula.language._launching import launch
from tegula.language._loops import condition, range, static_range
from tegula.language._machine import clock, globaltimer, prefetch
from tegula.language._mapping import map_elementwise
from tegula.language._memory import (
    debug_barrier,
    load,
    max_constancy,
    max_contiguous,
    multiple_of,
    store,
)
from tegula.language._quantized import dequantize, dot_scaled
from tegula.language._reductions import (
    argmax,
    argmin,
    associative_scan,
    cumprod,
    cumsum,
    histogram,
    max,
    min,
    reduce,
    reduce_or,
    sum,
    xor_sum,
)
from tegula.language._shapes import (
    broadcast,
    broadcast_to,
    expand_dims,
    interleave,
    join,
    permute,
    ravel,
    reshape,
    split,
    squeeze,
    trans,
    unsqueeze,
    view,
)
from tegula.language._sorting import bitonic_merge, flip, sort, topk
from tegula.language._tensor import tensor, to_tensor
from tegula.language._tuples import tuple
from tegula.language._tuples import tuple_type as tuple_type
from tegula.language._types import MAX_TILE_ELEMENTS as TRITON_MAX_TENSOR_NUMEL
from tegula.language._types import (
    bfloat16,
    block_type,
    const,
    dtype,
    float8e4b8,
    float8e4b15,
    float8e4nv,
    float8e5,
    float8e5b16,
    float16,
    float32,
    float64,
    int1,
    int8,
    int16,
    int32,
    int64,
    pi32_t,
    pointer_type,
    str_to_ty,
    uint8,
    uint16,
    uint32,
    uint64,
    void,
)
from tegula.language._views import make_view
from tegula.language._windows import (
    advance,
    load_tensor_descriptor,
    make_block_ptr,
    make_tensor_descriptor,
    store_tensor_descriptor,
    tensor_descriptor,
)
from tegula.language._windows import tensor_descriptor_type as tensor_descriptor_type
from tegula.language.math import (
    abs,
    ceil,
    cos,
    div_rn,
    erf,
    exp,
    exp2,
    fdiv,
    floor,
    fma,
    log,
    log2,
    rsqrt,
    sigmoid,
    sin,
    softmax,
    sqrt,
    sqrt_rn,
    umulhi,
)
from tegula.language.random import (
    pair_uniform_to_normal,
    philox,
    philox_impl,
    rand,
    rand4x,
    randint,
    randint4x,
    randn,
    randn4x,
    uint_to_uniform_float,
)

if TYPE_CHECKING:
    # A `constexpr` is any value and can be used as any, and yet is a class to call. To both mypy
    # and pyright only a name that they cannot find is all that.
    from tegula.language._constexpr import anything as constexpr  # type: ignore[attr-defined]
else:
    from tegula.language._constexpr import constexpr

__all__ = [
    "TRITON_MAX_TENSOR_NUMEL", "PropagateNan", "abs", "add", "advance", "aggregate_replace",
    "arange", "argmax", "argmin", "associative_scan", "assume", "atomic_add", "atomic_and",
    "atomic_cas", "atomic_load", "atomic_max", "atomic_min", "atomic_or", "atomic_poll",
    "atomic_store", "atomic_xchg", "atomic_xor", "bfloat16", "bitonic_merge", "block_type",
    "broadcast", "broadcast_to", "cast", "cat", "cdiv", "ceil", "clamp", "clock", "condition",
    "const", "constexpr", "constexpr_type", "cos", "cumprod", "cumsum", "debug_barrier",
    "dequantize", "device_assert", "device_print", "div_rn", "dot", "dot_scaled", "dtype", "erf",
    "exp", "exp2", "expand_dims", "expect_zero", "extern_elementwise", "extra", "fdiv", "flip",
    "float8e4b8", "float8e4b15", "float8e4nv", "float8e5", "float8e5b16", "float16", "float32",
    "float64", "floor", "fma", "full", "gather", "globaltimer", "histogram",
    "inline_asm_elementwise", "int1", "int8", "int16", "int32", "int64", "interleave", "join",
    "launch", "load", "load_tensor_descriptor", "log", "log2", "make_block_ptr",
    "make_tensor_descriptor", "make_view", "map_elementwise", "math", "max", "max_constancy",
    "max_contiguous", "maximum", "min", "minimum", "mul", "multiple_of", "num_programs",
    "pair_uniform_to_normal", "permute", "philox", "philox_impl", "pi32_t", "pointer_type",
    "prefetch", "program_id", "rand", "rand4x", "randint", "randint4x", "randn", "randn4x",
    "random", "range", "ravel", "reduce", "reduce_or", "reshape", "rsqrt", "sigmoid", "sin",
    "slice", "softmax", "sort", "split", "sqrt", "sqrt_rn", "squeeze", "static_assert",
    "static_print", "static_range", "store", "store_tensor_descriptor", "str_to_ty", "sub", "sum",
    "swizzle2d", "target_info", "tensor", "tensor_descriptor", "to_tensor", "topk", "trans",
    "tuple", "uint8", "uint16", "uint32", "uint64", "uint_to_uniform_float", "umulhi", "unsqueeze",
    "view", "void", "where", "xor_sum", "zeros", "zeros_like",
]  # fmt: skip

# These two import the names above.
from tegula.language import core as core
from tegula.language import standard as standard

for _name, _module in list(_sys.modules.items()):
    if _name.startswith(__name__) and "._" not in _name:
        _module.__class__ = _edition.WatchedModule
