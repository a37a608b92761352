"""Sets the columns of one or more runs side by side."""

import collections
import json
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

# By case, and then by column.
Results = dict[str, dict[str, dict[str, Any]]]
# Rounding explains a relative error up to this.
_AGREEMENT = 3e-2


def read(paths: Sequence[Path]) -> Results:
    """Later files win. A bare number is a time, as in the field's baseline."""
    results: Results = collections.defaultdict(dict)
    for path in paths:
        for case, columns in json.loads(path.read_text()).items():
            for name, record in columns.items():
                if isinstance(record, float) and not name.endswith("ratio"):
                    results[case][f"{path.stem}/{name}"] = {"us": record, "is_baseline": True}
                elif name != "kernels" and isinstance(record, dict):
                    results[case][name] = record
    return results


def _find_time(row: dict[str, dict[str, Any]], columns: Sequence[str]) -> float | None:
    return min((row[x]["us"] for x in columns if row.get(x, {}).get("us")), default=None)


def _list_kernels(row: dict[str, dict[str, Any]], columns: Sequence[str]) -> Iterator[list[str]]:
    by_column = [row.get(column, {}).get("kernels", {}) for column in columns]
    form = "{us:.1f} ({threads}t {registers}r {spills}s)"
    for name in dict.fromkeys(name for kernels in by_column for name in kernels):
        yield [f"  {name[:56]}", *(form.format(**x[name]) if name in x else "" for x in by_column)]


def show(
    results: Results, against: Sequence[str], slower: float, kernels: bool, only: Sequence[str]
) -> int:
    """Prints microseconds, and speeds against the best of `against`. Returns how many rows are flagged."""
    present = list(dict.fromkeys(column for row in results.values() for column in row))
    if unknown := {*against, *only}.difference(present):
        raise SystemExit(f"there is no column {min(unknown)}; there are {', '.join(present)}")
    against = against or present[:1]
    columns = list(dict.fromkeys([*against, *(only or present)]))
    table, problems = [["µs", *columns]], []
    speeds: dict[str, dict[str, list[float]]] = collections.defaultdict(dict)
    for case, row in sorted(results.items()):
        best, cells = _find_time(row, against), [case]
        for column in columns:
            record, time = row.get(column, {}), _find_time(row, [column])
            cell = f"{time:.1f}" if time else ""
            if time and best and column not in against:
                cell += f" {best / time:.2f}x"
                for group in (case.partition(".")[0], "~all"):
                    speeds[group].setdefault(column, []).append(best / time)
                is_ours = column not in ("triton", "vendor") and not record.get("is_baseline")
                if is_ours and time > best * (1 + slower / 100):
                    cell += " SLOW"
                    problems.append(f"{case}: {column} is {time / best - 1:.1%} slower")
            if "failure" in record:
                cell += "FAILED"
                problems.append(f"{case}: {column} failed: {record['failure'][:200]!r}")
            elif record.get("error", 0) > _AGREEMENT:
                cell += " DIFFERS"
                problems.append(f"{case}: {column} differs by {record['error']:.1e}")
            cells.append(cell)
        if any(cells[1:]):
            table += [cells, *(_list_kernels(row, columns) if kernels else ())]
    for group, by_column in sorted(speeds.items()):
        means = {x: f"{statistics.geometric_mean(each):.3f}x" for x, each in by_column.items()}
        table.append([f"mean of {group.lstrip('~')}", *(means.get(x, "") for x in columns)])

    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    for cells in table:
        print("  ".join(map(str.ljust, cells, widths)).rstrip())
    print(*problems, sep="\n")
    return len(problems)
