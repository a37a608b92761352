"""What each finding costs one launch, and the findings that only a launch can show."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from tegula._explain.findings import Facts, Finding, count, tile, users_frames
from tegula._native import Remedy
from tegula._predict import Model
from tegula._predict.prediction import word_amount

# The shares of the peaks that a good kernel can count on.
_ARITHMETIC, _MEMORY = 0.55, 0.8
# Of the time beyond the launch's own. The model is too coarse to tell less from nothing.
_WORTHWHILE_SHARE = 0.02
# A shorter launch, such as a test's, does not show what matters at a real size.
_TELLING_MICROSECONDS = 10
# Other tiles or another grid are more work, and must gain more.
_LARGE_SHARE, _LARGE_MICROSECONDS = 0.25, 3
_GOOD_TILE, _GOOD_STEP_BYTES = 128 * 128, 64


class Appraiser:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.prediction = model.predict()

    def _gain(self, microseconds: float) -> float:
        return max(self.prediction.microseconds - microseconds, 0)

    def _gain_by_roofline(self) -> float:
        least = self.prediction.find_least_microseconds(_ARITHMETIC, _MEMORY)
        return self._gain(least / self.prediction.coverage + self.prediction.launch_microseconds)

    def _is_large(self, gain: float) -> bool:
        return gain >= max(_LARGE_SHARE * self.prediction.microseconds, _LARGE_MICROSECONDS)

    def appraise(self, finding: Finding) -> Finding:
        """Gives it its cost, or takes its help away if that is not worth following."""
        if finding.remedy is None:
            return finding
        if finding.remedy == Remedy.NONE:
            gain = self._gain_by_roofline()
        else:
            gain = self._gain(self._model.predict_with(finding.remedy, finding.origin))
        working = self.prediction.microseconds - self.prediction.launch_microseconds
        if working >= _TELLING_MICROSECONDS and gain < _WORTHWHILE_SHARE * working:
            return finding._replace(
                text=f"{finding.text}; here that costs little", help="", cost=gain
            )
        return finding._replace(cost=gain)

    def find_more(self, ops: Sequence[Facts]) -> Iterator[Finding]:
        prediction = self.prediction
        if prediction.waves < 1 and self._is_large(
            gain := self._gain(self._model.predict_with(Remedy.DIVIDE, ()))
        ):
            room = round(prediction.programs / prediction.waves)
            yield Finding(
                (),
                "grid",
                f"the grid has {count(prediction.programs, 'program')}, and the chip's "
                f"{self._model.multiprocessors} multiprocessors have room for {room} at once",
                "give each program less to do, and launch more: spread a loop over the grid, "
                "or use smaller tiles",
                {},
                cost=gain,
            )
        dots = {repr(op["stack"]): op for op in ops if op["op"] == "multiply" and op["loops"]}
        # A chain of dots has its tiles from the algorithm.
        if 0 < len(dots) <= 2 and self._is_large(gain := self._gain_by_roofline()):
            yield from self._find_small_tiles(next(iter(dots.values())), gain)

    def _find_small_tiles(self, dot: Facts, gain: float) -> Iterator[Finding]:
        prediction = self.prediction
        growth = _GOOD_TILE / math.prod(dot["extents"][:-1])
        # Larger tiles mean fewer programs.
        if growth >= 4 and prediction.programs >= self._model.multiprocessors * min(growth, 4):
            help = "use larger tiles, such as 128 x 128 with 128 bytes along K"
            # The traffic falls with the tiles' sides. Something else may limit the kernel then.
            most = 1 - 1 / math.sqrt(growth)
        elif dot["depth_bytes"] < _GOOD_STEP_BYTES:
            help, most = "use tiles of 128 bytes along K", _LARGE_SHARE
        else:
            return
        yield Finding(
            users_frames(dot["stack"]),
            "tiles",
            f"tiles of {tile(dot)} give each iteration little to do: the launch reaches "
            f"{prediction.share_of_peak:.0%} of the peak, and moves "
            f"{word_amount(prediction.l2_bytes, 'B')} through L2",
            help,
            {},
            cost=min(gain, most * prediction.microseconds),
        )
