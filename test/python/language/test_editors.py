"""Type checkers accept kernels, and know the names that an editor should offer."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tegula
import tegula.language as tl

TUTORIAL = Path(__file__).parents[3] / "docs/tutorial.md"

ANNOTATED = """
import tegula
import tegula.language as tl
from tegula.language.extra import libdevice
from tegula.language.extra.cuda import libdevice as cuda

GAIN = tl.constexpr(3)

@tegula.jit
def kernel(x: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr = 4) -> None:
    HALF: tl.constexpr = BLOCK // 2 * GAIN
    i = tl.arange(0, HALF)
    v = tl.load(x + i, mask=i < n)
    for start in range(0, n, BLOCK):
        v = 1 - cuda.pow(v, 2) % start
    tl.store(x + i, v.exp().to(x.dtype.element_ty).reshape(2, -1).T[:, None].sum(0))
"""
METHODS = [name for name in dir(tl.tensor) if name[0] != "_"]
EVERY_NAME = [f"v.{name}" for name in METHODS] + [f"tl.{name}" for name in tl.__all__]
EVERY_NAME += [f"libdevice.{name}" for name in tl.extra.libdevice.__all__]
MISTAKES = ["v.summ()", "v.sum(dim=0)", "libdevice.tan_h(v)", "libdevice.tanh(v, v)", "tl.laod(x)"]


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_only_mistakes_are_reported(checker, tmp_path):
    pytest.importorskip(checker)
    blocks = re.findall(r"^```python\n(.*?)^```", TUTORIAL.read_text(encoding="utf-8"), re.M | re.S)
    (tmp_path / "tutorial.py").write_text("\n\n".join(blocks), encoding="utf-8")
    lines = [*ANNOTATED.splitlines(), *(f"    print({x})" for x in EVERY_NAME + MISTAKES)]
    (tmp_path / "kernel.py").write_text("\n".join(lines))

    options = {
        "mypy": ["--follow-imports=silent", "--check-untyped-defs"],
        "pyright": ["--pythonpath", sys.executable],
    }
    done = subprocess.run(
        [sys.executable, "-m", checker, *options[checker], "tutorial.py", "kernel.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(Path(tegula.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    reported = re.findall(r"(\w+)\.py:(\d+):.* error:", done.stdout)
    expected = [("kernel", str(len(lines) - back)) for back in reversed(range(len(MISTAKES)))]
    assert reported == expected, done.stdout + done.stderr
