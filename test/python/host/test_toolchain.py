"""Which of the installed assemblers and libraries are used."""

import os
import re
import sys
from pathlib import Path

import pytest

import tegula
from tegula.runtime import _toolchain
from tegula.runtime._toolchain import nvidia


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a ptxas that only answers questions. Nothing else is installed."""
    is_file = os.path.isfile
    monkeypatch.setattr(
        os.path, "isfile", lambda x: str(x).startswith(str(tmp_path)) and is_file(x)
    )
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *sys.path])
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    for name in ("TEGULA_PTXAS", "TEGULA_CUDA", "ROCM_PATH"):
        monkeypatch.delenv(name, raising=False)

    def install(name, version="", chips="sm_80 sm_90a"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, V{version} {chips}'\n")
        path.chmod(0o755)
        return str(path)

    return install


HOME, CU13, CU12 = "home/bin/ptxas", "site/nvidia/cu13/bin/ptxas", "site/nvidia/cuda_nvcc/bin/ptxas"
TRITONS = "site/triton/backends/nvidia/bin/ptxas"


@pytest.mark.parametrize(
    ("versions", "cuda", "chosen"),
    [
        ({HOME: "13.2.1", CU13: "13.0.88", CU12: "12.9.86"}, 13, HOME),
        ({HOME: "13.2.1", CU13: "13.0.88", CU12: "12.9.86"}, 12, CU12),
        ({HOME: "11.8.0", CU13: "13.0.88"}, 13, CU13),
        ({HOME: "12.9.1", CU13: "13.0.88"}, 13, CU13),
        ({HOME: "12.8.93", CU12: "12.9.86"}, 12, CU12),
        ({HOME: "broken", CU12: "12.9.86"}, 13, CU12),
        ({CU13: "13.0.88"}, 14, CU13),
        ({TRITONS: "12.8.93", f"{TRITONS}-blackwell": "12.9.86"}, 12, f"{TRITONS}-blackwell"),
    ],
)
def test_the_driver_chooses_among_all_assemblers(install, versions, cuda, chosen):
    paths = {name: install(name, version) for name, version in versions.items()}
    assert nvidia.get_ptxas("sm_90a", cuda).path == paths[chosen]


def test_so_does_the_chip(install):
    install(HOME, "13.0.88")
    later = install(CU13, "13.4.1", "sm_90a sm_130")
    assert nvidia.get_ptxas("sm_130", 13).path == later


def test_each_that_is_passed_over_is_named(install):
    install(HOME, "12.4.1"), install(CU13, "13.0.88"), install(CU12, "12.9.86", "sm_80")
    with pytest.raises(tegula.LaunchError) as caught:
        nvidia.get_ptxas("sm_90a", 12)
    for part in (
        "12.4.1, is too old",
        "too new for a driver of CUDA 12",
        "does not know sm_90a",
        "nvcc-cu12",
    ):
        assert part in str(caught.value)


def test_one_that_is_named_is_taken(install, monkeypatch):
    install(CU13, "13.0.88")
    monkeypatch.setenv("TEGULA_PTXAS", path := install("mine", "12.4.1"))
    assert nvidia.get_ptxas("sm_90a", 13)[:2] == (path, (12, 4, 1))


def test_the_device_runtime_comes_from_a_toolkit_that_can_link_the_code(install):
    for name in ("bin/nvlink", "lib/libcudadevrt.a"):
        install(f"site/nvidia/cu13/{name}")
    install(CU13, "13.0.88"), install(CU12, "12.9.86")
    assert "cu13" in nvidia.find_device_runtime(nvidia.get_ptxas("sm_90a", 13))[0]
    with pytest.raises(tegula.LaunchError, match="of CUDA 12.9.86"):
        nvidia.find_device_runtime(nvidia.get_ptxas("sm_90a", 12))


def test_the_libraries_are_found_where_tritons_wheel_keeps_them(install):
    names = "amd/lib/ocml.bc", "amd/lib/ockl.bc", "nvidia/lib/libdevice.10.bc"
    paths = [install(f"site/triton/backends/{name}") for name in names]
    assert _toolchain.find_libraries("gfx942") + _toolchain.find_libraries("sm_80") == paths


@pytest.mark.parametrize("pinned", ["nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12", "triton"])
def test_tegula_pins_nothing_that_torch_does(pinned):
    project = (Path(__file__).parents[3] / "pyproject.toml").read_text()
    required = re.findall(r'"([\w-]+)', re.search(r"(?s)\ndependencies = \[(.*?)\]", project)[1])
    assert "nvidia-cuda-nvcc" in required and pinned not in required
