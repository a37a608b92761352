"""The disk cache never runs stale or damaged code, and a bad disk costs only time."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula import _native
from tegula.runtime import _cache

OFFSET = tl.constexpr(0)


@tegula.jit
def double(x):
    return x * 2


@tegula.jit
def triple(x):
    return x * 3


HELPER = double


def _kernel(out):
    i = tl.arange(0, 8)
    tl.store(out + i, HELPER(i) + OFFSET)


def run(kernel=None, **options):
    """With a new jit function, which has only the disk to remember by."""
    out = np.zeros(8, np.int32)
    (kernel or tegula.jit(_kernel))[(1,)](out, **options)
    return out[1]


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TEGULA_VERIFY", "0")
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    calls, compile = [], _native.compile
    monkeypatch.setattr(_native, "compile", lambda *args: calls.append(None) or compile(*args))
    return calls


def test_a_second_process_would_compile_nothing(compiles):
    assert (run(), run(), len(compiles)) == (2, 2, 1)


def test_the_key_covers_what_shapes_the_code(compiles, monkeypatch):
    kernel = tegula.jit(_kernel)
    assert run(kernel) == 2
    monkeypatch.setitem(globals(), "HELPER", triple)
    assert run(kernel) == 3
    monkeypatch.setitem(globals(), "OFFSET", tl.constexpr(10))
    assert run(kernel) == 13
    run(num_warps=1)
    run(enable_fp_fusion=False)
    monkeypatch.setenv(
        "TEGULA_TARGET", "sm_80" if os.getenv("TEGULA_TARGET") == "sm_89" else "sm_89"
    )
    run()
    monkeypatch.setattr(_native, "BUILD_ID", b"another")
    run()
    assert len(compiles) == 7


def test_a_closure_is_part_of_the_key():
    value = tl.constexpr(4)

    @tegula.jit
    def kernel(out):
        tl.store(out + 1, value)

    assert run(kernel) == 4
    value = tl.constexpr(5)
    assert run(kernel) == 5


def test_any_damage_makes_an_entry_absent():
    entry = _cache.Entry({"a": [1]}, {"x": b"\n123", "y": b""})
    data = _cache.encode("key", entry)
    assert _cache.decode("key", data) == entry
    assert _cache.decode("other", data) is None
    for at in range(len(data)):
        assert _cache.decode("key", data[:at]) is None
        for bit in range(8):
            flipped = data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]
            assert _cache.decode("key", flipped) is None


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.chmod(0o666),
        lambda path: path.unlink() or os.mkfifo(path),
    ],
)
def test_an_entry_that_cannot_be_trusted_is_replaced(compiles, harm):
    run()
    (file,) = _cache.list_files()
    harm(Path(file.path))
    assert (run(), run(), len(compiles)) == (2, 2, 2)


def test_entries_are_private(folder):
    run()
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.rglob("*")]} == {0}


def test_a_folder_that_cannot_be_written_costs_only_time(folder, compiles):
    folder.write_text("not a folder")
    assert (run(), run(), len(compiles)) == (2, 2, 2)


def test_a_full_disk_costs_only_time(tmp_path, folder):
    script = tmp_path / "worker.py"
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    script.write_text(limit + WORKER)
    environment = os.environ | {"TEGULA_VERIFY": "0"}  # The assembler needs files.
    subprocess.run([sys.executable, "-B", script], env=environment, check=True, capture_output=True)
    assert folder.is_dir() and not _cache.list_files()


def test_the_size_is_capped_and_other_files_are_spared(folder, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_MEGABYTES", "1")
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    keys = [_cache.digest(number) for number in range(30)]
    for number, key in enumerate(keys):
        for file in _cache.list_files():  # The clock's steps are too coarse to order them.
            os.utime(file.path, (file.last_used - 10,) * 2)
        _cache.write(key, _cache.Entry({"number": number}, {"data": bytes(100_000)}))
        assert list(_cache.read(keys[0]))
    assert sum(file.size for file in _cache.list_files()) <= 2**20
    assert list(_cache.read(keys[-1])) and not list(_cache.read(keys[1]))
    _cache.trim(0)
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


WORKER = """
import numpy as np, tegula, tegula.language as tl

@tegula.jit
def fill(out, VALUE: tl.constexpr):
    tl.store(out + tl.arange(0, 64), VALUE)

print(flush=True)
for value in range(6):
    out = np.empty(64, np.int32)
    fill[(1,)](out, value)
    assert (out == value).all()
"""


def test_processes_share_one_cache_while_some_are_killed(tmp_path):
    script = tmp_path / "worker.py"
    script.write_text(WORKER)
    workers = [
        subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) for _ in range(16)
    ]
    for victim in workers[::3]:
        victim.stdout.readline()
        time.sleep(random.uniform(0, 0.05))
        victim.kill()
    for worker in workers:
        worker.communicate()
    assert {worker.returncode for i, worker in enumerate(workers) if i % 3} == {0}
    subprocess.run([sys.executable, script], check=True)
