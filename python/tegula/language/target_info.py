"""Questions about the chip that a kernel is being compiled for, or on the host the current one."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from tegula.language._builder import active_builder, builder
from tegula.language._constexpr import constexpr_function

__all__ = [
    "cuda_capability_geq", "current_target", "is_cuda", "is_hip", "is_hip_cdna3", "is_hip_cdna4",
    "is_hip_gfx1250",
]  # fmt: skip


class _Target(NamedTuple):
    backend: str
    arch: int | str
    warp_size: int


def find_compiled_target() -> _Target:
    name = builder().options.target
    if match := re.match(r"sm_(\d+)", name):
        return _Target("cuda", int(match[1]), 32)
    return _Target("hip", name, 64 if name.startswith("gfx9") else 32)


# The runtime puts its driver's answer here.
ask_driver: Callable[[], tuple[str, int | str, int]] = find_compiled_target


@constexpr_function
def current_target() -> _Target:
    """Return the chip's `backend` ("cuda" or "hip"), `arch` (90, "gfx942") and `warp_size`."""
    return find_compiled_target() if active_builder.get() else _Target(*ask_driver())


@constexpr_function
def is_cuda() -> bool:
    return bool(current_target().backend == "cuda")


@constexpr_function
def is_hip() -> bool:
    return not is_cuda()


@constexpr_function
def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    return bool(is_cuda() and current_target().arch >= 10 * major + minor)


@constexpr_function
def is_hip_cdna3() -> bool:
    return bool(current_target().arch == "gfx942")


@constexpr_function
def is_hip_cdna4() -> bool:
    return bool(current_target().arch == "gfx950")


@constexpr_function
def is_hip_gfx1250() -> bool:
    return bool(current_target().arch == "gfx1250")
