"""Measures what a service cares about. Each part exits with 1 if it misses its bar.

    python -m benchmarks.serving shipped   vLLM's kernels from cold, and frozen on a shipped cache
    python -m benchmarks.serving steps     the stalls in 1,000 steps of varying batch and length
    python -m benchmarks.serving bundle    paged attention from C, beside the same under the JIT
    python -m benchmarks.serving launch -b release=b9a0c0c -b now    a warm launch, on the host

The first two need `python -m benchmarks.field.prepare`. With --dry, no part needs a GPU: the first
two only compile, `bundle` only builds, and `launch` goes to a mock of the driver.
"""

import argparse
import sys

from benchmarks import builds
from benchmarks.serving import bundle, launch, shipped, steps


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=builds.SYNTAX, formatter_class=argparse.RawTextHelpFormatter
    )
    parts = {"shipped": shipped, "steps": steps, "bundle": bundle, "launch": launch}
    parser.add_argument("part", choices=parts)
    parser.add_argument("patterns", nargs="*", help="for `shipped`: only these cases")
    parser.add_argument("-b", "--build", action="append", help="the first is the one to beat")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--dry", action="store_true")
    options = parser.parse_args()
    return 0 if parts[options.part].run(options) else 1


if __name__ == "__main__":
    sys.exit(main())
