"""Which GPU a thread works on, and what it is."""

from __future__ import annotations

import sys

from tegula import _native
from tegula.errors import LaunchError
from tegula.runtime import _compiler, _settings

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


def get_chip(target: str) -> _native.Chip:
    return next(chip for chip in _native.get_chips() if chip.name == target)
