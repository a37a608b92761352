"""A GPU for torch on a machine that has none. Operators run on the host, kernels in the simulator."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from typing import Any

from tegula._torch import when_imported

# Holds a `torch.py` that installs us.
_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")
_applied = contextlib.ExitStack()
atexit.register(_applied.close)


def _apply(torch: Any) -> None:
    from tegula.testing._cuda import patches

    _applied.enter_context(patches.applied())


def install() -> None:
    """For the rest of this process, and in its children. It does not import torch."""
    # A real GPU must go unseen, and Inductor would write code for it.
    os.environ.update(CUDA_VISIBLE_DEVICES="", TORCHDYNAMO_DISABLE="1")
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([_FOLDER, *inherited]))
    sys.path[:] = [path for path in sys.path if path != _FOLDER]
    when_imported("torch", _apply)
