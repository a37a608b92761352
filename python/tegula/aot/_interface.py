"""What a kernel compiled ahead of time promises its callers: its parameters, hints and grid."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tegula import _native
from tegula.errors import LaunchError
from tegula.language import _types
from tegula.language._constexpr import constexpr
from tegula.runtime import _compiler

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "/", ast.Mod: "%"}
_FUNCTIONS = {
    "cdiv": "(({0} + {1} - 1) / {1})",
    "min": "min({0}, {1})",
    "max": "max({0}, {1})",
}
_MAX_GRID_TEXT = 2000


class Argument(NamedTuple):
    name: str
    # As spelled in the signature, without its hint.
    text: str
    declared: _types.dtype | constexpr
    multiple_of: int = 1


def parse_signature(signature: str, names: Sequence[str], help: str = "") -> list[Argument]:
    """Read, say, `*fp32:16, i32, 1024`: a type with an optional hint, or a constant, for each."""
    items = [item.strip() for item in signature.split(",")] if signature.strip() else []
    if len(items) != len(names):
        raise ValueError(
            f"the signature has {len(items)} entries, but the kernel has {len(names)} parameters: "
            f"{', '.join(names)}\nhelp: {help or 'give a type or a constant for each'}"
        )
    return list(map(_parse_argument, names, items))


def _parse_argument(name: str, item: str) -> Argument:
    text, _, hint = (part.strip() for part in item.partition(":"))
    problem = ValueError(
        f"`{name}` cannot be {item!r}\n"
        "help: give a type (i32, fp32, *fp16), a type with a hint (*fp16:16, i32:16, i32:1), "
        "or a constant (128, 0.5, True, None, 'text', tl.float16)"
    )
    try:
        if text.startswith("tl.") and not hint:
            element = _types.dtype(text[3:].replace("bfloat", "bf").replace("float", "fp"))
            return Argument(name, text, constexpr(element))
        if not re.fullmatch(r"\*?[a-z]\w*", text):
            return Argument(name, item, constexpr(ast.literal_eval(item)))
        declared = _compiler.parse_type(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise problem from None
    if hint == "1" and declared.is_int():
        return Argument(name, "1", constexpr(1))
    if hint and (hint not in ("2", "4", "8", "16", "32", "64", "128") or declared.is_floating()):
        raise problem
    if declared.is_fp8():
        raise problem
    return Argument(name, text, declared, int(hint or 1))


def at_run_time(arguments: Sequence[Argument]) -> list[Argument]:
    return [argument for argument in arguments if not isinstance(argument.declared, constexpr)]


def parse_grid(grid: str, arguments: Sequence[Argument]) -> list[str]:
    """Turn up to three Python expressions over the arguments into a plan's."""
    values: dict[str, str] = {}
    for position, argument in enumerate(at_run_time(arguments)):
        declared: Any = argument.declared
        if declared.is_int():
            values[argument.name] = f"arg{position}"
        if declared.is_int_unsigned() and 1 < declared.int_bitwidth < 64:
            count = 1 << declared.int_bitwidth  # The runtime holds it sign-extended.
            values[argument.name] = f"((arg{position} + {count}) % {count})"
    for name, _, declared, _ in arguments:
        if isinstance(declared, constexpr) and type(declared.value) is int:
            values[name] = f"({declared.value})"

    def translate(node: ast.expr) -> str:
        match node:
            case ast.BinOp(_, ast.FloorDiv() | ast.Mod(), ast.Constant(0)) | ast.Call(
                ast.Name("cdiv"), [_, ast.Constant(0)]
            ):
                raise ValueError(f"the grid divides by zero in `{ast.unparse(node)}`")
            case ast.Constant(value=int(value)):
                return str(int(value))
            case ast.Name(id=name) if name in values:
                return values[name]
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return f"({translate(left)} {_OPERATORS[type(op)]} {translate(right)})"
            case ast.Call(ast.Name(id=name), [x, y], []) if name in _FUNCTIONS:
                text = _FUNCTIONS[name].format(translate(x), translate(y))
                if len(text) < _MAX_GRID_TEXT:
                    return text
        raise ValueError(
            f"the grid cannot use `{ast.unparse(node)}`\nhelp: it takes + - * // % cdiv min max, "
            f"integers, and these arguments: {', '.join(values)}"
        )

    try:
        tree: Any = ast.parse(grid.strip(), mode="eval").body
        axes = [translate(axis) for axis in getattr(tree, "elts", [tree])]
    except (SyntaxError, RecursionError, MemoryError):
        axes = []
    if not 1 <= len(axes) <= 3:
        raise ValueError(
            f"the grid is one to three expressions, such as 'cdiv(n, 128)', got {grid!r}"
        )
    return axes + ["1"] * (3 - len(axes))


def write_plan(name: str, arguments: Sequence[Argument], grid: Sequence[str]) -> str:
    """The interface as a launch plan, which is how the runtime reads it."""
    lines = ["tegula-plan 1", f"name {name}"]
    for position, argument in enumerate(at_run_time(arguments)):
        declared: Any = argument.declared
        kind = "pointer" if declared.is_ptr() else "integer" if declared.is_int() else "float"
        lines.append(f"parameter {kind}; {max(declared.itemsize, 1)}; {argument.name}")
        if argument.multiple_of > 1:
            lines.append(f"guard arg{position} % {argument.multiple_of} == 0")
    plan = "\n".join([*lines, f"grid {'; '.join(grid)}", "block 1; 0; 1", ""])
    try:
        _native.Bundle(plan)
    except LaunchError:
        raise ValueError("the grid is too large or too deeply nested for the runtime") from None
    return plan
