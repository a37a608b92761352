"""Code for Inductor's C++ wrapper and for AOTInductor, which launch a binary themselves.

They pass the run-time arguments and nothing else, start a block for each program, and check no
guard. So the variant has no tensor maps and no schedule of programs, and assumes only what Triton
does: the signature's multiples of 16, and that 32-bit indices do not overflow.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Sequence
from typing import Any

from tegula import _native, runtime
from tegula.runtime import _compiler, _driver

_NEED_A_LAUNCHER = ("windows", "window-stores", "persist", "gang", "spread", "multicast", "divide")
_AGAINST_OVERFLOW = re.compile(rb"(?!.*arg\d+ - begin)(.* <= \d{9,}\)*|-\d{9,} <= .*)")


def _make_worst_sample(leaves: Sequence[Any]) -> _native.LaunchValues:
    """Its numbers are negative, and its arrays overlap."""
    sample = _native.LaunchValues(
        [-(2**30) * (x.is_int() and x.itemsize > 2) for x in leaves], [1024] * 3
    )
    for position, leaf in enumerate(leaves):
        if leaf.is_ptr():
            sample.set_pointer(position, 2**32, 2**32, 2**32 + 2**20)
    return sample


def export(
    request: _compiler.Request, declared: Sequence[Any], hinted: Collection[int]
) -> runtime.CompiledKernel:
    leaves = _compiler.flatten(tuple(declared))
    multiples = [16 if position in hinted else 1 for position in range(len(leaves))]
    request = request._replace(
        tile_ir=_native.promise_multiples(request.tile_ir, multiples),
        opaque=tuple(range(len(leaves))),
        disabled=tuple(sorted({*request.disabled, *_NEED_A_LAUNCHER})),
    )
    builder = _compiler.Builder(request)
    # A kernel with 64-bit integers may well have indices that need them.
    build = builder.reproduce(
        None if "i64" in request.tile_ir else _make_worst_sample(leaves), False
    )
    guards = re.findall(rb"(?m)^guard (.*)", build.plan)
    if not all(map(_AGAINST_OVERFLOW.fullmatch, guards)):
        build = builder.reproduce(None, False)
    kernel = runtime.CompiledKernel(request, builder.use(build))
    warps = kernel.metadata.threads // _driver.get_chip(request.target).warp_size
    kernel.metadata = kernel.metadata._replace(num_warps=warps)
    return kernel


def adapt_inductor(heuristics: Any) -> None:
    """Has Inductor save the exported variant in place of the one that it timed."""
    save = heuristics.CachingAutotuner.save_gpu_kernel

    @functools.wraps(save)
    def save_exported(tuner: Any, stream: Any, launcher: Any) -> Any:
        if hasattr(launcher.bin, "export"):
            launcher.bin = launcher.bin.export()
        return save(tuner, stream, launcher)

    heuristics.CachingAutotuner.save_gpu_kernel = save_exported
