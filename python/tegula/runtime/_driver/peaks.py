"""The most that a GPU can do, for models of a kernel's speed. `tegula.testing` exports these."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tegula.runtime import _arrays
from tegula.runtime._driver.queries import driver

# Operations of one multiprocessor in one cycle, from this capability on: dense 16-bit ones on
# tensor cores, and 32-bit ones without. A multiply-add counts as two.
_RATES = {80: (2048, 128), 86: (1024, 256), 90: (4096, 256), 100: (8192, 256), 120: (1024, 256)}


def _tflops(unit: int, clock_khz: float, device: int | None) -> float:
    capability = driver.get_current_target().arch
    if isinstance(capability, str):
        raise ValueError(f"the peak rates of {capability} are not known")
    rates = _RATES[max((known for known in _RATES if known <= capability), default=min(_RATES))]
    multiprocessors = driver.get_device_properties(device)["multiprocessor_count"]
    return rates[unit] * multiprocessors * clock_khz / 1e9


def get_max_tensorcore_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """Return the peak TFLOP/s of dots on `dtype`, at a clock of `clock_rate` kHz."""
    return _tflops(0, clock_rate, device) * 2 / _arrays.element_type(dtype).itemsize


def get_max_simd_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """As `get_max_tensorcore_tflops`, for arithmetic without tensor cores."""
    return _tflops(1, clock_rate, device) * 4 / max(_arrays.element_type(dtype).itemsize, 2)


def get_dram_gbps(device: int | None = None) -> float:
    """Return the peak bandwidth of a GPU's memory, in GB/s."""
    properties = driver.get_device_properties(device)
    return properties["mem_clock_rate"] * 2 * properties["mem_bus_width"] / 8 / 1e6


def nvsmi(attrs: Sequence[str]) -> list[int]:
    """Return what nvidia-smi reports of the first GPU for each of `attrs`, such as `clocks.max.sm`."""
    import subprocess

    query = ["nvidia-smi", "-i", "0", f"--query-gpu={','.join(attrs)}"]
    answer = subprocess.check_output([*query, "--format=csv,noheader,nounits"], text=True)
    return [int(field) for field in answer.split(",")]
