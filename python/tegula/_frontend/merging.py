"""Joins the values that reach one place along two paths."""

from __future__ import annotations

from typing import Any

from tegula._frontend.constants import is_same
from tegula.errors import CompilationError
from tegula.language._builder import builder
from tegula.language._casts import zeros_of
from tegula.language._tensor import at_run_time as at_run_time
from tegula.language._tensor import (
    block_argument,
    describe,
    handles,
    ir_types,
    parts,
    tensor,
    with_parts,
)

ANYTHING: Any = object()  # The value of a name along a path that will never read it.


class Unusable:
    """Stands for a variable that has no one value here. Only reading it is an error."""

    def __init__(self, message: str, help: str) -> None:
        self.message = message
        self.help = help

    def error(self) -> CompilationError:
        return CompilationError(self.message, self.help)


class Mismatch(Exception):
    """Two values cannot share a variable."""

    def __init__(self, a: Any, b: Any) -> None:
        self.first, self.second = describe(a), describe(b)


class Join:
    """The results of an operation with two branches, and what each branch yields for them."""

    def __init__(self) -> None:
        self.results: list[tensor] = []
        self.yields: tuple[list[Any], list[Any]] = [], []

    def merge(self, a: Any, b: Any) -> Any:
        """The value that is `a` after the first branch, and `b` after the second."""
        if a is b:
            return a
        model = b if a is ANYTHING else a
        is_free = a is ANYTHING or b is ANYTHING
        if (items := parts(model)) is not None:
            sides = [[ANYTHING] * len(items) if x is ANYTHING else parts(x) for x in (a, b)]
            if not is_free and (type(a) is not type(b) or len(sides[1] or ()) != len(items)):
                raise Mismatch(a, b)
            return with_parts(model, list(map(self.merge, sides[0] or (), sides[1] or ())))
        if not isinstance(model, tensor) and (is_free or is_same(a, b)):
            return model
        if not is_free:
            a, b = at_run_time(a), at_run_time(b)
            if not (isinstance(a, tensor) and isinstance(b, tensor) and a.type is b.type):
                raise Mismatch(a, b)
            model = a
        self.yields[0].append(a)
        self.yields[1].append(b)
        self.results.append(block_argument(model))
        return self.results[-1]

    def yielded(self, side: int) -> list[tensor]:
        """What a branch yields. It may append operations, to make up the values that it lacks."""
        pairs = zip(self.yields[side], self.results, strict=True)
        return [zeros_of(result.type) if x is ANYTHING else x for x, result in pairs]


def emit_yield(values: list[tensor]) -> None:
    builder().emit(f"scf.yield {handles(values)} : {ir_types(values)}" if values else "scf.yield")
