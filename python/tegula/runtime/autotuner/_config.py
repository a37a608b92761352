"""One configuration of a tuned kernel."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any


class Config:
    """Values for some of a kernel's parameters, with launch options, for `autotune` to try.

    `pre_hook` is called with a dictionary of all the arguments before each launch.
    """

    __slots__ = ("__dict__", "__weakref__", "_summary")

    def __init__(
        self,
        kwargs: dict[str, Any],
        num_warps: int = 4,
        num_stages: int = 3,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[..., Any] | None = None,
        ir_override: None = None,
    ) -> None:
        if ir_override is not None:
            raise ValueError("ir_override takes Triton's IR, which Tegula cannot compile")
        self.kwargs = kwargs
        self.num_warps = num_warps
        self.num_stages = num_stages
        self.num_ctas = num_ctas
        self.maxnreg = maxnreg
        self.pre_hook = pre_hook
        self.ir_override = ir_override

    def all_kwargs(self) -> dict[str, Any]:
        """The keywords that a launch with this configuration takes."""
        return {**self.kwargs, **self._options()}

    def _options(self) -> dict[str, Any]:
        names = ("num_warps", "num_ctas", "num_stages", "maxnreg")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        super().__setattr__("_summary", None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def _summarize(self) -> tuple[Any, ...] | None:
        """For the native launch: `kwargs`, then the name and the value of each option."""
        if self.pre_hook or type(self.kwargs) is not dict:
            return None
        summary = self.kwargs, *itertools.chain(*self._options().items())
        super().__setattr__("_summary", summary)
        return summary

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Config):
            return NotImplemented
        return self.all_kwargs() == other.all_kwargs() and self.pre_hook == other.pre_hook

    def __hash__(self) -> int:
        return hash((frozenset(self.all_kwargs().items()), self.pre_hook))

    def __str__(self) -> str:
        items = self.all_kwargs() | {"maxnreg": self.maxnreg}
        return ", ".join(f"{name}: {value}" for name, value in items.items())

    def __repr__(self) -> str:
        return f"Config({self})"
