"""The GPU: which one a thread works on, what it is, and how long work takes on it."""

from tegula.runtime._driver.queries import Driver, GPUTarget, driver, set_allocator
from tegula.runtime._driver.targets import (
    DEFAULT_TARGET,
    choose_goal,
    choose_target,
    current_gpu,
    current_ordinal,
    current_target,
    find_gpu,
    get_chip,
    simulated_goal,
    simulated_target,
)

__all__ = [
    "DEFAULT_TARGET",
    "Driver",
    "GPUTarget",
    "choose_goal",
    "choose_target",
    "current_gpu",
    "current_ordinal",
    "current_target",
    "driver",
    "find_gpu",
    "get_chip",
    "set_allocator",
    "simulated_goal",
    "simulated_target",
]
