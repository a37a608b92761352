"""The host's time for a warm launch, under several builds in turn."""

import argparse
import contextlib
import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.builds import ROOT
from benchmarks.serving import processes

_ROUNDS, _BATCHES, _LAUNCHES = 3, 101, 300
_NOISE = 1.02


def _use_mock(library: str) -> Callable[[], Any]:
    """Return a maker of torch's own CUDA tensors, over the mock's memory."""
    import torch

    mock = ctypes.CDLL(library)
    mock.mock_allocate.restype = ctypes.c_void_p
    vars(torch.cuda).update(is_initialized=lambda: True, synchronize=lambda: None)
    vars(torch.cuda).update(current_device=lambda: 0, device=contextlib.nullcontext)
    vars(torch._C).update(_cuda_getDevice=lambda: 0, _cuda_getCurrentRawStream=abs)

    def make() -> Any:
        address, device = mock.mock_allocate(0, ctypes.c_size_t(8192)), torch.device("cuda:0")
        storage = torch._C._construct_storage_from_data_pointer(address, device, 8192)
        facts = {"size": (2048,), "stride": (1,), "storage_offset": 0, "dtype": torch.float32}
        return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(facts, storage)

    return make


def measure(library: str | None) -> dict[str, float]:
    import torch
    import triton

    from benchmarks import suites
    from benchmarks.serving.kernels import sum_rows

    make = _use_mock(library) if library else lambda: torch.zeros(2048, device="cuda")
    arrays = [make() for _ in range(6)]
    a, b, c = arrays[:3]
    empty = suites.load_kernels().nearly_empty
    configs = [triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 32})]
    tuned = triton.autotune(configs, key=empty.arg_names[3:6], do_bench=lambda *_, **__: [1] * 3)(
        empty
    )
    launches = {
        "twelve arguments": lambda: empty[(1,)](
            a, b, c, 512, 512, 100, 512, 1, 7, 0.5, BLOCK=64, FLAG=True
        ),
        "the same, tuned": lambda: tuned[(1,)](a, b, c, 512, 512, 100, 512, 1, 7, 0.5, FLAG=True),
        "six arrays, guarded": lambda: sum_rows[(1,)](*arrays, 0),
    }

    def time_batch(launch: Callable[[], Any]) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(_LAUNCHES):
            launch()
        return (time.perf_counter() - start) / _LAUNCHES * 1e6

    # The lower quartile, which the first launch and other processes do not disturb.
    return {
        name: sorted(time_batch(launch) for _ in range(_BATCHES))[_BATCHES // 4]
        for name, launch in launches.items()
    }


def _build_mock(folder: Path) -> str:
    include, library = (
        Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include"),
        folder / "libcuda.so.1",
    )
    flags = ["-O2", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", f"-I{include}"]
    subprocess.run(["cc", *flags, ROOT / "test/driver/mock_cuda.c", "-o", library], check=True)
    return str(library)


def run(options: argparse.Namespace) -> bool:
    builds = options.build or ["triton", "tegula"]
    with tempfile.TemporaryDirectory() as scratch:
        library = _build_mock(Path(scratch)) if options.dry else None
        rounds = [
            [processes.call(measure, build, Path(scratch), library) for build in builds]
            for _ in range(_ROUNDS)
        ]
    print(f"{'microseconds':22}" + "".join(f"{build.partition('=')[0]:>10}" for build in builds))
    holds = True
    for name in rounds[0][0]:
        times = [min(each[i][name] for each in rounds) for i in range(len(builds))]
        print(f"{name:22}" + "".join(f"{x:10.2f}" for x in times))
        holds &= max(times) <= times[0] * _NOISE
    return holds
