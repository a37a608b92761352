"""The exceptions that Tegula raises, and the way that it words a diagnostic."""

from __future__ import annotations

import linecache
from collections.abc import Sequence
from typing import Any, NamedTuple

__all__ = [
    "CompilationError",
    "CompileTimeAssertionFailure",
    "FrozenError",
    "LaunchError",
    "MissedFastPath",
    "OutOfResources",
    "PTXASError",
    "SimulationError",
    "TegulaError",
]

_MAX_FRAMES_SHOWN = 8


class SourceLocation(NamedTuple):
    """A place in a file. Lines and columns count from 1, and `end_column` is just past it."""

    file: str
    line: int
    column: int
    end_column: int = 0


def render_diagnostic(
    message: str,
    help: str | None = None,
    stack: Sequence[Sequence[Any]] = (),
    notes: Sequence[str] = (),
    severity: str = "error",
) -> str:
    """Word a diagnostic. `stack` holds (file, line, column), the innermost call first."""
    places = [SourceLocation(*place) for place in stack]
    lines = _quote(places[0], f"{severity}: {message}") if places else [f"{severity}: {message}"]
    callers = places[1:]
    if len(callers) > _MAX_FRAMES_SHOWN:
        notes = [f"{len(callers) - _MAX_FRAMES_SHOWN} calls are not shown", *notes]
        callers = [*callers[: _MAX_FRAMES_SHOWN - 1], callers[-1]]
    for caller in callers:
        lines += _quote(caller, "note: called from here")
    lines += [f"note: {note}" for note in notes]
    if help:
        lines.append(f"help: {help}")
    return "\n".join(lines)


def _quote(place: SourceLocation, heading: str) -> list[str]:
    lines = [f"{place.file}:{place.line}:{place.column}: {heading}"]
    text = linecache.getline(place.file, place.line).rstrip()
    if text:
        start = len(text[: max(place.column - 1, 0)].expandtabs())
        end = len(text[: max(place.end_column - 1, 0)].expandtabs())
        lines.append(f"{place.line:5} | {text.expandtabs()}")
        lines.append(f"      | {' ' * start}{'^' * max(end - start, 1)}")
    return lines


class TegulaError(Exception):
    """The base of Tegula's exceptions."""


class _Diagnostic(TegulaError):
    """An error that points into a kernel's source."""

    def __init__(
        self,
        message: str,
        help: str | None = None,
        stack: Sequence[Sequence[Any]] = (),
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        self.message = message
        self.help = help
        self.stack = [SourceLocation(*place) for place in stack]
        self.notes = list(notes)

    def __str__(self) -> str:
        if not (self.stack or self.help or self.notes):
            return self.message
        return render_diagnostic(self.message, self.help, self.stack, self.notes)


class CompilationError(_Diagnostic):
    """A kernel cannot be compiled."""


class CompileTimeAssertionFailure(CompilationError):
    """A `tl.static_assert` does not hold."""


class MissedFastPath(CompilationError):
    """A kernel does not get what its launch's `require` asks for."""


class SimulationError(_Diagnostic):
    """The simulator found a fault in a running kernel."""


class LaunchError(TegulaError, RuntimeError):
    """The driver or a tool is missing, or a launch was refused."""


class FrozenError(TegulaError, RuntimeError):
    """A launch would compile or tune, which TEGULA_FROZEN forbids. `cause` says what is new."""

    def __init__(self, work: str, cause: str, notes: Sequence[str] = ()) -> None:
        super().__init__(work, cause, notes)
        self.work, self.cause, self.notes = work, cause, notes

    def __str__(self) -> str:
        lines = [f"{self.work}, but TEGULA_FROZEN is set: {self.cause}"]
        lines += [f"note: {note}" for note in self.notes]
        return "\n".join(
            [*lines, "help: record such a launch with TEGULA_RECORD, then run `tegula warm`"]
        )


class PTXASError(TegulaError):
    """NVIDIA's assembler refused a kernel."""


class OutOfResources(TegulaError):
    """A kernel needs more of the resource `name` than the chip has."""

    def __init__(
        self, required: int, limit: int, name: str, stack: Sequence[Sequence[Any]] = ()
    ) -> None:
        super().__init__(required, limit, name)
        self.stack = stack
        self.required = required
        self.limit = limit
        self.name = name

    def __str__(self) -> str:
        problem = f"the kernel needs {self.required}, and the limit is {self.limit}"
        lines = [f"out of resource: {self.name}: {problem}"]
        if not self.stack:
            return f"{lines[0]}\nhelp: use smaller tiles, or fewer warps"
        lines.append(
            render_diagnostic("this takes most", "use smaller tiles", self.stack, (), "note")
        )
        return "\n".join(lines)
