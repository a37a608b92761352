"""Atomic accesses to global memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tegula.errors import CompilationError
from tegula.language._arithmetic import apply, where
from tegula.language._builder import inlined
from tegula.language._casts import bits_of, reinterpret, to
from tegula.language._creation import zeros_like
from tegula.language._machine import globaltimer
from tegula.language._memory import as_mask, mask_clause, pointee, stored_value
from tegula.language._reductions import reduce_or
from tegula.language._shapes import stretch, stretch_all
from tegula.language._tensor import as_tensor, describe, emit, if_known, method, one_of, tensor
from tegula.language._types import dtype, in_memory, int1, pointer_type, uint64

_ORDERINGS = ("acquire", "release", "acq_rel", "relaxed")
_SCOPES = ("gpu", "cta", "sys")


def _check_element(kind: str, element: dtype) -> None:
    bits = element.primitive_bitwidth
    if kind in ("and", "or", "xor") and not element.is_int():
        needs = "integers"
    elif bits < 32 and not (
        bits == 16 and (kind == "cas" or (kind in ("add", "max", "min") and element.is_floating()))
    ):
        needs = "elements of 32 or 64 bits"
    elif element.is_ptr():
        needs = "numbers"
    else:
        return
    raise CompilationError(
        f"tl.atomic_{kind} needs {needs}, got {element}", help="keep the data in another type"
    )


def _emit_atomic(kind: str, pointer: tensor, value: tensor, clauses: str) -> tensor:
    operands = f"{pointer.handle}, {value.handle}"
    return emit(f"tile.atomic {kind} {operands}{clauses} : {pointer.type._ir}", value.type)


def _ordering_clauses(sem: str | None, scope: str | None, strongest: str = "acq_rel") -> str:
    orderings = _ORDERINGS if strongest == "acq_rel" else (strongest, "relaxed")
    return (
        f" {one_of(sem or strongest, 'sem', orderings)} {one_of(scope or 'gpu', 'scope', _SCOPES)}"
    )


def _float_extreme(kind: str, pointer: tensor, value: tensor, mask: Any, order: str) -> tensor:
    """As integers, positive floats keep their order, and negative ones reverse it if unsigned."""
    bits = bits_of(value)
    pointer = to(pointer, pointer_type(bits.dtype))
    is_negative = bits < 0
    opposite = "umin" if kind == "max" else "umax"
    old = [
        _emit_atomic(
            op, pointer, bits, mask_clause(side if mask is None else side & mask, pointer) + order
        )
        for op, side in ((opposite, is_negative), (kind, ~is_negative))
    ]
    return reinterpret(where(is_negative, *old), value.dtype)


@inlined
def _swap_until_done(kind: str, pointer: Any, value: Any, waiting: Any, order: str) -> Any:
    """No chip has an atomic maximum or minimum of one 16-bit float."""
    old = zeros_like(value)
    while reduce_or(waiting, None):
        clauses = f" expecting {old.handle}{mask_clause(waiting, pointer)}{order}"
        seen = _emit_atomic("cas", pointer, apply(kind, old, value), clauses)
        old, waiting = where(waiting, seen, old), waiting & (bits_of(seen) != bits_of(old))
    return old


def _update(kind: str, effect: str) -> Callable[..., tensor]:
    def atomic(
        pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
    ) -> tensor:
        element = pointee(pointer, writes=True)
        _check_element(kind, element)
        if (mask := as_mask(mask)) is not None:
            pointer, mask = stretch_all(pointer, mask)
        value, order = stored_value(val, pointer), _ordering_clauses(sem, scope)
        is_extreme = kind in ("max", "min")
        if is_extreme and element.primitive_bitwidth == 16:
            waiting = stretch(as_tensor(True) if mask is None else mask, pointer.shape)
            old: tensor = _swap_until_done(kind, pointer, value, waiting, order)
            return old
        if is_extreme and element.is_floating():
            return _float_extreme(kind, pointer, value, mask, order)
        op = f"u{kind}" if is_extreme and element.is_int_unsigned() else kind
        return _emit_atomic(op, pointer, value, mask_clause(mask, pointer) + order)

    atomic.__name__ = atomic.__qualname__ = f"atomic_{kind}"
    atomic.__doc__ = f"Atomically {effect} where `mask` is true, and return the old values."
    return method(atomic)


atomic_add = _update("add", "add `val` to memory")
atomic_max = _update("max", "raise memory to `val`")
atomic_min = _update("min", "lower memory to `val`")
atomic_and = _update("and", "clear the bits that `val` lacks")
atomic_or = _update("or", "set the bits of `val`")
atomic_xor = _update("xor", "flip the bits of `val`")
atomic_xchg = _update("xchg", "write `val`")


@method
def atomic_cas(
    pointer: Any, cmp: Any, val: Any, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Atomically write `val` where memory holds the bits of `cmp`, and return the old values."""
    _check_element("cas", pointee(pointer, writes=True))
    expected, value = (stored_value(as_tensor(x), pointer) for x in (cmp, val))
    clauses = (
        f" expecting {expected.handle}{mask_clause(None, pointer)}{_ordering_clauses(sem, scope)}"
    )
    return _emit_atomic("cas", pointer, value, clauses)


@method
def atomic_load(
    pointer: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Atomically read memory where `mask` is true, and give zero elsewhere. By default it acquires."""
    element = pointee(pointer)
    if (mask := as_mask(mask)) is not None:
        pointer, mask = stretch_all(pointer, mask)
    clauses = mask_clause(mask, pointer) + _ordering_clauses(sem, scope, "acquire")
    text = f"tile.atomic load {pointer.handle}{clauses} : {pointer.type._ir}"
    return to(emit(text, pointer.type.with_element_ty(in_memory(element))), element)


@method
def atomic_store(
    pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> None:
    """Atomically write `val` where `mask` is true. By default it releases."""
    value = to(val, int1) if pointee(pointer, writes=True) is int1 else val
    clauses = mask_clause(mask, pointer) + _ordering_clauses(sem, scope, "release")
    _emit_atomic("store", pointer, stored_value(value, pointer), clauses)


@inlined
def _poll(pointer: Any, expected: Any, sem: Any, scope: Any, timeout: Any) -> Any:
    start = None if timeout is None else globaltimer()
    waiting = atomic_load(pointer, None, sem, scope) != expected
    while reduce_or(waiting, None) and (timeout is None or globaltimer() - start < timeout):
        waiting &= atomic_load(pointer, waiting, sem, scope) != expected
    return ~waiting


@method
def atomic_poll(
    pointer: Any,
    expected_value: Any,
    sem: str | None = None,
    scope: str | None = None,
    timeout_ns: Any = None,
) -> tensor:
    """Wait until each integer has been seen to equal `expected_value`, and return where it has.

    That is everywhere, unless `timeout_ns` nanoseconds pass first. By default it acquires.
    """
    if not (element := pointee(pointer)).is_int():
        raise CompilationError(
            f"tl.atomic_poll needs integers, got {element}", help="keep the flag in another type"
        )
    if timeout_ns is not None:
        time, known = as_tensor(timeout_ns), if_known(timeout_ns)
        if time.shape or not time.dtype.is_int() or (isinstance(known, int) and known < 0):
            raise CompilationError(
                f"timeout_ns is one integer that is not negative, got {describe(timeout_ns)}"
            )
        timeout_ns = to(time, uint64)
    expected = stretch(to(expected_value, element), pointer.shape)
    return as_tensor(_poll(pointer, expected, sem, scope, timeout_ns))
