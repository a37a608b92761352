"""The GPU: which one a thread works on, what it is, and how long work takes on it."""

from tegula.runtime._driver.queries import Driver, GPUTarget, driver, set_allocator
from tegula.runtime._driver.targets import (
    DEFAULT_TARGET,
    choose_target,
    current_device,
    current_target,
    find_device,
    get_chip,
    simulated_target,
)

__all__ = [
    "DEFAULT_TARGET",
    "Driver",
    "GPUTarget",
    "choose_target",
    "current_device",
    "current_target",
    "driver",
    "find_device",
    "get_chip",
    "set_allocator",
    "simulated_target",
]
