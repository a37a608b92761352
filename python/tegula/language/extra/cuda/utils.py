"""Where a program runs on NVIDIA's chips, and with how many threads."""

from __future__ import annotations

from typing import Any

from tegula.language._builder import builder, builtin
from tegula.language._casts import cast
from tegula.language._machine import globaltimer as globaltimer
from tegula.language._machine import read_register
from tegula.language._tensor import tensor
from tegula.language._types import dtype, int32
from tegula.language.target_info import find_compiled_target


@builtin
def smid() -> tensor:
    """Return the number of the multiprocessor that runs this program."""
    return read_register("smid", int32)


@builtin
def num_warps() -> int:
    """Return the launch's `num_warps`, as a compile-time value."""
    return builder().options.num_warps


@builtin
def num_threads() -> int:
    """Return the number of threads in those warps, as a compile-time value."""
    return num_warps() * find_compiled_target().warp_size


@builtin
def convert_custom_float8_sm80(
    arg: Any, dst_ty: dtype, fp_downcast_rounding: str | None = None
) -> tensor:
    """The same as `arg.to(dst_ty)`, from or to `float8e4b15`."""
    return cast(arg, dst_ty, fp_downcast_rounding)


convert_custom_float8_sm70 = convert_custom_float8_sm80
