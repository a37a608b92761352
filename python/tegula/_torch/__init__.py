"""Lets torch's tracing take Tegula's kernels. Nothing here imports torch until the program has."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


class _Watcher:
    def __init__(self, name: str, adapt: Callable[[Any], None]) -> None:
        self._name, self._adapt = name, adapt

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_adapt(module: types.ModuleType) -> None:
            execute(module)
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
            self._adapt(module)

        loader.exec_module = execute_and_adapt
        return spec


def when_imported(name: str, adapt: Callable[[Any], None]) -> None:
    if name in sys.modules:
        adapt(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, adapt))


def _wrap_triton(triton_kernel: Any, /) -> Any:
    # This runs with the globals of torch's module.
    from tegula._torch import wrapping

    return wrapping.wrap(triton_kernel)


def _adapt_library(module: Any) -> None:
    """torch has no way to register another kind of kernel, and programs may hold its function
    already. So that function gets other code, and a copy keeps serving Triton's kernels."""
    function = getattr(module, "wrap_triton", None)
    if function and not hasattr(function, "for_triton"):
        function.for_triton = types.FunctionType(function.__code__, function.__globals__)
        function.__code__ = _wrap_triton.__code__


def adapt_wrap_triton() -> None:
    when_imported("torch._library.triton", _adapt_library)
