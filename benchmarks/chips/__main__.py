"""Sets Tegula's main loops beside the best that Triton makes, for chips that are not at hand.

Tegula gets pointers and its defaults. Triton gets pointers or descriptors, 2 to 4 stages, warp
specialisation and, on AMD's chips, loads to LDS; of those that fit the chip, the one with the best
instruction and the shortest loops counts. A count is the sum over the loops of all roles, in SASS or
AMD's assembly. It exits 1 if Tegula's is more than 1.1 times Triton's, or if it spills more.
"""

import argparse
import collections
import contextlib
import importlib
import itertools
import os
import re
import subprocess
import sys
import tempfile
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.tools.tensor_descriptor import TensorDescriptor

import tegula
from benchmarks.builds import CACHE
from benchmarks.chips.cases import CASES, Described, Launch
from benchmarks.corpus.loops import list_loops

_PRODUCT = re.compile(r"UTC\w*MMA|[HQIO]MMA|v_mfma")
_WORK = re.compile(rf"{_PRODUCT.pattern}|UTMALDG|LDGSTS|LDTM|STTM")
_SYNC = re.compile(r"SYNCS|BAR|s_barrier")
_STORE = re.compile(r"STG|UTMASTG|(buffer|global)_store")
_SPILL = re.compile(r"\b(STL|scratch_store)")
_LIMIT = 1.1


class Figures(NamedTuple):
    """Of two, the smaller is better."""

    # Tensor memory comes before a warp's instruction, and scales before their expansion.
    rank: int
    spills: int
    instructions: int
    product: str
    options: str
    # The instructions of each role's loop.
    loops: list[int]

    def spell_count(self) -> str:
        return f"{self.instructions}" + f" ({' + '.join(map(str, self.loops))})" * (
            len(self.loops) > 1
        )


def measure(kernel: Any, options: str) -> Figures:
    if "amdgcn" in kernel.asm:
        assembly = kernel.asm["amdgcn"]
    else:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(kernel.asm["cubin"])
            command = [triton.knobs.nvidia.nvdisasm.path, "-c", "-ndf", file.name]
            assembly = subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def has(loop: list[str], pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.match, loop))

    loops = list_loops(assembly, lambda loop: has(loop, _WORK) and has(loop, _SYNC))
    loops = sorted((loop for loop in loops if not has(loop, _STORE)), key=len, reverse=True)
    opcodes = [opcode for loop in loops for opcode in loop]
    products = collections.Counter(filter(_PRODUCT.match, opcodes))
    product = " + ".join(f"{count} {name}" for name, count in sorted(products.items()))
    rank = -2 * ("UTC" in product) - bool(re.search(r"\.SF|mfma_scale", product))
    spills = len(_SPILL.findall(assembly))
    return Figures(rank, spills, len(opcodes), product, options, [*map(len, loops)])


def load_kernels(package: types.ModuleType) -> Any:
    shim = sys.modules["dsl"] = types.ModuleType("dsl")
    vars(shim).update(dsl=package, tl=importlib.import_module(f"{package.__name__}.language"))
    sys.modules.pop("benchmarks.chips.kernels", None)
    return importlib.import_module("benchmarks.chips.kernels")


class AbsentGpu:
    """All that Triton asks of a driver in order to compile."""

    def __init__(self, target: str) -> None:
        self._name = target

    def get_current_target(self) -> Any:
        if self._name.startswith("gfx"):
            return GPUTarget("hip", self._name, 64)
        return GPUTarget("cuda", int(self._name[3:].rstrip("a")), 32)

    def get_current_device(self) -> tuple[str, bool]:
        return self._name, triton.knobs.amd.use_async_copy

    def get_current_stream(self, device: object) -> int:
        return 0


def compile_launch(kernels: Any, launch: Launch, describes: bool = False, **options: Any) -> Any:
    def convert(x: Any) -> Any:
        if not isinstance(x, Described):
            return x
        return TensorDescriptor.from_tensor(x.array, x.block) if describes else x.array

    kernel = getattr(kernels, launch.kernel)
    arguments = map(convert, launch.arguments)
    return kernel.warmup(*arguments, grid=(8, 8), num_warps=launch.warps, **options)


def try_triton(kernels: Any, target: str, launch: Launch) -> Iterator[Figures]:
    is_amd = target.startswith("gfx")
    triton.runtime.driver.set_active(AbsentGpu(target))
    limit = next(chip.shared_bytes for chip in tegula._native.get_chips() if chip.name == target)
    for describes, stages, other in itertools.product([False, True], [2, 3, 4], [False, True]):
        triton.knobs.amd.use_async_copy = other
        options = dict(num_stages=stages, SPECIALIZES=other and not is_amd)
        words = ["descriptors" if describes else "pointers", f"{stages} stages"]
        words += other * ["loads to LDS" if is_amd else "specialised"]
        # It fails to compile some of these.
        with contextlib.suppress(RuntimeError, triton.CompilationError):
            kernel = compile_launch(kernels, launch, describes, **options)
            if kernel.metadata.shared <= limit and getattr(kernel.metadata, "tmem_size", 0) <= 512:
                yield measure(kernel, ", ".join(words))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("-t", "--target", action="append")
    options = parser.parse_args()
    os.environ["TRITON_CACHE_DIR"] = str(CACHE / "triton-chips")
    os.environ["TEGULA_DISABLE"] = "widen"  # Counts compare only for the same warps.
    ours, theirs = load_kernels(tegula), load_kernels(triton)
    misses = 0
    print("| Target | Kernel | Instructions | Spills | Products | Triton's, and its options |")
    print("|---|---|---|---|---|---|")
    for target in options.target or ["sm_100a", "sm_120a", "gfx950"]:
        os.environ["TEGULA_TARGET"] = target
        for name in options.cases or CASES:
            launches = list(CASES[name](target))
            own = min(measure(compile_launch(ours, x, SPECIALIZES=False), "") for x in launches)
            rivals = [y for x in launches for y in try_triton(theirs, target, x) if y.product]
            if not rivals:
                cells = own.instructions, own.spills, own.product, "does not compile"
                print(f"| `{target}` | {name} | {' | '.join(map(str, cells))} |", flush=True)
                continue
            best = min(rivals)
            misses += own[:2] > best[:2] or own.instructions > _LIMIT * best.instructions
            print(
                f"| `{target}` | {name} | {own.spell_count()} / {best.spell_count()} "
                f"| {own.spills} / {best.spills} | {own.product} | {best.product}; {best.options} |",
                flush=True,
            )
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
