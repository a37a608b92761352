"""Keeps a kernel's files and line numbers out of what is compiled and cached.

The compiler gets stand-ins, numbered in the order in which they appear. They are the same wherever
the source lies and however its lines shift. What comes out is then pointed at the present source.

An assertion prints its file and line, so these are in its code. It gets a file of its own, whose
long name leaves room to write `path:line` over it, and the line 1, which then reads as a column.
"""

from __future__ import annotations

import contextlib
import os
import re
from typing import Any

from tegula import _native
from tegula.language._builder import quote

_FILE = "tegula-source-{}"
_ASSERTING_FILE = "tegula-assertion-{:_<238}_"
# Beyond the lines and columns of any library that is linked in with positions of its own.
_FIRST_LINE, _FIRST_ASSERTING_COLUMN = 1 << 24, 1 << 15

_ALIAS = re.compile(r'^(#l\d+) = (loc\((?:callsite\()?)"([^"]*)":(\d+):(\d+)', re.MULTILINE)
_ASSERTING = re.compile(r"tile\.(?:assert|launch) .* loc\((#l\d+)\)$", re.MULTILINE)
_ANY_FILE = rb"tegula-(?:source-\d+|assertion-\d+_+)"


def unquote(text: str) -> str:
    data = re.sub(rb"\\([0-9A-F]{2})", lambda match: bytes([int(match[1], 16)]), text.encode())
    return data.decode(errors="replace")


def _escape_in_octal(path: str) -> bytes:
    return re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % ord(match[0]), path.encode())


class Positions:
    """`tile_ir` has the stand-ins. With `is_verbatim` there are none."""

    def __init__(self, tile_ir: str, is_verbatim: bool = False) -> None:
        # By their stand-ins. An assertion's line and column go by its stand-in's column.
        self._paths: dict[str, str] = {}
        self._lines: dict[int, int] = {}
        self._assertions: dict[int, tuple[int, int]] = {}
        self._asserted_lines: dict[str, int] = {}
        self.tile_ir = tile_ir if is_verbatim else self._replace(tile_ir)

    def _replace(self, tile_ir: str) -> str:
        asserting = set(_ASSERTING.findall(tile_ir))
        files: dict[str, str] = {}
        lines: dict[tuple[str, str], int] = {}

        def replace(match: re.Match[str]) -> str:
            alias, head, path, line, column = match.groups()
            if alias in asserting:
                file = _ASSERTING_FILE.format(len(self._assertions))
                place = 1, _FIRST_ASSERTING_COLUMN + len(self._assertions)
                self._assertions[place[1]] = int(line), int(column)
                self._asserted_lines[file] = int(line)
            else:
                file = files.setdefault(path, _FILE.format(len(files)))
                place = lines.setdefault((path, line), _FIRST_LINE + len(lines)), int(column)
                self._lines[place[0]] = int(line)
            if file not in self._paths:
                self._paths[file] = unquote(path)
            return f'{alias} = {head}"{file}":{place[0]}:{place[1]}'

        return _ALIAS.sub(replace, tile_ir)

    def __repr__(self) -> str:
        return repr((self._paths, self._lines, self._assertions))

    def _locate(self, line: int, column: int) -> tuple[int, int]:
        if line == 1 and column in self._assertions:
            return self._assertions[column]
        return self._lines.get(line, line), column

    def restore_stacks(self, diagnostics: list[dict[str, Any]]) -> list[dict[str, Any]]:
        def restore(file: str, line: int, column: int) -> tuple[str, int, int]:
            return self._paths.get(file, file), *self._locate(line, column)

        return [each | {"stack": [restore(*at) for at in each["stack"]]} for each in diagnostics]

    def restore(self, stage: str, data: bytes) -> bytes:
        if not self._paths or stage == "plan":
            return data
        if stage in ("cubin", "hsaco"):
            return self._restore_binary(data, is_format=stage == "hsaco")

        def restore_place(match: re.Match[bytes]) -> bytes:
            old = int(match["line"]), int(match["column"] or 0)
            if (new := self._locate(*old)) == old:
                return match[0]
            line, column = new
            head = match["head"] + b"%d" % line
            return head + match["gap"] + b"%d" % column if match["column"] else head

        def restore_name(match: re.Match[bytes]) -> bytes:
            path = self._paths.get(match[0].decode(), match[0].decode())
            is_ir = stage in ("planned", "block", "llir")
            return quote(path)[1:-1].encode() if is_ir else _escape_in_octal(path)

        head = rb'%s"?:' % _ANY_FILE  # As MLIR and AMD's comments spell a position.
        if stage not in ("planned", "block"):
            head += rb"|\b(?:line|scopeLine): |\.loc\s+\d+ "  # As LLVM and an assembler do.
        place = rb"(?P<head>%s)(?P<line>\d+)(?:(?P<gap>:|, column: | )(?P<column>\d+))?" % head
        # The name in an assertion's message is data of a fixed size, and stays.
        name = rb'%s(?="|:\d+:\d)' % _ANY_FILE
        start = data.find(b"\n!") + 1 if stage == "llir" else 0  # Only its metadata has any.
        return data[:start] + re.sub(name, restore_name, re.sub(place, restore_place, data[start:]))

    def _restore_binary(self, binary: bytes, is_format: bool) -> bytes:
        files = {}
        for file, path in self._paths.items():
            modified = size = 0
            with contextlib.suppress(OSError, ValueError):
                status = os.stat(path)
                modified, size = max(int(status.st_mtime), 0), status.st_size
            lines = {1: self._asserted_lines[file]} if file in self._asserted_lines else self._lines
            files[file] = path.encode(), modified, size, lines
        binary = _native.rewrite_line_table(binary, files)

        def restore(match: re.Match[bytes]) -> bytes:
            file = match[1].decode()
            position = f"{self._paths[file]}:{self._asserted_lines[file]}".encode()
            room = len(file)
            if is_format:
                room -= position.count(b"%")
            position = position[-room:].replace(b"%", b"%%" if is_format else b"%")
            return (position + match[2]).ljust(len(match[0]), b"\0")

        return re.sub(rb"(tegula-assertion-\d+_+)([^\0]*)", restore, binary)
