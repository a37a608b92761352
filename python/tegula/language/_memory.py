"""Loads, stores, and the promises that a kernel can make about its addresses."""

from __future__ import annotations

from typing import Any

from tegula.errors import CompilationError
from tegula.language._builder import builder, builtin
from tegula.language._casts import to
from tegula.language._padding import has_padding, refuse_padding, without_padding
from tegula.language._shapes import stretch, stretch_all
from tegula.language._tensor import (
    Composite,
    as_int,
    as_tensor,
    describe,
    emit,
    is_pointer,
    method,
    one_of,
    tensor,
)
from tegula.language._types import dtype, in_memory, int1, pointer_type

_LOAD_CACHES = (".ca", ".cg", ".cv", ".cs")
_STORE_CACHES = (".wb", ".cg", ".cs", ".wt")
_EVICTIONS = ("evict_first", "evict_last")


class Window(Composite):
    """A rectangle of an array, which stands for a tile of pointers and a mask."""

    def _expand(self, boundary_check: Any) -> tuple[tensor, tensor | None]:
        raise CompilationError(f"{describe(self)} is no pointer", help="use its own methods")


def pointee(pointer: Any, writes: bool = False) -> dtype:
    """The type that an access through `pointer` reads or writes."""
    if not is_pointer(pointer):
        raise CompilationError(
            f"expected a pointer, got {describe(pointer)}",
            help="pass a tensor to the kernel, and add offsets to that parameter",
        )
    type: pointer_type = pointer.dtype
    if writes and type.const:
        raise CompilationError(
            "cannot write through a const pointer", help="remove the parameter's `tl.const`"
        )
    return type.element_ty


def element_at(base: Any) -> dtype:
    """The type of the array that starts at `base`."""
    element = pointee(base)
    if base.shape:
        raise CompilationError(f"the base is one pointer, got {describe(base)}")
    return element


def as_mask(mask: Any) -> tensor | None:
    if mask is None or mask is True:
        return None
    x = as_tensor(mask)
    if x.dtype is not int1:
        raise CompilationError(
            f"a mask has the type int1, got {x.dtype}", help="compare it: `mask != 0`"
        )
    return x


def mask_clause(mask: Any, pointer: tensor) -> str:
    mask = without_padding(as_mask(mask), pointer.shape)
    return "" if mask is None else f" if {stretch(mask, pointer.shape).handle}"


def stored_value(value: Any, pointer: tensor) -> tensor:
    """`value` in the type and shape that `pointer` writes."""
    return stretch(to(value, in_memory(pointee(pointer))), pointer.shape)


def _policy_clauses(cache: str | None, caches: tuple[Any, ...], eviction: str | None) -> str:
    text = ""
    if (name := str(cache or "none").removeprefix(".")) != "none":
        text += f" cache {one_of(f'.{name}', 'cache_modifier', caches)[1:]}"
    if eviction not in (None, "", "evict_normal"):
        text += f" evict {one_of(eviction, 'eviction_policy', _EVICTIONS).removeprefix('evict_')}"
    return text


def _swizzle_clause(swizzle: Any, pointer: tensor) -> str:
    if pointer.numel == 1:
        raise CompilationError("one element cannot be swizzled", help="leave `swizzle` out")
    refuse_padding(pointer, "a swizzle")
    if not hasattr(swizzle, "_shared_offsets"):
        raise TypeError(f"a swizzle is a Swizzle, Layout or ComposedLayout, got {swizzle!r}")
    offsets = ", ".join(map(str, swizzle._shared_offsets(pointer.shape)))
    return f" {{tile.shared_offsets = array<i32: {offsets}>}}"


def padding_value(option: Any, element: dtype) -> float | None:
    if one_of(option, "the padding", (None, "", "zero", "nan")) != "nan":
        return None
    if not element.is_floating():
        raise CompilationError(f"{element} has no NaN to pad with", help='pad with "zero"')
    return float("nan")


def _resolve(pointer: Any, mask: Any, boundary_check: Any) -> tuple[Any, Any]:
    """The pointers and the mask of an access in either of its two forms."""
    if isinstance(pointer, Window):
        if mask is not None:
            raise CompilationError("a block pointer takes no mask", help="use boundary_check")
        return pointer._expand(boundary_check)
    if boundary_check not in ((), None):
        raise CompilationError("only a block pointer takes boundary_check", help="use a mask")
    return pointer, mask


@builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
    *,
    swizzle: Any = None,
) -> tensor:
    """Read memory. Where `mask` is false nothing is read, and the result is `other`, or zero.

    A block pointer takes `boundary_check`, the axes to keep in bounds, and `padding_option`.
    With `swizzle`, a value of `tegula.layout`, the tile passes through shared memory in that layout.
    """
    pointer, mask = _resolve(pointer, mask, boundary_check)
    element = pointee(pointer)
    if other is None:
        other = padding_value(padding_option, element)
    if (mask := as_mask(mask)) is not None:
        pointer, mask = stretch_all(pointer, mask)
    fill = None if mask is None or other is None else stored_value(other, pointer)
    clauses = mask_clause(mask, pointer) + ("" if fill is None else f" else {fill.handle}")
    clauses += _policy_clauses(cache_modifier, _LOAD_CACHES, eviction_policy)
    clauses += " volatile" * bool(volatile)
    clauses += "" if swizzle is None else _swizzle_clause(swizzle, pointer)
    type = pointer.type.with_element_ty(in_memory(element))
    loaded = emit(f"tile.load {pointer.handle}{clauses} : {pointer.type._ir}", type)
    loaded._has_zero_padding = fill is None or fill._literal == 0
    return to(loaded, element)


@method
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Write `value`, converted and broadcast to fit `pointer`, where `mask` is true."""
    pointer, mask = _resolve(pointer, mask, boundary_check)
    if pointee(pointer, writes=True) is int1:
        value = to(value, int1)
    operands = f"{pointer.handle}, {stored_value(value, pointer).handle}"
    clauses = mask_clause(mask, pointer)
    clauses += _policy_clauses(cache_modifier, _STORE_CACHES, eviction_policy)
    builder().emit(f"tile.store {operands}{clauses} : {pointer.type._ir}")


@builtin
def debug_barrier() -> None:
    """Order all of this program's accesses before this point ahead of all after it."""
    builder().emit("tile.barrier")


def _hint(kind: str, x: Any, values: Any) -> Any:
    if not isinstance(x, tensor):
        return x
    given = values if isinstance(values, tuple) else (values,)
    numbers = [as_int(value, "a hint") for value in given]
    if len(numbers) != max(len(x.shape), 1) or min(numbers) < 1:
        raise CompilationError(f"a hint on {x.type} is a positive number per axis, got {numbers}")
    within = f" within {list(x.shape)}" * has_padding(x)
    hinted = emit(f"tile.hint {kind} {x.handle} {numbers}{within} : {x.type._ir}", x.type)
    # The promise also holds for later uses of `x` itself, as far as the hint is visible.
    plain, x.handle = x.handle, hinted.handle
    builder().on_leaving_region.append(lambda: setattr(x, "handle", plain))
    return hinted


@builtin
def multiple_of(input: Any, values: Any) -> Any:
    """Promise that along each axis, every run of consecutive numbers starts at a multiple.

    Where no run is known or promised, as in loaded numbers, every element must be a multiple.
    """
    return _hint("multiple_of", input, values)


@builtin
def max_contiguous(input: Any, values: Any) -> Any:
    """Promise that along each axis, aligned groups of this many elements count up by one."""
    return _hint("contiguous", input, values)


@builtin
def max_constancy(input: Any, values: Any) -> Any:
    """Promise that along each axis, aligned groups of this many elements are equal."""
    return _hint("constant", input, values)
