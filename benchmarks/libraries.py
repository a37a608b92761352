"""Runs the operators of libraries written for Triton, unchanged, against plain torch.

    pip install --no-deps liger-kernel cut-cross-entropy sageattention==1.0.6 gemlite tqdm
    python libraries.py                 on the GPU under Tegula and Triton: check, then time
    python libraries.py liger.rms cce   those whose name starts with one of these
    python libraries.py --device cpu    small sizes in the simulator: check only

An operator that has gradients is run forward and backward. On the GPU, many processes first compile
and check, and the results of the two compilers are compared. Then each compiler is timed by itself:
times are the GPU's, for the kernels alone. Exits 1 if Tegula fails on an operator, unless Triton does.
"""

import argparse
import contextlib
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from library_cases import CASES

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


def pose_as_gpu():
    """Some of the libraries refuse host tensors, or ask about the GPU as they are imported."""
    gpu = SimpleNamespace(name="H100", multi_processor_count=2, major=9, minor=0)
    torch.Tensor.is_cuda = property(lambda tensor: True)
    torch.cuda.get_device_capability = lambda device=None: (9, 0)
    torch.cuda.get_device_properties = lambda device=None: gpu
    torch.cuda.current_device = lambda: 0
    importlib.import_module("liger_kernel.ops.dyt").infer_device = lambda: "cuda"


@contextlib.contextmanager
def pose_for_gemlite():
    """As it is imported it makes tables on each GPU, which it finds by a tensor's device."""

    def on_host(make):
        return lambda *args, device=None, **options: make(*args, **options)

    torch.Tensor.device = property(lambda tensor: torch.device("cpu", 0))
    makers = {name: on_host(getattr(torch, name)) for name in ("tensor", "zeros", "empty", "full")}
    posing = {"device_count": lambda: 1, "is_available": lambda: True}
    with mock.patch.multiple(torch, **makers), mock.patch.multiple(torch.cuda, **posing):
        yield


def work(task, names, device, folder):
    """Runs in a process of its own, with one compiler. Others may share its names and folder."""
    if device == "cpu":
        pose_as_gpu()
    for name in names:
        try:
            (folder / f"{name}.taken").touch(exist_ok=False)
        except FileExistsError:
            continue
        try:
            poses = device == "cpu" and name.startswith("gemlite")
            torch.manual_seed(0)
            with torch.device(device):
                with pose_for_gemlite() if poses else contextlib.nullcontext():
                    case = CASES[name](large=device == "cuda")
                row = task(case)
        except Exception as error:
            traceback.print_exc(limit=-3)
            row = {"failed": f"{type(error).__name__}: {error}".splitlines()[0][:200]}
        torch.save(row, folder / name)
        if device == "cuda":
            torch.cuda.empty_cache()  # After a fault on the GPU this raises, and ends the process.


def run_under(compilers, task, names, device, processes=1):
    """For each compiler, a row by name."""
    # A choice that was timed while other processes used the GPU is not to be kept.
    environment = os.environ | {"TRITON_CACHE_AUTOTUNING": "0", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as root:
        workers, tables = [], {}
        for compiler in compilers * processes:
            Path(root, compiler).mkdir(exist_ok=True)
            launcher = ["-m", "tegula", "run"] if compiler == "tegula" else []
            options = ["--device", device, "--worker", task.__name__, Path(root, compiler)]
            command = [sys.executable, *launcher, __file__, *names, *options]
            workers.append(subprocess.Popen(command, env=environment))
        for worker in workers:
            worker.wait()
        for compiler in compilers:
            paths = {name: Path(root, compiler, name) for name in names}
            tables[compiler] = {
                name: torch.load(path) if path.exists() else {"failed": "its process ended"}
                for name, path in paths.items()
            }
        return tables


def run_on_gpu(names):
    processes = max(min(len(os.sched_getaffinity(0)) // 2, len(names)), 1)
    tables = run_under(["tegula", "triton"], check, names, "cuda", processes)
    for name in names:
        ours, theirs = (table[name] for table in tables.values())
        if "samples" in ours and "samples" in theirs:
            try:
                compare(ours["samples"], theirs["samples"], ours["agreement"], "Triton's")
            except AssertionError as error:
                ours["failed"] = str(error)
    for compiler, table in tables.items():
        if sound := [name for name in names if "failed" not in table[name]]:
            for name, row in run_under([compiler], measure, sound, "cuda")[compiler].items():
                table[name] |= row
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
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        task, folder = args.worker
        return work(globals()[task], args.prefixes, args.device, Path(folder))
    names = [name for name in CASES if name.startswith(tuple(args.prefixes))]
    if not names:
        parser.error(f"no such operator; there are {', '.join(CASES)}")

    on_gpu = args.device == "cuda"
    tables = run_on_gpu(names) if on_gpu else run_under(["tegula"], check, names, "cpu")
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
