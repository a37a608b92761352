"""Compiles a kernel from the types of its arguments, before any launch."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Sequence
from typing import Any

from tegula import _native
from tegula._frontend import DescriptorType, KernelFunction, emit_kernel
from tegula.language import _types
from tegula.runtime._compiler.building import Request
from tegula.runtime._compiler.options import Options

# The integers of a typical launch: one that is a multiple of every tile's extent, and one of none.
_ROUND_SIZE, _ODD_SIZE = 4096, 4093
_TYPICAL_GRID = (1024, 16, 16)
TYPICAL_MULTIPROCESSORS = 132
_PLACEHOLDER_BYTES = 1 << 28
_DESCRIPTOR = re.compile(r"tensordesc<(\w+)\[(\d+(?:, ?\d+)*)\]>")


def parse_type(text: Any) -> Any:
    """What the front end takes for `i32`, `*fp16`, `tensordesc<fp16[8, 64]>` or a tuple of them."""
    if isinstance(text, tuple):
        return tuple(map(parse_type, text))
    if match := _DESCRIPTOR.fullmatch(text):
        return DescriptorType(_types.str_to_ty(match[1]), ast.literal_eval(f"({match[2]},)"))
    if text.count("*") > 1 or text.endswith("void"):
        raise ValueError(f"no argument has the type {text}")
    return _types.str_to_ty(text)


def make_request(
    kernel: KernelFunction,
    declared: Sequence[Any],
    options: Options,
    target: str,
    chip: str | None,
) -> tuple[Request, list[Any]]:
    """Run the front end. Also return the state of Python that it read."""
    emitted = emit_kernel(kernel, declared, options.for_front_end(target))
    libraries = tuple(emitted.extern_libs.items())
    request = Request(
        kernel.__name__, emitted.text, options, target, chip, libraries, emitted.constants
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


def make_sample(declared: Sequence[Any], round_ones: Collection[int]) -> _native.LaunchValues:
    """A typical launch: large and aligned arrays, and round integers at the given positions."""
    leaves = [(i, leaf) for i, argument in enumerate(declared) for leaf in flatten(argument)]
    numbers = [
        (_ROUND_SIZE if i in round_ones else _ODD_SIZE) * (leaf.is_int() and leaf.itemsize > 1)
        for i, leaf in leaves
    ]
    values = _native.LaunchValues(numbers, _TYPICAL_GRID)
    values.multiprocessors = TYPICAL_MULTIPROCESSORS
    place_apart(values, [n for n, (_, leaf) in enumerate(leaves) if leaf.is_ptr()])
    return values


def place_apart(values: _native.LaunchValues, positions: Sequence[int]) -> None:
    """Make the pointers at these positions stand for large, aligned and separate arrays."""
    for number, position in enumerate(positions, start=1):
        begin = 2 * number * _PLACEHOLDER_BYTES
        values.set_pointer(position, begin, begin, begin + _PLACEHOLDER_BYTES)
