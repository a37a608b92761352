"""The table of rules by which math functions are computed. `tegula.lowering` adds to it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tegula.errors import CompilationError
from tegula.language._builder import builder
from tegula.language._tensor import describe, tensor


class Call(NamedTuple):
    """What a rule is asked to compute. `args` are tiles or scalars, and `target` is the chip."""

    op: str
    args: tuple[tensor, ...]
    target: str


Rule = Callable[[Call], Any]


class Registration(NamedTuple):
    """A rule's place in the table."""

    level: int
    narrowness: int
    number: int
    op: str
    target: str
    rule: Rule

    def remove(self) -> None:
        """Take the rule out again."""
        table.rules[self.op] = [entry for entry in table.rules[self.op] if entry is not self]
        table.edition = object()


class _Table:
    def __init__(self) -> None:
        self.rules: dict[str, list[Registration]] = {}  # In the order in which they are asked.
        self.edition = object()  # Replaced by each change, so that kernels notice it.


table = _Table()
_numbers = itertools.count()


def add(op: str, target: str, rule: Rule, level: int = 0) -> Registration:
    narrowness = {"default": 0, "nvidia": 1, "amd": 1}.get(target, 2)
    entry = Registration(level, narrowness, next(_numbers), op, target, rule)
    table.rules[op] = sorted([*table.rules.get(op, ()), entry], reverse=True)
    table.edition = object()
    return entry


def _blame_rule(op: str, error: Exception) -> CompilationError:
    blame = CompilationError(f"a rule for {op} raised {type(error).__name__}: {error}")
    if error.__traceback__ and (rule := error.__traceback__.tb_next):
        blame.notes.append(f"the rule was at {rule.tb_frame.f_code.co_filename}:{rule.tb_lineno}")
    return blame


def apply(op: str, args: Sequence[tensor]) -> tensor:
    """Ask the rules in turn. One that uses its own op gets the result of those after it."""
    target, active = builder().options.target, builder().active_rules
    targets = (target, "amd" if target.startswith("gfx") else "nvidia", "default")
    for entry in table.rules[op]:
        if entry.target not in targets or entry.number in active:
            continue
        active.add(entry.number)
        builder().asked_rules[entry.number] = entry.rule
        try:
            result = entry.rule(Call(op, tuple(args), target))
        except (CompilationError, RecursionError):
            raise
        except Exception as error:
            raise _blame_rule(op, error) from None
        finally:
            active.remove(entry.number)
        if isinstance(result, tensor):
            return result
        if result is not None:
            raise CompilationError(
                f"a rule for {op} returned {describe(result)}",
                help="return a tile or a run-time scalar, or None to pass to the next rule",
            )
    raise CompilationError(f"no rule computes {op} on {target}")
