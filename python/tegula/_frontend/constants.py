"""Which of Python's values behave the same at every launch, so that a kernel need not watch them."""

from __future__ import annotations

import enum
import functools
import math
import sys
import types
from typing import Any

from tegula._frontend.function import KernelFunction
from tegula.language._constexpr import ConstexprFunction, constexpr
from tegula.language._edition import WatchedModule
from tegula.language._types import dtype

MISSING = object()
IMMUTABLE = (int, float, str, bytes, enum.Enum, dtype, types.NoneType)

_OWN_MODULES = tuple(
    f"tegula.{name}." for name in ("_frontend", "language", "layout", "lowering", "runtime.sizes")
)
# Their native functions and classes depend on nothing but their arguments, apart from `_IMPURE`.
_PURE_MODULES = frozenset(
    "_abc _bisect _collections _functools _heapq _operator _struct _warnings builtins cmath "
    "collections functools itertools math operator types typing".split()
)
_IMPURE = frozenset("__import__ breakpoint eval exec globals input open".split())
_VALUE_CLASSES = frozenset(
    "builtins.NoneType builtins.bytes builtins.complex builtins.ellipsis builtins.float "
    "builtins.int builtins.range builtins.slice builtins.str enum.Enum numpy.bool numpy.bool_ "
    "numpy.dtype numpy.number re.Pattern torch.device torch.dtype torch.finfo torch.iinfo".split()
)
_IMMUTABLE_TYPE_FLAG = 1 << 8


class LocalDict(dict[Any, Any]):
    """A dict that a kernel spells out. Nothing else can reach it."""


def is_same(a: Any, b: Any) -> bool:
    """Whether two compile-time values are interchangeable."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    if isinstance(a, float) and math.copysign(1, a) != math.copysign(1, b):
        return False
    return isinstance(a, IMMUTABLE) and repr(a) == repr(b)


def is_own(module: Any) -> bool:
    """Whether the module of this name is part of the language."""
    return f"{module}.".startswith(_OWN_MODULES)


def is_native(cls: type) -> bool:
    """Whether a class is written in C, where it may keep state that Python cannot see."""
    return bool(cls.__flags__ & _IMMUTABLE_TYPE_FLAG) or getattr(cls.__new__, "__self__", 0) is cls


def is_value_class(cls: type) -> bool:
    return any(f"{base.__module__}.{base.__name__}" in _VALUE_CLASSES for base in cls.__mro__)


def is_special(name: Any) -> bool:
    return isinstance(name, str) and name[:2] == name[-2:] == "__"


def _adds_operators(cls: type) -> bool:
    return any(
        is_special(name) and str(value.__module__).partition(".")[0] not in sys.stdlib_module_names
        for base in cls.__mro__
        for name, value in vars(base).items()
        if isinstance(value, types.FunctionType) and name not in ("__init__", "__annotate_func__")
    )


@functools.lru_cache(maxsize=256)
def _has_constant_instances(cls: type) -> bool:
    if issubclass(cls, (constexpr, ConstexprFunction, types.ModuleType)):
        return cls is WatchedModule
    if is_own(cls.__module__) or issubclass(cls, KernelFunction):
        return True
    return (issubclass(cls, tuple) or is_value_class(cls)) and not _adds_operators(cls)


def is_constant(value: Any) -> bool:
    """Whether calling `value`, or applying an operator to it, depends on no state."""
    cls: type = type(value)
    if cls is LocalDict:
        return all(map(is_constant, value.items()))
    if _has_constant_instances(cls):
        return not isinstance(value, tuple) or all(map(is_constant, value))
    if cls is types.FunctionType and is_own(value.__globals__.get("__name__")):
        return is_constant(getattr(value, "__wrapped__", None))
    if cls is ConstexprFunction:
        return is_constant(value.fn)
    if cls is types.MethodType:
        return is_constant((value.__func__, value.__self__))
    if cls is types.BuiltinFunctionType:
        if isinstance(owner := value.__self__, types.ModuleType):
            return owner.__name__ in _PURE_MODULES and value.__name__ not in _IMPURE
        return owner is not None and is_constant(owner)
    if not isinstance(value, type):
        return False
    if is_native(value):
        return value.__module__ in _PURE_MODULES or is_value_class(value)
    return is_own(value.__module__) or (value.__base__ is tuple and "_fields" in vars(value))


def is_constant_attribute(owner: Any, name: str) -> bool:
    cls: type = type(owner)
    if isinstance(owner, enum.EnumMeta):
        return name in owner.__members__
    if isinstance(owner, enum.Enum):
        return name in ("name", "value")
    if isinstance(owner, tuple):
        return cls is tuple or name in getattr(cls, "_fields", ())
    if isinstance(owner, type):
        return is_own(owner.__module__) or is_native(owner)
    if cls is LocalDict or is_own(cls.__module__):
        return not isinstance(owner, (constexpr, ConstexprFunction))
    return is_native(cls) and is_value_class(cls)
