"""`tegula doctor`: what was found, and what is missing."""

from __future__ import annotations

import argparse
import ctypes
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tegula
from tegula import _native
from tegula.runtime import _arrays, _cache, _driver, _toolchain
from tegula.runtime._toolchain import nvidia

_TRIAL_VALUE = 0x7E601A


@tegula.jit
def _trial(out: Any, value: Any) -> None:
    tegula.language.store(out, value)


def _describe_gpu() -> str:
    gpu = _driver.current_gpu()
    return f"{gpu.name} ({gpu.chip}), target {_driver.choose_target(gpu.chip)[0]}"


def _run_trial() -> str:
    """Compile, load and launch a kernel, and read back what it stored."""
    device, result = _native.get_device(_driver.current_ordinal()), ctypes.c_int32()
    address = device.allocate(ctypes.sizeof(result))
    try:
        device.copy(address, ctypes.addressof(result), ctypes.sizeof(result))
        _trial[(1,)](_arrays.Array(address, tegula.language.int32, "gpu", None), _TRIAL_VALUE)
        device.copy(ctypes.addressof(result), address, ctypes.sizeof(result))
    finally:
        device.free(address)
    if result.value != _TRIAL_VALUE:
        raise tegula.LaunchError(f"a kernel that stores {_TRIAL_VALUE} left {result.value}")
    return "a kernel was compiled, loaded and run"


def _get_ptxas() -> nvidia.Ptxas:
    gpu = _driver.find_gpu()
    is_nvidias = gpu and gpu.chip.startswith("sm_")
    chip = gpu.chip if gpu and is_nvidias else _driver.DEFAULT_TARGET
    return nvidia.get_ptxas(chip, nvidia.get_cuda())


def _describe_ptxas() -> str:
    ptxas = _get_ptxas()
    return f"{ptxas.path}, version {ptxas.release}, for drivers of CUDA {nvidia.get_cuda()}"


def _describe_libraries(vendor: _toolchain.Vendor) -> str:
    if not (libraries := vendor.find_libraries()):
        raise tegula.LaunchError(f"not found\nhelp: {vendor.missing_library_help}")
    return " ".join(libraries)


def _describe_base(folder: str) -> str:
    if objection := _cache.find_objection(folder):
        raise ValueError(f"{folder} is ignored: {objection}")
    entries, results = (len(_cache.list_files(x, folder)) for x in ("", _cache.TUNING))
    return f"{folder}, {entries} entries, {results} results of tuning"


def describe_cache() -> str:
    folder = Path(_cache.folder()).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return f"nothing can be saved: {nearest} is no writable folder\nhelp: set TEGULA_CACHE_DIR"
    files = _cache.list_files()
    size, capacity = sum(file.size for file in files) / 2**20, _cache.capacity() >> 20
    tuned = f"{len(_cache.list_files(_cache.TUNING))} results of tuning"
    return f"{_cache.folder()}, {len(files)} entries, {size:.1f} of {capacity} MB, {tuned}"


def run(options: argparse.Namespace) -> int:
    for name in ("FROZEN", "RECORD", "SIMULATE"):  # The trial is none of the program's kernels.
        os.environ.pop(f"TEGULA_{name}", None)
    gpu = _driver.find_gpu()
    is_amds = bool(gpu and gpu.chip.startswith("gfx"))
    # Each with whether Tegula is broken without it.
    checks: list[tuple[str, Callable[[], str], bool]] = [
        ("Tegula", lambda: f"{tegula.__version__} in {Path(tegula.__file__).parent}", True),
        ("Python", lambda: sys.version.split()[0], True),
        ("targets", lambda: " ".join(chip.name for chip in _native.get_chips()), True),
        ("simulated", _driver.simulated_target, True),
        ("ptxas", _describe_ptxas, not is_amds),
        ("libdevice", partial(_describe_libraries, _toolchain.NVIDIA), not is_amds),
        ("tl.launch", lambda: " ".join(nvidia.find_device_runtime(_get_ptxas())), False),
        ("ocml", partial(_describe_libraries, _toolchain.AMD), is_amds),
        ("GPU", _describe_gpu, bool(gpu)),
        *[("trial", _run_trial, True)] * bool(gpu),
        ("cache", describe_cache, True),
        *(("base cache", partial(_describe_base, folder), True) for folder in _cache.bases()),
    ]
    status = 0
    for title, check, is_needed in checks:
        try:
            finding = check()
        except (tegula.TegulaError, ValueError) as error:
            finding = (
                f"{('FAILED' if title == 'trial' else 'MISSING') if is_needed else 'none'}: {error}"
            )
            status |= is_needed
        print(f"{title:11}" + finding.replace("\n", "\n" + " " * 11))
    return status
