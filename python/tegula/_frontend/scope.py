"""Resolves attributes, and the names that a function does not bind itself."""

from __future__ import annotations

import builtins
import os
import types
from typing import Any

from tegula._frontend.constants import IMMUTABLE, MISSING
from tegula._frontend.dependencies import Dependencies
from tegula._frontend.function import KernelFunction
from tegula._frontend.reach import find_namespace
from tegula.errors import CompilationError
from tegula.language._constexpr import constexpr
from tegula.language._tensor import Composite, tensor
from tegula.language._tuples import type_of

_ALLOW_ANY_GLOBAL = "TRITON_ALLOW_NON_CONSTEXPR_GLOBALS"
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
    elif not (_is_allowed(value) or os.environ.get(_ALLOW_ANY_GLOBAL, "0") != "0"):
        raise CompilationError(
            f"a kernel cannot read the global `{name}`, which is a {type(value).__name__}",
            help=f"pass it as an argument, or define it as `{name} = tl.constexpr(...)`",
        )
    return dependencies.unwrap(value)


def find_attribute(dependencies: Dependencies, owner: Any, name: str) -> Any:
    """Its value, or `MISSING`. Constants and tuples have some attributes only in a kernel."""
    if (value := dependencies.attribute(owner, name)) is not MISSING:
        return value
    if isinstance(owner, (tensor, Composite, types.ModuleType)):
        return MISSING
    if name == "type":
        return type_of(owner)
    if name == ("values" if isinstance(owner, tuple) else "value"):
        return owner
    return MISSING
