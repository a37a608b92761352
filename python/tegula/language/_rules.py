"""The table of rules by which math functions are computed. `tegula.lowering` adds to it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tegula.errors import CompilationError
from tegula.language import _edition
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
        table[self.op] = [entry for entry in table[self.op] if entry is not self]
        _edition.advance()


table: dict[str, list[Registration]] = {}  # In the order in which they are asked.
_numbers = itertools.count()


def add(op: str, target: str, rule: Rule, level: int = 0) -> Registration:
    narrowness = {"default": 0, "nvidia": 1, "amd": 1}.get(target, 2)
    entry = Registration(level, narrowness, next(_numbers), op, target, rule)
    table[op] = sorted([*table.get(op, ()), entry], reverse=True)
    _edition.advance()
    return entry


def _blame_rule(op: str, error: Exception) -> CompilationError:
    blame = CompilationError(f"a rule for {op} raised {type(error).__name__}: {error}")
    rule = error.__traceback__
    while rule and rule.tb_frame.f_globals.get("__name__", "").startswith("tegula."):
        rule = rule.tb_next
    if rule:
        blame.notes.append(f"the rule was at {rule.tb_frame.f_code.co_filename}:{rule.tb_lineno}")
    return blame


def apply(op: str, args: Sequence[tensor]) -> tensor:
    """Ask the rules in turn. One that uses its own op gets the result of those after it."""
    target, active = builder().options.target, builder().active_rules
    targets = (target, "amd" if target.startswith("gfx") else "nvidia", "default")
    for entry in table[op]:
        if entry.target not in targets or entry.number in active:
            continue
        active.add(entry.number)
        try:
            result = builder().call_python(entry.rule, [Call(op, tuple(args), target)], {})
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
