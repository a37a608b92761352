"""The options of a launch."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from tegula import _native, knobs
from tegula._frontend import EmitOptions
from tegula.runtime import _settings
from tegula.runtime._compiler import requirements


class Options(NamedTuple):
    """The keywords of a launch that are not the kernel's arguments."""

    num_warps: int = 4
    num_stages: int = 3
    num_ctas: int = 1
    maxnreg: int = 0
    enable_fp_fusion: bool = True
    enable_reflect_ftz: bool = True
    launch_cooperative_grid: bool = False
    launch_pdl: bool = False
    debug: bool = False
    extern_libs: tuple[tuple[str, str], ...] = ()
    require: tuple[str, ...] = ()

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Options:
        """Check a user's options. None stands for the default, and other keys are ignored."""
        values = {name: getattr(given.get(name), "value", given.get(name)) for name in cls._fields}
        options = {name: value for name, value in values.items() if value is not None}
        for name, value in options.items():
            if name in _RANGES:
                options[name] = _check_range(name, value)
            elif name == "extern_libs":
                options[name] = _check_libraries(value)
            elif name == "require":
                options[name] = requirements.read(value)
            else:
                options[name] = bool(value)
        return cls(**options)

    def for_front_end(self, target: str) -> EmitOptions:
        debug = self.debug or knobs.runtime.debug
        precision = _settings.shared_with_triton("F32_DEFAULT") or None
        return EmitOptions(target, self.num_warps, debug, precision)


# Triton's tuning hints that cannot change a result. Tegula makes these choices itself.
IGNORED_OPTIONS = ("sanitize_overflow", "waves_per_eu", "matrix_instr_nonkdim", "kpack")
OPTIONS = (*Options._fields, "arch", *IGNORED_OPTIONS)

_RANGES = {
    "num_warps": ((1, 2, 4, 8, 16, 32), "a power of two from 1 to 32"),
    "num_stages": (range(65), "from 0 to 64"),
    "num_ctas": ((1, 2, 4, 8, 16), "a power of two from 1 to 16"),
    "maxnreg": (range(257), "at most 256"),
}


def _check_libraries(value: Any) -> tuple[tuple[str, str], ...]:
    try:
        return tuple((name, os.fspath(path)) for name, path in dict(value).items())
    except (TypeError, ValueError):
        raise TypeError(f"extern_libs is a dict of names and paths, got {value!r}") from None


def _check_range(name: str, value: Any) -> int:
    allowed, wording = _RANGES[name]
    if not hasattr(value, "__index__") or operator.index(value) not in allowed:
        raise ValueError(f"{name} must be {wording}, got {value!r}")
    return operator.index(value)


def check_target(target: str) -> str:
    names = [chip.name for chip in _native.get_chips()]
    if target not in names:
        raise ValueError(f"there is no target {target!r}; choose from {', '.join(names)}")
    return target
