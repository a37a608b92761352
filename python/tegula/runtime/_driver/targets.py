"""Which GPU a thread works on, and what it is."""

from __future__ import annotations

import re
import sys

from tegula import _native
from tegula.errors import LaunchError
from tegula.runtime import _compiler, _settings

DEFAULT_TARGET = "sm_90a"


def current_ordinal(otherwise: int | None = None) -> int:
    """torch's GPU if torch uses one, else `otherwise`, else that of the thread's context."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        return int(torch._C._cuda_getDevice())
    return _native.get_current_ordinal() if otherwise is None else otherwise


def current_gpu() -> _native.DeviceProperties:
    """This makes no context, which would take memory on a GPU that the program may never use."""
    return _native.describe_device(current_ordinal())


def find_gpu() -> _native.DeviceProperties | None:
    try:
        return current_gpu()
    except LaunchError:
        return None


def _get_wanted(arch: str | None) -> str:
    """The target that a launch's `arch`, such as `sm90`, or else TEGULA_TARGET asks for."""
    if arch is None:
        return _settings.text("TARGET")
    match = re.fullmatch(r"sm_?(\d+)a?|gfx\w+", str(arch))
    if not (targets := match and _list_targets(f"sm_{match[1]}" if match[1] else arch)):
        raise ValueError(f"arch must name a chip that has a target, such as 'sm90', got {arch!r}")
    return targets[-1]


def simulated_target(device: str = "", arch: str | None = None) -> str:
    """`device` is the chip that the simulator stands in for, if any."""
    default = [DEFAULT_TARGET, *_list_targets(device)][-1]
    return _compiler.check_target(_get_wanted(arch) or default)


def simulated_goal(device: str = "", arch: str | None = None) -> _compiler.Goal:
    checks = _settings.flag("CHECK_PROMISES", default=True)
    return _compiler.Goal(simulated_target(device, arch), checks_promises=checks)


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


def choose_target(device: str, arch: str | None = None) -> tuple[str, str]:
    """The target to compile for on a chip, and the one to assemble for."""
    usable = _list_targets(device)
    if not usable:
        raise LaunchError(
            f"Tegula has no target for this GPU's chip, {device}\n"
            "help: pass host arrays, or set TEGULA_SIMULATE=1, to run kernels in the simulator"
        )
    target = _compiler.check_target(_get_wanted(arch) or usable[-1])
    if target not in usable:
        raise LaunchError(
            f"{'arch' if arch else 'TEGULA_TARGET'} is {target}, whose code cannot run on {device}\n"
            f"help: choose from {', '.join(usable)}, or simulate with TEGULA_SIMULATE=1"
        )
    return target, target if target.endswith("a") else device


def choose_goal(gpu: _native.DeviceProperties, arch: str | None = None) -> _compiler.Goal:
    target, chip = choose_target(gpu.chip, arch)
    has_less = gpu.shared_bytes < get_chip(target).shared_bytes
    return _compiler.Goal(target, chip, gpu.shared_bytes * has_less)


def current_target() -> str:
    """That of the GPU if there is one, or else of the simulator."""
    gpu = find_gpu()
    return choose_target(gpu.chip)[0] if gpu else simulated_target()


def get_chip(target: str) -> _native.Chip:
    return next(chip for chip in _native.get_chips() if chip.name == target)
