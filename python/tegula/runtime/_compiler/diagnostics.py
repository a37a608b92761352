"""Turns what the compiler and the assembler report into errors and remarks."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Any

from tegula import _native
from tegula.errors import CompilationError, OutOfResources, render_diagnostic
from tegula.runtime import _toolchain
from tegula.runtime._compiler.request import Request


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


def point_at_source(log: str, ptx: bytes) -> str:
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


def word_remarks(missed: list[dict[str, Any]], usage: dict[str, Any]) -> list[str]:
    remarks = [
        render_diagnostic(remark["message"], remark["help"], remark["stack"], severity="remark")
        for remark in missed
    ]
    if spilled := usage.get("spilled_bytes"):
        remarks.append(
            f"remark: each thread spills {spilled} bytes of registers\n"
            "help: use smaller tiles or more warps"
        )
    return remarks + [f"remark: ptxas: {line}" for line in usage.get("advisories", ())]


def raise_errors(request: Request, diagnostics: list[dict[str, Any]]) -> None:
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
                help = _toolchain.get_vendor(request.target).missing_library_help
            raise CompilationError(message, help, stack)


def _save_reproducer(request: Request) -> str:
    import tempfile

    with contextlib.suppress(OSError):
        descriptor, path = tempfile.mkstemp(prefix="tegula-", suffix=".mlir")
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(f"// {request.target}, {request.options!r}\n{request.tile_ir}")
        return path
    return "the kernel's source"
