"""Draws the layouts that a finding speaks of. A picture shows the first corner of its tile."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence

from tegula._explain.findings import Facts
from tegula.layout._drawing import BANK_BYTES, Cell, colour_of_bank, draw, find_bank

_CELLS = 16


def _apply(images: Sequence[int], index: int) -> int:
    chosen = (image for bit, image in enumerate(images) if index >> bit & 1)
    return functools.reduce(operator.xor, chosen, 0)


def _draw_tile(shape: Sequence[int], alike: int, at: Callable[[int], Cell]) -> str:
    """Neighbours whose indices differ only in the bits `alike` share a cell."""

    def steps(unit: int, end: int) -> range:
        step = 1
        while step < end and step * unit & alike:
            step *= 2
        return range(0, end, step)[:_CELLS]

    total = math.prod(shape)
    if shape[-1] == total:  # One row is wrapped.
        columns = steps(1, total)
        rows = range(0, total, columns.step * _CELLS)[:_CELLS]
        return draw(rows, columns, lambda row, column: at(row + column))
    rows, columns = steps(shape[-1], total // shape[-1]), steps(1, shape[-1])
    return draw(rows, columns, lambda row, column: at(row * shape[-1] + column))


def _draw_threads(shape: Sequence[int], layout: Facts) -> str:
    bases = layout["lanes"] + layout["warps"]

    def cell(element: int) -> Cell:
        thread = sum(1 << bit for bit, base in enumerate(bases) if element & base)
        return Cell(thread, thread // 4 + thread // 32)

    return _draw_tile(shape, ~sum(bases), cell)


def _draw_banks(op: Facts, memory: list[int], width: int, phase: Sequence[int]) -> str:
    size = op["element_bytes"]
    together = {_apply(phase, lane) for lane in range(1 << len(phase))} if phase else set()
    # Runs that no lane of the phase splits are drawn as one cell.
    within = (1 << bit for bit, offset in enumerate(memory) if offset * size < width)

    def cell(element: int) -> Cell:
        bank = find_bank(_apply(memory, element), size)
        return Cell(bank, colour_of_bank(bank), element in together)

    return _draw_tile(op["shape"], sum(bit for bit in within if bit not in phase), cell)


def illustrate(op: Facts) -> Iterator[tuple[str, str]]:
    """Captions and SVG images."""
    bits = math.prod(op.get("shape", ())).bit_length() - 1
    if not bits:
        return
    for access in op["shared"]:
        if len(access["memory"]) == bits:
            width = 16 if access["matrices"] else max(access["bytes"], BANK_BYTES)
            verb = "written" if access["writes"] else "read"
            yield (
                f"Each element's bank. Those in frames are {verb} at once",
                _draw_banks(op, access["memory"], width, access["phase"]),
            )
    if "from" in op:
        yield "The thread that holds each element before", _draw_threads(op["shape"], op["from"])
    if "layout" in op:
        caption = "The thread that holds each element" + " afterwards" * ("from" in op)
        yield caption, _draw_threads(op["shape"], op["layout"])
    if "memory" in op:
        yield "Each element's bank", _draw_banks(op, op["memory"], 16, ())
