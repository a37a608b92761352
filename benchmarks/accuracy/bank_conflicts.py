"""Compares the bank conflicts and the occupancy that `explain` predicts with Nsight Compute's.

Needs an NVIDIA GPU, `ncu` on the path, and the right to read the GPU's counters.
"""

import csv
import json
import subprocess
import sys

import tegula
import tegula.language as tl
from tegula.layout import Layout, Swizzle

# The conflicts, and the warps that a multiprocessor can hold.
METRICS = (
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum,sm__maximum_warps_avg_per_active_cycle"
)
PLAIN = Swizzle(0, 0, 0)
STEPS = 8


@tegula.jit
def probe_transpose(x, y, N: tl.constexpr, SWIZZLE: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(y + at, tl.load(x + at, swizzle=SWIZZLE).T)


@tegula.jit
def probe_product(x, y, N: tl.constexpr, SWIZZLE: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    total = tl.zeros((N, N), tl.float32)
    for step in tl.range(STEPS, num_stages=1):
        left = tl.load(x + 2 * step * N * N + at, swizzle=SWIZZLE)
        total = tl.dot(left, tl.load(x + (2 * step + 1) * N * N + at, swizzle=SWIZZLE), total)
    tl.store(y + at, total)


@tegula.jit
def probe_columns(x, y, N: tl.constexpr, SWIZZLE: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(y + tl.arange(0, N), tl.sum(tl.load(x + at, swizzle=SWIZZLE), 0))


# The kernel, its type, its tile's side, its warps and its layout.
CASES = [
    (probe_transpose, "float32", 32, 4, None),
    (probe_transpose, "float32", 32, 4, PLAIN),
    (probe_transpose, "float32", 32, 4, Swizzle(1, 2, 3)),
    (probe_transpose, "float32", 32, 4, Swizzle(5, 0, 5)),
    (probe_transpose, "float32", 64, 8, Layout((64, 64))),
    (probe_transpose, "float64", 32, 4, PLAIN),
    (probe_transpose, "float16", 64, 4, None),
    (probe_transpose, "float16", 64, 4, PLAIN),
    (probe_transpose, "int8", 128, 4, PLAIN),
    (probe_product, "float16", 64, 2, None),
    (probe_product, "float16", 64, 2, PLAIN),
    (probe_product, "float16", 64, 2, Swizzle(1, 3, 3)),
    (probe_product, "float16", 64, 2, Swizzle(2, 3, 3)),
    (probe_product, "float16", 64, 2, Swizzle(3, 3, 3)),
    (probe_product, "float32", 32, 2, PLAIN),
    (probe_columns, "float32", 64, 4, None),
    (probe_columns, "float32", 64, 4, Layout((64, 64))),
]


def launch_each():
    import torch

    for kernel, dtype, side, warps, layout in CASES:
        x = torch.zeros(2 * STEPS, side, side, dtype=getattr(torch, dtype)).cuda()
        compiled = kernel[(1,)](x, x.clone(), side, layout, num_warps=warps)
        print(json.dumps(compiled.explain().to_dict()["kernels"][0]))
    torch.cuda.synchronize()


def count_conflicts(report):
    ops = [finding["facts"] for finding in report["findings"] if not finding["is_slow"]]
    each = (STEPS ** op["loops"] * access["conflicts"] for op in ops for access in op["shared"])
    return report["warps"] * sum(each)


def main():
    command = ["ncu", "--csv", "--page=raw", "--kernel-name=regex:probe_", f"--metrics={METRICS}"]
    command += ["--clock-control=none", "--cache-control=none"]  # The counts depend on neither.
    run = subprocess.run(
        [*command, sys.executable, __file__, "--launch"], stdout=subprocess.PIPE, text=True
    )
    lines = run.stdout.splitlines()
    if run.returncode:
        sys.exit("\n".join(line for line in lines if line.startswith("==")))
    reports = [json.loads(line) for line in lines if line.startswith("{")]
    _units, *rows = csv.DictReader(line for line in lines if line.startswith('"'))

    print(f"{'':62}{'conflicts':>16}{'warps':>16}\n{'':62}" + f"{'explain':>8}{'ncu':>8}" * 2)
    disagreements = 0
    for (kernel, dtype, side, _, layout), report, row in zip(CASES, reports, rows, strict=True):
        predicted = count_conflicts(report), report["occupancy"]["warps"]
        measured = (round(float(row[name].replace(",", ""))) for name in METRICS.split(","))
        pairs = list(zip(predicted, measured, strict=True))
        disagreements += sum(ours != theirs for ours, theirs in pairs)
        title = f"{kernel.__name__}, {side} x {side} {dtype}, {layout or 'unpinned'}"
        print(f"{title:62}" + "".join(f"{ours:8}{theirs:8}" for ours, theirs in pairs))
    sys.exit(f"{disagreements} figures disagree" if disagreements else 0)


if __name__ == "__main__":
    launch_each() if "--launch" in sys.argv else main()
