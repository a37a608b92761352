"""Prints one side's facts, or what changed between two."""

import statistics

from benchmarks.corpus.sides import Facts

_FIGURES = (
    *("threads", "registers", "spills", "shared", "blocks", "lines"),
    *("loop", "loop_mma", "loop_shared", "loop_barriers", "loop_local"),
)


def _word_failure(facts: Facts) -> str:
    return f"FAILS: {facts['failure'].splitlines()[0][-200:]}" if "failure" in facts else "compiles"


def show_side(side: dict[str, Facts]) -> None:
    for name, facts in side.items():
        figures = (f"{key} {facts[key]}" for key in (*_FIGURES, "seconds") if facts.get(key))
        print(f"{name}: {_word_failure(facts) if 'failure' in facts else ', '.join(figures)}")


def _word_change(old: Facts, new: Facts) -> str:
    if "failure" in old or "failure" in new:
        is_same = "failure" in old and "failure" in new
        return "" if is_same else f"{_word_failure(old)} -> {_word_failure(new)}"
    keys = [key for key in _FIGURES if (key in old and key in new) or key == "loop"]
    if old["loop_in"] != new["loop_in"]:
        keys = [key for key in keys if not key.startswith("loop")]
    words = [f"{x} {old.get(x)} -> {new.get(x)}" for x in keys if old.get(x) != new.get(x)]
    if old["code"] != new["code"] and not words:
        words.append("other code, the same figures")
    if "plan" in old and "plan" in new and old["plan"] != new["plan"]:
        words.append("another plan")
    return ", ".join(words)


def show_changes(old: dict[str, Facts], new: dict[str, Facts]) -> int:
    """Returns how many launches changed."""
    names = [name for name in new if name in old]
    changes = {name: words for name in names if (words := _word_change(old[name], new[name]))}
    for name, words in changes.items():
        print(f"{name}: {words}")
    timed = [name for name in names if "seconds" in old[name] and "seconds" in new[name]]
    print(
        f"{len(changes)} of {len(names)} launches changed; {len(names) - len(timed)} fail on a side"
    )

    def find_seconds(facts: Facts) -> float:
        return max(float(facts["seconds"] - facts["assembler_seconds"]), 1e-3)

    if ratios := {name: find_seconds(new[name]) / find_seconds(old[name]) for name in timed}:
        totals = " -> ".join(f"{sum(find_seconds(x[n]) for n in timed):.1f} s" for x in (old, new))
        worst, median = max(ratios, key=ratios.__getitem__), statistics.median(ratios.values())
        print(
            f"compiling, ptxas aside: {totals}, median {median:.2f}x, {worst} {ratios[worst]:.2f}x"
        )
    return len(changes)
