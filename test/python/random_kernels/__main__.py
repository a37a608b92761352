"""Checks a range of seeds. From test/python: python -m random_kernels FIRST COUNT

TEGULA_TARGET or DEVICE=cuda chooses where they run.
"""

import argparse
import collections
import faulthandler
import gc
import os
import re
import sys
import tempfile

from random_kernels.checking import check, shrink
from random_kernels.generator import AIMS, generate

# What a program has made the compiler do, and how its block IR shows that.
FEATURES = {
    "compiled": r"func",
    "pipeline": r"block\.buffer_at|own_scratch",
    "copy groups": r"(?s)^(?!.*block\.roles).*block\.await_copies",
    "mbarriers in one role": r"(?s)^(?!.*block\.roles).*block\.wait_phase",
    "roles": r"block\.roles",
    "TMA load": r"block\.tma_load",
    "TMA load read by threads": r'(?s)^(?!.*"wgmma).*block\.tma_load',
    "TMA store": r"block\.tma_store",
    "strided": r"order = strided",
    "queued": r"order = queued",
    "ganged": r"order = ganged",
    "multicast": r"block\.tma_load.* common ",
    "spread": r"spread = true",
    "branch on alignment": r"(?s)scf\.if(?:(?!scf\.).)*each_multiple_of",
    "tensor memory": r"block\.allocate_columns",
    "multiplier": r"block\.take_over",
    "pair": r"(?s)cluster = 2.*block\.take_over",
    "gathered rows": r"block\.tma_load.* rows ",
    "launch control": r"block\.cancel_block",
    "later groups on their way": r"block\.await_copies pending [1-9]",
    "ping-pong": r"block\.prioritize",
    "columns of bytes": r"bytes-along",
    "reciprocal": r'launch_value "wrap32\(4611',
    "child": r"tile\.launch",
    "far offsets": r"134217728> : tensor<[\dx]*i64",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--shrink", type=int, default=1, help="how many failures of each kind")
    parser.add_argument(
        "--verify", type=int, default=32, metavar="N", help="verify and assemble one program in N"
    )
    parser.add_argument("--aim", choices=AIMS, help="write small programs for this analysis")
    parser.add_argument("--stop", action="store_true", help="at the first failure")
    arguments = parser.parse_args()

    faulthandler.enable()
    gc.freeze()  # Or each collection walks through all of torch.
    kinds, reached, count = collections.Counter(), collections.Counter(), 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        count += 1
        print(f"seed {seed}", end="\r", file=sys.stderr)
        os.environ["TEGULA_VERIFY"] = str(int(seed % arguments.verify == 0))
        os.environ["TEGULA_SEED"] = str(seed)
        program, stages = generate(seed, arguments.aim), []
        failure = check(program, stages)
        reached.update(k for k, mark in FEATURES.items() if any(re.search(mark, x) for x in stages))
        if failure:
            print(f"seed {seed}: {failure.kind}", flush=True)
            kinds[failure.kind] += 1
            if kinds[failure.kind] <= arguments.shrink:
                program, failure = shrink(program, failure)
                print(f"{program}\n{failure.details}\n", flush=True)
            if arguments.stop:
                break
    print(f"{kinds.total()} of {count} programs failed; reached: {dict(reached)}")
    return int(bool(kinds))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("TEGULA_CACHE_DIR", cache)
        sys.exit(main())
