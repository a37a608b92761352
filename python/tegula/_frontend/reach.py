"""Finds all the state that a call of plain Python can have read.

Python code gets at a value only through its arguments, its variables, the attributes that it
names, and the items of containers. So the search starts from the callee and the arguments, and
takes those steps for each function that ran. Where it meets native code that may keep state of its
own, such as a file or a clock, it gives up.
"""

from __future__ import annotations

import builtins
import collections
import functools
import gc
import itertools
import sys
import types
from collections.abc import Callable, Container, Iterable
from typing import Any, Generic, NamedTuple

from tegula._frontend.constants import (
    MISSING,
    is_constant,
    is_native,
    is_own,
    is_special,
    is_value_class,
)
from tegula._frontend.function import KernelFunction
from tegula.language._aggregates import Aggregate
from tegula.language._constexpr import ConstexprFunction, constexpr

Reader = Callable[[Any], Iterable[Any]]

_MAX_OBJECTS = 2000


def _dict_state(value: dict[Any, Any]) -> tuple[Any, ...]:
    return *dict.keys(value), *dict.values(value)


def _class_state(cls: type) -> tuple[Any, ...]:
    return cls.__name__, *cls.__mro__, *vars(cls)


def _instance_state(value: Any) -> tuple[Any, ...]:
    return type(value), object.__getattribute__(value, "__dict__")


def _slot_state(slot: Any, value: Any) -> tuple[Any, ...]:
    try:
        return (slot.__get__(value),)
    except AttributeError:
        return ()


# The native classes whose whole state can be read: those where it may change, and the others.
MUTABLE: dict[type, Reader] = {
    list: list.__iter__,
    set: set.__iter__,
    dict: _dict_state,
    collections.deque: collections.deque.__iter__,
    collections.OrderedDict: collections.OrderedDict.keys,
    collections.defaultdict: lambda x: (x.default_factory,),
}
_FROZEN: dict[Any, Reader] = {
    tuple: tuple.__iter__,
    frozenset: frozenset.__iter__,
    types.MappingProxyType: gc.get_referents,
    types.SimpleNamespace: lambda x: (vars(x),),
    types.MethodType: lambda x: (x.__func__, x.__self__),
    functools.partial: lambda x: (x.func, x.args, x.keywords),
    property: lambda x: (x.fget, x.fset),
    **dict.fromkeys((staticmethod, classmethod), lambda x: (x.__func__,)),
    **dict.fromkeys((object, Generic, types.ModuleType), lambda x: ()),
}
# What stands for native code in a class. The instance that it acts on is judged by itself.
_DESCRIPTORS = (
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    type(vars(collections.namedtuple("Named", "field"))["field"]),
)
# Code that uses one of these reads attributes that it does not name.
_REFLECTION = frozenset(
    "__dict__ __getattribute__ __getstate__ __reduce__ __reduce_ex__ attrgetter dir format "
    "format_map getattr hasattr methodcaller vars".split()
)
# And these lead into the interpreter.
_INTERNALS = frozenset(
    "__annotations__ __closure__ __code__ __defaults__ __doc__ __globals__ __kwdefaults__ "
    "__subclasses__ __traceback__ gi_frame".split()
)


class Unwatchable(Exception):
    """Its argument has state that cannot be seen."""


def find_namespace(fn: Callable[..., Any], name: str) -> Any:
    """The cell or the dict in which a function finds a name that it does not bind."""
    cells = dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))
    return cells.get(name, fn.__globals__)


def read(namespace: Any, name: str) -> Any:
    if isinstance(namespace, dict):
        return dict.get(namespace, name, MISSING)
    try:
        return namespace.cell_contents
    except ValueError:
        return MISSING


class _Mentions(NamedTuple):
    variables: set[str]
    attributes: set[str]
    modules: set[str]  # A relative import has its leading dots.


@functools.lru_cache(maxsize=1024)
def _find_mentions(code: types.CodeType) -> _Mentions:
    import dis  # Slow to import, and most kernels call no plain Python.

    found = _Mentions(set(), set(), set())
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for i, step in enumerate(steps):
        if step.opname == "MATCH_CLASS":
            found.attributes.add("getattr")
        elif step.opcode not in dis.hasname or step.opname.startswith(("STORE", "DELETE")):
            continue
        elif step.opname == "IMPORT_NAME":
            found.modules.add("." * steps[i - 2].argval + step.argval)
        elif "GLOBAL" in step.opname or step.opname == "LOAD_NAME":
            found.variables.add(step.argval)
        else:
            found.attributes.add(step.argval)
    return found


class Reach:
    """One search.

    `ran` has the ids of the code that ran, or is None if any may have. `fresh` has those of the
    objects that were made while compiling, from nothing but what is watched.
    """

    def __init__(self, ran: Container[int] | None, fresh: Container[int]) -> None:
        self.variables: list[tuple[Any, str]] = []  # Each is in a dict or in a cell.
        self.states: list[tuple[Reader, Any]] = []
        self.functions: list[types.FunctionType] = []
        self.seen: dict[int, Any] = {}
        self._ran = ran
        self._fresh = fresh
        self._pending: list[Any] = []
        # Any of these names may have been looked up in any of these objects' namespaces.
        self._attributes: set[str] = set()
        self._namespaces: list[dict[str, Any]] = []

    def search(self, roots: Iterable[Any], attributes: Iterable[str]) -> None:
        self._pending += roots
        self._add_attributes(attributes)
        while self._pending:
            value = self._pending.pop()
            if id(value) not in self.seen and not self._leads_nowhere(value):
                self.seen[id(value)] = value
                if len(self.seen) > _MAX_OBJECTS:
                    raise Unwatchable(value)
                self._visit(value)

    def _leads_nowhere(self, value: Any) -> bool:
        cls: type = type(value)
        if cls in _DESCRIPTORS or value is MISSING or value is sys.stdout or value is sys.stderr:
            return True
        kind = value if issubclass(cls, type) else cls
        if not (is_native(kind) or is_own(kind.__module__)) or issubclass(cls, tuple):
            return False
        if cls in (dict, types.MethodType) or not is_constant(value):
            return False
        if cls in (type, types.BuiltinFunctionType):
            self._add_attributes({value.__name__} & _REFLECTION)
        return True

    def _has_run(self, code: types.CodeType) -> bool:
        return self._ran is None or id(code) in self._ran

    def _add_variable(self, namespace: Any, name: str) -> Any:
        self.variables.append((namespace, name))
        self._pending.append(value := read(namespace, name))
        return value

    def _add_state(self, reader: Reader, value: Any) -> None:
        self.states.append((reader, value))
        self._pending += reader(value)

    def _add_attributes(self, names: Iterable[str]) -> None:
        if new := set(names) - self._attributes:
            self._attributes |= new
            for namespace in self._namespaces:
                self._look_up(namespace, new)

    def _add_namespace(self, namespace: dict[str, Any]) -> None:
        self._namespaces.append(namespace)
        self._look_up(namespace, self._attributes)

    def _look_up(self, namespace: dict[str, Any], names: set[str]) -> None:
        if not names.isdisjoint(_REFLECTION):
            self.states.append((_dict_state, namespace))
            self._pending += (value for name, value in namespace.items() if not is_special(name))
        for name in names:
            self._add_variable(namespace, name)

    def _visit(self, value: Any) -> None:
        cls: type = type(value)
        if cls is types.FunctionType:
            self._visit_function(value)
        elif issubclass(cls, type):
            self._visit_class(value)
        elif cls in (types.BuiltinFunctionType, types.MethodWrapperType):
            if isinstance(value.__self__, (types.ModuleType, types.NoneType)):
                raise Unwatchable(value)
            self._pending.append(value.__self__)
        elif cls is constexpr:
            self._add_variable(vars(value), "value")
        elif issubclass(cls, ConstexprFunction):
            self._add_variable(vars(value), "fn")
            self._add_namespace(vars(value))
        elif issubclass(cls, Aggregate):  # It does not change.
            self._pending += (cls, *vars(value).values())
        elif issubclass(cls, KernelFunction):  # The front end watches what its body reads.
            self._add_namespace(vars(value))
        else:
            self._visit_instance(value, cls)

    def _visit_instance(self, value: Any, cls: type) -> None:
        for base in cls.__mro__:
            if base in MUTABLE:
                self._add_state(MUTABLE[base], value)
            elif base in _FROZEN:
                self._pending += _FROZEN[base](value)
            elif not is_native(base):
                self._pending.append(base)
                for slot in vars(base).values():
                    if type(slot) is types.MemberDescriptorType:
                        self._add_state(functools.partial(_slot_state, slot), value)
            elif not is_value_class(base) and id(value) not in self._fresh:
                raise Unwatchable(value)
        if cls.__dictoffset__:
            self._add_namespace(object.__getattribute__(value, "__dict__"))
            if not is_native(cls):
                self.states.append((_instance_state, value))
        if issubclass(cls, types.ModuleType) and "__getattr__" in vars(value):
            self._add_variable(vars(value), "__getattr__")

    def _visit_class(self, cls: type) -> None:
        if is_native(cls):
            raise Unwatchable(cls)
        (namespace,) = gc.get_referents(
            vars(cls)
        )  # The dict itself, which a launch reads natively.
        self.states.append((_class_state, cls))
        self._add_namespace(namespace)
        self._pending += (type(cls), *cls.__bases__)
        # Python calls special methods without their being named.
        for name, method in list(namespace.items()):
            if not is_special(name) or type(method) in _DESCRIPTORS:
                continue
            if type(method) is types.FunctionType:
                if self._has_run(method.__code__):
                    self._add_attributes([name])
            elif callable(method) or hasattr(method, "__get__"):
                self._add_attributes([name])

    def _visit_function(self, function: types.FunctionType) -> None:
        if is_own(function.__globals__.get("__name__")):
            self._pending.append(vars(function)["__wrapped__"])
            return
        self._add_namespace(vars(function))
        if self._has_run(function.__code__):
            self.functions.append(function)
            self._pending += (function.__defaults__, function.__kwdefaults__)
            for name in function.__code__.co_freevars:
                self._add_variable(find_namespace(function, name), name)
            self._visit_code(function.__code__, function.__globals__)

    def _visit_code(self, code: types.CodeType, variables: dict[str, Any]) -> None:
        mentions = _find_mentions(code)
        if not mentions.attributes.isdisjoint(_INTERNALS):
            raise Unwatchable(code)
        self._add_attributes(mentions.attributes)
        for name in mentions.variables:
            if self._add_variable(variables, name) is MISSING:
                self._add_variable(vars(builtins), name)
        for module in mentions.modules:
            for name in itertools.accumulate(module.split("."), "{}.{}".format):
                if self._add_variable(sys.modules, name) is MISSING:
                    raise Unwatchable(code)
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType) and self._has_run(inner):
                self._visit_code(inner, variables)
