"""Compiles the kernels of many `warmup` calls at once."""

from __future__ import annotations

import contextlib
import contextvars
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tegula.runtime import _arrays

active_mode: contextvars.ContextVar[AsyncCompileMode | None] = contextvars.ContextVar(
    "active_mode", default=None
)


def in_callers_device(work: Callable[[], Any]) -> Callable[[], Any]:
    """For another thread, since torch's current device belongs to a thread."""
    if _arrays.current_torch_stream() is None:
        return work
    cuda = sys.modules["torch"].cuda
    ordinal = cuda.current_device()

    def work_there() -> Any:
        with cuda.device(ordinal):
            return work()

    return work_there


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    token = active_mode.set(None)
    try:
        yield
    finally:
        active_mode.reset(token)


class FutureKernel:
    """Reading any attribute of the compiled kernel waits for it."""

    def __init__(self, future: Any) -> None:
        self.future = future

    def result(self, ignore_errors: bool = False) -> Any:
        return None if ignore_errors and self.future.exception() else self.future.result()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.result(), name)


class AsyncCompileMode:
    """Inside it, `warmup` hands its work to `executor`'s threads. Leaving it waits for them."""

    def __init__(self, executor: Any, *, ignore_errors: bool = False) -> None:
        self.executor, self.ignore_errors = executor, ignore_errors
        self._kernels: list[FutureKernel] = []

    def submit(self, work: Callable[[], Any]) -> FutureKernel:
        self._kernels.append(FutureKernel(self.executor.submit(in_callers_device(work))))
        return self._kernels[-1]

    def __enter__(self) -> AsyncCompileMode:
        self._token = active_mode.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        active_mode.reset(self._token)
        kernels, self._kernels = self._kernels, []
        for kernel in kernels:
            kernel.result(self.ignore_errors)
