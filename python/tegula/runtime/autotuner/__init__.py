"""`@tegula.autotune` and `@tegula.heuristics`: they fill in some arguments of each launch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tegula.runtime.autotuner._config import Config
from tegula.runtime.autotuner._heuristics import Heuristics
from tegula.runtime.autotuner._tuner import Autotuner

__all__ = ["Autotuner", "Config", "Heuristics", "autotune", "heuristics"]

_Hook = Callable[..., Any]


def _check_is_kernel(fn: Any, decorator: str) -> None:
    if not hasattr(fn, "arg_names"):
        raise TypeError(f"@tegula.{decorator} goes above @tegula.jit, but was given {fn!r}")


def autotune(
    configs: Iterable[Config] | None,
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: _Hook | None = None,
    post_hook: _Hook | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: _Hook | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Launch with the fastest of `configs`.

    They are timed again whenever an argument named in `key`, or the type of an array, takes a new
    value. Timing runs the kernel many times: the arrays in `reset_to_zero` are cleared before each
    trial, and those in `restore_value` are put back after it. With host arrays nothing is timed,
    and the configuration with the best prediction is taken.
    """

    def decorate(fn: Any) -> Autotuner:
        _check_is_kernel(fn, "autotune")
        return Autotuner(
            fn,
            fn.arg_names,
            configs,
            key,
            reset_to_zero,
            restore_value,
            pre_hook,
            post_hook,
            prune_configs_by,
            warmup,
            rep,
            use_cuda_graph,
            do_bench,
            cache_results,
        )

    return decorate


def heuristics(values: Mapping[str, _Hook]) -> Callable[[Any], Heuristics]:
    """Compute the named arguments at each launch, in order, from a dictionary of the others."""

    def decorate(fn: Any) -> Heuristics:
        _check_is_kernel(fn, "heuristics")
        return Heuristics(fn, fn.arg_names, values)

    return decorate
