"""What programs ask about the GPU, in the form in which Triton answers."""

from __future__ import annotations

import contextvars
import sys
from typing import Any, NamedTuple

from tegula import _native
from tegula.runtime import _arrays, _settings
from tegula.runtime._driver import timing
from tegula.runtime._driver.targets import find_gpu, get_chip, simulated_target


class GPUTarget(NamedTuple):
    backend: str
    arch: int | str
    warp_size: int


class Driver:
    """Answers what programs ask about the GPU. With no GPU, it describes the simulated one."""

    @property
    def active(self) -> Driver:
        return self

    @property
    def utils(self) -> Driver:
        return self

    @staticmethod
    def is_active() -> bool:
        return True

    def set_active(self, driver: Driver) -> None:
        """Every driver is the same one."""

    def get_current_device(self) -> int:
        device = find_gpu()
        return device.ordinal if device else 0

    def get_current_stream(self, device: int | None = None) -> int:
        if _arrays.current_torch_stream() is None:
            return 0
        return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)

    def get_current_target(self) -> GPUTarget:
        if device := find_gpu():
            name, warp_size = device.chip, device.warp_size
        else:
            name, warp_size = simulated_target(), get_chip(simulated_target()).warp_size
        backend = "hip" if name.startswith("gfx") else "cuda"
        arch = name if backend == "hip" else int(name.removeprefix("sm_").removesuffix("a"))
        return GPUTarget("cpu" if _settings.flag("AS_CPU") else backend, arch, warp_size)

    def get_active_torch_device(self) -> Any:
        import torch

        if not torch.cuda.is_available():
            return torch.device("cpu")
        return torch.device("cuda", torch.cuda.current_device())

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def get_benchmarker(self) -> Any:
        return timing.do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        return timing.make_flush(self.get_active_torch_device())

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()

    def get_device_properties(self, device: int | None = None) -> dict[str, int]:
        if find_gpu() is None:
            chip = get_chip(simulated_target())
            return {
                "max_shared_mem": chip.shared_bytes,
                "max_num_regs": chip.registers,
                "multiprocessor_count": _native.SIMULATED_MULTIPROCESSORS,
                "warpSize": chip.warp_size,
                "sm_clock_rate": 0,
                "mem_clock_rate": 0,
                "mem_bus_width": 0,
            }
        properties = _native.describe_device(
            self.get_current_device() if device is None else device
        )
        return {
            "max_shared_mem": properties.shared_bytes,
            "max_num_regs": properties.registers,
            "multiprocessor_count": properties.multiprocessors,
            "warpSize": properties.warp_size,
            "sm_clock_rate": properties.clock_khz,
            "mem_clock_rate": properties.memory_clock_khz,
            "mem_bus_width": properties.memory_bus_bits,
        }


driver = Driver()


class NullAllocator:
    def __call__(self, size: int, alignment: int, stream: int | None) -> Any:
        raise RuntimeError("no allocator has been set")


_NONE = NullAllocator()
current_allocator: contextvars.ContextVar[Any] = contextvars.ContextVar("allocator", default=_NONE)


def set_allocator(allocator: Any) -> None:
    """Accept Triton's allocator for descriptors made in kernels, which take no memory here."""
    current_allocator.set(allocator)
