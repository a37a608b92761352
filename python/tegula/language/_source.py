"""Finds and parses the definition of a Python function."""

from __future__ import annotations

import ast
import linecache
import os
import re
import threading
import zlib
from collections.abc import Callable
from typing import Any

from tegula._lazy import cached_property
from tegula.errors import CompilationError, SourceLocation

_CODE_LINE = re.compile(r"([ \t]*)[^\s#]")

# Python 3.11 raises SystemError if two threads parse at once, as the autotuner's do.
_parsing = threading.RLock()
os.register_at_fork(
    before=_parsing.acquire, after_in_parent=_parsing.release, after_in_child=_parsing.release
)


class Source:
    """A function's lines, as they were when it was defined. Parsing waits until it is needed."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._name = fn.__code__.co_name
        self._first_line = fn.__code__.co_firstlineno
        self.file = fn.__code__.co_filename
        # Read now, or a file that is edited before the first launch would give other code.
        linecache.checkcache(self.file)
        self._lines = linecache.getlines(self.file, fn.__globals__)

    @cached_property
    def tree(self) -> ast.FunctionDef:
        """The definition, with the file's own line and column numbers."""
        start = self._first_line - 1
        first = _CODE_LINE.match(self._lines[start]) if start < len(self._lines) else None
        if first:
            # It ends before some line that is indented no deeper. Decorators, brackets and long
            # strings have such lines too, but what comes before those does not parse.
            for end in range(start + 1, len(self._lines) + 1):
                following = _CODE_LINE.match(self._lines[end]) if end < len(self._lines) else first
                if not following or len(following[1]) > len(first[1]):
                    continue
                if tree := self._parse(start, end, is_indented=bool(first[1])):
                    return tree
        raise CompilationError(
            f"Python has no source for `{self._name}`, which was defined in {self.file}",
            help="define kernels with `def` in a file or a notebook, not through exec or stdin",
        )

    def _parse(self, start: int, end: int, is_indented: bool) -> ast.FunctionDef | None:
        padding = "if 1:" * is_indented + "\n" * start
        try:
            with _parsing:
                node = ast.parse(padding + "".join(self._lines[start:end])).body[0]
        except SyntaxError:
            return None
        node = node.body[0] if isinstance(node, ast.If) else node
        return node if isinstance(node, ast.FunctionDef) and node.name == self._name else None

    @cached_property
    def text(self) -> str:
        """The definition without its decorators and its indentation."""
        lines = self._lines[self.tree.lineno - 1 : self.tree.end_lineno]
        indentation = lines[0][: self.tree.col_offset]
        return "".join(line.removeprefix(indentation) for line in lines)

    def replaced_by(self, text: str) -> Source:
        """Another definition of the same function, in a file of its own for messages to quote."""
        source = object.__new__(Source)
        source._name, source._first_line = self._name, 1
        source._lines = text.lstrip("\n").splitlines(keepends=True)
        source.file = f"<{self._name}, replaced by {zlib.crc32(text.encode()):08x}>"
        linecache.cache[source.file] = len(text), None, source._lines, source.file
        return source

    def before(self, node: Any) -> str:
        """What stands in a node's first line before it."""
        place = self.locate(node)
        return self._lines[place.line - 1][: place.column - 1]

    def locate(self, node: Any) -> SourceLocation:
        """Where a node starts, and how far it reaches on that line."""
        line = self._lines[node.lineno - 1]
        start, end = node.col_offset, node.end_col_offset
        if not line.isascii():  # Nodes count bytes.
            start, end = (len(line.encode()[:at].decode(errors="ignore")) for at in (start, end))
        if node.end_lineno != node.lineno:
            end = len(line.rstrip())
        return SourceLocation(self.file, node.lineno, start + 1, end + 1)
