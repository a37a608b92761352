"""Finds the vendor's assembler and math library."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tegula.errors import LaunchError
from tegula.runtime import _cache, _settings

_NEWEST_PTX = 90  # That LLVM can write.
_INSTALL = "run `pip install nvidia-cuda-nvcc nvidia-nvvm`, or set TEGULA_{} to its path"
_INSTALL_ROCM = "install ROCm or Debian's {}, or set TEGULA_{} to its path"


class Vendor(NamedTuple):
    backend: str
    # The names of the stages after LLVM IR.
    assembly: str
    binary: str


NVIDIA, AMD = Vendor("cuda", "ptx", "cubin"), Vendor("hip", "amdgcn", "hsaco")


def get_vendor(target: str) -> Vendor:
    return AMD if target.startswith("gfx") else NVIDIA


class Assembler(NamedTuple):
    path: str
    version: str
    ptx_version: int


def _toolkits() -> Iterator[str]:
    """Folders laid out as a CUDA toolkit, the most deliberate choice first."""
    yield from filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    for package in ("cu13", "cuda_nvcc"):
        yield from (os.path.join(path, "nvidia", package) for path in sys.path if path)
    for path in os.get_exec_path():
        if os.path.isabs(path) and os.path.isfile(ptxas := os.path.join(path, "ptxas")):
            yield os.path.dirname(os.path.dirname(os.path.realpath(ptxas)))
    yield from ("/usr/local/cuda", "/usr/lib/cuda")


def _in_toolkits(relative_path: str) -> Iterator[str]:
    return (os.path.join(toolkit, relative_path) for toolkit in _toolkits())


def _in_rocm(relative_path: str) -> Iterator[str]:
    for folder in filter(None, (os.environ.get("ROCM_PATH"), "/opt/rocm")):
        yield os.path.join(folder, relative_path)


def _find(variable: str, paths: Iterable[str]) -> str | None:
    if chosen := _settings.text(variable):
        if not os.path.isfile(chosen):
            raise LaunchError(f"TEGULA_{variable} names {chosen}, which is not a file")
        return os.path.abspath(chosen)
    return next(filter(os.path.isfile, paths), None)


def find_libdevice() -> str | None:
    return _find("LIBDEVICE", _in_toolkits("nvvm/libdevice/libdevice.10.bc"))


def find_libraries(target: str) -> list[str]:
    """Those of the vendor's libraries of device code that are installed."""
    if get_vendor(target) is NVIDIA:
        return list(filter(None, [find_libdevice()]))
    name = "amdgcn/bitcode/ocml.bc"
    ocml = _find("OCML", [*_in_rocm(name), *glob.glob(f"/usr/lib/*-linux-gnu/{name}")])
    if not ocml:
        return []
    return list(filter(os.path.isfile, [ocml, os.path.join(os.path.dirname(ocml), "ockl.bc")]))


def find_device_runtime(ptxas: str) -> list[str]:
    """The command that links what `tl.launch` calls, from the toolkit of `ptxas` if it can."""
    toolkits = [os.path.dirname(os.path.dirname(os.path.realpath(ptxas))), *_toolkits()]
    found = []
    for names in (["bin/nvlink"], ["lib/libcudadevrt.a", "lib64/libcudadevrt.a"]):
        paths = (os.path.join(toolkit, name) for toolkit in toolkits for name in names)
        if not (path := next(filter(os.path.isfile, paths), None)):
            raise LaunchError(
                f"tl.launch needs NVIDIA's {os.path.basename(names[0])}, which was not found\n"
                "help: install nvidia-cuda-nvcc and nvidia-cuda-runtime of one version, "
                "or set CUDA_HOME"
            )
        found.append(path)
    return [found[0], f"-L{os.path.dirname(found[1])}", "-lcudadevrt"]


def missing_library_help(target: str) -> str:
    if get_vendor(target) is NVIDIA:
        return f"this function is in NVIDIA's libdevice: {_INSTALL.format('LIBDEVICE')}"
    remedy = _INSTALL_ROCM.format("rocm-device-libs", "OCML")
    return f"this function is in AMD's ocml.bc, or in the ockl.bc beside it: {remedy}"


def identify(path: str) -> tuple[str, int, int, int]:
    """What changes when an installed file does, without reading it."""
    status = os.stat(path)
    return os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _ask_version(path: str) -> str:
    key = _cache.digest("version", identify(path))
    for entry in _cache.read(key):
        return str(entry.facts["version"])

    import subprocess

    try:
        answer = subprocess.run([path, "--version"], capture_output=True, check=False).stdout
    except OSError as error:
        raise LaunchError(f"{path} cannot be run: {error.strerror}") from None
    match = re.search(rb", V(\d+\.\d+\.\d+)", answer)
    if not match:
        raise LaunchError(f"{path} does not answer as ptxas does\nhelp: {_INSTALL.format('PTXAS')}")
    _cache.write(key, _cache.Entry({"version": match[1].decode()}, {}))
    return match[1].decode()


def _find_linker() -> str | None:
    folders = filter(os.path.isabs, os.get_exec_path())
    on_path = [os.path.join(folder, name) for folder in folders for name in ("ld.lld-22", "ld.lld")]
    return _find("LLD", [*_in_rocm("llvm/bin/ld.lld"), *on_path])


def has_assembler(target: str) -> bool:
    if get_vendor(target) is AMD:
        return _find_linker() is not None
    return _find("PTXAS", _in_toolkits("bin/ptxas")) is not None


def get_assembler(target: str) -> Assembler:
    """For AMD that is only a linker, since LLVM assembles."""
    if get_vendor(target) is NVIDIA:
        return get_ptxas()
    if not (path := _find_linker()):
        raise LaunchError(
            f"the linker ld.lld was not found\nhelp: {_INSTALL_ROCM.format('lld-22', 'LLD')}"
        )
    return Assembler(path, repr(identify(path)), ptx_version=0)


def get_ptxas() -> Assembler:
    path = _find("PTXAS", _in_toolkits("bin/ptxas"))
    if not path:
        raise LaunchError(
            f"NVIDIA's assembler ptxas was not found\nhelp: {_INSTALL.format('PTXAS')}"
        )
    version = _ask_version(path)
    major, minor, _ = map(int, version.split("."))
    if major < 12:
        raise LaunchError(
            f"{path} has version {version}, and Tegula needs 12 or later\n"
            f"help: {_INSTALL.format('PTXAS')}"
        )
    # CUDA 12.0 to 12.5 take PTX 8.0 to 8.5. There was no 12.7, and 12.6 brought no new PTX.
    ptx_version = 80 + minor - (minor > 5) if major == 12 else _NEWEST_PTX
    return Assembler(path, version, ptx_version)
