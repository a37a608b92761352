"""Runs a function in a new process, under one build and with caches of its own."""

import contextlib
import importlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.builds import ROOT, Build


def call(
    function: Callable[..., Any],
    build: str,
    caches: Path,
    *arguments: Any,
    root: Path = ROOT,
    variables: Mapping[str, str] = {},
) -> Any:
    """The arguments and the result go by JSON. `root` holds the package `benchmarks`."""
    job = json.dumps([function.__module__, function.__name__, build, str(caches), arguments])
    command = [sys.executable, "-m", __name__, job]
    output = subprocess.check_output(command, cwd=root, env={**os.environ, **variables})
    return json.loads(output.splitlines()[-1])


def only_compile() -> None:
    """From now on inputs are on the host, and a launch is a `warmup` for an H100."""
    import torch
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.runtime import Autotuner, Heuristics, JITFunction, KernelInterface

    from benchmarks import inputs

    inputs.use_host()
    chip = SimpleNamespace(multi_processor_count=132, major=9, minor=0)
    vars(torch.cuda).update(
        get_device_capability=lambda *_: (9, 0),
        get_device_name=lambda *_: "NVIDIA H100 80GB HBM3",
        get_device_properties=lambda *_: chip,
        device_count=lambda: 1,
        current_device=lambda: 0,
        device=lambda *_: contextlib.nullcontext(),
        synchronize=lambda *_: None,
    )
    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
    )
    triton.runtime.driver.set_active(driver)
    is_tegula, run = JITFunction.__module__.startswith("tegula"), JITFunction.run

    def warm(kernel: Any, *args: Any, warmup: bool, **kwargs: Any) -> Any:
        # With an array on the host, Tegula would compile for its simulator.
        def strip(x: Any) -> Any:
            return x.dtype if is_tegula and isinstance(x, torch.Tensor) else x

        keywords = {name: strip(value) for name, value in kwargs.items()}
        return run(kernel, *map(strip, args), warmup=True, **keywords)

    JITFunction.run = warm
    for kind in (JITFunction, Autotuner, Heuristics):  # The native launch skips `run`.
        kind.__getitem__ = KernelInterface.__getitem__


if __name__ == "__main__":
    module, name, build, caches, arguments = json.loads(sys.argv[1])
    Build.parse(build).activate(Path(caches))
    print(json.dumps(getattr(importlib.import_module(module), name)(*arguments)))
