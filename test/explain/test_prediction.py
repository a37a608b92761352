"""`predict` counts what a launch does. benchmarks/prediction holds its times against a GPU's."""

import gc
import weakref

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from tegula import _native

HALF = tl.float16


@pytest.fixture(autouse=True)
def _hopper(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")


@tegula.jit
def copy_rows(x, y, length, stride, BLOCK: tl.constexpr):
    row, i = tl.program_id(0) * length, tl.arange(0, BLOCK)
    tl.store(y + row + i, tl.load(x + (row + i) * stride, mask=i < length), mask=i < length)


@tegula.jit
def matmul(a, b, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        total = tl.dot(tl.load(a + m * K + k[None, :]), tl.load(b + k[:, None] * N + n), total)
    tl.store(c + m * N + n, total)


def square(size):
    return lambda meta: (size // meta["BM"], size // meta["BN"])


def predict_matmul(size, tile=(128, 128, 64), **options):
    return matmul.predict(HALF, HALF, HALF, size, size, *tile, grid=square(size), **options)


def test_a_matmul_does_its_operations_and_reads_each_byte_once():
    prediction = predict_matmul(4096)
    assert prediction.operations == 2 * 4096**3 and prediction.programs == 1024
    assert prediction.dram_bytes == pytest.approx(3 * 2 * 4096**2, rel=0.1)
    assert prediction.l2_bytes == 2 * 4096**2 * (2 * 4096 // 128 + 1)
    assert prediction.waves == pytest.approx(1024 / 132 / prediction.resident)
    assert 0.3 < prediction.share_of_peak < 1 and prediction.caveats == []


@pytest.mark.parametrize(
    ("predict", "bound"),
    [
        (lambda: predict_matmul(4096, (128, 256, 64), num_warps=8), "tensor cores"),
        (lambda: copy_rows.predict(HALF, HALF, 4096, 1, 4096, grid=(8192,)), "DRAM"),
        (lambda: copy_rows.predict(HALF, HALF, 4096, 1, 4096, grid=(1,)), "launch"),
        (lambda: matmul.predict(HALF, HALF, HALF, 128, 65536, 128, 128, 64, grid=(2,)), "grid"),
    ],
)
def test_the_bound(predict, bound):
    assert predict().bound == bound


@pytest.mark.parametrize(("length", "stride", "read"), [(4096, 1, 1), (2560, 1, 1), (4096, 4, 4)])
def test_masks_and_sectors_count(length, stride, read):
    prediction = copy_rows.predict(HALF, HALF, length, stride, 4096, grid=(4096,))
    assert prediction.dram_bytes == pytest.approx(4096 * length * 2 * (read + 1), rel=0.05)


@tegula.jit
def find(starts, count, position):
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if tl.load(starts + middle) <= position:
            low = middle + 1
        else:
            high = middle
    return low - 1


@tegula.jit
def ragged(x, out, starts, HOW: tl.constexpr):
    """Each program reads 1024 floats for each step of its run."""
    run, i, total = tl.program_id(0), tl.arange(0, 1024), tl.zeros((1024,), tl.float32)
    if HOW == "search":
        run = find(starts, 4, tl.load(starts + run))
    start, end = tl.load(starts + run), tl.load(starts + run + 1)
    if HOW == "reduce":
        end = tl.max(tl.load(starts + tl.arange(0, 8), tl.arange(0, 8) <= run + 1, 0))
    if HOW == "while":
        while start < end:
            total += tl.load(x + start * 1024 + i)
            start += 1
    elif HOW == "branch":
        for step in range(2):
            if end - start > 100:
                total += tl.load(x + (start + step) * 1024 + i)
    else:
        for step in range(start, end):
            total += tl.load(x + step * 1024 + i)
    tl.store(out + tl.program_id(0) * 1024 + i, total)


STARTS = np.int32([0, 10, 300, 301, 1000])


@pytest.mark.parametrize(
    ("how", "steps"), [*((x, 1000) for x in ("for", "while", "search", "reduce")), ("branch", 4)]
)
def test_what_steers_a_kernel_is_read_from_its_arrays(how, steps):
    prediction = ragged.predict(tl.float32, tl.float32, STARTS, how, grid=(4,))
    assert prediction.operations == steps * 1024 and prediction.guesses == ()


def test_the_longest_program_counts():
    even, uneven = (
        ragged.predict(tl.float32, tl.float32, np.int32(starts), "for", grid=(4,))
        for starts in ([0, 250, 500, 750, 1000], [0, 1, 2, 3, 1000])
    )
    assert even.operations == uneven.operations and uneven.microseconds > 3 * even.microseconds


@pytest.mark.parametrize("starts", [tl.int32, STARTS[:2].copy()], ids=["no array", "too short"])
def test_a_length_that_cannot_be_read_is_called_a_guess(starts):
    prediction = ragged.predict(tl.float32, tl.float32, starts, "for", grid=(4,))
    assert len(prediction.guesses) == 1 and prediction.microseconds > 0
    assert f"the loop at {prediction.guesses[0]} is a guess" in str(prediction)


@tegula.jit
def endless(x, step):
    i = 0
    while i >= 0:
        tl.store(x + i % 8, 1.0)
        i += step


def test_a_loop_that_never_ends_is_a_guess_too():
    assert len(endless.predict(tl.float32, 0, grid=(1 << 30,)).guesses) == 1


def test_an_empty_grid_takes_no_time():
    prediction = copy_rows.predict(HALF, HALF, 4096, 1, 4096, grid=(0,))
    assert (prediction.microseconds, prediction.bound, prediction.share_of_peak) == (0, "launch", 0)
    assert prediction.kernel.explain().to_dict()["kernels"][0]["prediction"] is None


def test_nothing_runs_and_no_array_is_kept():
    out, starts = torch.zeros(4096), torch.tensor(STARTS)
    prediction = ragged.predict(torch.ones(1024000), out, starts, "for", grid=(4,))
    alive = weakref.ref(starts)
    del starts
    gc.collect()
    assert alive() is None and not out.any()
    (report,) = prediction.kernel.explain().to_dict()["kernels"]
    assert report["prediction"]["microseconds"] == prediction.microseconds


@pytest.mark.parametrize("chip", _native.get_chips(), ids=lambda chip: chip.name)
def test_a_chip_that_was_never_measured_says_so(chip, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", chip.name)
    prediction = predict_matmul(2048, (128, 128, 32))
    assert prediction.operations == 2 * 2048**3 and 0 < prediction.share_of_peak < 1
    assert ("never measured" in str(prediction)) == (chip.name != "sm_90a")


def tune_matmul():
    tiles = [(16, 16, 16), (128, 128, 64), (32, 64, 16)]
    configs = [tegula.Config(dict(zip(("BM", "BN", "BK"), x, strict=True))) for x in tiles]
    return tegula.autotune(configs, ["N", "K"])(matmul)


@pytest.mark.parametrize(("setting", "rows"), [("1", 128), ("0", 16)])
def test_with_no_gpu_the_autotuner_takes_the_best_predicted(setting, rows, monkeypatch):
    monkeypatch.setenv("TEGULA_TUNE_BY_MODEL", setting)
    tuned = tune_matmul()
    prediction = tuned.predict(HALF, HALF, HALF, 4096, 4096, grid=square(4096))
    assert tuned.best_config.kwargs["BM"] == rows and prediction.programs == (4096 // rows) ** 2
