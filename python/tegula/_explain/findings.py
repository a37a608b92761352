"""Puts into words the facts that the compiler reads from a kernel's block IR."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tegula import _native
from tegula._native import Remedy

Facts = dict[str, Any]
Place = tuple[str, int, int]

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_VECTOR_BYTES, _ALL_BANKS_BYTES = 16, 128
_ACCESSES = {"load": "load", "async_copy": "load", "store": "store", "atomic": "atomic"}
_WINDOWS = {"tma_load": "load", "tma_store": "store"}
_BY_DATA = "bank conflicts depend on the data"
_BANK_HELP = {
    "tma_store": "store 16-bit elements, which go to shared memory as whole matrices",
    "share": "keep an operand contiguous along K in memory; if it has a pinned `swizzle`, try another",
    **dict.fromkeys(
        ("async_copy", "read"),
        "if the load pins a `swizzle`, drop or change it; otherwise try wider rows or other warps",
    ),
}
# By words of the compiler's remark.
_REMEDIES = {
    "this access moves": Remedy.WIDEN,
    "this load ": Remedy.PIPELINE,
    "stages do not fit": Remedy.PIPELINE,
    "no producer warps": Remedy.PIPELINE,
    "this dot ": Remedy.MULTIPLY,
    "does not overlap": Remedy.OVERLAP,
}


class Finding(NamedTuple):
    stack: tuple[Place, ...]  # The innermost call first.
    kind: str
    text: str
    help: str  # Only what is slow has any.
    facts: Facts
    # What the model is to assume of the ops at `origin`, to tell the cost. `NONE` is the roofline.
    remedy: Remedy | None = None
    origin: Sequence[Sequence[Any]] = ()
    cost: float | None = None  # In microseconds.

    def __str__(self) -> str:
        calls = (f"{os.path.basename(file)}:{line}" for file, line, _ in self.stack[1:])
        return self.text + f" (called from {', '.join(calls)})" * (len(self.stack) > 1)


def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE)


def users_frames(stack: Sequence[Sequence[Any]]) -> tuple[Place, ...]:
    """Functions of `tl` that are themselves written in the language are not the user's lines."""
    places = tuple((file, line, column) for file, line, column in stack)
    return tuple(place for place in places if not is_ours(place[0])) or places


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def size(number: int) -> str:
    return f"{number / 1024:.4g} KB" if number >= 1024 else count(number, "byte")


def tile(op: Facts) -> str:
    return " x ".join(map(str, op.get("extents") or op["shape"])) or "one element"


def _finding(
    op: Facts, kind: str, text: str, help: str = "", remedy: Remedy | None = None
) -> Finding:
    facts = {name: value for name, value in op.items() if name not in ("stack", "origin")}
    origin = op.get("origin") or op["stack"]
    return Finding(users_frames(op["stack"]), kind, text, help, facts, remedy, origin)


def _traffic(op: Facts) -> str:
    """A thread's instructions on shared memory."""
    parts = [
        count(
            each["instructions"], "matrix " * each["matrices"] + ("read", "write")[each["writes"]]
        )
        + f" of {size(each['bytes'])}"
        for each in op["shared"]
    ]
    is_free = all(each["ways"] == 1 for each in op["shared"])
    return f"{' and '.join(parts)} a thread{', no bank conflicts' * is_free}"


def _stages(op: Facts) -> str:
    if op.get("is_ahead"):
        return "; runs ahead of its iteration, into registers"
    if "stages" not in op:
        return ""
    return f"; {count(op['stages'], 'stage')}{', filled by producer warps' * op['has_producer']}"


def _access(op: Facts) -> str:
    if not op["shape"]:
        return tile(op)
    match op["stride"]:
        case 1:
            order = f"a warp covers runs of {size(op['run'] * op['element_bytes'])}"
        case 0:
            order = "neighbours may lie anywhere"
        case stride:
            order = f"neighbours lie {size(stride * op['element_bytes'])} apart"
    each = f"{count(op['instructions'], 'instruction')} of {size(op['bytes'])} a thread"
    way = " by asynchronous copy to shared memory" * (op["op"] == "async_copy")
    return f"{tile(op)}{way}: {each}; {order}{_stages(op)}"


def _product(op: Facts, overlaps: bool) -> str:
    means = "multiply-adds"
    if shape := op.get("instruction_shape"):
        means = f"{op['instruction']} of {' x '.join(map(str, shape))}"
    operands = ("registers", "registers and shared memory", "shared memory")[op["shared_operands"]]
    return (
        f"{tile(op)} by {means}, from {operands}; "
        f"the accumulator takes {count(op['accumulator_registers'], 'register')}"
        + "; other work runs meanwhile"
        * overlaps
    )


def _exchange(op: Facts) -> str:
    if op["means"] == "select":
        return "within each thread"
    if op["means"] == "shuffle":
        return f"by {count(op['shuffles'], 'shuffle')} a thread"
    barriers = count(op["barriers"], "barrier") if op["barriers"] else "no barrier"
    return f"through {size(op['scratch_bytes'])} of shared memory, with {barriers}: {_traffic(op)}"


def _combination(op: Facts) -> str:
    across = [count(op[unit + "s"], unit) for unit in ("lane", "warp") if op[unit + "s"] > 1]
    where = f"across {' and '.join(across)}" if across else "within each thread"
    partials = f"; the warps' results meet {_exchange(op)}" if "means" in op else ""
    return f"{tile(op)} along axis {op['axis']}, {where}{partials}"


def _is_within_threads(reduce: Facts) -> bool:
    return bool(reduce["lanes"] == reduce["warps"] == 1)


def _find_deferred_sums(ops: list[Facts]) -> set[str]:
    """The stacks of sums whose threads meet only after a loop.

    Inside it, each sums its own part, in a shape that the user never wrote.
    """
    reductions = [(repr(op["stack"]), op) for op in ops if op["op"] == "reduce"]
    depths: dict[str, int] = {}
    for stack, op in reductions:
        if _is_within_threads(op):
            depths[stack] = max(depths.get(stack, 0), op["loops"])
    return {
        stack
        for stack, op in reductions
        if not _is_within_threads(op) and op["loops"] < depths.get(stack, 0)
    }


class Reader:
    """Words the facts of one kernel."""

    def __init__(self, ops: list[Facts], chip: _native.Chip) -> None:
        # A load that runs ahead is repeated before its loop.
        ahead = [op["stack"] for op in ops if op.get("is_ahead")]
        self._ops = [
            op for op in ops if op["op"] != "load" or op.get("is_ahead") or op["stack"] not in ahead
        ]
        self._chip = chip
        self._deferred = _find_deferred_sums(ops)

    def findings(self, remarks: Sequence[Facts]) -> Iterator[Finding]:
        for op in self._ops:
            if op["op"] != "await" and not (self._is_deferred(op) and _is_within_threads(op)):
                yield _finding(op, *self._describe(op))
                yield from (_finding(op, *problem) for problem in self._problems(op))
        for remark in remarks:
            # Widths are settled before it is known that TMA will do the work.
            if not (remark["message"].startswith("this access") and self._has(remark, *_WINDOWS)):
                stack = users_frames(remark["stack"])
                text, help = remark["message"], remark["help"]
                remedy = next((x for words, x in _REMEDIES.items() if words in text), None)
                yield Finding(stack, "missed", text, help, {}, remedy, remark["stack"])

    def _has(self, place: Facts, *names: str) -> bool:
        """Whether one of these ops comes from the same expression."""
        stack = list(map(list, place["stack"]))
        return any(op["op"] in names and op["stack"] == stack for op in self._ops)

    def _is_deferred(self, op: Facts) -> bool:
        return op["op"] == "reduce" and repr(op["stack"]) in self._deferred

    def _describe(self, op: Facts) -> tuple[str, str]:
        match name := op["op"]:
            case "tma_load":
                shared = "; two blocks that need one tile load it once" * op["is_multicast"]
                return "load", f"{tile(op)} by TMA{_stages(op)}{shared}"
            case "tma_store":
                staging = f"through {size(op['staging_bytes'])}: {_traffic(op)}"
                return "store", f"{tile(op)} by TMA, {staging}"
            case "multiply":
                return "dot", _product(op, self._has(op, "await"))
            case "convert":
                return "layout", f"{tile(op)} changes layout {_exchange(op)}"
            case "share":
                return "shared", f"{tile(op)} goes to shared memory: {_traffic(op)}"
            case "read":
                return "shared", f"{tile(op)} comes from shared memory: {_traffic(op)}"
            case "launch":
                return name, f"starts `{op['child']}`; registers and spills are the most of both"
            case "reduce" | "scan":
                if self._is_deferred(op):
                    return (
                        name,
                        f"each thread keeps its own sum; after the loop, {_combination(op)}",
                    )
                return name, _combination(op)
            case "gather":
                return "shared", f"a gather of {tile(op)} from shared memory; {_BY_DATA}"
            case "histogram":
                memory = f"through {size(op['scratch_bytes'])} of shared memory"
                return "shared", f"a histogram of {tile(op)} {memory}; {_BY_DATA}"
        return _ACCESSES[name], _access(op)

    def _problems(self, op: Facts) -> Iterator[tuple[str, str, str, Remedy | None]]:
        for access in op["shared"]:
            # Conflicts are counted for 32 banks. A chip that has more may not meet the mildest.
            if access["ways"] > max(self._chip.shared_bytes_per_cycle / _ALL_BANKS_BYTES, 1):
                yield (
                    "banks",
                    f"{'writing to' if access['writes'] else 'reading from'} shared memory has "
                    f"{access['ways']}-way bank conflicts, which cost a warp "
                    f"{access['conflicts']} more passes",
                    _BANK_HELP.get(op["op"], "try another shape of tile, or other warps"),
                    Remedy.SWIZZLE,
                )
            if op["op"] == "read" and op["loops"] and access["bytes"] == 1 < access["instructions"]:
                yield (
                    "shared",
                    "this tile is read from shared memory by the byte: "
                    "no thread needs neighbours along the axis that is contiguous",
                    "keep an operand of 8 bits contiguous along K in memory",
                    Remedy.STAY,
                )
        if op["op"] == "launch" and any(other.get("shared_operands") for other in self._ops):
            yield (
                "missed",
                "a kernel that launches others, and they, do without TMA and producers",
                "launch the kernel that multiplies from the host",
                None,
            )
        if op.get("warp_copies", 1) > 1:
            yield (
                "missed",
                f"{op['warp_copies']} warps compute each part of this product: it is too small",
                "use larger tiles, or fewer warps",
                Remedy.MULTIPLY,
            )
        # Without asynchronous copies, this is how each operand gets to its product.
        is_operand = not self._chip.copies_async and self._has(op, "load")
        if op["op"] == "convert" and op["means"] == "block" and op["loops"] and not is_operand:
            yield (
                "layout",
                "in every iteration, all warps stop here to exchange this tile: "
                "it is made in one layout and used in another",
                "move any transposition or reshape out of the loop, as by transposing its result; "
                "load a tile again for a use of another kind",
                Remedy.STAY,
            )
        if self._is_starved(op):
            yield (
                "missed",
                f"this access moves {size(op['bytes'])} at a time: "
                f"the tile has only {count(op['bytes'] // op['element_bytes'], 'element')} a thread",
                "use a larger tile, or fewer warps",
                Remedy.NONE,
            )

    def _is_starved(self, op: Facts) -> bool:
        """Whether a kernel that only streams has too little in flight, even in its widest access."""
        return (
            op["op"] == "load"
            and op.get("instructions") == 1
            and op["bytes"] < op["width"] * op["element_bytes"]
            and all(
                other["op"] != "multiply"
                and other.get("bytes", 0) < _VECTOR_BYTES
                and math.prod(other["shape"]) <= math.prod(op["shape"])
                for other in self._ops
            )
        )
