"""Draws a layout as a grid of numbered, coloured cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

BANKS, BANK_BYTES = 32, 4

_COLOURS = ("#a8d1f0", "#ffd59e", "#b5e3b0", "#f7b6b2", "#d4c1ec", "#f9f0a3", "#a6e6e0", "#f5c4e1")
_HEIGHT, _DIGIT = 20, 7


class Cell(NamedTuple):
    number: int
    colour: int  # Any number. Those that differ by 8 look alike.
    is_marked: bool = False


def find_bank(offset: int, element_bytes: int) -> int:
    return offset * element_bytes // BANK_BYTES % BANKS


def colour_of_bank(bank: int) -> int:
    """The banks that one 16-byte access covers share a colour."""
    return bank * len(_COLOURS) // BANKS


def draw(rows: Sequence[int], columns: Sequence[int], at: Callable[[int, int], Cell]) -> str:
    """An SVG image that has `at(row, column)` for each of the given coordinates."""
    cells = [[at(row, column) for column in columns] for row in rows]
    numbers = [*rows, *columns, *(cell.number for line in cells for cell in line)]
    width = max(_DIGIT * max(len(str(number)) for number in numbers) + 6, _HEIGHT)

    def box(x: int, y: int, paint: str) -> str:
        return (
            f'<rect x="{x * width}" y="{y * _HEIGHT}" width="{width}" height="{_HEIGHT}" {paint}/>'
        )

    def label(x: int, y: int, number: int) -> str:
        return f'<text x="{x * width + width // 2}" y="{y * _HEIGHT + 14}">{number}</text>'

    placed = [(x, y, cell) for y, line in enumerate(cells, 1) for x, cell in enumerate(line, 1)]
    groups = {
        'stroke="#fff"': [
            box(x, y, f'fill="{_COLOURS[cell.colour % len(_COLOURS)]}"') for x, y, cell in placed
        ],
        'stroke="#1c2430" stroke-width="2"': [
            box(x, y, 'fill="none"') for x, y, cell in placed if cell.is_marked
        ],
        'fill="#1c2430"': [label(x, y, cell.number) for x, y, cell in placed],
        'fill="#7b8494"': [
            *(label(x, 0, column) for x, column in enumerate(columns, 1)),
            *(label(0, y, row) for y, row in enumerate(rows, 1)),
        ],
    }
    right, bottom = (len(columns) + 1) * width + 1, (len(rows) + 1) * _HEIGHT + 1
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{right}" height="{bottom}" '
        f'viewBox="0 0 {right} {bottom}" font-family="monospace" font-size="11" text-anchor="middle">'
        + "".join(f"<g {paint}>{''.join(items)}</g>" for paint, items in groups.items())
        + "</svg>"
    )
