"""Lets the model see a launch while its arrays are at hand."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tegula._predict import Launch, Model, Prediction
from tegula.runtime import compiled
from tegula.runtime._launch.executors import Executor


class _Request(NamedTuple):
    always_assembles: bool
    found: list[Prediction]


_request: contextvars.ContextVar[_Request | None] = contextvars.ContextVar("request", default=None)


def predict(warm_up: Callable[[], Any], always_assembles: bool) -> tuple[Any, Prediction | None]:
    """What `warm_up` returns, and the prediction for the last kernel that it asks for."""
    request = _Request(always_assembles, [])
    token = _request.set(request)
    try:
        return warm_up(), request.found[-1] if request.found else None
    finally:
        _request.reset(token)


def observe(kernel: compiled.CompiledKernel, executor: Executor) -> None:
    launch, old = Launch(executor.values, executor.own_multiprocessors, {}), kernel._last_launch
    if request := _request.get():
        assembles = request.always_assembles or bool(executor.goal.chip)
        request.found.append(Model(kernel, launch, executor.read, assembles).predict())
    elif compiled.recording:
        # A script is explained by the largest launch of each kernel.
        if old and math.prod(old.values.grid) >= math.prod(executor.values.grid):
            return
        Model(kernel, launch, executor.read, assembles=False)
    kernel._last_launch = launch
