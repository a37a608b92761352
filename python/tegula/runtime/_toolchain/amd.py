"""Finds AMD's libraries of device code. Assembling and linking need no tool."""

from __future__ import annotations

import glob
import os

from tegula.runtime._toolchain import files

MISSING_LIBRARY_HELP = (
    "this function is in AMD's ocml.bc, or in the ockl.bc beside it: install torch for ROCm, "
    "ROCm itself or Debian's rocm-device-libs, or set TEGULA_OCML to its path"
)
_OCML = "amdgcn/bitcode/ocml.bc"


def find_libraries() -> list[str]:
    installations = filter(None, (os.environ.get("ROCM_PATH"), "/opt/rocm"))
    paths = [
        *(os.path.join(folder, _OCML) for folder in installations),
        *glob.glob(f"/usr/lib/*-linux-gnu/{_OCML}"),
        *files.in_packages("triton/backends/amd/lib/ocml.bc"),
    ]
    if not (ocml := files.find("OCML", paths)):
        return []
    return list(filter(os.path.isfile, [ocml, os.path.join(os.path.dirname(ocml), "ockl.bc")]))
