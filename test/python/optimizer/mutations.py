"""Damages a kernel's IR at random, and finds what makes tegula-opt crash.

From test/python/optimizer: python mutations.py FIRST COUNT
"""

import random
import re
import sys
import tempfile
from pathlib import Path

import pytest
from dumps import CASES, dump, optimize

# Each kind of word may take the place of another of its kind.
WORDS = [
    re.compile(pattern)
    for pattern in (
        r"%[\w#]+",
        r"#(registers|memory|window)\d*\b",
        r"!(buffer|channel|pending)\d*\b",
        r"(?<=[ x<])(i1|i32|i64|f16|f32)\b",
        r"(?<![!#])\b(block|tile|arith)\.\w+",
        r"tensor<[^<>]*>",
        r'"[^"]*"',
    )
]
NUMBER = re.compile(r"(?<![\w%#.])\d+")
ATTRIBUTE = re.compile(r" \{(block\.|access)[^{}]*\}|(?<=[{ ])block\.\w+ = [^,<\[{}]*, ")
OTHERS = ['"sm_80"', '"sm_120"', '"gfx942"', '"gfx1100"', '"fma"', '"arg9"', '"grid0 / 0"', "i8"]


def mutate(text, rng):
    lines = text.splitlines()
    at = rng.randrange(len(lines))
    kind = rng.choice(["number"] * 4 + ["word"] * 4 + ["attribute", "delete", "move", "repeat"])
    if kind == "delete":
        del lines[at]
    elif kind == "repeat":
        lines.insert(at, lines[at])
    elif kind == "move":
        lines.insert(max(at + rng.randint(-6, 6), 0), lines.pop(at))
    else:
        pattern = {"number": NUMBER, "attribute": ATTRIBUTE}.get(kind) or rng.choice(WORDS)
        if not (found := list(pattern.finditer(text))):
            return text
        old = rng.choice(found)
        if kind == "number":
            n = int(old[0])
            new = rng.choice([0, 1, n + 1, n - 1, n * 2, n // 2, -n, 64, 2**31 - 1, 2**31, 2**40])
        else:
            others = [rng.choice(found)[0]] * 3 + [x for x in OTHERS if pattern.search(f" {x}")]
            new = "" if kind == "attribute" else rng.choice(others)
        return f"{text[: old.start()]}{new}{text[old.end() :]}"
    return "\n".join(lines)


def make_mutant(stages, seed):
    """Half are of the final IR, and the others of a dump, with the passes that are left."""
    rng, files = random.Random(seed), sorted(stages.glob("*.mlir"))
    planned = [file for file in files if "block.plan" in file.read_text()]
    text, brace, passes = rng.choice([files[-1], rng.choice(planned)]).read_text().partition("{-#")
    text = re.sub(r'(?m)^#loc.*\n| loc\((#loc\d*|unknown|"[^"]*"[\d:]*)\)', "", text)
    for _ in range(rng.choice([1, 1, 2])):
        text = mutate(text, rng)
    return f"{text}\n{brace}{passes}"


def run(mutants):
    options = "--split-input-file", "--run-reproducer", "--print-llvm", "-o", "/dev/null"
    return optimize(*options, text="\n// -----\n".join(mutants))


def find_crashes(mutants):
    """Each mutant that ends the tool otherwise than by an error, with what it printed."""
    if (result := run(mutants)).returncode in (0, 1) and "LLVM ERROR" not in result.stderr:
        return []
    if len(mutants) == 1:
        return [(mutants[0], result.stderr)]
    middle = len(mutants) // 2
    return find_crashes(mutants[:middle]) + find_crashes(mutants[middle:])


def main(first, count):
    crashes = 0
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
            stages = dump(case, Path(folder), patch)
            mutants = [make_mutant(stages, seed) for seed in range(first, first + count)]
        for mutant, errors in find_crashes(mutants):
            crashes += 1
            path = Path(f"crash-{case}-{first + mutants.index(mutant)}.mlir")
            path.write_text(mutant)
            print(f"{path}: {errors[:300]}", flush=True)
    print(f"{crashes} of {count * len(CASES)} mutants crashed")
    return int(bool(crashes))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
