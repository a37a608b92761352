"""The cache knows nothing of where a kernel's source lies, and all that is shown does."""

import itertools
import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula import _native
from tegula.runtime import _cache

SOURCE = """\
import tegula, tegula.language as tl
{0}
@tegula.jit
def fetch(x, i):
    return tl.load(x + i * 3)  # load
{0}
@tegula.jit(debug=True)
def kernel(x, y, n):
    i = tl.arange(0, 512)
{0}
    tl.device_assert(n > 0, "100% positive")  # assert
    tl.store(y + i, tl.sum(fetch(x, i)) + tl.rand(n, i))  # store
"""
ODD_FOLDER = 'new "größe" 100%\\n'


class Copy:
    def __init__(self, folder, blank_lines):
        folder.mkdir()
        self.path, text = folder / "kernels.py", SOURCE.format("\n" * blank_lines)
        self.path.write_text(text, encoding="utf-8")
        self.kernel = runpy.run_path(str(self.path))["kernel"]
        marked = enumerate(text.splitlines(), start=1)
        self.lines = {line.partition("# ")[2]: number for number, line in marked}

    def warm(self):
        return self.kernel.warmup(tl.float32, tl.float32, 5, grid=(1,))

    def simulate(self, size=2048, n=5):
        return self.kernel[(1,)](np.zeros(size, np.float32), np.zeros(512, np.float32), n)


@pytest.fixture(params=["sm_90a", "sm_120", "gfx942"])
def moved(request, tmp_path, monkeypatch):
    """A copy in another folder and on other lines, once the compiler has been taken away."""
    monkeypatch.setenv("TEGULA_TARGET", request.param)
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tegula.runtime._driver, "find_gpu", lambda: None)
    first = Copy(tmp_path / "build-machine", 0)
    first.warm(), first.simulate()
    for name in ("compile", "assemble_ptx", "assemble_amdgcn"):
        monkeypatch.delattr(_native, name)
    return Copy(tmp_path / ODD_FOLDER, 300)


def test_no_entry_holds_a_path(moved):
    entries = [Path(file.path).read_bytes() for file in _cache.list_files()]
    assert any(b"\x7fELF" in entry for entry in entries)
    assert not any(b"build-machine" in entry or b"kernels.py" in entry for entry in entries)


def test_the_simulator_names_the_present_lines(moved):
    with pytest.raises(tegula.SimulationError) as caught:
        moved.simulate(size=512)
    assert f"{moved.path}:{moved.lines['load']}:12: error: out-of-bounds" in str(caught.value)
    assert f"{moved.path}:{moved.lines['store']}:28: note: called from here" in str(caught.value)
    with pytest.raises(tegula.SimulationError) as caught:
        moved.simulate(n=-5)
    assert f"{moved.path}:{moved.lines['assert']}:5: error: assertion failed" in str(caught.value)


def test_remarks_stages_and_explanations_do(moved):
    kernel = moved.warm()
    assert kernel.remarks[0].startswith(f"{moved.path}:{moved.lines['load']}:12: remark")
    (facts,) = kernel.explain().to_dict()["kernels"]
    places = {(finding["file"], finding["line"]) for finding in facts["findings"]}
    assert {(str(moved.path), moved.lines[name]) for name in ("load", "store")} <= places
    *texts, binary = kernel.asm.values()
    assert not any("tegula-source" in text for text in texts) and b"tegula-" not in binary
    assert re.search(rf"\.loc\s+\d+ {moved.lines['load']} 12", texts[-1])


def test_an_assertion_in_the_binary_does(moved):
    kernel = moved.warm()
    position = f"{moved.path}:{moved.lines['assert']}"
    if "cubin" in kernel.asm:
        assert f"{position}\0".encode() in kernel.asm["cubin"]
    else:
        format = f"{position}:1: assertion failed: 100% positive\n\0".replace("%", "%%")
        assert format.encode() in kernel.asm["hsaco"]


def read_elf(path, *options):
    command = ["readelf", "--wide", *options, path]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode(errors="replace")


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_120", "gfx942"])
def test_the_line_table_is_as_if_compiled_in_place(target, tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    monkeypatch.setattr(tegula.runtime._driver, "find_gpu", lambda: None)
    copy, tables, texts = Copy(tmp_path / ("long" * 60), 300), [], []
    for dump in ("", str(tmp_path / "dump")):  # A dump is compiled with the real positions.
        monkeypatch.setenv("TEGULA_DUMP_DIR", dump)
        (tmp_path / "binary").write_bytes(list(copy.warm().asm.values())[-1])
        table = read_elf(tmp_path / "binary", "--debug-dump=decodedline")
        rows = re.findall(r"(?m)^kernels\.py +(\d+) +(0x\w+|0) ", table)
        # The lines in order, each with the address at which it starts.
        tables.append([next(run) for _, run in itertools.groupby(rows, key=lambda row: row[0])])
        assert str(copy.path.parent) in read_elf(tmp_path / "binary", "--debug-dump=rawline")
        section = ".text" if target.startswith("gfx") else ".text.kernel"
        texts.append(read_elf(tmp_path / "binary", f"--hex-dump={section}").count("\n"))
    assert {int(line) for line, _ in tables[0]} >= {copy.lines["load"], copy.lines["store"]}
    if not target.startswith("gfx"):  # There the length of an assertion's text is in the code.
        assert tables[0] == tables[1] and texts[0] == texts[1]


def test_a_kernel_that_launches_others_keeps_its_lines(tmp_path, nvidia):
    @tegula.jit
    def child(x):
        tl.store(x, 1.0)

    @tegula.jit
    def parent(x):
        tl.launch(child, (1,), x)

    (tmp_path / "binary").write_bytes(parent.warmup(tl.float32, grid=(1,)).asm["cubin"])
    table = read_elf(tmp_path / "binary", "--debug-dump=decodedline")
    lines = set(map(int, re.findall(r"(?m)^test_positions\.py +(\d+) ", table)))
    assert {kernel.fn.__code__.co_firstlineno + 2 for kernel in (child, parent)} <= lines
    assert max(lines) < 1000
