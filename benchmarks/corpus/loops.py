"""Finds the main loop in SASS, PTX or AMD's assembly, and counts its instructions."""

import collections
import re
from collections.abc import Callable
from typing import NamedTuple

_KINDS = {
    "mma": r"[HQIDB]G?MMA|wgmma\.mma|mma\.|v_mfma|v_wmma",
    "shared": r"LDS|STS|[ls][dt](\.\w+)*\.shared|(ld|st)matrix|ds_",
    "barriers": r"BAR\b|bar(rier)?\.(?!warp)|s_barrier",
    "local": r"LDL|STL|[ls][dt]\.local|scratch_",
}
_BRANCH = re.compile(r"(BRA|bra|s_c?branch)")
_END = re.compile(r"EXIT|RET|ret|exit|trap|s_endpgm")
# An address or a predicate may come before the opcode.
_INSTRUCTION = re.compile(r"\s+(?:/\*\w+\*/\s+)?\{?\s*(@\S+\s+)?([A-Za-z][\w.:]*)(.*)")
_LABEL = re.compile(r"\s*([.$\w]+):(?!:)")


class _Block(NamedTuple):
    opcodes: list[str]
    successors: list[str]


def _split(assembly: str) -> dict[str, _Block]:
    """The basic blocks by label, in order."""
    block = _Block([], [])
    blocks = {"": block}
    jump = None

    def begin(label: str, falls_through: bool) -> _Block:
        if falls_through:
            block.successors.append(label)
        return blocks.setdefault(label, _Block([], []))

    for number, line in enumerate(assembly.splitlines()):
        if match := _LABEL.match(line):
            block = begin(match[1], True)
        elif match := _INSTRUCTION.match(line):
            predicate, opcode, operands = match.groups()
            block.opcodes.append(opcode)
            if _BRANCH.match(opcode):
                *conditions, target = re.findall(r"[.$\w]+", re.split(r"//|[;?&]", operands)[0])
                block.successors.append(target)
                block = begin(str(number), bool(predicate or conditions or "cbranch" in opcode))
            elif _END.match(opcode):
                block = begin(str(number), bool(predicate))
            elif opcode == "BRX":
                jump, block = block, begin(str(number), True)
    # An indirect jump, by which Triton enters its roles, leads to all that nothing else does.
    for label, block in blocks.items():
        if jump and block.opcodes and label not in _list_reached(blocks):
            jump.successors.append(label)
    return blocks


def _list_reached(blocks: dict[str, _Block]) -> list[str]:
    reached = [""]
    for label in reached:
        reached += [x for x in dict.fromkeys(blocks[label].successors) if x not in reached]
    return reached


def _find_loops(blocks: dict[str, _Block]) -> list[set[str]]:
    """A branch closes a loop if every way to it leads through its target."""
    predecessors: dict[str, list[str]] = collections.defaultdict(list)
    for label in _list_reached(blocks):
        for successor in blocks[label].successors:
            predecessors[successor].append(label)
    loops: dict[str, set[str]] = collections.defaultdict(set)
    for header, latches in list(predecessors.items()):
        for latch in latches if len(latches) > 1 else ():
            body, waiting = {header}, [latch]
            while waiting and "" not in body:
                if (label := waiting.pop()) not in body:
                    body.add(label)
                    waiting += predecessors[label]
            if "" not in body:
                loops[header] |= body
    return list(loops.values())


def list_loops(assembly: str, matters: Callable[[list[str]], bool]) -> list[list[str]]:
    """The opcodes of each loop that matters, and has no other such loop inside."""
    blocks = _split(assembly)

    def list_opcodes(loop: set[str]) -> list[str]:
        return [opcode for label in loop for opcode in blocks[label].opcodes]

    loops = [loop for loop in _find_loops(blocks) if matters(list_opcodes(loop))]
    return [list_opcodes(loop) for loop in loops if not any(x < loop for x in loops)]


def count_main_loop(assembly: str) -> dict[str, int]:
    """Of the innermost loops that multiply, that with most products; or else the longest loop."""
    blocks = _split(assembly)

    def count(loop: set[str]) -> dict[str, int]:
        opcodes = [opcode for label in loop for opcode in blocks[label].opcodes]
        kinds = {x: sum(bool(re.match(_KINDS[x], opcode)) for opcode in opcodes) for x in _KINDS}
        return {"loop": len(opcodes)} | {f"loop_{kind}": n for kind, n in kinds.items()}

    loops = _find_loops(blocks)
    multiplying = [loop for loop in loops if count(loop)["loop_mma"]]
    innermost = [loop for loop in multiplying if not any(x < loop for x in multiplying)]
    counts = map(count, innermost or loops)
    return max(counts, key=lambda each: (each["loop_mma"], each["loop"]), default={})
