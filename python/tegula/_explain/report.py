"""All that is known of one kernel: its resources, and its source with the findings of each line."""

from __future__ import annotations

import ast
import json
import linecache
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from tegula import _native
from tegula._explain.findings import Facts, Finding, Place, Reader, count, size, tile, users_frames

# A multiprocessor's registers lie in four files, and a thread gets them eight at a time.
_REGISTER_FILES, _REGISTER_GRAIN = 4, 8
_SHARED_GRAIN = 128


class Kernel(Protocol):
    """What is read of a `CompiledKernel`."""

    name: str
    asm: Mapping[str, Any]
    _constants: tuple[str, ...]

    @property
    def metadata(self) -> Any: ...
    @property
    def _build(self) -> Any: ...
    @property
    def n_regs(self) -> int: ...


class Line(NamedTuple):
    file: str
    number: int
    text: str
    findings: list[Finding]


def _in_reading_order(findings: list[Finding]) -> list[Finding]:
    """The expressions of a line in the order of their data, each followed by what is slow in it."""
    steps: dict[Place, int] = {}
    for finding in findings:
        step = {"load": 0, "store": 2, "atomic": 2}.get(finding.kind, 1)
        steps[finding.stack[0]] = step if step != 1 else steps.get(finding.stack[0], 1)

    def order(finding: Finding) -> Any:
        file, line, column = place = finding.stack[0]
        return file, line, steps[place], column, bool(finding.help), finding.kind != "load"

    return sorted(findings, key=order)


def _round_up(number: int, grain: int) -> int:
    return -(-max(number, 1) // grain) * grain


def _find_occupancy(chip: _native.Chip, warps: int, registers: int, shared: int) -> Facts:
    per_warp = _round_up(registers, _REGISTER_GRAIN) * chip.warp_size
    reserved = chip.all_shared_bytes - chip.shared_bytes
    limits = {
        "warps": chip.warps // warps,
        "blocks": chip.blocks,
        "registers": chip.registers // _REGISTER_FILES // per_warp * _REGISTER_FILES // warps,
        "shared memory": chip.all_shared_bytes // _round_up(shared + reserved, _SHARED_GRAIN),
    }
    limit = min(limits, key=limits.__getitem__)
    blocks = limits[limit]
    return {"blocks": blocks, "warps": blocks * warps, "most_warps": chip.warps, "limit": limit}


def _function_lines(file: str, wanted: set[int]) -> list[int]:
    """The wanted lines, and all others of the innermost function around each."""
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except (SyntaxError, ValueError):
        nodes = []
    spans = [
        range(node.lineno, (node.end_lineno or node.lineno) + 1)
        for node in nodes
        if isinstance(node, ast.FunctionDef)
    ]
    around = (min((x for x in spans if line in x), key=len, default=[line]) for line in wanted)
    return sorted({line for span in around for line in span})


class Report:
    def __init__(self, kernel: Kernel) -> None:
        self.name, self.target = kernel.name, kernel.metadata.target
        self.assembly_name = list(kernel.asm)[-2]
        self.assembly: str = kernel.asm[self.assembly_name]
        registers, usage = kernel.n_regs, kernel._build.usage
        facts = json.loads(_native.explain(kernel.asm["block"].encode()))
        chip = next(chip for chip in _native.get_chips() if chip.name == self.target)
        warps = kernel.metadata.threads // chip.warp_size
        self._home = users_frames(facts["stack"]) or ((kernel.name, 1, 1),)
        self._facts = {
            "constants": list(kernel._constants),
            "num_warps": kernel.metadata.num_warps,
            "num_stages": kernel.metadata.num_stages,
            "warps": warps,
            "roles": facts["roles"],
            "cluster_size": _native.Variant(kernel.asm["plan"].encode()).cluster_size,
            "is_persistent": facts["is_persistent"],
            "registers": registers,
            "spilled_bytes": usage["spilled_bytes"],
            "shared_bytes": kernel.metadata.shared,
            "occupancy": _find_occupancy(chip, warps, registers, kernel.metadata.shared),
        }

        # Unrolled and rotated loops repeat their ops.
        unique: dict[Any, Finding] = {}
        reader = Reader(facts["ops"], chip)
        for each in (*reader.findings(kernel._build.remarks), *self._of_the_whole(facts, usage)):
            each = each._replace(stack=each.stack or self._home)
            unique.setdefault((each.stack, each.text), each)
        self.findings = _in_reading_order(list(unique.values()))
        self.lines = list(self._read_source())

    def _of_the_whole(self, facts: Facts, usage: Facts) -> Iterator[Finding]:
        if usage["spilled_bytes"]:
            text, largest = f"each thread spills {size(usage['spilled_bytes'])}", facts["largest"]
            if largest:
                text += f"; this tile of {tile(largest)} is the largest, with "
                text += count(largest["registers"], "register")
            stack = users_frames(largest["stack"]) if largest else ()
            help = "use smaller tiles, more warps, or a higher maxnreg if one is set"
            yield Finding(stack, "spills", text, help, {})
        if facts["disabled"] and not any(op["op"] == "launch" for op in facts["ops"]):
            text = f"optimisations are left out: {', '.join(facts['disabled'])}"
            yield Finding((), "missed", text, "unset TEGULA_DISABLE", {})
        for advisory in usage["advisories"]:
            yield Finding((), "missed", f"the assembler says: {advisory}", "use smaller tiles", {})

    def _read_source(self) -> Iterator[Line]:
        wanted: dict[str, set[int]] = {}
        for stack in (self._home, *(finding.stack for finding in self.findings)):
            for file, number, _ in stack:
                wanted.setdefault(file, set()).add(number)
        for file, numbers in wanted.items():
            for number in _function_lines(file, numbers):
                here = [each for each in self.findings if each.stack[0][:2] == (file, number)]
                yield Line(file, number, linecache.getline(file, number).rstrip(), here)

    @property
    def problems(self) -> int:
        return sum(bool(finding.help) for finding in self.findings)

    @property
    def verdict(self) -> str:
        return f"{count(self.problems, 'thing')} to improve" if self.problems else "nothing missed"

    @property
    def summary(self) -> dict[str, str]:
        facts, occupancy = self._facts, self._facts["occupancy"]
        block = count(facts["warps"], "warp")
        registers = f"{facts['registers']} a thread"
        if facts["roles"]:
            consumers, producers = facts["roles"]
            block += f", of which {consumers['warps']} compute and {producers['warps']} load"
            if facts["warps"] > consumers["warps"] + producers["warps"]:
                block += ", and the others give up their registers"
            if consumers["registers"]:
                registers += (
                    f", shared out as {consumers['registers']} and {producers['registers']}"
                )
        block += "; stays for many programs" * facts["is_persistent"]
        block += f"; in clusters of {facts['cluster_size']}" * (facts["cluster_size"] > 1)
        options = (f"{name}={facts[name]}" for name in ("num_warps", "num_stages"))
        return {
            "compiled with": ", ".join((*facts["constants"], *options)),
            "block": block,
            "registers": registers,
            "spills": size(facts["spilled_bytes"]) if facts["spilled_bytes"] else "none",
            "shared memory": size(facts["shared_bytes"]) if facts["shared_bytes"] else "none",
            "occupancy": f"{occupancy['warps'] / occupancy['most_warps']:.0%}: "
            f"{count(occupancy['blocks'], 'block')} a multiprocessor, limited by {occupancy['limit']}",
        }

    def to_dict(self) -> Facts:
        def place(stack: Any) -> Facts:
            return dict(zip(("file", "line", "column"), stack, strict=True))

        findings = [
            place(stack[0])
            | {"kind": kind, "text": text, "is_slow": bool(help), "help": help, "facts": facts}
            | {"called_from": list(map(place, stack[1:]))}
            for stack, kind, text, help, facts in self.findings
        ]
        about = {"name": self.name, "target": self.target, **place(self._home[0])}
        return about | self._facts | {"findings": findings}
