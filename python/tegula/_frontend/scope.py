"""Resolves the names that a function does not bind itself."""

from __future__ import annotations

import builtins
import types
from typing import Any

from tegula._frontend.constants import IMMUTABLE, MISSING
from tegula._frontend.dependencies import Dependencies
from tegula._frontend.function import KernelFunction
from tegula._frontend.reach import find_namespace
from tegula.errors import CompilationError
from tegula.language._constexpr import constexpr

_STANDARD_BUILTINS = dict(vars(builtins))


def _is_allowed(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_allowed, value))
    kinds = (*IMMUTABLE, constexpr, KernelFunction, types.ModuleType)
    return callable(value) or isinstance(value, kinds)


def look_up(function: KernelFunction, name: str, dependencies: Dependencies) -> Any:
    value = dependencies.variable(find_namespace(function._defined, name), name)
    if value is MISSING:
        value = getattr(builtins, name, MISSING)
        if value is MISSING:
            raise CompilationError(f"`{name}` is not defined")
        if not (callable(value) and value is _STANDARD_BUILTINS.get(name)):
            dependencies.variable(vars(builtins), name)
    elif not _is_allowed(value):
        raise CompilationError(
            f"a kernel cannot read the global `{name}`, which is a {type(value).__name__}",
            help=f"pass it as an argument, or define it as `{name} = tl.constexpr(...)`",
        )
    return dependencies.unwrap(value)
