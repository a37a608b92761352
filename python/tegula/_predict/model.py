"""Hands a compiled kernel and one of its launches to the native model."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from tegula import _native
from tegula._predict.prediction import Prediction

# Gives the bytes between two addresses of an argument, or none.
Read = Callable[[int, int], bytes]


class Kernel(Protocol):
    """What is read of a `CompiledKernel`."""

    name: str
    asm: Mapping[str, Any]
    _constants: tuple[str, ...]
    _last_launch: Launch | None

    @property
    def metadata(self) -> Any: ...
    @property
    def _build(self) -> Any: ...
    @property
    def n_regs(self) -> int: ...
    def _disassemble(self) -> str: ...


class Launch(NamedTuple):
    """It holds no array, only copies of the `pages` that a model has read."""

    values: _native.LaunchValues
    multiprocessors: int  # Zero for the chip's usual number.
    pages: dict[tuple[int, int], bytes]


class Model:
    """`read` serves while the launch's arrays live. Unless it `assembles`, it estimates registers."""

    def __init__(
        self, kernel: Kernel, launch: Launch, read: Read | None = None, assembles: bool = True
    ) -> None:
        def read_page(begin: int, end: int) -> bytes:
            if read:
                launch.pages[begin, end] = read(begin, end)
            return launch.pages.get((begin, end), b"")

        self._kernel, metadata = kernel, kernel.metadata
        self._chip = next(chip for chip in _native.get_chips() if chip.name == metadata.target)
        self.multiprocessors = launch.multiprocessors or self._chip.multiprocessors
        values = _native.LaunchValues(launch.values.arguments, launch.values.grid)
        values.multiprocessors = self.multiprocessors
        for at, storage in enumerate(launch.values.storages):
            values.set_pointer(at, values.arguments[at], *storage)
        registers = kernel.n_regs if assembles else 0
        spilled = kernel._build.usage["spilled_bytes"] if assembles else 0
        self.predictor = _native.Predictor(
            kernel._build.read("planned"),
            kernel._build.read("block"),
            _native.Resources(metadata.threads, metadata.shared, registers, spilled),
            values,
            read_page,
        )

    def predict(self) -> Prediction:
        places = (stack[0] for stack in self.predictor.list_guesses() if stack)
        return Prediction(
            kernel=self._kernel,
            target=self._chip.name,
            is_measured=self._chip.is_measured,
            guesses=tuple(dict.fromkeys(f"{os.path.basename(x[0])}:{x[1]}" for x in places)),
            **self.predictor.predict(),
        )

    def predict_with(self, remedy: _native.Remedy, stack: Sequence[Sequence[Any]]) -> float:
        """The microseconds, were the remedy applied to the ops that have this stack of calls."""
        return float(self.predictor.predict(remedy, [list(map(tuple, stack))])["microseconds"])
