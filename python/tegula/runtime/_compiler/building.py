"""From tile IR to a binary, by way of the disk cache."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from tegula import _native
from tegula.errors import CompilationError, OutOfResources, PTXASError, render_diagnostic
from tegula.runtime import _cache, _settings, _toolchain
from tegula.runtime._compiler.options import Options


class Request(NamedTuple):
    """What all variants of a kernel have in common."""

    name: str
    tile_ir: str
    options: Options
    target: str
    # What to assemble for. None stops at LLVM IR, which is what the simulator runs.
    chip: str | None
    # The paths that the kernel itself names, by library.
    libraries: tuple[tuple[str, str], ...] = ()
    # As NAME=VALUE, for people. The tile IR has all that they do to the code.
    constants: tuple[str, ...] = ()


class Build(NamedTuple):
    """One variant."""

    hash: str
    stages: dict[str, bytes]
    remarks: list[dict[str, Any]]
    usage: dict[str, Any]  # From the assembler's log.


def check_tile_ir(text: str, path: str) -> None:
    """Refuse a file that is not a valid kernel for any target."""
    stages, diagnostics = _native.compile(text, _native.CompileOptions(), [], 0)
    for each in diagnostics:
        if each["kind"] == "error" and not stages["block"]:
            raise CompilationError(
                each["message"],
                each["help"]
                or f"{path} is not valid tile IR; if it was cut short or damaged, emit it again",
                [(path if file in ("", "-") else file, *at) for file, *at in each["stack"]],
            )


def build(
    request: Request, sample: _native.LaunchValues | None, large_arrays: bool = False
) -> Build:
    """The variant that best suits `sample`.

    Without one, the general variant: it assumes only the types, and whether an array is large.
    """
    assembler = _toolchain.get_assembler(request.target) if request.chip else None
    libraries = _find_libraries(request)
    options = _native_options(request, sample)
    options.large_arrays = large_arrays
    key = _cache.digest(
        _native.BUILD_ID,
        request.tile_ir.encode(),
        request._replace(tile_ir="", constants=()),
        assembler and assembler.version,
        options.disabled,
        options.verify_each_pass,
        sample is None,
        large_arrays,
        *libraries.values(),
    )

    if not _settings.text("DUMP_DIR"):
        for facts, stages in _cache.read(key):
            if sample is None or _native.Variant(stages["plan"]).suits(sample):
                return _announce(Build(stages=stages, **facts))
    else:
        options.dump_folder = _make_dump_folder(request, key)

    stages, diagnostics = _native.compile(
        request.tile_ir, options, list(libraries), assembler.ptx_version if assembler else 0
    )
    try:
        _raise_errors(request, diagnostics)
        result = Build(_cache.digest(key, stages["plan"]), stages, diagnostics, {})
        if request.chip or (options.verify_each_pass and _toolchain.has_assembler(request.target)):
            assemble(request, result)
    finally:
        if options.dump_folder:
            _dump(options.dump_folder, request, stages)
    facts = {name: value for name, value in result._asdict().items() if name != "stages"}
    _cache.write(key, _cache.Entry(facts, stages), name=result.hash)
    return _announce(result)


def assemble(request: Request, result: Build) -> None:
    """Add the stages after LLVM IR."""
    assembler = _toolchain.get_assembler(request.target)
    stages, fuses = result.stages, request.options.enable_fp_fusion
    vendor = _toolchain.get_vendor(request.target)
    if vendor.assembly not in stages:
        stages[vendor.assembly] = _native.translate_to_assembly(
            stages["llir"], request.target, assembler.ptx_version, fuses
        )
    arguments = stages[vendor.assembly], assembler.path, request.chip or request.target
    if vendor is _toolchain.AMD:
        binary, usage = _native.assemble_amdgcn(*arguments)
    else:
        has_children = b"\nchild " in stages["plan"]
        linking = _toolchain.find_device_runtime(assembler.path) if has_children else []
        try:
            binary, usage = _native.assemble_ptx(*arguments, fuses, linking)
        except PTXASError as error:
            raise PTXASError(_point_at_source(str(error), stages["ptx"])) from None
    result.usage.update(usage)
    stages[vendor.binary] = binary


def _point_at_source(log: str, ptx: bytes) -> str:
    """The first complaint in the assembler's log, at the user's line if it has one."""
    complaint = re.search(r", line (\d+); (?:error|fatal) *: (.*)", log)
    before = b"\n".join(ptx.split(b"\n")[: int(complaint[1])]) if complaint else b""
    places = re.findall(rb"\.loc\s+(\d+) (\d+) (\d+)", before)
    file = places and re.search(rb'\.file\s+%s "(.*)"' % places[-1][0], ptx)
    if not (complaint and file):
        return log
    path = os.fsdecode(file[1].decode("unicode_escape").encode("latin-1"))
    return render_diagnostic(
        f"ptxas refused `{before.splitlines()[-1].strip().decode(errors='replace')}`: {complaint[2]}",
        "check the inline assembly and its constraints against the target",
        [(path, *map(int, places[-1][1:]))],
    )


def word_remarks(result: Build) -> list[str]:
    remarks = [
        render_diagnostic(remark["message"], remark["help"], remark["stack"], severity="remark")
        for remark in result.remarks
    ]
    if spilled := result.usage.get("spilled_bytes"):
        remarks.append(
            f"remark: each thread spills {spilled} bytes of registers\n"
            "help: use smaller tiles or more warps"
        )
    return remarks + [f"remark: ptxas: {line}" for line in result.usage.get("advisories", ())]


def _announce(result: Build) -> Build:
    if _settings.flag("REMARKS"):
        for remark in word_remarks(result):
            print(remark, file=sys.stderr)
    return result


def _native_options(
    request: Request, sample: _native.LaunchValues | None
) -> _native.CompileOptions:
    options = _native.CompileOptions()
    options.target = request.target
    options.num_warps = request.options.num_warps
    options.num_stages = max(request.options.num_stages, 1)
    options.max_registers = request.options.maxnreg
    options.fuse_float_ops = request.options.enable_fp_fusion
    options.sample = sample
    options.checks_promises = request.chip is None
    options.disabled = sorted(_settings.text("DISABLE").replace(",", " ").split())
    options.verify_each_pass = _settings.flag("VERIFY")
    return options


def _find_libraries(request: Request) -> dict[str, Any]:
    """The paths to link, each with what tells its contents from any other's."""
    paths = dict(request.libraries) | dict(request.options.extern_libs)
    libraries: dict[str, Any] = {}
    for name, path in paths.items():
        if path:
            try:
                with open(path, "rb") as file:
                    libraries[path] = file.read()
            except OSError as error:
                raise CompilationError(
                    f"the library `{name}` cannot be read from {path}: {error.strerror}",
                    help="give the path of its LLVM bitcode in extern_libs",
                ) from None
    for path in _toolchain.find_libraries(request.target):
        libraries.setdefault(path, _toolchain.identify(path))
    return libraries


def _raise_errors(request: Request, diagnostics: list[dict[str, Any]]) -> None:
    for diagnostic in diagnostics:
        message, help, stack = diagnostic["message"], diagnostic["help"], diagnostic["stack"]
        if diagnostic["kind"] == "resources":
            sizes = diagnostic["required"], diagnostic["limit"]
            raise OutOfResources(*sizes, diagnostic["resource"], stack)
        if diagnostic["kind"] == "internal":
            raise CompilationError(
                f"Tegula failed on `{request.name}`, through no fault of the kernel: {message}",
                f"please report this, with {_save_reproducer(request)}",
                stack,
            )
        if diagnostic["kind"] == "error":
            names_library = any(f"'__{name}_" in message for name in ("nv", "ocml", "ockl"))
            if names_library and not _toolchain.find_libraries(request.target):
                help = _toolchain.missing_library_help(request.target)
            raise CompilationError(message, help, stack)


def _save_reproducer(request: Request) -> str:
    import tempfile

    with contextlib.suppress(OSError):
        descriptor, path = tempfile.mkstemp(prefix="tegula-", suffix=".mlir")
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(f"// {request.target}, {request.options!r}\n{request.tile_ir}")
        return path
    return "the kernel's source"


def _make_dump_folder(request: Request, key: str) -> str:
    """Each variant gets a folder of its own."""
    stem = os.path.join(_settings.text("DUMP_DIR"), f"{request.name}-{key[:8]}")
    folder, number = stem, 1
    while True:
        try:
            os.makedirs(folder)
        except FileExistsError:
            number += 1
            folder = f"{stem}-{number}"
        else:
            return folder


def _dump(folder: str, request: Request, stages: Mapping[str, bytes]) -> None:
    for stage, data in {"tile": request.tile_ir.encode(), **stages}.items():
        with open(os.path.join(folder, f"kernel.{stage}"), "wb") as file:
            file.write(data)
