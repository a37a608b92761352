"""Plants faults in the compiler, one at a time, and counts the random programs until one shows.

    python benchmarks/accuracy/planted_faults.py [NAME ...]

It edits the checkout and rebuilds `build/`, and puts both back. It exits 1 if a fault stays hidden.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MOST_PROGRAMS = 1500

# The target, the file, a piece of it, and what takes its place.
FAULTS = {
    "negative-remainder": (
        "sm_90a", "lib/Analysis/Contiguity.cpp",
        "? true : ranges.get(lhs).isAtLeast(0)", "? true : Proof(true)",
    ),
    "inclusive-mask": (
        "sm_90a", "lib/Analysis/Contiguity.cpp", "{slt, sge, ult, uge}", "{slt, sle, sge, ult, uge}",
    ),
    "fill-taken-for-zero": (
        "sm_90a", "lib/Analysis/Extents.cpp", "|| isZero(load.getFill())", "|| true",
    ),
    "loop-start-ignored": (
        "sm_90a", "lib/Transforms/Simplify/CloseInductions.cpp",
        "resize(loop.getLowerBound(), wide)", "makeConstant(0, wide)",
    ),
    "no-barrier-between-trips": (
        "sm_90a", "lib/Transforms/Memory/InsertBarriers.cpp",
        "grew = state.merge(inner)", "grew = false",
    ),
    "early-wait": (
        "sm_80", "lib/Transforms/Channels/LowerChannels.cpp", "channel.slots - 2", "channel.slots - 1",
    ),
    "no-fence-before-refill": (
        "sm_90a", "lib/Transforms/Channels/LowerChannels.cpp",
        "channel.threadsReadTma", "false",
    ),
    "reverse-scan": ("sm_90a", "lib/Lowering/Combining.cpp", "reverse ? varying : 0", "0"),
    "copies-counted": ("sm_90a", "lib/Lowering/Combining.cpp", "e.both(exists, isCounter)", "exists"),
    "wrong-lane": (
        "gfx942", "lib/Target/AMD/Instructions.cpp", "move(kMirrorEight, 7)", "move(kMirrorEight, 4)",
    ),
    "padding-one-short": (
        "sm_90a", "python/tegula/language/_padding.py", "axis) < shape[axis]", "axis) <= shape[axis]",
    ),
    "view-without-lower-bound": (
        "sm_90a", "python/tegula/language/_views.py", "(x >= 0) & (x < n)", "(x < n)",
    ),
    "atomics-unordered": (
        "sm_90a", "lib/Transforms/Memory/InsertBarriers.cpp",
        "commutes(first) && commutes(second) &&\n      first.getKind() == second.getKind() &&", "",
    ),
    "arguments-never-overlap": (
        "sm_90a", "lib/Analysis/Aliasing.cpp", "return areDisjoint(a.roots, b.roots);", "return true;",
    ),
    "tiles-never-slide": (
        "sm_90a", "lib/Analysis/Aliasing.cpp", "isAtMost(reach + 1, next->stride)", "Proof(true)",
    ),
    "hint-for-every-element": (
        "sm_90a", "lib/Analysis/Contiguity.cpp",
        "== tile::HintKind::EachMultipleOf", "!= tile::HintKind::Constant",
    ),
    "mask-of-another-iteration": (
        "sm_90a", "lib/Analysis/Extents.cpp", "if (variesIn(carrier, rest))", "if (false)",
    ),
    "children-never-wrap": (
        "sm_90a", "lib/Transforms/Simplify/WidenOffsets.cpp", "if (!isLarge)", "if (!isLarge && !isChild)",
    ),
    "hashes-exact": (
        "sm_90a", "lib/Analysis/Indexing.cpp", "(hashes.contains(use.get()) &&", "(false &&",
    ),
    "no-room-past-the-end": (
        "sm_90a", "lib/Transforms/Simplify/WidenOffsets.cpp", "<< 31) - (1 << 28)", "<< 31) - 1",
    ),
    "counter-overflows": (
        "sm_90a", "python/tegula/_frontend/control.py", "value & (following > count)", "value",
    ),
    "cast-is-poison": (
        "sm_90a", "lib/Lowering/Elementwise.cpp",
        "  if (!integer)\n", "  if (!integer)\n    return ir.CreateFPToSI(value, type);\n  if (!integer)\n",
    ),
    "load-passes-poll": (
        "sm_90a", "lib/Analysis/MemoryOrder.cpp", "return orders ?", "return orders && ends ?",
    ),
    "release-covers-one-thread": (
        "sm_90a", "lib/Transforms/Memory/InsertBarriers.cpp", " || (second && second.releases())", "",
    ),
    "tile-releases-nothing": (
        "sm_90a", "lib/Lowering/GlobalMemory.cpp", "isFenced && op.releases()", "false",
    ),
    "zero-loses-its-sign": (
        "sm_90a", "python/tegula/language/_literals.py", "repr(value)", "repr(value + 0.0)",
    ),
    "exp-flushes": ("sm_90a", "lib/Lowering/Elementwise.cpp", '"subnormal_exp2"', '"exp2"'),
}  # fmt: skip

# Faults that few programs can show are looked for by the generator that aims at their analysis.
AIMS = {
    "aliasing": ("atomics-unordered", "arguments-never-overlap", "tiles-never-slide"),
    "contiguity": ("negative-remainder", "inclusive-mask", "hint-for-every-element"),
    "extents": ("fill-taken-for-zero",),
    "indexing": ("children-never-wrap", "hashes-exact", "no-room-past-the-end"),
    "order": (
        "load-passes-poll", "release-covers-one-thread", "tile-releases-nothing",
    ),
    "ranges": ("counter-overflows", "cast-is-poison", "zero-loses-its-sign", "exp-flushes"),
    "windows": ("early-wait", "no-fence-before-refill", "mask-of-another-iteration"),
}  # fmt: skip


def build():
    subprocess.run(["ninja", "-C", ROOT / "build", "TegulaPython"], check=True, capture_output=True)


def search(name):
    """How the first program fails, or None."""
    target, file, right, wrong = FAULTS[name]
    source = (ROOT / file).read_text()
    if source.count(right) != 1:
        sys.exit(f"{file} no longer holds `{right}` just once")
    try:
        (ROOT / file).write_text(source.replace(right, wrong))
        build()
        options = ["0", str(MOST_PROGRAMS), "--stop", "--shrink=0", f"--verify={MOST_PROGRAMS}"]
        options += [f"--aim={aim}" for aim, names in AIMS.items() if name in names]
        result = subprocess.run(
            [sys.executable, "-B", "-m", "random_kernels", *options],
            cwd=ROOT / "test" / "python",
            env=os.environ | {"TEGULA_TARGET": target},
            capture_output=True,
            text=True,
        )
    finally:
        (ROOT / file).write_text(source)
    if result.returncode < 0:
        return f"seed {result.stderr.rpartition('seed ')[2].split()[0]}: the compiler crashes"
    return found[0] if (found := re.match("seed .*", result.stdout)) else None


def main(names):
    hidden = 0
    try:
        for name in names or FAULTS:
            found = search(name)
            hidden += not found
            print(f"{name}: {found or 'NOT FOUND'}", flush=True)
    finally:
        build()
    return int(bool(hidden))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
