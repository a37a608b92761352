"""examples/paged_attention: tuned under the JIT, then run from C. Both are timed in a CUDA graph."""

import argparse
import os
import re
import subprocess
import sys
import tempfile

from benchmarks.builds import ROOT

_EXAMPLE = ROOT / "examples/paged_attention"
_ROUNDS = 3
_MOST_SLOWER = 1.02


def _time(command: list[str], variables: dict[str, str]) -> dict[str, float]:
    output = subprocess.check_output(command, env=variables, text=True)
    return {
        batch: float(us) for batch, us in re.findall(r"batch (\d+): correct, ([\d.]+) us", output)
    }


def run(options: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        record, tegula = f"{scratch}/record.jsonl", f"{sys.executable} -m tegula"
        variables = {**os.environ, "TEGULA_CACHE_DIR": f"{scratch}/cache"}
        jit = [sys.executable, str(_EXAMPLE / "attention.py")]
        if options.dry:  # With nothing tuned, it takes one configuration.
            subprocess.run(jit, env=variables, check=True)
            choice = "BLOCK=64"
        else:
            _time(jit, variables | {"TEGULA_RECORD": record})
            choice = f"RECORD={record}"
        make = ["make", "-s", "-C", scratch, "-f", str(_EXAMPLE / "Makefile"), f"TEGULA={tegula}"]
        subprocess.run([*make, choice], env=variables, check=True)
        if options.dry:
            return True
        rounds = [
            (_time(jit, variables), _time([f"{scratch}/example"], variables))
            for _ in range(_ROUNDS)
        ]

    holds = bool(rounds[0][0])
    for batch in rounds[0][0]:
        under_jit, from_c = (min(each[side][batch] for each in rounds) for side in (0, 1))
        print(
            f"batch {batch}: {under_jit:.1f} us under the JIT, {from_c:.1f} us from C, {from_c / under_jit:.3f}x"
        )
        holds &= from_c <= under_jit * _MOST_SLOWER
    return holds
