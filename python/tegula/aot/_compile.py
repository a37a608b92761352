"""From a kernel and a signature to the files of a bundle."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tegula import _native
from tegula._frontend import KernelFunction
from tegula.aot import _bundle, _c_source, _interface
from tegula.errors import CompilationError
from tegula.language._constexpr import constexpr
from tegula.runtime import _compiler
from tegula.runtime.compiled import CompiledKernel, get_stages

_OPTIONS = {"num_warps", "num_stages", "maxnreg", "enable_fp_fusion", "debug", "extern_libs"}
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


def compile(
    kernel: KernelFunction | str | os.PathLike[str],
    *,
    signature: str,
    grid: str,
    targets: Sequence[str],
    output: str | os.PathLike[str],
    name: str | None = None,
    emit: str | None = None,
    large_arrays: bool = False,
    **options: Any,
) -> list[Path]:
    """Compile a jit function, or a file of tile IR, into the folder `output`. Return the files.

    `signature` has a type or a constant for each parameter, as in `*fp32:16, i32, 1024`, and `grid`
    is up to three expressions over the parameters, as in `cdiv(n, BLOCK)`. `name` is that of the
    files and of the C function. `emit` asks for just one stage, such as `ptx`, of code that assumes
    the signature and, unless `large_arrays` is set, that no array is large. `options` are those of
    a launch, such as `num_warps`. After an error, nothing has been written.
    """
    source = _PythonSource(kernel) if isinstance(kernel, KernelFunction) else _IRSource(kernel)
    name = name or source.name
    if not _c_source.is_free_name(name):
        raise ValueError(f"`{name}` cannot name a C function\nhelp: choose another with --name")
    if isinstance(targets, str) or not targets:
        raise ValueError(f"targets is a list of one or more chips, got {targets!r}")
    targets = list(dict.fromkeys(map(_compiler.check_target, targets)))
    for target in targets:
        if emit not in (None, *(stages := get_stages(target))):
            raise ValueError(f"{target} has no stage {emit!r}; choose from {', '.join(stages)}")
    if large_arrays and not emit:
        raise ValueError("--large-arrays goes with --emit; a bundle takes arrays of any size")
    if not isinstance(signature, str) or not isinstance(grid, str):
        raise TypeError(
            "the signature and the grid are text, such as '*fp32, i32, 1024' and 'cdiv(n, BLOCK)'"
        )
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"there is no option {', '.join(sorted(unknown))} ahead of time")
    arguments = _interface.parse_signature(signature, source.parameters, source.signature_help)
    interface = _interface.write_plan(name, arguments, _interface.parse_grid(grid, arguments))
    source.check(arguments)

    assembles = emit in (None, *get_stages(targets[0])[-2:])
    requests = [
        source.request(arguments, _compiler.Options.read(options), t, t if assembles else None)
        for t in targets
    ]
    earlier = _bundle.list_binaries(Path(output), name)
    if not emit:
        files = _make_bundle(name, arguments, interface, requests)
        return _write_all(Path(output), files, stale=earlier - files.keys())
    files = {
        f"{name}.{request.target}.{emit}": _emit_stage(request, arguments, emit, large_arrays)
        for request in requests
    }
    if taken := earlier & files.keys():
        raise ValueError(
            f"{Path(output, min(taken))} is part of a bundle\n"
            "help: emit into another folder, or under another --name"
        )
    return _write_all(Path(output), files, stale=())


class _PythonSource:
    signature_help = ""

    def __init__(self, kernel: KernelFunction) -> None:
        self._kernel = kernel
        self.name, self.parameters = kernel.__name__, kernel.arg_names

    def check(self, arguments: Sequence[_interface.Argument]) -> None:
        for parameter, argument in zip(self._kernel.params, arguments, strict=True):
            if parameter.is_constexpr and not isinstance(argument.declared, constexpr):
                raise ValueError(
                    f"`{argument.name}` is a tl.constexpr, but the signature gives it the type "
                    f"{argument.text}\nhelp: give its value"
                )

    def request(
        self, arguments: Sequence[_interface.Argument], *settings: Any
    ) -> _compiler.Request:
        declared = [argument.declared for argument in arguments]
        return _compiler.make_request(self._kernel, declared, *settings)[0]


def _read_tile_ir(path: str | os.PathLike[str]) -> str:
    data = Path(path).read_bytes()
    if not data.startswith(_BYTECODE_MAGIC):
        return data.decode("utf-8-sig", errors="replace")
    try:
        return _native.print_bytecode(data)
    except CompilationError as error:
        help = f"{path} is not valid bytecode of tile IR; if it was damaged, emit it again"
        raise CompilationError(error.message, help) from None


class _IRSource:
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
        self.parameters = [name for name, _, _ in found]
        self._types = ["*" * bool(ptr) + _IR_TYPES.get(type, type) for _, ptr, type in found]

    def check(self, arguments: Sequence[_interface.Argument]) -> None:
        for argument, expected in zip(arguments, self._types, strict=True):
            given = re.sub(r"^(\*?)k?u", r"\1i", argument.text.replace("*k", "*"))
            if {"*i1": "*i8"}.get(given, given) != expected:
                raise ValueError(f"`{argument.name}` is {expected} in the IR, not {argument.text}")

    def request(
        self, arguments: Sequence[_interface.Argument], *settings: Any
    ) -> _compiler.Request:
        return _compiler.Request(self.name, self._text, *settings)


def _samples(arguments: Sequence[_interface.Argument]) -> list[Any]:
    """From the launch that allows the fastest code, to none at all."""
    declared = [argument.declared for argument in arguments]
    hinted = [i for i, argument in enumerate(arguments) if argument.multiple_of > 1]
    return [
        *(_compiler.make_sample(declared, ones) for ones in (range(len(declared)), hinted)),
        None,
    ]


def _emit_stage(
    request: _compiler.Request,
    arguments: Sequence[_interface.Argument],
    stage: str,
    large_arrays: bool,
) -> bytes:
    if stage == "tile":
        return request.tile_ir.encode()
    # Nothing will check guards for this code, so the hints go into the IR.
    multiples = [argument.multiple_of for argument in _interface.at_run_time(arguments)]
    hinted = request._replace(tile_ir=_native.promise_multiples(request.tile_ir, multiples))
    return _compiler.build(hinted, None, large_arrays).stages[stage]


def _make_bundle(
    name: str,
    arguments: Sequence[_interface.Argument],
    interface: str,
    requests: Sequence[_compiler.Request],
) -> dict[str, bytes]:
    variants: list[_bundle.StoredVariant] = []
    for request in requests:
        builds = [_compiler.build(request, sample) for sample in _samples(arguments)]
        builds.insert(-1, _compiler.build(request, None, large_arrays=True))
        kernels = [CompiledKernel(request, build) for build in builds]
        kind = get_stages(request.target)[-1]
        plans = [kernel.asm["plan"] for kernel in kernels]
        # The last variant takes whatever the one for large arrays leaves.
        plans[-1] = re.sub(r"(?m)^guard .*\n", "", plans[-1])
        binaries = {plan: kernel.asm[kind] for plan, kernel in zip(plans, kernels, strict=True)}
        for number, (plan, binary) in enumerate(binaries.items(), start=1):
            suffix = f".{number}" if number < len(binaries) else ""
            file = f"{name}.{request.target}{suffix}.{kind}"
            variants.append(_bundle.StoredVariant(file, plan, binary))

    parameters = _interface.at_run_time(arguments)
    embedded = [(variant.plan, variant.binary) for variant in variants]
    return {
        **{variant.file: variant.binary for variant in variants},
        f"{name}.h": _c_source.write_header(name, parameters).encode(),
        f"{name}.c": _c_source.write_source(name, parameters, interface, embedded).encode(),
        f"{name}.json": _bundle.write_manifest(name, parameters, interface, variants),
    }


def _write_all(folder: Path, files: dict[str, bytes], stale: Iterable[str]) -> list[Path]:
    """Nothing takes its place until all has been written."""
    folder.mkdir(parents=True, exist_ok=True)
    if taken := [name for name in files if (folder / name).is_dir()]:
        raise IsADirectoryError(f"{folder / taken[0]} is a folder")
    with tempfile.TemporaryDirectory(dir=folder, prefix=".tegula-") as staging:
        for name, data in files.items():
            Path(staging, name).write_bytes(data)
        written = [Path(staging, name).replace(folder / name) for name in files]
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    return written
