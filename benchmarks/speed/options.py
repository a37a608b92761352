"""Runs the yardstick's products with every configuration that `tegula.options` lists, on a GPU.

    python -m benchmarks.speed.options

Each configuration is checked, and the best is timed against the best of the yardstick's own list.
"""

import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

import tegula
from benchmarks.yardstick.run import first_call, load_kernels, median_us
from benchmarks.yardstick.workloads import BF16, F32, FP8, WORKLOADS


def list_configs():
    chip, names = tegula.options(), ("BM", "BN", "BK")
    along_k = partial(chip.matmul, names=names, layouts=("row", "column"))
    return {
        **{f"matmul_{size}": chip.matmul(BF16, names=names) for size in (2048, 4096, 8192)},
        "matmul_short_k": along_k(BF16),
        "matmul_ragged": along_k(BF16),
        "matmul_skinny": along_k(BF16, M=16),
        "matmul_fp8": along_k(FP8),
        "matmul_tf32": along_k(F32),
        "conv3x3": chip.conv2d(BF16, channels=256, filters=256, names=names),
    }


def compare(workload, kernels, listed):
    """The microseconds of the best listed configuration and of the workload's own, and the former."""
    configs = [config.all_kwargs() for config in listed] + workload.configs
    calls = [partial(workload.launch, kernels, **config) for config in configs]
    with ThreadPoolExecutor() as pool:  # Compiles them.
        list(pool.map(lambda call: call(), calls))
    for config in configs:
        first_call(workload, kernels, config)
    times = median_us(dict(enumerate(calls)), rounds=2, repeats=2)
    ranking = sorted(times, key=times.get)
    sides = [[i for i in ranking if (i < len(listed)) == side][:3] for side in (True, False)]
    times = median_us({i: calls[i] for side in sides for i in side}, rounds=6)
    ours, theirs = (min(side, key=times.get) for side in sides)
    return times[ours], times[theirs], listed[ours]


def main():
    kernels, ratios = load_kernels("tegula"), []
    torch.set_default_device("cuda")
    for name, listed in list_configs().items():
        ours, theirs, best = compare(WORKLOADS[name](small=False), kernels, listed)
        ratios.append(theirs / ours)
        print(f"{name:16} {len(listed)} correct, {ratios[-1]:.3f}x its own list, with {best}")
    print(f"geomean {statistics.geometric_mean(ratios):.3f}x, worst {min(ratios):.3f}x")


if __name__ == "__main__":
    main()
