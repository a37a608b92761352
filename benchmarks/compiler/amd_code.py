"""Sets the code that Tegula and Triton compile for an AMD chip side by side. It needs no GPU.

The counts are of the longest loop that holds a matrix instruction, per turn and per wave.
"""

import argparse
import os
import re

import triton
from triton.backends.compiler import GPUTarget

import tegula
from benchmarks.yardstick.run import load_kernels
from benchmarks.yardstick.workloads import WORKLOADS

CASES = [
    ("matmul_4096", dict(BM=128, BN=128, BK=64, num_warps=4, num_stages=2)),
    ("matmul_4096", dict(BM=256, BN=128, BK=64, num_warps=8, num_stages=2)),
    ("matmul_short_k", dict(BM=128, BN=128, BK=64, num_warps=4, num_stages=2)),
    ("attention_128", dict(BM=128, BN=64, num_warps=4, num_stages=2)),
    ("attention_128_causal", dict(BM=128, BN=64, num_warps=4, num_stages=2)),
    ("attention_64", dict(BM=128, BN=64, num_warps=4, num_stages=2)),
]


class CompileOnly:
    """Stands for a module of kernels. A launch only compiles, and leaves `compiled`."""

    def __init__(self, package):
        self._kernels = load_kernels(package)

    def __getattr__(self, name):
        self._kernel = getattr(self._kernels, name)
        return self

    def __getitem__(self, grid):
        def launch(*arguments, **options):
            self.compiled = self._kernel.warmup(*arguments, grid=grid, **options)

        return launch


class AbsentGpu:
    """All that Triton asks of a driver in order to compile."""

    def __init__(self, chip):
        self._target = GPUTarget("hip", chip, 64 if chip.startswith("gfx9") else 32)

    def get_current_target(self):
        return self._target

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def main_loop(assembly):
    """LLVM's comments say which loop each basic block is in."""
    loops = {}
    for block in re.split(r"^(?=\.LBB\d+_\d+:|; %bb\.\d+:)", assembly, flags=re.M):
        header = re.match(r"\.L(\w+):.*Loop Header|.*in Loop: Header=(\w+)", block)
        if header:
            instructions = re.findall(r"^\t([a-z]\w+)", block, flags=re.M)
            loops.setdefault(header[1] or header[2], []).extend(instructions)
    return max((loop for loop in loops.values() if count(loop, "v_mfma|v_wmma")), key=len)


def count(instructions, pattern):
    return sum(bool(re.match(pattern, name)) for name in instructions)


def measure(kernel):
    assembly = kernel.asm["amdgcn"]
    loop = main_loop(assembly)
    return {
        "instructions": len(loop),
        "matrix": count(loop, "v_mfma|v_wmma"),
        "LDS accesses": count(loop, "ds_"),
        "barriers": count(loop, "s_barrier"),
        "registers": int(re.search(r"\.vgpr_count: +(\d+)", assembly)[1]),
        "spills": int(re.search(r"\.vgpr_spill_count: +(\d+)", assembly)[1]),
        "LDS KB": kernel.metadata.shared // 1024,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="gfx942")
    chip = parser.parse_args().target
    os.environ["TEGULA_TARGET"] = chip
    triton.runtime.driver.set_active(AbsentGpu(chip))
    compilers = [CompileOnly("tegula"), CompileOnly("triton")]
    print(f"{chip}: Tegula {tegula.__version__} / Triton {triton.__version__}")
    for name, config in CASES:
        workload = WORKLOADS[name](small=True)
        for kernels in compilers:
            workload.launch(kernels, **config)
        ours, theirs = (measure(kernels.compiled) for kernels in compilers)
        cells = ", ".join(f"{key} {ours[key]} / {theirs[key]}" for key in ours)
        print(f"{name} {tuple(config.values())}: {cells}")


if __name__ == "__main__":
    main()
