"""`tegula doctor`: what was found, and what is missing."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import tegula
from tegula import _native
from tegula.runtime import _cache, _driver, _toolchain


def _describe_gpu() -> str:
    properties = _driver.current_device().properties
    return (
        f"{properties.name} ({properties.chip}), target {_driver.choose_target(properties.chip)[0]}"
    )


def _describe_ptxas() -> str:
    assembler = _toolchain.get_ptxas()
    return f"{assembler.path}, version {assembler.version}"


def _describe_libdevice() -> str:
    if path := _toolchain.find_libdevice():
        return path
    raise tegula.LaunchError(
        f"not found\nhelp: {_toolchain.missing_library_help(_driver.DEFAULT_TARGET)}"
    )


def _describe_device_runtime() -> str:
    return " ".join(_toolchain.find_device_runtime(_toolchain.get_ptxas().path))


def _describe_amd_tools() -> str:
    target = next(chip.name for chip in _native.get_chips() if chip.name.startswith("gfx"))
    linker, libraries = _toolchain.get_assembler(target).path, _toolchain.find_libraries(target)
    if not libraries:
        raise tegula.LaunchError(f"no ocml\nhelp: {_toolchain.missing_library_help(target)}")
    return " ".join([linker, *libraries])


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
    # Each with whether Tegula is broken without it.
    checks: list[tuple[str, Callable[[], str], bool]] = [
        ("Tegula", lambda: f"{tegula.__version__} in {Path(tegula.__file__).parent}", True),
        ("Python", lambda: sys.version.split()[0], True),
        ("targets", lambda: " ".join(chip.name for chip in _native.get_chips()), True),
        ("simulated", _driver.simulated_target, True),
        ("ptxas", _describe_ptxas, True),
        ("libdevice", _describe_libdevice, True),
        ("tl.launch", _describe_device_runtime, False),
        ("AMD tools", _describe_amd_tools, False),
        ("GPU", _describe_gpu, False),
        ("cache", describe_cache, True),
    ]
    status = 0
    for title, check, is_needed in checks:
        try:
            finding = check()
        except (tegula.TegulaError, ValueError) as error:
            finding = f"{'MISSING' if is_needed else 'none'}: {error}"
            status |= is_needed
        print(f"{title:11}" + finding.replace("\n", "\n" + " " * 11))
    return status
