"""These tests run against a mock of NVIDIA's driver, so they need a process of their own."""

import ast
import ctypes
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import fake_torch
import pytest

from tegula.runtime._toolchain import nvidia


@pytest.fixture(scope="session")
def mock_library(tmp_path_factory):
    headers = [Path(toolkit, "include") for toolkit in nvidia.list_toolkits()]
    include = next(folder for folder in headers if (folder / "cuda.h").exists())
    path = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    source = Path(__file__).with_name("mock_cuda.c")
    flags = ["-O1", "-shared", "-fPIC", "-Werror", f"-Wl,-soname,{path.name}", f"-I{include}"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", path], check=True)
    return path


class Driver:
    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))
        self.library.mock_take_log.restype = ctypes.c_char_p
        self.library.mock_allocate.restype = ctypes.c_void_p
        self.library.mock_allocate.argtypes = [ctypes.c_int, ctypes.c_size_t]

    def set(self, variable, value):
        ctypes.c_int.in_dll(self.library, f"mock_{variable}").value = value

    def get(self, variable):
        return ctypes.c_int.in_dll(self.library, f"mock_{variable}").value

    def current_device(self):
        device = ctypes.c_int()
        return None if self.library.cuCtxGetDevice(ctypes.byref(device)) else device.value

    def events(self):
        """What the driver was asked to do since the last call."""
        return self.parse(self.library.mock_take_log().decode())

    def launches(self):
        return [event for event in self.events() if event.kind == "launch"]

    @staticmethod
    def parse(log):
        events = []
        for kind, *fields in map(str.split, log.splitlines()):
            pairs = (field.split("=") for field in fields)
            events.append(SimpleNamespace(kind=kind, **{k: ast.literal_eval(v) for k, v in pairs}))
        return events


@pytest.fixture(autouse=True)
def driver(mock_library, monkeypatch):
    driver = Driver(mock_library)
    driver.library.cuCtxSetCurrent(None)
    variables = "logged_parameters launch_result is_capturing stored_value version"
    for variable in variables.split():
        driver.set(variable, 0)
    driver.events()
    fake_torch.library = driver.library
    fake_torch.state.device = fake_torch.state.stream = 0
    monkeypatch.setitem(sys.modules, "torch", fake_torch)
    monkeypatch.delenv("TEGULA_TARGET", raising=False)
    return driver
