"""Arithmetic on sizes, for the host and for a kernel's constants."""

from __future__ import annotations

from typing import Any

from tegula._frontend import constexpr_function


@constexpr_function
def cdiv(x: Any, y: Any) -> Any:
    """Return `x / y`, rounded up."""
    return (x + y - 1) // y


@constexpr_function
def next_power_of_2(n: int) -> int:
    """Return the least power of two that is at least `n`, or 0 for 0."""
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0
