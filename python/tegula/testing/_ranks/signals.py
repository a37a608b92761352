"""The kernels behind a handle's signals. They use its signal pad as torch's do."""

from __future__ import annotations

from tegula import language as tl
from tegula.runtime import jit


@jit
def put(signal: tl.tensor) -> None:
    while tl.atomic_cas(signal, 0, 1, sem="release", scope="sys") != 0:
        pass


@jit
def wait(signal: tl.tensor) -> None:
    while tl.atomic_cas(signal, 1, 0, sem="acquire", scope="sys") != 1:
        pass


@jit(do_not_specialize=["value"])
def write(signal: tl.tensor, value: tl.tensor) -> None:
    tl.atomic_xchg(signal, value, sem="release", scope="sys")
