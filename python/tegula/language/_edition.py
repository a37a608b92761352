"""Tells kernels that the language itself has changed: a lowering rule, or a name in `tl`.

A launch checks this one variable, and not each name of `tl` that its kernel uses.
"""

from __future__ import annotations

import types
from typing import Any, NoReturn

from tegula.language._unprovided import refuse

current = object()


def advance() -> None:
    global current
    current = object()


class WatchedModule(types.ModuleType):
    """The class of the language's public modules."""

    def __getattr__(self, name: str) -> NoReturn:
        refuse(f"module {self.__name__!r}", name)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        advance()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        advance()
