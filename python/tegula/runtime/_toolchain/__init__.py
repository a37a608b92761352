"""The vendors' assemblers and libraries of device code."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tegula.runtime._toolchain import amd, nvidia


class Vendor(NamedTuple):
    # The names of the stages after LLVM IR.
    assembly: str
    binary: str
    find_libraries: Callable[[], list[str]]
    missing_library_help: str


NVIDIA = Vendor("ptx", "cubin", nvidia.find_libraries, nvidia.MISSING_LIBRARY_HELP)
AMD = Vendor("amdgcn", "hsaco", amd.find_libraries, amd.MISSING_LIBRARY_HELP)


def get_vendor(target: str) -> Vendor:
    return AMD if target.startswith("gfx") else NVIDIA


def find_libraries(target: str) -> list[str]:
    """Those of the vendor's that are installed."""
    return get_vendor(target).find_libraries()
