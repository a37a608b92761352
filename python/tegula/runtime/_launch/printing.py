"""Gathers the elements that a simulated kernel's threads print into whole tiles."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tegula.runtime import _settings

# How the compiler spells a print of one element.
_ELEMENT = re.compile(
    r"pid \(%u, %u, %u\) idx \([^)]*\)(?P<prefix>.*?)(?P<conversion>%f|%ll[du]|0x%\d+llx)\n",
    re.DOTALL,
)
_TEXT = re.compile(r"pid (\(\d+, \d+, \d+\)) ?(.*)\n", re.DOTALL)


# One thread's call of `printf`: its position, format, arguments and text.
_Printed = tuple[str, str, list[int], str]


class _Tile(NamedTuple):
    heading: str
    conversion: str
    elements: dict[tuple[int, ...], int]

    def __str__(self) -> str:
        import numpy as np

        bits = np.zeros([max(axis) + 1 for axis in zip(*self.elements, strict=True)], np.uint64)
        for index, value in self.elements.items():
            bits[index] = value
        if self.conversion.endswith("x"):
            text: str = np.array2string(bits, formatter={"int": hex})
        elif self.conversion == "%f":
            values = bits.view(np.float64)
            # Narrow floats arrive widened, with digits that they never had.
            with np.errstate(over="ignore"):
                narrow = values.astype(np.float32)
            text = str(narrow if np.array_equal(narrow, values, equal_nan=True) else values)
        else:
            text = str(bits.view(np.int64) if self.conversion == "%lld" else bits)
        return self.heading + ("\n" if "\n" in text else " ") + text + "\n"


def show(records: Iterable[_Printed]) -> None:
    """Print as a GPU does, or whole tiles for someone who asked for the simulator."""
    whole = _settings.flag("SIMULATE")
    text = _gather_tiles(records) if whole else "".join(text for *_, text in records)
    print(text, end="", flush=True)


def _gather_tiles(records: Iterable[_Printed]) -> str:
    """Each tile appears where its first element did."""
    output: list[_Tile | str] = []
    tiles: dict[object, _Tile] = {}
    # In a loop, a place in the kernel prints each index again.
    repeats: Counter[object] = Counter()
    for position, format, arguments, text in records:
        if match := _ELEMENT.fullmatch(format):
            program, index = tuple(arguments[:3]), tuple(arguments[3:-1])
            place = position, format, program
            repeats[place, index] += 1
            key = place, repeats[place, index]
            if key not in tiles:
                label = match["prefix"].replace("%%", "%").strip().removesuffix(":")
                heading = f"{position}: program {program}: {label}".rstrip()
                tiles[key] = _Tile(heading, match["conversion"], {})
                output.append(tiles[key])
            tiles[key].elements[index] = arguments[-1]
        elif match := _TEXT.fullmatch(text):
            output.append(f"{position}: program {match[1]}: {match[2]}\n")
        else:
            output.append(text)
    return "".join(map(str, output))
