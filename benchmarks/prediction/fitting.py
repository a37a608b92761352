"""Fits the model's constants to timings, by Gauss and Newton on the logarithms of both."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.prediction.samples import Sample
from tegula import _native

# Neither the constants that ship nor the planner's have seen these.
LEFT_OUT = ("inductor",)
# A fit starts from the planner's model as it stands, not from the last fit, which saw other kernels.
_START = dict.fromkeys(_native.CALIBRATION, 1.0) | {
    "reread": 0.1,
    "sharpness": 4,
    "product_sharpness": 4,
    "tail": 0.5,
    "contention": 0.2,
    "spill_doubt": 0.2,
}
_STEPS, _NUDGE, _LONGEST_STEP = 8, 0.05, 0.5
# Errors beyond the first count less and less. The second pulls each constant towards its start.
_ROBUST_ERROR, _PULL = 0.1, 0.3


def fit(samples: Sequence[Sample]) -> dict[str, float]:
    start, timed = np.log(list(_START.values())), np.log([x.microseconds for x in samples])

    def name(logarithms: Any) -> dict[str, float]:
        return dict(zip(_START, map(float, np.exp(logarithms)), strict=True))

    def find_errors(logarithms: Any) -> Any:
        calibration = name(logarithms)
        return np.log([sample.predict(calibration) for sample in samples]) - timed

    # Each library counts about the same, however many configurations its kernels have.
    sizes = collections.Counter(sample.library for sample in samples)
    weights = np.array([len(samples) / len(sizes) / sizes[sample.library] for sample in samples])
    at, unit = start.copy(), np.eye(len(start))
    for _ in range(_STEPS):
        errors = find_errors(at)
        slopes = np.stack([find_errors(at + _NUDGE * axis) - errors for axis in unit], 1) / _NUDGE
        weighted = weights * slopes.T / np.hypot(1, errors / _ROBUST_ERROR)
        step = np.linalg.solve(
            weighted @ slopes + 2 * _PULL * unit, weighted @ errors + _PULL * (at - start)
        )
        at -= np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
    return name(at)
