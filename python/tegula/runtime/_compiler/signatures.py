"""Compiles a kernel from the types of its arguments, before any launch."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from tegula import _native
from tegula._frontend import DescriptorType, emit_kernel
from tegula.language import _types
from tegula.language._constexpr import constexpr
from tegula.runtime._compiler.options import Options
from tegula.runtime._compiler.request import Goal, Request, read_disabled

# The integers of a typical launch: one that is a multiple of every tile's extent, and one of none.
_ROUND_SIZE, _ODD_SIZE = 4096, 4093
_TYPICAL_GRID = (1024, 16, 16)
TYPICAL_MULTIPROCESSORS = 132
_PLACEHOLDER_BYTES = 1 << 28
_DESCRIPTOR = re.compile(r"tensordesc<(\w+)\[(\d+(?:, ?\d+){0,4})\](?:, ?(nan|zero))?>")


def parse_type(text: Any) -> Any:
    """What the front end takes for `i32`, `*fp16`, `tensordesc<fp16[8, 64]>` or a tuple of them."""
    if isinstance(text, tuple):
        return tuple(map(parse_type, text))
    if match := _DESCRIPTOR.fullmatch(text):
        block_shape = ast.literal_eval(f"({match[2]},)")
        return DescriptorType(_types.str_to_ty(match[1]), block_shape, match[3] or "zero")
    if text.count("*") > 1 or text.endswith("void"):
        raise ValueError(f"no argument has the type {text}")
    return _types.str_to_ty(text)


def spell_type(declared: Any) -> Any:
    if isinstance(declared, DescriptorType):
        return f"tensordesc<{spell_type(declared.element)}{list(declared.block_shape)}>"
    if isinstance(declared, tuple):
        return tuple(map(spell_type, declared))
    if isinstance(declared, _types.pointer_type):
        return "*" + "k" * declared.is_const() + spell_type(declared.element_ty)
    if isinstance(declared, _types.dtype):
        return declared.name.replace("uint", "u").replace("int", "i")
    return "constexpr"


def spell_signature(
    names: Sequence[str], declared: Sequence[Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """By name and as Triton has them: the type of each argument, and the value of each constant."""
    named = dict(zip(names, declared, strict=True))
    constants = {name: x.value for name, x in named.items() if isinstance(x, constexpr)}
    return {name: spell_type(x) for name, x in named.items()}, constants


def _find_listed(kernel: Any, declared: Sequence[Any], attribute: str) -> tuple[int, ...]:
    """The run-time arguments of the parameters for which `attribute` is true."""
    pairs = zip(kernel.params, declared, strict=True)
    flags = [getattr(parameter, attribute) for parameter, x in pairs for _ in flatten(x)]
    return tuple(position for position, flag in enumerate(flags) if flag)


def make_request(
    kernel: Any, declared: Sequence[Any], options: Options, goal: Goal
) -> tuple[Request, list[Any]]:
    """Run the front end on a jit function. Also return the state of Python that it read."""
    emitted = emit_kernel(kernel, declared, options.for_front_end(goal.target))
    signature, constants = spell_signature(kernel.arg_names, declared)
    name, text = (
        kernel.repr(SimpleNamespace(signature=signature, constants=constants)),
        emitted.text,
    )
    if name != kernel.__name__:
        symbol = re.sub(r"\W|^(?=\d|_?$)", "_", name, flags=re.ASCII)
        text = text.replace(f"func.func @{emitted.name}(", f"func.func @{symbol}(", 1)
    request = Request(
        name,
        text,
        options,
        *goal,
        libraries=tuple(emitted.extern_libs.items()),
        constants=emitted.constants,
        types=tuple(f"{name}={x}" for name, x in signature.items() if x != "constexpr"),
        opaque=_find_listed(kernel, declared, "do_not_specialize"),
        unaligned=_find_listed(kernel, declared, "do_not_specialize_on_alignment"),
        disabled=read_disabled(),
    )
    return request, emitted.dependencies


def flatten(declared: Any) -> list[_types.dtype]:
    """The types of the run-time values that stand for an argument."""
    if isinstance(declared, DescriptorType):
        rank = len(declared.block_shape)
        integers = [_types.int32] * rank + [_types.int64] * (rank - 1)
        return [_types.pointer_type(declared.element), *integers]
    if isinstance(declared, tuple):
        return [leaf for item in declared for leaf in flatten(item)]
    return [declared] if isinstance(declared, _types.dtype) else []


def make_sample(
    declared: Sequence[Any], round_ones: Collection[int], known: Mapping[int, int] = {}
) -> _native.LaunchValues:
    """A typical launch: large and aligned arrays, and at the given positions among the run-time
    values, round integers or `known` ones."""
    leaves = flatten(tuple(declared))
    numbers = [
        known.get(
            i, (_ROUND_SIZE if i in round_ones else _ODD_SIZE) * (x.is_int() and x.itemsize > 1)
        )
        for i, x in enumerate(leaves)
    ]
    values = _native.LaunchValues(numbers, _TYPICAL_GRID)
    values.multiprocessors = TYPICAL_MULTIPROCESSORS
    place_apart(values, [n for n, leaf in enumerate(leaves) if leaf.is_ptr()])
    return values


def place_apart(values: _native.LaunchValues, positions: Sequence[int]) -> None:
    """Make the pointers at these positions stand for large, aligned and separate arrays."""
    for number, position in enumerate(positions, start=1):
        begin = 2 * number * _PLACEHOLDER_BYTES
        values.set_pointer(position, begin, begin, begin + _PLACEHOLDER_BYTES)
