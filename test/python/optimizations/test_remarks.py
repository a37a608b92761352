"""A missed fast path is named, with its line and its cause."""

import pytest
import torch

import tegula
import tegula.language as tl


@tegula.jit
def squares(x, y, pitch, steps, PRECISION: tl.constexpr):
    at = tl.arange(0, 64)[:, None] * pitch + tl.arange(0, 64)[None, :]
    for step in range(steps):
        tile = tl.load(x + step * 64 * pitch + at)
        square = tl.dot(tile, tile, input_precision=PRECISION)
        tl.store(y + step * 64 * pitch + at, square)


@pytest.mark.parametrize(
    ("pitch", "precision", "overlaps", "words", "line"),
    [
        (
            66,
            "tf32",
            False,
            "fewer than 16 bytes at a time: this launch does not have pitch % 4 == 0",
            "tl.load",
        ),
        (66, "tf32", False, "does not use TMA", "tl.load"),
        (
            64,
            "tf32",
            True,
            "not pipelined: this launch does not have end(x) <= begin(y)",
            "tl.load",
        ),
        (64, "ieee", False, "no matrix instruction", "tl.dot"),
    ],
)
def test_each_cause(pitch, precision, overlaps, words, line, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    x, y = torch.zeros(256, pitch), torch.zeros(256, pitch)
    kernel = squares.warmup(x, x if overlaps else y, pitch, 4, precision, grid=(1,))
    assert any(words in str(remark) and line in str(remark) for remark in kernel.remarks)


def test_a_fast_kernel_has_none(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    x, y = torch.zeros(256, 64), torch.zeros(256, 64)
    assert not squares.warmup(x, y, 64, 4, "tf32", grid=(1,)).remarks


@tegula.jit
def clear(x, SIZE: tl.constexpr):
    tl.store(x + tl.arange(0, SIZE), 0)


@tegula.jit
def clear_in_a_child(x, SIZE: tl.constexpr):
    tl.launch(clear, (1,), x, SIZE)


@pytest.mark.parametrize(
    ("kernel", "size", "advice"),
    [(clear, 1025, "the tile's extent"), (clear_in_a_child, 1024, "state it with tl.multiple_of")],
)
def test_the_advice_fits_the_cause(kernel, size, advice, nvidia):
    assert advice in str(kernel.warmup(torch.zeros(2048), size, grid=(1,)).remarks[0])
