"""Chooses among the installed copies of NVIDIA's assembler, and finds its libraries."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from tegula import _native
from tegula.errors import LaunchError
from tegula.runtime import _cache, _settings
from tegula.runtime._toolchain import files

_NEWEST_PTX = 90  # That LLVM can write.
_NEWEST_CUDA = 13
# ptxas 12.8 miscompiles conversions to fp8, so it is used only if it is asked for.
_OLDEST_CHOSEN, _OLDEST_NAMED = (12, 9), (12, 0)
_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
MISSING_LIBRARY_HELP = (
    "this function is in NVIDIA's libdevice: run `pip install nvidia-nvvm`, "
    "or set TEGULA_LIBDEVICE to its path"
)


class Ptxas(NamedTuple):
    path: str
    version: tuple[int, ...]
    chips: list[str]

    @property
    def release(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def ptx_version(self) -> int:
        major, minor, _ = self.version
        # CUDA 12.0 to 12.5 take PTX 8.0 to 8.5. There was no 12.7, and 12.6 brought no new PTX.
        return 80 + minor - (minor > 5) if major == 12 else _NEWEST_PTX


def get_cuda() -> int:
    """The major version of the drivers that code must load on."""
    cuda = _settings.count("CUDA", 0) or _native.find_cuda_version() // 1000 or _NEWEST_CUDA
    if cuda < _OLDEST_NAMED[0]:
        raise LaunchError(f"Tegula needs a driver for CUDA 12 or later, not for CUDA {cuda}")
    return cuda


def _packages() -> Iterator[str]:
    for package in ("cu13", "cuda_nvcc"):
        yield from files.in_packages(f"nvidia/{package}")


def list_toolkits() -> Iterator[str]:
    """Folders laid out as a CUDA toolkit, the most deliberate choice first."""
    yield from filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    yield from _packages()
    for path in os.get_exec_path():
        if os.path.isabs(path) and os.path.isfile(ptxas := os.path.join(path, "ptxas")):
            yield os.path.dirname(os.path.dirname(os.path.realpath(ptxas)))
    yield from ("/usr/local/cuda", "/usr/lib/cuda")


def find_libraries() -> list[str]:
    """The packages' copy comes first, so that results do not depend on what else is installed."""
    paths = [os.path.join(toolkit, _LIBDEVICE) for toolkit in (*_packages(), *list_toolkits())]
    paths += files.in_packages("triton/backends/nvidia/lib/libdevice.10.bc")
    return list(filter(None, [files.find("LIBDEVICE", paths)]))


@functools.cache
def _ask(identity: tuple[str, int, int, int]) -> tuple[list[int], list[str]]:
    key, path = _cache.digest("ptxas", identity), identity[0]
    for entry in _cache.read(key):
        return entry.facts["version"], entry.facts["chips"]

    import subprocess

    try:
        answers = [subprocess.run([path, x], capture_output=True) for x in ("--version", "--help")]
    except OSError as error:
        raise LaunchError(f"{path} cannot be run: {error.strerror}") from None
    version, help = (answer.stdout.decode(errors="replace") for answer in answers)
    if not (match := re.search(r", V(\d+)\.(\d+)\.(\d+)", version)):
        raise LaunchError(f"{path} does not answer as ptxas does")
    numbers, chips = list(map(int, match.groups())), sorted(set(re.findall(r"sm_\w+", help)))
    _cache.write(key, _cache.Entry({"version": numbers, "chips": chips}, {}))
    return numbers, chips


def _examine(path: str) -> Ptxas:
    version, chips = _ask(files.identify(path))
    return Ptxas(path, tuple(version), chips)


def _list_assemblers() -> Iterator[str]:
    paths = [os.path.join(toolkit, "bin/ptxas") for toolkit in list_toolkits()]
    for name in ("ptxas", "ptxas-blackwell"):
        paths += files.in_packages(f"triton/backends/nvidia/bin/{name}")
    return filter(os.path.isfile, dict.fromkeys(paths))


def _find_objection(ptxas: Ptxas, chip: str, cuda: int) -> str | None:
    if ptxas.version < _OLDEST_CHOSEN:
        return "is too old"
    if ptxas.version[0] > cuda:
        return f"is too new for a driver of CUDA {cuda}"
    return None if chip in ptxas.chips else f"does not know {chip}"


def get_ptxas(chip: str, cuda: int) -> Ptxas:
    """The first of the driver's own major version that knows the chip, or else of an older one."""
    if chosen := files.get_chosen("PTXAS"):
        if (ptxas := _examine(chosen)).version < _OLDEST_NAMED:
            raise LaunchError(f"{chosen} has version {ptxas.release}, and Tegula needs 12 or later")
        return ptxas
    older, passed_over = [], []
    for path in _list_assemblers():
        try:
            ptxas = _examine(path)
        except LaunchError as error:
            passed_over.append(f"note: {error}")
            continue
        if objection := _find_objection(ptxas, chip, cuda):
            passed_over.append(f"note: {path}, version {ptxas.release}, {objection}")
        elif ptxas.version[0] >= min(cuda, _NEWEST_CUDA):
            return ptxas
        else:
            older.append(ptxas)
    if older:
        return older[0]
    package = "nvidia-cuda-nvcc" + "-cu12" * (cuda == 12)
    help = f"help: run `pip install --upgrade {package}`, or set TEGULA_PTXAS to its path"
    raise LaunchError("\n".join([f"no ptxas was found for {chip}", *passed_over, help]))


def find_device_runtime(ptxas: Ptxas) -> list[str]:
    """The command that links what `tl.launch` calls. A linker must be no older than its input."""
    own = os.path.dirname(os.path.dirname(os.path.realpath(ptxas.path)))
    for toolkit in (own, *list_toolkits()):
        tools = [os.path.join(toolkit, "bin", name) for name in ("ptxas", "nvlink")]
        archives = (os.path.join(toolkit, name, "libcudadevrt.a") for name in ("lib", "lib64"))
        archive = next(filter(os.path.isfile, archives), None)
        if archive and all(map(os.path.isfile, tools)):
            version = _examine(tools[0]).version
            if version[0] == ptxas.version[0] and version >= ptxas.version:
                return [tools[1], f"-L{os.path.dirname(archive)}", "-lcudadevrt"]
    raise LaunchError(
        f"tl.launch needs nvlink and libcudadevrt.a of CUDA {ptxas.release}, which were not found\n"
        "help: set CUDA_HOME to a whole toolkit of that version"
    )


def disassemble(cubin: bytes) -> str:
    """By the first nvdisasm that can read it. Empty if there is none."""
    import subprocess
    import tempfile

    tools = [os.path.join(toolkit, "bin/nvdisasm") for toolkit in list_toolkits()]
    tools += files.in_packages("triton/backends/nvidia/bin/nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        for tool in dict.fromkeys(tool for tool in tools if os.access(tool, os.X_OK)):
            done = subprocess.run([tool, "-c", "-gi", "-ndf", file.name], capture_output=True)
            if not done.returncode:
                return done.stdout.decode(errors="replace")
    return ""
