"""Times kernels by the GPU's own trace of them, with a cold L2 cache."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

# The microseconds of each launch that one call made, by the kernel's name.
Launches = dict[str, list[float]]
NAME_LENGTH = 300
_SAMPLE = 1 << 18


@functools.cache
def _get_filler() -> torch.Tensor:
    return torch.zeros(1 << 25, device="cuda")


def evict_cache() -> None:
    _get_filler().sum()


class Trace:
    """After `recording`, `calls` has what each `time` launched."""

    def __init__(self) -> None:
        self.calls: list[Launches] = []
        self._count = 0

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        with profile(activities=[ProfilerActivity.CUDA]) as profiler:
            for _ in range(20):  # The profiler may miss its first events.
                evict_cache()
            yield
        # `profiler.events()` would take longer than the kernels did.
        events = profiler.profiler.kineto_results.events()
        spans: list[Launches] = [collections.defaultdict(list)]
        for event in sorted(events, key=lambda event: event.start_ns()):
            if event.device_type() != torch.autograd.DeviceType.CUDA:
                continue
            if "spin_kernel" in event.name():
                spans.append(collections.defaultdict(list))
            else:
                spans[-1][event.name()[:NAME_LENGTH]].append(event.duration_ns() / 1e3)
        self.calls = spans[1::2]
        if len(spans) != 2 * self._count + 1:
            raise RuntimeError(f"the profiler saw {len(spans) // 2} calls of {self._count}")

    def time(self, call: Callable[[], Any]) -> None:
        evict_cache()
        torch.cuda._sleep(1)  # Its kernel marks a place in the trace.
        call()
        torch.cuda._sleep(1)
        self._count += 1


def sample(x: torch.Tensor) -> torch.Tensor:
    """Copies some elements to the host, at a stride that is no divisor of a tile."""
    return x.detach().flatten()[:: x.numel() // _SAMPLE // 2 * 2 + 1].float().cpu()


def difference(got: Any, wanted: Any) -> float:
    """The norm of the error over that of `wanted`. Infinities and NaNs must match."""
    got, wanted = torch.as_tensor(got), torch.as_tensor(wanted)
    odd = ~(got.isfinite() & wanted.isfinite())
    if (odd & (got != wanted) & ~(got.isnan() & wanted.isnan())).any():
        return float("inf")
    got, wanted = got.masked_fill(odd, 0).double(), wanted.masked_fill(odd, 0).double()
    return float((got - wanted).norm() / wanted.norm().clamp_min(1e-300))


def describe(kernel: Any) -> dict[str, Any]:
    """The resources of a compiled kernel, Tegula's or Triton's."""
    metadata = getattr(kernel, "metadata", kernel)  # Inductor's static launcher has no such part.
    return {
        "threads": getattr(metadata, "threads", 32 * metadata.num_warps),
        "registers": kernel.n_regs,
        "spills": kernel.n_spills,
        "shared": metadata.shared,
    }
