"""Arguments that are computed from the others at each launch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tegula.runtime._pickling import Picklable
from tegula.runtime.kernel import KernelInterface, name_arguments


class Heuristics(Picklable, KernelInterface[Any]):
    """A kernel under `@tegula.heuristics`."""

    def __init__(
        self, fn: Any, arg_names: list[str], values: Mapping[str, Callable[..., Any]]
    ) -> None:
        self.fn = fn
        self.arg_names = arg_names
        self.values = values

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        named = dict(name_arguments(self, args), grid=grid, warmup=warmup) | kwargs
        for name, compute in self.values.items():
            named[name] = kwargs[name] = compute(named)
        if warmup:
            return self.fn.warmup(*args, grid=grid, **kwargs)
        return self.fn[grid](*args, **kwargs)
