"""Recording a run, warming a cache where there is no GPU, and serving from it frozen."""

import json
import logging
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import fake_torch as torch
import pytest

import tegula
from tegula import _native
from tegula.runtime import _cache
from tegula.runtime._compiler import causes
from tegula.runtime._driver import timing

KERNELS = """
import tegula, tegula.language as tl

FACTOR = tl.constexpr(2)

@tegula.jit
def scale(x, out, n, BLOCK: tl.constexpr = 512):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) * FACTOR, mask=i < n)

@tegula.autotune([tegula.Config({"BLOCK": block}) for block in (2048, 128, 256)], key=["n", "MODE"])
@tegula.jit
def fill(out, n, VALUE: tl.constexpr, BLOCK: tl.constexpr, MODE: tl.constexpr = None):
    tl.static_assert(BLOCK <= 1024)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, VALUE, mask=i < n)

@tegula.jit
def square(x, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)
    tl.store(x + at, tl.dot(tl.load(x + at), tl.load(x + at + SIZE)).to(tl.float16))
"""
NOBODY = 65534


def grid(meta):
    return (tegula.cdiv(meta["n"], meta["BLOCK"]),)


class Service:
    """Each `start` stands for a new process, in another folder and with an empty cache."""

    def __init__(self, folder, monkeypatch):
        self.folder, self._patch, self._starts = folder, monkeypatch, 0
        self.record, self.image = folder / "record.jsonl", folder / "image"

    def start(self, source=KERNELS, **variables):
        self._starts += 1
        self._patch.setattr(causes, "_remembered", {})
        home = self.folder / f"run{self._starts}"
        home.mkdir()
        (home / "kernels.py").write_text("\n" * self._starts + source)
        for name in ("RECORD", "FROZEN", "BASE_CACHE"):
            self._patch.delenv(f"TEGULA_{name}", raising=False)
        for name, value in (variables | {"CACHE_DIR": home / "cache"}).items():
            self._patch.setenv(f"TEGULA_{name}", str(value))
        vars(self).update(runpy.run_path(str(home / "kernels.py")))

    def start_recording(self):
        self.start(RECORD=self.record)

    def warm(self, *options, status=0, record=None):
        """In a process that has not loaded the mock, and so has no GPU."""
        command = [sys.executable, "-m", "tegula", "warm", record or self.record, "-o", self.image]
        done = subprocess.run([*command, *options], capture_output=True, text=True)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    def start_frozen(self, source=KERNELS):
        self.start(source, FROZEN=1, BASE_CACHE=self.image)
        for name in ("compile", "assemble_ptx"):
            self._patch.setattr(_native, name, None)
        self._patch.setattr(timing, "do_bench", None)

    def lines(self, kind):
        lines = map(json.loads, self.record.read_text().splitlines())
        return [line for line in lines if line["kind"] == kind]


@pytest.fixture
def service(driver, monkeypatch):
    def bench(call, quantiles, **budget):
        """The closer a launch's grid is to four programs, the faster."""
        call()
        return [1 + abs(driver.launches()[-1].grid[0] - 4)] * len(quantiles)

    monkeypatch.setattr(timing, "do_bench", bench)
    monkeypatch.setenv("TEGULA_DISABLE", "gang")  # So that the driver sees a block for each.
    with tempfile.TemporaryDirectory() as folder:  # Other users cannot enter pytest's own.
        os.chmod(folder, 0o755)
        yield Service(Path(folder), monkeypatch)


@pytest.fixture
def x():
    return torch.Tensor(4096)


def work(service, driver, x):
    out = torch.Tensor(4096)
    service.fill[grid](out, 1024, 1.0, MODE=(tegula.language.float16, 2))
    service.fill[grid](out, 512, 1.0)
    driver.events()
    kernels = [
        service.scale[grid](x, out, 1024),
        service.scale[grid](x[1:], out, 1001),
        service.fill[grid](out, 1024, 1.0, MODE=(tegula.language.float16, 2)),
        service.fill[grid](out, 512, 1.0),
    ]
    return [kernel.asm["plan"] for kernel in kernels], [e.grid for e in driver.launches()]


def test_a_recorded_run_is_served_frozen_from_another_folder(service, driver, x):
    service.start_recording()
    expected = work(service, driver, x)
    variants = service.lines("variant")
    assert sorted(line["name"] for line in variants) == ["fill", "fill", "scale", "scale"]
    assert str(service.folder) not in service.record.read_text()
    output = service.warm()
    assert "[4/4]" in output and "4 variants of 2 kernels and 2 choices" in output
    service.start_frozen()
    assert work(service, driver, x) == expected


def test_a_run_that_hits_the_cache_records_the_same(service, driver, x, monkeypatch):
    service.start_recording()
    work(service, driver, x)
    first = service.record.read_text()
    vars(service).update(runpy.run_path(str(service.folder / "run1/kernels.py")))
    work(service, driver, x)
    assert service.record.read_text() == first

    monkeypatch.setenv("TEGULA_RECORD", str(service.folder / "second"))
    vars(service).update(runpy.run_path(str(service.folder / "run1/kernels.py")))
    work(service, driver, x)
    ids = [
        {line["id"] for _, line in _cache.record.read(x)}
        for x in (service.record, service.folder / "second")
    ]
    assert ids[0] == ids[1]


def test_a_variant_that_lost_for_one_key_is_recorded_when_another_uses_it(service, x):
    service.start_recording()
    service.fill[grid](x, 1024, 1.0)  # Compiles an aligned variant of BLOCK=128, which loses.
    service.fill[grid](x[1:], 512, 1.0)
    service.fill[grid](x, 512, 1.0)
    service.warm()
    service.start_frozen()
    assert "% 16 == 0" in service.fill[grid](x, 512, 1.0).asm["plan"]


def test_a_choice_serves_constants_that_came_after_it(service, x):
    service.start_recording()
    for value in (1.0, 2.0):
        service.fill[grid](x, 1024, value)
    service.warm()
    service.start_frozen()
    service.fill[grid](x, 1024, 2.0)
    assert service.fill.best_config.kwargs == {"BLOCK": 256}


def test_frozen_mode_says_what_is_new(service, driver, x):
    service.start_recording()
    service.scale[grid](x, x, 1024)
    service.fill[grid](x, 1024, 1.0)
    service.warm()
    service.start_frozen()
    half = torch.Tensor(1024, torch.float16)
    driver.events()
    for launch, message in [
        (lambda: service.scale[grid](x, x, 1001), r"breaks the guard `n % 4 == 0` \(n = 1001\)"),
        (lambda: service.scale[grid](x[1:], x, 1024), r"`x % 16 == 0` \(x = 0x\w+4\)"),
        (lambda: service.scale[grid](half, x, 1024), r"x is \*fp16, where it was \*fp32$"),
        (lambda: service.scale[grid](x, x, 1024, 64), "BLOCK is 64, where it was 512$"),
        (lambda: service.scale[grid](x, x, 1024, num_warps=2), "num_warps is 2, where it was 4$"),
        (
            lambda: service.square[(1,)](half, 16),
            "`square` would be compiled.*not been compiled before",
        ),
        (
            lambda: service.fill[grid](x, 256, 1.0),
            r"would be tuned.*\(n=256, torch.float32\) is new.*\(n=1024,",
        ),
        (lambda: service.fill[grid](x, 1024, 3.0), "VALUE is 3.0, where it was 1.0$"),
    ]:
        with pytest.raises(tegula.FrozenError, match=f"(?m){message}"):
            launch()
    assert not driver.launches()

    service.start_frozen(KERNELS.replace("constexpr(2)", "constexpr(3)"))
    with pytest.raises(tegula.FrozenError, match="its source, or something of Python's"):
        service.scale[grid](x, x, 1024)


def test_frozen_mode_settles_for_a_variant_that_is_right(service, x, monkeypatch):
    service.start_recording()
    slow = service.scale[grid](x[1:], x, 1001)
    service.warm()
    service.start_frozen()
    assert service.scale[grid](x, x, 1024).asm["plan"] == slow.asm["plan"]
    monkeypatch.setattr(tegula.runtime._launch.executors, "choose", None)  # The next is native.
    service.scale[grid](x, x, 2048)


def test_general_variants_serve_what_was_never_met(service, x):
    service.start_recording()
    fast = service.scale[grid](x, x, 1024)
    service.warm("--general")
    service.start_frozen()
    assert "% 16" not in service.scale[grid](x[1:], x, 1001).asm["plan"]
    assert service.scale[grid](x, x, 1024).asm["plan"] == fast.asm["plan"]


def test_a_size_of_one_is_served_by_code_for_any_size(service, x):
    service.start_recording()
    service.scale[grid](x, x, 1024, num_warps=2)
    service.warm("--general")
    service.start_frozen()
    general = service.scale[grid](x[1:], x, 1001, num_warps=2)
    for _ in range(2):
        assert service.scale[grid](x[1:], x, 1, num_warps=2).hash == general.hash
    with pytest.raises(tegula.FrozenError, match="num_warps"):
        service.scale[grid](x, x, 1)


def test_a_process_can_freeze_itself_after_warming_up(service, x, monkeypatch):
    service.start()
    kernel = service.scale[grid](x, x, 1024)
    shutil.rmtree(_cache.folder())
    monkeypatch.setenv("TEGULA_FROZEN", "1")
    assert service.scale[grid](x, x, 2048) is kernel
    with pytest.raises(tegula.FrozenError):
        service.scale[grid](x, x, 1001)


def test_tiles_that_do_not_fit_are_refused_alike_when_frozen(service):
    half = torch.Tensor(1024, torch.float16)
    for start in (service.start_recording, lambda: service.warm() and service.start_frozen()):
        start()
        with pytest.raises(tegula.OutOfResources, match="shared memory"):
            service.square[(1,)](half, 256, num_warps=32)


def test_warmups_with_no_gpu_and_simulated_runs_can_be_recorded(service, x):
    script = service.folder / "script.py"
    script.write_text(
        f"{KERNELS}\nimport numpy as np\nscale.warmup(tl.float32, tl.float32, 1024, grid=(2,))\n"
        "scale[(2,)](np.zeros(80, 'f')[1:], np.zeros(80, 'f'), 77, 64)"
    )
    subprocess.run(
        [sys.executable, script],
        env=os.environ | {"TEGULA_RECORD": str(service.record)},
        check=True,
    )
    assert "3 variants" in service.warm()
    service.start_frozen()
    service.scale[grid](x, torch.Tensor(4096), 1024)
    service.scale[grid](x[1:], torch.Tensor(4096), 77, 64)
    subprocess.run([sys.executable, script], check=True)


def test_a_cache_can_be_warmed_for_another_driver(service, driver, x):
    service.start_recording()
    service.scale[grid](x, x, 1024)
    service.warm()
    driver.set("version", 12080)
    with pytest.MonkeyPatch.context() as patch:
        frozen = Service(service.folder / "run1", patch)
        frozen.image = service.image
        frozen.start_frozen()
        with pytest.raises(tegula.FrozenError, match="later driver than this one, of CUDA 12"):
            frozen.scale[grid](x, x, 1024)
        service.warm("--cuda", "12")
        frozen.scale[grid](x, x, 1024)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_cache_that_root_built_serves_another_user(service, driver, x, monkeypatch):
    service.start_recording()
    expected = work(service, driver, x)
    service.warm()
    before = sorted(service.image.rglob("*"))
    service.start_frozen()
    monkeypatch.setenv("TEGULA_CACHE_DIR", "/nonexistent")
    os.seteuid(NOBODY)
    try:
        assert work(service, driver, x) == expected
    finally:
        os.seteuid(0)
    assert sorted(service.image.rglob("*")) == before


def test_what_a_base_cache_lacks_goes_into_the_users_own(service, x, caplog):
    service.start_recording()
    service.scale[grid](x, x, 1024)
    service.warm()
    before = sorted(service.image.rglob("*"))
    service.start(BASE_CACHE=f"/nonexistent:{service.image}")
    with caplog.at_level(logging.INFO, "tegula"):
        for n in (1024, 1001):
            service.scale[grid](x, x, n)
    assert [record.cause for record in caplog.records] == [
        "the launch breaks the guard `n % 4 == 0` (n = 1001)"
    ]
    assert sorted(service.image.rglob("*")) == before and _cache.list_files()


@pytest.mark.parametrize("pattern", ["", "*", "*/*"], ids=["root", "folders", "files"])
@pytest.mark.parametrize("harm", ["mode", "owner"])
def test_a_base_cache_that_others_could_write_is_ignored(service, x, pattern, harm):
    if harm == "owner" and os.geteuid() != 0:
        pytest.skip("only root can give files away")
    service.start_recording()
    service.scale[grid](x, x, 1024)
    service.warm()
    for path in service.image.glob(pattern) if pattern else [service.image]:
        os.chown(path, NOBODY, -1) if harm == "owner" else path.chmod(path.stat().st_mode | 0o020)
    service.start_frozen()
    with pytest.raises(
        tegula.FrozenError,
        match="writable by another user" if pattern else "image is ignored: another user",
    ):
        service.scale[grid](x, x, 1024)


def test_a_record_as_people_save_it_is_read(service, x):
    service.start_recording()
    service.scale[grid](x, x, 1024)
    line = service.record.read_bytes().strip()
    service.record.write_bytes(b"\xef\xbb\xbf" + line + b"\r\n\r\n" + line)
    service.start_recording()
    service.scale[grid](x, x, 1001)
    assert "2 variants" in service.warm()


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda text: text[:-50], "record.jsonl:1: error: this is no line of a record"),
        (lambda text: text.replace('record": 1', 'record": 7'), "has version 7"),
        (
            lambda text: text.replace('"sample"', '"other"'),
            "record.jsonl:1: error: this line is damaged",
        ),
        (lambda text: text.replace("tile.load", "tile.lode"), "scale for sm_90a failed"),
        (lambda text: "", "the record is empty"),
    ],
)
def test_a_damaged_record_is_refused(service, x, harm, message):
    service.start_recording()
    service.scale[grid](x, x, 1024)
    service.record.write_text(harm(service.record.read_text()))
    assert message in service.warm(status=1)


def test_recording_harms_no_other_file(service, x):
    service.record.write_text("my notes\n")
    service.start_recording()
    with pytest.raises(tegula.LaunchError, match="name another file"):
        service.scale[grid](x, x, 1024)
    assert service.record.read_text() == "my notes\n"
    service.start(RECORD=service.folder / "absent/record")
    with pytest.raises(tegula.LaunchError, match="cannot be written"):
        service.scale[grid](x, x, 1024)


def test_a_record_of_version_1_still_warms(service, x):
    """Its choices are in version 2 of their own format."""
    output = service.warm(record=Path(__file__).with_name("record-v1.jsonl"))
    assert "4 variants of 2 kernels and 2 choices" in output
    service.start(BASE_CACHE=service.image)
    service._patch.setattr(timing, "do_bench", None)
    service.fill[grid](x, 512, 1.0)
    assert service.fill.best_config.kwargs == {"BLOCK": 128}
