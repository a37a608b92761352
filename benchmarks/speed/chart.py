"""Draws the yardstick's comparison, and prints its table, from the median of some runs.

python benchmarks/speed/chart.py run1.json run2.json run3.json -o docs/speed.svg
"""

import argparse
import json
import statistics
from pathlib import Path

LEFT, WIDTH, ROW, TOP = 170, 440, 26, 56
FULL_SCALE = 1.2
COLORS = {"tegula": "#c8552b", "triton": "#9aa3ad"}


def summarize(runs):
    """By workload: the unit, and each contestant's median rate."""
    rows = {}
    for name, first in runs[0]["workloads"].items():
        unit, work = (
            ("TFLOP/s", first["flops"] / 1e6) if first["flops"] else ("GB/s", first["bytes"] / 1e3)
        )
        rates = {
            who: statistics.median(work / run["workloads"][name]["us"][who] for run in runs)
            for who in first["us"]
        }
        if not rates.keys() & {"cuBLAS", "cuDNN"}:
            rates["a copy"] = statistics.median(run["copy_gbps"] for run in runs)
        rows[name] = unit, rates
    return rows


def find_ceiling(rates):
    return next(who for who in ("cuBLAS", "cuDNN", "a copy") if who in rates)


def draw(rows, device):
    height, one = TOP + ROW * len(rows) + 10, LEFT + WIDTH / FULL_SCALE
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="20" font-size="14">Share of the library\'s speed on an {device}</text>',
    ]
    for index, (who, color) in enumerate(COLORS.items()):
        parts.append(f'<text x="{LEFT + 60 * index}" y="44" fill="{color}">{who.title()}</text>')
    for index, (name, (_, rates)) in enumerate(rows.items()):
        y, ceiling = TOP + ROW * index, find_ceiling(rates)
        parts.append(f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{name}</text>')
        for offset, (who, color) in zip((0, 10), COLORS.items(), strict=True):
            length = WIDTH * rates[who] / rates[ceiling] / FULL_SCALE
            parts.append(
                f'<rect x="{LEFT}" y="{y + offset}" width="{length:.0f}" height="9" fill="{color}"/>'
            )
        share = rates["tegula"] / rates[ceiling]
        parts.append(f'<text x="{LEFT + WIDTH + 8}" y="{y + 14}">{share:.2f}x {ceiling}</text>')
    parts.append(f'<path d="M{one:.0f} {TOP - 6}V{height - 8}" stroke="black"/></svg>')
    return "\n".join(parts) + "\n"


def tabulate(rows):
    lines = ["| Workload | Tegula | Against Triton | Against the library |", "|---|---|---|---|"]
    for name, (unit, rates) in rows.items():
        ours, ceiling = rates["tegula"], find_ceiling(rates)
        lines.append(
            f"| `{name}` | {ours:.0f} {unit} | {ours / rates['triton']:.2f}x "
            f"| {ours / rates[ceiling]:.2f}x {ceiling} |"
        )
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="written by the yardstick's --json")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in args.runs]
    rows = summarize(runs)
    args.output.write_text(draw(rows, runs[0]["device"]))
    print(tabulate(rows))


if __name__ == "__main__":
    main()
