"""Which GPU a thread works on, and what it is."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from tegula import _native
from tegula.errors import LaunchError
from tegula.runtime import _arrays, _compiler, _settings

DEFAULT_TARGET = "sm_90a"


def current_device(fallback: int | None = None) -> _native.Device:
    """torch's if torch uses a GPU, else that of the thread's context, else `fallback`."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        return _native.get_device(torch._C._cuda_getDevice())
    return _native.get_device(fallback)


def find_device() -> _native.Device | None:
    try:
        return current_device()
    except LaunchError:
        return None


def simulated_target(device: str = "") -> str:
    """`device` is the chip that the simulator stands in for, if any."""
    default = [DEFAULT_TARGET, *_list_targets(device)][-1]
    return _compiler.check_target(_settings.text("TARGET") or default)


def _list_targets(device: str) -> list[str]:
    """Those whose code can run on a chip such as `sm_90`, the best last."""
    chips = sorted(_native.get_chips(), key=lambda chip: chip.generation)
    if not device.startswith("sm_"):
        return [chip.name for chip in chips if chip.name == device]
    # The PTX of a target that ends in `a` is for that chip alone. Any other serves later ones.
    generation = int(device.removeprefix("sm_"))
    return [
        chip.name
        for chip in chips
        if chip.name.startswith("sm_")
        and chip.generation <= generation
        and (chip.generation == generation or not chip.name.endswith("a"))
    ]


def choose_target(device: str) -> tuple[str, str]:
    """The target to compile for on a chip, and the one to assemble for."""
    usable = _list_targets(device)
    if not usable:
        raise LaunchError(
            f"Tegula has no target for this GPU's chip, {device}\n"
            "help: pass host arrays, or set TEGULA_SIMULATE=1, to run kernels in the simulator"
        )
    target = _compiler.check_target(_settings.text("TARGET") or usable[-1])
    if target not in usable:
        raise LaunchError(
            f"TEGULA_TARGET is {target}, whose code cannot run on {device}\n"
            f"help: choose from {', '.join(usable)}, or simulate with TEGULA_SIMULATE=1"
        )
    return target, target if target.endswith("a") else device


def current_target() -> str:
    """That of the GPU if there is one, or else of the simulator."""
    device = find_device()
    return choose_target(device.properties.chip)[0] if device else simulated_target()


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
        device = find_device()
        return device.properties.ordinal if device else 0

    def get_current_stream(self, device: int | None = None) -> int:
        if _arrays.current_torch_stream() is None:
            return 0
        return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)

    def get_current_target(self) -> GPUTarget:
        if device := find_device():
            name, warp_size = device.properties.chip, device.properties.warp_size
        else:
            name, warp_size = simulated_target(), get_chip(simulated_target()).warp_size
        if name.startswith("gfx"):
            return GPUTarget("hip", name, warp_size)
        return GPUTarget("cuda", int(name.removeprefix("sm_").removesuffix("a")), warp_size)

    def get_active_torch_device(self) -> Any:
        import torch

        if not torch.cuda.is_available():
            return torch.device("cpu")
        return torch.device("cuda", torch.cuda.current_device())

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def get_benchmarker(self) -> Any:
        from tegula.testing import do_bench

        return do_bench

    def get_device_properties(self, device: int | None = None) -> dict[str, int]:
        if find_device() is None:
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


def get_chip(target: str) -> _native.Chip:
    return next(chip for chip in _native.get_chips() if chip.name == target)


driver = Driver()
