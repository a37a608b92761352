"""Hooks that watch kernels, and some of the variables as attributes, under Triton's names."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tegula import _native

__all__ = ["CompileTimes", "HookChain", "autotuning", "compilation", "nvidia", "runtime"]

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


class _Variable:
    """Reads the first of these variables that is set, and writes the first of all."""

    def __init__(self, *names: str, default: bool | None = False) -> None:
        self.names, self._default = names, default

    def __get__(self, knobs: object, owner: type) -> Any:
        text = next(filter(None, map(os.environ.get, self.names)), None)
        if text is None or self._default is None:
            return text or self._default
        return text.lower() not in ("0", "false", "off", "no")

    def __set__(self, knobs: object, value: Any) -> None:
        if value is None:
            os.environ.pop(self.names[0], None)
        else:
            os.environ[self.names[0]] = str(int(value) if isinstance(value, bool) else value)


class _Fixed:
    """What Triton lets a program change, and Tegula does not."""

    def __init__(self, value: Any, feature: str) -> None:
        self._value, self._feature = value, feature

    def __get__(self, knobs: object, owner: type) -> Any:
        return self._value

    def __set__(self, knobs: object, value: Any) -> None:
        if value and value != self._value:
            raise ValueError(f"Tegula does not provide {self._feature}")


class _Knobs:
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Tegula does not provide the knob `{name}`, which would do nothing")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(type(self)):
            self.__getattr__(name)
        super().__setattr__(name, value)
        _tell_dispatchers()

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Undo afterwards what is assigned meanwhile."""
        variables = [x for x in vars(type(self)).values() if isinstance(x, _Variable)]
        own, texts = dict(vars(self)), [os.environ.get(x.names[0]) for x in variables]
        try:
            yield
        finally:
            for variable, text in zip(variables, texts, strict=True):
                variable.__set__(self, text)
            vars(self).clear()
            vars(self).update(own)
            _tell_dispatchers()


class _Runtime(_Knobs):
    debug = _Variable("TEGULA_DEBUG", "TRITON_DEBUG")
    interpret = _Fixed(False, "an interpreter; host arrays run in its simulator")
    add_stages_inspection_hook = _Fixed(None, "a way to change its stages; see TEGULA_DUMP_DIR")
    launch_enter_hook: Any = HookChain()
    launch_exit_hook: Any = HookChain(reversed=True)
    kernel_load_start_hook: Any = HookChain()
    kernel_load_end_hook: Any = HookChain(reversed=True)
    jit_cache_hook: _Hook | None = None
    jit_post_compile_hook: _Hook | None = None


class _Compilation(_Knobs):
    always_compile = _Variable("TEGULA_ALWAYS_COMPILE", "TRITON_ALWAYS_COMPILE")
    allow_non_constexpr_globals = _Variable("TRITON_ALLOW_NON_CONSTEXPR_GLOBALS")
    instrumentation_mode = _Fixed("", "instrumentation; its simulator checks kernels")
    listener: _Hook | None = None


class _Autotuning(_Knobs):
    cache = _Variable("TEGULA_CACHE_AUTOTUNING", "TRITON_CACHE_AUTOTUNING", default=True)
    print = _Variable("TEGULA_PRINT_AUTOTUNING", "TRITON_PRINT_AUTOTUNING")


class _Nvidia(_Knobs):
    libdevice_path = _Variable("TEGULA_LIBDEVICE", default=None)


runtime, compilation, autotuning = _Runtime(), _Compilation(), _Autotuning()
nvidia = _Nvidia()


def _tell_dispatchers() -> None:
    _native.watch(
        bool(runtime.launch_enter_hook or runtime.launch_exit_hook),
        bool(runtime.kernel_load_start_hook or runtime.kernel_load_end_hook),
    )
