"""Resolves the names that a function does not bind itself."""

from __future__ import annotations

import builtins
import types
from typing import Any

from tegula._frontend.dependencies import IMMUTABLE, MISSING, Dependencies, find_namespace, read
from tegula._frontend.function import KernelFunction
from tegula.errors import CompilationError
from tegula.language._constexpr import constexpr, unwrap


def _cannot_change(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_cannot_change, value))
    return callable(value) or isinstance(value, (*IMMUTABLE, constexpr, KernelFunction))


def look_up(function: KernelFunction, name: str, dependencies: Dependencies) -> Any:
    namespace = find_namespace(function._defined, name)
    value = read(namespace, name)
    if value is MISSING:
        if hasattr(builtins, name):
            return getattr(builtins, name)
        raise CompilationError(f"`{name}` is not defined")
    if isinstance(value, types.ModuleType):
        return value
    if not _cannot_change(value):
        raise CompilationError(
            f"a kernel cannot read the global `{name}`, which is a {type(value).__name__}",
            help=f"pass it as an argument, or define it as `{name} = tl.constexpr(...)`",
        )
    dependencies.add_variable(namespace, name)
    return unwrap(value)
