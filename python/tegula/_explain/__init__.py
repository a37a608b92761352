"""What the compiler made of a kernel, line by line: as text, as JSON and as a web page."""

from __future__ import annotations

import json
import os
import shutil
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from tegula._explain import page
from tegula._explain.findings import Finding
from tegula._explain.report import Report
from tegula._predict import Kernel

JSON_VERSION = 1
_MOST_RANKED = 5
_MARGIN = " " * 6 + "| "


class Explanation:
    """`str` gives the text for a terminal. A notebook shows the page."""

    def __init__(self, kernels: Iterable[Kernel]) -> None:
        self._reports = [Report(kernel) for kernel in kernels]

    def to_dict(self) -> dict[str, Any]:
        return {"version": JSON_VERSION, "kernels": [each.to_dict() for each in self._reports]}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1)

    def to_html(self) -> str:
        """One page, which loads nothing else."""
        return page.render(self._reports)

    def __str__(self) -> str:
        width = min(max(shutil.get_terminal_size((100, 0)).columns, 60), 120)
        return "\n\n".join("\n".join(_describe(report, width)) for report in self._reports)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return page.embed(self.to_html())


def _describe(report: Report, width: int) -> Iterator[str]:
    yield f"{report.name} for {report.target}: {report.verdict}"
    yield from (f"  {title:15}{text}" for title, text in report.summary.items())
    if priced := [finding for finding in report.ranked if report.word_cost(finding)]:
        yield ""
    for finding in priced[:_MOST_RANKED]:
        file, number, _ = finding.stack[0]
        text = f"{os.path.basename(file)}:{number}: {finding.text}"
        yield f"  {report.word_cost(finding):15}{textwrap.shorten(text, width - 17, placeholder=' ...')}"
    shown = None
    for line in report.lines:
        if not line.findings:
            continue
        if line.file != shown:
            yield f"\n{(shown := line.file)}"
        yield f"{line.number:5} | {line.text.strip()}"
        for finding in line.findings:
            yield from _describe_finding(finding, report.word_cost(finding), width)


def _describe_finding(finding: Finding, cost: str, width: int) -> Iterator[str]:
    title = "SLOW" if finding.help else finding.kind
    parts = (title, str(finding)), ("costs", finding.help and cost), ("help", finding.help)
    for heading, text in parts:
        yield from textwrap.wrap(
            text,
            width,
            initial_indent=f"{_MARGIN}  {heading:8}",
            subsequent_indent=_MARGIN + " " * 10,
            break_on_hyphens=False,
        )
