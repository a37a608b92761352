"""Remembers the state of Python that a kernel was compiled with, so that a launch sees it change."""

from __future__ import annotations

import enum
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tegula.language._constexpr import ConstexprFunction, constexpr
from tegula.language._types import dtype

MISSING = object()
IMMUTABLE = (int, float, str, bytes, enum.Enum, dtype, types.NoneType)


class Dependency(NamedTuple):
    """`holder` is a dict, a closure's cell, or a function that says whether `value` still holds."""

    holder: Any
    name: str
    value: Any


def is_same(a: Any, b: Any) -> bool:
    """Whether two compile-time values are interchangeable."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    return isinstance(a, IMMUTABLE) and repr(a) == repr(b)


def find_namespace(fn: Callable[..., Any], name: str) -> Any:
    """The cell or the dict in which a function finds a name that it does not bind."""
    cells = dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))
    return cells.get(name, fn.__globals__)


def read(namespace: Any, name: str) -> Any:
    if isinstance(namespace, dict):
        return namespace.get(name, MISSING)
    try:
        return namespace.cell_contents
    except ValueError:
        return MISSING


def _is_ours(value: Any) -> bool:
    module = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
    return str(module).partition(".")[0] in ("tegula", "triton", "builtins")


def _is_fixed(owner: Any) -> bool:
    """Whether its attributes need no watching."""
    kind = owner if isinstance(owner, (type, types.ModuleType)) else type(owner)
    return _is_ours(kind) or isinstance(owner, (*IMMUTABLE, tuple, enum.EnumMeta))


def _is_installed(fn: types.FunctionType) -> bool:
    package = str(fn.__module__).partition(".")[0]
    return package in sys.stdlib_module_names or "-packages" in fn.__code__.co_filename


def _contents(container: Any) -> tuple[Any, ...]:
    if isinstance(container, dict):
        return (*container, *container.values())
    return tuple(container) if isinstance(container, (list, set)) else (container.tobytes(),)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from (*code.co_names, *code.co_freevars)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names_in(inner)


class Dependencies:
    def __init__(self) -> None:
        self._variables: dict[tuple[int, str], Dependency] = {}
        # These are read when compiling ends, since the functions that it calls may change them.
        self._readers: dict[tuple[int, str], Callable[[], Any]] = {}
        # While a call is followed: the attributes that its code may read.
        self._names: set[str] = set()
        self._seen: dict[int, Any] = {}

    def collect(self) -> list[Dependency]:
        found = list(self._variables.values())
        for (_, name), reader in self._readers.items():
            holder = functools.partial(lambda reader, old: is_same(reader(), old), reader)
            if holder(value := reader()):  # A property may give a new object each time.
                found.append(Dependency(holder, name, value))
        return found

    def add_variable(self, namespace: Any, name: str) -> None:
        value = read(namespace, name)
        self._variables[id(namespace), name] = Dependency(namespace, name, value)
        self._add_value(value)

    def add_attribute(self, owner: Any, name: str) -> None:
        if _is_fixed(owner):
            return
        namespace = getattr(owner, "__dict__", None)
        if isinstance(namespace, dict) and name in namespace:
            self.add_variable(namespace, name)
        elif not isinstance(owner, types.ModuleType) or not hasattr(owner, name):
            self._readers[id(owner), name] = lambda: getattr(owner, name, MISSING)
            self._add_value(getattr(owner, name, None))

    def add_call(self, function: Any, *arguments: Any) -> None:
        """What plain Python may read, judged by the names that its code mentions."""
        self._names, count = {"__call__", "__init__"}, 0
        while count < (count := len(self._names)):
            self._seen.clear()
            self._add_value((function, *arguments))
        self._names = set()

    def _add_value(self, value: Any) -> None:
        if isinstance(value, IMMUTABLE) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, constexpr):
            self.add_variable(vars(value), "value")
        elif isinstance(value, (list, set, dict)) or hasattr(type(value), "tobytes"):
            self._readers[id(value), ""] = functools.partial(_contents, value)
            self._add_value(_contents(value))
        elif isinstance(value, tuple):
            for item in value:
                self._add_value(item)
        elif not self._names:
            return
        elif isinstance(value, types.MethodType):
            self._add_value((value.__func__, value.__self__))
        elif isinstance(value, ConstexprFunction):
            self._add_code(value.fn)
        elif isinstance(value, types.FunctionType):
            if not _is_installed(value):
                self._add_code(value)
        elif not _is_fixed(value):
            for name in self._names.intersection(dir(value)):
                self.add_attribute(value, name)

    def _add_code(self, fn: Any) -> None:
        if isinstance(fn, types.FunctionType) and not _is_ours(fn):
            for name in set(_names_in(fn.__code__)):
                self._names.add(name)
                if read(namespace := find_namespace(fn, name), name) is not MISSING:
                    self.add_variable(namespace, name)
