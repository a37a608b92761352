"""Writes a kernel, with the helpers and the constants that it names, as a file that stands alone."""

import ast
import enum
import inspect
import math
from typing import Any

import triton
import triton.language as tl
from triton.language.extra import libdevice

_HEADER = """import math

import triton
import triton.language as tl
from triton.language.extra import libdevice
"""
_PACKAGES = {"tl": tl, "tl.math": tl.math, "libdevice": libdevice, "tl.extra.cuda": tl.extra.cuda}


def spell(value: Any) -> str:
    """An expression for a constant, or for something of the language."""
    if isinstance(value, tl.constexpr):
        return f"tl.constexpr({spell(value.value)})"
    if isinstance(value, enum.Enum):
        return spell(value.value)
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, int | float | str | None):
        return repr(value)
    if isinstance(value, tuple):
        return f"({''.join(f'{spell(item)}, ' for item in value)})"
    for prefix, package in _PACKAGES.items():
        if value is package:
            return prefix
        for name, member in vars(package).items():
            if member is value or (isinstance(value, tl.dtype) and member == value):
                return f"{prefix}.{name}"
    if value is triton or value is math:
        return str(value.__name__)
    raise TypeError(f"the corpus cannot record {value!r}")


class _File:
    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: dict[Any, str] = {}

    def _choose_name(self, key: Any, wanted: str) -> str:
        while wanted in self._names.values():
            wanted += "_"
        return self._names.setdefault(key, wanted)

    def refer(self, name: str, value: Any) -> str:
        if isinstance(value, triton.JITFunction) and "language" not in value.fn.__module__:
            return self._names.get(value) or self._add_function(value)
        text = spell(value)
        if not isinstance(value, tl.constexpr):
            return text
        if (name, text) not in self._names:
            self.definitions.append(f"{self._choose_name((name, text), name)} = {text}")
        return self._names[name, text]

    def _add_function(self, function: Any) -> str:
        tree: Any = ast.parse(function.src).body[0]
        tree.name = self._choose_name(function, tree.name)
        tree = _Resolver(self, function.fn).visit(tree)
        options = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
        given = ", ".join(f"{x}={getattr(function, x)!r}" for x in options if getattr(function, x))
        self.definitions.append(f"@triton.jit({given})\n{ast.unparse(tree)}")
        return str(tree.name)


class _Resolver(ast.NodeTransformer):
    """Replaces each name from outside a function, dotted or not, by what the file calls it."""

    def __init__(self, file: _File, function: Any) -> None:
        self._file = file
        self._scope = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        for name in (*function.__code__.co_varnames, *function.__code__.co_cellvars):
            self._scope.pop(name, None)

    def _find_holder(self, node: ast.expr) -> Any:
        """What an expression names, if only its attributes can go into the file."""
        value = self._scope.get(node.id) if isinstance(node, ast.Name) else None
        if isinstance(node, ast.Attribute):
            value = getattr(self._find_holder(node.value), node.attr, None)
        try:
            spell(value)
        except TypeError:
            return value
        return None

    def _refer(self, name: str, value: Any) -> ast.expr:
        return ast.parse(self._file.refer(name, value), mode="eval").body

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._refer(node.id, self._scope[node.id]) if node.id in self._scope else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if (holder := self._find_holder(node.value)) is not None:
            return self._refer(node.attr, getattr(holder, node.attr))
        return self.generic_visit(node)


def extract(kernel: Any) -> str:
    file = _File()
    file.refer("", kernel)
    return "\n\n".join([_HEADER, *(f"{text}\n" for text in file.definitions)])
