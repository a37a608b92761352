"""The web page: source, assembly and pictures side by side. Whatever a user wrote is escaped."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from tegula._explain.findings import Finding
from tegula._explain.pictures import illustrate
from tegula._explain.report import Line, Report

_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"((?:[^"\\]|\\.)*)"(?:\s+"((?:[^"\\]|\\.)*)")?', re.M)
_POSITION = re.compile(r"\s*\.loc\s+(\d+) (\d+)(?:.*inlined_at (\d+) (\d+))?")
_NOISE = re.compile(r"\s*($|//|;|\.file|\.cfi|\$L__(tmp|func)|\.L(tmp|func))")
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


def _finding(finding: Finding) -> str:
    help = f'<p class="help">{_prose(finding.help)}</p>' if finding.help else ""
    return (
        f'<div class="finding{" slow" * bool(help)}"><b>{finding.kind}</b>'
        f"<div><p>{_prose(str(finding))}</p>{help}</div></div>"
    )


def _source(lines: Sequence[Line]) -> Iterator[str]:
    for key, line in enumerate(lines):
        if not key or lines[key - 1][:2] != (line.file, line.number - 1):
            yield f'<h3 title="{escape(line.file)}">{escape(os.path.basename(line.file))}</h3>'
        yield (
            f'<div class="line" data-line="{key}" tabindex="0">'
            f"<pre><i>{line.number}</i><span>{_highlight(line.text)}</span></pre>"
            f"{''.join(map(_finding, line.findings))}</div>"
        )


def _assembly(report: Report) -> Iterator[str]:
    """Runs of instructions, each with the line that it comes from."""
    files = {
        number: os.fsdecode(
            os.path.join(*parts).encode().decode("unicode_escape").encode("latin-1")
        )
        for number, *parts in _FILE.findall(report.assembly)
    }
    keys = {(line.file, str(line.number)): key for key, line in enumerate(report.lines)}
    runs: list[tuple[int | None, list[str]]] = [(None, [])]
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
    panes = {
        "source": ("Source", _source(report.lines)),
        "assembly": (report.assembly_name.upper(), _assembly(report)),
        "pictures": ("Layouts", _pictures(report.lines)),
    }
    sections = (
        f'<section class="{name}"><h2>{title}</h2><div>{"".join(parts)}</div></section>'
        for name, (title, parts) in panes.items()
    )
    return f"<article><dl>{''.join(summary)}</dl><main>{''.join(sections)}</main></article>"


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
