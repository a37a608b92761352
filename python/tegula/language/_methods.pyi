"""The operators and methods of a tensor, for editors. At run time `method` adds them."""

from typing import Any

from tegula.language import (
    _arithmetic,
    _atomics,
    _casts,
    _indexing,
    _memory,
    _reductions,
    _shapes,
    _sorting,
    _windows,
    math,
)
from tegula.language._tensor import tensor
from tegula.language._types import dtype

class Methods:
    def _binary(self, other: Any, /) -> tensor: ...
    def _unary(self) -> tensor: ...

    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __matmul__ = _binary
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = _binary
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _binary
    __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _binary
    __lt__ = __le__ = __gt__ = __ge__ = _binary
    __eq__ = __ne__ = _binary  # type: ignore[assignment]
    __neg__ = __pos__ = __invert__ = _unary

    # A kernel may pass a scalar to `range` and the like.
    def __index__(self) -> int: ...
    def __abs__(self) -> tensor: ...
    @property
    def T(self) -> tensor: ...
    def __getitem__(self, key: Any, /) -> tensor: ...
    def to(
        self, dtype: dtype, fp_downcast_rounding: str | None = None, bitcast: bool = False
    ) -> tensor: ...

    cdiv = _arithmetic.cdiv
    logical_and = _arithmetic.logical_and
    logical_or = _arithmetic.logical_or
    atomic_add = _atomics.atomic_add
    atomic_and = _atomics.atomic_and
    atomic_cas = _atomics.atomic_cas
    atomic_load = _atomics.atomic_load
    atomic_max = _atomics.atomic_max
    atomic_min = _atomics.atomic_min
    atomic_or = _atomics.atomic_or
    atomic_poll = _atomics.atomic_poll
    atomic_store = _atomics.atomic_store
    atomic_xchg = _atomics.atomic_xchg
    atomic_xor = _atomics.atomic_xor
    cast = _casts.cast
    gather = _indexing.gather
    store = _memory.store
    argmax = _reductions.argmax
    argmin = _reductions.argmin
    associative_scan = _reductions.associative_scan
    cumprod = _reductions.cumprod
    cumsum = _reductions.cumsum
    histogram = _reductions.histogram
    max = _reductions.max
    min = _reductions.min
    reduce = _reductions.reduce
    reduce_or = _reductions.reduce_or
    sum = _reductions.sum
    xor_sum = _reductions.xor_sum
    broadcast_to = _shapes.broadcast_to
    expand_dims = _shapes.expand_dims
    item = _shapes.item
    permute = _shapes.permute
    ravel = _shapes.ravel
    reshape = _shapes.reshape
    split = _shapes.split
    squeeze = _shapes.squeeze
    trans = _shapes.trans
    unsqueeze = _shapes.unsqueeze
    view = _shapes.view
    flip = _sorting.flip
    sort = _sorting.sort
    advance = _windows.advance
    abs = math.abs
    ceil = math.ceil
    cos = math.cos
    erf = math.erf
    exp = math.exp
    exp2 = math.exp2
    floor = math.floor
    log = math.log
    log2 = math.log2
    rsqrt = math.rsqrt
    sigmoid = math.sigmoid
    sin = math.sin
    softmax = math.softmax
    sqrt = math.sqrt
    sqrt_rn = math.sqrt_rn
