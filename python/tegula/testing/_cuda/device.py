"""What stands for `torch.cuda`. All work is done when it is asked for, so nothing ever waits."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch

from tegula import _native
from tegula.runtime import _driver
from tegula.testing._cuda.tensors import name_gpu, thread

gpus = 1


def ignore(*args: Any, **kwargs: Any) -> None:
    pass


def _choose(device: Any) -> int:
    gpu = thread.gpu if device is None else name_gpu(device)
    if gpu is None or not 0 <= gpu < gpus:
        raise ValueError(f"there is no simulated GPU {device!r}; there are {gpus}")
    return gpu


def get_device_properties(device: Any = None) -> SimpleNamespace:
    chip = _driver.get_chip(_driver.simulated_target())
    return SimpleNamespace(
        name=f"{'AMD' if chip.name.startswith('gfx') else 'NVIDIA'} {chip.name} (simulated)",
        gcnArchName=chip.name,
        uuid=f"simulated-{_choose(device)}",
        major=chip.generation // 10,
        minor=chip.generation % 10,
        multi_processor_count=_native.SIMULATED_MULTIPROCESSORS,
        total_memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        L2_cache_size=1 << 20,
        warp_size=chip.warp_size,
        max_threads_per_block=chip.max_threads,
        max_threads_per_multi_processor=chip.warps * chip.warp_size,
        regs_per_multiprocessor=chip.registers,
        shared_memory_per_block=min(48 << 10, chip.shared_bytes),
        shared_memory_per_block_optin=chip.shared_bytes,
        shared_memory_per_multiprocessor=chip.all_shared_bytes,
        is_integrated=False,
        is_multi_gpu_board=False,
    )


def _get_capability(device: Any = None) -> tuple[int, int]:
    properties = get_device_properties(device)
    return properties.major, properties.minor


def _set_device(device: Any) -> None:
    thread.gpu = _choose(device)


class _Device:
    """As torch's, it ignores None and negative numbers."""

    def __init__(self, device: Any) -> None:
        self._gpu = None if device is None or device == -1 else _choose(device)

    def __enter__(self) -> None:
        self._previous = thread.gpu
        thread.gpu = thread.gpu if self._gpu is None else self._gpu

    def __exit__(self, *error: Any) -> None:
        thread.gpu = self._previous


class Event:
    """It measures the host's time, which says nothing of a GPU's."""

    synchronize = wait = ignore

    def __init__(self, enable_timing: bool = False, *args: Any, **kwargs: Any) -> None:
        self._seconds: float | None = None

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def query(self) -> bool:
        return True

    def elapsed_time(self, end_event: Event) -> float:
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("both events must be recorded before their time is asked for")
        return (end_event._seconds - self._seconds) * 1e3


class Stream:
    synchronize = wait_event = wait_stream = ignore
    cuda_stream = 0

    def __init__(self, device: Any = None, priority: int = 0, **kwargs: Any) -> None:
        self.device, self.priority = torch.device("cuda", _choose(device)), priority
        self.device_index = self.device.index

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def __enter__(self) -> Stream:
        _streams.entered.append(self)
        return self

    def __exit__(self, *error: Any) -> None:
        _streams.entered.pop()


class _Streams(threading.local):
    def __init__(self) -> None:
        self.default = Stream()
        self.entered = [self.default]


_streams = _Streams()


def _set_stream(stream: Stream) -> None:
    _streams.entered[-1] = stream


@contextlib.contextmanager
def _use_stream(stream: Stream | None) -> Iterator[None]:
    with stream or contextlib.nullcontext():
        yield


def _refuse_graphs(*args: Any, **kwargs: Any) -> None:
    raise NotImplementedError(
        "the simulated GPU has no CUDA graphs\nhelp: skip this test without one"
    )


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(int(seed))


# Names that `torch.accelerator` has too.
_COMMON: dict[str, Any] = {
    "is_available": lambda: True,
    "device_count": lambda: gpus,
    "current_stream": lambda device=None: _streams.entered[-1],
    "set_stream": _set_stream,
    **dict.fromkeys(("synchronize", "empty_cache", "reset_peak_memory_stats"), ignore),
    **{
        f"{most}memory_{kind}": lambda device=None: 0
        for most in ("", "max_")
        for kind in ("allocated", "reserved")
    },
}
ACCELERATOR = _COMMON | {
    "current_accelerator": lambda check_available=False: torch.device("cuda"),
    "current_device_index": lambda: thread.gpu,
    "set_device_index": _set_device,
    "device_index": _Device,
}
CUDA = _COMMON | {
    "current_device": lambda: thread.gpu,
    "set_device": _set_device,
    "device": _Device,
    "device_of": lambda tensor: _Device(tensor.get_device()),
    "get_device_properties": get_device_properties,
    "get_device_capability": _get_capability,
    "get_device_name": lambda device=None: get_device_properties(device).name,
    "mem_get_info": lambda device=None: (get_device_properties(device).total_memory,) * 2,
    "is_bf16_supported": lambda including_emulation=True: True,
    "is_tf32_supported": lambda: True,
    "can_device_access_peer": lambda device, peer_device: True,
    "Event": Event,
    "Stream": Stream,
    "stream": _use_stream,
    "default_stream": lambda device=None: _streams.default,
    "is_current_stream_capturing": lambda: False,
    "CUDAGraph": _refuse_graphs,
    "manual_seed": _seed,
    "manual_seed_all": _seed,
    "get_rng_state": lambda device="cuda": torch.get_rng_state(),
    "set_rng_state": lambda new_state, device="cuda": torch.set_rng_state(new_state),
    **dict.fromkeys(("init", "ipc_collect", "_sleep", "reset_max_memory_allocated"), ignore),
}
