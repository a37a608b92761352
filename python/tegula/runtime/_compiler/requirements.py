"""The launch option `require`, which makes an error of a missed fast path."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tegula.errors import MissedFastPath


class _Requirement(NamedTuple):
    # The remarks that say it was missed.
    missed: str = ""
    # What keeps the planner from trading it away, as in TEGULA_DISABLE and TEGULA_PLAN.
    settings: tuple[str, ...] = ()


_REQUIREMENTS = {
    "tma": _Requirement("this load does not use TMA", ("tma=1",)),
    "pipeline": _Requirement("this load is not pipelined", ("pipelined=1",)),
    "vectors": _Requirement("this access moves fewer than"),
    "tensor-cores": _Requirement("this dot (does not use|uses no matrix instruction)"),
    "no-spills": _Requirement(),
    "num_stages": _Requirement(r".*\d+ stages do not fit", ("restage",)),
    "num_warps": _Requirement(settings=("widen", "narrow", "gang", "spread")),
}


def read(given: Any) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, tuple | list | set | frozenset) else (given,)
    for name in names:
        if not isinstance(name, str) or name not in _REQUIREMENTS:
            raise ValueError(f"cannot require {name!r}; choose from {', '.join(_REQUIREMENTS)}")
    return tuple(sorted(set(names)))


def list_settings(required: Sequence[str]) -> list[str]:
    return [setting for name in required for setting in _REQUIREMENTS[name].settings]


def check(
    kernel: str,
    required: Sequence[str],
    remarks: Sequence[dict[str, Any]],
    count_spilled_bytes: Callable[[], int],
) -> None:
    for name in required:
        note = f"this launch of `{kernel}` requires {name!r}"
        for remark in remarks if (missed := _REQUIREMENTS[name].missed) else ():
            if re.match(missed, remark["message"]):
                raise MissedFastPath(remark["message"], remark["help"], remark["stack"], [note])
        if name == "no-spills" and (spilled := count_spilled_bytes()):
            message = f"each thread spills {spilled} bytes of registers"
            raise MissedFastPath(message, "use smaller tiles or more warps", (), [note])
