"""All that is known of one kernel: its resources, and its source with the findings of each line."""

from __future__ import annotations

import ast
import json
import linecache
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tegula import _native
from tegula._explain.costs import Appraiser
from tegula._explain.findings import Facts, Finding, Place, Reader, count, size, tile, users_frames
from tegula._predict import Kernel, Model, Prediction
from tegula._predict.prediction import word_amount, word_time

# More findings of one kind at one expression, as a sort has, are told as one.
_MOST_ALIKE = 2
_ORDERS = {
    "strided": "; stays for many programs",
    "queued": "; stays, and draws programs from a queue",
}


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


def _merge_alike(findings: Iterable[Finding]) -> Iterator[Finding]:
    groups: dict[Any, dict[str, Finding]] = {}
    for each in findings:
        # Unrolled and rotated loops repeat their ops.
        groups.setdefault((each.stack, each.kind, each.help), {}).setdefault(each.text, each)
    for group in groups.values():
        if len(group) <= _MOST_ALIKE:
            yield from group.values()
            continue
        dearest = max(group.values(), key=lambda x: (x.cost or 0, len(x.facts.get("shared", ()))))
        yield dearest._replace(text=f"{dearest.text}; and {len(group) - 1} more of this kind")


def _find_occupancy(chip: _native.Chip, warps: int, registers: int, shared: int) -> Facts:
    limits = {
        "warps": chip.warps // warps,
        "blocks": chip.blocks,
        "registers": chip.count_resident(warps, registers, 0),
        "shared memory": chip.count_resident(warps, 0, shared),
    }
    limit = min(limits, key=limits.__getitem__)
    blocks = limits[limit]
    return {"blocks": blocks, "warps": blocks * warps, "most_warps": chip.warps, "limit": limit}


def _word_prediction(prediction: Prediction) -> dict[str, str]:
    work = word_amount(prediction.operations, "FLOP"), word_amount(prediction.dram_bytes, "B")
    return {
        "time": str(prediction),
        "work": f"{work[0]}, and {work[1]} of DRAM: {prediction.share_of_peak:.0%} of the peak",
        "grid": f"{count(prediction.programs, 'program')}, in {prediction.waves:.3g} waves",
    }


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
        self.disassemble = kernel._disassemble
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
            **{name: facts[name] for name in ("is_persistent", "order", "gang", "is_spread")},
            "registers": registers,
            "spilled_bytes": usage["spilled_bytes"],
            "shared_bytes": kernel.metadata.shared,
            "occupancy": _find_occupancy(chip, warps, registers, kernel.metadata.shared),
        }

        reader = Reader(facts["ops"], chip)
        found = [*reader.findings(kernel._build.remarks), *self._of_the_whole(facts, usage)]
        self.prediction: Prediction | None = None
        if (launch := kernel._last_launch) and min(launch.values.grid) > 0:
            appraiser = Appraiser(Model(kernel, launch))
            self.prediction = appraiser.prediction
            # The model does not follow a launch into its children.
            if not any(op["op"] == "launch" for op in facts["ops"]):
                found = [*map(appraiser.appraise, found), *appraiser.find_more(facts["ops"])]
        placed = (each._replace(stack=each.stack or self._home) for each in found)
        self.findings = _in_reading_order(list(_merge_alike(placed)))
        # What is slow, the dearest first, and last what the model cannot price.
        self.ranked = sorted(
            (each for each in self.findings if each.help),
            key=lambda each: math.inf if each.cost is None else -each.cost,
        )
        self.lines = list(self._read_source())

    def _of_the_whole(self, facts: Facts, usage: Facts) -> Iterator[Finding]:
        if usage["spilled_bytes"]:
            text, largest = f"each thread spills {size(usage['spilled_bytes'])}", facts["largest"]
            if largest:
                text += f"; this tile of {tile(largest)} is the largest, with "
                text += count(largest["registers"], "register")
            stack = users_frames(largest["stack"]) if largest else ()
            help = "use smaller tiles, more warps, or a higher maxnreg if one is set"
            yield Finding(stack, "spills", text, help, {}, _native.Remedy.UNSPILL)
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
        return len(self.ranked)

    @property
    def verdict(self) -> str:
        return f"{count(self.problems, 'thing')} to improve" if self.problems else "nothing missed"

    def word_cost(self, finding: Finding) -> str:
        if finding.cost is None or self.prediction is None:
            return ""
        return f"{word_time(finding.cost)}, {finding.cost / self.prediction.microseconds:.0%}"

    @property
    def summary(self) -> dict[str, str]:
        facts, occupancy = self._facts, self._facts["occupancy"]
        block = count(facts["warps"], "warp")
        registers = f"{facts['registers']} a thread"
        if roles := facts["roles"]:
            helpers = sum(role["warps"] for role in roles[1:])
            block += f", of which {roles[0]['warps']} compute and {helpers} serve them"
            if facts["warps"] > sum(role["warps"] for role in roles):
                block += "; the others give up their registers"
            if roles[0]["registers"]:
                registers += f", shared out as {roles[0]['registers']} and {roles[-1]['registers']}"
        block += _ORDERS.get(facts["order"], "")
        block += f"; runs {facts['gang']} programs side by side" * (facts["gang"] > 1)
        block += f"; in clusters of {facts['cluster_size']}" * (facts["cluster_size"] > 1)
        block += ", each of which runs one program" * facts["is_spread"]
        options = (f"{name}={facts[name]}" for name in ("num_warps", "num_stages"))
        return {
            "compiled with": ", ".join((*facts["constants"], *options)),
            **(_word_prediction(self.prediction) if self.prediction else {}),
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
            place(each.stack[0])
            | {"kind": each.kind, "text": each.text, "is_slow": bool(each.help), "help": each.help}
            | {"microseconds": each.cost, "facts": each.facts}
            | {"called_from": list(map(place, each.stack[1:]))}
            for each in (*self.ranked, *(each for each in self.findings if not each.help))
        ]
        prediction = None
        if self.prediction:
            names = [*self.prediction._fields, "bound", "share_of_peak"]
            prediction = {x: getattr(self.prediction, x) for x in names if x != "kernel"}
        about = {"name": self.name, "target": self.target, **place(self._home[0])}
        return about | self._facts | {"prediction": prediction, "findings": findings}
