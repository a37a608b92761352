"""Remembers the state of Python that a kernel was compiled with, so that a launch sees it change.

Whatever the front end does to a value that is not constant goes through here. A launch then checks
it in the cheapest way that is right: it compares the variables and containers that were within
reach, or else repeats the operation, or else has the whole kernel read again.
"""

from __future__ import annotations

import itertools
import operator
import sys
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tegula._frontend.constants import MISSING, is_constant, is_constant_attribute, is_same
from tegula._frontend.reach import MUTABLE, Reach, Reader, Unwatchable, read
from tegula.errors import SourceLocation
from tegula.language._aggregates import Aggregate
from tegula.language._builder import MAX_STEPS, Builder, active_builder, builder
from tegula.language._constexpr import constexpr, like, unwrap
from tegula.language._tensor import tensors_in


class Dependency(NamedTuple):
    """`holder` is a dict, a closure's cell, or a function that says whether `value` still holds.

    A dict that must lack the name is its own `value`.
    """

    holder: Any
    name: str
    value: Any


def _have_same_state(watched: Sequence[tuple[Reader, Any, tuple[Any, ...]]]) -> bool:
    for reader, value, old in watched:
        new = (*reader(value),)
        if not ((len(new) == len(old) and all(map(operator.is_, new, old))) or is_same(new, old)):
            return False
    return True


def _watch_definition(function: types.FunctionType) -> Dependency:
    code, defaults, keywords = function.__code__, function.__defaults__, function.__kwdefaults__

    def holds(f: types.FunctionType) -> bool:
        return f.__code__ is code and f.__defaults__ is defaults and f.__kwdefaults__ is keywords

    return Dependency(holds, "", function)


def _is_same_result(a: Any, b: Any) -> bool:
    if is_same(a, b):
        return True
    if isinstance(a, (types.MethodType, types.BuiltinMethodType)):
        return type(a) is type(b) and a == b
    import pickle  # Compares the contents of any two objects that were made alike.

    return pickle.dumps(a) == pickle.dumps(b)


def _list_items(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(itertools.islice(items, MAX_STEPS + 1))


class _Operation(NamedTuple):
    function: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    result: Any
    is_read: bool  # An operator or the like, which by custom has no effects.
    is_traced: bool
    emits: bool
    place: SourceLocation

    def gives_same(self, idle: Builder) -> bool:
        token = active_builder.set(idle)
        try:
            return _is_same_result(unwrap(self.function(*self.args, **self.kwargs)), self.result)
        except Exception:  # Compiling again will show it, with its line.
            return False
        finally:
            active_builder.reset(token)


class Dependencies:
    def __init__(self) -> None:
        self._variables: dict[tuple[int, str], Dependency] = {}
        self._states: dict[tuple[Reader, int], Any] = {}
        self._functions: set[types.FunctionType] = set()
        self._operations: list[_Operation] = []
        self._ran: dict[int, types.CodeType] = {}
        self._fresh: dict[int, Any] = {}

    def variable(self, namespace: Any, name: str) -> Any:
        """The value of a variable in a dict or in a cell, or `MISSING`."""
        value = read(namespace, name)
        self._variables.setdefault((id(namespace), name), Dependency(namespace, name, value))
        return value

    def unwrap(self, value: Any) -> Any:
        """As `unwrap`, for a value that Python keeps."""
        if isinstance(value, constexpr):
            value = self.variable(vars(value), "value")
        if isinstance(value, list):
            self._states[MUTABLE[list], id(value)] = value
        return like(value, map(self.unwrap, value)) if isinstance(value, (tuple, list)) else value

    def attribute(self, owner: Any, name: str) -> Any:
        """The value of an attribute, or `MISSING`."""
        if type(owner) is types.ModuleType and name in vars(owner):
            return self.unwrap(self.variable(vars(owner), name))
        if isinstance(owner, Aggregate) and name in vars(owner):
            return vars(owner)[name]
        if is_constant_attribute(owner, name):
            return self.unwrap(getattr(owner, name, MISSING))
        return self._record(getattr, (owner, name, MISSING), {}, is_read=True)

    def apply(self, operation: Callable[..., Any], *operands: Any) -> Any:
        """The result of an operator, or of a conversion such as `bool`."""
        if is_constant(operands):
            return unwrap(operation(*operands))
        return self._record(operation, operands, {}, is_read=True)

    def iterate(self, items: Any) -> Any:
        return items if is_constant(items) else self.apply(_list_items, items)

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if not is_constant((function, *args, *kwargs.values())):
            return self._record(function, args, kwargs, is_read=False)
        result = unwrap(function(*args, **kwargs))
        if isinstance(result, Iterator):
            self._fresh[id(result)] = result
        return result

    def _note(self, frame: types.FrameType, event: str, argument: Any) -> None:
        if event == "call":
            self._ran[id(frame.f_code)] = frame.f_code

    def _record(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], is_read: bool
    ) -> Any:
        active, outer = builder(), sys.getprofile()
        steps, frame = active.steps, active.frames[-1]
        place = frame.locate(frame.node)
        if outer is None:  # A profiler keeps its hook, and any code is then taken to have run.
            sys.setprofile(self._note)
        try:
            result = unwrap(function(*args, **kwargs))
        finally:
            if outer is None:
                sys.setprofile(None)
        # A debugger's prompt calls no hook, and an iterator's code is yet to run.
        is_traced = outer in (None, self._note) and id(unwrap.__code__) in self._ran
        is_traced &= not isinstance(result, Iterator)
        self._operations.append(
            _Operation(
                function, args, kwargs, result, is_read, is_traced, active.steps != steps, place
            )
        )
        return result

    def _watch(self, operation: _Operation) -> None:
        reach = Reach(self._ran if operation.is_traced else None, self._fresh)
        if operation.function is getattr and operation.is_read:
            reach.search(operation.args[:1], operation.args[1:2])
        else:
            reach.search((operation.function, *operation.args, *operation.kwargs.values()), ())
        for namespace, name in reach.variables:
            self.variable(namespace, name)
        self._states |= {(reader, id(value)): value for reader, value in reach.states}
        self._functions.update(reach.functions)
        if id(operation.result) not in reach.seen:
            self._fresh[id(operation.result)] = operation.result

    def _settle(self, operation: _Operation, idle: Builder) -> Dependency | None:
        """Watch what an operation read, or else return the check that stands for that."""
        repeat = Dependency(operation.gives_same, "", idle)
        is_repeatable = operation.is_read and not operation.emits
        if is_repeatable and not tensors_in(tuple(operation.args)) and operation.gives_same(idle):
            return repeat
        try:
            self._watch(operation)
        except Unwatchable as unwatchable:
            if not operation.emits:
                return repeat
            (culprit,) = unwatchable.args
            name = getattr(culprit, "__qualname__", None) or type(culprit).__qualname__
            warnings.warn_explicit(
                f"this call emits code, and depends on `{name}`, which cannot be watched, so each "
                "launch reads the kernel again; take what it needs from a variable instead",
                RuntimeWarning,
                *operation.place[:2],
            )
            return Dependency(operator.not_, "", True)
        return None

    def collect(self, idle: Builder) -> list[Dependency]:
        """What a launch is to check. `idle` answers questions about the target while it does.

        What plain Python read is taken as it is now, so that filling a cache counts as no change.
        """
        distinct = {
            (
                id(each.function),
                *map(id, each.args),
                *each.kwargs,
                *map(id, each.kwargs.values()),
            ): each
            for each in self._operations
        }
        checks = [self._settle(operation, idle) for operation in distinct.values()]
        found = list(map(_watch_definition, self._functions))
        for namespace, name, value in self._variables.values():
            if value is not MISSING:
                found.append(Dependency(namespace, name, value))
            elif isinstance(namespace, dict):
                found.append(Dependency(namespace, name, namespace))
            else:
                found.append(Dependency(lambda cell: read(cell, "") is MISSING, name, namespace))
        if states := [(reader, x, (*reader(x),)) for (reader, _), x in self._states.items()]:
            found.append(Dependency(_have_same_state, "", states))
        return found + [check for check in checks if check]
