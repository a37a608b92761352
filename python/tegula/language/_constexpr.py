"""Values that are known while compiling.

Inside the front end they are plain Python values. `constexpr` only marks one where it enters a
kernel, as a global or as an argument.
"""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tegula.language._source import Source
from tegula.language._unprovided import TritonType


class constexpr:
    """Marks a global, or annotates a parameter or a variable, as known while compiling."""

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, constexpr) else value

    @property
    def type(self) -> constexpr_type:
        return constexpr_type(self.value)

    def logical_and(self, other: Any) -> constexpr:
        return constexpr(self.value and unwrap(other))

    def logical_or(self, other: Any) -> constexpr:
        return constexpr(self.value or unwrap(other))

    def __repr__(self) -> str:
        return f"constexpr[{self.value!r}]"

    def __hash__(self) -> int:
        return hash(unwrap(self))

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __iter__(self) -> Iterator[Any]:
        yield from self.value

    def __getitem__(self, index: Any) -> Any:
        return self.value[unwrap(index)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)


def _forward_operators() -> None:
    def forward(apply: Callable[..., Any], order: int = 1) -> Callable[..., constexpr]:
        return lambda *operands: constexpr(apply(*map(unwrap, operands[::order])))

    for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "invert"):
        setattr(constexpr, f"__{name}__", forward(getattr(operator, name)))
    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
    for name in (*arithmetic, "and", "or", "xor", "lshift", "rshift"):
        apply = getattr(operator, f"__{name}__")
        setattr(constexpr, f"__{name}__", forward(apply))
        setattr(constexpr, f"__r{name}__", forward(apply, order=-1))


_forward_operators()


class constexpr_type(TritonType):
    """The type of one compile-time value."""

    def __init__(self, value: Any) -> None:
        self.value = unwrap(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, constexpr_type) and self.value == other.value

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"constexpr_type[{self.value!r}]"


def like(model: Any, items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of `items`, with the field names of `model` if it has any."""
    return type(model)(*items) if hasattr(model, "_fields") else tuple(items)


def unwrap(value: Any) -> Any:
    """`value` without `constexpr` marks at any depth, and with lists as tuples."""
    if isinstance(value, constexpr):
        value = value.value
    if isinstance(value, (tuple, list)):
        return like(value, map(unwrap, value))
    return value


class ConstexprFunction:
    """A Python function that kernels may call on compile-time values."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn)
        self.fn = fn

    @property
    def src(self) -> str:
        return Source(self.fn).text

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for argument in args:
            if isinstance(argument, constexpr):
                break
        else:
            if not kwargs:  # As each launch's grid calls `cdiv`.
                return self.fn(*args)
        kwargs.pop("_semantic", None)
        return self.fn(*map(_unmark, args), **{k: _unmark(v) for k, v in kwargs.items()})


def _unmark(value: Any) -> Any:
    return value.value if isinstance(value, constexpr) else value


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    """Let kernels call `fn` on compile-time values. Its result stays a compile-time value."""
    return ConstexprFunction(fn)
