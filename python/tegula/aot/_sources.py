"""What can be compiled ahead of time: a jit function, or a file of tile IR."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tegula import _native
from tegula.aot._signature import Argument
from tegula.errors import CompilationError
from tegula.language._constexpr import constexpr
from tegula.runtime import JITFunction, _compiler

_BYTECODE_MAGIC = b"ML\xefR"
_IR_TYPES = {
    "f16": "fp16",
    "f32": "fp32",
    "f64": "fp64",
    "f8E4M3FN": "fp8e4nv",
    "f8E4M3FNUZ": "fp8e4b8",
    "f8E5M2": "fp8e5",
    "f8E5M2FNUZ": "fp8e5b16",
}


class PythonSource:
    signature_help = ""

    def __init__(self, kernel: JITFunction[Any]) -> None:
        self._kernel = kernel
        self.name, self.parameters = kernel.__name__, kernel.arg_names

    def request(
        self, arguments: Sequence[Argument], options: _compiler.Options, goal: _compiler.Goal
    ) -> _compiler.Request:
        for parameter, argument in zip(self._kernel.params, arguments, strict=True):
            if parameter.is_constexpr and not isinstance(argument.declared, constexpr):
                raise ValueError(
                    f"`{argument.name}` is a tl.constexpr, but the signature gives it the type "
                    f"{argument.text}\nhelp: give its value"
                )
        declared = [argument.declared for argument in arguments]
        return _compiler.make_request(self._kernel, declared, options, goal)[0]


def _read_tile_ir(path: str | os.PathLike[str]) -> str:
    data = Path(path).read_bytes()
    if not data.startswith(_BYTECODE_MAGIC):
        return data.decode("utf-8-sig", errors="replace")
    try:
        return _native.print_bytecode(data)
    except CompilationError as error:
        help = f"{path} is not valid bytecode of tile IR; if it was damaged, emit it again"
        raise CompilationError(error.message, help) from None


class IRSource:
    signature_help = "tile IR has no constexprs or other constants left, so leave them out"

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._text = _read_tile_ir(path)
        _compiler.check_tile_ir(self._text, os.fspath(path))
        code = re.sub(r'"(?:[^"\\\n]|\\.)*"|//.*', "", self._text)
        heading = re.search(r"func\.func\s+@(\w+)\s*\(((?:[^{}]|\{[^{}]*=[^{}%]*\})*)", code)
        if not heading:
            raise ValueError(f"{path} holds no kernel in tile IR")
        self.name = heading[1]
        found = re.findall(r"%([\w.$-]+)\s*:\s*(!tile\.ptr<\s*)?(\w+)", heading[2])
        self._types = {name: "*" * bool(ptr) + _IR_TYPES.get(x, x) for name, ptr, x in found}
        self.parameters = list(self._types)

    def request(
        self, arguments: Sequence[Argument], options: _compiler.Options, goal: _compiler.Goal
    ) -> _compiler.Request:
        for argument, expected in zip(arguments, self._types.values(), strict=True):
            given = re.sub(r"^(\*?)k?u", r"\1i", argument.text.replace("*k", "*"))
            if {"*i1": "*i8"}.get(given, given) != expected:
                raise ValueError(f"`{argument.name}` is {expected} in the IR, not {argument.text}")
        disabled = _compiler.read_disabled()
        return _compiler.Request(self.name, self._text, options, *goal, disabled=disabled)
