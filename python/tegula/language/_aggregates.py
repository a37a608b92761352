"""Classes whose instances hold tiles and constants, and pass through calls, branches and loops."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from tegula.language._builder import builtin
from tegula.language._constexpr import ConstexprFunction, constexpr, unwrap
from tegula.language._protocol import call_builtin
from tegula.language._tensor import Composite, as_tensor, parts, tensor
from tegula.language._tuples import tuple_type, type_of

_T = TypeVar("_T")


class Aggregate(Composite):
    """The base of such classes. An instance's `__dict__` has its fields, without their marks."""

    __slots__ = ("_is_open",)
    __triton_aggregate__ = True
    _annotations: ClassVar[dict[str, Any]]
    _defaults: ClassVar[dict[str, Any]]
    _construct: ClassVar[Any]

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        cls = type(self)
        object.__setattr__(self, "_is_open", True)
        if isinstance(cls._construct, ConstexprFunction):
            cls._construct(self, *args, **kwargs)
        else:
            call_builtin(cls._construct, self, *args, **kwargs)
        object.__delattr__(self, "_is_open")
        for name in cls._annotations:  # Control flow pairs the fields by their order.
            if name not in vars(self):
                raise TypeError(f"`{cls.__name__}` needs a value for its field `{name}`")
            vars(self)[name] = vars(self).pop(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._annotations:
            raise AttributeError(f"`{type(self).__name__}` has no field `{name}`")
        if not hasattr(self, "_is_open"):
            raise AttributeError(
                f"`{type(self).__name__}` does not change; make a new one with tl.aggregate_replace"
            )
        annotation = self._annotations[name]
        is_tensor = annotation is tensor or str(annotation).rpartition(".")[2] == "tensor"
        vars(self)[name] = as_tensor(unwrap(value)) if is_tensor else unwrap(value)

    @property
    def type(self) -> tuple_type:
        return tuple_type(list(map(type_of, vars(self).values())), list(vars(self)))


class _Field:
    """Plain Python sees a constant field as a `constexpr`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        if self._name not in vars(instance):
            raise AttributeError(f"the field `{self._name}` has no value yet")
        value = vars(instance)[self._name]
        return value if isinstance(value, tensor) or parts(value) is not None else constexpr(value)

    def __set__(self, instance: Any, value: Any) -> None:
        Aggregate.__setattr__(instance, self._name, value)


class _Method:
    """Binds a jit function to an instance, as Python binds its own functions."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self._function if instance is None else types.MethodType(self._function, instance)


def _set_fields(self: Aggregate, /, *args: Any, **kwargs: Any) -> None:
    given = dict(zip(self._annotations, args, strict=False))
    if len(given) < len(args) or given.keys() & kwargs:
        fields = ", ".join(self._annotations)
        raise TypeError(f"`{type(self).__name__}` takes one value for each of {fields}")
    for name, value in (self._defaults | given | kwargs).items():
        setattr(self, name, value)


if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**options):
        return lambda decorator: decorator


@dataclass_transform(eq_default=False)
def aggregate(cls: type[_T]) -> type[_T]:
    """Make a class a value of kernels. Its annotations are its fields, which do not change.

    Its methods and operators may be jit functions. Without an `__init__`, it takes its fields in order.
    """
    import inspect  # Slow to import.

    own = inspect.get_annotations(cls)
    defaults = {name: vars(cls)[name] for name in own if name in vars(cls)}
    members = {name: _Method(x) for name, x in vars(cls).items() if hasattr(x, "_bind")}
    members |= {name: _Field(name) for name in own}  # type: ignore[misc]
    namespace = {
        "_annotations": getattr(cls, "_annotations", {}) | own,
        "_defaults": getattr(cls, "_defaults", {}) | defaults,
        "_construct": staticmethod(vars(cls).get("__init__", _set_fields)),
        "__init__": Aggregate.__init__,
        **{name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__")},
    }
    bases = (cls,) if issubclass(cls, Aggregate) else (cls, Aggregate)
    return type(cls.__name__, bases, members | namespace)


@builtin
def aggregate_replace(instance: _T, **changes: Any) -> _T:
    """Return an aggregate that is made from the fields of `instance`, with some of them changed."""
    if not isinstance(instance, Aggregate):
        raise TypeError(f"tl.aggregate_replace takes an aggregate, got {instance!r}")
    return type(instance)(**vars(instance) | changes)
