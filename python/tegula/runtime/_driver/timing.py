"""Times work on the GPU. `tegula.testing` exports these functions."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tegula import _native

_FLUSH_BYTES = 256 << 20  # More than any chip's L2.
_PROBES = 3
_MAX_REPEATS = 100_000


def _quantile(ordered: Sequence[float], fraction: float) -> float:
    if not 0 <= fraction <= 1:
        raise ValueError(f"a quantile lies between 0 and 1, got {fraction}")
    position = fraction * (len(ordered) - 1)
    low, high = ordered[math.floor(position)], ordered[math.ceil(position)]
    return low + (high - low) * (position % 1)


_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": lambda times: sum(times) / len(times),
    "median": lambda times: _quantile(sorted(times), 0.5),
    "all": list,
}


def _summarizer(quantiles: Sequence[float] | None, mode: str) -> Callable[[list[float]], Any]:
    if mode not in _SUMMARIES:
        raise ValueError(f"return_mode is one of {', '.join(_SUMMARIES)}, got {mode!r}")
    if quantiles is None:
        return _SUMMARIES[mode]

    def summarize(times: list[float]) -> Any:
        values = [_quantile(sorted(times), fraction) for fraction in quantiles]
        return values[0] if len(values) == 1 else values

    return summarize


def summarize_statistics(
    times: list[float], quantiles: Sequence[float] | None, return_mode: str
) -> Any:
    return _summarizer(quantiles, return_mode)(times)


def make_flush(device: Any) -> Any:
    """A tensor that pushes all else out of the L2 cache when it is written."""
    torch = sys.modules["torch"]
    return torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device=device)


def _repeats(budget: float, each: float) -> int:
    return min(max(int(budget / max(each, 1e-6)), 1), _MAX_REPEATS)


def _clear_gradients(tensors: Iterable[Any] | None) -> None:
    for tensor in tensors or ():
        tensor.grad = None


def _time_with_events(fn: Callable[[], Any], prepare: Callable[[], Any], count: int) -> list[float]:
    cuda = sys.modules["torch"].cuda
    pairs = [(cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)) for _ in range(count)]
    for start, end in pairs:
        prepare()
        start.record()
        fn()
        end.record()
    cuda.synchronize()
    return [start.elapsed_time(end) for start, end in pairs]


def _time_with_clock(fn: Callable[[], Any], prepare: Callable[[], Any], count: int) -> list[float]:
    times = []
    for _ in range(count):
        prepare()
        start = time.perf_counter()
        fn()
        _native.synchronize()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Return the milliseconds that `fn` takes: their `quantiles`, or else their `return_mode`.

    It runs for about `warmup` ms untimed, then for about `rep` ms. If torch is using a GPU, this
    is the GPU's time with a cold L2 cache. Otherwise it is the time on the clock.
    """
    summarize = _summarizer(quantiles, return_mode)
    fn()
    torch = sys.modules.get("torch")
    flush, measure = None, _time_with_clock
    if torch is not None and torch.cuda.is_initialized():
        flush = make_flush("cuda")
        measure = _time_with_events

    def prepare() -> None:
        _clear_gradients(grad_to_none)
        if flush is not None:
            flush.zero_()

    measure(lambda: None, prepare, 1)
    start = time.perf_counter()
    measure(fn, prepare, _PROBES)
    each = (time.perf_counter() - start) * 1e3 / _PROBES
    for _ in range(_repeats(warmup, each)):
        fn()
    return summarize(measure(fn, prepare, max(_repeats(rep, each), _PROBES)))


def do_bench_cudagraph(
    fn: Callable[[], Any],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench`, but replays about `rep` ms of calls as a CUDA graph, with a warm cache."""
    import torch

    summarize = _summarizer(quantiles, return_mode)
    # A simulated GPU is available, and has no graphs.
    if not torch.cuda.is_available() or not hasattr(torch.cuda.CUDAGraph, "replay"):
        return do_bench(fn, 0, rep, grad_to_none, quantiles, return_mode)
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call,unused-ignore]
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        fn()
        count = _repeats(rep, min(_time_with_events(fn, lambda: None, _PROBES)))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(count):
                _clear_gradients(grad_to_none)
                fn()
        return summarize([ms / count for ms in _time_with_events(graph.replay, lambda: None, 10)])
