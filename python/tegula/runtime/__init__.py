"""Compiles, tunes and launches kernels."""

from tegula.errors import OutOfResources
from tegula.language import target_info
from tegula.runtime._arrays import reinterpret
from tegula.runtime._async import AsyncCompileMode, FutureKernel
from tegula.runtime._driver import driver
from tegula.runtime.autotuner import Autotuner, Config, Heuristics, autotune, heuristics
from tegula.runtime.compiled import CompiledKernel
from tegula.runtime.kernel import JITFunction, KernelInterface, jit

__all__ = [
    "AsyncCompileMode",
    "Autotuner",
    "CompiledKernel",
    "Config",
    "FutureKernel",
    "Heuristics",
    "JITFunction",
    "KernelInterface",
    "OutOfResources",
    "autotune",
    "driver",
    "heuristics",
    "jit",
    "reinterpret",
]

target_info.ask_driver = driver.get_current_target
