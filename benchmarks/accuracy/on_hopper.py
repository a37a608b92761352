"""Checks the yardstick's products, as compiled for another NVIDIA chip, on an H100 at full size.

    python -m benchmarks.accuracy.on_hopper sm_120a [matmul attention_64]

The PTX gets another target, and two instructions for each `max` of three numbers. An H100 has neither
block scales, which the yardstick does not use, nor launch control: a configuration that takes that
is compiled without `persist`.
"""

import argparse
import os
import re
import tempfile
from typing import Any
from unittest import mock

import torch
from benchmarks import suites
from benchmarks.yardstick import run, workloads

import tegula
from tegula import _native
from tegula.runtime._driver import targets

_assemble = _native.assemble_ptx


class NeedsLaunchControl(Exception):
    pass


def assemble_for_hopper(ptx: bytes, ptxas: str, chip: str, *others: Any) -> Any:
    if b"clusterlaunchcontrol" in ptx:
        raise NeedsLaunchControl
    ptx = re.sub(rb"\.target \w+", b".target sm_90a", ptx)
    ptx = re.sub(
        rb"(max[.\w]*\.f32)\s+([^,;]+),([^,;]+),([^,;]+),([^,;]+);",
        rb"{ .reg .f32 pair; \1 pair,\3,\4; \1 \2, pair,\5; }",
        ptx,
    )
    return _assemble(ptx, ptxas, "sm_90a", *others)


def check(workload: Any, config: dict[str, Any]) -> str:
    try:
        run.first_call(workload, suites.load_kernels(), config)
        run.check_repeatable(workload, suites.load_kernels(), config)
    except tegula.OutOfResources:
        return "too large"
    except NeedsLaunchControl:
        with mock.patch.dict(os.environ, TEGULA_DISABLE="persist"):
            return f"{check(workload, config)} without persist"
    return "right"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("prefixes", nargs="*", default=["matmul", "conv", "attention"])
    options = parser.parse_args()
    tegula.install_as_triton()
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, TEGULA_CACHE_DIR=cache),
        mock.patch.object(targets, "choose_target", return_value=(options.target,) * 2),
        mock.patch.object(_native, "assemble_ptx", assemble_for_hopper),
    ):
        for name in suites.select(workloads.WORKLOADS, options.prefixes):
            with torch.device("cuda"):
                workload = workloads.WORKLOADS[name](small=False)
            verdicts = (check(workload, config) for config in workload.configs)
            print(f"{name}: {', '.join(verdicts)}", flush=True)


if __name__ == "__main__":
    main()
