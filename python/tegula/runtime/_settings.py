"""The environment variables. They are read at each use, so a program may change them."""

from __future__ import annotations

import os


def text(name: str) -> str:
    """The value of TEGULA_`name`, or an empty string."""
    return os.environ.get(f"TEGULA_{name}", "")


def shared_with_triton(name: str) -> str:
    """As `text`, but falls back on the variable that programs written for Triton set."""
    return text(name) or os.environ.get(f"TRITON_{name}", "")


def flag(name: str, default: bool = False) -> bool:
    value = text(name)
    return value.lower() not in ("0", "false", "off", "no") if value else default


def count(name: str, default: int) -> int:
    value = text(name) or str(default)
    if not (value.isascii() and value.isdigit() and len(value) < 19):
        raise ValueError(f"TEGULA_{name} must be a whole number, got {value!r}")
    return int(value)
