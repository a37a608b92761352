"""Run-time values: a name in the IR, and its type."""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from tegula.errors import CompilationError
from tegula.language import _types as types
from tegula.language._builder import builder, builtin
from tegula.language._constexpr import like
from tegula.language._literals import convert_number, spell_number

if TYPE_CHECKING:
    from tegula.language._methods import Methods
else:
    Methods = object

_P = ParamSpec("_P")
_R = TypeVar("_R")
Shape = tuple[int, ...]


class tensor(Methods):
    """A scalar or a tile. The functions marked with `method` add its methods and operators."""

    def __init__(self, handle: str, type: types.dtype, literal: Any = None) -> None:
        self.handle = handle
        self.type = type
        self.dtype = type.scalar
        self.shape: Shape = type.shape if isinstance(type, types.block_type) else ()
        self._literal = literal  # What every element holds, if the value is a constant.
        self._is_positive = literal is not None and literal > 0
        self._has_zero_padding = False

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def __bool__(self) -> bool:
        raise CompilationError(
            f"{describe(self)} has no truth value while compiling",
            help="test it with `if` in a @tegula.jit function, or use tl.where",
        )

    def __iter__(self) -> Iterator[Any]:
        raise CompilationError(
            f"{describe(self)} cannot be unpacked or iterated over",
            help="combine its elements with tl.sum or tl.max, or take it apart with indices",
        )

    def __repr__(self) -> str:
        return str(self.type)

    __hash__ = object.__hash__


def method(fn: Callable[_P, _R]) -> Callable[_P, _R]:
    """Make `fn` a function of the language, and a method of tensors."""
    function = builtin(fn)
    setattr(tensor, fn.__name__, function)
    return function


class Composite:
    """A value whose attributes are other values, which control flow carries one by one."""


def parts(value: Any) -> Sequence[Any] | None:
    """The values that a tuple or a composite holds."""
    if isinstance(value, Composite):
        return tuple(vars(value).values())
    return value if isinstance(value, tuple) else None


def with_parts(value: Any, items: Iterable[Any]) -> Any:
    if isinstance(value, tuple):
        return like(value, items)
    result = copy.copy(value)
    vars(result).update(zip(vars(value), items, strict=True))
    return result


def map_tensors(function: Callable[[tensor], Any], value: Any) -> Any:
    """`value` with `function` applied to each tensor in it."""
    if isinstance(value, tensor):
        return function(value)
    items = parts(value)
    return value if items is None else with_parts(value, [map_tensors(function, x) for x in items])


def tensors_in(value: Any) -> list[tensor]:
    if isinstance(value, tensor):
        return [value]
    return [found for item in parts(value) or () for found in tensors_in(item)]


def describe(value: Any) -> str:
    """Name a value in a diagnostic."""
    if isinstance(value, tensor):
        return f"a run-time {value.type}"
    if hasattr(value, "_is_builtin"):
        return "a function"
    return f"a {type(value).__name__}" if isinstance(value, Composite) else repr(value)


def handles(values: Iterable[tensor]) -> str:
    return ", ".join(value.handle for value in values)


def ir_types(values: Iterable[tensor]) -> str:
    return ", ".join(value.type._ir for value in values)


def emit(text: str, type: types.dtype) -> tensor:
    """Append an operation that has one result."""
    return tensor(builder().emit(text, 1)[0], type)


def emit_many(text: str, results: Sequence[types.dtype]) -> tuple[tensor, ...]:
    return tuple(map(tensor, builder().emit(text, len(results)), results))


def elementwise(name: str, *operands: tensor, flags: str = "") -> tensor:
    """Append an operation whose operands and result have one type."""
    type = operands[0].type
    return emit(f"{name} {handles(operands)}{flags} : {type._ir}", type)


def convert(name: str, source: tensor, type: types.dtype, flags: str = "") -> tensor:
    """Append an operation from one type to another."""
    to = "to" if name.startswith("arith.") else "->"
    return emit(f"{name} {source.handle}{flags} : {source.type._ir} {to} {type._ir}", type)


def block_argument(model: tensor) -> tensor:
    """A new name with the type of `model`."""
    return tensor(builder().new_name(), model.type)


def declare(arguments: Iterable[tensor]) -> str:
    return ", ".join(f"{argument.handle}: {argument.type._ir}" for argument in arguments)


def constant(value: Any, element: types.dtype, shape: Shape = ()) -> tensor:
    """A number, converted to `element`, which is no 8-bit float unless it is zero."""
    type, value = types.shaped(element, shape), convert_number(value, element)
    text = spell_number(value, element)
    if shape:
        text = f"dense<{text}> : {type._ir}"
    elif not element.is_bool():
        text = f"{text} : {type._ir}"
    return tensor(builder().constant(text), type, value)


def literal_type(value: Any) -> types.dtype:
    """The type of a number that stands alone."""
    if isinstance(value, bool):
        return types.int1
    if isinstance(value, int):
        for type in (types.int32, types.uint32, types.int64, types.uint64):
            if type.get_int_min_value() <= value <= type.get_int_max_value():
                return type
        raise CompilationError(
            f"the integer {value} does not fit 64 bits",
            help="write it as a float, or reduce it modulo 2**64",
        )
    if isinstance(value, float):
        is_special = value == 0 or not math.isfinite(value)
        is_normal = 2.0**-126 <= abs(value) <= (2 - 2.0**-23) * 2.0**127
        return types.float32 if is_special or is_normal else types.float64
    raise CompilationError(
        f"expected a number or a tensor, got {describe(value)}",
        help="test an optional argument with `is None` first" if value is None else None,
    )


@builtin
def to_tensor(x: Any) -> tensor:
    """Return a number as a run-time scalar, and a tensor as it is."""
    return as_tensor(x)


def as_tensor(value: Any) -> tensor:
    return value if isinstance(value, tensor) else constant(value, literal_type(value))


def at_run_time(value: Any) -> Any:
    """`value` with its numbers as scalars."""
    if isinstance(value, (int, float)):
        return as_tensor(value)
    return like(value, map(at_run_time, value)) if isinstance(value, tuple) else value


def as_result(value: Any) -> Any:
    """What a jit function gives its caller. Its numbers stay constant only in Triton 3.9."""
    if isinstance(value, (int, float)) and not builder().rules.are_newer():
        return as_tensor(value)
    return like(value, map(as_result, value)) if isinstance(value, tuple) else value


def is_pointer(value: Any) -> bool:
    return isinstance(value, tensor) and value.dtype.is_ptr()


def refuse_pointers(use: str, *values: Any) -> None:
    """An array arrives as a pointer, which is easily taken for its contents."""
    for value in filter(is_pointer, values):
        raise CompilationError(
            f"cannot {use} {describe(value)}",
            help="an array arrives as a pointer: reach its elements with tl.load and tl.store, and "
            "pass its sizes as Python numbers; the address itself is `.to(tl.int64)`",
        )


def if_known(value: Any) -> Any:
    """A constant scalar as a plain number, and anything else as it is."""
    is_constant = isinstance(value, tensor) and not value.shape and value._literal is not None
    return value._literal if is_constant else value


def all_of(terms: Sequence[Any]) -> Any:
    """The conjunction of masks. None stands for that of no masks."""
    return functools.reduce(operator.and_, terms) if terms else None


def as_int(value: Any, role: str) -> int:
    """An integer that must be known while compiling."""
    known = if_known(value)
    if isinstance(known, int):
        return int(known)
    refuse_pointers(f"take {role} from", value)
    if isinstance(known, tensor) and not known.shape:
        raise CompilationError(
            f"{role} must be an integer that is known while compiling, got {describe(value)}",
            help="annotate the parameter or the variable that it comes from with `: tl.constexpr`",
        )
    raise CompilationError(
        f"{role} must be an integer, got {describe(known)}",
        help="divide with `//`, or convert with `int(...)`" if isinstance(known, float) else None,
    )


def as_axis(axis: Any, rank: int) -> int:
    """An axis counted from the front."""
    axis = as_int(axis, "an axis")
    if not -rank <= axis < rank:
        raise CompilationError(
            f"there is no axis {axis} in a tile of rank {rank}",
            help="axes count from 0; x[None, :] adds one",
        )
    return int(axis % rank)


def as_shape(extents: Any) -> Shape:
    """A shape, given as a tuple, as one number, or as a tuple in a tuple of arguments."""
    if not isinstance(extents, tuple):
        extents = (extents,)
    elif len(extents) == 1 and isinstance(extents[0], tuple):
        extents = extents[0]
    return tuple(as_int(extent, "a tile's extent") for extent in extents)


def as_order(axes: Any, rank: int) -> list[int]:
    """A permutation of the axes."""
    order, every = [as_axis(axis, rank) for axis in as_shape(axes)], list(range(rank))
    if sorted(order) != every:
        raise CompilationError(f"the order {order} must name each of the axes {every} once")
    return order


def one_of(value: Any, role: str, choices: Iterable[Any]) -> Any:
    if isinstance(value, tensor) or value not in choices:
        listed = ", ".join(repr(choice) for choice in choices if choice)
        raise CompilationError(f"{role} cannot be {describe(value)}", help=f"use one of {listed}")
    return value
