"""Kernels pickle by reference, as functions do, and are copied by value."""

from __future__ import annotations

import copy
import importlib
import sys
from collections.abc import Iterator
from typing import Any

_MAX_DECORATORS = 16


def unwrap(kernel: Any) -> Iterator[Any]:
    """From a decorated kernel to the Python function inside it."""
    for _ in range(_MAX_DECORATORS):
        yield kernel
        if not hasattr(kernel, "fn"):
            return
        kernel = kernel.fn


def look_up(module: Any, qualname: str) -> list[Any]:
    for name in qualname.split("."):
        module = getattr(module, name, None)
    return list(unwrap(module))


def _find(module: str, qualname: str, depth: int) -> Any:
    chain = look_up(importlib.import_module(module), qualname)
    if depth >= len(chain) - 1:
        raise AttributeError(f"the module {module} has no kernel `{qualname}`")
    return chain[depth]


class Picklable:
    """A kernel that its module's name does not lead to is pickled by its parts."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        *_, function = unwrap(self)
        # Inductor removes the function, and means the rest to be pickled.
        if qualname := getattr(function, "__qualname__", None):
            chain = look_up(sys.modules.get(function.__module__), qualname)
            for depth, kernel in enumerate(chain):
                if kernel is self:
                    return _find, (function.__module__, qualname, depth)
        return super().__reduce_ex__(protocol)

    def __copy__(self) -> Any:
        other = object.__new__(type(self))
        vars(other).update(self.__getstate__())
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        other = memo[id(self)] = object.__new__(type(self))
        vars(other).update(copy.deepcopy(self.__getstate__(), memo))
        return other
