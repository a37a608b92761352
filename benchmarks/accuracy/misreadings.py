"""Plants misreadings of the manuals in the simulator, one at a time. Each must fail a witness.

    python benchmarks/accuracy/misreadings.py [NAME ...]

It edits the checkout and rebuilds `build/`, and puts both back. It exits 1 if one stays hidden.
"""

import re
import subprocess
import sys

from planted_faults import ROOT, build

# The target, the file in lib/Simulator, a piece of it, and what takes its place.
MISREADINGS = {
    "leading-offset-for-stride": (
        "sm_100a", "NVIDIA/SharedMatrix.cpp", "strideBytes = field(32)", "strideBytes = field(16)",
    ),
    "other-half-of-b-in-a-pair": (
        "sm_100a", "NVIDIA/Tcgen05Multiply.cpp", "first = index * share",
        "first = (index ^ form.isPair) * share",
    ),
    "64-rows-in-the-first-lanes": (
        "sm_100a", "NVIDIA/Tcgen05Multiply.cpp", "row / 16 * 32 + row % 16", "row + 0",
    ),
    "a-packed-from-the-high-bits": (
        "sm_100a", "NVIDIA/Tcgen05Multiply.cpp", ">> bit % 32", ">> (32 - width - bit % 32)",
    ),
    "scale-always-in-byte-zero": (
        "sm_100a", "NVIDIA/Tcgen05Multiply.cpp", "description.scaleBytes[operand] + k", "k",
    ),
    "fp4-not-padded-beside-fp8": (
        "sm_100a", "NVIDIA/SharedMatrix.h", "words[bit / 64] >> bit % 64",
        "words[bit * 128 / (inPiece * element.width) / 64] >> bit * 128 / (inPiece * element.width) % 64",
    ),
    "16x256b-rows-and-columns-swapped": (
        "sm_100a", "NVIDIA/Tcgen05.cpp", "8 * (r / 2 % 2), 2 * (t % 4) + r % 2",
        "8 * (r % 2), 2 * (t % 4) + r / 2 % 2",
    ),
    "gather-of-consecutive-rows": (
        "sm_100a", "NVIDIA/TensorMap.cpp", "origin[1 + row]", "origin[1] + row",
    ),
    "pair-copy-reports-to-its-own-block": (
        "cutlass", "NVIDIA/AsyncCopies.cpp", "(rank & ~pairBit) | (getRank(address) & pairBit)",
        "receivers ? rank : getRank(address)",
    ),
    "scale-of-a-from-the-next-lane": (
        "sm_120a", "NVIDIA/Fragments.cpp", "m % 8 * 4 + m / 8", "m % 8 * 4 + m / 8 * 2",
    ),
    "scaled-fp8-in-one-run": (
        "gfx950", "AMD/Multiply.cpp", "128 / type.width", "256 / type.width",
    ),
    "constant-zero-is-a-scale": (
        "gfx950", "AMD/Multiply.cpp", "getConstant(call[6]) != 0", "getConstant(call[6]) != 1",
    ),
    "transposing-read-by-columns": (
        "gfx950", "AMD/Accesses.cpp", "16 * row + lane % 16", "row + count * (lane % 16)",
    ),
    "masked-lane-leaves-lds-alone": (
        "gfx950", "AMD/Accesses.cpp", "      storeAsync(warp", "      if (warp[from.isInside][lane]) storeAsync(warp",
    ),
    "vmcnt-counts-what-has-ended": (
        "gfx9", "AMD/Synchronization.cpp", "loads.getIssued() - vmcnt", "vmcnt",
    ),
}  # fmt: skip


def search(target, file, right, wrong):
    """The first witness that fails, or None."""
    path = ROOT / "lib" / "Simulator" / file
    source = path.read_text()
    if source.count(right) != 1:
        sys.exit(f"{file} no longer holds `{right}` just once")
    try:
        path.write_text(source.replace(right, wrong))
        build()
        chosen = target if target == "cutlass" else f"triton and {target}"
        command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", "test/witnesses", "-k", chosen]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    finally:
        path.write_text(source)
    return found[1] if (found := re.search(r"^FAILED (\S+)", result.stdout, re.M)) else None


def main(names):
    hidden = 0
    try:
        for name in names or MISREADINGS:
            found = search(*MISREADINGS[name])
            hidden += not found
            print(f"{name}: {found or 'NOT FOUND'}", flush=True)
    finally:
        build()
    return int(bool(hidden))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
