"""What libraries ask of Triton's back ends: the options, the least dot and the assembler."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from tegula.runtime import _compiler, _driver
from tegula.runtime._toolchain import nvidia

_DEFAULTS = dict.fromkeys(_compiler.OPTIONS) | _compiler.Options()._asdict()
# Libraries read its fields to learn which keywords a launch takes.
Options = dataclasses.make_dataclass("Options", [(x, Any, value) for x, value in _DEFAULTS.items()])


class BaseBackend:
    def __init__(self, target: _driver.GPUTarget) -> None:
        self.target = target

    def hash(self) -> str:
        return f"{self.target.backend}-{self.target.arch}"

    def parse_options(self, options: Mapping[str, Any]) -> Any:
        return Options(**_compiler.Options.read(options)._asdict())

    @staticmethod
    def parse_attr(mark: str) -> list[list[Any]]:
        return [["tt.divisibility", 16]] if "D" in mark else []


def make_backend(target: _driver.GPUTarget) -> BaseBackend:
    return BaseBackend(target)


def min_dot_size(target: _driver.GPUTarget) -> Callable[[Any, Any], tuple[int, int, int]]:
    """The least M, N and K that fill a matrix instruction's depth. A dot may be smaller still."""
    return lambda lhs, rhs: (1, 1, 32 if lhs.scalar.primitive_bitwidth == 8 else 16)


def get_ptxas(arch: int) -> SimpleNamespace:
    ptxas = nvidia.get_ptxas(f"sm_{arch}", nvidia.get_cuda())
    return SimpleNamespace(path=ptxas.path, version=ptxas.release.rpartition(".")[0])


def ptx_get_version(cuda_version: str) -> int:
    major, minor = map(int, cuda_version.split(".")[:2])
    return nvidia.Ptxas("", (major, minor, 0), []).ptx_version
