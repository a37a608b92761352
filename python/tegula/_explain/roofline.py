"""Draws a launch under its chip's roofline, on logarithmic axes."""

from __future__ import annotations

import math

from tegula._predict import Prediction
from tegula._predict.prediction import word_amount

_WIDTH, _HEIGHT, _MARGIN = 260, 104, 14
# Powers of ten that are shown: of the intensity on either side of the ridge, and below the peak.
_LEFT, _RIGHT, _BELOW = 3, 1.5, 3


def _place(intensity: float, rate: float) -> str:
    """From powers of ten, relative to the ridge."""
    across = (min(max(intensity, -_LEFT), _RIGHT) + _LEFT) / (_LEFT + _RIGHT)
    down = min(max(-rate, 0), _BELOW) / _BELOW
    return f"{4 + across * (_WIDTH - 8):.1f},{_MARGIN + down * (_HEIGHT - 2 * _MARGIN):.1f}"


def draw_roofline(prediction: Prediction) -> str:
    """Nothing for a launch that does not both compute and move something."""
    if not (prediction.operations and prediction.dram_bytes):
        return ""
    peak, intensity = prediction.peak_operations, prediction.operations / prediction.dram_bytes
    rate = 1e6 * prediction.operations / prediction.microseconds
    ridge = peak / prediction.peak_bytes
    x, y = _place(math.log10(intensity / ridge), math.log10(rate / peak)).split(",")
    roof = " ".join(_place(*at) for at in ((-_LEFT, -_LEFT), (0, 0), (_RIGHT, 0)))
    return (
        f'<svg class="roofline" role="img" width="{_WIDTH}" height="{_HEIGHT}">'
        f'<title>Roofline</title><polyline points="{roof}"/><circle cx="{x}" cy="{y}" r="4"/>'
        f'<text x="{_WIDTH}" y="10" text-anchor="end">{word_amount(peak, "FLOP/s")}</text>'
        f'<text x="4" y="44">{word_amount(prediction.peak_bytes, "B/s")}</text>'
        f'<text x="{_WIDTH}" y="{_HEIGHT - 1}" text-anchor="end">'
        f"{word_amount(rate, 'FLOP/s')} at {word_amount(intensity, 'FLOP')} a byte</text></svg>"
    )
