"""What a kernel compiled ahead of time promises its callers: its parameters, hints and grid."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from tegula import _native
from tegula._frontend import DescriptorType
from tegula.aot._signature import Argument, list_leaves
from tegula.errors import LaunchError
from tegula.language._constexpr import constexpr

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "/", ast.Mod: "%"}
_FUNCTIONS = {
    "cdiv": "(({0} + {1} - 1) / {1})",
    "min": "min({0}, {1})",
    "max": "max({0}, {1})",
}
_MAX_GRID_TEXT = 2000


def spell_integers(arguments: Sequence[Argument]) -> dict[str, str]:
    """A plan's expression for each run-time integer, by its leaf's name."""
    values = {}
    for position, (name, type, _) in enumerate(list_leaves(arguments)):
        if type.is_int():
            values[name] = f"arg{position}"
        if type.is_int_unsigned() and 1 < type.int_bitwidth < 64:
            count = 1 << type.int_bitwidth  # The runtime holds it sign-extended.
            values[name] = f"((arg{position} + {count}) % {count})"
    return values


def _list_constants(name: str, declared: Any) -> Iterator[tuple[str, int]]:
    value = declared.value if isinstance(declared, constexpr) else declared
    if isinstance(value, DescriptorType):
        yield from _list_constants(f"{name}.block_shape", value.block_shape)
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _list_constants(f"{name}.{index}", item)
    elif type(value) is int:
        yield name, value


def parse_grid(grid: str, arguments: Sequence[Argument]) -> list[str]:
    """Turn up to three Python expressions over the arguments into a plan's."""
    values = spell_integers(arguments)
    for argument in arguments:
        values |= {name: f"({x})" for name, x in _list_constants(argument.name, argument.declared)}
    # As Python spells them: `x.shape[0]`.
    values = {re.sub(r"\.(\d+)", r"[\1]", name): text for name, text in values.items()}

    def translate(node: ast.expr) -> str:
        match node:
            case ast.BinOp(_, ast.FloorDiv() | ast.Mod(), ast.Constant(0)) | ast.Call(
                ast.Name("cdiv"), [_, ast.Constant(0)]
            ):
                raise ValueError(f"the grid divides by zero in `{ast.unparse(node)}`")
            case ast.Constant(value=int(value)):
                return str(int(value))
            case ast.Name() | ast.Subscript() if ast.unparse(node) in values:
                return values[ast.unparse(node)]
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


def write_plan(
    name: str, arguments: Sequence[Argument], grid: Sequence[str], guards: Sequence[str] = ()
) -> str:
    """The interface as a launch plan, which is how the runtime reads it."""
    lines = ["tegula-plan 1", f"name {name}"]
    for position, (leaf, type, multiple_of) in enumerate(list_leaves(arguments)):
        kind = "pointer" if type.is_ptr() else "integer" if type.is_int() else "float"
        lines.append(f"parameter {kind}; {max(type.itemsize, 1)}; {leaf}")
        if multiple_of > 1:
            lines.append(f"guard arg{position} % {multiple_of} == 0")
    lines += [f"guard {guard}" for guard in guards]
    plan = "\n".join([*lines, f"grid {'; '.join(grid)}", "block 1; 0; 1", ""])
    try:
        _native.Bundle().add_interface(plan)
    except LaunchError:
        raise ValueError("the grid is too large or too deeply nested for the runtime") from None
    return plan
