"""What a `for` or a `while` loop runs over."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from typing import Any

from tegula.language._tensor import as_int


class _Bounds:
    def __init__(self, arg1: Any, arg2: Any = None, step: Any = None) -> None:
        self.start: Any = 0 if arg2 is None else arg1
        self.end = arg1 if arg2 is None else arg2
        self.step = 1 if step is None else step

    def __iter__(self) -> Iterator[int]:
        return iter(self._unrolled())

    def __reversed__(self) -> Iterator[int]:
        return reversed(self._unrolled())

    def _unrolled(self) -> builtins.range:
        bounds = (self.start, self.end, self.step)
        return builtins.range(*(as_int(x, "an unrolled loop's bound") for x in bounds))


class static_range(_Bounds):
    """A range that is unrolled while compiling, so that its variable is a compile-time value."""


class range(_Bounds):
    """Python's `range`, with advice for the compiler.

    `num_stages` sets the depth of this loop's pipeline, and `loop_unroll_factor` repeats its body.
    The compiler decides by itself on the matters of the other options.
    """

    def __init__(
        self,
        arg1: Any,
        arg2: Any = None,
        step: Any = None,
        num_stages: int | None = None,
        loop_unroll_factor: int | None = None,
        disallow_acc_multi_buffer: bool = False,
        flatten: bool = False,
        warp_specialize: bool = False,
        disable_licm: bool = False,
    ) -> None:
        super().__init__(arg1, arg2, step)
        self.num_stages = num_stages
        self.loop_unroll_factor = loop_unroll_factor
        self.disallow_acc_multi_buffer = disallow_acc_multi_buffer
        self.flatten = flatten
        self.warp_specialize = warp_specialize
        self.disable_licm = disable_licm


class condition:
    """The condition of a `while` loop. `disable_licm` has no effect."""

    def __init__(self, arg1: Any, disable_licm: bool = False) -> None:
        self.condition = arg1
        self.disable_licm = disable_licm
