"""Draws the README's chart and prints the manual's tables, from the median of some runs.

python benchmarks/speed/chart.py run1.json run2.json run3.json -o docs/speed.svg

The runs are those of `benchmarks.compare run -b tegula -b triton -b vendor`.
"""

import argparse
import json
import math
import statistics
from pathlib import Path
from typing import Any, NamedTuple

COPY_BYTES_PER_US = 3e6
PANEL, LABELS, BAR, ROW, TOP = 420, 215, 150, 15, 56
LEAST, MOST = 0.8, 3.2  # The bars' scale is logarithmic, and longer ones are cut.
SUITES = {"Yardstick": ("yardstick",), "Real libraries": ("vllm", "fla", "inductor")}


class Row(NamedTuple):
    us: float
    speedup: float
    # The share of the library's speed, or else of a copy's.
    share: str


def summarize(runs: list[dict[str, Any]], case: str) -> Row:
    """A ratio is taken within each run that has both sides."""

    def compare(rival: str) -> list[float]:
        pairs = [(run.get(case, {}).get(rival), run.get(case, {}).get("tegula")) for run in runs]
        return [a["us"] / b["us"] for a, b in pairs if a and b and "us" in a and "us" in b]

    ours = [run[case]["tegula"] for run in runs if "us" in run.get(case, {}).get("tegula", {})]
    us, share = statistics.median(each["us"] for each in ours), ""
    if vendors := compare("vendor"):
        share = f"{statistics.median(vendors):.2f}x the library"
    elif least := ours[0].get("bytes"):
        share = f"{least / COPY_BYTES_PER_US / us:.2f}x a copy"
    return Row(us, statistics.median(compare("triton")), share)


def describe(rows: dict[str, Row]) -> str:
    speedups = [row.speedup for row in rows.values()]
    mean = statistics.geometric_mean(speedups)
    return f"{len(rows)} cases, mean {mean:.2f}x, worst {min(speedups):.2f}x"


def draw_panel(title: str, rows: dict[str, Row], left: int) -> list[str]:
    def place(speedup: float) -> float:
        share = math.log(min(max(speedup, LEAST), MOST) / LEAST, MOST / LEAST)
        return left + LABELS + BAR * share

    parts = [f'<text x="{left + 10}" y="42" font-weight="bold">{title}: {describe(rows)}</text>']
    for index, (name, row) in enumerate(sorted(rows.items(), key=lambda x: -x[1].speedup)):
        y, (start, end) = TOP + ROW * index, sorted((place(1), place(row.speedup)))
        parts += [
            f'<text x="{left + LABELS}" y="{y + 9}" text-anchor="end">{name.removeprefix("yardstick.")}</text>',
            f'<rect x="{start:.0f}" y="{y}" width="{end - start:.0f}" height="10" fill="#c8552b"/>',
            f'<text x="{end + 5:.0f}" y="{y + 9}">{row.speedup:.2f}x</text>',
        ]
    return [*parts, f'<path d="M{place(1):.0f} {TOP - 4}v{ROW * len(rows) + 4}" stroke="black"/>']


def draw(panels: dict[str, dict[str, Row]]) -> str:
    height = TOP + ROW * max(map(len, panels.values())) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{PANEL * len(panels)}" height="{height}" '
        'font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20" font-size="14">Speed over Triton 3.6 on an H100, for the same source</text>',
    ]
    for index, (title, rows) in enumerate(panels.items()):
        parts += draw_panel(title, rows, PANEL * index)
    return "\n".join([*parts, "</svg>\n"])


def tabulate(rows: dict[str, Row]) -> str:
    lines = ["| Case | µs | Against Triton | Against a library or a copy |", "|---|---|---|---|"]
    for name, row in rows.items():
        name = name.removeprefix("yardstick.")
        lines.append(f"| `{name}` | {row.us:.0f} | {row.speedup:.2f}x | {row.share} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in options.runs]
    cases = sorted({case for run in runs for case in run})
    panels = {
        title: {case: summarize(runs, case) for case in cases if case.startswith(suites)}
        for title, suites in SUITES.items()
    }
    options.output.write_text(draw(panels))
    for title, rows in panels.items():
        print(f"{title}: {describe(rows)}\n\n{tabulate(rows)}\n")


if __name__ == "__main__":
    main()
