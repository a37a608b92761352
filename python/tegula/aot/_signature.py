"""Reads a signature, such as `*fp32:16, (i32, i32), tensordesc<fp16[64, 64]>, 1024`."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tegula.language import _types
from tegula.language._constexpr import constexpr
from tegula.runtime import _compiler

_HINTS = ("2", "4", "8", "16", "32", "64", "128")
_MAX_DEPTH = 16
_PIECE = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|.""", re.DOTALL)


class Leaf(NamedTuple):
    """One run-time value. Those of a tuple or a descriptor are named `x.0` or `x.shape.0`."""

    name: str
    type: _types.dtype
    multiple_of: int = 1


class Argument(NamedTuple):
    name: str
    # As spelled in the signature, without its hints.
    text: str
    # What the front end takes.
    declared: Any
    leaves: tuple[Leaf, ...] = ()


def list_leaves(arguments: Sequence[Argument]) -> list[Leaf]:
    return [leaf for argument in arguments for leaf in argument.leaves]


def _split(text: str) -> list[str]:
    """At the commas outside brackets and strings. The last entry may have one after it."""
    items, depth = [""], 0
    for piece in _PIECE.findall(text):
        depth += (piece in "([<") - (piece in ")]>")
        if depth > _MAX_DEPTH:
            raise ValueError("the signature's brackets nest too deeply")
        if piece == "," and depth == 0:
            items.append("")
        else:
            items[-1] += piece
    return [item.strip() for item in (items if items[-1].strip() else items[:-1])]


def parse_signature(signature: str, names: Sequence[str], help: str = "") -> list[Argument]:
    """It has a type with an optional hint, or a constant, for each name."""
    items = _split(signature)
    if len(items) != len(names):
        raise ValueError(
            f"the signature has {len(items)} entries, but the kernel has {len(names)} parameters: "
            f"{', '.join(names)}\nhelp: {help or 'give a type or a constant for each'}"
        )
    return list(map(_parse_argument, names, items))


def _parse_argument(name: str, item: str) -> Argument:
    if item.startswith("(") and item.endswith(")"):
        parts = [_parse_argument(f"{name}.{i}", x) for i, x in enumerate(_split(item[1:-1]))]
        text, declared = f"({', '.join(x.text for x in parts)})", tuple(x.declared for x in parts)
        if leaves := list_leaves(parts):
            return Argument(name, text, declared, tuple(leaves))
        return Argument(name, text, constexpr(tuple(x.value for x in declared)))
    try:
        return _parse_simple(name, item)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(
            f"`{name}` cannot be {item!r}\n"
            "help: give a type (i32, fp32, *fp16, tensordesc<fp16[64, 64]>), a type with a hint "
            "(*fp16:16, i32:16, i32:1), a constant (128, 0.5, True, None, 'text', tl.float16), "
            "or a tuple of these in parentheses"
        ) from None


def _parse_simple(name: str, item: str) -> Argument:
    text, _, hint = (part.strip() for part in item.partition(":"))
    if text.startswith("tl.") and not hint:
        element = _types.dtype(text[3:].replace("bfloat", "bf").replace("float", "fp"))
        return Argument(name, text, constexpr(element))
    if not re.fullmatch(r"\*?[a-z]\w*|tensordesc<.*", text):
        return Argument(name, item, constexpr(ast.literal_eval(item)))

    declared, multiple = _compiler.parse_type(text), int(hint or 1)
    types = _compiler.flatten(declared)
    if hint == "1" and types[0].is_int():
        return Argument(name, "1", constexpr(1))
    if types[0].is_fp8() or (hint and (hint not in _HINTS or types[0].is_floating())):
        raise ValueError(hint)
    leaves = [Leaf(name, types[0], multiple)]
    if len(types) > 1:  # A descriptor's hint is in bytes, for its base and its strides.
        axes, step = range(len(declared.block_shape)), max(multiple // declared.element.itemsize, 1)
        leaves += [Leaf(f"{name}.shape.{axis}", _types.int32) for axis in axes]
        leaves += [Leaf(f"{name}.stride.{axis}", _types.int64, step) for axis in axes[:-1]]
    return Argument(name, text, declared, tuple(leaves))
