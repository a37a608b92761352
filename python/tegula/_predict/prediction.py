"""What `kernel.predict` returns."""

from __future__ import annotations

from typing import Any, NamedTuple

# A resource that is busy for less of the time is not what limits the launch.
_LIMITING_SHARE = 0.5
# What feeds the tensor cores is only to blame if it is clearly busier than they are.
_NEARLY = 0.9


def word_amount(number: float, unit: str) -> str:
    """As in `1.25 GB`."""
    for prefix in ("", "k", "M", "G", "T"):
        if number < 999.5 or prefix == "T":
            break
        number /= 1000
    return f"{number:.{3 + (number >= 999.5)}g} {prefix}{unit}"


def word_time(microseconds: float) -> str:
    if microseconds < 999.5:
        return f"{microseconds:.3g} us" if microseconds >= 0.1 else f"{microseconds:.2f} us"
    return f"{microseconds / 1000:.{2 if microseconds < 1e5 else 0}f} ms"


class Prediction(NamedTuple):
    """The time of one launch on `target`, alone on the GPU and with a cold L2 cache."""

    microseconds: float
    # The microseconds for which each resource is busy, and those that any launch takes.
    busy: dict[str, float]
    launch_microseconds: float
    # Those of the dots if there are any, and otherwise all on floats. A multiply-add is two.
    operations: float
    dram_bytes: float
    l2_bytes: float
    # Per second.
    peak_operations: float
    peak_bytes: float
    programs: int
    # The programs on a multiprocessor at once, and how often the grid fills the chip so.
    resident: int
    waves: float
    # The share of the multiprocessors that get any work.
    coverage: float
    target: str
    # Whether the model was fitted to timings of this chip.
    is_measured: bool
    # The lines of the loops whose lengths could not be read.
    guesses: tuple[str, ...]
    kernel: Any

    @property
    def bound(self) -> str:
        """A key of `busy`, or else `launch`, `grid` (too few programs) or `latency`."""
        working = self.microseconds - self.launch_microseconds
        resource = max(self.busy, key=self.busy.__getitem__, default="")
        if working <= self.launch_microseconds:
            return "launch"
        if self.busy["tensor cores"] >= _NEARLY * self.busy[resource]:
            resource = "tensor cores"
        if self.busy[resource] >= _LIMITING_SHARE * working:
            return resource
        return "grid" if self.coverage < _LIMITING_SHARE else "latency"

    @property
    def share_of_peak(self) -> float:
        """Of the roofline: the least time that the operations or the bytes allow, over this."""
        return self.find_least_microseconds() / self.microseconds if self.microseconds else 0

    def find_least_microseconds(self, arithmetic: float = 1, memory: float = 1) -> float:
        """At these shares of the two peaks."""
        return 1e6 * max(
            self.operations / (arithmetic * self.peak_operations),
            self.dram_bytes / (memory * self.peak_bytes),
        )

    @property
    def caveats(self) -> list[str]:
        found = [f"the length of the loop at {line} is a guess" for line in self.guesses]
        if not self.is_measured:
            found.insert(0, f"{self.target} was never measured, so this rests on its data sheet")
        return found

    def __str__(self) -> str:
        text = f"{word_time(self.microseconds)} on {self.target}, bound by {self.bound}"
        return "; ".join([text, *self.caveats])

    def __repr__(self) -> str:
        return f"<prediction: {self}>"
