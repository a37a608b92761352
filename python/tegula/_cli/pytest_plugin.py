"""Gives pytest the option `--simulate-cuda`."""

from __future__ import annotations

from typing import Any

import tegula
from tegula.testing import _cuda


def pytest_addoption(parser: Any) -> None:
    parser.getgroup("tegula").addoption(
        "--simulate-cuda",
        action="store_true",
        help="run Triton's and Tegula's kernels in Tegula's simulator, and torch's CUDA on the CPU",
    )


def pytest_load_initial_conftests(early_config: Any) -> None:
    if early_config.known_args_namespace.simulate_cuda:
        tegula.install_as_triton()
        _cuda.install()
