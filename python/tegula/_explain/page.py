"""The web page: source, assembly and pictures side by side. Whatever a user wrote is escaped."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

from tegula._explain.findings import Finding
from tegula._explain.pictures import illustrate
from tegula._explain.report import Line, Report
from tegula._explain.roofline import draw_roofline

_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"((?:[^"\\]|\\.)*)"(?:\s+"((?:[^"\\]|\\.)*)")?', re.M)
_POSITION = re.compile(r"\s*\.loc\s+(\d+) (\d+)(?:.*inlined_at (\d+) (\d+))?")
_NOISE = re.compile(r"\s*($|//|;|\.file|\.cfi|\$L__(tmp|func)|\.L(tmp|func))")
_SASS_POSITION = re.compile(r'\s*//## File "(.*?)", line (\d+)')
_SASS = re.compile(r"\s*/\*[0-9a-f]+\*/\s*(.*)|(\.L_\w+:)")
_PYTHON = re.compile(
    r"""(?P<comment>#.*)|(?P<string>"[^"]*"|'[^']*')|(?P<call>\btl\.\w+)"""
    r"|(?P<keyword>\b(?:def|for|in|if|elif|else|while|return|break|continue|and|or|not)\b)"
    r"|(?P<plain>\w+|.)"
)


def _highlight(code: str) -> str:
    return "".join(
        escape(word[0])
        if word.lastgroup == "plain"
        else f'<span class="{word.lastgroup}">{escape(word[0])}</span>'
        for word in _PYTHON.finditer(code)
    )


def _prose(text: str) -> str:
    return re.sub("`([^`]*)`", r"<code>\1</code>", escape(text))


def _finding(finding: Finding, report: Report) -> str:
    cost = report.word_cost(finding) if finding.help else ""
    help = f'<p class="help">{_prose(finding.help)}</p>' if finding.help else ""
    return (
        f'<div class="finding{" slow" * bool(help)}"><b>{finding.kind}</b>'
        f"<div><p>{_prose(str(finding))}</p>{help}</div>{cost and f'<em>{cost}</em>'}</div>"
    )


def _source(report: Report) -> Iterator[str]:
    lines = report.lines
    for key, line in enumerate(lines):
        if not key or lines[key - 1][:2] != (line.file, line.number - 1):
            yield f'<h3 title="{escape(line.file)}">{escape(os.path.basename(line.file))}</h3>'
        dearest = " dearest" * any(each is report.ranked[0] for each in line.findings if each.help)
        yield (
            f'<div class="line{dearest}" data-line="{key}" tabindex="0">'
            f"<pre><i>{line.number}</i><span>{_highlight(line.text)}</span></pre>"
            f"{''.join(_finding(each, report) for each in line.findings)}</div>"
        )


# Instructions, and the key of the line that they come from.
_Run = tuple[int | None, list[str]]


def _split_assembly(report: Report) -> list[_Run]:
    files = {
        number: os.fsdecode(
            os.path.join(*parts).encode().decode("unicode_escape").encode("latin-1")
        )
        for number, *parts in _FILE.findall(report.assembly)
    }
    keys = {(line.file, str(line.number)): key for key, line in enumerate(report.lines)}
    runs: list[_Run] = [(None, [])]
    for text in report.assembly.splitlines():
        if position := _POSITION.match(text):
            places = [(files.get(position[i], "").rstrip("/"), position[i + 1]) for i in (1, 3)]
            key = next((keys[place] for place in places if place in keys), None)
            if key != runs[-1][0]:
                runs.append((key, []))
        elif text.lstrip().startswith(".section") and len(runs) > 1:
            break
        elif not _NOISE.match(text):
            runs[-1][1].append(text.expandtabs(2))
    return runs


def _split_sass(report: Report) -> list[_Run]:
    keys = {(line.file, str(line.number)): key for key, line in enumerate(report.lines)}
    runs: list[_Run] = []
    # A position comes as a line for each call, the innermost first.
    places: list[Any] = []
    for text in report.disassemble().splitlines():
        if position := _SASS_POSITION.match(text):
            places.append(position.groups())
        elif code := _SASS.match(text):
            key = next((keys[place] for place in places if place in keys), None)
            if not runs or (places and key != runs[-1][0]):
                runs.append((key, []))
            runs[-1][1].append(code[2] or f"  {code[1]}")
            places = []
    return runs


def _code(report: Report, runs: Sequence[_Run]) -> Iterator[str]:
    for key, texts in runs:
        if texts:
            origin = "" if key is None else f' data-line="{key}"'
            number = "" if key is None else report.lines[key].number
            code = escape("\n".join(texts))
            yield f"<pre{origin}><i>{number}</i><span>{code}</span></pre>"


def _pictures(lines: Sequence[Line]) -> Iterator[str]:
    for key, line in enumerate(lines):
        drawn: dict[str, str] = {}
        for finding in sorted(line.findings, key=lambda finding: not finding.help):
            for caption, image in illustrate(finding.facts):
                drawn.setdefault(image, f"<b>{finding.kind}</b> {caption}")
        for image, caption in drawn.items():
            yield f'<figure data-line="{key}"><figcaption>{caption}</figcaption>{image}</figure>'


def _kernel(report: Report) -> str:
    summary = (f"<div><dt>{k}</dt><dd>{escape(v)}</dd></div>" for k, v in report.summary.items())
    name, sass = report.assembly_name.upper(), _split_sass(report)
    swap = '<a class="swap" tabindex="0">show {}</a>' * bool(sass)
    panes = [
        ('class="source"', "Source", _source(report)),
        ('class="assembly"', name + swap.format("SASS"), _code(report, _split_assembly(report))),
        *[('class="assembly" hidden', "SASS" + swap.format(name), _code(report, sass))]
        * bool(sass),
        ('class="pictures"', "Layouts", _pictures(report.lines)),
    ]
    sections = (
        f"<section {attributes}><h2>{title}</h2><div>{''.join(parts)}</div></section>"
        for attributes, title, parts in panes
    )
    roofline = draw_roofline(report.prediction) if report.prediction else ""
    header = f"<header><dl>{''.join(summary)}</dl>{roofline}</header>"
    return f"<article>{header}<main>{''.join(sections)}</main></article>"


def render(reports: Sequence[Report]) -> str:
    style, script = (Path(__file__).with_suffix(x).read_text("utf-8") for x in (".css", ".js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    tabs = (
        f"<button><b>{escape(report.name)}</b> {report.target} "
        f'<span class="{"slow" if report.problems else "fast"}">{report.verdict}</span></button>'
        for report in reports
    )
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(', '.join(dict.fromkeys(x.name for x in reports)))}: Tegula</title>"
        f"<style>{style}</style><nav><h1>tegula explain</h1>{''.join(tabs)}</nav>"
        f"{''.join(map(_kernel, reports))}<script>{script}</script></html>\n"
    )


def embed(page: str) -> str:
    """For a notebook, whose own styles and scripts stay apart."""
    frame = 'sandbox="allow-scripts" style="width: 100%; height: 640px; border: 0"'
    return f'<iframe {frame} srcdoc="{escape(page)}"></iframe>'
