"""Runs suites that insist on a GPU. They change torch for good, so each gets a process."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

RUN = ["-m", "tegula", "run", "--simulate-cuda", "-m", "pytest"]
OPTION = ["-m", "pytest", "-p", "tegula._cli.pytest_plugin", "--simulate-cuda"]


@pytest.mark.parametrize(
    ("command", "name"),
    [(RUN, "cuda_program.py"), (OPTION, "cuda_program.py"), (RUN, "nvshmem_program.py")],
)
def test_the_suite_passes(command, name):
    command = [sys.executable, *command, "-q", Path(__file__).with_name(name)]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^\d\d passed(, \d+ warnings?)? in", done.stdout, re.M)
