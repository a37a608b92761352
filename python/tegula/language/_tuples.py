"""`tl.tuple` and its type. The tuples of a kernel are Python's own."""

from __future__ import annotations

import builtins
import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tegula.language._constexpr import constexpr_type
from tegula.language._tensor import Composite, tensor
from tegula.language._unprovided import TritonType


class tuple_type(TritonType):
    """The types of a tuple's items, and their names if they have any."""

    def __init__(self, types: Iterable[Any], fields: Sequence[str] | None = None) -> None:
        self.types = list(types)
        self.fields = None if fields is None else list(fields)

    @property
    def name(self) -> str:
        labels = [f"{field}:" for field in self.fields] if self.fields else [""] * len(self.types)
        return f"[{','.join(map('{}{}'.format, labels, self.types))}]"

    def __getitem__(self, index: int) -> Any:
        return self.types[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.types)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple_type) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return self.name


def type_of(value: Any) -> Any:
    """What `value.type` means in a kernel."""
    if isinstance(value, builtins.tuple):
        return tuple_type(map(type_of, value), getattr(value, "_fields", None))
    return value.type if isinstance(value, (tensor, Composite)) else constexpr_type(value)  # type: ignore[union-attr]


if TYPE_CHECKING:
    from builtins import tuple as tuple
else:

    class _AnyTuple(type):
        def __instancecheck__(cls, instance):
            return isinstance(instance, builtins.tuple)

    class tuple(builtins.tuple, metaclass=_AnyTuple):
        """Makes a tuple, which has the field names of `type` if that has any."""

        def __new__(cls, args=(), type=None):
            fields = getattr(type, "fields", None)
            return (
                collections.namedtuple("tuple", fields)(*args) if fields else builtins.tuple(args)
            )
