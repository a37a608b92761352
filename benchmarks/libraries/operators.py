"""Runs the operators of libraries written for Triton, unchanged, against plain torch.

    pip install --no-deps liger-kernel cut-cross-entropy sageattention==1.0.6 gemlite fla-core einops tqdm
    python operators.py                 on the GPU under Tegula and Triton: check, then time
    python operators.py liger.rms cce   those whose name starts with one of these
    python operators.py --simulate      small sizes on a simulated GPU: check only

An operator that has gradients is run forward and backward. On the GPU, many processes first compile
and check, and the two compilers' results are compared. Then one at a time tunes again and times: times
are the GPU's, for the kernels alone. Exits 1 if Tegula fails on an operator, unless Triton does too.
"""

import argparse
import importlib
import itertools
import os
import random
import statistics
import sys
import tempfile
import time
import traceback
from pathlib import Path

import fla_cases  # noqa: F401
import torch
import workers

from cases import CASES

SAMPLE = 1 << 16  # Elements of each result that are compared with Triton's.
AGREEMENT = 2e-2  # Of their norm.


def evaluate(function, inputs, dtype=None):
    """The outputs, then the gradients of the inputs that ask for one."""
    leaves = [
        x.detach()
        .to(dtype if dtype and x.is_floating_point() else x.dtype, copy=True)
        .requires_grad_(x.requires_grad)
        for x in inputs
    ]
    # Some operators work in place, which a leaf does not allow.
    outputs = function(*(leaf.clone() if leaf.requires_grad else leaf for leaf in leaves))
    outputs = [outputs] if torch.is_tensor(outputs) else list(outputs)
    results = [output.detach().clone() for output in outputs]
    if wanted := [leaf for leaf in leaves if leaf.requires_grad]:
        weights = [
            torch.arange(o.numel()).add(1.0).cos().bfloat16().view(o.shape).to(o.dtype)
            for o in outputs
        ]
        results += torch.autograd.grad(outputs, wanted, weights)
    return results


def kernel_us(work, repeats=5):
    """The GPU's time in all the kernels but torch's own."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(repeats):
            work()
        torch.cuda.synchronize()
    events = [event for event in profile.key_averages() if event.key.isidentifier()]
    ours = [e for e in events if not e.key.startswith(("nvjet", "sm90_", "sm80_", "cutlass"))]
    return sum(event.device_time_total for event in ours) / repeats


def compare(results, expected, tolerance, whose):
    for number, (got, want) in enumerate(zip(results, expected, strict=True)):
        error = ((got.float() - want).norm() / want.norm()).item()
        if not error <= tolerance:
            raise AssertionError(f"result {number} differs from {whose} by {error:.3g}")


def check(case):
    start = time.perf_counter()
    results = evaluate(case.operator, case.inputs)
    row = {"cold_s": time.perf_counter() - start}
    row["samples"] = [x.flatten()[:: x.numel() // SAMPLE | 1].float().cpu() for x in results]
    if case.reference:
        expected = evaluate(case.reference, case.inputs, torch.float32)
        try:
            compare(results, expected, case.tolerance, "torch's")
        except AssertionError as error:
            row["failed"] = str(error)
    return row | {"agreement": min(case.tolerance, AGREEMENT)}


def measure(case):
    evaluate(case.operator, case.inputs)
    return {"us": kernel_us(lambda: evaluate(case.operator, case.inputs))}


def shorten_tuning(most):
    """Have each autotuner keep a fixed random choice of its configurations. Returns those made."""
    triton, tuners = importlib.import_module("triton"), []
    create = triton.runtime.Autotuner.__init__

    def create_shorter(tuner, *args, **options):
        create(tuner, *args, **options)
        if len(tuner.configs) > most:
            tuner.configs = random.Random(0).sample(tuner.configs, most)
        tuners.append(tuner)

    triton.runtime.Autotuner.__init__ = create_shorter
    return tuners


def perform(task, name, path, large):
    """Add what the task finds to the row at `path`. Returns whether all is well."""
    start, row = time.perf_counter(), torch.load(path) if path.exists() else {}
    try:
        torch.manual_seed(0)
        with torch.device("cuda"):
            row |= task(CASES[name](large=large))
    except Exception as error:
        traceback.print_exc(limit=-3)
        row["failed"] = f"{type(error).__name__}: {error}".splitlines()[0][:200]
    torch.save(row, f"{path}.partial")
    os.replace(f"{path}.partial", path)
    progress = f"{task.__name__} {name}, {time.perf_counter() - start:.1f} s"
    print(f"{progress}: {describe(path.suffix[1:], row)}", file=sys.stderr, flush=True)
    return "failed" not in row


def work(turns, folder, compiler, names, args):
    """Takes the names that no other worker with this compiler has taken."""
    if args.simulate:
        importlib.import_module("tegula.testing._cuda").install()
    tuners, sound = shorten_tuning(args.configs), []
    for name in names:
        try:
            (folder / f"{name}.{compiler}.taken").touch(exist_ok=False)
        except FileExistsError:
            continue
        if perform(check, name, folder / f"{name}.{compiler}", not args.simulate):
            sound.append(name)
        torch.cuda.empty_cache()  # After a fault on the GPU this raises, and ends the worker.
    if not args.simulate:
        kernel_us(lambda: torch.zeros(1, device="cuda"))  # The profiler is slow to start.
        for tuner in tuners:  # These choices were timed while others used the GPU.
            tuner.cache.clear()
        with turns.alone():
            for name in sound:
                perform(measure, name, folder / f"{name}.{compiler}", not args.simulate)
            torch.cuda.empty_cache()


def run(names, args):
    """For each compiler, a row by name."""
    os.environ |= {"TRITON_CACHE_AUTOTUNING": "0", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    share = max(len(os.sched_getaffinity(0)) // 3, 1)
    counts = {"tegula": share, "triton": 2 * share} if not args.simulate else {"tegula": 1}
    jobs = [(c, work, names, args) for c, count in counts.items() for _ in names[:count]]
    with tempfile.TemporaryDirectory() as root:
        workers.run_all(Path(root), jobs, args.seconds)
        tables = {compiler: {} for compiler in counts}
        for compiler, name in itertools.product(counts, names):
            path = Path(root, f"{name}.{compiler}")
            tables[compiler][name] = torch.load(path) if path.exists() else {"failed": "no result"}
    for name, theirs in tables.get("triton", {}).items():
        ours = tables["tegula"][name]
        if "samples" in ours and "samples" in theirs:
            try:
                compare(ours["samples"], theirs["samples"], ours["agreement"], "Triton's")
            except AssertionError as error:
                ours["failed"] = str(error)
    return tables


def describe(compiler, row):
    if "failed" in row:
        return f"{compiler} FAILED {row['failed']}"
    speed = f"{row['us']:.1f} us" if "us" in row else "correct"
    return f"{compiler} {speed}, {row['cold_s']:.1f} s cold"


def main():
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    parser.add_argument("prefixes", nargs="*", default=[""])
    parser.add_argument("--simulate", action="store_true", help="with no GPU")
    parser.add_argument("--configs", type=int, default=4, help="the most that an autotuner tries")
    parser.add_argument("--seconds", type=float, help="stop then, and report what is known")
    args = parser.parse_args()
    names = [name for name in CASES if name.startswith(tuple(args.prefixes))]
    if not names:
        parser.error(f"no such operator; there are {', '.join(CASES)}")

    tables = run(names, args)
    ratios, failed = [], 0
    for name in names:
        ours, theirs = tables["tegula"][name], tables.get("triton", {}).get(name, {})
        cells = [describe(compiler, table[name]) for compiler, table in tables.items()]
        if ours.get("us") and theirs.get("us"):
            ratios.append(theirs["us"] / ours["us"])
            cells.append(f"{ratios[-1]:.2f}x")
        failed += "failed" in ours and "failed" not in theirs
        print(f"{name:44} {' | '.join(cells)}")
    if ratios:
        print(
            f"speed against Triton: geomean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x"
        )
    print(f"{len(names) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
