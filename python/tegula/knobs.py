"""Hooks that watch kernels being compiled, loaded and launched, under Triton's names."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tegula import _native

__all__ = ["CompileTimes", "HookChain", "compilation", "runtime"]

_Hook = Callable[..., Any]


class HookChain:
    """Calls its hooks in the order in which they were added, or with `reversed` the opposite."""

    def __init__(self, reversed: bool = False) -> None:
        self.calls: list[_Hook] = []
        self.reversed = reversed

    def add(self, func: _Hook) -> None:
        if func not in self.calls:
            self.calls.append(func)
        _tell_dispatchers()

    def remove(self, func: _Hook) -> None:
        if func in self.calls:
            self.calls.remove(func)
        _tell_dispatchers()

    def __bool__(self) -> bool:
        return bool(self.calls)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for call in self.calls[:: -1 if self.reversed else 1]:
            call(*args, **kwargs)


class LazyDict:
    """What a launch's hooks get. The kernel's `launch_metadata` runs only if one calls `get`."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.extras: list[tuple[_Hook, tuple[Any, ...]]] = []

    def add(self, func: _Hook, args: tuple[Any, ...]) -> None:
        self.extras.append((func, args))

    def get(self) -> dict[str, Any]:
        while self.extras:
            func, args = self.extras.pop(0)
            self.data = self.data | func(*args)
        return self.data


class JitFunctionInfo(NamedTuple):
    module: str
    name: str
    jit_function: Any


class CompileTimes(NamedTuple):
    """In microseconds."""

    ir_initialization: int
    lowering_stages: list[tuple[str, int]]
    store_results: int

    @property
    def total_lowering(self) -> int:
        return sum(time for _, time in self.lowering_stages)

    @property
    def total(self) -> int:
        return self.ir_initialization + self.total_lowering + self.store_results


class _Knobs:
    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        _tell_dispatchers()

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Undo afterwards what is assigned meanwhile."""
        before = dict(vars(self))
        try:
            yield
        finally:
            self.__dict__ = before


class _Runtime(_Knobs):
    interpret = False
    launch_enter_hook: Any = HookChain()
    launch_exit_hook: Any = HookChain(reversed=True)
    kernel_load_start_hook: Any = HookChain()
    kernel_load_end_hook: Any = HookChain(reversed=True)
    jit_cache_hook: _Hook | None = None
    jit_post_compile_hook: _Hook | None = None


class _Compilation(_Knobs):
    listener: _Hook | None = None


runtime, compilation = _Runtime(), _Compilation()


def _tell_dispatchers() -> None:
    _native.watch(
        bool(runtime.launch_enter_hook or runtime.launch_exit_hook),
        bool(runtime.kernel_load_start_hook or runtime.kernel_load_end_hook),
    )
